"""``shortlist report``"""

import sys
from pathlib import Path

import click

from shortlist.cli.options import open_suites, plan_options, suite_option
from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import load_project
from shortlist.config.run_options import RunOptions
from shortlist.report.content import collect_content
from shortlist.report.markdown import render_markdown
from shortlist.report.page import render_page
from shortlist.report.replays import read_replay
from shortlist.system.diagnostics import logger
from shortlist.system.files import write_atomically


@click.command("report")
@plan_options()
@suite_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["html", "markdown", "md"]),
    help="Default: Markdown if the output's name ends in .md, else HTML.",
)
@click.option(
    "--replay",
    "replay_paths",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Also plot the result of shortlist replay commits|mutants --format json.",
)
@click.option(
    "-o",
    "--output",
    "output_path",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write to this file. Default: standard output, or at a terminal "
    ".shortlist/report.html for HTML.",
)
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
def command(
    options: PlanOptions,
    only: tuple[str, ...],
    output_format: str | None,
    replay_paths: tuple[Path, ...],
    output_path: str | None,
    arguments: tuple[str, ...],
) -> None:
    """Write one self-contained HTML page, or Markdown for a pull request. It runs no test.

    The page shows the plan and its reasons, the diff with each line's tests, time saved, and flaky
    and slow tests. After a run the plan is empty, so name the change with --since or --patch. ARGS
    go to the test runner.
    """
    if output_format:
        is_html = output_format == "html"
    else:
        is_html = not (output_path or "").lower().endswith((".md", ".markdown"))
    replays = list(map(read_replay, replay_paths))
    with open_suites(options, RunOptions(arguments), only) as suites:
        content = collect_content(suites, replays)
    text = render_page(content) if is_html else render_markdown(content)
    encoded = text.encode("utf-8", "backslashreplace")
    if output_path is None and is_html and sys.stdout.isatty():
        output_path = str(load_project().create_state_directory() / "report.html")
    if output_path and output_path != "-":
        write_atomically(output_path, encoded)
        logger.info(f"wrote {output_path}")
    else:
        click.echo(encoded, nl=False)
