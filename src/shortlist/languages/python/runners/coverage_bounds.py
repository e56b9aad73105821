"""Bound the total that coverage.py would report if the skipped tests had run too.

Every test file has been collected, so coverage.py's own data has the imports of collection. The
lower bound adds the lines that the skipped tests are certain to run. The upper bound adds every
recorded line, which includes child processes, and caches that a deleted test used to fill.
"""

import io
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import chdir
from typing import Any

from coverage import Coverage
from coverage.exceptions import NoDataError
from coverage.python import PythonFileReporter

from shortlist.impact.baseline_comparison import BaselineComparison, merge_baselines
from shortlist.languages.python.recording.path_classifier import PathClassifier
from shortlist.model import keys
from shortlist.model.baseline import Baseline, RowIndex
from shortlist.model.lines import Lines, iter_line_numbers, merge_lines
from shortlist.workspace.exclusions import is_excluded_path
from shortlist.workspace.tree import WorkingTree

type Arc = tuple[int, int]  # Two line numbers. A negative one is a code object's entry or exit.


def compute_bounds(
    controller: Any,
    comparison: BaselineComparison,
    skipped_tests: Collection[str],
    tree: WorkingTree,
    classifier: PathClassifier,
) -> tuple[float, float]:
    """Return the bounds in percent, for the data of pytest-cov's ``controller``."""
    baseline = merge_baselines(comparison)
    valid_tests = [test for test in skipped_tests if test not in comparison.stale_reasons]
    valid_tests = [test for test in valid_tests if test in baseline.test_indexes]
    certain_rows = _find_certain_rows(baseline, {baseline.test_indexes[t] for t in valid_tests})
    with chdir(controller.topdir):
        lower, upper = _ExtendedData(controller), _ExtendedData(controller)
        for filename, path in _list_measured_files(controller.cov, baseline, classifier).items():
            column = baseline.get_column(keys.CODE + path)
            was_imported = lower.has_lines(filename)
            is_recordable = (
                path.endswith(".py")
                and classifier.is_in_project(classifier.make_absolute(filename))
                and not (is_excluded_path(path) or tree.is_ignored(keys.CODE + path))
            )
            has_unknown_lines = not is_recordable or (
                not was_imported and _is_import_unknown(baseline, path, lower.has_file(filename))
            )
            upper.add_possible_lines(
                filename, None if has_unknown_lines else merge_lines(column.values())
            )
            lower.add_certain_lines(filename, {column[row] for row in column.keys() & certain_rows})
        are_all_known = len(valid_tests) == len(skipped_tests)
        try:
            return lower.compute_total(), upper.compute_total() if are_all_known else 100.0
        except NoDataError:
            return 0.0, 100.0


def _find_certain_rows(baseline: Baseline, test_rows: set[RowIndex]) -> set[RowIndex]:
    """Return ``test_rows``, with the fixtures and the top-level code that those tests need.

    Child processes are left out: coverage.py measures one only if it is configured to, and if the
    process exits normally.
    """
    scopes = baseline.find_scopes(test_rows)
    rows = test_rows | {row for row in scopes if " fixture " in baseline.rows[row].label}
    modules = {
        path: row
        for (kind, path), row in baseline.shared_indexes.items()
        if kind == "module" and baseline.is_record_valid(row)
    }
    baseline.prefetch_columns(kind + path for path in modules for kind in (keys.CODE, keys.LOADED))
    return rows | {
        row
        for path, row in modules.items()
        if not rows.isdisjoint(baseline.get_column(keys.CODE + path))
        or not rows.isdisjoint(baseline.get_column(keys.LOADED + path))
    }


def _is_import_unknown(baseline: Baseline, path: str, is_always_reported: bool) -> bool:
    """Return True if the records do not bound the effect on the total of importing ``path``."""
    if not is_always_reported:
        return True  # A file that no test imports any more would leave the denominator.
    row = baseline.shared_indexes.get(("module", path))
    return row is not None and not baseline.is_record_valid(row)


