"""``shortlist export``"""

import json
from collections.abc import Sequence
from typing import TextIO

import click

from shortlist.cli.options import STORE_OPTIONS, open_suites, plan_options, suite_option
from shortlist.cli.output import output_option
from shortlist.config.plan_options import PlanOptions
from shortlist.model.errors import ShortlistError, require_extra
from shortlist.runners.suite import Suite
from shortlist.store import uri
from shortlist.system.diagnostics import logger
from shortlist.system.formatting import format_count
from shortlist.system.uri import is_uri
lazy from shortlist.coverage_io.exporting.documents import iter_documents
lazy from shortlist.coverage_io.exporting.line_coverage import compute_coverage
lazy from shortlist.coverage_io.formats.writing import format_cobertura, format_lcov


@click.command("export")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["documents", "lcov", "cobertura"]),
    default="documents",
    show_default=True,
)
@output_option
@click.option(
    "--collection",
    default="functions",
    show_default=True,
    help="The collection that -o mongodb://HOST/DB writes to.",
)
@suite_option
@plan_options(*STORE_OPTIONS)
def command(
    options: PlanOptions, format_name: str, output: TextIO, collection: str, only: tuple[str, ...]
) -> None:
    """Write function documents, or the coverage of the whole project even after a partial run."""
    with open_suites(options, only=only) as suites:
        if is_uri(output.name):
            if format_name != "documents":
                raise ShortlistError(
                    f"a collection can't take --format {format_name}: name a file with -o"
                )
            _publish_documents(suites, output.name, collection, is_complete=not only)
        elif format_name == "documents":
            _write_documents(suites, output)
        else:
            _write_coverage(suites, output, format_name)
    output.flush()


def _write_documents(suites: Sequence[Suite], output: TextIO) -> None:
    lines = (json.dumps(document) + "\n" for document in iter_documents(suites))
    first_line = next(lines, None)
    if first_line is None:
        raise ShortlistError(
            "no recorded test enters a known function: use --format lcov for line coverage"
        )
    output.write(first_line)
    output.writelines(lines)


def _write_coverage(suites: Sequence[Suite], output: TextIO, format_name: str) -> None:
    files = compute_coverage(suites)
    if not files:
        raise ShortlistError(
            "the records contain no lines: import coverage, or run the tests with recording"
        )
    root = suites[0].project.root
    output.writelines(
        format_lcov(files) if format_name == "lcov" else format_cobertura(files, root)
    )


def _publish_documents(
    suites: Sequence[Suite], location: str, collection: str, is_complete: bool
) -> None:
    with require_extra("mongo"):
        from shortlist.coverage_io.publishing import publish_documents
    count = publish_documents(location, collection, iter_documents(suites), is_complete)
    if not count:
        raise ShortlistError(
            "no recorded test enters a known function, so the collection is unchanged"
        )
    documents = format_count(count, "document")
    logger.info(f"wrote {documents} to the collection {collection} of {uri.redact_uri(location)}")
