"""``shortlist gaps``"""

import json
from contextlib import suppress
from math import floor
from typing import TextIO

import click

from shortlist.cli.changes import CHANGE_OPTIONS, SINCE_HINT
from shortlist.cli.options import open_suites, plan_options, suite_option
from shortlist.cli.output import output_option
from shortlist.cli.select import format_option
from shortlist.commands.gaps import find_project_gaps
from shortlist.config.plan_options import PlanOptions
from shortlist.diff_coverage.gaps import ChangeCoverage
from shortlist.model.errors import ShortlistError
from shortlist.system.diagnostics import logger
from shortlist.system.formatting import select_plural

MAX_COLUMN_WIDTH = 60


@click.command("gaps")
@plan_options(*CHANGE_OPTIONS)
@suite_option
@click.option(
    "--fail-under",
    metavar="PERCENT",
    help="Exit 1 if tests run less than this percentage of the changed lines.",
)
@format_option
@output_option
def command(
    options: PlanOptions,
    only: tuple[str, ...],
    fail_under: str | None,
    output_format: str,
    output: TextIO,
) -> None:
    """List changed lines that no test runs, each with the nearest test to start from.

    The change is all that isn't committed or recorded yet, unless --since or --patch names another.
    """
    min_percent = 0.0 if fail_under is None else _parse_percent(fail_under)
    with open_suites(options, only=only) as suites:
        coverage = find_project_gaps(suites)
    formatters = {"table": _format_table, "list": _format_list, "json": _format_json}
    output.write(formatters[output_format](coverage))
    output.flush()
    for message in (*coverage.diagnostics, _format_summary(coverage, min_percent, options)):
        logger.info(message)
    if coverage.covered_percent < min_percent:
        raise SystemExit(1)


def _parse_percent(text: str) -> float:
    with suppress(ValueError):
        percent = float(text.strip().removesuffix("%"))
        if 0 <= percent <= 100:
            return percent
    raise ShortlistError(f"--fail-under {text!r} isn't a percentage: give a number from 0 to 100")


def _format_summary(coverage: ChangeCoverage, min_percent: float, options: PlanOptions) -> str:
    changed_count, percent = coverage.changed_count, coverage.covered_percent
    if not changed_count:
        hint = f"; {SINCE_HINT}" if options.since is None and options.patch is None else ""
        return f"no executable line has changed{hint}"
    summary = (
        f"tests run {coverage.covered_count} of {changed_count} "
        f"{select_plural(changed_count, 'changed line')} ({floor(percent * 10) / 10:g}%)"
    )
    return f"{summary}, which is under {min_percent:g}%" if percent < min_percent else summary


def _format_table(coverage: ChangeCoverage) -> str:
    if not coverage.gaps:
        return ""
    rows = [("NOT RUN", "FUNCTION", "NEAREST TEST")]
    rows += (
        (gap.format_location(), gap.function or "(top level)", gap.nearest or "(none)")
        for gap in coverage.gaps
    )
    location_width, function_width = (
        min(max(len(row[column]) for row in rows), MAX_COLUMN_WIDTH) for column in (0, 1)
    )
    return "".join(
        f"{location:<{location_width}}  {function:<{function_width}}  {test_id}\n"
        for location, function, test_id in rows
    )


def _format_list(coverage: ChangeCoverage) -> str:
    return "".join(f"{gap.path}:{line}\n" for gap in coverage.gaps for line in gap.lines)


def _format_json(coverage: ChangeCoverage) -> str:
    document = {
        "changed": coverage.changed_count,
        "run": coverage.covered_count,
        "percent": coverage.covered_percent,
        "gaps": [gap._asdict() for gap in coverage.gaps],
    }
    return json.dumps(document) + "\n"
