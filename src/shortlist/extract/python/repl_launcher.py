"""Launch one of Python's REPLs in a recorded session."""

import sys
from pathlib import Path

from shortlist.extract.python.runtime_patches import replace_main_module
from shortlist.extract.session import ReplSession
from shortlist.model.errors import ShortlistError
lazy from shortlist.extract.python.console import run_console
lazy from shortlist.extract.python.debugger import debug_script
lazy from shortlist.extract.python.from_test import launch_from_test
lazy from shortlist.extract.python.ipython import run_ipython


def launch_repl(repl: str, session: ReplSession, test_id: str | None, arguments: list[str]) -> None:
    """Run ``repl`` with ``arguments`` in ``session``, from the state of ``test_id`` if given."""
    sys.path[:0] = [str(session.options.project_root), *session.options.search_paths]
    if repl == "pdb":
        if test_id or not arguments or not Path(arguments[0]).is_file():
            raise ShortlistError(
                "pdb needs a script to run, and takes no --from: shortlist repl pdb SCRIPT [ARGS]"
            )
        debug_script(session, Path(arguments[0]), arguments[1:])
        return
    if arguments:
        raise ShortlistError(f"{repl} takes no arguments, but got {arguments[0]}")
    run_repl = run_ipython if repl == "ipython" else run_console
    if test_id:
        launch_from_test(test_id, session, run_repl)
    else:
        run_repl(session, replace_main_module())
