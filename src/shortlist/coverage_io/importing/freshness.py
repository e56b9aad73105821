"""Find the inputs that changed after a report was made.

A file is dated by its status change time, which no tool can preserve. A checkout that is newer than
the report has only new files, so there, and with ``--at``, a committed file is dated by its commit.
"""

import os
import posixpath
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from shortlist.coverage_io.formats.timestamps import MILLISECOND_NS, SECOND_NS
from shortlist.coverage_io.importing.dependencies import has_inlined_constant
from shortlist.coverage_io.inputs import SETTINGS_FILE, list_possible_inputs
from shortlist.impact.language import is_parsed_source
from shortlist.model import keys
from shortlist.system.git import GitError, list_git_files, run_git, split_null_terminated
from shortlist.workspace.exclusions import is_excluded_path
from shortlist.workspace.revisions import load_revision
from shortlist.workspace.tree import WorkingTree

# How much older than its directory an entry may be, and still explain the directory's change.
# A tool's by-product gets more, since the tool may remove its temporary files after writing it.
ENTRY_TOLERANCE_NS = 10 * MILLISECOND_NS
BY_PRODUCT_TOLERANCE_NS = 500 * MILLISECOND_NS


class InputChange(NamedTuple):
    time_ns: int
    description: str  # A path, or a phrase that names a directory.


_NO_CHANGE = InputChange(0, "")


