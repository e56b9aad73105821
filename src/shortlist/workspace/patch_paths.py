"""Convert the paths in a patch to paths from the project root."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shortlist.model.errors import ShortlistError
from shortlist.workspace.patch_parser import FileDiff


class _PathMapping(NamedTuple):
    """The equivalent of the options ``--directory`` and ``-p`` of ``git apply``."""

    directory: str
    strip_count: int

    def map_path(self, path: str | None) -> str | None:
        if not path:
            return path
        stripped_path = path.split("/", self.strip_count)[-1]
        return posixpath.normpath(posixpath.join(self.directory, stripped_path))


def resolve_patch_paths(
    commits: Sequence[Sequence[FileDiff]], root: Path, source: str
) -> list[list[FileDiff]]:
    """Return ``commits`` with paths from ``root``. ``source`` names the patch in errors."""
    mapping = _infer_mapping([diff for commit in commits for diff in commit], root)
    return [[_map_file_diff(diff, mapping, root, source) for diff in commit] for commit in commits]


def _infer_mapping(diffs: Sequence[FileDiff], root: Path) -> _PathMapping:
    """Return the mapping under which the most files of ``diffs`` exist in ``root``."""
    working_directory = Path.cwd().resolve()
    directories = [""]
    if root in working_directory.parents:
        directories.append(working_directory.relative_to(root).as_posix())
    paths = [path for diff in diffs for path in (diff.old_path, diff.new_path) if path]
    has_prefixes = all(diff.old_path != diff.new_path for diff in diffs) and (
        any(diff.old_path and diff.new_path for diff in diffs)
        or any(re.match(r"[a-z]/", path) for path in paths)
    )
    # In order of preference, which decides ties.
    strip_counts = [1, 0] if has_prefixes else [0, 1]
    strip_counts += range(2, max(path.count("/") for path in paths) + 1)

    def count_existing_files(mapping: _PathMapping) -> int:
        def is_existing(path: str | None) -> bool:
            mapped = mapping.map_path(path)
            return bool(mapped and not os.path.isabs(mapped) and os.path.lexists(root / mapped))

        return sum(
            is_existing(diff.old_path) or is_existing(diff.new_path)
            for diff in diffs
            if diff.old_path
        )

    mappings = (
        _PathMapping(directory, count) for count in strip_counts for directory in directories
    )
    return max(mappings, key=count_existing_files)


def _map_file_diff(diff: FileDiff, mapping: _PathMapping, root: Path, source: str) -> FileDiff:
    old_path, new_path = mapping.map_path(diff.old_path), mapping.map_path(diff.new_path)
    # Two names for one file, as in: diff -u fee.py.orig fee.py
    if old_path and new_path and not diff.is_rename_or_copy:
        candidates = [new_path, old_path]
        existing_paths = [
            path for path in candidates if _is_project_path(path) and os.path.lexists(root / path)
        ]
        old_path = new_path = min(
            existing_paths or candidates, key=lambda path: (not _is_project_path(path), len(path))
        )
    for path in (old_path, new_path):
        if path and not _is_project_path(path):
            raise ShortlistError(
                f"{source} changes {path}, which isn't in the project: "
                "create the patch from the project's root"
            )
    return replace(diff, old_path=old_path, new_path=new_path)


def _is_project_path(path: str) -> bool:
    if os.path.isabs(path) or "\0" in path:
        return False
    return {"..", ".", ".git"}.isdisjoint(path.lower().split("/"))
