"""A summary for a pull request.

User-supplied text appears only in code spans, and never in a table, which would split it at a "|".
"""

import re
from collections.abc import Iterator, Sequence

from shortlist.diff_coverage.gaps import Gap
from shortlist.model.history import RunSummary
from shortlist.report.content import ReportContent, SuiteContent
from shortlist.report.replays import ReplayResult
from shortlist.report.text import escape_unprintable, format_percent
from shortlist.system.formatting import format_count, format_duration

MAX_CODE_SPAN_LENGTH = 160
MAX_DOCUMENT_LENGTH = 60_000  # GitHub accepts comments of up to 65,536 characters.
MAX_EDIT_COUNT = 10


def render_markdown(content: ReportContent) -> str:
    """Return ``content`` as Markdown. Lists are shortened until it fits in a comment."""
    for max_item_count in (50, 15, 5, 1):
        text = "\n\n".join(_iter_blocks(content, max_item_count)) + "\n"
        if len(text) <= MAX_DOCUMENT_LENGTH:
            break
    return text


def _iter_blocks(content: ReportContent, max_item_count: int) -> Iterator[str]:
    yield (
        f"## shortlist: {content.selected_count:,} of {format_count(content.total_count, 'test')} "
        f"selected, saving {format_duration(content.saved_seconds)}"
    )
    for suite in content.suites:
        plan = suite.plan
        if len(content.suites) > 1:
            yield f"### {_format_code(plan.suite)}: {len(plan.tests):,} of {plan.total_count:,}"
        yield from _iter_suite_blocks(suite, max_item_count)
    coverage = content.coverage
    if coverage.changed_count:
        yield (
            f"### Tests run {coverage.covered_count:,} of "
            f"{format_count(coverage.changed_count, 'changed line')} "
            f"({format_percent(coverage.covered_percent / 100)})"
        )
        yield from _iter_list_blocks(list(map(_format_gap, coverage.gaps)), max_item_count)
    for replay in content.replays:
        yield from _iter_replay_blocks(replay, max_item_count)
    notes = [f"Note: {_format_code(message)}" for message in dict.fromkeys(content.diagnostics)]
    yield from _iter_list_blocks(notes, max_item_count)


def _iter_suite_blocks(suite: SuiteContent, max_item_count: int) -> Iterator[str]:
    plan = suite.plan
    edits = [
        f"{format_count(test_count, 'test')} for {_format_code(str(edit))}"
        for edit, test_count in suite.test_counts_by_edit
    ]
    yield from _iter_list_blocks(edits, min(max_item_count, MAX_EDIT_COUNT))
    if plan.omitted_tests:
        yield f"{format_count(len(plan.omitted_tests), 'affected test')} left out and still due."
    tests = [
        f"{_format_code(test.id)}: {_format_code(str(test.reasons[0].chain[0]))}"
        for test in plan.tests
    ]
    yield from _iter_details_blocks("The plan, in order", tests, max_item_count)
    if suite.last_run:
        yield from _iter_run_blocks(suite.last_run, max_item_count)
    flaky_tests = [
        f"{_format_code(test.id)}: {format_count(test.flip_count, 'flip')}"
        for test in suite.flaky_tests
    ]
    yield from _iter_details_blocks("Flaky tests", flaky_tests, max_item_count)
    slow_tests = [
        f"{_format_code(test.id)}: {format_duration(test.seconds)}" for test in suite.slow_tests
    ]
    yield from _iter_details_blocks("Slowest tests", slow_tests, max_item_count)


def _iter_run_blocks(run: RunSummary, max_item_count: int) -> Iterator[str]:
    outcome = f"**{len(run.failed):,} failed**" if run.failed else "none failed"
    yield (
        f"The last recorded run took {format_duration(run.seconds)} for {run.ran:,} of "
        f"{format_count(run.total, 'test')}, and saved {format_duration(run.saved_seconds)}: "
        f"{outcome}."
    )
    suffixes = dict.fromkeys(run.missed, " (selection would have skipped it)")
    failures = [_format_code(test_id) + suffixes.get(test_id, "") for test_id in run.failed]
    yield from _iter_list_blocks(failures, max_item_count)


def _iter_replay_blocks(replay: ReplayResult, max_item_count: int) -> Iterator[str]:
    yield f"### Replay {_format_code(replay.name)}"
    yield (
        f"Over {format_count(len(replay.changes), 'change')}, selection caught "
        f"{format_percent(replay.inclusiveness)} of the failures with "
        f"{format_percent(replay.selected_fraction)} of the tests, in "
        f"{format_percent(replay.time_ratio)} of the time."
    )
    misses = [
        f"{_format_code(change.title)} missed {_format_code(test_id)}"
        for change in replay.changes
        for test_id in change.missed_tests
    ]
    yield from _iter_list_blocks(misses, max_item_count)


def _iter_details_blocks(title: str, items: Sequence[str], max_item_count: int) -> Iterator[str]:
    if items:
        yield f"<details><summary>{title}</summary>"
        yield from _iter_list_blocks(items, max_item_count)
        yield "</details>"


def _iter_list_blocks(items: Sequence[str], max_item_count: int) -> Iterator[str]:
    """Yield one list of up to ``max_item_count`` of ``items``, or nothing if there are none."""
    shown_items = list(items[:max_item_count])
    if len(items) > max_item_count:
        shown_items.append(f"and {len(items) - max_item_count:,} more")
    if shown_items:
        yield "\n".join(f"- {item}" for item in shown_items)


def _format_gap(gap: Gap) -> str:
    text = f"No test runs {_format_code(gap.format_location())}"
    if gap.function:
        text += f" in {_format_code(gap.function)}"
    if gap.nearest:
        text += f"; the nearest is {_format_code(gap.nearest)}"
    return text


def _format_code(text: str) -> str:
    """Return ``text`` as a code span that no character of it can end."""
    ellipsis = "…" if len(text) > MAX_CODE_SPAN_LENGTH else ""
    text = escape_unprintable(text[:MAX_CODE_SPAN_LENGTH]) + ellipsis
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 or text != text.strip() or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"
