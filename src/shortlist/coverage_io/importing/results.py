"""Assign the cases and the group failures of JUnit reports to tests."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from shortlist.coverage_io.formats.report import CaseOutcome, CaseResult, GroupFailure, Report
from shortlist.coverage_io.importing.matching import TestMatcher, is_qualified
from shortlist.coverage_io.language import find_test_file
from shortlist.model.baseline import Baseline
from shortlist.model.record import Row
from shortlist.workspace.tree import WorkingTree

NO_COVERAGE = "no report shows a line that it runs"
UNNAMED_SUITE = "(unnamed suite)"
_OUTCOMES_BEST_FIRST = ("skipped", "passed", "failed")
_PARAMETERS = re.compile(r"[(\[].*", re.DOTALL)


class TestResult(NamedTuple):
    outcome: CaseOutcome
    seconds: float = 0.0
    time_ns: int = 0  # That of its oldest report, or 0 if it comes from an earlier import.


class AssignedResults(NamedTuple):
    results: dict[str, TestResult]  # By test id.
    superseded_ids: list[str]  # Results without coverage that now belong to other test ids.


def assign_results(report: Report, baseline: Baseline, tree: WorkingTree) -> AssignedResults:
    """Return the results in ``report``, and those in ``baseline`` that awaited its coverage."""
    pending_rows = [
        row
        for index in baseline.test_indexes.values()
        if (row := baseline.rows[index]).incomplete_reason == NO_COVERAGE
        and not baseline.dependency_counts[index]
    ]
    results, superseded_ids = _assign_pending_results(pending_rows, report, tree)
    if not (report.cases or report.group_failures):
        return AssignedResults(results, superseded_ids)
    known_ids = baseline.test_indexes.keys() - superseded_ids
    matcher = TestMatcher([*report.coverage, *known_ids], tree)
    cases_by_test = defaultdict(list)
    for case in report.cases:
        for test_id in _find_case_tests(case, matcher):
            cases_by_test[test_id].append(case)
    results |= {test_id: _combine_cases(cases) for test_id, cases in cases_by_test.items()}
    passed_ids = {test_id for test_id in cases_by_test if results[test_id].outcome == "passed"}
    failed_ids = _find_class_members(report.cases, matcher) - passed_ids
    for failure in report.group_failures:
        failed_ids.update(_find_failed_tests(failure, matcher, cases_by_test.keys()))
    for test_id in sorted(failed_ids):
        results[test_id] = results.get(test_id, TestResult("failed"))._replace(outcome="failed")
    # The record of a failed group is obsolete once a report has results for the group's members.
    group_names = {name for case in report.cases for name in (case.class_name, case.suite_name)}
    group_names.update(map(find_test_file, cases_by_test), [UNNAMED_SUITE])
    superseded_ids += [
        row.name for row in pending_rows if row.name in group_names and row.name not in results
    ]
    return AssignedResults(results, superseded_ids)


def _assign_pending_results(
    rows: Sequence[Row], report: Report, tree: WorkingTree
) -> AssignedResults:
    """Match ``rows``, which were imported without coverage, to the coverage in ``report``."""
    if not (rows and report.coverage):
        return AssignedResults({}, [])
    matcher = TestMatcher(report.coverage, tree)
    cases_by_test, superseded_ids = defaultdict(list), []
    for row in rows:
        class_name, _, name = ("", "", row.name) if row.path else row.name.rpartition(".")
        has_failed = row.outcome == "failed"
        case = CaseResult(name, class_name, "failed" if has_failed else "passed", row.seconds)
        test_ids = matcher.find_tests(case)
        is_superseded = bool(test_ids)
        if not test_ids and has_failed:
            test_ids = matcher.find_members(row.name)
            # After an approximate match, the row may still be a test of its own.
            is_superseded = bool(matcher.find_by_qualifier(row.name))
            case = case._replace(seconds=0.0)
        for test_id in test_ids:
            cases_by_test[test_id].append(case)
        if is_superseded and row.name not in report.coverage:
            superseded_ids.append(row.name)
    results = {test_id: _combine_cases(cases) for test_id, cases in cases_by_test.items()}
    return AssignedResults(results, superseded_ids)


def _find_case_tests(case: CaseResult, matcher: TestMatcher) -> list[str]:
    if test_ids := matcher.find_tests(case):
        return test_ids
    test_ids = [matcher.build_test_id(case)]
    if case.outcome != "failed":
        return test_ids
    # A runner may report the failure of a class or a file as a case with that name.
    if "." in case.name:
        test_ids += matcher.find_members(case.name)
    elif not case.class_name or case.class_name.endswith(case.name):
        test_ids += matcher.find_by_qualifier(case.name)
    return list(dict.fromkeys([*test_ids, *_find_parameterized_test(case, matcher)]))


def _find_parameterized_test(case: CaseResult, matcher: TestMatcher) -> list[str]:
    """Return the test of ``case``, if coverage has one record for all of its parameters."""
    return matcher.find_tests(case._replace(name=_PARAMETERS.sub("", case.name).strip()))


def _find_class_members(cases: Sequence[CaseResult], matcher: TestMatcher) -> set[str]:
    """Return the tests in the classes of those failed ``cases`` that match no test.

    Such a case may be a set-up method with an arbitrary name, which kept them from running.
    """
    class_names = {
        case.class_name
        for case in cases
        if case.outcome == "failed"
        and not (matcher.find_tests(case) or _find_parameterized_test(case, matcher))
    }
    return {test_id for name in class_names for test_id in matcher.find_members(name)}


def _find_failed_tests(
    failure: GroupFailure, matcher: TestMatcher, reported_ids: Collection[str]
) -> list[str]:
    """Return the tests that ``failure`` may concern, or else an id for the group itself.

    ``reported_ids`` are the tests that have a result of their own in this import.
    """
    test_ids = [test_id for case in failure.cases for test_id in _find_case_tests(case, matcher)]
    members = next(filter(None, map(matcher.find_members, failure.names)), [])
    if not members:  # Any test without a result may have been the one that failed.
        members = [
            test_id
            for test_id in matcher.test_ids
            if test_id not in reported_ids and (failure.is_suite or not is_qualified(test_id))
        ]
    group_name = failure.names[0]
    group_id = matcher.resolve_name(group_name.split(".")) or group_name or UNNAMED_SUITE
    return test_ids + members or [group_id]


def _combine_cases(cases: Sequence[CaseResult]) -> TestResult:
    """Return the worst outcome among ``cases``, their total duration and their earliest time."""
    return TestResult(
        max((case.outcome for case in cases), key=_OUTCOMES_BEST_FIRST.index),
        sum(case.seconds for case in cases),
        min(case.time_ns for case in cases),
    )
