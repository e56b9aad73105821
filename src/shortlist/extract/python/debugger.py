"""A pdb that records what is evaluated at its prompt, and has a ``test`` command.

Users name this module, so its path is public. They use it through ``shortlist repl pdb SCRIPT``,
``PYTHONBREAKPOINT=shortlist.extract.python.debugger.set_trace`` or
``pytest --pdbcls=shortlist.extract.python.debugger:Debugger``.
"""

import ast
import atexit
import dis
import inspect
import pdb
import sys
import textwrap
import types
from bdb import BdbQuit
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, override

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.python import source
from shortlist.extract.python.capture import OutputCapture, format_safely
from shortlist.extract.python.pdb_parser import parse_python_code
from shortlist.extract.python.runtime_patches import replace_main_module
from shortlist.extract.python.scopes import NameUsage
from shortlist.extract.python.state_serializer import StateSerializer
from shortlist.extract.python.value_serializer import SerializationError
from shortlist.extract.session import ReplSession
from shortlist.extract.transcript import TranscriptEntry


class Debugger(pdb.Pdb):
    session: ClassVar[ReplSession | None] = None  # Shared by all the stops of a process.
    # The calls for which the user requested a test, and that have not returned yet.
    pending_calls: ClassVar[dict[types.FrameType, list[TranscriptEntry]]] = {}

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if Debugger.session is None:
            Debugger.session = ReplSession("python", ExtractionOptions(Path.cwd().resolve()))
            atexit.register(_close_session)
            self.message(Debugger.session.banner)
        self._session = Debugger.session
        self._defined_names: dict[types.FrameType, set[str]] = {}
        self._error_message: str | None = None

    @override
    def preloop(self) -> None:
        self._defined_names = {}  # The program has run since the variables were serialized.
        super().preloop()

    @override
    def error(self, msg: str, *arguments: Any, **keywords: Any) -> None:
        self._error_message = msg
        super().error(msg, *arguments, **keywords)

    @override
    def onecmd(self, line: str) -> bool:
        code, frame = parse_python_code(line), self.curframe
        if code is None or frame is None or hasattr(self, f"do_{code}") or self.commands_defining:
            return super().onecmd(line)
        *setup_entries, entry = self._build_entries(code, frame)
        capture, self._error_message = OutputCapture(), None
        with capture.tee_stdout(self), capture.tee_stdout(sys):
            should_resume = super().onecmd(line)
        entry = replace(entry, printed=capture.text)
        if self._error_message:
            error, _, message = self._error_message.partition(": ")
            printed = capture.text.partition("*** ")[0]
            entry = replace(entry, printed=printed, error=error, message=message)
        for each in (*setup_entries, entry):
            self._session.add_entry(each)
        return should_resume

    def _build_entries(self, code: str, frame: types.FrameType) -> list[TranscriptEntry]:
        """Return entries for the variables of ``frame`` that ``code`` reads, then one for it."""
        usage = NameUsage(source.try_parse(code) or ast.Module([], []))
        serializer = StateSerializer(
            self._session.options.project_root, self._defined_names.get(frame, ())
        )
        if code.isidentifier() and code not in serializer.defined_names:
            reason = "it shows a variable of the program, and calls nothing"
            return [TranscriptEntry(code, skip_reason=reason)]
        try:
            for name in sorted(usage.all_reads):
                serializer.define_name(name, {**frame.f_globals, **frame.f_locals})
        except SerializationError as error:
            return [TranscriptEntry(code, skip_reason=str(error))]
        self._defined_names = {frame: serializer.defined_names | usage.binds}
        return [*serializer.entries, TranscriptEntry(code)]

    def do_test(self, argument: str) -> None:
        """test

        Make a test that calls the current function with the arguments that it has here, and
        expects its result.
        """
        frame = self.curframe
        assert frame is not None
        serializer = StateSerializer(self._session.options.project_root)
        try:
            if rebound_names := _find_rebound_parameters(frame):
                raise SerializationError(
                    f"{', '.join(rebound_names)} may no longer be what was passed: "
                    "stop at the function's first line"
                )
            call = serializer.serialize_call(frame)
        except SerializationError as error:
            self.error(f"no test: {error}")
            entry = TranscriptEntry(f"{frame.f_code.co_name}(...)", skip_reason=str(error))
            self._session.add_entry(entry)
            return
        entry = TranscriptEntry(call, has_output=False, ignores_stdout=True)
        self.pending_calls[frame] = [*serializer.entries, entry]
        if "__return__" in frame.f_locals:
            _record_return(frame, "return", frame.f_locals["__return__"])
        elif sys.getprofile() is None:
            sys.setprofile(_record_return)
        self.message(f"a test will call {call}")


