"""``shortlist run``"""

import click

from shortlist.cli.options import open_suites, plan_options, suite_option
from shortlist.commands.run import run_suites
from shortlist.config.plan_options import PlanOptions
from shortlist.config.run_options import RunOptions
lazy from shortlist.cli.patch import run_patch
lazy from shortlist.commands.watch import run_on_each_save


@click.command("run")
@plan_options()
@suite_option
@click.option("-j", "--jobs", type=click.IntRange(1), help="Run this many tests at once.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    help="Seconds that a C or command test may take.",
)
@click.option("--junit", type=click.Path(dir_okay=False), help="Write the results as JUnit XML.")
@click.option(
    "--allow-old-failures", is_flag=True, help="With --patch, exit 0 unless a failure is new."
)
@click.option("--watch", is_flag=True, help="Run again after each save, until Ctrl-C.")
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
def command(
    options: PlanOptions,
    only: tuple[str, ...],
    jobs: int | None,
    timeout: float | None,
    junit: str | None,
    allow_old_failures: bool,
    watch: bool,
    arguments: tuple[str, ...],
) -> None:
    """Run the tests that a change can break, and record them. ARGS go to the test runner."""
    run_options = RunOptions(arguments, jobs, timeout, junit)
    if watch and options.patch is not None:
        raise click.UsageError(
            "--watch follows your checkout, and --patch leaves it untouched: drop one of them"
        )
    if options.patch is not None:
        raise SystemExit(run_patch(options, run_options, only, allow_old_failures))
    if allow_old_failures:
        raise click.UsageError("--allow-old-failures goes with --patch")

    def run_once() -> int:
        with open_suites(options, run_options, only) as suites:
            return max(result.status for result in run_suites(suites, junit).values())

    if watch:
        raise SystemExit(run_on_each_save(options, only, run_once))
    raise SystemExit(run_once())
