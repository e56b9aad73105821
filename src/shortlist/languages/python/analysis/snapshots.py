"""Decide what to import for a comparison of states, and whether that is worth its cost."""

import json
import os
import posixpath
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from shortlist.languages.python.analysis.codebase import SUFFIXES, Codebase
from shortlist.languages.python.analysis.deadline import Deadline, DeadlineError
from shortlist.languages.python.analysis.import_graph import ImportGraph, iter_import_statements
from shortlist.languages.python.analysis.state_changes import find_library_changes
from shortlist.languages.python.import_state import launcher
from shortlist.languages.python.import_state.snapshot import EntryKey, ProbeRequest, Snapshot
from shortlist.languages.python.pytest_settings import ARGUMENTS_INPUT
from shortlist.model import keys
from shortlist.model.tree import Edit
from shortlist.workspace.overlay import Overlay
from shortlist.workspace.tree import WorkingTree, hash_strings

# Importing counts as too costly only after this many timeouts, since a first run is slower.
TIMEOUT_COUNT = 3
TIMEOUT_COST_MULTIPLIER = 1.5  # An import that timed out takes an unknown time longer.
_UNSTABLE_STATE_NAME = "unstable-library-state"
_UNRELATED_KINDS = (keys.CODE, keys.SCOPE, keys.TAG, keys.TREE, keys.FILE)


class NoComparisonError(Exception):
    """The states cannot be compared. The message says why."""


class SnapshotPair(NamedTuple):
    old: Snapshot
    new: Snapshot
    library_changes: set[EntryKey]  # By module and name.


def take_snapshots(
    graph: ImportGraph, edits: Sequence[Edit], impacted_paths: Collection[str], deadline: Deadline
) -> SnapshotPair:
    """Return the snapshots before and after ``edits``, of all that imports ``impacted_paths``.

    Raise ``NoComparisonError`` if that fails, or is known to take longer than ``deadline``.
    """
    code = graph.code
    tree = code.tree
    if not isinstance(tree, WorkingTree) or ARGUMENTS_INPUT not in tree.values:
        raise NoComparisonError("pytest's arguments are unknown")
    if any(edit.old is None for edit in edits):
        raise NoComparisonError("the text that ran was not stored")
    test_files, late_paths = _select_files(code, graph, impacted_paths)
    arguments = json.loads(tree.values[ARGUMENTS_INPUT])[0]
    arguments += (os.path.join(tree.root, path) for path in test_files)
    timeouts_name = f"import-timeouts-{hash_strings(arguments)}"
    exceeded_limits = tree.cache.read_value(timeouts_name) or []
    if len(exceeded_limits) == TIMEOUT_COUNT and min(exceeded_limits) >= deadline.limit_seconds:
        # The estimate decays, so that an import which has become faster is tried again.
        tree.cache.write_value(timeouts_name, [limit * 0.95 for limit in exceeded_limits])
        raise NoComparisonError("importing takes longer than the tests that it could save")
    request = ProbeRequest(
        tree.root,
        frozenset(code.paths),
        {},
        arguments,
        late_paths,
        _list_one_sided_libraries(graph, edits),
    )
    overlaid_paths = tree.overlaid_paths if isinstance(tree, Overlay) else ()
    new_sources = {path: tree.read_file(path) for path in overlaid_paths if path.endswith(SUFFIXES)}
    new_sources |= {edit.path: edit.new for edit in edits}
    old_sources = new_sources | {edit.path: edit.old for edit in edits}
    old_side, new_side = (
        _describe_side(code, request, each) for each in (old_sources, new_sources)
    )
    try:
        old, new = _take_valid_snapshots(tree, [old_side, new_side], deadline)
    except DeadlineError:
        exceeded_limits.append(deadline.limit_seconds * TIMEOUT_COST_MULTIPLIER)
        tree.cache.write_value(timeouts_name, exceeded_limits[-TIMEOUT_COUNT:])
        raise
    if exceeded_limits:
        tree.cache.write_value(timeouts_name, [])
    if failed_paths := new.failed_paths - old.failed_paths:
        raise NoComparisonError(f"{min(failed_paths)} fails to import")
    # Some state differs between any two processes. A second snapshot of the old code shows which.
    # It counts as unstable only if the project does not configure that module.
    changes = find_library_changes(old, new)
    configured_modules = old.states[-1].configured_libraries | new.states[-1].configured_libraries
    ignorable_changes = {key for key in changes if key[0] not in configured_modules}
    unstable_keys = tree.cache.read_value(_UNSTABLE_STATE_NAME) or set()
    if changes == ignorable_changes and changes - unstable_keys:
        control_side = old_side._replace(cache_key=hash_strings([old_side.cache_key, "control"]))
        with suppress(DeadlineError, NoComparisonError):
            [control] = _take_valid_snapshots(tree, [control_side], deadline)
            unstable_keys |= find_library_changes(old, control)
            tree.cache.write_value(_UNSTABLE_STATE_NAME, unstable_keys)
    return SnapshotPair(old, new, changes - (ignorable_changes & unstable_keys))


