"""The names in the project's directories just before tests run."""

import os
from collections import deque
from collections.abc import Iterator

from shortlist.system.unpatched_os import read_path_state
from shortlist.workspace.exclusions import is_excluded_path


class DirectorySnapshot:
    """Shows what was added or removed. A file's own ctime shows an edit. Paths are absolute."""

    def __init__(self) -> None:
        self.names: dict[str, set[str]] = {}  # By directory.
        self.inodes: dict[str, int] = {}  # By directory.

    def scan_tree(self, root: str, max_entry_count: int) -> None:
        """Add the directories under ``root``, breadth first, up to ``max_entry_count`` entries."""
        pending = deque([root])
        while pending and max_entry_count > 0:
            directory = pending.popleft()
            try:
                with os.scandir(directory) as iterator:
                    entries = list(iterator)
            except OSError:
                continue
            max_entry_count -= len(entries)
            self.names[directory] = {entry.name for entry in entries}
            self.inodes[directory] = read_path_state(directory)[1]
            if directory == root or "pyvenv.cfg" not in self.names[directory]:
                pending.extend(
                    f"{directory}/{entry.name}"
                    for entry in entries
                    if entry.is_dir(follow_symlinks=False)
                    and entry.name != "node_modules"
                    and not is_excluded_path(entry.name)
                )

    def contains_path(self, path: str) -> bool | None:
        """Return whether ``path`` existed, or None if its directory was not scanned."""
        directory, _, name = path.rpartition("/")
        if directory in self.names:
            return name in self.names[directory]
        return False if directory and self.contains_path(directory) is False else None

    def iter_differences(self) -> Iterator[str]:
        """Yield each path that was added to a scanned directory, or removed from one."""
        for directory, names in self.names.items():
            for name in names ^ list_names(directory):
                if not is_excluded_path(name):
                    yield f"{directory}/{name}"


def list_names(directory: str) -> set[str]:
    """Return the names in ``directory``, or none if it cannot be listed."""
    try:
        return set(os.listdir(directory))
    except OSError, ValueError:
        return set()
