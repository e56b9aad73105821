"""Trace the C and C++ programs that Python tests start with ``subprocess``.

Nothing is patched, compiled or imported until a test starts such a program, and the test's own
environment is not modified.
"""

import os
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from stat import S_ISREG, S_IXUSR
from threading import get_ident
from time import time_ns
from typing import TYPE_CHECKING, Any

from shortlist.model.errors import ShortlistError
from shortlist.runners.program_tracer import DependencySink
from shortlist.system.interception import InterceptorSet
from shortlist.system.unpatched_os import UnpatchedOS

# This module runs while tests run, where a test may mock the globals that a lazy import would bind.
if TYPE_CHECKING:
    from shortlist.languages.c.recording.trace import TraceDirectoryPool

ENVIRONMENT_ARGUMENT_INDEX = 5  # Of ``_posixsubprocess.fork_exec``.


@dataclass(eq=False)
class Launch:
    """One start of an instrumented program."""

    command: list[str]
    sinks: list[DependencySink]  # The tests and fixtures that ran while the program did.
    untraced_keys: Sequence[str]  # The keys to add if the trace is incomplete.
    trace_directory: str  # The trace directory.
    start_time_ns: int  # The start time, in nanoseconds.
    pid: int = 0  # Remains 0 if the start was not intercepted, as with ``os.system``.


class LaunchInterceptor:
    """Adds the tracing variables to the environment of each expected child process."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.diagnostics: list[str] = []
        self._environ = os.environ
        self._interceptors = InterceptorSet()
        self._expected_by_thread: dict[int, Launch] = {}
        self._new_launches: list[Launch] = []
        self._running_launches: list[Launch] = []
        self._instrumentation_cache: dict[tuple[str, int], bool] = {}

    def expect_launch(
        self,
        command: list[str],
        paths: Iterable[str],
        sink: DependencySink,
        list_untraced_keys: Callable[[], list[str]],
    ) -> bool:
        """Return True if ``command``, which is about to start, will be traced for ``sink``.

        It is traced if one of ``paths``, the files that it names, is instrumented.
        """
        self._expected_by_thread.pop(get_ident(), None)
        if not any(map(self._is_instrumented, paths)) or self.traces is None:
            return False
        launch = Launch(
            command, [sink], list_untraced_keys(), self.traces.acquire_directory(), time_ns()
        )
        self._expected_by_thread[get_ident()] = launch
        self.launches.append(launch)
        self._new_launches.append(launch)
        return True

    def share_running_programs(
        self, sink: DependencySink, is_running: Callable[[int], bool]
    ) -> None:
        """Add ``sink`` to each running launch, since a server can outlive its test."""
        running_launches = [
            launch
            for launch in (*self._running_launches, *self._new_launches)
            if launch.pid and is_running(launch.pid)
        ]
        for launch in {*self._running_launches, *running_launches}:
            if launch.sinks[-1] is not sink:
                launch.sinks.append(sink)
        self._running_launches = running_launches
        self._new_launches = []

    def stop_tracing(self) -> None:
        """Remove the interceptors from ``subprocess``."""
        self._interceptors.restore_attributes()

    def delete_traces(self) -> None:
        """Delete the trace directories, if any. An implicit deletion emits a ResourceWarning."""
        if traces := vars(self).get("traces"):
            traces.close()

    @cached_property
    def traces(self) -> TraceDirectoryPool | None:
        """None if tracing is not available. The first access installs the interceptors."""
        from shortlist.languages.c.recording.trace import TraceDirectoryPool

        try:
            traces = TraceDirectoryPool()
        except ShortlistError as error:
            self.diagnostics.append(f"any change selects the tests that start C programs: {error}")
            return None
        # An audit hook cannot change the child's environment, so wrap the calls that receive it.
        targets = (
            (subprocess, "_fork_exec", self._wrap_fork_exec),
            (subprocess.Popen, "_posix_spawn", self._wrap_posix_spawn),
        )
        for owner, name, wrap in targets:
            if hasattr(owner, name):
                wrapper = wrap(getattr(owner, name), traces)
                self._interceptors.replace_attribute(owner, name, wrapper)
        return traces

    def _is_instrumented(self, path: str) -> bool:
        try:
            status = UnpatchedOS.stat(path)
        except OSError, ValueError:
            return False
        if not (S_ISREG(status.st_mode) and status.st_mode & S_IXUSR):
            return False
        cache_key = path, status.st_mtime_ns
        if cache_key not in self._instrumentation_cache:
            from shortlist.languages.c.recording.elf import is_instrumented

            self._instrumentation_cache[cache_key] = is_instrumented(path)
        return self._instrumentation_cache[cache_key]

    def _pop_expected_launch(self, command: Sequence[Any]) -> Launch | None:
        """Return this thread's expected launch, if it has the same arguments as ``command``."""
        launch = self._expected_by_thread.pop(get_ident(), None)
        if launch and launch.command[1:] == list(map(os.fsdecode, command[1:])):
            return launch
        return None

    def _build_environment(
        self, requested: Mapping[Any, Any] | None, launch: Launch, traces: TraceDirectoryPool
    ) -> dict[str, str]:
        """Return ``requested``, or this process's environment, with the tracing variables."""
        variables = self._environ if requested is None else requested
        base = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
        return base | traces.make_tracing_variables(launch.trace_directory, base)

    def _wrap_fork_exec(
        self, fork_exec: Callable[..., int], traces: TraceDirectoryPool
    ) -> Callable[..., int]:
        def traced_fork_exec(*arguments: Any) -> int:
            launch = self._pop_expected_launch(arguments[0])
            if launch is None:
                return fork_exec(*arguments)
            entries = arguments[ENVIRONMENT_ARGUMENT_INDEX]
            requested = None if entries is None else dict(entry.split(b"=", 1) for entry in entries)
            traced_arguments = list(arguments)
            traced_arguments[ENVIRONMENT_ARGUMENT_INDEX] = [
                os.fsencode(f"{name}={value}")
                for name, value in self._build_environment(requested, launch, traces).items()
            ]
            launch.pid = fork_exec(*traced_arguments)
            return launch.pid

        return traced_fork_exec

    def _wrap_posix_spawn(
        self, spawn: Callable[..., None], traces: TraceDirectoryPool
    ) -> Callable[..., None]:
        def traced_posix_spawn(
            process: subprocess.Popen[bytes],
            command: Any,
            executable: Any,
            environment: Any,
            *other_arguments: Any,
        ) -> None:
            launch = self._pop_expected_launch(command)
            if launch:
                environment = self._build_environment(environment, launch, traces)
            spawn(process, command, executable, environment, *other_arguments)
            if launch:
                launch.pid = process.pid

        return traced_posix_spawn
