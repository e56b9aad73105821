"""Records under several labels, read as one suite. A label that is not given filters nothing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, override

from shortlist.config.plan_options import PlanOptions
from shortlist.impact.baseline_comparison import (
    BaselineComparison,
    evaluate_impact,
    merge_baselines,
)
from shortlist.impact.compare import compute_impact, find_changed_digests
from shortlist.model import keys
from shortlist.model.baseline import Baseline, Column, RowIndex
from shortlist.model.errors import ShortlistError, StoreError
from shortlist.model.labels import Labels
from shortlist.model.record import Row
from shortlist.model.tree import Tree
from shortlist.selection.baselines import StoredBaselines
from shortlist.selection.repository import RecordRepository
from shortlist.store import codec
from shortlist.store.partition import StorePartition, find_merged_ids, list_labels
from shortlist.store.protocol import Store
from shortlist.workspace.tree import WorkingTree

OUTCOMES_WORST_FIRST = ("failed", "partial", "unrun", "passed", "skipped")
MAX_LABELS_SHOWN = 8


class NoRecordsError(ShortlistError):
    """A suite has no records under the labels that were given."""


class _Contribution(NamedTuple):
    baseline: Baseline
    tests: Collection[str]  # Those of the baseline's tests that count.


@dataclass(frozen=True)
class MergedBaselines(StoredBaselines):
    """The baselines of all ``members``, for reading only."""

    members: Sequence[StoredBaselines] = ()
    # If no runner lists the tests, one that the nearest baseline lacks would never be selected, so
    # it is taken from another. If a runner lists them, it may have been deleted.
    has_runner: bool = False

    @override
    def compute_comparison(
        self, tree: Tree, level: str | None, commit: str | None
    ) -> BaselineComparison:
        contributions = []
        for member in self.members:
            comparison = member.compute_comparison(tree, level, commit)
            if not comparison.baseline_ids:
                raise ShortlistError(
                    f"the records of suite {self.suite!r} are damaged: run or import them again"
                )
            remainder = [] if self.has_runner else _find_remaining_tests(member, comparison, tree)
            if len(self.members) == 1 and not remainder:
                return comparison
            baseline = comparison.impact.baseline
            if any(supplement.row_indexes for supplement in comparison.supplements):
                baseline = merge_baselines(comparison)
            contributions += [_Contribution(baseline, comparison.tests), *remainder]
        failing_tests = {test for member in self.members for test in member.history.failing_tests}
        impact = compute_impact(_join_baselines(contributions, tree), tree, level)
        return evaluate_impact(impact, failing_tests)


def load_baselines_by_labels(
    store: Store, tree: WorkingTree, suite: str, options: PlanOptions
) -> dict[Labels, StoredBaselines]:
    """Return the baselines of ``suite`` for each pair of labels that ``options`` allow."""
    baselines = {}
    for labels in _find_matching_labels(store, suite, options):
        labelled_options = replace(options, platform=labels.platform, product=labels.product)
        baselines[labels] = RecordRepository(tree, suite, labelled_options, store).load_baselines()
        if baselines[labels].store_error:
            raise StoreError(baselines[labels].store_error)
    return baselines


def merge_labels(members: Sequence[StoredBaselines], has_runner: bool = False) -> MergedBaselines:
    """Return ``members`` as one source. A test that is failing under any label is failing."""
    histories = [member.history for member in members]
    recent_outcomes: dict[str, str] = {}
    for history in histories:
        recent_outcomes |= history.recent_outcomes
    for history in histories:
        recent_outcomes |= {test: history.recent_outcomes[test] for test in history.failing_tests}
    return MergedBaselines(
        members[0].suite,
        members[0].partition,
        history=replace(histories[0], recent_outcomes=recent_outcomes),
        members=members,
        has_runner=has_runner,
    )


def read_row_names(store: Store, suite: str) -> set[str]:
    """Return the names of the rows in the newest baseline of ``suite`` under each label."""
    blob_ids = set()
    for labels in list_labels(store):
        if labels[0] == suite:
            partition = StorePartition(store, *labels)
            for _, manifest in partition.read_manifests(partition.baseline_entries[:1]):
                blob_ids.add(manifest.fields["name"])
    return {name for field in codec.read_json(store, blob_ids).values() for name in field["values"]}


def _find_matching_labels(store: Store, suite: str, options: PlanOptions) -> list[Labels]:
    stored = [Labels(*labels) for name, *labels in list_labels(store) if name == suite]
    if not stored:
        raise NoRecordsError(
            f"suite {suite!r} has no records: run its tests, or import their reports"
        )
    matching = [
        labels
        for labels in stored
        if options.platform in ("", labels.platform) and options.product in ("", labels.product)
    ]
    if not matching:
        if any(map(any, stored)):
            hint = f"choose among {'; '.join(map(str, stored[:MAX_LABELS_SHOWN]))}"
        else:
            hint = "its records have no labels, so give none"
        requested = Labels(options.platform, options.product)
        raise NoRecordsError(f"suite {suite!r} has no records for {requested}: {hint}")
    return matching


def _find_remaining_tests(
    baselines: StoredBaselines, comparison: BaselineComparison, tree: Tree
) -> list[_Contribution]:
    """Return the tests that were imported only at other content than the nearest baseline's."""
    covered_ids = find_merged_ids(baselines.entries).union(comparison.baseline_ids)
    entries = [entry for entry in baselines.entries if entry.id not in covered_ids]
    known_tests, contributions = set(comparison.tests), []
    for _, manifest in baselines.read_manifests(entries, tree):
        baseline = baselines.read_baseline(manifest)
        if tests := baseline.test_indexes.keys() - known_tests:
            contributions.append(_Contribution(baseline, tests))
            known_tests |= tests
    return contributions


