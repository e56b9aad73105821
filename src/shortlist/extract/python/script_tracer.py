"""The process that runs a script and records the calls whose results it prints."""

import builtins
import inspect
import linecache
import os
import re
import runpy
import sys
import types
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from shortlist.extract.python import runtime_patches
from shortlist.extract.python.capture import format_safely
from shortlist.extract.python.guard import SideEffectGuard
from shortlist.extract.python.state_serializer import StateSerializer
from shortlist.extract.python.value_serializer import SerializationError
from shortlist.extract.python.workers import initialize_worker
from shortlist.extract.reasons import describe_blocked_effect
from shortlist.extract.transcript import TranscriptEntry, append_entry

MAX_EXAMPLES = 12  # Per function.
MAX_TRACED_CALLS = 1_000  # Per function.
_MAX_RECENT_CALLS = 20  # Whose results a later print may still show.


@dataclass(eq=False)
class _TracedCall:
    code: types.CodeType
    caller_line: int
    entries: list[TranscriptEntry]
    result: object = None
    has_printed: bool = False
    recent_calls: deque[_TracedCall] = field(
        default_factory=lambda: deque(maxlen=_MAX_RECENT_CALLS)
    )


def main() -> None:
    _ScriptTracer(initialize_worker()).run_script()
    os._exit(0)


class _ScriptTracer:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan, self._script = plan, plan["script"]
        self._results_path = Path(plan["results"])
        self._active_calls: dict[types.FrameType, _TracedCall] = {}
        self._call_counts: Counter[types.CodeType] = Counter()
        self._example_counts: Counter[types.CodeType] = Counter()
        self._written_sources: set[str] = set()

    def run_script(self) -> None:
        sys.argv = [self._script]
        sys.path.insert(0, os.path.dirname(self._script))
        runtime_patches.disable_set_trace()
        builtins.print = self._handle_print
        self._results_path.touch()
        guard = SideEffectGuard(self._plan)
        guard.is_active = True
        sys.setprofile(self._handle_event)
        try:
            runpy.run_path(self._script, run_name="__main__")
        except SystemExit:
            pass
        except BaseException as error:
            if effect := guard.observation.get("blocked_effect"):
                reason = describe_blocked_effect(effect)
            else:
                reason = f"the script stopped with {type(error).__name__}: {error}"
            entry = TranscriptEntry(os.path.basename(self._script), skip_reason=reason)
            append_entry(self._results_path, entry)
        sys.setprofile(None)

    def _handle_event(self, frame: types.FrameType, event: str, value: object) -> None:
        if event == "call" and self._is_traced(frame):
            self._call_counts[frame.f_code] += 1
            caller_line = frame.f_back.f_lineno if frame.f_back else 0
            entries = self._serialize_call(frame)
            self._active_calls[frame] = _TracedCall(frame.f_code, caller_line, entries)
        elif event == "return" and frame in self._active_calls:
            self._handle_return(frame, value)

    def _handle_return(self, frame: types.FrameType, value: object) -> None:
        call = self._active_calls.pop(frame)
        call.result = value
        if value is None or not call.entries:
            return
        text = format_safely(repr, value)
        call.entries[-1] = replace(call.entries[-1], value=text, line=call.caller_line)
        if call.has_printed and not (frame.f_back and self._is_converted(frame.f_back)):
            self._write_example(call)
        elif caller := self._find_call(frame.f_back):
            caller.recent_calls.append(call)

    def _is_traced(self, frame: types.FrameType) -> bool:
        path = frame.f_code.co_filename
        return path == self._script or (
            runtime_patches.is_project_file(path, self._plan["project"])
            and not runtime_patches.is_extraction_module(frame.f_globals.get("__name__"))
        )

    def _find_call(self, frame: types.FrameType | None) -> _TracedCall | None:
        while frame and frame.f_code.co_name == "<genexpr>":
            frame = frame.f_back
        return self._active_calls.get(frame) if frame else None

    def _is_converted(self, frame: types.FrameType) -> bool:
        """Return True if ``frame`` is at a print that is already an entry of the transcript."""
        is_script = frame.f_code.co_filename == self._script
        return is_script and frame.f_lineno in self._plan["converted_lines"]

    def _serialize_call(self, frame: types.FrameType) -> list[TranscriptEntry]:
        """Return entries for the call that starts ``frame``, before it can mutate its arguments."""
        code = frame.f_code
        is_class_body = not code.co_flags & inspect.CO_OPTIMIZED
        if is_class_body or code.co_name.startswith(("<", "__")):
            return []
        if self._example_counts[code] >= MAX_EXAMPLES or self._call_counts[code] > MAX_TRACED_CALLS:
            return []
        serializer = StateSerializer(Path(self._plan["project"]), self._plan["defined_names"])
        try:
            call = serializer.serialize_call(frame)
        except SerializationError as error:
            return [TranscriptEntry(f"{code.co_qualname}(...)", skip_reason=str(error))]
        return [*serializer.entries, TranscriptEntry(call, ignores_stdout=True)]

    def _handle_print(self, *values: object, **options: Any) -> None:
        frame = sys._getframe(1)
        caller = self._find_call(frame)
        if caller is None or self._is_converted(frame):
            return
        caller.has_printed = True
        names = re.findall(r"\w+", linecache.getline(frame.f_code.co_filename, frame.f_lineno))
        printed = [*values, *(frame.f_locals[name] for name in names if name in frame.f_locals)]
        sequences = [value for value in printed if isinstance(value, list | tuple)]
        printed += [element for sequence in sequences for element in sequence[:_MAX_RECENT_CALLS]]
        for call in list(caller.recent_calls):
            if call.caller_line == frame.f_lineno or any(call.result is each for each in printed):
                caller.recent_calls.remove(call)
                self._write_example(call)

    def _write_example(self, call: _TracedCall) -> None:
        example = "\n\n".join(entry.source for entry in call.entries)
        if example in self._written_sources or self._example_counts[call.code] >= MAX_EXAMPLES:
            return
        self._example_counts[call.code] += 1
        for entry in call.entries:
            # Imports and definitions, which do not ignore stdout, are needed only once.
            if entry.ignores_stdout or entry.source not in self._written_sources:
                self._written_sources.add(entry.source)
                append_entry(self._results_path, entry)
        self._written_sources.add(example)
