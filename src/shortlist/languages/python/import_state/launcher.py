"""Take snapshots in parallel probe processes, or read them from the checkout's cache."""

import marshal
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from shortlist.languages.python.import_state.snapshot import (
    ProbeRequest,
    Snapshot,
    decode_snapshot,
)
from shortlist.model import keys
from shortlist.system.diagnostics import is_debugging, logger
from shortlist.system.processes import ProcessResult, RunningProcess
from shortlist.workspace.tree import WorkingTree

CACHE_SLOT_COUNT = 16  # A snapshot takes megabytes, so new ones replace old ones.
# The limit is on CPU time, so that load changes no selection. This bounds an import that waits.
WALL_CLOCK_MULTIPLIER = 4


class SnapshotSide(NamedTuple):
    request: ProbeRequest
    cache_key: str  # A digest of the request, and of the recorded source files.
    input_keys: list[str]  # Other inputs that importing may read.


def take_snapshots(
    tree: WorkingTree, sides: Sequence[SnapshotSide], cpu_limit_seconds: float
) -> tuple[list[Snapshot], float]:
    """Return a snapshot for each of ``sides``, and the CPU seconds of the slowest probe.

    Raise ``TimeoutError`` if a probe exceeds ``cpu_limit_seconds``.
    """
    snapshots, cpu_seconds = [], 0.0
    cached_snapshots = [_read_cached_snapshot(tree, side) for side in sides]
    with ExitStack() as stack:
        probes = {}
        for index, side in enumerate(sides):
            if cached_snapshots[index] is None:
                directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="shortlist-"))
                request = side.request._replace(cpu_limit_seconds=cpu_limit_seconds)
                process = stack.enter_context(_start_probe(tree, request, directory))
                probes[index] = process, directory
        for index, (side, snapshot) in enumerate(zip(sides, cached_snapshots, strict=True)):
            if snapshot is None:
                process, directory = probes[index]
                result = _wait_for_probe(process, cpu_limit_seconds)
                cpu_seconds = max(cpu_seconds, result.cpu_seconds)
                snapshot = _receive_snapshot(tree, side, result, directory)
            snapshots.append(snapshot)
    return snapshots, cpu_seconds


def _wait_for_probe(process: RunningProcess, cpu_limit_seconds: float) -> ProcessResult:
    end_time = process.start_time + cpu_limit_seconds * WALL_CLOCK_MULTIPLIER
    process.wait_for_exit(max(end_time - time.perf_counter(), 0.01))
    process.kill_tree()
    result = process.collect_result()
    if result.status in (None, -signal.SIGPROF):
        raise TimeoutError
    return result


def _receive_snapshot(
    tree: WorkingTree, side: SnapshotSide, result: ProcessResult, directory: str
) -> Snapshot:
    if not Path(directory, "snapshot").exists():
        return Snapshot([], error=f"the import ends the process with status {result.status}")
    fields = marshal.loads(Path(directory, "snapshot").read_bytes())
    snapshot = _validate_files(tree, decode_snapshot(fields))
    if not snapshot.error:
        input_digests = {key: tree.get_digest(key) for key in side.input_keys}
        tree.cache.write_value(_get_cache_name(side), (side.cache_key, input_digests, fields))
    elif is_debugging() and b"INTERNALERROR" in result.output:
        logger.info("the import probe failed: %s", result.output_text)
    return snapshot


def _start_probe(tree: WorkingTree, request: ProbeRequest, directory: str) -> RunningProcess:
    Path(directory, "request").write_bytes(marshal.dumps(tuple(request)))
    environment = {"PYTHONHASHSEED": "0", **tree.environ, "TMPDIR": directory}
    working_directory = Path.cwd() if Path.cwd().is_relative_to(tree.root) else tree.root
    flags = ["-" + "O" * sys.flags.optimize] if sys.flags.optimize else []
    command = [sys.executable, *flags, "-m", f"{__package__}.probe", directory]
    return RunningProcess(command, working_directory, environment)


def _read_cached_snapshot(tree: WorkingTree, side: SnapshotSide) -> Snapshot | None:
    cache_key, input_digests, fields = tree.cache.read_value(_get_cache_name(side)) or ("", {}, ())
    if cache_key != side.cache_key or any(
        tree.get_digest(k) != d for k, d in input_digests.items()
    ):
        return None
    snapshot = decode_snapshot(fields)
    for path in side.request.sources:  # The cache key covers these.
        snapshot.file_digests.pop(path, None)
    return None if _validate_files(tree, snapshot).error else snapshot


def _validate_files(tree: WorkingTree, snapshot: Snapshot) -> Snapshot:
    """Return ``snapshot``, or an error if the probe read other content than ``tree`` has."""
    for path, digest in snapshot.file_digests.items():
        if tree.get_digest(keys.FILE + path) not in (digest, None):
            return Snapshot([], error=f"{path} differs from the checkout")
    return snapshot


def get_probe_version() -> str:
    """Return a text that changes with the probe's code, and so with the meaning of a digest."""
    return str(sorted(path.stat().st_mtime_ns for path in Path(__file__).parent.glob("*.py")))


def _get_cache_name(side: SnapshotSide) -> str:
    return f"import-snapshot-{int(side.cache_key, 16) % CACHE_SLOT_COUNT}"
