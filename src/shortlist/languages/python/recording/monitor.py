"""Record lines through ``sys.monitoring``. Each line costs one call per test."""

import sys
from opcode import opmap
from types import CodeType

from shortlist.languages.python.recording.observer import Dependencies, Observer
from shortlist.languages.python.recording.path_classifier import RUNNER, SOURCE, PathClassifier
from shortlist.languages.python.recording.tool_ids import ToolIdReservation
from shortlist.model import keys
from shortlist.system.runtime_types import Callable

DISABLE = sys.monitoring.DISABLE
LINE = sys.monitoring.events.LINE
PY_START = sys.monitoring.events.PY_START
PY_RETURN = sys.monitoring.events.PY_RETURN
PY_YIELD = sys.monitoring.events.PY_YIELD
PY_UNWIND = sys.monitoring.events.PY_UNWIND
ONE_LINER_EVENTS = LINE | PY_RETURN | PY_YIELD
END_OF_BATCH = compile("", "", "exec")
RESUME_BYTES = 4  # The instruction and its inline cache entry.
CO_OPTIMIZED = 1  # Set on functions, and not on modules and class bodies.
TOOL_ID_LOST_MESSAGE = "the tests freed shortlist's sys.monitoring id, or used all six at once"

get_identity = object.__hash__  # Unlike id(), it raises no audit event.


