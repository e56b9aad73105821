"""``shortlist repl``."""

from typing import Any

import click

from shortlist.cli.extract import add_shared_options, build_options
lazy from shortlist.extract import languages
lazy from shortlist.extract.session import ReplSession

_LANGUAGE_BY_REPL = {
    "python": "python",
    "ipython": "python",
    "pdb": "python",
    "irb": "ruby",
    "jshell": "java",
}
_REPL_BY_SUFFIX = {".py": "python", ".rb": "irb", ".java": "jshell"}


@click.command()
@click.argument("repl", type=click.Choice(list(_LANGUAGE_BY_REPL)), required=False)
@click.argument("arguments", nargs=-1)
@click.option(
    "--from", "test_id", metavar="TEST", help="Run this test first, and start from its variables."
)
@add_shared_options
def command(
    repl: str | None, arguments: tuple[str, ...], test_id: str | None, **shared_values: Any
) -> None:
    """Open a recorded REPL that writes tests when you pause, and when you leave.

    The REPL is Python's unless you name another. pdb takes a script and its ARGUMENTS; irb and
    jshell take their own options after `--`.
    """
    repl = repl or _detect_repl(test_id or "")
    language, options = _LANGUAGE_BY_REPL[repl], build_options(**shared_values)
    languages.select_framework(language, options)  # Reject an invalid --to before the REPL opens.
    session = ReplSession(language, options, test_id)
    click.echo(session.banner, err=True)
    try:
        launcher = languages.load_module(language, "repl_launcher")
        launcher.launch_repl(repl, session, test_id, list(arguments))
    finally:
        session.close()


def _detect_repl(test_id: str) -> str:
    return next((repl for suffix, repl in _REPL_BY_SUFFIX.items() if suffix in test_id), "python")
