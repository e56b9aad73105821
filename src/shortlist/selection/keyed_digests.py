"""The stored form of the digests from which a secret could be guessed."""

from collections.abc import Mapping

from shortlist.model.tree import Tree
lazy from shortlist.system.secret_key import compute_keyed_digest

KEYED_PREFIX = "keyed-"


def protect_digest(key: str, digest: str, environ: Mapping[str, str], is_writing: bool) -> str:
    """Return the form of ``digest`` that cannot be recomputed without the secret key."""
    return KEYED_PREFIX + compute_keyed_digest(f"{key}\0{digest}", environ, is_writing)


def list_keyed_keys(digests: Mapping[str, str]) -> list[str]:
    """Return the keys whose digest in ``digests`` is in the form of ``protect_digest``."""
    return [key for key, digest in digests.items() if digest.startswith(KEYED_PREFIX)]


def match_keyed_digests(
    digests: Mapping[str, str], tree: Tree, environ: Mapping[str, str]
) -> dict[str, str]:
    """Return the digests in ``tree`` that the keyed ones in ``digests`` stand for.

    A keyed digest that matches nothing stays as it is, and so counts as a change.
    """
    current_digests = ((key, tree.get_digest(key)) for key in list_keyed_keys(digests))
    return {
        key: digest
        for key, digest in current_digests
        if digest and protect_digest(key, digest, environ, is_writing=False) == digests[key]
    }
