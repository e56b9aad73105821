"""Digests that nobody can recompute without a key, which no store ever holds."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
lazy import hmac

KEY_VARIABLE = "SHORTLIST_SECRET_KEY"
# A shorter key could itself be guessed, together with the secret.
MIN_KEY_LENGTH = 16
KEYED_DIGEST_LENGTH = 24


def compute_keyed_digest(text: str, environ: Mapping[str, str], may_create_key: bool) -> str:
    """Return the digest of ``text`` under the team's key in ``environ``, or else the user's key.

    Without a usable key the result matches no other process's, so dependent tests run again.
    """
    team_key = environ.get(KEY_VARIABLE, "")
    if len(team_key) >= MIN_KEY_LENGTH:
        key = os.fsencode(team_key)
    else:
        state_home = environ.get("XDG_STATE_HOME") or os.path.join(
            environ.get("HOME") or os.path.expanduser("~"), ".local", "state"
        )
        key = _load_user_key(Path(state_home, "shortlist", "key"), may_create_key)
    return hmac.digest(key, text.encode("utf-8", "surrogatepass"), "sha256").hex()[
        :KEYED_DIGEST_LENGTH
    ]


@cache
def _load_user_key(path: Path, may_create: bool) -> bytes:
    new_key = os.urandom(32).hex().encode()
    with suppress(OSError):
        if may_create and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary = path.with_name(f"key-{os.urandom(6).hex()}")
            temporary.touch(mode=0o600)
            temporary.write_bytes(new_key)
            with suppress(FileExistsError):  # Another process has just created it.
                path.hardlink_to(temporary)
            temporary.unlink()
        if len(stored_key := path.read_bytes()) >= MIN_KEY_LENGTH:
            return stored_key
    return new_key
