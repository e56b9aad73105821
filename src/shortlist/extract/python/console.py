"""The recorded Python console."""

import builtins
import code
import rlcompleter
import sys
import time
import types
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, override
lazy import readline

from shortlist.extract.python.capture import MAX_CAPTURED_LENGTH, OutputCapture, format_safely
from shortlist.extract.python.history import load_history, save_history
from shortlist.extract.session import ReplSession
from shortlist.extract.transcript import TranscriptEntry


class RecordingConsole(code.InteractiveConsole):
    def __init__(self, session: ReplSession, namespace: dict[str, Any]) -> None:
        super().__init__(namespace, "<stdin>")
        self._session, self._namespace = session, namespace
        self._source = ""

    @override
    def runsource(self, source: str, filename: str = "<stdin>", symbol: str = "single") -> bool:
        self._source = source.rstrip()
        return super().runsource(source, filename, symbol)

    @override
    def showsyntaxerror(self, filename: str | None = None, **options: Any) -> None:
        self._session.add_entry(TranscriptEntry(self._source, error="SyntaxError"))
        super().showsyntaxerror(filename, **options)

    @override
    def runcode(self, code: types.CodeType) -> None:
        entry, capture = TranscriptEntry(self._source, time=time.time()), OutputCapture()
        last_value: str | None = None

        def display_value(value: object) -> None:
            nonlocal last_value
            if value is not None:
                last_value = repr(value)
                print(last_value)
                builtins._ = value  # type: ignore[attr-defined]

        original_hook, sys.displayhook = sys.displayhook, display_value
        try:
            with capture.tee_stdout(sys):
                exec(code, self._namespace)
        except SystemExit:
            raise
        except BaseException as error:
            entry = replace(entry, error=type(error).__name__, message=format_safely(str, error))
            self.showtraceback()
        finally:
            sys.displayhook = original_hook
        printed = capture.text
        if last_value is not None and printed.endswith(last_value[:MAX_CAPTURED_LENGTH] + "\n"):
            entry = replace(entry, value=last_value[:MAX_CAPTURED_LENGTH])
            printed = printed[: -len(last_value) - 1]
        if self._source.strip():
            self._session.add_entry(replace(entry, printed=printed))


def run_console(session: ReplSession, namespace: dict[str, Any]) -> None:
    """Run a console on ``namespace`` until the user exits, recording it in ``session``."""
    history_path = session.transcript_path.with_name("python-history")
    with _enable_line_editing(history_path, namespace), suppress(SystemExit):
        RecordingConsole(session, namespace).interact("", "")


@contextmanager
def _enable_line_editing(history_path: Path, namespace: dict[str, Any]) -> Iterator[None]:
    """Complete names from ``namespace``, and load and save the history at ``history_path``."""
    if find_spec("readline") is None:  # Python can be built without it.
        yield
        return
    readline.set_completer(rlcompleter.Completer(namespace).complete)
    is_libedit = readline.backend == "editline"
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
    for line in load_history(history_path):
        with suppress(ValueError):  # The line has a null byte or cannot be encoded.
            readline.add_history(line)
    loaded_count = readline.get_current_history_length()
    try:
        yield
    finally:
        indexes = range(loaded_count + 1, readline.get_current_history_length() + 1)
        save_history(history_path, list(filter(None, map(readline.get_history_item, indexes))))
