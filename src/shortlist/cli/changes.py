"""``shortlist changes``"""

import json
from collections.abc import Sequence
from typing import Any, TextIO

import click

from shortlist.cli.options import (
    STORE_OPTIONS,
    open_suites,
    plan_options,
    suite_option,
)
from shortlist.cli.output import output_option
from shortlist.cli.select import format_option
from shortlist.commands.gaps import list_changed_files
from shortlist.config.plan_options import PlanOptions
from shortlist.diff_coverage.changes import ChangedFile
from shortlist.system.diagnostics import logger
from shortlist.system.formatting import select_plural

CHANGE_OPTIONS = ("since", "patch", "read-only", *STORE_OPTIONS)
SINCE_HINT = "for a branch's changes, add --since REV"


@click.command("changes")
@plan_options(*CHANGE_OPTIONS)
@suite_option
@format_option
@output_option
def command(
    options: PlanOptions, only: tuple[str, ...], output_format: str, output: TextIO
) -> None:
    """List the files and functions that changed.

    The change is whatever differs from the records, unless --since or --patch names another.
    """
    with open_suites(options, only=only) as suites:
        files, diagnostics = list_changed_files(suites)
    formatters = {"table": _format_table, "list": _format_list, "json": _format_json}
    output.write(formatters[output_format](files))
    output.flush()
    for message in (*diagnostics, _format_summary(files, options)):
        logger.info(message)


def _format_summary(files: Sequence[ChangedFile], options: PlanOptions) -> str:
    if not files and options.since is None and options.patch is None:
        return f"nothing has changed; {SINCE_HINT}"
    function_count = sum(len(file.functions) for file in files)
    return (
        f"changed: {function_count} {select_plural(function_count, 'function')} "
        f"in {len(files)} {select_plural(len(files), 'file')}"
    )


def _format_table(files: Sequence[ChangedFile]) -> str:
    lines = []
    for file in files:
        origin = f" (from {file.old_path})" if file.old_path else ""
        lines.append(f"{file.status:<8} {file.path}{origin}")
        for function in file.functions:
            line_range = f"{function.span.first_line}-{function.span.last_line}"
            lines.append(f"  {function.status:<8} {function.name}, lines {line_range}")
        if file.is_changed_outside_functions and file.status in ("changed", "renamed"):
            lines.append(f"  {'changed':<8} lines outside any function")
    return "".join(f"{line}\n" for line in lines)


def _format_list(files: Sequence[ChangedFile]) -> str:
    lines = []
    for file in files:
        lines += [f"{file.path}::{function.name}" for function in file.functions] or [file.path]
    return "".join(f"{line}\n" for line in lines)


def _format_json(files: Sequence[ChangedFile]) -> str:
    return json.dumps({"files": list(map(_convert_file, files))}) + "\n"


def _convert_file(file: ChangedFile) -> dict[str, Any]:
    return {
        "path": file.path,
        "status": file.status,
        "old_path": file.old_path or None,
        "functions": [
            {
                "name": function.name,
                "status": function.status,
                "line": function.span.first_line,
                "end_line": function.span.last_line,
            }
            for function in file.functions
        ],
        "outside_functions": file.is_changed_outside_functions,
    }
