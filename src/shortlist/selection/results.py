"""What a run produced, and how that changes a baseline."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from shortlist.impact.baseline_comparison import BaselineComparison, merge_baselines
from shortlist.model import keys
from shortlist.model.baseline import Baseline
from shortlist.model.history import RunSummary
from shortlist.model.lines import Lines
from shortlist.model.order_dependency import OrderDependency
from shortlist.model.plan import FAILED, Plan
from shortlist.model.record import Record, Row
from shortlist.workspace.stability import ChangeMonitor

# A baseline is compacted when it has this many retired rows, plus one for every two tests.
RETIRED_ROW_ALLOWANCE = 2000
# Stands for an input whose name is a secret. It is always unstable, so its dependents always run.
UNTRACKABLE_KEY = keys.STAT + "[a name that contains a secret]"


@dataclass(frozen=True)
class RecordedRun:
    # A test with the outcome "unrun" is only noted as existing, and replaces no record.
    records: Collection[Record]
    monitor: ChangeMonitor  # Knows the digests that the records were made on.
    deleted_tests: Collection[str] = ()
    order_dependencies: Mapping[str, OrderDependency] = field(default_factory=dict)  # Found in it.

    def map_tests_to_failure(self) -> dict[str, bool]:
        """Return whether each test that ran has failed."""
        return {
            row.name: row.outcome == "failed"
            for row, _ in self.records
            if row.kind == "test" and row.has_run
        }


def summarize_run(comparison: BaselineComparison, plan: Plan, results: RecordedRun) -> RunSummary:
    """Return the summary of the run of ``plan``, which was made from ``comparison``."""
    failures = results.map_tests_to_failure()
    known_tests, stale_reasons = comparison.tests, comparison.stale_reasons
    failed = [test for test, has_failed in failures.items() if has_failed]
    missed = [test for test in failed if test in known_tests and test not in stale_reasons]
    recovered = [
        test
        for test, has_failed in failures.items()
        if not has_failed
        and stale_reasons.get(test) == (FAILED,)
        and known_tests[test].outcome == "failed"
    ]
    return RunSummary(
        suite=plan.suite,
        time=time.time(),
        total=plan.total_count,
        ran=len(failures),
        seconds=sum(row.seconds for row, _ in results.records if row.kind in ("test", "scope")),
        saved_seconds=plan.saved_seconds,
        failed=failed,
        flaky=missed + recovered,
        missed=missed,
    )


def add_unrun_placeholders(results: RecordedRun, known_tests: Iterable[Row]) -> RecordedRun:
    """Return ``results`` plus an "unrun" record for each other test in ``known_tests``.

    Without placeholders, a valid collection record would let a runner skip a file that contains
    tests with no record.
    """
    covered = {row.name for row, _ in results.records if row.kind == "test"}
    covered.update(results.deleted_tests)
    placeholders = (
        Record(row._replace(outcome="unrun", incomplete_reason=""), {})
        for row in known_tests
        if row.name not in covered
    )
    return replace(results, records=[*results.records, *placeholders], deleted_tests=())


def add_prerequisite_dependencies(
    results: RecordedRun, order_dependencies: Mapping[str, OrderDependency]
) -> RecordedRun:
    """Return ``results`` in which a test also depends on all that its prerequisites used."""
    if not any(dependency.test_files for dependency in order_dependencies.values()):
        return results
    used_by_file: dict[str, dict[str, Lines]] = defaultdict(dict)
    records = []
    for row, dependencies in results.records:  # Tests come in the suite's order.
        if row.kind == "test":
            dependencies = dict(dependencies)
            for path in order_dependencies.get(row.name, OrderDependency()).test_files:
                _merge_dependencies(dependencies, used_by_file[path])
            _merge_dependencies(used_by_file[row.path], dependencies)
        records.append(Record(row, dependencies))
    return replace(results, records=records)


def update_order_dependencies(
    known: Mapping[str, OrderDependency], comparison: BaselineComparison, results: RecordedRun
) -> dict[str, OrderDependency]:
    """Return ``known`` after ``results``. A check holds until its test passes or is affected."""
    updated, failures = {}, results.map_tests_to_failure()
    for test, dependency in known.items():
        is_same_failure = failures.get(test) and comparison.stale_reasons.get(test) == (FAILED,)
        if test in failures and not is_same_failure:
            dependency = dependency._replace(checked_level=0)
        if any(dependency) and test not in results.deleted_tests:
            updated[test] = dependency
    return updated | dict(results.order_dependencies)


def _merge_dependencies(target: dict[str, Lines], source: Mapping[str, Lines]) -> None:
    for key, lines in source.items():
        target[key] = target.get(key, 0) | lines


def build_next_baseline(comparison: BaselineComparison, results: RecordedRun) -> Baseline | None:
    """Return the baseline after ``results``, or None if it would equal the nearest stored one."""
    records = [
        record
        for record in results.records
        if record.row.has_run or record.row.name not in comparison.tests
    ]
    has_news = any(row.kind in ("test", "listing") for row, _ in records)
    if not (has_news or comparison.impact.changed_digests or comparison.supplements):
        return None
    baseline = merge_baselines(comparison)
    for test in baseline.test_indexes.keys() & results.deleted_tests:
        baseline.retire_row(baseline.test_indexes[test])
    new_names: set[tuple[str, str]] = {(row.kind, row.name) for row, _ in records}
    _retire_superseded_rows(baseline, records, new_names)
    used_keys = {key for record in records for key in record.dependencies}
    digests = {key: results.monitor.get_tested_digest(key) for key in used_keys}
    if UNTRACKABLE_KEY in digests:
        digests[UNTRACKABLE_KEY] = keys.UNSTABLE
    baseline.add_records(records, digests)
    test_count = len(baseline.test_indexes)
    retired_count = len(baseline.rows) - test_count - len(baseline.shared_indexes)
    is_full_run = all(("test", name) in new_names for name in baseline.test_indexes)
    if retired_count and (is_full_run or retired_count > test_count // 2 + RETIRED_ROW_ALLOWANCE):
        return baseline.copy_compacted()
    return baseline


def _retire_superseded_rows(
    baseline: Baseline, records: Collection[Record], new_names: set[tuple[str, str]]
) -> None:
    """Retire the rows that ``records`` replace under other names.

    These are the old statements of a module that was imported again, and the functions that were
    renamed or removed, whose lines now belong to new spans.
    """
    new_span_lines: dict[str, Lines] = {}
    for row, dependencies in records:
        if row.kind == "span":
            lines = dependencies[keys.CODE + row.path]
            new_span_lines[row.path] = new_span_lines.get(row.path, 0) | lines
    for (kind, name), index in list(baseline.shared_indexes.items()):
        if (kind, name) in new_names:
            continue
        path = baseline.rows[index].path
        if kind == "import" and ("module", path) in new_names:
            baseline.retire_row(index)
        elif kind == "span" and path in new_span_lines:
            lines = baseline.get_column(keys.CODE + path).get(index, 0)
            if not lines & ~new_span_lines[path]:
                baseline.retire_row(index)
