"""Run a child process in its own session, with captured output and a timeout."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

lazy import psutil

DEFAULT_OUTPUT_BYTES = 1 << 20


class ProcessResult(NamedTuple):
    """How a process ended."""

    status: int | None  # None after a timeout; the negated signal number after a signal.
    seconds: float
    cpu_seconds: float
    output: bytes  # The end of standard output and standard error, interleaved.

    @property
    def output_text(self) -> str:
        return self.output.decode(errors="replace")

    def format_output_tail(self, line_count: int = 1) -> str:
        """Return the last ``line_count`` non-empty output lines, joined for an error message."""
        lines = (line.strip("=!_ \t") for line in self.output_text.splitlines())
        return " ".join([line for line in lines if line][-line_count:])


class RunningProcess:
    """A started process. Leaving the ``with`` block kills it and its descendants."""

    def __init__(
        self,
        command: Sequence[str],
        directory: str | Path,
        environment: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        on_exit: Callable[[], object] | None = None,
    ) -> None:
        """Start ``command`` in ``directory``. Another thread calls ``on_exit`` when it exits."""
        # A file, because a server that the process leaves behind would hold a pipe open.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.start_time = time.perf_counter()
        try:
            self._process = subprocess.Popen(
                command,
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        except BaseException:
            self._output.close()
            raise
        self.pid = self._process.pid
        self._end_time = self.start_time
        self._was_killed = False
        self._exited = threading.Event()
        threading.Thread(target=self._watch_exit, args=(on_exit,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._process.returncode is None:
            self.kill_tree()
            self.collect_result(0)

    def wait_for_exit(self, timeout: float | None = None) -> bool:
        """Return True if the process exits within ``timeout`` seconds."""
        return self._exited.wait(timeout and min(timeout, threading.TIMEOUT_MAX))

    def kill_tree(self) -> None:
        """Kill the process, its process group, and descendants that have left the group."""
        pids = [self.pid]
        if not self._exited.is_set():
            self._was_killed = True
            with suppress(psutil.Error):
                pids += [child.pid for child in psutil.Process(self.pid).children(recursive=True)]
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)

    def collect_result(self, max_output_bytes: int = DEFAULT_OUTPUT_BYTES) -> ProcessResult:
        """Wait for the exit, and return the result with the last ``max_output_bytes`` of output.

        Descendants keep running, unless ``kill_tree`` was called first.
        """
        self._exited.wait()
        _, wait_status, usage = os.wait4(self.pid, 0)
        status = self._process.returncode = os.waitstatus_to_exitcode(wait_status)
        with self._output as file:
            file.seek(max(file.seek(0, os.SEEK_END) - max_output_bytes, 0))
            output = file.read(max_output_bytes)
        return ProcessResult(
            None if self._was_killed else status,
            self._end_time - self.start_time,
            usage.ru_utime + usage.ru_stime,
            output,
        )

    def _watch_exit(self, on_exit: Callable[[], object] | None) -> None:
        # WNOWAIT leaves the process unreaped, so that its id cannot pass to another before a kill.
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        self._end_time = time.perf_counter()
        self._exited.set()
        if on_exit:
            on_exit()


def run_process(
    command: Sequence[str],
    directory: str | Path,
    environment: Mapping[str, str],
    timeout: float | None = None,
) -> ProcessResult:
    """Run ``command`` for at most ``timeout`` seconds, then kill whatever it left running."""
    with RunningProcess(command, directory, environment) as process:
        process.wait_for_exit(timeout)
        process.kill_tree()
        return process.collect_result()
