"""One suite's baselines, history and runs in a store."""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

from shortlist.model import keys
from shortlist.model.baseline import Baseline
from shortlist.model.history import History, RunSummary
from shortlist.store import codec
from shortlist.store.protocol import Store, StoreEntry

# The stored names of the kinds of entry.
BASELINES = "baselines"
HISTORY = "history"
RUNS = "runs"
SHARDS = "shards"
MAINTENANCE = "upkeep"
REQUIRED_FIELDS_BY_KIND = {
    BASELINES: {"blob", "parents", "commit", "shard"},
    HISTORY: {"blob"},
    RUNS: {"blob"},
    SHARDS: {"blob", "round"},
    MAINTENANCE: {"size"},
}
# In a baseline's entry: the source paths whose text was not committed, or True if there are too
# many to list. An entry without this field says nothing of its texts, and has no keyed digests.
UNCOMMITTED_FIELD = "uncommitted"
# A plan considers the newest baselines, those at its commit, and those not merged into another.
MAX_NEWEST_BASELINES = 8
MAX_BASELINES_AT_COMMIT = 4
MAX_UNMERGED_BASELINES = 64


class StorePartition:
    """Reads the entries once, and buffers additions and deletions until ``commit_changes``."""

    def __init__(self, store: Store, suite: str, platform: str = "", product: str = "") -> None:
        self.store = store
        self._labels = (suite, platform, product)
        baselines_name, history_name = self.format_name(BASELINES), self.format_name(HISTORY)
        entries = store.list_entries([baselines_name, history_name])
        valid_entries = list(filter(is_entry_valid, entries))
        self.baseline_entries = [e for e in valid_entries if e.partition == baselines_name]
        self._history_entries = [e for e in valid_entries if e.partition == history_name]
        self._batch = codec.BlobBatch()
        self._added_entries: list[StoreEntry] = []
        self._dropped_ids = [entry.id for entry in entries if not is_entry_valid(entry)]
        # Added baselines, by the id of the parent whose blobs they reuse.
        self._children_by_parent_id: dict[str, StoreEntry] = {}

    def format_name(self, kind: str) -> str:
        """Return the stored partition name of this suite's entries of ``kind``."""
        return format_partition_name(kind, *self._labels)

    def read_manifests(
        self, entries: Collection[StoreEntry]
    ) -> list[tuple[StoreEntry, codec.Manifest]]:
        """Return each of the baseline ``entries`` with its manifest.

        An entry whose manifest is corrupt or missing is omitted, and dropped at the next commit.
        """
        manifests = codec.read_manifests(self.store, {entry.data["blob"] for entry in entries})
        self.drop_entries(entry for entry in entries if entry.data["blob"] not in manifests)
        return [(e, manifests[e.data["blob"]]) for e in entries if e.data["blob"] in manifests]

    def read_history(self) -> History:
        """Return the merged histories of concurrent writers. A failure in any of them counts."""
        merged = History()
        for data in reversed(self._read_documents(self._history_entries)):
            history = History.from_dict(data)
            failing = {test: merged.recent_outcomes[test] for test in merged.failing_tests}
            merged = History(
                merged.recent_outcomes | history.recent_outcomes | failing,
                history.learner,
                merged.order_dependencies | history.order_dependencies,
            )
        return merged

    def read_runs(self) -> list[RunSummary]:
        """Return the summaries of the suite's runs, newest first."""
        entries = list(filter(is_entry_valid, self.store.list_entries([self.format_name(RUNS)])))
        return [RunSummary(**data) for data in self._read_documents(entries)]

    def add_baseline(
        self, baseline: Baseline, texts: Iterable[bytes], time: float, **fields: Any
    ) -> None:
        """Add ``baseline`` and its source ``texts``, with ``fields`` as the entry's data.

        The first id in the field ``parents`` is the baseline from which this one was derived.
        """
        for text in texts:
            self._batch.add_bytes(text)
        manifest_id = codec.write_baseline(self._batch, baseline)
        entry = self._add_entry(BASELINES, time, manifest_id, **fields)
        if parent_ids := fields.get("parents"):
            self._children_by_parent_id[parent_ids[0]] = entry

    def add_history(self, history: History, time: float) -> None:
        """Add ``history``, which replaces the histories that were read."""
        self._add_entry(HISTORY, time, self._batch.add_json(history.to_dict()))
        self.drop_entries(self._history_entries)

    def add_run(self, run: RunSummary) -> None:
        self._add_entry(RUNS, run.time, self._batch.add_json(asdict(run)))

    def drop_entries(self, entries: Iterable[StoreEntry]) -> None:
        self._dropped_ids += [entry.id for entry in entries]

    def drop_baselines_using(self, blob_ids: set[str]) -> None:
        """Drop the baselines that require any of ``blob_ids``."""
        self.drop_entries(
            entry
            for entry, manifest in self.read_manifests(self.baseline_entries)
            if codec.list_required_blobs(self.store, manifest) & blob_ids
        )

    def commit_changes(self) -> None:
        """Write the buffered changes. Raise ``CorruptBlobError`` if reused blobs were pruned."""
        batch, self._batch = self._batch, codec.BlobBatch()
        added_entries, self._added_entries = self._added_entries, []
        dropped_ids, self._dropped_ids = self._dropped_ids, []
        children, self._children_by_parent_id = self._children_by_parent_id, {}
        if not children:
            self.store.write_batch(batch, added_entries, dropped_ids)
            return
        self.store.write_batch(batch, added_entries)
        # A listed parent protects its blobs, and a prune that starts later sees the new entry.
        listed_ids = {entry.id for entry in self.store.list_entries([self.format_name(BASELINES)])}
        orphans = [entry for parent_id, entry in children.items() if parent_id not in listed_ids]
        for entry, manifest in self.read_manifests(orphans):
            required_ids = codec.list_required_blobs(self.store, manifest) - batch.keys()
            self._rewrite_reused_blobs(entry, required_ids, manifest.text_ids - batch.keys())
        if dropped_ids:
            self.store.write_batch({}, [], dropped_ids)

    def _read_documents(self, entries: Collection[StoreEntry]) -> list[Any]:
        """Return the parsed blobs of ``entries`` in order, without the corrupt ones."""
        blob_ids = [entry.data["blob"] for entry in entries]
        documents = codec.read_intact_json(self.store, blob_ids)
        return [documents[blob_id] for blob_id in blob_ids if blob_id in documents]

    def _rewrite_reused_blobs(
        self, entry: StoreEntry, required_ids: set[str], text_ids: set[str]
    ) -> None:
        """Update the write time of the blobs, so that a prune in progress retains them.

        If it has already deleted any of ``required_ids``, drop ``entry`` and raise.
        """
        blobs = self.store.read_blobs(required_ids | text_ids)
        missing_ids = required_ids - blobs.keys()
        self.store.write_batch(blobs, [], [entry.id] if missing_ids else [])
        if missing_ids:
            raise codec.CorruptBlobError(missing_ids)

    def _add_entry(self, kind: str, time: float, blob_id: str, **fields: Any) -> StoreEntry:
        name = self.format_name(kind)
        entry_id = keys.hash_bytes(f"{name}{time}{blob_id}".encode())
        entry = StoreEntry(entry_id, name, time, {"blob": blob_id, **fields})
        self._added_entries.append(entry)
        return entry


