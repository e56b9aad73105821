"""``shortlist run --watch``"""

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from shortlist.config.plan_options import PlanOptions, validate_options
from shortlist.config.project import load_project
from shortlist.config.run_options import RunOptions
from shortlist.impact.language import is_source_code
from shortlist.model import keys
from shortlist.model.errors import ShortlistError, require_extra
from shortlist.runners.discovery import open_project_suites
from shortlist.system.diagnostics import logger
from shortlist.workspace.exclusions import is_excluded_path
from shortlist.workspace.tree import WorkingTree

IDLE_TIMEOUT_MILLISECONDS = 200
# A file that changes during this many consecutive runs is assumed to be written by the tests.
MAX_CONSECUTIVE_RUNS = 3


def run_on_each_save(
    options: PlanOptions, suite_names: tuple[str, ...], run_tests: Callable[[], int]
) -> int:
    """Call ``run_tests`` now and after each save, until Ctrl-C. Return its last exit status."""
    validate_options(options)
    project = load_project()
    with open_project_suites(project, options, RunOptions(), suite_names):
        pass  # Invalid settings are rejected at once.
    tree = WorkingTree(project)
    batches = _watch_changes(tree, project.resolve_store_location(options.store))
    edit_filter = MidRunEditFilter(tree)
    status = 0
    next(batches)  # Starts the watcher, so that it sees a save during the first run.
    with suppress(KeyboardInterrupt):
        while True:
            try:
                status = run_tests()
            except ShortlistError as error:  # The next save may fix the build or the settings.
                print(f"Error: {error}", file=sys.stderr, flush=True)
                status = 2
            changed_during_run = next(batches)
            changed_paths = edit_filter.select_user_edits(changed_during_run)
            logger.info("watching for changes; Ctrl-C ends")
            if not changed_paths:
                # The message above may have changed a log file in the project once more.
                changed_paths = next(batches) - changed_during_run
            while not changed_paths:
                changed_paths = next(batches)
            first_path, *other_paths = sorted(changed_paths)
            suffix = f", and {len(other_paths)} more" if other_paths else ""
            logger.info(f"{first_path} changed{suffix}")
    return status


class MidRunEditFilter:
    """Separates the user's saves during a run from its output, which would start endless runs."""

    def __init__(self, tree: WorkingTree) -> None:
        self._root = tree.project.root
        self._initial_paths = set(tree.list_files())
        self._consecutive_run_counts: dict[str, int] = {}

    def select_user_edits(self, changed_paths: Collection[str]) -> set[str]:
        """Return those of ``changed_paths``, from one run, that must start another run."""
        counts = self._consecutive_run_counts = {
            path: self._consecutive_run_counts.get(path, 0) + 1
            for path in changed_paths
            if path in self._initial_paths or self._is_existing_source(path)
        }
        if output_paths := [path for path in counts if counts[path] == MAX_CONSECUTIVE_RUNS]:
            logger.info(
                f"{min(output_paths)} changes during every run, "
                "so only a save between runs counts for it"
            )
        return {path for path, count in counts.items() if count < MAX_CONSECUTIVE_RUNS}

    def _is_existing_source(self, path: str) -> bool:
        return is_source_code(path) and (self._root / path).exists()


def _watch_changes(tree: WorkingTree, store_location: str) -> Iterator[set[str]]:
    """Yield each batch of changed paths in ``tree``, or an empty set after an idle period."""
    with require_extra("watch"):
        import watchfiles

    editor_file_filter = watchfiles.DefaultFilter()
    store_path = os.path.realpath(store_location)
    for events in watchfiles.watch(
        tree.root,
        watch_filter=None,
        rust_timeout=IDLE_TIMEOUT_MILLISECONDS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        changes = {
            os.path.relpath(path, tree.root): change
            for change, path in events
            if not _is_store_file(path, store_path)
        }
        yield {
            path
            for path, change in changes.items()
            if editor_file_filter(change, path)
            and not is_excluded_path(path)
            and not tree.is_ignored(keys.FILE + path)
        }


def _is_store_file(path: str, store_path: str) -> bool:
    sqlite_paths = (store_path + suffix for suffix in ("", "-wal", "-shm", "-journal"))
    return path in sqlite_paths or path.startswith(store_path + os.sep)
