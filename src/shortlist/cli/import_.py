"""``shortlist import``"""

from pathlib import Path

import click

from shortlist.cli.options import STORE_OPTIONS, plan_options
from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import load_project
from shortlist.model.errors import ShortlistError
from shortlist.system.diagnostics import logger
from shortlist.system.formatting import format_count
lazy from shortlist.coverage_io.importing.importer import (
    ImportRequest,
    ImportSummary,
    import_reports,
)


@click.command("import")
@click.argument(
    "paths", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path)
)
@click.option(
    "--test",
    "test_id",
    metavar="ID",
    help="The test that the reports describe. May contain {stem} and {folder}.",
)
@click.option(
    "--at",
    "revision",
    metavar="REV",
    help="The revision that the reports describe. Default: the tree.",
)
@click.option(
    "--suite", metavar="NAME", help="The suite that the tests belong to, when there are several."
)
@click.option(
    "--map",
    "maps",
    multiple=True,
    metavar="FROM=TO",
    help="Replace the path prefix FROM with TO.",
)
@click.option(
    "--replace", is_flag=True, help="Delete the suite's earlier records under these labels."
)
@plan_options(*STORE_OPTIONS)
def command(
    options: PlanOptions,
    paths: tuple[Path, ...],
    test_id: str | None,
    revision: str | None,
    suite: str | None,
    maps: tuple[str, ...],
    replace: bool,
) -> None:
    """Import coverage and results from other tools. A FILE may be a directory of reports.

    The format is detected from the content: LCOV, gcov text and JSON, gcovr's and genhtml's pages,
    Cobertura, JaCoCo, coverage.py data, JUnit XML and function documents.
    """
    if test_id is not None and (not test_id.strip() or "\n" in test_id):
        raise ShortlistError(f"--test needs the test's id on one line, not {test_id!r}")
    prefix_maps = list(map(_parse_prefix_map, maps))
    request = ImportRequest(paths, test_id, revision, suite, prefix_maps, replace)
    summary = import_reports(load_project(), request, options)
    for message in (*summary.diagnostics, _format_summary(summary)):
        logger.info(message)


def _parse_prefix_map(argument: str) -> tuple[str, str]:
    old_prefix, separator, new_prefix = argument.partition("=")
    if not separator:
        raise ShortlistError(
            f"--map {argument} has no '=': write it as FROM=TO, such as /ci/checkout=."
        )
    return old_prefix, new_prefix


def _format_summary(summary: ImportSummary) -> str:
    tests = format_count(summary.test_count, "test")
    if summary.failed_count:
        tests += f" ({summary.failed_count} failed)"
    files = format_count(summary.file_count, "source file")
    line = f"imported {tests} and {files} into suite {summary.suite!r}"
    if len(summary.labels) > 1:
        return f"{line}, under {len(summary.labels)} pairs of labels"
    return f"{line}, under {summary.labels[0]}" if any(summary.labels[0]) else line