class FreshnessChecker:
    def __init__(
        self,
        tree: WorkingTree,
        commit: str | None,
        report_times_ns: dict[Path, int],
        mentioned_paths: Collection[str],
    ) -> None:
        """Check the reports in ``report_times_ns`` against ``tree``, which is at ``commit`` if set.

        ``mentioned_paths`` are the files for which the reports list lines.
        """
        self._tree = tree
        self._root = tree.project.root
        self._commit = commit
        self._mentioned_paths = mentioned_paths
        self._oldest_report_time_ns = min(report_times_ns.values(), default=0)
        self._report_paths = {
            Path(os.path.relpath(file.resolve(), self._root)).as_posix() for file in report_times_ns
        }
        # Writing or moving a report changes its directory, and that is no deletion.
        self._last_report_write_ns = max(
            (file.stat().st_ctime_ns for file in report_times_ns), default=0
        )
        self._recorded_deletion = _NO_CHANGE
        self._get_global_change = cache(self._find_global_change)
        self._get_key_change = cache(self._find_key_change)

    def add_deleted_paths(self, paths: Iterable[str]) -> None:
        """Note ``paths``, which earlier records used, and which git may never have known."""
        for path in paths:
            time_ns = self._get_disk_time(path)
            if time_ns > self._last_report_write_ns:
                self._recorded_deletion = max(self._recorded_deletion, InputChange(time_ns, path))

    def find_newer_input(self, report_time_ns: int, dependencies: Iterable[str]) -> str | None:
        """Return an input that changed after ``report_time_ns`` and can affect a test, if any.

        ``dependencies`` are the keys of the test, or of one of its scopes.
        """
        uses_commits = self._commit is not None or report_time_ns < self._checkout_time_ns
        latest = self._get_global_change(uses_commits)
        if not uses_commits:
            latest = max(latest, self._recorded_deletion)
        if latest.time_ns <= report_time_ns:
            changes = (self._get_key_change(key, uses_commits) for key in dependencies)
            latest = max(changes, default=_NO_CHANGE)
        return latest.description if latest.time_ns > report_time_ns else None

    def _find_global_change(self, uses_commits: bool) -> InputChange:
        """Return the latest change that can affect every test.

        In a parsed language that is any edit: without the old text, it may be to a macro or to a
        top level, which also affects tests that ran no line of the file.
        """
        paths = {*self._input_paths, *self._mentioned_paths}
        paths.update(
            filter(self._is_deleted_input, {*self._uncommitted_paths, *self._commit_times})
        )
        changes = [
            self._find_path_change(path, uses_commits)
            for path in paths - self._report_paths
            if path not in self._mentioned_paths
            or is_parsed_source(path)
            or has_inlined_constant(path, self._tree)
        ]
        if not uses_commits:
            changes += self._iter_directory_changes(self._input_paths)
        return max(changes, default=_NO_CHANGE)

    def _find_key_change(self, key: str, uses_commits: bool) -> InputChange:
        kind, subject = keys.split_key(key)
        if kind in (keys.CODE, keys.FILE):
            return self._find_path_change(subject, uses_commits)
        if kind != keys.TREE:
            return _NO_CHANGE
        paths = self._tree.list_files(subject) if subject else self._input_paths
        changes = [
            self._find_path_change(path, uses_commits)
            for path in paths
            if path not in self._report_paths
        ]
        if not uses_commits:
            changes += self._iter_directory_changes(paths)
        return max(changes, default=_NO_CHANGE)

    def _find_path_change(self, path: str, uses_commits: bool) -> InputChange:
        """Return the time since which ``path`` is known to have had its content in the tree."""
        exists = os.path.lexists(self._root / path)
        is_uncommitted = path in self._uncommitted_paths
        if not (exists or is_uncommitted or path in self._commit_times):
            return _NO_CHANGE  # Function documents may describe files that were never here.
        disk_time_ns = self._get_disk_time(path)
        if not uses_commits:
            return InputChange(disk_time_ns, path)
        # A commit lists a submodule, and not the files in it.
        commit_time_ns = max(self._commit_times.get(each, 0) for each in _iter_ancestors(path))
        if is_uncommitted:
            return InputChange(commit_time_ns if self._commit else disk_time_ns, path)
        if exists and path not in self._tracked_paths:
            return InputChange(disk_time_ns, path)
        if commit_time_ns and self._checkout_time_ns <= self._oldest_report_time_ns:
            commit_time_ns += SECOND_NS  # git truncates to seconds, so let the file's time decide.
        return InputChange(min(disk_time_ns, commit_time_ns), path)

    def _get_disk_time(self, path: str) -> int:
        """Return the time of the last change to ``path``; if it is missing, to its directory."""
        for candidate in _iter_ancestors(path):
            times_ns = []
            for follows_link in (False, True):
                with suppress(OSError, ValueError):
                    status = os.stat(self._root / candidate, follow_symlinks=follows_link)
                    times_ns.append(_get_change_time(status))
            if times_ns:
                return max(times_ns)
        return 0

    def _iter_directory_changes(self, paths: Iterable[str]) -> Iterator[InputChange]:
        """Yield each change to a directory above ``paths`` that none of its entries explains.

        This is the only trace of a renamed directory, or of the deletion of an untracked file.
        """
        parents = {posixpath.dirname(path) for path in paths}
        for directory in {each for parent in parents for each in _iter_ancestors(parent)}:
            with suppress(OSError):
                time_ns = _get_change_time(os.stat(self._root / directory))
                if time_ns <= self._last_report_write_ns:
                    continue
                with os.scandir(self._root / directory) as entries:
                    is_explained = any(_is_changed_since(entry, time_ns) for entry in entries)
                if not is_explained:
                    yield InputChange(time_ns, f"the directory {directory or '.'}")

    def _is_deleted_input(self, path: str) -> bool:
        is_ignored = is_excluded_path(path) or self._tree.is_ignored(keys.FILE + path)
        if is_ignored or path == SETTINGS_FILE or self._tree.describe_path(path) != keys.ABSENT:
            return False
        return not self._commit or path in self._commit_times

    @cached_property
    def _input_paths(self) -> list[str]:
        return list_possible_inputs(self._tree)

    @cached_property
    def _tracked_paths(self) -> set[str]:
        try:
            return set(list_git_files(self._root, "--recurse-submodules"))
        except GitError:
            return set()

    @cached_property
    def _uncommitted_paths(self) -> set[str]:
        """The paths whose content in the checkout differs from that in the commit."""
        try:
            files = load_revision(self._root, self._commit or "HEAD").files
        except GitError:
            return set(self._tracked_paths)
        checkout = WorkingTree(self._tree.project)
        return {
            path for path, text in files.items() if text is None or text != checkout.read_file(path)
        }

    @cached_property
    def _commit_times(self) -> dict[str, int]:
        """For each path that a commit changed since the oldest report, that commit's time in ns."""
        arguments = (
            *("log", "-z", "--format=%x01%ct", "--name-only", "--no-renames", "--relative"),
            *("--first-parent", "-m", "--root", "--no-show-signature"),
            f"--max-age={self._oldest_report_time_ns // SECOND_NS}",
        )
        try:
            output = run_git(self._root, *arguments, self._commit or "HEAD", "--")
        except GitError:
            return dict.fromkeys(self._tracked_paths, time.time_ns())
        times_ns: dict[str, int] = {}
        time_ns = 0
        for item in split_null_terminated(output):
            item = item.removeprefix("\n")
            if item.startswith("\x01"):
                time_ns = int(item[1:]) * SECOND_NS
            else:
                times_ns[item] = max(time_ns, times_ns.get(item, 0))
        return times_ns

    @cached_property
    def _checkout_time_ns(self) -> int:
        """The time at which the checkout was created, or 0 if it has no git directory."""
        try:
            output = run_git(self._root, "rev-parse", "--absolute-git-dir")
            with os.scandir(os.fsdecode(output).removesuffix("\n")) as entries:
                return min(entry.stat(follow_symlinks=False).st_ctime_ns for entry in entries)
        except GitError, OSError:
            return 0


def _get_change_time(status: os.stat_result) -> int:
    """Return the later of the times in ``status``. On Windows, ``st_ctime`` is the creation."""
    is_mtime_plausible = status.st_mtime_ns <= time.time_ns()
    return max(status.st_ctime_ns, status.st_mtime_ns if is_mtime_plausible else 0)


def _is_changed_since(entry: os.DirEntry[str], time_ns: int) -> bool:
    if entry.name == ".git":  # It changes all the time, and would hide every deletion beside it.
        return False
    tolerance_ns = BY_PRODUCT_TOLERANCE_NS if is_excluded_path(entry.name) else ENTRY_TOLERANCE_NS
    return _get_change_time(entry.stat(follow_symlinks=False)) >= time_ns - tolerance_ns


def _iter_ancestors(path: str) -> Iterator[str]:
    """Yield ``path`` and each directory above it. The last is "", for the root."""
    yield path
    while path.strip("/"):
        path = posixpath.dirname(path)
        yield path
