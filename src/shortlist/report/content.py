"""The content of a report, independent of its format."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shortlist.commands.gaps import find_project_gaps, list_changed_files
from shortlist.diff_coverage.changes import ChangedFile
from shortlist.diff_coverage.gaps import ChangeCoverage
from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model import keys
from shortlist.model.errors import ShortlistError, StoreError
from shortlist.model.history import RunSummary
from shortlist.model.plan import Plan, Reason, SelectedTest
from shortlist.planning.shared_setup import find_shared_setups, sum_setup_seconds
from shortlist.report.diff import FileDiff, build_file_diff
from shortlist.report.replays import ReplayResult
from shortlist.runners.suite import Suite
from shortlist.selection.private_files import FileClassifier, FileStatus
from shortlist.selection.redaction import Redactor
from shortlist.system import git
from shortlist.workspace.secret_detection import list_file_secrets
from shortlist.workspace.sharing import list_ignored_files

MAX_SLOW_TEST_COUNT = 10
MAX_FILE_COUNT = 200


class FlakyTest(NamedTuple):
    id: str
    flip_count: int
    outcomes: str  # Oldest first: "F" is a failure and "." is a pass.


class SlowTest(NamedTuple):
    id: str
    seconds: float
    fraction: float  # Of a full run, with its shared set-ups.


@dataclass
class SuiteContent:
    plan: Plan
    runs: list[RunSummary] = field(default_factory=list)  # Newest first.
    flaky_tests: list[FlakyTest] = field(default_factory=list)
    slow_tests: list[SlowTest] = field(default_factory=list)
    is_read_only: bool = False

    @property
    def last_run(self) -> RunSummary | None:
        """None for a job that only reads the store, since the last run there is another job's."""
        return self.runs[0] if self.runs and not self.is_read_only else None

    @property
    def test_counts_by_edit(self) -> list[tuple[Reason, int]]:
        """The edits that select the most tests come first."""
        return Counter(test.reasons[0].chain[0] for test in self.plan.tests).most_common()


@dataclass
class ReportContent:
    project_name: str
    commit: str
    suites: list[SuiteContent]
    replays: Sequence[ReplayResult] = ()
    coverage: ChangeCoverage = field(default_factory=ChangeCoverage)
    file_diffs: list[FileDiff] = field(default_factory=list)
    omitted_file_count: int = 0
    diagnostics: list[str] = field(default_factory=list)

    @property
    def selected_count(self) -> int:
        return sum(len(suite.plan.tests) for suite in self.suites)

    @property
    def total_count(self) -> int:
        return sum(suite.plan.total_count for suite in self.suites)

    @property
    def saved_seconds(self) -> float:
        return sum(suite.plan.saved_seconds for suite in self.suites)

    @property
    def runs(self) -> list[RunSummary]:
        return [run for suite in self.suites for run in suite.runs]


def collect_content(suites: Sequence[Suite], replays: Sequence[ReplayResult] = ()) -> ReportContent:
    """Return the report on ``suites`` and ``replays``. This runs no test and writes no record."""
    root = suites[0].tree.project.root
    suite_contents = list(map(_collect_suite_content, suites))
    content = ReportContent(root.name, git.get_head_commit(root), suite_contents, replays)
    for suite_content in suite_contents:
        content.diagnostics += suite_content.plan.diagnostics
    try:
        _add_change(content, suites)
    except ShortlistError as error:
        content.diagnostics.append(str(error))
    return content


def find_slow_tests(comparison: BaselineComparison) -> list[SlowTest]:
    """Return the slowest tests in ``comparison``, the slowest first."""
    rows = [row for row in comparison.tests.values() if row.seconds]
    try:
        setup_seconds = sum_setup_seconds(find_shared_setups(comparison))
    except StoreError:
        setup_seconds = 0.0  # Selection reads the same columns, so the plan reports the error.
    full_run_seconds = sum(row.seconds for row in rows) + setup_seconds
    return [
        SlowTest(row.name, row.seconds, row.seconds / full_run_seconds)
        for row in heapq.nlargest(MAX_SLOW_TEST_COUNT, rows, key=lambda row: row.seconds)
    ]


def _collect_suite_content(suite: Suite) -> SuiteContent:
    plan = _redact_plan(suite.build_plan(), suite)
    baselines, comparison = suite.load_baselines(), suite.comparison
    partition = None if comparison.store_error else baselines.partition
    runs = partition.read_runs() if partition else []
    flip_counts = Counter(test for run in runs for test in run.flaky if test in comparison.tests)
    flaky_tests = [
        FlakyTest(test_id, flip_count, baselines.history.recent_outcomes.get(test_id, ""))
        for test_id, flip_count in flip_counts.most_common()
    ]
    slow_tests = find_slow_tests(comparison)
    return SuiteContent(plan, runs, flaky_tests, slow_tests, suite.options.read_only)


def _redact_plan(plan: Plan, suite: Suite) -> Plan:
    """Return ``plan`` with its test ids as a store would hold them."""
    tree, comparison = suite.tree, suite.comparison
    # A test without a record may have its parameters from any private file of the project.
    input_keys = {*comparison.impact.baseline.digests}
    if any(test.id not in comparison.tests for test in (*plan.tests, *plan.omitted_tests)):
        input_keys.update(keys.FILE + path for path in list_ignored_files(tree.project.root))
    redactor = Redactor(tree, FileClassifier(tree), input_keys)

    def redact_tests(tests: Sequence[SelectedTest]) -> list[SelectedTest]:
        return [
            test
            if test.id in comparison.tests
            else test._replace(id=redactor.redact_test_id(test.id))
            for test in tests
        ]

    return replace(
        plan, tests=redact_tests(plan.tests), omitted_tests=redact_tests(plan.omitted_tests)
    )


def _is_quotable(file: ChangedFile, status: FileStatus) -> bool:
    """Return True if neither side of the diff of ``file`` may show a private line."""
    removed_lines = set((file.old or b"").splitlines()) - set((file.new or b"").splitlines())
    removed_text = b"\n".join(removed_lines)
    return status.is_quotable and not list_file_secrets(removed_text, is_source=True)


def _add_change(content: ReportContent, suites: Sequence[Suite]) -> None:
    """Add the diffs and their coverage to ``content``. Files with gaps come first."""
    changed_files, _ = list_changed_files(suites)
    try:
        content.coverage = find_project_gaps(suites)
    except ShortlistError as error:
        content.diagnostics.append(str(error))
    content.diagnostics += content.coverage.diagnostics
    files = {file.path: file for file in changed_files}
    files |= {each.file.path: each.file for each in content.coverage.files}
    lines_by_path = {each.file.path: each.lines for each in content.coverage.files}
    gap_paths = {gap.path for gap in content.coverage.gaps}
    paths = sorted(files, key=lambda path: (path not in gap_paths, path not in lines_by_path, path))
    statuses = FileClassifier(suites[0].tree).classify_files(paths[:MAX_FILE_COUNT])
    content.file_diffs = [
        build_file_diff(files[path], lines_by_path.get(path, ()), _is_quotable(files[path], status))
        for path, status in statuses.items()
    ]
    content.omitted_file_count = len(paths) - len(content.file_diffs)
