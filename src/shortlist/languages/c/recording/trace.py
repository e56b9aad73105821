"""The trace file, in which the preloaded library (runtime.c) logs the processes of one test.

The file has a header, a region of text events, and a region of address pairs: a callee and its
caller. A path event is a lowercase letter and a path. A process event is a capital letter and
``pid number text``.
"""

import os
import shutil
import struct
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from shortlist.languages.c.recording.runtime import ensure_runtime_library

# runtime.c has the same values.
TRACE_VARIABLE = "SHORTLIST_NATIVE_TRACE"
HEADER = struct.Struct("4Q")
REGION_BYTES = 32 << 20
OFFSET_BITS = 36

TRACE_FILE_NAME = "trace"


class PathEvent:
    """The letters of the path events."""

    READ = "r"
    WRITE = "w"  # Created, truncated, replaced or deleted.
    APPEND = "a"
    MAKE_DIRECTORY = "m"
    MAKE_SYMLINK = "k"
    LIST = "d"
    WALK = "g"  # By glob, ftw or nftw.
    EXECUTE = "x"
    ACCESS = "s"  # Checked for existence.
    STAT = "t"  # Its size and times were read.
    RESOLVE = "l"  # Loaded as a module or entered as a directory: only its symlinks are inputs.


class ProcessEvent:
    """The letters of the process events."""

    START = "S"
    FORK = "F"  # The number is the parent's pid.
    SPAWN = "P"  # The number is the child's pid, or 0 if the child cannot be traced.
    MODULE = "M"  # The number is the module id, and the text is its path.
    MODULE_SCAN = "L"
    GETENV = "V"  # The number is the id of the calling module, and the text is the name.
    EXEC = "X"
    EXEC_FAILURE = "C"
    EXIT = "E"
    IMMEDIATE_EXIT = "Q"  # By _exit, which skips the exit handlers.


@dataclass
class ProcessImage:
    """One executable in one process."""

    pid: int
    module_paths: set[str] = field(default_factory=set)
    executable: str = ""
    end_event: str = ""  # EXIT, IMMEDIATE_EXIT or EXEC. Empty if it was killed or is still running.


@dataclass
class Trace:
    images: list[ProcessImage] = field(default_factory=list)
    module_paths: dict[int, str] = field(default_factory=dict)  # By module id.
    path_events: list[tuple[str, str]] = field(default_factory=list)  # Letter and path, in order.
    variable_reads: set[tuple[int, str]] = field(default_factory=set)  # Module id and name.
    calls: bytes = b""
    has_untraced_process: bool = False  # A process ran without the library.
    has_lost_events: bool = False


class TraceDirectoryPool:
    """Temporary directories, each for the trace file and gcov counts of one process tree."""

    def __init__(self) -> None:
        """Raise ``ShortlistError`` if the runtime library is not available on this machine."""
        self._temporary_directory = tempfile.TemporaryDirectory(
            prefix="shortlist-", ignore_cleanup_errors=True
        )
        self._directory_numbers = count()
        self._free_directories: list[str] = []
        self.root = self._temporary_directory.name
        try:
            self.library_path = ensure_runtime_library(self.root)
        except BaseException:
            self.close()
            raise

    def acquire_directory(self) -> str:
        """Return a directory that contains an empty trace file."""
        if self._free_directories:
            directory = self._free_directories.pop()
        else:
            directory = os.path.join(self.root, str(next(self._directory_numbers)))
        with suppress(FileExistsError):
            os.mkdir(directory)
        with open(os.path.join(directory, TRACE_FILE_NAME), "wb") as file:
            file.truncate(HEADER.size + 2 * REGION_BYTES)  # The file is sparse.
        return directory

    def make_tracing_variables(self, directory: str, base: Mapping[str, str]) -> dict[str, str]:
        """Return the variables to add to ``base`` so that a process is traced in ``directory``."""
        other_libraries = [
            path
            for path in base.get("LD_PRELOAD", "").replace(":", " ").split()
            if path != self.library_path
        ]
        asan_options = filter(None, [base.get("ASAN_OPTIONS"), "verify_asan_link_order=0"])
        return {
            TRACE_VARIABLE: os.path.join(directory, TRACE_FILE_NAME),
            "LD_PRELOAD": ":".join([*other_libraries, self.library_path]),
            "GCOV_PREFIX": directory,
            "GCOV_PREFIX_STRIP": "0",
            "ASAN_OPTIONS": ":".join(asan_options),
        }

    def release_directory(self, directory: str, is_reusable: bool) -> None:
        """Delete ``directory``, or keep it for the next trace if ``is_reusable``.

        Reuse saves creating gcov's subdirectories again. No counts file may remain in them.
        """
        if is_reusable:
            os.unlink(os.path.join(directory, TRACE_FILE_NAME))
            self._free_directories.append(directory)
        else:
            shutil.rmtree(directory, ignore_errors=True)

    def close(self) -> None:
        """Delete all directories."""
        self._temporary_directory.cleanup()


