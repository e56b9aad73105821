"""Record tests that run C and C++ programs, in as much detail as their instrumentation allows."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from shortlist.languages.c import naming
from shortlist.languages.c.recording.build import Build
from shortlist.languages.c.recording.counters import CounterReader
from shortlist.languages.c.recording.elf import is_instrumented
from shortlist.languages.c.recording.errors import CoverageDataError
from shortlist.languages.c.recording.function_hooks import CallResolver
from shortlist.languages.c.recording.inputs import InputClassifier, make_variable_keys
from shortlist.languages.c.recording.programs import Program
from shortlist.languages.c.recording.shared_records import SharedRecordBuilder
from shortlist.languages.c.recording.trace import (
    ProcessEvent,
    Trace,
    TraceDirectoryPool,
    read_trace,
)
from shortlist.model import keys
from shortlist.model.record import Record
from shortlist.model.tree import FunctionSpan
from shortlist.runners.observation import Observation

SYSTEM_PATH_PREFIXES = ("/usr/lib", "/usr/bin/", "/usr/sbin/", "/lib", "/bin/", "/sbin/")
FLAGS_HINT = "build it with the flags from `shortlist flags`"
UNTRACED_PROCESS_DIAGNOSTIC = (
    "a test starts a program that is static or has an empty environment, so any change selects "
    "it; link the program dynamically, and pass the environment on"
)


class _LoadedProgram(NamedTuple):
    program: Program
    stale_reason: str
    dependencies: set[str]  # The keys of every test that loads it.


class Recorder:
    """Converts each test's trace to an observation, and builds the records that tests share."""

    def __init__(
        self,
        build: Build,
        traces: TraceDirectoryPool,
        find_functions: Callable[[str], list[FunctionSpan]],
    ) -> None:
        """``find_functions`` returns the functions of the source file at a project path."""
        self.diagnostics: dict[str, None] = {}  # The diagnostics for the user, as an ordered set.
        self._build = build
        self._paths = build.paths
        self._traces = traces
        self._shared_records = SharedRecordBuilder(build)
        get_unit_key = self._shared_records.get_unit_key
        self._inputs = InputClassifier(self._paths, traces.root)
        self._counters = CounterReader(self._paths, get_unit_key)
        self._calls = CallResolver(self._paths, cache(find_functions), get_unit_key)
        self._loaded_programs: dict[str, _LoadedProgram] = {}
        self._get_program_path = cache(self._find_program_path)

    def consume_trace(self, trace_directory: str, pid: int, start_time_ns: int) -> Observation:
        """Read and release ``trace_directory``, after the process ``pid`` has ended.

        ``start_time_ns`` is a time just before it started. The returned observation is complete
        only after the records are finalized.
        """
        trace = read_trace(trace_directory, pid)
        input_keys, written_paths = self._inputs.classify_paths(trace)
        observation = Observation(dict.fromkeys(input_keys, 0), written_paths=written_paths)
        programs = self._add_programs(trace, observation, start_time_ns)
        self._add_external_modules(trace, programs, observation)
        variable_names = (name for module_id, name in trace.variable_reads if module_id in programs)
        observation.add_keys(make_variable_keys(variable_names))
        if trace.has_untraced_process:
            self.diagnostics[UNTRACED_PROCESS_DIAGNOSTIC] = None
        has_instrumentation = any(program.is_instrumented for program in programs.values())
        if trace.has_untraced_process or not has_instrumentation:
            observation.add_keys([keys.TREE])
        try:
            _check_trace_is_complete(trace, programs)
            self._consume_counters(programs, trace_directory, observation)
        except CoverageDataError as error:
            observation.incomplete_reason = observation.incomplete_reason or str(error)
        if trace.calls:
            hooked_programs = {
                module_id: program
                for module_id, program in programs.items()
                if program.has_hooks and program.units
            }
            self._calls.add_calls(observation, trace.calls, hooked_programs)
        may_have_counts = observation.incomplete_reason or keys.TREE in observation.dependencies
        self._traces.release_directory(trace_directory, is_reusable=not may_have_counts)
        return observation

    def finalize_records(self) -> list[Record]:
        """Complete the observations, and return the shared records and the call graph."""
        self._calls.resolve_pending_calls()
        if not self._loaded_programs:
            return []
        for loaded in self._loaded_programs.values():
            if not loaded.stale_reason:
                for notes in self._counters.list_opened_notes(loaded.program):
                    self._shared_records.add_line_records(notes)
        programs = (loaded.program for loaded in self._loaded_programs.values())
        return [*self._shared_records.build_records(programs), *self._calls.build_call_graph()]

    def _add_programs(
        self, trace: Trace, observation: Observation, start_time_ns: int
    ) -> dict[int, Program]:
        """Add the project's programs in ``trace`` to ``observation``. Return them by module id."""
        programs = {}
        for module_id, module_path in trace.module_paths.items():
            path = self._get_program_path(module_path)
            if path is None:
                continue
            program = self._build.find_program(path)
            if program is None or path in observation.written_paths:  # The test created it.
                observation.add_keys([keys.TREE])
            elif start_time_ns < program.link_time_ns <= time.time_ns():
                observation.incomplete_reason = (
                    f"{path} was rebuilt while tests ran; build it before they start"
                )
            else:
                programs[module_id] = program
                loaded = self._register_program(program)
                observation.add_keys(loaded.dependencies)
                observation.incomplete_reason = observation.incomplete_reason or loaded.stale_reason
        return programs

    def _add_external_modules(
        self, trace: Trace, programs: Mapping[int, Program], observation: Observation
    ) -> None:
        """Add the external modules that shared a process with ``programs`` to ``observation``."""
        programs_by_path = {
            trace.module_paths[module_id]: program for module_id, program in programs.items()
        }
        for image in trace.images:
            if image.module_paths.isdisjoint(programs_by_path):
                continue
            observation.add_keys(
                keys.FILE + path
                for path in image.module_paths
                if path != self._traces.library_path and self._get_program_path(path) is None
            )
            executable = programs_by_path.get(image.executable)
            if executable is None or not executable.is_instrumented:
                observation.add_keys([naming.EXTERNAL_HOST_TAG])

    def _find_program_path(self, module_path: str) -> str | None:
        """Return the project path of ``module_path``, or None if it is an external module.

        An instrumented module belongs to the project, even if it is installed elsewhere.
        """
        if module_path == self._traces.library_path:
            return None
        path = os.path.realpath(module_path)
        is_project_module = self._paths.is_in_project(path) or (
            not path.startswith(SYSTEM_PATH_PREFIXES) and is_instrumented(path)
        )
        return self._paths.to_project_path(path) if is_project_module else None

    def _register_program(self, program: Program) -> _LoadedProgram:
        loaded = self._loaded_programs.get(program.path)
        if loaded is None or loaded.program is not program:
            stale_reason = self._build.find_stale_reason(program.path)
            dependencies = self._shared_records.add_program(program)
            loaded = _LoadedProgram(program, stale_reason, dependencies)
            self._loaded_programs[program.path] = loaded
            if diagnostic := _describe_missing_instrumentation(program):
                self.diagnostics[f"{diagnostic}; {FLAGS_HINT}"] = None
        return loaded

    def _consume_counters(
        self, programs: Mapping[int, Program], trace_directory: str, observation: Observation
    ) -> None:
        """Add the counters of ``programs`` to ``observation``, and delete their counts files."""
        for program in programs.values():
            self._counters.add_executed_lines(program, trace_directory, observation)
        for path in {path for program in programs.values() for path in program.counts_paths}:
            with suppress(OSError):
                os.unlink(trace_directory + path)