def _record_return(frame: types.FrameType, event: str, value: object) -> None:
    """Record a pending call with ``value``, against which replay validates its arguments."""
    if event != "return" or frame not in Debugger.pending_calls or not Debugger.session:
        return
    *setup_entries, call = Debugger.pending_calls.pop(frame)
    has_returned = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
    if has_returned and frame.f_code.co_name != "__init__":
        call = replace(call, has_output=True, value=format_safely(repr, value))
    for entry in (*setup_entries, call):
        Debugger.session.add_entry(entry)
    if not Debugger.pending_calls and sys.getprofile() is _record_return:
        sys.setprofile(None)


def _find_rebound_parameters(frame: types.FrameType) -> list[str]:
    """Return the parameters assigned above the current line of ``frame``, or in a loop at it."""
    try:
        lines, first_line = inspect.getsourcelines(frame.f_code)
        function = source.parse_statement(textwrap.dedent("".join(lines)))
    except OSError, SyntaxError:
        return []
    if not isinstance(function, ast.FunctionDef):
        return []
    current_line = frame.f_lineno - first_line + 1
    last_run_line = current_line - 1
    for node in ast.walk(function):
        if isinstance(node, ast.For | ast.While) and node.lineno <= current_line:
            last_run_line = max(last_run_line, node.end_lineno or 0)
    stored_names = {
        node.id
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
        if node.lineno <= last_run_line
    }
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    return sorted(stored_names & parameters)


def _close_session() -> None:
    """Record the calls that were pending when the user quit. Replay supplies their results."""
    if Debugger.session:
        while Debugger.pending_calls:
            for entry in Debugger.pending_calls.popitem()[1]:
                Debugger.session.add_entry(entry)
        Debugger.session.close()


def set_trace() -> None:
    """Stop in the caller's frame."""
    Debugger().set_trace(sys._getframe(1))


def debug_script(session: ReplSession, script: Path, arguments: list[str]) -> None:
    """Run ``script`` with ``arguments`` to its first ``breakpoint()``, or else its first line."""
    Debugger.session = session
    sys.breakpointhook = set_trace
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    path = str(script.resolve())
    # Unlike runpy, this leaves the script as __main__ for a post-mortem.
    namespace = replace_main_module()
    namespace["__file__"] = path

    def stop_in_script(frame: types.FrameType, event: str, value: object) -> None:
        if frame.f_code.co_filename == path:
            sys.setprofile(None)
            Debugger().set_trace(frame)

    if b"breakpoint()" not in script.read_bytes():
        sys.setprofile(stop_in_script)
    try:
        with suppress(BdbQuit, SystemExit):
            exec(compile(script.read_bytes(), path, "exec"), namespace)
    except Exception as error:
        sys.settrace(None)
        error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
        sys.excepthook(type(error), error, error.__traceback__)
        if error.__traceback__ is None:  # The script did not compile.
            return
        debugger = Debugger()
        debugger.reset()
        debugger.interaction(None, error.__traceback__)
    finally:
        sys.settrace(None)
        sys.setprofile(None)
        _close_session()
