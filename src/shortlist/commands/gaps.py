"""A change across all suites: its files and functions, and its lines that no test runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from posixpath import splitext

from shortlist.config.plan_options import validate_options
from shortlist.diff_coverage.changes import ChangedFile
from shortlist.diff_coverage.gaps import ChangeCoverage, find_gaps
from shortlist.impact.compare import Impact
from shortlist.impact.language import get_language, is_parsed_source
from shortlist.model import keys
from shortlist.model.errors import ShortlistError
from shortlist.runners.suite import Suite
from shortlist.selection.change_view import ChangeView
from shortlist.system.git import get_head_commit
from shortlist.workspace.change import Change, load_named_change


def list_changed_files(suites: Sequence[Suite]) -> tuple[list[ChangedFile], list[str]]:
    """Return the named change or else the differences from the records, and diagnostics."""
    change, diagnostics = _load_named_change(suites[0]), []
    if not change and not any(suite.comparison.tests for suite in suites):
        change = _load_uncommitted_change(suites[0])
        if not change:
            raise _make_no_records_error(suites, "or name a change with --since or --patch")
        diagnostics.append(
            "there are no records yet, so these are the changes since the last commit"
        )
    files = [file for suite in suites for file in _create_view(suite, change).files]
    if not change:
        files += [file for suite in suites for file in _iter_data_files(suite.comparison.impact)]
    return _deduplicate_files(files), diagnostics


def find_project_gaps(suites: Sequence[Suite]) -> ChangeCoverage:
    """Return the gaps in the named change.

    By default that is all that differs from the last commit, or in other files from the records.
    """
    named_change = _load_named_change(suites[0])
    recorded_suites = [suite for suite in suites if suite.comparison.tests]
    if not recorded_suites:
        raise _make_no_records_error(suites, "or import a coverage report")
    change = named_change or _load_uncommitted_change(suites[0])
    views = [_create_view(suite, change) for suite in recorded_suites]
    files = [file for view in views for file in view.files]
    if change and not named_change:
        uncommitted_paths = {file.path for file in files}
        for suite in recorded_suites:
            files += [f for f in _create_view(suite, None).files if f.path not in uncommitted_paths]
    indexes = [view.coverage_index for view in views]
    recorded_paths = {path for index in indexes for path in index.paths}
    recorded_languages = set(map(_identify_language, recorded_paths)) - {""}
    test_files = {row.path for index in indexes for row in index.tests.values()}
    files = [
        file
        for file in _deduplicate_files(files)
        if (file.path in recorded_paths or _identify_language(file.path) in recorded_languages)
        and file.path not in test_files
        and not get_language(file.path).is_test_file(file.path)
        and not suites[0].tree.is_ignored(keys.FILE + file.path)
    ]
    for file in files:
        _require_source(file)
    gaps = find_gaps([file for file in files if file.new], indexes, views[0].tree_after.read_file)
    if estimated_count := sum(line.estimated for file in gaps.files for line in file.lines):
        gaps.diagnostics.append(
            f"{estimated_count} of the changed lines are newer than the records: "
            "run the tests to be sure of them"
        )
    return gaps


def _create_view(suite: Suite, change: Change | None) -> ChangeView:
    return ChangeView(suite.load_baselines(), suite.comparison, suite.tree, change)


def _iter_data_files(impact: Impact) -> Iterator[ChangedFile]:
    """Yield the changed files that tests read as data."""
    for key, digest in impact.changed_digests.items():
        kind, path = keys.split_key(key)
        if kind != keys.FILE:
            continue
        if digest == keys.ABSENT:
            yield ChangedFile(path, "removed")
        elif impact.baseline.digests[key] == keys.ABSENT:
            yield ChangedFile(path, "added")
        else:
            yield ChangedFile(path, "changed")


def _identify_language(path: str) -> str:
    """Return the language of ``path``. Those that are not parsed are told apart by suffix."""
    return get_language(path).package if is_parsed_source(path) else splitext(path)[1]


def _load_named_change(suite: Suite) -> Change | None:
    validate_options(suite.options)
    return load_named_change(suite.tree, suite.options)


def _load_uncommitted_change(suite: Suite) -> Change | None:
    if not get_head_commit(suite.project.root):
        return None
    return load_named_change(suite.tree, replace(suite.options, since="HEAD"))


def _deduplicate_files(files: Sequence[ChangedFile]) -> list[ChangedFile]:
    """Return each path once, in the description that has the most detail."""
    by_detail = sorted(files, key=lambda file: (len(file.functions), bool(file.new)))
    return sorted({file.path: file for file in by_detail}.values(), key=lambda file: file.path)


def _require_source(file: ChangedFile) -> None:
    """Raise an error if the new text of ``file`` is missing or does not parse."""
    if file.blocks and file.status != "removed" and file.new is None:
        raise ShortlistError(
            f"the project has no {file.path}, and gaps are found in the source: check it out"
        )
    if file.new and (error := get_language(file.path).find_syntax_error(file.new)):
        raise ShortlistError(
            f"{file.path} doesn't parse ({error}), so its gaps can't be found: fix it first"
        )


def _make_no_records_error(suites: Sequence[Suite], alternative: str) -> ShortlistError:
    store_errors = (suite.comparison.store_error for suite in suites)
    default = f"the store has no records yet: record the tests with shortlist run, {alternative}"
    return ShortlistError(next(filter(None, store_errors), default))
