"""``shortlist why``"""

import click

from shortlist.cli.options import open_suites, plan_options, suite_option
from shortlist.commands.explain import explain_tests
from shortlist.config.plan_options import PlanOptions
from shortlist.config.run_options import RunOptions


@click.command("why")
@plan_options()
@suite_option
@click.argument("test")
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
def command(
    options: PlanOptions, only: tuple[str, ...], test: str, arguments: tuple[str, ...]
) -> None:
    """Say why a test runs or is skipped.

    TEST is a test id, or the file, class or function that contains several tests.
    """
    with open_suites(options, RunOptions(arguments), only) as suites:
        click.echo("\n".join(explain_tests(suites, test)))
