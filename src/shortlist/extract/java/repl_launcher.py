"""Launch jshell in a recorded session, optionally on the state in which a test ends."""

import os
import tempfile
from pathlib import Path

from shortlist.extract.java import source_file, toolchain
from shortlist.extract.java.from_test import load_snippets
from shortlist.extract.programs import run_in_terminal
from shortlist.extract.session import ReplSession, print_to_terminal


def launch_repl(repl: str, session: ReplSession, test_id: str | None, arguments: list[str]) -> None:
    """Run jshell with ``arguments`` in ``session``, from the state of ``test_id`` if given."""
    source_file.validate_output_path(session.output_path)
    command = toolchain.build_helper_command(
        "Capture",
        session.options,
        "--add-opens=jdk.jshell/jdk.jshell=ALL-UNNAMED",
        f"-Dshortlist.transcript={session.transcript_path}",
    )
    command += ["--execution", "shortlist"]
    if class_path := toolchain.get_class_path(session.options):
        command += ["--class-path", os.pathsep.join(class_path)]
    with tempfile.TemporaryDirectory() as directory:
        if test_id:
            snippets, result_name = load_snippets(test_id)
            startup_path = Path(directory, "test.jsh")
            startup_path.write_text("\n".join(snippets) + "\n", encoding="utf-8")
            command += ["--startup", "DEFAULT", "--startup", str(startup_path)]
            result_hint = f"the test returns `{result_name}`; " if result_name else ""
            print_to_terminal(f"shortlist: {result_hint}/vars lists its variables")
        run_in_terminal([*command, *arguments])
