"""Detect inputs that changed while tests ran. No state of such an input counts as tested.

The evidence is, from strongest to weakest: a recorder's observation of a path as a test used it;
a digest from planning; the snapshot from before the first test; and the ctimes of the path and its
ancestors. What the tests themselves create and remove is not a change of their inputs.
"""

import os
import posixpath
import time
from collections.abc import Iterable
from functools import cached_property

from shortlist.model import keys
from shortlist.model.tree import DigestProvider
from shortlist.system.start_time import get_interpreter_start_time_ns
from shortlist.system.unpatched_os import (
    read_path_state,
)
from shortlist.workspace.exclusions import is_excluded_path
from shortlist.workspace.path_checker import PathChecker, is_time_since
from shortlist.workspace.path_events import PathChange, PathEvent
from shortlist.workspace.snapshot import DirectorySnapshot
from shortlist.workspace.tree import WorkingTree

# The kernel takes file times from a clock that lags by one tick.
CLOCK_LAG_NANOSECONDS = 20_000_000
FULL_SNAPSHOT_ENTRY_COUNT = 100_000
PARTIAL_SNAPSHOT_ENTRY_COUNT = 5_000
REWRITTEN_PATHS_CACHE_PREFIX = "rewritten-paths-"


class ChangeMonitor:
    """Answers for one run in ``tree``. Create it before the run reads any input."""

    def __init__(self, tree: WorkingTree, start_time_ns: int | None = None) -> None:
        self.tree = tree
        self.path_events: list[PathEvent] = []  # Complete before ``get_tested_digest``.
        self._start_time_ns = (start_time_ns or time.time_ns()) - CLOCK_LAG_NANOSECONDS
        # A test runner reads its settings and imports its plugins before it can create a monitor.
        is_inside_runner = start_time_ns is not None and start_time_ns <= time.time_ns()
        self._runner_start_time_ns = (
            get_interpreter_start_time_ns() if is_inside_runner else self._start_time_ns
        )
        self._initial_root_time_ns = read_path_state(tree.root)[2]
        self._snapshot = DirectorySnapshot()

    def prepare_for_tests(self, is_full_snapshot_affordable: bool) -> None:
        """Observe the tree just before the first test starts."""
        self._snapshot.scan_tree(
            self.tree.root,
            FULL_SNAPSHOT_ENTRY_COUNT
            if is_full_snapshot_affordable
            else PARTIAL_SNAPSHOT_ENTRY_COUNT,
        )

    def add_test_outputs(self, paths: Iterable[str]) -> None:
        """Note that tests wrote ``paths``, for a suite whose recorder has no ``PathEvent``."""
        self.path_events += [
            PathChange(path, 0)
            for path in map(self._make_absolute, paths)
            if self._snapshot.contains_path(path) is False
        ]

    def get_tested_digest(self, key: str) -> str:
        """Return the digest that ``key`` had when tests used it, or ``UNSTABLE`` if unknown."""
        kind, subject = keys.split_key(key)
        is_planned = self.tree.get_cached_digest(key) is not None
        # The digest comes first, so that the checks cover a change while it is computed.
        digest = self.tree.get_digest(key)
        if digest is None or kind in (keys.VALUE, keys.NAMES):
            return digest or ""
        if provider := self._final_tree.find_digest_provider(key):
            return self._check_provided_digest(provider, key, digest, is_planned)
        if kind not in (keys.CODE, keys.FILE, keys.STAT, keys.DIR, keys.TREE):
            return digest
        checker, path = self._checker, self._make_absolute(subject)
        match kind:
            case keys.TREE:
                is_stable = self._is_tree_stable(subject, is_planned)
            case keys.DIR:
                is_stable = self._is_listing_stable(subject, is_planned)
            case keys.STAT:
                is_stable = checker.is_type_stable(path, is_planned)
            case _:
                if not checker.was_read(path):  # The runner may have read it before the recorder.
                    checker = self._runner_checker
                is_stable = checker.is_content_stable(path, is_planned)
        if is_stable and (is_planned or kind == keys.TREE):
            is_stable = self._final_tree.get_digest(key) == digest
        return digest if is_stable else keys.UNSTABLE

    def has_changed(self, path: str) -> bool:
        """Return True if ``path`` exists, and its ctime is within the run."""
        return self.is_during_run(read_path_state(self._make_absolute(path))[2])

    def is_during_run(self, time_ns: int) -> bool:
        """Return True if the file time ``time_ns`` is within the run."""
        return is_time_since(time_ns, self._start_time_ns)

    @cached_property
    def _final_tree(self) -> WorkingTree:
        return self.tree.copy_without_digests()

    @cached_property
    def _checker(self) -> PathChecker:
        return PathChecker(self.tree, self._snapshot, self.path_events, self._start_time_ns)

    @cached_property
    def _runner_checker(self) -> PathChecker:
        start_time_ns = self._runner_start_time_ns
        return PathChecker(self.tree, self._snapshot, self.path_events, start_time_ns)

    @cached_property
    def _foreign_differences(self) -> list[str]:
        """The paths, from the root, that something other than the tests has added or removed."""
        return [
            path.removeprefix(self.tree.root + "/")
            for path in self._snapshot.iter_differences()
            if not self._checker.is_changed_by_tests(path)
        ]

    @cached_property
    def _initial_tree(self) -> WorkingTree:
        """The tree without the paths that have appeared, which the next plan then finds new."""
        added = [path for path in self._foreign_differences if self._has_path(path)]
        return self.tree.copy_without_digests(added) if added else self.tree

    def _make_absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.tree.root, path))

    def _has_path(self, path: str) -> bool:
        return os.path.lexists(self._make_absolute(path))

    def _check_provided_digest(
        self, provider: DigestProvider, key: str, digest: str, is_planned: bool
    ) -> str:
        """Return the tested digest of a language's ``key``, whose digest in the tree is given."""
        paths = provider.list_input_paths(key)
        if not paths and not is_planned and provider.is_project_key(key):
            return self._initial_tree.get_digest(key) or ""
        checker = self._runner_checker
        for path in paths:
            absolute_path = self._make_absolute(path)
            if path.endswith("/"):
                is_stable = self._is_listing_stable(absolute_path, is_planned=True)
            else:
                is_stable = checker.is_content_stable(absolute_path, is_absence_known=True) or (
                    is_planned and checker.is_changed_by_tests(absolute_path)
                )
            if not is_stable:
                return keys.UNSTABLE
        return keys.UNSTABLE if self._was_any_removed_early(paths) else digest

    def _was_any_removed_early(self, paths: Iterable[str]) -> bool:
        """Return True if one of git's ``paths`` may have been removed before the monitor began."""
        if not is_time_since(self._initial_root_time_ns, self._runner_start_time_ns):
            return False
        missing = {path for path in paths if not os.path.isabs(path) and not self._has_path(path)}
        return bool(missing) and not missing.isdisjoint(self._final_tree.list_files())

    def _is_listing_stable(self, directory: str, is_planned: bool) -> bool:
        names = self._checker.find_changed_names(self._make_absolute(directory), is_planned)
        if names is None:
            return False
        prefix = keys.FILE if directory == "." else f"{keys.FILE}{directory}/"
        return all(is_excluded_path(name) or self.tree.is_ignored(prefix + name) for name in names)

    def _is_tree_stable(self, glob: str, is_planned: bool) -> bool:
        """Return True if no file that matches ``glob`` has changed, appeared or disappeared."""
        checker, changed = self._checker, set()
        for path in self._final_tree.list_files(glob):
            absolute_path = self._make_absolute(path)
            if not checker.is_content_stable(absolute_path, is_planned):
                is_new = not self._snapshot.contains_path(absolute_path)
                if not (checker.is_changed_by_tests(absolute_path) and (is_planned or is_new)):
                    changed.add(path)
        # A file that two runs in a row rewrite with the same content is an untraced test's output.
        cache_name = REWRITTEN_PATHS_CACHE_PREFIX + keys.hash_bytes(os.fsencode(glob))
        rewritten = self.tree.cache.read_value(cache_name) or set()
        if changed != rewritten:
            self.tree.cache.write_value(cache_name, changed)
        if is_planned:
            return changed <= rewritten
        removed = [
            path
            for path in self._foreign_differences
            if not self._has_path(path) and self._make_absolute(path) not in self._snapshot.names
        ]
        return not changed and not self.tree.filter_listable_paths(removed, glob)
