"""Give every shard of a run the same snapshot to divide, whatever was recorded in between."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import override

from shortlist.config.plan_options import PlanOptions, has_test_limit, parse_shard
from shortlist.impact.language import is_parsed_source
from shortlist.model import keys
from shortlist.model.errors import StoreError
from shortlist.model.history import History
from shortlist.planning.plan_builder import take_sharding_snapshot
from shortlist.planning.shard import ShardingSnapshot
from shortlist.selection import store_location
from shortlist.selection.baselines import StoredBaselines
from shortlist.selection.repository import RecordRepository
from shortlist.selection.selector import Selection, select_tests
from shortlist.store import codec
from shortlist.store.partition import StorePartition
from shortlist.store.protocol import StoreEntry
from shortlist.system.git import GitError, list_git_files
from shortlist.workspace.change import Change
from shortlist.workspace.tree import WorkingTree

SNAPSHOT_ENTRY_KIND = "shards"
MAX_SNAPSHOT_AGE_SECONDS = 7 * 86400
MAX_SNAPSHOT_COUNT = 200


def add_sharding_snapshot(
    selection: Selection, repository: RecordRepository, baselines: StoredBaselines
) -> Selection:
    """Return ``selection`` with the snapshot that all shards of this run divide.

    The first shard stores the snapshot. One that finds none computes it as the first would have.
    """
    result, tree = selection.result, repository.tree
    options = result.options
    if options.read_only and not store_location.is_inside_checkout(
        tree.project, repository.location
    ):
        message = (
            "shards are split by name, since others may write to a store that is only read here"
        )
        result = replace(result, diagnostics=[*result.diagnostics, message], collection_records={})
        return replace(selection, result=result)
    run_id = ""
    try:
        partition = baselines.partition
        if partition is None or selection.store_error:
            raise StoreError(selection.store_error)
        run_id = _compute_run_id(tree, options, selection.change)
        snapshot = _read_snapshot(partition, run_id)
        if snapshot is None:
            snapshot = _compute_snapshot(baselines, tree, selection.change, options)
            if not options.read_only:
                _write_snapshot(repository, partition, snapshot, run_id)
                snapshot = _read_snapshot(partition, run_id) or snapshot  # Another may be first.
    except StoreError as error:
        # The other shards may have read the store, so this one cannot know which tests they run.
        message = (
            f"this shard runs the whole plan, as it can't tell how the others split it: {error}"
        )
        result = replace(
            result, diagnostics=[*result.diagnostics, message], options=replace(options, shard=None)
        )
    else:
        affected_files = {result.tests[t].path for t in snapshot.scores if t in result.tests}
        skippable_files = set(snapshot.collected_files) - affected_files
        collection_records = {
            name: row for name, row in result.collection_records.items() if name in skippable_files
        }
        result = replace(result, sharding_snapshot=snapshot, collection_records=collection_records)
    return replace(selection, result=result, shard_run_id=run_id)


def _compute_run_id(tree: WorkingTree, options: PlanOptions, change: Change | None) -> str:
    """Hash what the shards of one run share. Reports left in the checkout must not alter it."""
    paths = set(filter(is_parsed_source, tree.list_files()))
    with suppress(GitError):
        paths.update(list_git_files(tree.project.root))
    patch = change.patch if change else None
    paths.update(patch.files if patch else ())
    tree_after = change.after if change else tree
    digests = [(path, tree_after.get_digest(keys.CODE + path)) for path in sorted(paths)]
    common_options = replace(
        options,
        shard=None,
        store=None,
        read_only=False,
        since=change.commit if change else None,
        patch=None,
    )
    shard_count = parse_shard(options.shard or "").shard_count
    description = (
        digests,
        patch.missing_file_edits if patch else None,
        common_options,
        shard_count,
    )
    return keys.hash_bytes(ascii(description).encode())


def _compute_snapshot(
    baselines: StoredBaselines, tree: WorkingTree, change: Change | None, options: PlanOptions
) -> ShardingSnapshot:
    """Select without what only this shard may know: its own earlier runs, and its machine."""
    baselines = replace(baselines, entries=_filter_common_entries(baselines.entries))
    if not has_test_limit(options):
        baselines = replace(baselines, history=History(), ignores_keyed_digests=True)
        options = replace(options, order="cover" if options.order == "cover" else "suite")
        tree = _ProjectFilesTree(tree)
        if change:
            before, after = _ProjectFilesTree(change.before), _ProjectFilesTree(change.after)
            change = replace(change, before=before, after=after)
    selection = select_tests(baselines, tree, change, options)
    if selection.store_error:
        raise StoreError(selection.store_error)
    return take_sharding_snapshot(selection.result)


def _filter_common_entries(entries: Sequence[StoreEntry]) -> list[StoreEntry]:
    """Omit a shard's baseline that has no sibling: it may be in that shard's own cache."""
    shards_by_run = defaultdict(set)
    for entry in entries:
        shards_by_run[entry.data.get("round")].add(entry.data["shard"])
    return [
        entry
        for entry in entries
        if not entry.data.get("round") or len(shards_by_run[entry.data["round"]]) > 1
    ]


class _ProjectFilesTree(WorkingTree):
    """A tree in which nothing but the project's own files can have changed."""

    def __init__(self, tree: WorkingTree) -> None:
        super().__init__(tree.project)
        self.cache = tree.cache
        self._tree = tree
        self._project_paths = set(tree.list_files())

    @override
    def get_digest(self, key: str) -> str | None:
        kind, subject = keys.split_key(key)
        is_source = kind == keys.CODE and not os.path.isabs(subject)
        is_data = kind == keys.FILE and subject in self._project_paths
        return self._tree.get_digest(key) if is_source or is_data else None

    @override
    def read_file(self, path: str) -> bytes | None:
        return self._tree.read_file(path)


def _read_snapshot(partition: StorePartition, run_id: str) -> ShardingSnapshot | None:
    """Return the oldest stored snapshot of the run ``run_id``."""
    entries = partition.store.list_entries([partition.format_name(SNAPSHOT_ENTRY_KIND)])
    for entry in reversed(entries):
        if entry.data["round"] == run_id:
            blob_id = entry.data["blob"]
            return ShardingSnapshot(*codec.read_json(partition.store, [blob_id])[blob_id])
    return None


def _write_snapshot(
    repository: RecordRepository, partition: StorePartition, snapshot: ShardingSnapshot, run_id: str
) -> None:
    """Store ``snapshot``, and drop the snapshots that have expired."""
    name, now, batch = partition.format_name(SNAPSHOT_ENTRY_KIND), time.time(), codec.BlobBatch()
    data = {"blob": batch.add_json(snapshot), "round": run_id}
    entry = StoreEntry(keys.hash_bytes(f"{name}{now}{data}".encode()), name, now, data)
    expired_ids = [
        old_entry.id
        for index, old_entry in enumerate(partition.store.list_entries([name]))
        if index >= MAX_SNAPSHOT_COUNT or old_entry.time < now - MAX_SNAPSHOT_AGE_SECONDS
    ]
    project = repository.tree.project
    with closing(store_location.open_for_writing(project, repository.location)) as store:
        store.write_batch(batch, [entry], expired_ids)