class LineMonitor:
    """Collects the lines of functions, and reports those of modules and classes to ``observer``."""

    def __init__(self, classifier: PathClassifier, observer: Observer) -> None:
        self.observer = observer
        self.has_lost_tool_id = False
        self._classifier = classifier
        self._reservation = ToolIdReservation(self._handle_tool_id_change)
        self._set_local_events = self._reservation.functions.set_local_events
        self._tool_id = -1
        self._is_stopped = False
        self._keys: dict[str, str] = {}  # By a code object's file name.
        self._events: list[tuple[CodeType, int]] = []
        # By identity, since equal code objects can come from different files.
        self._top_level_paths: dict[int, str] = {}
        self._local_events: dict[int, tuple[CodeType, int]] = {}
        self._one_liners: set[int] = set()
        self._top_level_code: list[CodeType] = []  # Keeps their identities from being reused.
        self._top_level_depth = 0
        self._write_line: Callable[[str, int], None] | None = None

    def start_monitoring(self) -> str | None:
        """Start, or return the reason why that is impossible."""
        tool_id = self._reservation.reserve_id()
        if tool_id is None:
            return "other tools hold every sys.monitoring id"
        self._enable_events(tool_id)
        return None

    def stop_monitoring(self) -> None:
        """Stop, but keep the id: its next user would inherit the disabled start events."""
        self._is_stopped = True
        monitoring = self._reservation.functions
        if not self._reservation.is_held() or not monitoring.get_events(self._tool_id):
            self.has_lost_tool_id = True
            return
        monitoring.set_events(self._tool_id, 0)
        for event in (PY_START, PY_RETURN, PY_YIELD, PY_UNWIND):
            monitoring.register_callback(self._tool_id, event, None)
        monitoring.register_callback(self._tool_id, LINE, lambda code, line, result=DISABLE: result)

    def collect_lines(self) -> Dependencies:
        """Return the lines that ran since the last call, and enable their events again."""
        if not self._events:
            return {}
        batch = self._events[:]
        del self._events[: len(batch)]  # Another thread may have added more.
        executed: dict[int, CodeType] = {}
        file_lines: dict[str, int] = {}
        current, lines = batch[0][0], 0
        batch.append((END_OF_BATCH, 0))
        for code, line in batch:
            if code is current:
                lines |= 1 << line
            else:
                file_lines[current.co_filename] = file_lines.get(current.co_filename, 0) | lines
                executed[get_identity(current)] = current
                current, lines = code, 1 << line
        if self._reservation.is_held():
            # restart_events() would enable the events of other tools too.
            tool_id, set_local_events = self._tool_id, self._set_local_events
            one_liners = self._one_liners
            for identity, code in executed.items():
                set_local_events(tool_id, code, 0)
                set_local_events(
                    tool_id, code, ONE_LINER_EVENTS if identity in one_liners else LINE
                )
        dependencies: Dependencies = {}
        for filename, lines in file_lines.items():
            key = self._keys[filename]
            dependencies[key] = dependencies.get(key, 0) | lines
        return dependencies

    def stream_lines(self, observer: Observer, write_line: Callable[[str, int], None]) -> None:
        """Pass each line to ``write_line`` as it first runs: a child process may be killed."""
        self.collect_lines()
        self._reservation.can_detect_loss = False
        self.observer, self._write_line = observer, write_line

    def _enable_events(self, tool_id: int) -> None:
        self._tool_id = tool_id
        monitoring = self._reservation.functions
        for event, callback in (
            (PY_START, self._handle_start),
            (PY_RETURN, self._handle_return),
            (PY_YIELD, self._handle_return),
            (PY_UNWIND, self._handle_unwind),
            (LINE, self._handle_line),
        ):
            monitoring.register_callback(tool_id, event, callback)
        # Running functions and suspended generators fire no further start event.
        for code, events in list(self._local_events.values()):
            self._set_local_events(tool_id, code, events)
        monitoring.set_events(tool_id, PY_START | PY_UNWIND)

    def _handle_tool_id_change(self, tool_id: int | None) -> None:
        if self._is_stopped:
            return
        if tool_id is None or not self._reservation.functions.get_events(self._tool_id):
            self.has_lost_tool_id = True
            self.observer.mark_incomplete(TOOL_ID_LOST_MESSAGE)
        else:
            self._enable_events(tool_id)

    def _enable_local_events(self, code: CodeType, events: int) -> None:
        self._local_events[get_identity(code)] = code, events
        self._set_local_events(self._tool_id, code, events)

    def _handle_start(self, code: CodeType, offset: int) -> object:
        category = self._classifier.classify_filename(code.co_filename)
        # The fixture ``monkeypatch`` looks up names on a test's behalf.
        if category == RUNNER and not code.co_filename.endswith("monkeypatch.py"):
            return DISABLE
        frame = sys._getframe(1)
        if category != SOURCE:
            self.observer.add_code(code, "", frame)
            return DISABLE
        is_module = code.co_name == "<module>"
        if is_module or code.co_filename not in self._keys:
            path = self._classifier.find_source_path(frame)
            if path is None:
                self.observer.add_code(code, "", frame)
                return DISABLE
            self._keys[code.co_filename] = keys.CODE + path
            if is_module:
                top_level_code = _list_top_level_code(code)
                self._top_level_code += top_level_code
                self._top_level_paths.update(dict.fromkeys(map(get_identity, top_level_code), path))
        self.observer.add_code(code, self._keys[code.co_filename], frame)
        identity = get_identity(code)
        if identity in self._top_level_paths:
            self._enable_local_events(code, LINE | PY_RETURN)
            self._top_level_depth += 1
            self.observer.enter_top_level(self._top_level_paths[identity], frame)
            if not is_module:  # A class body starts on its first line, which fires no event.
                self.observer.record_top_level_line(frame, code.co_firstlineno)
            return None
        if _starts_on_first_line(code):
            self._one_liners.add(identity)
            self._enable_local_events(code, ONE_LINER_EVENTS)
            self._handle_line(code, code.co_firstlineno)  # The call may end the process.
        else:
            self._enable_local_events(code, LINE)
        return DISABLE

    def _handle_line(self, code: CodeType, line: int) -> object:
        if self._top_level_depth and get_identity(code) in self._top_level_paths:
            self.observer.record_top_level_line(sys._getframe(1), line)
            return None
        if self._write_line:
            self._write_line(self._keys[code.co_filename], line)
        else:
            self._events.append((code, line))
        return DISABLE

    def _handle_return(self, code: CodeType, offset: int, result: object) -> object:
        if get_identity(code) in self._one_liners:
            return self._handle_line(code, code.co_firstlineno)
        if self._top_level_depth and get_identity(code) in self._top_level_paths:
            self._top_level_depth -= 1
            self.observer.exit_top_level(sys._getframe(1))
        return None

    def _handle_unwind(self, code: CodeType, offset: int, error: object) -> None:
        if get_identity(code) in self._one_liners:
            self._handle_line(code, code.co_firstlineno)
        elif self._top_level_depth and get_identity(code) in self._top_level_paths:
            self._top_level_depth -= 1
            self.observer.exit_top_level(sys._getframe(1))


def _starts_on_first_line(code: CodeType) -> bool:
    """Return True if the body of ``code`` starts on its ``def`` line, as a lambda's does.

    Python fires no line event for that line, so the function's exit is recorded instead.
    """
    body_offset = code.co_code[::2].index(opmap["RESUME"]) * 2 + RESUME_BYTES
    for _, end_offset, line in code.co_lines():
        if end_offset > body_offset:
            return line == code.co_firstlineno and code.co_name != "<genexpr>"
    return False


def _list_top_level_code(module_code: CodeType) -> list[CodeType]:
    """Return ``module_code``, and the code of the classes that importing it defines."""
    found = [module_code]
    for code in found:
        found += [
            inner
            for inner in code.co_consts
            if isinstance(inner, CodeType)
            and (
                not inner.co_flags & CO_OPTIMIZED or inner.co_name.startswith("<generic parameters")
            )
        ]
    return found
