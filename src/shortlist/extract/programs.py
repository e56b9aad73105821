"""Find and run the external programs of an extraction: interpreters, compilers and REPLs."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from shortlist.model.errors import ShortlistError
from shortlist.system.processes import ProcessResult, RunningProcess

STARTUP_SECONDS = 60  # Allowed for an interpreter, a compiler or a test framework to start.
_POLL_SECONDS = 0.05


def require_program(name: str, hint: str) -> str:
    """Return the path of the program ``name``, or raise an error that ends with ``hint``."""
    path = shutil.which(name)
    if path is None:
        raise ShortlistError(f"{name} is not on the PATH: {hint}")
    return path


def run_plan(
    command: Sequence[str],
    plan: Mapping[str, object],
    progress_path: Path,
    timeout: float,
    environment: Mapping[str, str] = {},
) -> ProcessResult:
    """Run ``command`` with the path of ``plan``, as JSON, for its last argument.

    The file ``plan`` and the directories ``work`` (the working directory) and ``tmp`` are created
    beside ``progress_path``. The ``timeout`` restarts whenever ``progress_path`` grows.
    """
    plan_path, working_directory, temporary_directory = (
        progress_path.with_name(name) for name in ("plan", "work", "tmp")
    )
    working_directory.mkdir(parents=True, exist_ok=True)
    temporary_directory.mkdir(exist_ok=True)
    plan_path.write_text(json.dumps(plan), encoding="utf-8")
    variables = {
        **os.environ,
        "TMPDIR": str(temporary_directory),
        "PWD": str(working_directory),
        **environment,
    }
    with RunningProcess([*command, str(plan_path)], working_directory, variables) as process:
        _wait_while_progressing(process, progress_path, timeout)
        process.kill_tree()
        return process.collect_result()


def _wait_while_progressing(process: RunningProcess, progress_path: Path, timeout: float) -> None:
    idle_seconds, last_size = 0.0, None
    while not process.wait_for_exit(_POLL_SECONDS):
        size = progress_path.stat().st_size if progress_path.exists() else None
        idle_seconds = idle_seconds + _POLL_SECONDS if size == last_size else 0.0
        last_size = size
        if idle_seconds >= timeout + (STARTUP_SECONDS if size is None else 0):
            return


def format_last_output(result: ProcessResult) -> str:
    """Return the last output line of ``result``, for an error message."""
    return result.format_output_tail() or "no output"


def run_in_terminal(command: Sequence[str], environment: Mapping[str, str] = {}) -> None:
    """Run the REPL ``command`` in this terminal, and let it handle SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, lambda number, frame: None)
    try:
        status = subprocess.run(command, env={**os.environ, **environment}).returncode
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if status:
        raise ShortlistError(f"the REPL exited with status {status}")
