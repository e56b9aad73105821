"""Which of a project's files are committed, and which may hold secrets."""

import os
from collections.abc import Collection
from typing import NamedTuple

from shortlist.impact.language import is_source_code
from shortlist.workspace import secret_detection, sharing
from shortlist.workspace.tree import WorkingTree

# Files here belong to the system's packages, which every machine of a team has alike.
SYSTEM_DIRECTORIES = ("/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/nix/store/")
SYSTEM_FILES = ("/etc/mime.types", "/etc/localtime", "/etc/timezone", "/etc/os-release")


class FileStatus(NamedTuple):
    is_committed: bool = False
    is_ignored: bool = False  # Also if it is outside the project, or git cannot tell.
    may_hold_secret: bool = False  # Never for committed content.
    secrets: tuple[str, ...] = ()  # Those that were recognized.

    @property
    def is_quotable(self) -> bool:
        """Whether its text may go into the checkout's own store, or into a report."""
        return not (self.is_ignored or self.may_hold_secret)


class FileClassifier:
    """Reads each file, and asks git about it, once."""

    def __init__(self, tree: WorkingTree) -> None:
        self._tree = tree
        self._statuses: dict[str, FileStatus] = {}

    def classify_files(self, paths: Collection[str]) -> dict[str, FileStatus]:
        """Return the status of the current content of each of ``paths``."""
        root, uncommitted = self._tree.project.root, {}
        new_paths = [path for path in paths if path not in self._statuses]
        blob_ids = sharing.read_committed_ids(root, new_paths)
        for path in new_paths:
            content = self._read_content(path)
            if content is not None and sharing.is_committed(content, blob_ids.get(path)):
                self._statuses[path] = FileStatus(is_committed=True)
            else:
                uncommitted[path] = content or b""
        unignored_paths = set(sharing.filter_unignored(root, uncommitted))
        for path, content in uncommitted.items():
            is_ignored, is_source = path not in unignored_paths, is_source_code(path)
            if secret_detection.may_hold_secret(path, content, is_source, is_ignored):
                content = sharing.read_uncommitted_lines(root, content, blob_ids.get(path))
                self._statuses[path] = FileStatus(
                    is_ignored=is_ignored,
                    may_hold_secret=secret_detection.may_hold_secret(
                        path, content, is_source, is_ignored
                    ),
                    secrets=tuple(secret_detection.list_file_secrets(content, is_source)),
                )
            else:
                self._statuses[path] = FileStatus(is_ignored=is_ignored)
        return {path: self._statuses[path] for path in paths}

    def _read_content(self, path: str) -> bytes | None:
        """Return None where there is nothing to scan. A large file is no place for a password."""
        absolute_path = os.path.join(self._tree.root, path)
        if path.startswith(SYSTEM_DIRECTORIES) or path in SYSTEM_FILES:
            return None
        if not os.path.isfile(absolute_path):
            return None
        is_large = os.path.getsize(absolute_path) > secret_detection.MAX_SCANNED_BYTES
        return None if is_large and not is_source_code(path) else self._tree.read_file(path)
