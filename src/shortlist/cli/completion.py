"""``shortlist completion``"""

import click
from click.shell_completion import shell_complete


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, options and suites.

    \b
    bash, zsh:  eval "$(shortlist completion bash)"
    fish:       shortlist completion fish | source
    """
    context.exit(
        shell_complete(
            context.find_root().command, {}, "shortlist", "_SHORTLIST_COMPLETE", f"{shell}_source"
        )
    )
