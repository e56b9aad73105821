"""Find out whether a test failed only because the tests before it were skipped."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from shortlist.config.plan_options import has_test_limit
from shortlist.model.order_dependency import OrderDependency
from shortlist.model.plan import FAILED
from shortlist.selection.selector import Selection

OWN_FILE_LEVEL, WHOLE_SUITE_LEVEL = 1, 2
# A longer suite is run for the check only when the test has failed unchanged once more.
MAX_IMMEDIATE_SUITE_SECONDS = 60
# Each search runs about as many tests as the suite has. Further tests depend on all other files.
MAX_SEARCH_COUNT = 3

# Runs the given tests in a new process, in the suite's order, and returns those that passed.
type TrialRunner = Callable[[Collection[str]], Collection[str]]


@dataclass
class OrderFindings:
    dependencies: dict[str, OrderDependency] = field(default_factory=dict)  # To remember.
    passing_tests: list[str] = field(default_factory=list)  # They pass after their prerequisites.


def choose_check_levels(
    selection: Selection, failed_tests: Collection[str], stops_early: bool
) -> dict[str, int]:
    """Return, for each of ``failed_tests`` that is worth checking, how far the check goes.

    Most failures are real, and a check is slow. So a test is checked when it fails again with
    nothing changed, or at once if the store is read-only, since a repeat could not be noticed.
    """
    result, levels = selection.result, {}
    options = result.options
    if options.requested_tests is not None:
        return {}
    suite_seconds = sum(row.seconds for row in result.tests.values())
    checks_at_once = options.read_only and not (stops_early or has_test_limit(options))
    for test in result.tests.keys() & failed_tests:
        checked_level = 0
        if selection.comparison.stale_reasons.get(test) == (FAILED,):
            checked_level = selection.order_dependencies.get(test, OrderDependency()).checked_level
        elif not (checks_at_once and result.tests[test].outcome == "passed"):
            continue
        if checked_level == WHOLE_SUITE_LEVEL:
            continue
        is_affordable = checks_at_once or suite_seconds <= MAX_IMMEDIATE_SUITE_SECONDS
        levels[test] = WHOLE_SUITE_LEVEL if is_affordable or checked_level else OWN_FILE_LEVEL
    return levels


def check_order_dependencies(
    levels: Mapping[str, int], test_files: Mapping[str, str], run_trial: TrialRunner
) -> OrderFindings:
    """Run each test in ``levels`` with its own file, and then with the whole suite.

    ``test_files`` has the file of every test of the suite.
    """
    findings = OrderFindings()

    def run_files(paths: Collection[str]) -> Collection[str]:
        return run_trial([test for test, path in test_files.items() if path in paths])

    def passes_with_files(test: str, paths: Sequence[str]) -> bool:
        return test in run_files({test_files[test], *paths})

    all_files = list(dict.fromkeys(test_files.values()))
    own_files = {test_files[test] for test in levels}
    passed = set(run_files(own_files)).intersection(levels)
    candidate_files = dict.fromkeys(passed, sorted(own_files))
    remaining = {t for t, level in levels.items() if level == WHOLE_SUITE_LEVEL} - passed
    if remaining and len(all_files) > len(own_files):
        candidate_files |= dict.fromkeys(
            remaining.intersection(run_files(set(all_files))), all_files
        )
    search_count = 0
    for test, level in sorted(levels.items()):
        own_file = test_files[test]
        if test not in candidate_files:
            findings.dependencies[test] = OrderDependency(checked_level=level)
        elif test in run_trial([test]):
            # It is flaky, or a test that selection moved before it breaks it. From now on its runs
            # keep the suite's order, but this failure stands.
            findings.dependencies[test] = OrderDependency((own_file,), level)
        else:
            other_files = [path for path in candidate_files[test] if path != own_file]
            if other_files and search_count < MAX_SEARCH_COUNT:
                search_count += 1
                other_files = _minimize_files(other_files, partial(passes_with_files, test))
            findings.dependencies[test] = OrderDependency((own_file, *other_files))
            findings.passing_tests.append(test)
    return findings


def _minimize_files(paths: Sequence[str], is_enough: Callable[[Sequence[str]], bool]) -> list[str]:
    """Return the smallest half, quarter and so on of ``paths`` that ``is_enough``."""
    while paths:
        middle = len(paths) // 2
        halves = (paths[middle:], paths[:middle]) if middle else ((),)
        smaller = next((half for half in halves if is_enough(half)), None)
        if smaller is None:
            break
        paths = smaller
    return list(paths)
