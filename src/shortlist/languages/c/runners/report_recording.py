"""Record tests from the coverage report that each of them writes."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import override

from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model import keys
from shortlist.model.errors import ShortlistError
from shortlist.model.record import Record
from shortlist.runners.observation import Observation
from shortlist.runners.process.recording import Recording
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.coverage_io.formats.reading import read_coverage
lazy from shortlist.coverage_io.importing.dependencies import (
    build_reported_dependencies,
    build_unmentioned_scope,
)


class ReportRecording(Recording):
    def __init__(self, tree: WorkingTree, get_report_path: Callable[[str], Path]) -> None:
        """``get_report_path`` maps a test id to the file or directory that the test writes."""
        self._tree = tree
        self._get_report_path = get_report_path
        self._initial_change_times: dict[str, int] = {}  # Of each running test's report.
        self._mentioned_paths: set[str] = set()

    @override
    def start_test(self, test_id: str, environment: Mapping[str, str]) -> Mapping[str, str]:
        report_path = self._get_report_path(test_id)
        report_path.parent.mkdir(parents=True, exist_ok=True)
        self._initial_change_times[test_id] = _get_latest_change_time(report_path)
        return {}

    @override
    def finish_test(self, test_id: str, pid: int) -> Observation:
        report_path = self._get_report_path(test_id)
        relative_path = os.path.relpath(report_path, self._tree.root)
        if _get_latest_change_time(report_path) == self._initial_change_times.pop(test_id):
            return Observation(
                incomplete_reason=f"the test did not write {relative_path}; "
                "make `run` write the file that `report` names"
            )
        try:
            lines_by_path = read_coverage(report_path, self._tree.project.root)
        except ShortlistError as error:
            return Observation(incomplete_reason=str(error))
        self._mentioned_paths.update(path for path, lines in lines_by_path.items() if lines)
        self._mentioned_paths.add(relative_path)
        return Observation(build_reported_dependencies(lines_by_path))

    @override
    def finalize_records(
        self, comparison: BaselineComparison, run_test_ids: Collection[str]
    ) -> list[Record]:
        if not self._mentioned_paths:
            return []
        recorded_paths = comparison.impact.baseline.list_subjects(keys.CODE)
        return [build_unmentioned_scope(self._tree, self._mentioned_paths.union(recorded_paths))]


def _get_latest_change_time(report_path: Path) -> int:
    """Return the latest ``st_ctime_ns`` of any file at or below ``report_path``, or 0."""
    paths = report_path.rglob("*") if report_path.is_dir() else [report_path]
    return max((path.stat().st_ctime_ns for path in paths if path.is_file()), default=0)
