"""``shortlist replay``"""

import json
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from shortlist.cli.options import Command, open_suites, plan_options, suite_option
from shortlist.cli.output import output_option
from shortlist.config.options import ORDERS
from shortlist.config.plan_options import PlanOptions, parse_budget
from shortlist.config.project import load_project
from shortlist.config.run_options import RunOptions
from shortlist.model.errors import ShortlistError
from shortlist.model.mutant import MUTATION_KINDS
from shortlist.replay.commits import replay_commits
from shortlist.replay.comparator import ReplayOptions
from shortlist.replay.cycles import read_cycles
from shortlist.replay.history import SCORERS, replay_history
from shortlist.replay.mutants import MutationOptions, replay_mutants
from shortlist.replay.results import ReplayResult
from shortlist.replay.table import format_history_table, format_replay_table
from shortlist.system.diagnostics import logger

INTERRUPTED_STATUS = 130
format_option = click.option(
    "--format", "output_format", type=click.Choice(["table", "json"]), default="table"
)


def add_common_options(function: Command) -> Command:
    """Add to ``function`` the options of both ``commits`` and ``mutants``."""
    for add_option in (
        click.argument("arguments", nargs=-1, metavar="[-- ARGS]"),
        output_option,
        format_option,
        click.option(
            "--timeout",
            type=click.FloatRange(0, min_open=True),
            help="Seconds that a test may take.",
        ),
        click.option(
            "-j", "--jobs", type=click.IntRange(1), help="Run this many C or command tests at once."
        ),
        click.option(
            "--prepare",
            metavar="COMMAND",
            help="A shell command to run once in the copy, before it builds.",
        ),
        click.option(
            "--quick",
            is_flag=True,
            help="Run each test at most once per change, and estimate times.",
        ),
        suite_option,
    ):
        function = add_option(function)
    return function


@click.group("replay")
def command() -> None:
    """Measure selection and order against full runs.

    Your checkout and its records are not modified.
    """


@command.command()
@click.argument("revisions", metavar="RANGE")
@click.option(
    "--count", type=click.IntRange(1), help="Replay only the last N commits of the range."
)
@plan_options("level", "seed")
@add_common_options
def commits(revisions: str, count: int | None, **common_options: Any) -> None:
    """Run each commit of a range, such as HEAD~20..HEAD, with selection and in full.

    ARGS go to the test runner. Exits with 1 if selection missed a failure.
    """
    measure_changes = partial(replay_commits, load_project(), revisions, count)
    _run_replay("commits", measure_changes, **common_options)


@command.command()
@click.option(
    "--count",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    help="How many mutants must break a test.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Determines the mutants.")
@click.option(
    "--path",
    "globs",
    multiple=True,
    metavar="GLOB",
    help="Mutate only these paths, from the project root.",
)
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(list(MUTATION_KINDS)),
    help="Apply only this kind of mutation.",
)
@click.option(
    "--order", "orders", multiple=True, type=click.Choice(ORDERS), help="Measure only this order."
)
@plan_options("level", "callers")
@add_common_options
def mutants(
    count: int,
    seed: int,
    globs: tuple[str, ...],
    kinds: tuple[str, ...],
    orders: tuple[str, ...],
    **common_options: Any,
) -> None:
    """Apply mutants to a copy of the project, and run each with selection and in full.

    ARGS go to the test runner. Exits with 1 if selection missed a failure.
    """
    normalized_globs = [glob.removeprefix("./") for glob in globs]
    mutation_options = MutationOptions(count, seed, normalized_globs, kinds, orders or ORDERS)
    measure_changes = partial(replay_mutants, load_project(), mutation_options)
    _run_replay("mutants", measure_changes, **common_options)


@command.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--order",
    type=click.Choice(list(SCORERS)),
    help="Default: learned for JSON, and all for the table.",
)
@click.option(
    "--budget",
    default="50%",
    show_default=True,
    metavar="TIME",
    help="A share of each cycle, or a time.",
)
@click.option(
    "--seed", type=int, default=0, show_default=True, help="Breaks ties, and guides exploration."
)
@format_option
@output_option
def history(
    file: Path, order: str | None, budget: str, seed: int, output_format: str, output: TextIO
) -> None:
    """Score an order on a CI history: a CSV file with the columns cycle,test,duration,failed."""
    parsed_budget, cycles = parse_budget(budget), read_cycles(file)
    if output_format == "json":
        results = [replay_history(cycles, order or "learned", parsed_budget, seed)]
        output.write(json.dumps(results[0].to_dict()) + "\n")
    else:
        orders = [order] if order else list(SCORERS)
        results = [replay_history(cycles, name, parsed_budget, seed) for name in orders]
        output.write(format_history_table(results))
    if results[0].napfd is None:
        logger.info(f"no cycle of {file} has a failure, so there is nothing to score")


def _run_replay(
    name: str,
    measure_changes: Callable[[ReplayOptions, ReplayResult], None],
    options: PlanOptions,
    only: tuple[str, ...],
    quick: bool,
    prepare: str | None,
    jobs: int | None,
    timeout: float | None,
    output_format: str,
    output: TextIO,
    arguments: tuple[str, ...],
) -> None:
    """Call ``measure_changes``, write its results even if it stops early, and exit."""
    run_options = RunOptions(arguments, jobs, timeout)
    # Reject invalid settings and an unwritable output file before the replay starts.
    with open_suites(replace(options, read_only=True), run_options, only):
        output.write("")
    result, status = ReplayResult(name, quick), 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        measure_changes(ReplayOptions(options, run_options, only, quick, prepare), result)
    except KeyboardInterrupt:
        result.notes.append("the replay was interrupted")
        status = INTERRUPTED_STATUS
    except ShortlistError as error:
        if not result.trials:
            raise
        result.notes.append(f"the replay stopped early: {error}")
        click.echo(f"Error: {error}", err=True)
        status = 2
    if output_format == "json":
        output.write(json.dumps(result.to_dict()) + "\n")
    else:
        output.write(format_replay_table(result))
    output.flush()
    if not status and any(trial.missed for trial in result.trials):
        status = 1
    sys.exit(status)