def _take_valid_snapshots(
    tree: WorkingTree, sides: Sequence[launcher.SnapshotSide], deadline: Deadline
) -> list[Snapshot]:
    try:
        snapshots, cpu_seconds = launcher.take_snapshots(
            tree, sides, deadline.check_remaining_time()
        )
    except TimeoutError:
        deadline.add_child_time(deadline.limit_seconds)
        raise DeadlineError from None
    deadline.add_child_time(cpu_seconds)
    for snapshot in reversed(snapshots):
        if snapshot.error:
            raise NoComparisonError(snapshot.error)
    return snapshots


def _select_files(
    code: Codebase, graph: ImportGraph, impacted_paths: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the test files to collect, and the modules to import afterwards."""
    baseline = code.baseline
    modules: Collection[str] = graph.find_importers(impacted_paths).modules
    prefixes = tuple(
        prefix for path in modules if (prefix := graph.get_test_prefix(path)) is not None
    )
    all_test_files = [
        path
        for path in sorted(baseline.test_indexes_by_file)
        if os.path.isfile(os.path.join(code.tree.root, path))
        and code.tree.read_file(path) is not None
    ]
    test_files = [path for path in all_test_files if path.startswith(prefixes)]
    if not test_files:  # Only tests import it. Their conftests may prepare for that.
        loaders = (code.get_key_users(keys.LOADED + path) for path in impacted_paths)
        rows = code.add_dependents(frozenset().union(*loaders))
        test_files = sorted(
            {baseline.rows[index].path for index in rows}.intersection(all_test_files)
        )
    if len(test_files) * 2 > len(all_test_files):  # The same request can reuse a snapshot.
        test_files = all_test_files
        modules = code.paths if len(modules) * 2 > len(code.paths) else modules
    if not test_files:
        raise NoComparisonError("no test file is known to import it")
    late_paths = [
        path
        for path in sorted(modules)
        if code.get_importer(path) is not None
        and not code.is_test_file(path)
        and posixpath.basename(path) not in ("conftest.py", "__main__.py")
        and code.tree.read_file(path) is not None
    ]
    return test_files, late_paths


def _list_one_sided_libraries(graph: ImportGraph, edits: Sequence[Edit]) -> list[str]:
    names: set[str] = set()
    for edit in edits:
        old_names, new_names = (
            {name for name, _ in iter_import_statements("", text or b"")}
            for text in (edit.old, edit.new)
        )
        names |= old_names ^ new_names
    return sorted(
        name
        for name in names
        if not name.startswith((".", "antigravity", "this", "__"))
        and graph.is_installed(name.partition(".")[0])
        and not graph.resolve_name("", name)
    )


def _describe_side(
    code: Codebase, request: ProbeRequest, sources: Mapping[str, bytes | None]
) -> launcher.SnapshotSide:
    tree = code.tree
    inputs = [os.getcwd(), *request.pytest_arguments, *request.late_paths, *request.library_modules]
    inputs.append(launcher.get_probe_version())
    for path in sorted({*code.paths, *sources}):
        if path not in sources:
            inputs.append(f"{path} {tree.get_digest(keys.CODE + path)}")
        elif (source := sources[path]) is not None:
            inputs.append(f"{path} {keys.hash_bytes(source)}")
    # The probe reports the project files that it reads.
    input_keys = [key for key in code.baseline.digests if not key.startswith(_UNRELATED_KINDS)]
    request = request._replace(sources=dict(sources))
    return launcher.SnapshotSide(request, hash_strings(inputs), input_keys)