def read_trace(directory: str, root_pid: int | None = None) -> Trace:
    """Parse the trace file in ``directory``. ``root_pid`` is the started process, if known."""
    try:
        with open(os.path.join(directory, TRACE_FILE_NAME), "rb", buffering=0) as file:
            text_size, address_count, has_lost_events, _ = HEADER.unpack(file.read(HEADER.size))
            text = file.read(min(text_size, REGION_BYTES))
            calls_size = min(address_count * 8, REGION_BYTES)
            calls = os.pread(file.fileno(), calls_size, HEADER.size + REGION_BYTES)
        trace = Trace(calls=calls, has_lost_events=bool(has_lost_events))
        _apply_events(trace, os.fsdecode(text).split("\0"), {root_pid} if root_pid else set())
    except OSError, ValueError, struct.error:
        return Trace(has_lost_events=True)
    return trace


def _apply_events(trace: Trace, events: list[str], expected_pids: set[int]) -> None:
    current_images: dict[int, ProcessImage] = {}
    started_pids: set[int] = set()
    for event in filter(None, events):
        kind = event[0]
        if kind.islower():
            trace.path_events.append((kind, event[1:]))
            continue
        pid_field, number_field, text = event[1:].split(" ", 2)
        pid, number = int(pid_field), int(number_field)
        # A child of vfork logs no FORK event, because it runs in its parent's memory.
        if kind in (ProcessEvent.START, ProcessEvent.FORK) or pid not in current_images:
            if kind == ProcessEvent.FORK and (parent := current_images.get(number)):
                current_images[pid] = ProcessImage(pid, set(parent.module_paths), parent.executable)
            else:
                current_images[pid] = ProcessImage(pid)
            trace.images.append(current_images[pid])
        image = current_images[pid]
        match kind:
            case ProcessEvent.MODULE:
                image.module_paths.add(text)
                image.executable = image.executable or text
                if number not in trace.module_paths:
                    trace.module_paths[number] = text
                    trace.path_events.append((PathEvent.RESOLVE, text))
                elif trace.module_paths[number] != text:  # Two paths have the same hash.
                    trace.has_lost_events = True
            case ProcessEvent.GETENV:
                trace.variable_reads.add((number, text))
            case ProcessEvent.START:
                started_pids.add(pid)
            case ProcessEvent.SPAWN:
                expected_pids.add(number)
            case ProcessEvent.EXIT | ProcessEvent.IMMEDIATE_EXIT | ProcessEvent.EXEC:
                if image.end_event != ProcessEvent.EXIT:
                    image.end_event = kind
            case ProcessEvent.EXEC_FAILURE:
                if image.end_event != ProcessEvent.EXIT:
                    image.end_event = ""
    trace.has_untraced_process = (
        not started_pids
        or bool(expected_pids - started_pids)
        or any(image.end_event == ProcessEvent.EXEC for image in current_images.values())
    )
