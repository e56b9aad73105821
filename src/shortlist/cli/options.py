"""Options that several commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

import click

from shortlist.config.options import PLAN_OPTIONS
from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import load_project
from shortlist.config.run_options import RunOptions
from shortlist.model.errors import ShortlistError
from shortlist.runners.discovery import open_project_suites
from shortlist.runners.suite import Suite

type Command = Callable[..., None]

STORE_OPTIONS = ("store", "platform", "product")
PATH_OPTIONS = ("patch", "store")  # Declared as paths, so that a shell completes them.


def _complete_suite_name(context: click.Context, option: click.Parameter, prefix: str) -> list[str]:
    try:
        return [name for name in load_project().suites if name.startswith(prefix)]
    except ShortlistError:
        return []


suite_option = click.option(
    "--suite",
    "only",
    multiple=True,
    metavar="NAME",
    shell_complete=_complete_suite_name,
    help="Use only this suite.",
)


def plan_options(*names: str) -> Callable[[Command], Command]:
    """Add the plan options ``names``, by default all. The command gets them as ``options``."""
    declarations = [option for option in PLAN_OPTIONS if option[0] in names or not names]
    field_names = [name.replace("-", "_") for name, *_ in declarations]

    def decorate_command(command: Command) -> Command:
        @wraps(command)
        def call_with_options(**parameters: Any) -> None:
            values = {name: parameters.pop(name) for name in field_names}
            given_values = {name: value for name, value in values.items() if value is not None}
            command(options=PlanOptions(**given_values), **parameters)

        decorated: Command = call_with_options
        for name, value_type, metavar, help_text in reversed(declarations):
            click_type: Any = value_type
            if isinstance(value_type, tuple):
                click_type = click.Choice(value_type)
            elif name in PATH_OPTIONS:
                click_type = click.Path(readable=False)
            add_option = click.option(
                f"--{name}",
                type=click_type,
                is_flag=value_type is bool,
                metavar=metavar,
                help=help_text,
            )
            decorated = add_option(decorated)
        return decorated

    return decorate_command


def open_suites(
    options: PlanOptions, run_options: RunOptions | None = None, only: tuple[str, ...] = ()
) -> AbstractContextManager[list[Suite]]:
    """Open the suites ``only``, by default all, of the project in the working directory."""
    return open_project_suites(load_project(), options, run_options or RunOptions(), only)
