"""Decide whether one path has changed while tests ran."""

import os
import posixpath
import time
from collections import defaultdict
from collections.abc import Iterable
from stat import S_ISLNK

from shortlist.model import keys
from shortlist.system.unpatched_os import (
    DIRECTORY_PATH,
    FILE_PATH,
    LINK_ARROW,
    MISSING_PATH,
    PathState,
    read_link,
    read_path_state,
)
from shortlist.workspace.path_events import (
    MetadataChange,
    PathChange,
    PathEvent,
    PathObservation,
    find_change_time,
)
from shortlist.workspace.snapshot import DirectorySnapshot, list_names
from shortlist.workspace.tree import TIMESTAMP_RESOLUTION_NANOSECONDS, WorkingTree

# Adding an entry sets a directory's mtime and ctime to within this. A rename sets only the ctime.
RENAME_MARGIN_NANOSECONDS = 1_000_000


class PathChecker:
    """Compares the final state of absolute paths with the evidence since ``start_time_ns``."""

    def __init__(
        self,
        tree: WorkingTree,
        snapshot: DirectorySnapshot,
        events: Iterable[PathEvent],
        start_time_ns: int,
    ) -> None:
        self._tree = tree
        self._snapshot = snapshot
        self._start_time_ns = start_time_ns
        self._observations: dict[str, list[PathObservation]] = defaultdict(list)
        self._listings: dict[str, list[PathObservation]] = defaultdict(list)
        self._metadata_changes: dict[str, list[MetadataChange]] = defaultdict(list)
        self._change_times: dict[str, int] = {}
        self._replaced_directories: dict[str, bool] = {"": False}
        for event in events:
            match event:
                case PathChange(path, time_ns):
                    self._change_times[path] = min(time_ns, self._change_times.get(path, time_ns))
                case MetadataChange():
                    self._metadata_changes[event.path].append(event)
                case PathObservation(kind=keys.DIR):
                    self._listings[event.path].append(event)
                case PathObservation():
                    self._observations[event.path].append(event)

    def is_changed_by_tests(self, path: str, deadline_ns: int | None = None) -> bool:
        """Return True if a test changed ``path`` or an ancestor; by ``deadline_ns``, if given."""
        time_ns = find_change_time(self._change_times, path)
        return time_ns is not None and (deadline_ns is None or time_ns <= deadline_ns)

    def was_read(self, path: str) -> bool:
        """Return True if a recorder observed a read of the content of ``path``."""
        return any(each.kind == keys.FILE for each in self._observations.get(path, ()))

    def is_content_stable(self, path: str, is_absence_known: bool) -> bool:
        """Return True if tests can have read only the final content of ``path``.

        ``is_absence_known`` says that a missing ``path`` needs no evidence of having been missing.
        """
        state = description, _, change_time_ns = read_path_state(path)
        if description.startswith(DIRECTORY_PATH):
            return self.is_type_stable(path, is_absence_known)
        is_missing = description.startswith(MISSING_PATH)
        if self._is_recent(change_time_ns) and not self._has_same_content(path):
            return False
        if not self._agrees_with_evidence(path, state, compares_content=True):
            return False
        if self.was_read(path):
            return True
        if is_missing and self.is_changed_by_tests(path):
            return True
        if self._was_replaced(path if LINK_ARROW in description else posixpath.dirname(path)):
            return False
        if not is_missing or is_absence_known:
            return True
        target = os.path.realpath(path)
        if (existed := self._snapshot.contains_path(target)) is not None:
            return not existed
        while not os.path.exists(target):
            target = os.path.dirname(target)
        return not self._is_recent(read_path_state(target)[2])

    def is_type_stable(self, path: str, is_planned: bool) -> bool:
        """Return True if tests can have seen only the final type and link target of ``path``."""
        state = description, _, change_time_ns = read_path_state(path)
        if not self._agrees_with_evidence(path, state, compares_content=False):
            return False
        if path in self._observations or self.is_changed_by_tests(path):
            return True
        is_known = is_planned or self._snapshot.contains_path(path) is not None
        if LINK_ARROW in description:
            return not self._was_replaced(path)
        if is_known and self._observations:
            return True  # The test runner's own look-up, for which the snapshot is enough.
        if not is_known and description == FILE_PATH and self._is_recent(change_time_ns):
            return self._has_same_content(path)
        return not self._was_replaced(posixpath.dirname(path))

    def find_changed_names(self, directory: str, is_planned: bool) -> set[str] | None:
        """Return the entries of ``directory`` that tests may have seen otherwise. None is any."""
        names = list_names(directory)
        listings = self._listings.get(directory, ())
        initial_names = self._snapshot.names.get(directory)
        changed = set() if initial_names is None else names ^ initial_names
        # A recorded runner's own search has no observation, and must find generated test files.
        if listings or not self._observations:
            changed = {n for n in changed if not self.is_changed_by_tests(f"{directory}/{n}")}
        if not listings:
            is_output = not self._observations and self.is_changed_by_tests(directory)
            is_known = is_planned or is_output or initial_names is not None
            is_modified = not is_known and self._is_recent(read_path_state(directory)[2])
            is_stable = self.is_type_stable(directory, is_planned)
            return (
                changed
                if is_stable and not (is_modified or self._was_replaced(directory))
                else None
            )
        exists = os.path.isdir(directory)
        for listing in listings:
            deadline_ns = listing.test_end_time_ns
            if bool(listing.inode) != exists and not self._is_test_output(listing):
                return None
            for name in names ^ set(listing.description.split("/")[:-1]):
                # What a later test leaves behind is there when this one runs again.
                is_left = name in names
                if not self.is_changed_by_tests(
                    f"{directory}/{name}", deadline_ns if is_left else None
                ):
                    changed.add(name)
        return changed

    def _is_recent(self, time_ns: int) -> bool:
        return is_time_since(time_ns, self._start_time_ns)

    def _agrees_with_evidence(self, path: str, state: PathState, compares_content: bool) -> bool:
        """Return True if the observations of ``path`` and the snapshot agree with ``state``."""
        description, inode, _ = state
        for observation in self._observations.get(path, ()):
            is_read = compares_content and observation.kind == keys.FILE
            if observation.description == description and (
                observation.inode == inode or not is_read
            ):
                continue
            was_input = observation.inode and not self._is_recent(observation.change_time_ns)
            if (is_read and was_input) or not self._is_test_output(observation):
                return False
        existed = self._snapshot.contains_path(path)
        directory, _, name = path.rpartition("/")
        if existed is None and description == MISSING_PATH:
            existed = self._snapshot.contains_path(f"{os.path.realpath(directory)}/{name}")
        if existed is None and description == MISSING_PATH and directory in self._listings:
            existed = name in self._listings[directory][0].description.split("/")
        return existed in (None, description != MISSING_PATH) or self.is_changed_by_tests(path)

    def _is_test_output(self, observation: PathObservation) -> bool:
        """Return True if the tests' own changes explain a final state unlike ``observation``."""
        if observation.inode and self._is_recent(observation.change_time_ns):
            return observation.has_subprocess or self.is_changed_by_tests(observation.path)
        return self.is_changed_by_tests(observation.path, observation.test_end_time_ns)

    def _has_same_content(self, path: str) -> bool:
        """Return True if only the metadata of ``path`` was changed, and by a test."""
        return any(
            change.change_time_ns < self._start_time_ns
            and change.digest == self._tree.hash_path(path)
            for change in self._metadata_changes.get(path, ())
        )

    def _was_replaced(self, path: str) -> bool:
        """Return True if ``path`` or an ancestor was renamed into position, or is a new link."""
        path = path.rstrip("/")
        if path not in self._replaced_directories:
            self._replaced_directories[path] = False  # Ends a cycle of links.
            parent = path.rpartition("/")[0]
            is_replaced = self._was_replaced(parent) or self._was_entry_replaced(path, parent)
            self._replaced_directories[path] = is_replaced
        return self._replaced_directories[path]

    def _was_entry_replaced(self, path: str, parent: str) -> bool:
        try:
            status, parent_status = os.lstat(path), os.stat(parent or "/")
        except OSError, ValueError:
            return False
        is_recent = self._is_recent(status.st_ctime_ns) and not self.is_changed_by_tests(path)
        if S_ISLNK(status.st_mode):
            target = posixpath.join(os.path.realpath(parent or "/"), read_link(path))
            return is_recent or self._was_replaced(posixpath.normpath(target))
        if not is_recent:
            return False
        if self._snapshot.inodes.get(path, status.st_ino) != status.st_ino:
            return True
        return (
            status.st_ctime_ns - status.st_mtime_ns > RENAME_MARGIN_NANOSECONDS
            and self._is_recent(parent_status.st_mtime_ns)
            and path not in self._metadata_changes
        )


def is_time_since(time_ns: int, start_time_ns: int) -> bool:
    """Return True if the file time ``time_ns`` lies between ``start_time_ns`` and now."""
    return start_time_ns <= time_ns <= time.time_ns() + TIMESTAMP_RESOLUTION_NANOSECONDS
