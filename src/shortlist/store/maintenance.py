"""Copy and prune stores. Both operations are safe with concurrent readers and writers."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from typing import NamedTuple

from shortlist.model import keys
from shortlist.store import codec
from shortlist.store.partition import (
    BASELINES,
    HISTORY,
    MAINTENANCE,
    MAX_NEWEST_BASELINES,
    MAX_UNMERGED_BASELINES,
    RUNS,
    UNCOMMITTED_FIELD,
    find_merged_ids,
    format_partition_name,
    get_entry_kind,
    list_valid_entries,
)
from shortlist.store.protocol import Store, StoreEntry
from shortlist.store.sqlite import SqliteStore

MAINTENANCE_PARTITION = format_partition_name(MAINTENANCE, "", "", "")
BLOBS_PER_READ = 2000
MANIFESTS_PER_READ = 32
# A store is pruned when it has grown by this factor plus this size. The cost of pruning is
# therefore a fixed fraction of the cost of writing.
PRUNE_GROWTH_FACTOR = 1.5
PRUNE_GROWTH_BYTES = 2**20
# MongoDB receives a writer's blobs before its entry, and the writer's clock may differ from ours.
MAX_WRITE_SECONDS = 3600


@dataclass(frozen=True)
class RetentionPolicy:
    commits: int = 20
    run_count: int = 200
    since: float = 0.0  # Nothing older is retained, except the history of failures.


class CopyCounts(NamedTuple):
    """The numbers of entries that were copied, already present, and omitted as corrupt."""

    copied: int
    present: int
    corrupt: int


class PruneCounts(NamedTuple):
    """The numbers of deleted objects."""

    baselines: int
    runs: int
    blobs: int


def copy_store(source: Store, target: Store) -> CopyCounts:
    """Add to ``target`` the intact entries that only ``source`` has, with their blobs."""
    source_entries, target_entries = _list_record_entries(source), list_valid_entries(target)
    target_ids = {entry.id for entry in target_entries}
    new_entries = [entry for entry in source_entries if entry.id not in target_ids]
    partitions = {entry.partition for entry in new_entries if get_entry_kind(entry) == BASELINES}
    # The blobs that the target's newest baselines reference need no transfer.
    recent_entries = [
        entry
        for partition in partitions
        for entry in islice(
            (e for e in target_entries if e.partition == partition), MAX_NEWEST_BASELINES
        )
    ]
    required_ids = _find_referenced_blobs(source, new_entries)
    present_ids = required_ids & _find_baseline_blobs(target, recent_entries)
    present_ids -= _find_withheld_texts(target, recent_entries)
    missing_ids = _transfer_blobs(source, target, required_ids - present_ids)
    intact_entries = _filter_intact_entries(source, new_entries, missing_ids)
    if intact_entries:
        target.write_batch({}, intact_entries)
        listed_ids = {entry.id for entry in target.list_entries(partitions)}
        if any(entry.id not in listed_ids for entry in recent_entries):
            # A concurrent prune may have deleted these blobs together with their entries.
            _transfer_blobs(source, target, present_ids)
    return CopyCounts(
        copied=len(intact_entries),
        present=len(source_entries) - len(new_entries),
        corrupt=len(new_entries) - len(intact_entries),
    )


def prune_store(
    store: Store,
    policy: RetentionPolicy,
    dry_run: bool = False,
    max_write_seconds: float = MAX_WRITE_SECONDS,
) -> PruneCounts:
    """Delete the entries that ``policy`` does not retain, and then the unreferenced blobs.

    On MongoDB, blobs that were written in the last ``max_write_seconds`` are retained.
    """
    start_time = time.time()
    entries = list_valid_entries(store)
    dropped_entries, updated_entries = _apply_retention_policy(entries, policy)
    dropped_counts = Counter(map(get_entry_kind, dropped_entries))
    if dry_run or not (entries or store.get_size()):
        return PruneCounts(dropped_counts[BASELINES], dropped_counts[RUNS], 0)
    # SQLite serializes writers, so after this write, all that began before ``start_time`` are done.
    store.write_batch({}, updated_entries, [entry.id for entry in dropped_entries])
    # List the entries only now, to include any writer that still saw its just-dropped parent.
    referenced_ids = _find_referenced_blobs(store, _list_record_entries(store))
    if isinstance(store, SqliteStore):
        blob_count = store.delete_unreferenced_blobs(referenced_ids, start_time)
        data = {"size": store.get_size()}
        store.write_batch({}, [StoreEntry(MAINTENANCE, MAINTENANCE_PARTITION, start_time, data)])
    else:
        blob_count = store.delete_unreferenced_blobs(referenced_ids, start_time - max_write_seconds)
    return PruneCounts(dropped_counts[BASELINES], dropped_counts[RUNS], blob_count)


def prune_if_grown(store: Store) -> None:
    """Bound the size of ``store`` if it is a SQLite file. A team sets its server's retention."""
    if isinstance(store, SqliteStore):
        entries = store.list_entries([MAINTENANCE_PARTITION])
        pruned_size = max((entry.data.get("size", 0) for entry in entries), default=0)
        if store.get_size() > pruned_size * PRUNE_GROWTH_FACTOR + PRUNE_GROWTH_BYTES:
            prune_store(store, RetentionPolicy())


def _list_record_entries(store: Store) -> list[StoreEntry]:
    """Return the valid entries of ``store``, except the one that describes the store itself."""
    return [e for e in list_valid_entries(store) if e.partition != MAINTENANCE_PARTITION]


