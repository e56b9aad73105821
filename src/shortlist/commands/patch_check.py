"""``shortlist run --patch``: test a patch in a copy, and separate new failures from old ones."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from shortlist.commands.copy_support import invalidate_caches, load_copy_supports
from shortlist.commands.run import run_suites
from shortlist.config.plan_options import PlanOptions, validate_options
from shortlist.config.project import Project, load_project
from shortlist.config.run_options import RunOptions
from shortlist.model.errors import ShortlistError
from shortlist.runners.discovery import open_project_suites
from shortlist.runners.suite import RunResult, Suite
from shortlist.store import uri
from shortlist.system.diagnostics import logger
from shortlist.system.uri import is_uri
from shortlist.workspace.checkout_copy import CheckoutCopy, enter_checkout_copy
from shortlist.workspace.patch import Patch, load_patch
from shortlist.workspace.revisions import find_merge_base

# By the outcome of a failed test when it runs again without the patch.
UNPATCHED_OUTCOME_DESCRIPTIONS = {
    "passed": "passes without the patch",
    "skipped": "is skipped without the patch",
    "failed": "fails without the patch too",
}


class PatchFailure(NamedTuple):
    """A test that fails with the patch."""

    test_id: str
    is_new: bool
    description: str  # Of its outcome without the patch.


class PatchCheckResult(NamedTuple):
    status: int
    failures: list[PatchFailure]
    is_status_explained: bool  # By ``failures``. A runner that crashed may report none.
    unrun_count: int  # Selected tests that did not run, because the runner stopped early.


def check_patch(
    project: Project, options: PlanOptions, run_options: RunOptions, suite_names: Sequence[str] = ()
) -> PatchCheckResult:
    """Run the tests that ``options.patch`` affects, in the suites ``suite_names`` or in all.

    Nothing is written to the checkout of ``project`` or to the store.
    """
    validate_options(options)
    assert options.patch
    patch = load_patch(project.root, options.patch)
    patch.reject_missing_files(patch.missing_file_edits)
    inverse_patch = patch.build_inverse(project.root)
    options = _resolve_against_checkout(options, project)
    junit_path = run_options.junit and os.path.abspath(run_options.junit)
    _validate_suites(project)
    with enter_checkout_copy(project) as copy:
        for support in load_copy_supports():
            support.verify_installations(project.root)
        arguments = [copy.relocate_paths(argument) for argument in run_options.arguments]
        run_options = replace(run_options, arguments=arguments, junit=junit_path)
        patch.apply_to(copy.root)
        if patch.is_applied:
            # Tests may have passed on the patched checkout. Those that it affects must still run.
            patch_path = copy.temporary_directory / f"{copy.root.name}.patch"
            patch_path.write_bytes(patch.content)
            options = replace(options, patch=str(patch_path))
        with open_project_suites(load_project(), options, run_options, suite_names) as suites:
            results = run_suites(suites, junit_path)
            unrun_count = sum(_count_unrun_tests(suite, results[suite.name]) for suite in suites)
        failures = list(_classify_failures(results, inverse_patch, copy, options, run_options))
    is_status_explained = all(
        result.status == 0 or (result.status == 1 and _list_failed_tests(result))
        for result in results.values()
    )
    status = max(result.status for result in results.values())
    return PatchCheckResult(status, failures, is_status_explained, unrun_count)


def _resolve_against_checkout(options: PlanOptions, project: Project) -> PlanOptions:
    """Return read-only ``options`` that name the same store and revision inside the copy."""
    store = project.resolve_store_location(options.store)
    return replace(
        options,
        patch=None,
        since=options.since and find_merge_base(project.root, options.since),
        store=store if is_uri(store) else str(uri.resolve_sqlite_path(store)),
        read_only=True,
    )


def _validate_suites(project: Project) -> None:
    """Reject a suite of ``project`` that would build in the checkout, or test its binaries."""
    root_pattern = re.compile(re.escape(str(project.root)) + r"(?![\w.-])")
    has_build_command = any(table.get("build") for table in project.suites.values())
    for name, table in project.suites.items():
        if any(root_pattern.search(str(value)) for value in table.values()):
            raise ShortlistError(
                f"suite {name!r} cannot run in a copy of the project, because its settings contain "
                f"the absolute path {project.root}: use relative paths"
            )
        if ("build-dir" in table or "binaries" in table) and not has_build_command:
            raise ShortlistError(
                f'suite {name!r} has no build command to compile the patch with: set build = "..."'
            )


def _list_failed_tests(result: RunResult) -> list[str]:
    return [test_id for test_id, outcome in result.outcomes.items() if outcome == "failed"]


def _count_unrun_tests(suite: Suite, result: RunResult) -> int:
    """Return how many tests in the plan of ``suite`` have no outcome in ``result``.

    An old failure may end a run early, as under -x or in collection, and so hide a new one.
    Nothing was recorded, so the plan is still the one that ran. Ids may differ between listings,
    but their number does not.
    """
    if not _list_failed_tests(result):
        return 0
    return max(len(suite.build_plan().tests) - len(result.outcomes), 0)


def _classify_failures(
    results: Mapping[str, RunResult],
    inverse_patch: Patch,
    copy: CheckoutCopy,
    options: PlanOptions,
    run_options: RunOptions,
) -> Iterator[PatchFailure]:
    """Apply ``inverse_patch`` to ``copy``, and run the tests that failed in ``results`` again."""
    if any(map(_list_failed_tests, results.values())):
        logger.info("running the failed tests again, without the patch")
    for suite_name, result in results.items():
        test_ids = _list_failed_tests(result)
        if not test_ids:
            continue
        outcomes, default_description = {}, "doesn't fail without the patch"
        try:
            inverse_patch.apply_to(copy.root)
            invalidate_caches(copy.root, inverse_patch.files)
            outcomes = _rerun_tests(suite_name, test_ids, options, run_options)
        except ShortlistError as error:
            default_description = f"can't be run without the patch: {error}"
        for test_id in test_ids:
            outcome = outcomes.get(test_id, "")
            description = UNPATCHED_OUTCOME_DESCRIPTIONS.get(outcome, default_description)
            yield PatchFailure(test_id, outcome != "failed", description)


def _rerun_tests(
    suite_name: str, test_ids: Sequence[str], options: PlanOptions, run_options: RunOptions
) -> dict[str, str]:
    """Run ``test_ids`` of the suite ``suite_name``, and return their outcomes."""
    rerun_options = PlanOptions(
        platform=options.platform,
        product=options.product,
        store=options.store,
        read_only=True,
        requested_tests=tuple(test_ids),
    )
    project = load_project()
    names = [suite_name] if project.suites else []
    with (
        _suppress_output(),  # A second report from the runner, about other code, would mislead.
        open_project_suites(
            project, rerun_options, replace(run_options, junit=None), names
        ) as suites,
    ):
        suite = next(suite for suite in suites if suite.name == suite_name)
        return suite.run_plan().outcomes


@contextmanager
def _suppress_output() -> Iterator[None]:
    """Discard standard output and standard error, also those of child processes."""
    with open(os.devnull, "wb") as null_device:
        sys.stdout.flush()
        duplicates = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        for descriptor in duplicates:
            os.dup2(null_device.fileno(), descriptor)
        try:
            yield
        finally:
            sys.stdout.flush()
            for descriptor, duplicate in duplicates.items():
                os.dup2(duplicate, descriptor)
                os.close(duplicate)
