"""The ``shortlist`` command. Each subcommand's module is imported only when it is called."""

from importlib import import_module
from typing import Any, override

import click
lazy from click.shell_completion import CompletionItem

from shortlist.model.errors import ShortlistError
lazy from shortlist.store.uri import redact_uris_in

# By name: the module that defines ``command``, and its line in ``--help``.
COMMANDS = {
    "run": ("run", "Run the tests that a change can break, and record them."),
    "select": ("select", "Print the plan and run no test."),
    "why": ("why", "Say why a test runs or is skipped."),
    "changes": ("changes", "List the files and functions that changed."),
    "gaps": ("gaps", "List changed lines that no test runs."),
    "flags": ("flags", "Print the compiler flags for a recordable C or C++ build."),
    "import": ("import_", "Take in coverage and results from other tools."),
    "export": ("export", "Write function documents or whole-project coverage."),
    "store": ("store", "Inspect, copy or prune a store."),
    "replay": ("replay", "Measure selection and order against full runs."),
    "report": ("report", "Write an HTML page, or Markdown for a pull request."),
    "repl": ("repl", "Open a REPL that writes tests as you go."),
    "extract": ("extract", "Turn a transcript or notebook into tests."),
    "completion": ("completion", "Print the script for tab completion in a shell."),
}


class InputError(click.ClickException):
    exit_code = 2


class LazyGroup(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{COMMANDS[cmd_name][0]}").command
        return command

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    @override
    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [
            CompletionItem(name, help=line)
            for name, (_, line) in COMMANDS.items()
            if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except click.UsageError as error:
            error.message = redact_uris_in(error.message)  # type: ignore[misc]
            raise
        except (ShortlistError, OSError) as error:
            raise InputError(str(error)) from error


@click.group(
    cls=LazyGroup, name="shortlist", context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="shortlist")
def main() -> None:
    """Run only the tests that a change can break, likeliest failures first."""