def _apply_retention_policy(
    all_entries: Iterable[StoreEntry], policy: RetentionPolicy
) -> tuple[list[StoreEntry], list[StoreEntry]]:
    """Return the entries to drop, and updated versions of the baselines that lose their child."""
    entries_by_partition = defaultdict(list)
    for entry in all_entries:
        entries_by_partition[entry.partition].append(entry)
    dropped_entries, updated_entries = [], []
    for entries in entries_by_partition.values():
        kind = get_entry_kind(entries[0])
        if kind == BASELINES:
            recent_entries = [entry for entry in entries if entry.time >= policy.since]
            retained = _choose_retained_baselines(recent_entries, policy.commits)
            dropped_entries += [entry for entry in entries if entry.id not in retained]
            # Without its child, a baseline would count as unmerged, and every plan would read it.
            childless_ids = find_merged_ids(entries) - find_merged_ids(retained.values())
            updated_entries += [
                entry._replace(data=entry.data | {"merged": True})
                for entry in retained.values()
                if entry.id in childless_ids
            ]
        elif kind != HISTORY:
            dropped_entries += [
                entry
                for index, entry in enumerate(entries)
                if index >= policy.run_count or entry.time < policy.since
            ]
    return dropped_entries, updated_entries


def _choose_retained_baselines(
    entries: Sequence[StoreEntry], commit_count: int
) -> dict[str, StoreEntry]:
    """Return, by id, the ``entries`` that a plan at the latest ``commit_count`` commits reads."""
    entries_by_commit = defaultdict(list)
    for entry in entries:
        entries_by_commit[entry.data["commit"]].append(entry)
    latest_commits = dict(islice(entries_by_commit.items(), commit_count))
    merged_ids = find_merged_ids(entries)
    unmerged = [e for e in entries if e.id not in merged_ids and e.data["commit"] in latest_commits]
    retained = [
        *entries[: min(commit_count, MAX_NEWEST_BASELINES)],
        *unmerged[:MAX_UNMERGED_BASELINES],
    ]
    for commit, commit_entries in latest_commits.items():
        if commit:
            retained += [commit_entries[0], commit_entries[-1]]
    return {entry.id: entry for entry in retained}


def _iter_manifests(
    store: Store, entries: Iterable[StoreEntry]
) -> Iterator[tuple[StoreEntry, codec.Manifest]]:
    """Yield the intact manifests of ``entries``. They can be large, so few are read at once."""
    baseline_entries = (entry for entry in entries if get_entry_kind(entry) == BASELINES)
    for batch in batched(baseline_entries, MANIFESTS_PER_READ, strict=False):
        manifests = codec.read_manifests(store, {entry.data["blob"] for entry in batch})
        for entry in batch:
            if entry.data["blob"] in manifests:
                yield entry, manifests[entry.data["blob"]]


def _find_baseline_blobs(store: Store, entries: Iterable[StoreEntry]) -> set[str]:
    """Return the ids of the blobs that the manifests of ``entries`` reference."""
    blob_ids: set[str] = set()
    for _, manifest in _iter_manifests(store, entries):
        blob_ids.update(codec.list_required_blobs(store, manifest), manifest.text_ids)
    return blob_ids


def _find_referenced_blobs(store: Store, entries: Collection[StoreEntry]) -> set[str]:
    """Return the ids of the blobs that ``entries`` reference, directly or through a manifest."""
    return {entry.data["blob"] for entry in entries} | _find_baseline_blobs(store, entries)


def _find_withheld_texts(store: Store, entries: Iterable[StoreEntry]) -> set[str]:
    """Return the ids of the texts that ``store`` may lack because they were not committed."""
    blob_ids = set()
    # An entry without the field may have been copied without its texts.
    entries = [entry for entry in entries if entry.data.get(UNCOMMITTED_FIELD, True)]
    for entry, manifest in _iter_manifests(store, entries):
        paths = entry.data.get(UNCOMMITTED_FIELD, True)
        if paths is True:
            blob_ids |= manifest.text_ids
        else:
            blob_ids.update(manifest.digests.get(keys.CODE + path, "") for path in paths)
    return blob_ids


def _filter_intact_entries(
    store: Store, entries: Collection[StoreEntry], missing_ids: set[str]
) -> list[StoreEntry]:
    """Return those of ``entries`` that require none of the blobs ``missing_ids``."""
    intact_baseline_ids = {
        entry.id
        for entry, manifest in _iter_manifests(store, entries)
        if not codec.list_required_blobs(store, manifest) & missing_ids
    }
    return [
        entry
        for entry in entries
        if entry.data["blob"] not in missing_ids
        and (entry.id in intact_baseline_ids or get_entry_kind(entry) != BASELINES)
    ]


def _transfer_blobs(source: Store, target: Store, blob_ids: Collection[str]) -> set[str]:
    """Copy ``blob_ids`` to ``target``. Return those that are missing or corrupt in ``source``."""
    missing_ids = set(blob_ids)
    for batch in batched(sorted(blob_ids), BLOBS_PER_READ, strict=False):
        intact_blobs = {
            blob_id: compressed
            for blob_id, compressed in source.read_blobs(batch).items()
            if codec.decompress_blob(blob_id, compressed) is not None
        }
        if intact_blobs:
            target.write_batch(intact_blobs, [])
        missing_ids -= intact_blobs.keys()
    return missing_ids
