"""Add to a plan the tests that must run before the tests in it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shortlist.model.plan import Plan, Reason, SelectedTest
from shortlist.model.record import Row
from shortlist.model.rule import Rule


def add_prerequisites(
    plan: Plan,
    prerequisite_files: Mapping[str, Sequence[str]],
    test_files: Mapping[str, str],
    rows: Mapping[str, Row],
) -> Plan:
    """Return ``plan`` with the prerequisites of its tests, all in the suite's order.

    ``prerequisite_files`` has, by test id, the files whose earlier tests that test needs.
    ``test_files`` has the file of each listed test, in the suite's order.
    """
    planned = {test.id: test for test in plan.tests}
    if planned.keys().isdisjoint(prerequisite_files):
        return plan
    omitted = {test.id: test for test in plan.omitted_tests}
    reasons_by_file: dict[str, Reason] = {}
    tests, added_seconds = [], 0.0
    for test_id, path in reversed(list(test_files.items())):
        test = planned.get(test_id)
        if test is None and path in reasons_by_file:
            seconds = rows[test_id].seconds if test_id in rows else None
            test = omitted.pop(test_id, None)
            if test is None:
                test = SelectedTest(test_id, (reasons_by_file[path],), seconds, path)
                added_seconds += seconds or 0.0
        if test:
            tests.append(test)
            for needed_path in prerequisite_files.get(test_id, ()):
                text = f"{test_id} fails unless it runs first"
                reasons_by_file.setdefault(needed_path, Reason(Rule.PREREQUISITE, text))
    return replace(
        plan,
        tests=tests[::-1],
        omitted_tests=list(omitted.values()),
        saved_seconds=max(plan.saved_seconds - added_seconds, 0.0),
    )
