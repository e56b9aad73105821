"""Choose among stored baselines, and decide which known tests are stale."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shortlist.impact.compare import Impact, compute_impact, find_changed_digests
from shortlist.model import keys
from shortlist.model.baseline import Baseline, RowIndex
from shortlist.model.plan import ALWAYS, FAILED, NEW, Reason
from shortlist.model.record import PASSING_OUTCOMES, Row
from shortlist.model.rule import Rule
from shortlist.model.tree import Tree

# How many other baselines are read: because they match a changed key better than the nearest one,
# and because the nearest one has tests without a record.
MAX_CLOSER_SUPPLEMENTS = 2
MAX_PLACEHOLDER_SUPPLEMENTS = 8
_IMPORT_EVIDENCE_KINDS = ("module", "import", "site")


class BaselineCandidate(NamedTuple):
    """A stored baseline whose rows have not been read."""

    id: str
    digests: Mapping[str, str]
    is_merged: bool  # A later baseline was made from it.
    has_parents: bool  # It was made from earlier baselines, and not written without access to them.
    load: Callable[[], Baseline]


class Supplement(NamedTuple):
    """Another baseline, and the rows taken from it because the nearest one lacks a valid record."""

    impact: Impact
    row_indexes: list[RowIndex]


@dataclass(frozen=True)
class BaselineComparison:
    """The state of each test according to the nearest baseline and its supplements."""

    impact: Impact
    tests: dict[str, Row] = field(default_factory=dict)
    stale_reasons: dict[str, tuple[Reason, ...]] = field(default_factory=dict)
    # The valid ones. A test file that has one needs no collection for its tests to be known.
    collection_records: dict[str, Row] = field(default_factory=dict)
    supplements: list[Supplement] = field(default_factory=list)
    baseline_ids: list[str] = field(default_factory=list)  # Those read, the nearest first.
    store_error: str | None = None  # Why the records could not be read.


def make_empty_comparison(store_error: str | None = None) -> BaselineComparison:
    """Return a comparison in which no test has a record."""
    return BaselineComparison(Impact(Baseline()), store_error=store_error)


def compare_baselines(
    candidates: Sequence[BaselineCandidate],
    tree: Tree,
    failing_tests: Collection[str],
    level: str | None,
) -> BaselineComparison:
    """Compare ``tree`` with the nearest of ``candidates``, which come newest first.

    ``failing_tests`` are those whose last run failed, on any content.
    """
    if not candidates:
        return make_empty_comparison()
    changed_keys = _find_changed_keys(candidates, tree)
    newest_digests = candidates[0].digests

    def compute_distance(candidate: BaselineCandidate) -> int:
        unknown_file_count = sum(
            key.startswith(keys.CODE) and tree.get_digest(key) != keys.ABSENT
            for key in newest_digests.keys() - candidate.digests.keys()
        )
        return len(changed_keys[candidate.id]) + unknown_file_count

    nearest, *others = sorted(candidates, key=compute_distance)
    comparison = evaluate_impact(compute_impact(nearest.load(), tree, level), failing_tests)
    comparison.baseline_ids.append(nearest.id)
    # Baselines from an outage lack the shared store's records, and may outnumber the limits below.
    largest_unmerged = max(
        (other for other in others if not other.is_merged),
        key=lambda other: len(other.digests),
        default=None,
    )
    closer_count = placeholder_count = 0
    for other in others:
        is_sibling = not other.is_merged and all(
            nearest.digests.get(key, digest) == digest for key, digest in other.digests.items()
        )
        is_unrelated = other is largest_unmerged and not nearest.has_parents
        if not (is_sibling or is_unrelated):
            matches_changed_key = any(
                key in other.digests and key not in changed_keys[other.id]
                for key in changed_keys[nearest.id]
            )
            may_be_unknown_to_nearest = not (other.is_merged and nearest.has_parents)
            if not comparison.stale_reasons:
                continue
            if matches_changed_key and closer_count < MAX_CLOSER_SUPPLEMENTS:
                closer_count += 1
            elif (
                may_be_unknown_to_nearest
                and placeholder_count < MAX_PLACEHOLDER_SUPPLEMENTS
                and not all(comparison.tests[test].has_run for test in comparison.stale_reasons)
            ):
                placeholder_count += 1
            else:
                continue
        impact = compute_impact(other.load(), tree, level)
        other_comparison = evaluate_impact(impact, failing_tests)
        _add_supplement(comparison, other_comparison, is_sibling, is_unrelated)
        comparison.baseline_ids.append(other.id)
    return comparison


def evaluate_impact(impact: Impact, failing_tests: Collection[str]) -> BaselineComparison:
    """Return the state of each test according to the one baseline of ``impact``."""
    baseline, rows = impact.baseline, impact.baseline.rows
    tests = {name: rows[index] for name, index in baseline.test_indexes.items()}
    stale_indexes = {
        index
        for index, row in enumerate(rows)
        if row.always_runs or row.outcome not in PASSING_OUTCOMES
    }
    stale_indexes.update(impact.reasons, baseline.stale_reasons)
    stale_indexes.update(baseline.test_indexes[name] for name in failing_tests if name in tests)
    stale_reasons = {
        rows[index].name: tuple(_iter_reasons(impact, index, failing_tests))
        for index in sorted(stale_indexes)
        if rows[index].kind == "test"
    }
    collection_records = {
        name: rows[index]
        for (kind, name), index in baseline.shared_indexes.items()
        if kind == "listing" and impact.is_record_valid(index)
    }
    return BaselineComparison(impact, tests, stale_reasons, collection_records)


def merge_baselines(comparison: BaselineComparison) -> Baseline:
    """Return a new baseline at the tree's content, with every record that ``comparison`` used."""
    baseline = comparison.impact.build_advanced_baseline()
    for impact, row_indexes in comparison.supplements:
        if not row_indexes:
            continue
        other = impact.build_advanced_baseline()
        missing_evidence = [
            index
            for (kind, name), index in other.shared_indexes.items()
            if kind in _IMPORT_EVIDENCE_KINDS and (kind, name) not in baseline.shared_indexes
        ]
        scopes = other.find_scopes(row_indexes)
        records = other.get_records([*row_indexes, *scopes, *missing_evidence])
        baseline.add_records(
            records, {key: other.digests[key] for record in records for key in record.dependencies}
        )
        for index in other.stale_reasons.keys() & row_indexes:
            merged_index = baseline.test_indexes[other.rows[index].name]
            baseline.stale_reasons[merged_index] = other.stale_reasons[index]
    return baseline