def _list_measured_files(
    coverage: Coverage, baseline: Baseline, classifier: PathClassifier
) -> dict[str, str]:
    """Return the files that a full run may report: each real path, with its path in keys."""
    filenames = set(map(os.path.realpath, coverage.get_data().measured_files()))
    paths = {name: classifier.get_subject(classifier.make_absolute(name)) for name in filenames}
    config = coverage.config
    sources = [*(config.source or ()), *config.source_pkgs, *config.source_dirs]
    for path in baseline.list_subjects(keys.CODE):
        filename = os.path.realpath(os.path.join(classifier.root, path))
        is_measured = not sources or any(_is_in_source(filename, source) for source in sources)
        if is_measured and filename.endswith(".py") and os.path.isfile(filename):
            paths[filename] = path
    baseline.prefetch_columns(keys.CODE + path for path in paths.values())
    return paths


def _is_in_source(filename: str, source: str) -> bool:
    """Return True if ``filename`` belongs to ``source``, a directory or an importable name."""
    if os.path.isdir(source):
        return filename.startswith(os.path.join(os.path.realpath(source), ""))
    module_path = os.sep + source.replace(".", os.sep)
    return module_path + os.sep in filename or filename.endswith(module_path + ".py")


class _ExtendedData:
    """A copy in memory of the data of pytest-cov's ``controller``, to which lines are added."""

    def __init__(self, controller: Any) -> None:
        self._coverage = Coverage(
            data_file=None,
            source=controller.cov_source,
            branch=controller.cov_branch,
            config_file=controller.cov_config,
        )
        self._data = self._coverage.get_data()
        self._data.update(controller.cov.get_data())
        self._names = {os.path.realpath(name): name for name in self._data.measured_files()}

    def has_file(self, filename: str) -> bool:
        return filename in self._names

    def has_lines(self, filename: str) -> bool:
        return bool(self._data.lines(self._get_name(filename)))

    def add_certain_lines(self, filename: str, line_sets: Collection[Lines]) -> None:
        """Add ``line_sets``, each from one record, and the branches that they imply."""
        arcs: set[Arc] = set()
        if self._coverage.config.branch and line_sets:
            reporter = PythonFileReporter(filename, self._coverage)
            predecessors = defaultdict(set)
            for source, destination in reporter.arcs():
                predecessors[destination].add(source)
            for lines in line_sets:
                statements = reporter.translate_lines(iter_line_numbers(lines))
                arcs.update(_infer_arcs(statements, predecessors))
        self._add_lines(filename, iter_line_numbers(merge_lines(line_sets)), arcs)

    def add_possible_lines(self, filename: str, lines: Lines | None) -> None:
        """Add ``lines``, or all lines for None, and every branch between executed lines."""
        reporter = PythonFileReporter(filename, self._coverage)
        if lines is None:
            line_numbers = set(range(1, reporter.source().count("\n") + 2))
        else:
            line_numbers = set(iter_line_numbers(lines))
        arcs = set()
        if self._coverage.config.branch and line_numbers:
            line_numbers.update(self._data.lines(self._get_name(filename)) or ())
            statements = reporter.translate_lines(line_numbers)
            arcs = {
                (source, destination)
                for source, destination in reporter.arcs()
                if source in statements and (destination < 0 or destination in statements)
            }
        self._add_lines(filename, line_numbers, arcs)

    def compute_total(self) -> float:
        return self._coverage.report(ignore_errors=True, output_format="total", file=io.StringIO())

    def _get_name(self, filename: str) -> str:
        """Return ``filename`` as the data spells it."""
        is_relative = self._coverage.config.relative_files
        return self._names.get(filename) or (os.path.relpath(filename) if is_relative else filename)

    def _add_lines(self, filename: str, line_numbers: Iterable[int], arcs: set[Arc]) -> None:
        name = self._get_name(filename)
        if self._coverage.config.branch:
            # An entry arc marks a line as executed, and counts as no branch.
            self._data.add_arcs({name: arcs | {(-1, number) for number in line_numbers}})
        else:
            self._data.add_lines({name: list(line_numbers)})
        self._data.touch_file(name)


def _infer_arcs(statements: set[int], predecessors: Mapping[int, set[int]]) -> Iterator[Arc]:
    """Yield the arc into each of ``statements`` of which only one predecessor was executed."""
    for destination in statements:
        sources = [
            source
            for source in predecessors.get(destination, ())
            if source < 0 or source in statements
        ]
        if len(sources) == 1:
            yield sources[0], destination
