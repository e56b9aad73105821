"""Summarize the content of a store."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from shortlist.store import codec
from shortlist.store.partition import RUNS, StorePartition, list_labels
from shortlist.store.protocol import Store


@dataclass
class PartitionSummary:
    """The summary of one partition. The field names are the JSON keys of ``store info``."""

    suite: str
    platform: str
    product: str
    baselines: int
    runs: int
    newest: float  # The time of the newest baseline, which the remaining fields describe.
    commit: str
    tests: int | None = None  # None if that baseline is corrupt, as is ``inputs``.
    inputs: int | None = None


def summarize_partitions(store: Store) -> list[PartitionSummary]:
    """Return a summary for each suite, platform and product that has a baseline in ``store``."""
    entry_counts = Counter(entry.partition for entry in store.list_entries())
    summaries = []
    for labels in list_labels(store):
        partition = StorePartition(store, *labels)
        if not partition.baseline_entries:  # Another process has just pruned them.
            continue
        newest_entry = partition.baseline_entries[0]
        summary = PartitionSummary(
            *labels,
            baselines=len(partition.baseline_entries),
            runs=entry_counts[partition.format_name(RUNS)],
            newest=newest_entry.time,
            commit=newest_entry.data["commit"],
        )
        for _, manifest in partition.read_manifests([newest_entry]):
            with suppress(codec.CorruptBlobError):
                summary.tests = len(codec.read_baseline(store, manifest).test_indexes)
                summary.inputs = len(manifest.digests)
        summaries.append(summary)
    return summaries