def _describe_missing_instrumentation(program: Program) -> str:
    """Return why a trace of ``program`` does not show each function that runs, or ""."""
    if not program.is_instrumented:
        return f"{program.path} isn't instrumented, so any change to it selects its tests"
    if not program.units:
        return f"{program.path} is stripped, so any change selects its tests"
    for unit in program.units:
        if not unit.records_functions and naming.is_native(unit.source):
            if unit.has_counters:
                cause = "may be optimised"
            else:
                cause = "isn't instrumented, or has no debug information"
            return f"{program.path}: {unit.source} {cause}, so its functions aren't told apart"
    return ""


def _check_trace_is_complete(trace: Trace, programs: Mapping[int, Program]) -> None:
    """Raise ``CoverageDataError`` if ``trace`` may lack code that ``programs`` ran.

    Counters are written at exit. Hook data survives a crash, but grows until the process ends.
    """
    if trace.has_lost_events:
        raise CoverageDataError("its trace file overflowed or is corrupt")
    for image in trace.images:
        for module_id, program in programs.items():
            if trace.module_paths[module_id] not in image.module_paths:
                continue
            if not image.end_event and _is_process_running(image.pid):
                raise CoverageDataError(f"{program.path} was still running when the test ended")
            has_flushed_counters = image.end_event == ProcessEvent.EXIT or (
                image.end_event == ProcessEvent.EXEC and program.flushes_before_exec
            )
            if program.counts_paths and not has_flushed_counters:
                raise CoverageDataError(
                    f"{program.path} crashed or left without writing its counters; "
                    "build it with `shortlist flags functions`, which needs no counters"
                )


def _is_process_running(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            state = file.read().rpartition(b") ")[2][:1]
    except OSError:
        return False
    return state != b"Z"  # A zombie has ended.
