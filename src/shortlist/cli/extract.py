"""``shortlist extract``, and the options that it shares with ``shortlist repl``."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from shortlist.extract.model import SIDE_EFFECTS, ExtractionOptions
from shortlist.extract.transcript import TranscriptEntry
from shortlist.system.formatting import format_count
lazy from shortlist.extract.loader import load_transcript
lazy from shortlist.extract.output_files import ensure_writable, write_output
lazy from shortlist.extract.pipeline import extract_tests
lazy from shortlist.extract.python.function_extraction import FunctionSpec, extract_function

_SECONDS = click.FloatRange(0, min_open=True)
_OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
_SHARED_OPTIONS = [
    click.option(
        "-o", "--output", "output_path", type=_OUTPUT_FILE, help="The test file to write."
    ),
    click.option(
        "--to",
        "framework",
        type=click.Choice(["pytest", "rspec", "junit", "jexample"]),
        help="The test framework.",
    ),
    click.option(
        "--gap",
        "gap_seconds",
        type=_SECONDS,
        default=90,
        show_default=True,
        help="Seconds of pause that end a burst.",
    ),
    click.option(
        "--timeout",
        type=_SECONDS,
        default=10,
        show_default=True,
        help="Seconds for a statement in replay.",
    ),
    click.option(
        "--allow",
        type=click.Choice([*SIDE_EFFECTS, "all"]),
        multiple=True,
        help="Replay statements that change outside files, start processes or use the network.",
    ),
    click.option(
        "--path",
        "--class-path",
        "--classpath",
        "-I",
        "paths",
        multiple=True,
        metavar="PATH",
        help="Where the code under test is: Java's class path, Ruby's load path or Python's "
        "import path.",
    ),
]


def add_shared_options(function: Callable[..., None]) -> Callable[..., None]:
    """Decorate ``function`` with the options that ``extract`` and ``repl`` share."""
    for option in reversed(_SHARED_OPTIONS):
        function = option(function)
    return function


def build_options(
    allow: tuple[str, ...], paths: tuple[str, ...], **other_values: Any
) -> ExtractionOptions:
    """Return the extraction options for the values of the shared command-line options."""
    search_paths = tuple(
        os.path.abspath(part) for path in paths for part in path.split(os.pathsep) if part
    )
    for path in search_paths:
        if not os.path.exists(path.removesuffix("*")):
            raise click.BadParameter(f"{path} doesn't exist", param_hint="--path")
    return ExtractionOptions(
        Path.cwd().resolve(),
        allowed_effects=frozenset(SIDE_EFFECTS if "all" in allow else allow),
        search_paths=search_paths,
        **other_values,
    )


@click.command()
@click.argument(
    "file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
)
@add_shared_options
@click.option(
    "--setup",
    multiple=True,
    metavar="CODE",
    help="Code to run before the transcript, such as a missing import.",
)
@click.option(
    "--function",
    metavar="NAME",
    help="Make a Python function, with its test, of the statements to --result.",
)
@click.option(
    "--inputs",
    metavar="A,B",
    default="",
    help="The variables that become the function's parameters.",
)
@click.option(
    "--result", metavar="NAME", help="The variable that it returns. Default: the last value shown."
)
@click.option("--into", type=_OUTPUT_FILE, help="A new module for the function.")
def command(
    file: Path,
    setup: tuple[str, ...],
    function: str | None,
    inputs: str,
    result: str | None,
    into: Path | None,
    **shared_values: Any,
) -> None:
    """Turn a transcript, a notebook, a script that prints or a scrapbook page into tests.

    The tests go to standard output, or to the file named with -o. Each has passed before it is
    written. Each dropped statement and its reason go to standard error. Exits with 1 when no test
    could be made.
    """
    options = build_options(**shared_values)
    if (inputs or result or into) and not function:
        raise click.UsageError("--inputs, --result and --into require --function NAME")
    if options.output_path:
        ensure_writable(options.output_path)
    transcript = load_transcript(file, options)
    setup_entries = [TranscriptEntry(code, is_setup=True) for code in setup]
    transcript = replace(transcript, entries=[*setup_entries, *transcript.entries])
    if function:
        spec = FunctionSpec(function, inputs.replace(",", " ").split(), result, into)
        extraction = extract_function(transcript, options, spec)
    else:
        extraction = extract_tests(transcript, options)
    for diagnostic in extraction.diagnostics:
        click.echo(diagnostic, err=True)
    if not extraction.test_count:
        click.echo(f"{file}: no test could be made, so nothing was written", err=True)
        raise click.exceptions.Exit(1)
    if options.output_path:
        write_output(options.output_path, extraction.text)
    else:
        click.echo(extraction.text, nl=False)
    summary = format_count(extraction.test_count, "passing test")
    click.echo(f"wrote {summary} to {options.output_path or 'standard output'}", err=True)
