"""``shortlist select``"""

import json
from collections.abc import Sequence
from typing import Any, TextIO

import click

from shortlist.cli.options import open_suites, plan_options, suite_option
from shortlist.cli.output import output_option
from shortlist.config.plan_options import PlanOptions
from shortlist.config.run_options import RunOptions
from shortlist.model.plan import Plan, Reason
from shortlist.planning.summary import format_summary
from shortlist.system.diagnostics import logger

MAX_ID_COLUMN_WIDTH = 80

format_option = click.option(
    "--format", "output_format", type=click.Choice(["table", "list", "json"]), default="table"
)


@click.command("select")
@plan_options()
@suite_option
@format_option
@output_option
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
def command(
    options: PlanOptions,
    only: tuple[str, ...],
    output_format: str,
    output: TextIO,
    arguments: tuple[str, ...],
) -> None:
    """Print the plan and run no test. ARGS go to the test runner."""
    with open_suites(options, RunOptions(arguments), only) as suites:
        plans = [suite.build_plan() for suite in suites]
    formatters = {"table": _format_table, "list": _format_list, "json": _format_json}
    output.write(formatters[output_format](plans))
    output.flush()
    for plan in plans:
        for message in (*plan.diagnostics, format_summary(plan)):
            logger.info(message)


def _format_list(plans: Sequence[Plan]) -> str:
    return "".join(f"{test.id}\n" for plan in plans for test in plan.tests)


def _format_table(plans: Sequence[Plan]) -> str:
    tests = [test for plan in plans for test in plan.tests]
    if not tests:
        return ""
    has_weights = any(test.weight for test in tests)
    id_width = min(max(len(test.id) for test in tests), MAX_ID_COLUMN_WIDTH)

    def format_row(test_id: str, weight: int | str, seconds: str, reason: str) -> str:
        weight_cell = f"{weight:>6}  " if has_weights else ""
        return f"{test_id:<{id_width}}  {weight_cell}{seconds:>7}  {reason}\n"

    rows = [format_row("TEST", "WEIGHT", "SECONDS", "WHY")]
    for test in tests:
        seconds = "" if test.seconds is None else f"{test.seconds:.2f}"
        rows.append(format_row(test.id, test.weight, seconds, str(test.reasons[0].chain[0])))
    return "".join(rows)


def _format_json(plans: Sequence[Plan]) -> str:
    # Many tests share each reason, so each is converted once.
    reasons = {id(r): r for plan in plans for test in plan.tests for r in test.reasons}
    reason_dicts = {key: _convert_reason(reason) for key, reason in reasons.items()}
    document = {
        "total": sum(plan.total_count for plan in plans),
        "left_out": sum(len(plan.omitted_tests) for plan in plans),
        "tests": [
            {
                "id": test.id,
                "suite": plan.suite,
                "weight": test.weight,
                "seconds": test.seconds or 0.0,
                "reasons": [reason_dicts[id(reason)] for reason in test.reasons],
            }
            for plan in plans
            for test in plan.tests
        ],
    }
    return json.dumps(document) + "\n"


def _convert_reason(reason: Reason) -> dict[str, Any]:
    """Return the edit at the start of ``reason``, with the later links under "through"."""
    edit, *links = (
        {"kind": r.rule, "path": r.path, "line": r.line, "name": r.name, "text": r.text}
        for r in reason.chain
    )
    return {**edit, "through": links} if links else edit
