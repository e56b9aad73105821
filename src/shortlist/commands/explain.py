"""``shortlist why``: explain why a test runs or is skipped."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
lazy from difflib import get_close_matches

from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model import keys
from shortlist.model.errors import ShortlistError
from shortlist.model.plan import Plan, Reason
from shortlist.runners.suite import Suite

MAX_TESTS_SHOWN = 20
MAX_CHAINS_SHOWN = 3


def explain_tests(suites: Sequence[Suite], query: str) -> list[str]:
    """Return the lines that explain each test that ``query`` names."""
    lines: list[str] = []
    all_tests: list[str] = []
    for suite in suites:
        plan, comparison = suite.build_plan_for_test(query), suite.comparison
        planned_tests = [test.id for test in (*plan.tests, *plan.omitted_tests)]
        tests = list(dict.fromkeys([*planned_tests, *comparison.tests]))
        all_tests += tests
        matches = _match_tests(tests, query, suite.tree.root)
        for test in matches[:MAX_TESTS_SHOWN]:
            lines += _explain_test(test, plan, comparison)
        if len(matches) > MAX_TESTS_SHOWN:
            run_count = len({test.id for test in plan.tests}.intersection(matches))
            hidden_count = len(matches) - MAX_TESTS_SHOWN
            lines.append(f"... and {hidden_count} more; {run_count} of the {len(matches)} run")
    if not lines:
        tests_by_suffix = {test[-len(query) - 2 :]: test for test in all_tests}
        if similar := get_close_matches(query, tests_by_suffix, 1):
            hint = f"did you mean {tests_by_suffix[similar[0]]}?"
        else:
            hint = "`shortlist select --all` lists the tests"
        raise ShortlistError(f"there is no test {query!r}; {hint}")
    return lines


def _match_tests(tests: Collection[str], query: str, root: str) -> list[str]:
    """Return the test with the id ``query``, or else those that have it as a whole component."""
    if query in tests:
        return [query]
    path, separator, remainder = query.partition("::")
    path_from_root = os.path.relpath(os.path.realpath(path or "."), root)
    spellings = "|".join(
        map(re.escape, [query.rstrip("/"), path_from_root + separator + remainder])
    )
    pattern = re.compile(rf"(?:^|/|::|\.)(?:{spellings})(?:$|/|::|\[|\.)")
    return [test for test in tests if pattern.search(test)]


def _explain_test(test_id: str, plan: Plan, comparison: BaselineComparison) -> Iterator[str]:
    for status, tests in (
        ("runs", plan.tests),
        ("is affected, but left out and still due", plan.omitted_tests),
    ):
        for test in tests:
            if test.id == test_id:
                yield f"{test_id} {status}"
                yield from _format_chains(test.reasons)
                return
    if reasons := comparison.stale_reasons.get(test_id):
        yield f"{test_id} is affected, but gone, or outside the shard or arguments given"
        yield from _format_chains(reasons)
        return
    yield f"{test_id} is skipped: it has a recorded pass, and nothing that it used has changed"
    baseline = comparison.impact.baseline
    if test_id in baseline.test_indexes:
        for edit in comparison.impact.edits:
            if baseline.test_indexes[test_id] in baseline.get_column(keys.CODE + edit.path):
                yield f"  {edit.path} changed, but in no line or name that it used"
            else:
                yield f"  {edit.path} changed, but it ran none of it"


def _format_chains(reasons: Sequence[Reason]) -> Iterator[str]:
    """Yield the first chain of each edit, with each link under the one that led to it."""
    reasons_by_edit: dict[Reason, Reason] = {}
    for reason in reasons:
        reasons_by_edit.setdefault(reason.chain[0], reason)
    for reason in list(reasons_by_edit.values())[:MAX_CHAINS_SHOWN]:
        for depth, link in enumerate(reason.chain):
            yield f"{'    -> ' if depth else '  '}{link} [{link.rule}]"
    if len(reasons_by_edit) > MAX_CHAINS_SHOWN:
        yield "  ... and for other changes"