def format_partition_name(kind: str, suite: str, platform: str, product: str) -> str:
    """Return the value of ``StoreEntry.partition`` for entries of ``kind`` with these labels."""
    return json.dumps([kind, suite, platform, product])


def get_entry_kind(entry: StoreEntry) -> str:
    return str(json.loads(entry.partition)[0])


def is_entry_valid(entry: StoreEntry) -> bool:
    """Return True if ``entry`` has the fields of its kind. Corrupt JSON may still parse."""
    try:
        kind, _, _, _ = json.loads(entry.partition)
        return entry.data.keys() >= REQUIRED_FIELDS_BY_KIND[kind]
    except ValueError, TypeError, KeyError:
        return False


def list_valid_entries(store: Store) -> list[StoreEntry]:
    return list(filter(is_entry_valid, store.list_entries()))


def find_merged_ids(entries: Iterable[StoreEntry]) -> set[str]:
    """Return the ids of the baselines that, according to ``entries``, have a successor."""
    merged_ids = set()
    for entry in entries:
        merged_ids.update(entry.data["parents"])
        if entry.data.get("merged"):
            merged_ids.add(entry.id)
    return merged_ids


def list_labels(store: Store) -> list[tuple[str, str, str]]:
    """Return the suite, platform and product of every partition of ``store`` with a baseline."""
    names = map(json.loads, {entry.partition for entry in list_valid_entries(store)})
    return sorted(
        (suite, platform, product) for kind, suite, platform, product in names if kind == BASELINES
    )