def find_unverified_modules(impact: Impact) -> dict[str, Reason]:
    """Return the modules that collection imports, and that have not imported since a change."""
    baseline, reasons = impact.baseline, {}
    for (kind, path), index in baseline.shared_indexes.items():
        if kind == "module" and not impact.is_record_valid(index):
            importers = baseline.get_column(keys.IMPORTED + path)
            if any(baseline.rows[importer].kind == "listing" for importer in importers):
                stored_reason = baseline.stale_reasons.get(index, FAILED._replace(path=path))
                reasons[path] = impact.reasons.get(index, [stored_reason])[0]
    return reasons


def _find_changed_keys(candidates: Sequence[BaselineCandidate], tree: Tree) -> dict[str, set[str]]:
    """Return the keys that differ from ``tree``, by candidate id."""
    newest_digests = candidates[0].digests
    changed_since_newest = find_changed_digests(newest_digests, tree)
    changed_keys = {}
    for candidate in candidates:  # They agree on most keys, which are compared only once.
        distinct_digests = dict(candidate.digests.items() - newest_digests.items())
        common = (changed_since_newest.keys() & candidate.digests.keys()) - distinct_digests.keys()
        changed_keys[candidate.id] = common.union(find_changed_digests(distinct_digests, tree))
    return changed_keys


def _iter_reasons(
    impact: Impact, row_index: RowIndex, failing_tests: Collection[str]
) -> Iterator[Reason]:
    row = impact.baseline.rows[row_index]
    yield from impact.reasons.get(row_index, ())
    if row_index in impact.baseline.stale_reasons:
        yield impact.baseline.stale_reasons[row_index]
    if row.outcome == "failed" or row.name in failing_tests:
        yield FAILED
    elif row.outcome == "partial":
        yield Reason(Rule.PARTIAL, row.incomplete_reason or "its last record is incomplete")
    elif not row.has_run:
        yield NEW
    if row.always_runs:
        yield ALWAYS


def _add_supplement(
    comparison: BaselineComparison, other: BaselineComparison, is_sibling: bool, is_unrelated: bool
) -> None:
    """Add to ``comparison``, which is under construction, the better records in ``other``.

    A sibling ran beside the nearest baseline, as shards do, so it may also have new tests. So may
    an unrelated baseline, but at other content, so only its valid records show that a test exists.
    """
    baseline, row_indexes = other.impact.baseline, []
    for name, row in other.tests.items():
        known_row = comparison.tests.get(name)
        if known_row is None:
            collection = comparison.collection_records.get(row.path)
            may_exist = is_sibling or (is_unrelated and name not in other.stale_reasons)
            is_better = may_exist and (collection is None or bool(collection.test_filter))
        else:
            is_better = (
                name in comparison.stale_reasons
                and known_row.outcome != "failed"
                and (name not in other.stale_reasons or not known_row.has_run)
            )
        if is_better:
            comparison.tests[name] = row
            comparison.stale_reasons.pop(name, None)
            if name in other.stale_reasons:
                comparison.stale_reasons[name] = other.stale_reasons[name]
            row_indexes.append(baseline.test_indexes[name])
    if is_sibling:
        for name in other.collection_records.keys() - comparison.collection_records.keys():
            comparison.collection_records[name] = other.collection_records[name]
            row_indexes.append(baseline.shared_indexes["listing", name])
    comparison.supplements.append(Supplement(other.impact, row_indexes))
