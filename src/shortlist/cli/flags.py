"""``shortlist flags``"""

import click

from shortlist.languages.c.recording.flags import MODES, get_compiler_flags


@click.command("flags")
@click.argument("mode", type=click.Choice(MODES))
@click.option(
    "--compiler",
    metavar="COMMAND",
    help="The compiler that will receive the flags. Default: $CC, or cc.",
)
def command(mode: str, compiler: str | None) -> None:
    """Print the flags for compiling and linking a recordable C or C++ build.

    gcov records the lines that each test runs. functions records only the functions, and survives
    crashes.
    """
    click.echo(get_compiler_flags(mode, compiler))
