"""The events of a child process, written to a mapped file, which outlives a kill or a hard exit.

Each entry is a number, a space and a text, and ends with a zero byte. The text is a key with a line
number, or starts with one of the prefixes below.
"""

import mmap
from types import CodeType, FrameType

from shortlist.languages.python.recording.lookups import LookupObserver
from shortlist.languages.python.recording.observer import Observer
from shortlist.model import keys
from shortlist.system.unpatched_os import PathState, UnpatchedOS

# Also separates the log directory from the project's root in ``CHILD_RECORDING_VARIABLE``.
FIELD_SEPARATOR = "\x1f"
STARTED_PREFIX = "started:"  # The process's own command.
LAUNCH_PREFIX = "launch:"  # The directory and the command of a process that it started.
INCOMPLETE_PREFIX = "incomplete:"
PATH_STATE_PREFIX = "state:"  # The kind, inode, ctime, path and description.
PATH_CHANGE_PREFIX = "change:"
# Its one byte is set when a log is added, which saves the parent a directory listing per test.
NEW_LOG_FLAG_FILE = "new-log"
CAPACITY_BYTES = 1 << 24  # The file is sparse.
RESERVED_BYTES = 100  # For the entry that reports a full log.


class ChildLog(Observer):
    """The log, in ``directory``, of the process that runs ``command``."""

    def __init__(self, directory: str, command: list[str]) -> None:
        self.lookups: LookupObserver | None = None
        self._directory = directory
        self._written_subjects: set[str] = set()
        self._module_keys: dict[str, str] = {}  # By a code object's file name.
        self._open_file()
        self.write_entry(STARTED_PREFIX + FIELD_SEPARATOR.join(command))

    def reopen_after_fork(self) -> None:
        """Start a new log, so that the forked process does not overwrite its parent's."""
        if self.lookups:
            self.lookups.restart_sites()
        try:
            self._open_file()
        except OSError:
            self._map = mmap.mmap(-1, CAPACITY_BYTES)  # The run is over, and its directory gone.

    def _open_file(self) -> None:
        self._entries: set[tuple[str, int]] = set()
        path = f"{self._directory}/{UnpatchedOS.getpid()}-{UnpatchedOS.monotonic_ns()}"
        with UnpatchedOS.file(path, "x+") as file:
            file.truncate(CAPACITY_BYTES)
            self._map = mmap.mmap(file.fileno(), CAPACITY_BYTES)
        with UnpatchedOS.file(f"{self._directory}/{NEW_LOG_FLAG_FILE}", "r+") as flag_file:
            flag_file.write(b"\1")

    def write_entry(self, text: str, number: int = 0) -> None:
        """Append the entry of ``number`` and ``text``, unless the log has it already."""
        if (text, number) not in self._entries:
            self._entries.add((text, number))
            entry = UnpatchedOS.fsencode(f"{number} {text}\0")
            if self._map.tell() + len(entry) < CAPACITY_BYTES - RESERVED_BYTES:
                self._map.write(entry)
            elif (INCOMPLETE_PREFIX, 0) not in self._entries:
                self._entries.add((INCOMPLETE_PREFIX, 0))
                self._map.write(f"0 {INCOMPLETE_PREFIX}\0".encode())

    def add_code(self, code: CodeType, key: str, frame: FrameType) -> None:
        if self.lookups:
            self.lookups.instrument_code(code)

    def enter_top_level(self, path: str, frame: FrameType) -> None:
        self._module_keys[frame.f_code.co_filename] = keys.CODE + path
        self.write_entry(keys.CODE + path)
        self.write_entry(keys.LOADED + path)

    def record_top_level_line(self, frame: FrameType, line: int) -> None:
        if key := self._module_keys.get(frame.f_code.co_filename):
            self.write_entry(key, line)

    def record_read(self, key: str, frame: FrameType | None) -> None:
        if key.partition(":")[2] not in self._written_subjects:
            self.write_entry(key)

    def record_lookup(self, lookup_keys: frozenset[str], frame: FrameType) -> None:
        for key in lookup_keys:
            self.write_entry(key)

    def record_environment_walk(self, frame: FrameType) -> None:
        self.write_entry(keys.ENVIRONMENT_WALK)

    def record_shared_read(self, key: str) -> None:
        self.record_read(key, None)

    def record_write(self, subject: str) -> None:
        self._written_subjects.add(subject)

    def record_path_state(self, kind: str, path: str, state: PathState) -> None:
        description, inode, change_time_ns = state
        fields = (kind, str(inode), str(change_time_ns), path, description)
        self.write_entry(PATH_STATE_PREFIX + FIELD_SEPARATOR.join(fields))

    def record_path_change(self, path: str) -> None:
        self.write_entry(PATH_CHANGE_PREFIX + path)

    def record_launch(self, command: list[str], directory: str) -> None:
        # The number keeps a repeated command from being dropped as a duplicate.
        text = LAUNCH_PREFIX + FIELD_SEPARATOR.join([directory, *command])
        self.write_entry(text, len(self._entries))

    def mark_incomplete(self, reason: str) -> None:
        self.write_entry(INCOMPLETE_PREFIX + reason)


def read_log(path: str) -> list[tuple[int, str]]:
    """Return the number and the text of each entry in the log at ``path``."""
    content = b""
    with UnpatchedOS.file(path) as file:
        while not content.endswith(b"\0\0") and (chunk := file.read(1 << 16)):
            content += chunk
    entries = filter(None, UnpatchedOS.fsdecode(content.rstrip(b"\0")).split("\0"))
    split_entries = (entry.partition(" ") for entry in entries)
    return [(int(number), text) for number, _, text in split_entries]


def parse_path_state(text: str) -> tuple[str, str, PathState]:
    """Return the arguments of ``record_path_state`` from the ``text`` of its entry."""
    fields = text.removeprefix(PATH_STATE_PREFIX).split(FIELD_SEPARATOR, 4)
    kind, inode, change_time_ns, path, description = fields
    return kind, path, (description, int(inode), int(change_time_ns))
