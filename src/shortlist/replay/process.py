"""Run workers and shell commands in the copy of the project."""

import json
import os
import select
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from shortlist.replay.project_copy import ReplayCopy
from shortlist.system.processes import ProcessResult, RunningProcess, run_process

POLL_INTERVAL_SECONDS = 0.25
MAX_OUTPUT_BYTES = 4000

# Takes an event, and returns the timeout in seconds for the next one.
type EventHandler = Callable[[list[Any]], float | None]


def run_shell_command(copy: ReplayCopy, command: str, timeout: float | None) -> ProcessResult:
    """Run ``command`` in the root of ``copy`` for at most ``timeout`` seconds."""
    return run_process(["sh", "-c", command], copy.root, copy.environment, timeout)


def run_worker(
    copy: ReplayCopy,
    directory: Path,
    job: Mapping[str, Any],
    handle_event: EventHandler,
    timeout: float | None,
) -> ProcessResult:
    """Run ``job`` in a worker process in ``directory``, and pass its events to ``handle_event``.

    ``timeout`` applies to the first event. After any timeout, the process tree is killed.
    """
    job_path = copy.temporary_directory / "job.json"
    job_path.write_text(json.dumps(job), encoding="utf-8")
    read_descriptor, write_descriptor = os.pipe()
    command = [
        sys.executable,
        "-m",
        "shortlist.replay.worker",
        str(job_path),
        str(write_descriptor),
    ]
    with open(read_descriptor, "rb", buffering=0) as events:
        try:
            process = RunningProcess(command, directory, copy.environment, [write_descriptor])
        finally:
            os.close(write_descriptor)
        with process:
            _dispatch_events(process, events.fileno(), handle_event, timeout)
            process.kill_tree()
            return process.collect_result(MAX_OUTPUT_BYTES)


def describe_exit(result: ProcessResult) -> str:
    """Return how the process with ``result`` ended, for an error message."""
    if result.status is None:
        return "it timed out"
    return result.format_output_tail(3)[-MAX_OUTPUT_BYTES:] or f"exit status {result.status}"


def _dispatch_events(
    process: RunningProcess, descriptor: int, handle_event: EventHandler, timeout: float | None
) -> None:
    """Read one JSON list per line from ``descriptor``, until ``process`` exits or times out."""
    last_event_time, partial_line = time.monotonic(), b""
    while timeout is None or time.monotonic() - last_event_time < timeout:
        # Polled, because a forked descendant may keep the pipe open after the exit.
        has_exited = process.wait_for_exit(0)
        if not select.select([descriptor], [], [], 0 if has_exited else POLL_INTERVAL_SECONDS)[0]:
            if has_exited:
                return
        elif chunk := os.read(descriptor, 1 << 20):
            *lines, partial_line = (partial_line + chunk).split(b"\n")
            for line in lines:
                last_event_time = time.monotonic()
                timeout = handle_event(json.loads(line))
        elif process.wait_for_exit(POLL_INTERVAL_SECONDS):  # The pipe is closed.
            return