def _join_baselines(contributions: Sequence[_Contribution], tree: Tree) -> Baseline:
    """Return one baseline at the content of the contribution that is nearest to ``tree``.

    Its columns are joined when they are read.
    """
    contributions = sorted(
        contributions, key=lambda each: len(find_changed_digests(each.baseline.digests, tree))
    )
    joined = Baseline(fetch_texts=contributions[0].baseline.fetch_texts)
    joined_indexes: dict[tuple[str, str], RowIndex] = {}
    sources: list[tuple[Baseline, dict[RowIndex, RowIndex]]] = []
    for original, tests in contributions:
        baseline = compute_impact(original, _RecordedTree(joined, tree)).build_advanced_baseline()
        joined.digests = baseline.digests | joined.digests
        index_map = {}
        for source_index, row in enumerate(baseline.rows):
            if row.kind == "retired" or (row.kind == "test" and row.name not in tests):
                continue
            index = joined_indexes.setdefault((row.kind, row.name), len(joined_indexes))
            index_map[source_index] = index
            if index == len(joined.rows):
                joined.rows.append(row)
                joined.dependency_counts.append(baseline.dependency_counts[source_index])
            else:
                joined.rows[index] = _merge_rows(joined.rows[index], row)
            if source_index in baseline.stale_reasons:
                joined.stale_reasons[index] = baseline.stale_reasons[source_index]
        sources.append((baseline, index_map))
    # A file that the reports of any label mention is not an unmentioned input of the others.
    for path in joined.list_subjects(keys.CODE):
        both_keys = {keys.CODE + path, keys.FILE + path}
        if not any(both_keys <= baseline.digests.keys() for baseline, _ in sources):
            joined.digests.pop(keys.FILE + path, None)

    def join_columns(column_keys: Collection[str]) -> dict[str, Column]:
        columns: dict[str, Column] = {key: defaultdict(int) for key in column_keys}
        for baseline, index_map in sources:
            baseline.prefetch_columns(column_keys)
            for key, column in columns.items():
                for source_index, lines in baseline.get_column(key).items():
                    if source_index in index_map:
                        column[index_map[source_index]] |= lines
        return columns

    joined.column_blob_ids = {key: key for key in joined.digests}
    joined.fetch_columns = join_columns
    return joined


def _merge_rows(first: Row, second: Row) -> Row:
    """Return the row with the worse outcome, and the longer duration."""
    worse = min(first, second, key=lambda row: OUTCOMES_WORST_FIRST.index(row.outcome))
    return worse._replace(
        seconds=max(first.seconds, second.seconds),
        is_nondeterministic=first.is_nondeterministic or second.is_nondeterministic,
    )


class _RecordedTree:
    """The content that a baseline ran on, as a ``Tree``. Other keys have no digest."""

    def __init__(self, baseline: Baseline, tree: Tree) -> None:
        self.root = tree.root
        self._baseline = baseline
        self._tree = tree

    def get_digest(self, key: str) -> str | None:
        return self._baseline.digests.get(key)

    def read_file(self, path: str) -> bytes | None:
        if keys.CODE + path in self._baseline.digests:
            return self._baseline.get_texts([path]).get(path)
        return self._tree.read_file(path)

    def memoize[T](self, name: str, compute: Callable[[], T]) -> T:
        return self._tree.memoize(name, compute)
