"""Launch irb in a recorded session, optionally on the state of an RSpec example."""

import json
import re

from shortlist.extract.programs import require_program, run_in_terminal
from shortlist.extract.ruby.from_test import load_example
from shortlist.extract.ruby.grammar import quote_string
from shortlist.extract.ruby.toolchain import HOOKS_DIRECTORY, INSTALL_HINT, build_hook_command
from shortlist.extract.session import ReplSession
from shortlist.extract.transcript import TranscriptEntry


def launch_repl(repl: str, session: ReplSession, test_id: str | None, arguments: list[str]) -> None:
    """Run irb with ``arguments`` in ``session``, from the state of ``test_id`` if given."""
    load_paths = (session.options.project_root / "lib", *session.options.search_paths)
    flags = [f"-I{path}" for path in load_paths]
    command = build_hook_command("from_test.rb", *flags)  # This also checks that RSpec exists.
    settings: dict[str, object] = {"transcript": str(session.transcript_path)}
    if test_id:
        origin, entries = load_example(test_id)
        session.add_setup(origin, entries)
        settings |= {"origin": vars(origin), "statements": [entry.source for entry in entries]}
    else:
        irb = require_program("irb", INSTALL_HINT)
        command = [irb, *flags, "-r", str(HOOKS_DIRECTORY / "capture.rb")]
        libraries = re.findall(r"(?:^| )-r ?(\S+)", " ".join(arguments))
        entries = [TranscriptEntry(f"require {quote_string(name)}") for name in libraries]
        session.add_setup(None, entries)
    run_in_terminal([*command, *arguments], {"SHORTLIST_IRB": json.dumps(settings)})
