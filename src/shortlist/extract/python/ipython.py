"""Record IPython and Jupyter: ``%load_ext shortlist``."""

import atexit
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.output_files import find_write_conflict
from shortlist.extract.python.capture import OutputCapture, format_safely
from shortlist.extract.session import ReplSession
from shortlist.extract.transcript import TranscriptEntry
from shortlist.model.errors import ShortlistError


def attach_recorder(shell: Any, session: ReplSession | None = None) -> None:
    """Record the cells of ``shell`` in ``session``, or in a new session that closes on exit."""
    if "shortlist" in shell.magics_manager.magics["line"]:
        return
    recorder = _CellRecorder(
        shell, session or ReplSession("python", ExtractionOptions(Path.cwd().resolve()))
    )
    shell.events.register("pre_run_cell", recorder.start_cell)
    shell.events.register("post_run_cell", recorder.finish_cell)
    shell.register_magic_function(recorder.run_magic, magic_name="shortlist")
    if session is None:
        recorder.import_history()
        atexit.register(recorder.session.close)
        print(recorder.session.banner)


def run_ipython(session: ReplSession, namespace: dict[str, Any]) -> None:
    """Run IPython on ``namespace`` until the user exits, recording it in ``session``."""
    try:
        from IPython.terminal.ipapp import TerminalIPythonApp
    except ModuleNotFoundError as error:
        raise ShortlistError("IPython is not installed: run pip install ipython") from error
    application: Any = TerminalIPythonApp.instance(user_ns=namespace)
    application.initialize(["--no-banner"])
    attach_recorder(application.shell, session)
    application.start()


class _CellRecorder:
    def __init__(self, shell: Any, session: ReplSession) -> None:
        self.session = session
        self._shell = shell
        self._capture = OutputCapture()
        self._capture_context = ExitStack()
        self._start_time: float | None = None
        # IPython writes results and tracebacks to stdout too, but the cell did not print them.
        for owner, name in (shell.displayhook, "write_output_prompt"), (shell, "showtraceback"):
            setattr(owner, name, self._pause_capture_before(getattr(owner, name)))

    def _pause_capture_before(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_paused(*arguments: Any, **keywords: Any) -> Any:
            self._capture.is_paused = True
            return function(*arguments, **keywords)

        return call_paused

    def import_history(self) -> None:
        """Record as set-up the cells that ran before the extension was loaded."""
        for number, cell in enumerate(self._shell.history_manager.input_hist_raw):
            if cell.strip() and "load_ext shortlist" not in cell:
                entry = TranscriptEntry(cell, label=str(number), is_cell=True, is_setup=True)
                self.session.add_entry(entry)

    def start_cell(self, info: Any) -> None:
        self._start_time, self._capture = time.time(), OutputCapture()
        self._capture_context.enter_context(self._capture.tee_stdout(sys))

    def finish_cell(self, result: Any) -> None:
        self._capture_context.close()
        code = result.info.raw_cell if result else ""
        if not code.strip() or code.strip().startswith(("%shortlist", "%load_ext shortlist")):
            return
        entry = TranscriptEntry(
            code,
            printed=self._capture.text,
            time=self._start_time,
            label=str(result.execution_count),
            is_cell=True,
        )
        error = result.error_before_exec or result.error_in_exec
        if self._start_time is None:  # This is the cell that loaded the extension.
            entry = replace(entry, is_setup=True)
        elif error is not None:
            entry = replace(entry, error=type(error).__name__, message=format_safely(str, error))
        elif result.result is not None:
            entry = replace(entry, value=format_safely(repr, result.result))
        self.session.add_entry(entry)

    def run_magic(self, line: str) -> None:
        """%shortlist [FILE]: write the tests now, and from now on to FILE if one is named."""
        if file_name := line.strip():
            path = self.session.options.project_root / file_name
            if reason := find_write_conflict(path):
                print(f"{file_name} is not overwritten, because {reason}", file=sys.stderr)
                return
            self.session.output_path = path
        print(self.session.extract_tests())
