"""Copy records between stores, without sending uncommitted source out of the checkout."""

from collections import defaultdict
from collections.abc import Collection
from itertools import batched
from typing import Any, cast

from shortlist.config.project import Project
from shortlist.model import keys
from shortlist.selection import store_location
from shortlist.store import codec
from shortlist.store.partition import UNCOMMITTED_FIELD
from shortlist.store.protocol import Store
from shortlist.workspace import sharing

MANIFESTS_PER_READ = 32


def restrict_source(project: Project, source: Store, source_location: str, target: str) -> Store:
    """Return ``source`` as the store at the location ``target`` may read it."""
    if store_location.may_hold_uncommitted_source(project, target):
        return source
    # A store outside the checkout has already been given all the readers of its older baselines.
    checks_older_entries = store_location.is_inside_checkout(project, source_location)
    hidden_ids = _find_uncommitted_texts(project, source, checks_older_entries)
    return cast(Store, _StoreWithoutBlobs(source, hidden_ids))


def _find_uncommitted_texts(project: Project, store: Store, checks_older_entries: bool) -> set[str]:
    """Return the blob ids of the source texts in ``store`` that are not known to be committed."""
    entries = [entry for entry in store.list_entries() if "parents" in entry.data]
    committed_ids = set()
    # By revision, the paths and blob ids to look up in it.
    doubtful: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for batch in batched(entries, MANIFESTS_PER_READ, strict=False):
        manifests = codec.read_manifests(store, {entry.data.get("blob", "") for entry in batch})
        for entry in batch:
            manifest = manifests.get(entry.data.get("blob", ""))
            uncommitted = entry.data.get(UNCOMMITTED_FIELD, checks_older_entries or ())
            for key, blob_id in manifest.digests.items() if manifest else ():
                if not key.startswith(keys.CODE):
                    continue
                path = key.removeprefix(keys.CODE)
                if uncommitted is True or path in uncommitted or path.startswith("/"):
                    for revision in ("HEAD", entry.data.get("commit") or "HEAD"):
                        doubtful[revision].add((path, blob_id))
                else:
                    committed_ids.add(blob_id)
    doubtful_ids = {blob_id for pairs in doubtful.values() for _, blob_id in pairs} - committed_ids
    texts = codec.read_blobs(store, doubtful_ids)
    for revision, pairs in doubtful.items():
        pairs = {(path, blob_id) for path, blob_id in pairs if blob_id in texts}
        git_ids = sharing.read_committed_ids(project.root, {path for path, _ in pairs}, revision)
        for path, blob_id in pairs:
            if blob_id in texts and sharing.is_committed(texts[blob_id], git_ids.get(path)):
                del texts[blob_id]
    return set(texts)


class _StoreWithoutBlobs:
    """A view of a store, for reading, from which some blobs are missing."""

    def __init__(self, store: Store, hidden_ids: Collection[str]) -> None:
        self._store = store
        self._hidden_ids = hidden_ids

    def read_blobs(self, blob_ids: Collection[str], /) -> dict[str, bytes]:
        return self._store.read_blobs([id for id in blob_ids if id not in self._hidden_ids])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)
