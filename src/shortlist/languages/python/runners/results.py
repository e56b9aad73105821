"""Join pytest's reports with the recorded dependencies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from shortlist.languages.python.recording.observer import Dependencies
from shortlist.languages.python.runners.collection import CollectionResult
from shortlist.languages.python.runners.observer import ProcessRecords
from shortlist.model import keys
from shortlist.model.plan import Plan
from shortlist.model.record import Outcome, Record, Row

_SUBTEST_REPORT_CLASS_NAMES = ("SubtestReport", "SubTestReport")


@dataclass(slots=True)
class TestResult:
    outcome: Outcome = "unrun"
    seconds: float = 0.0
    is_finished: bool = False  # Its teardown has been reported.


class ResultCollector:
    """A plugin that combines the reports of the phases of each test."""

    def __init__(self) -> None:
        self._results: dict[str, TestResult] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = self._results.setdefault(report.nodeid, TestResult())
        result.seconds += report.duration
        result.is_finished = report.when == "teardown"
        is_subtest = type(report).__name__ in _SUBTEST_REPORT_CLASS_NAMES
        if report.failed:
            result.outcome = "failed"
        elif result.outcome != "failed" and not is_subtest:
            if report.skipped:
                result.outcome = "skipped"
            elif report.passed and report.when == "call":
                result.outcome = "passed"

    def get_final_results(self) -> dict[str, TestResult]:
        """Return, by test id, the failures and the other outcomes whose teardown has finished."""
        return {
            test_id: result
            for test_id, result in self._results.items()
            if result.outcome == "failed" or (result.is_finished and result.outcome != "unrun")
        }

    def has_finished_plan(self, plan: Plan) -> bool:
        """Return True if every test in ``plan`` has run to the end of its teardown."""
        results = self._results
        return all(test.id in results and results[test.id].is_finished for test in plan.tests)


def merge_process_records(processes: Iterable[ProcessRecords]) -> ProcessRecords:
    """Return the union of the records of ``processes``."""
    merged = ProcessRecords()
    shared_records: dict[tuple[str, str], Record] = {}
    for process in processes:
        merged.file_dependencies |= process.file_dependencies
        merged.session_dependencies |= process.session_dependencies
        merged.path_events += process.path_events
        for test_id, seconds in process.fixture_seconds.items():
            merged.fixture_seconds[test_id] = merged.fixture_seconds.get(test_id, 0.0) + seconds
        for test_id, record in process.tests.items():
            merged.tests[test_id] = _merge_records(merged.tests.get(test_id), record)
        for record in process.shared_records:
            identity = record.row.kind, record.row.name
            shared_records[identity] = _merge_records(shared_records.get(identity), record)
    merged.shared_records = list(shared_records.values())
    return merged


def build_test_records(
    results: Mapping[str, TestResult], collection: CollectionResult, recorded: ProcessRecords
) -> Iterator[Record]:
    """Yield a record for each test in ``results``, and a placeholder for other matching tests."""
    for test_id, path in collection.collected_tests.items():
        result = results.get(test_id)
        if result and (test_id in recorded.tests or result.outcome == "failed"):
            row, dependencies = recorded.tests.get(test_id) or Record(Row(test_id, path=path), {})
            is_partial = row.incomplete_reason and result.outcome != "failed"
            seconds = max(result.seconds - recorded.fixture_seconds.get(test_id, 0.0), 0.0)
            row = row._replace(
                outcome="partial" if is_partial else result.outcome, seconds=round(seconds, 4)
            )
            yield Record(row, dependencies)
        elif test_id in collection.matching_tests:
            yield Record(Row(test_id, outcome="unrun", path=path), {})


def build_collection_records(
    collection: CollectionResult, recorded: ProcessRecords, known_tests: Mapping[str, Row]
) -> Iterator[Record]:
    """Yield a record for each collected file. A valid one lets later runs skip the file."""
    filtered_files, conflicting_files = set(), set()
    for test_id, path in collection.collected_tests.items():
        if test_id not in known_tests:
            if test_id not in collection.matching_tests:
                filtered_files.add(path)
        elif known_tests[test_id].path != path:
            conflicting_files |= {path, known_tests[test_id].path}
    # An id has one record, so of two files that use it, either may be left with an unrecorded test.
    for path in sorted(conflicting_files):
        yield Record(Row(path, "listing", "partial"), {})
    incomplete_files = collection.partial_files | conflicting_files
    for path in sorted(recorded.file_dependencies.keys() - incomplete_files):
        outcome: Outcome = "failed" if path in collection.failed_files else "passed"
        test_filter = collection.test_filter if path in filtered_files else ""
        row = Row(path, "listing", outcome, test_filter=test_filter)
        yield Record(row, recorded.file_dependencies[path])


def build_search_record(
    name: str, collection: CollectionResult, session: Dependencies, argument_files: Sequence[str]
) -> Record:
    """Return the record of the search ``name``, which has the dependencies of ``session``.

    ``argument_files`` are those that only pytest is certain to find.
    """
    row = Row(
        name,
        "listing",
        path=collection.matching_file,
        test_filter=collection.test_filter,
        test_files=tuple(sorted(set(collection.test_files))),
    )
    input_keys = [keys.DIR + directory for directory in collection.directories]
    input_keys += (keys.FILE + path for path in (collection.matching_file, *argument_files) if path)
    return Record(row, session | dict.fromkeys(input_keys, 0))


def find_deleted_tests(
    collection: CollectionResult, known_tests: Mapping[str, Row], root: Path
) -> list[str]:
    """Return the ``known_tests`` whose file is missing from ``root``, or no longer has them."""
    complete_files = set(collection.test_files).difference(
        collection.skipped_files, collection.partial_files, collection.failed_files
    )
    known_files = {row.path for row in known_tests.values()}
    missing_files = {path for path in known_files if not (root / path).exists()}
    return [
        test_id
        for test_id, row in known_tests.items()
        if row.path in missing_files
        or (row.path in complete_files and test_id not in collection.collected_tests)
    ]


def _merge_records(earlier: Record | None, later: Record) -> Record:
    if earlier is None:
        return later
    dependencies = {
        key: earlier.dependencies.get(key, 0) | later.dependencies.get(key, 0)
        for key in (*earlier.dependencies, *later.dependencies)
    }
    return Record(later.row if later.row.incomplete_reason else earlier.row, dependencies)
