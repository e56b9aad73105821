"""Prepare a baseline for a store: decide which texts go with it, and key the guessable digests."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from shortlist.model import keys
from shortlist.selection.keyed_digests import KEYED_PREFIX, protect_digest
from shortlist.selection.private_files import FileClassifier
from shortlist.store.partition import UNCOMMITTED_FIELD
from shortlist.store.protocol import StoreEntry
from shortlist.workspace import secret_detection
from shortlist.workspace.tree import WorkingTree

MAX_UNCOMMITTED_PATHS = 500
_CONSTANT_DIGESTS = ("", keys.ABSENT, keys.UNSTABLE, "folder", "special")


class BaselineExport(NamedTuple):
    digests: dict[str, str]
    texts: list[bytes]
    uncommitted_paths: list[str] | bool


class ParentBaseline(NamedTuple):
    """The stored baseline that a new one is made from."""

    entry: StoreEntry | None
    digests: Mapping[str, str]
    keyed_keys: Collection[str]


def format_text_cache_name(digest: str) -> str:
    """Return the name under which the checkout caches a text that no store received."""
    return f"text-{digest}"


def export_baseline(
    digests: Mapping[str, str],
    parent: ParentBaseline,
    tree: WorkingTree,
    classifier: FileClassifier,
    commit: str,
    shares_uncommitted: bool,
) -> BaselineExport:
    """Return the stored form of ``digests``, and the source texts that the next plan needs.

    A text that the store must not have goes to the checkout's cache, unless git ignores it.
    """
    parent_data = parent.entry.data if parent.entry else {}
    inherited = parent_data.get(UNCOMMITTED_FIELD, True)
    is_same_commit = UNCOMMITTED_FIELD in parent_data and parent_data["commit"] == commit
    if inherited is True:  # Then only a new commit can have changed what is committed.
        revisited_keys = set() if is_same_commit else set(digests)
    else:
        revisited_keys = {keys.CODE + path for path in inherited}
    revisited_keys.update(parent.keyed_keys)
    new_digests = {
        key: digest
        for key, digest in digests.items()
        if (digest != parent.digests.get(key) or key in revisited_keys)
        and digest not in _CONSTANT_DIGESTS
        and not digest.startswith(KEYED_PREFIX)
    }
    paths_by_key = {key: _list_hashed_paths(key, tree) for key in new_digests}
    statuses = classifier.classify_files({p for paths in paths_by_key.values() for p in paths})
    stored_digests, texts, uncommitted_paths = dict(digests), [], []
    for key, digest in new_digests.items():
        has_secret_file = any(statuses[path].may_hold_secret for path in paths_by_key[key])
        if has_secret_file or _has_secret_value(key, tree):
            stored_digests[key] = protect_digest(key, digest, tree.environ, is_writing=True)
        if not key.startswith(keys.CODE):
            continue
        path = key.removeprefix(keys.CODE)
        status, text = statuses[path], tree.read_file(path)
        is_outside = path.startswith("/")
        if not status.is_committed and not is_outside:
            uncommitted_paths.append(path)
        is_withheld = status.is_ignored and not is_outside
        if text is None or is_withheld or keys.hash_bytes(text) != digest:
            continue
        if status.is_committed or (status.is_quotable and shares_uncommitted):
            texts.append(text)
        else:
            tree.cache.write_value(format_text_cache_name(stored_digests[key]), text)
    is_list_complete = not (inherited is True and is_same_commit)
    if is_list_complete and len(uncommitted_paths) <= MAX_UNCOMMITTED_PATHS:
        return BaselineExport(stored_digests, texts, sorted(uncommitted_paths))
    return BaselineExport(stored_digests, texts, True)


def _list_hashed_paths(key: str, tree: WorkingTree) -> list[str]:
    """Return the files whose content goes into the digest of ``key``."""
    kind, subject = keys.split_key(key)
    if kind == keys.TREE:
        return tree.list_files(subject)
    if kind in (keys.CODE, keys.FILE):
        return [subject]
    provider = tree.find_digest_provider(key)
    return list(provider.list_input_paths(key)) if provider and provider.is_project_key(key) else []


def _has_secret_value(key: str, tree: WorkingTree) -> bool:
    kind, subject = keys.split_key(key)
    if kind == keys.ENV:
        variables = tree.find_variables(subject).items()
        return any(secret_detection.is_secret_variable(name, value) for name, value in variables)
    if kind == keys.VALUE and subject in tree.values:
        value = tree.values[subject]
        variable_secrets = secret_detection.list_variable_secrets(tree.environ)
        pattern = secret_detection.compile_secret_pattern(variable_secrets)
        return secret_detection.contains_secret_argument(value) or bool(pattern.search(value))
    return False
