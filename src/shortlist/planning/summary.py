"""The summary line that ends every run."""

from collections import Counter

from shortlist.model.plan import UNAFFECTED, Plan
from shortlist.system.formatting import format_duration


def format_summary(plan: Plan, ran_count: int | None = None, error_message: str = "") -> str:
    """Return the summary of ``plan``.

    ``ran_count`` is None for a plan that was only printed. ``error_message`` replaces the most
    common reason.
    """
    if ran_count is None:
        count, verb = f"selected {len(plan.tests)}", "saves"
    else:
        count, verb = f"ran {ran_count}", "saved"
    parts = [f"{count} of {plan.total_count} tests, {verb} {format_duration(plan.saved_seconds)}"]
    if plan.omitted_tests:
        parts.append(f"{len(plan.omitted_tests)} affected left out and still due")
    if plan.other_shard_count:
        parts.append(f"{plan.other_shard_count} in other shards")
    if explanation := error_message or _describe_main_edit(plan):
        parts.append(explanation)
    elif not (plan.omitted_tests or plan.other_shard_count):
        parts.append("no test is affected" if plan.total_count else "no tests were found")
    return "; ".join(parts)


def _describe_main_edit(plan: Plan) -> str:
    """Return the edit that selects the most tests of ``plan``, or "" if there is none."""
    reasons = (test.reasons[0] for test in plan.tests if test.reasons[0] is not UNAFFECTED)
    counts_by_edit: Counter[str] = Counter()
    for reason, test_count in Counter(reasons).items():
        counts_by_edit[str(reason.chain[0])] += test_count
    if not counts_by_edit:
        return ""
    [(edit, test_count)] = counts_by_edit.most_common(1)
    return edit if test_count == len(plan.tests) else f"{test_count} for {edit}"
