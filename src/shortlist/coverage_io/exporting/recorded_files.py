"""Read the recorded coverage of each file from a store."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property

from shortlist.coverage_io.importing.dependencies import MISSED_SPAN, UNMENTIONED_SCOPE
from shortlist.coverage_io.language import (
    StatementLayout,
    get_report_support,
    list_report_supports,
)
from shortlist.impact.baseline_comparison import BaselineComparison, merge_baselines
from shortlist.impact.language import get_language
from shortlist.model import keys
from shortlist.model.baseline import Baseline
from shortlist.model.errors import ShortlistError
from shortlist.model.labels import Labels
from shortlist.model.lines import Lines, get_first_line, make_line_range, make_lines, merge_lines
from shortlist.model.record import Row
from shortlist.model.tree import FunctionSpan
from shortlist.runners.imported import ImportedSuite
from shortlist.runners.suite import Suite
from shortlist.selection.merged_labels import NoRecordsError, load_baselines_by_labels, merge_labels
from shortlist.store import open_store
from shortlist.system.diagnostics import logger
from shortlist.system.formatting import format_count, select_plural
from shortlist.system.line_diff import find_diff_blocks
from shortlist.workspace.tree import WorkingTree

_SHARED_KINDS = ("scope", "listing", "module", "import")


@dataclass
class RecordedFile:
    """The coverage of one file in one baseline."""

    path: str
    text: bytes | None
    tests: list[tuple[Row, Lines]] = field(default_factory=list)
    shared_lines: Lines = 0  # Run at import, or by a fixture that serves many tests.
    listed_lines: Lines = 0  # Executable, according to a report or the compiler.
    spans: list[FunctionSpan] = field(default_factory=list)
    # The tests whose documents show no covered line of a function.
    non_entering_tests: dict[FunctionSpan, list[Row]] = field(default_factory=dict)
    reported_path: str = ""

    @cached_property
    def functions(self) -> list[FunctionSpan]:
        functions = self.spans
        if self.text and not functions:
            functions = get_language(self.path).find_functions(self.text)
        return sorted(functions, key=lambda function: (function.first_line, function.name))

    @cached_property
    def executable_lines(self) -> Lines:
        if self._layout:
            return make_lines(map(get_first_line, self._layout.statements))
        lines = self.listed_lines
        if not lines and get_report_support(self.path).counts_whole_functions:
            lines = merge_lines(function.lines for function in self.functions)
        executed_lines = merge_lines({test_lines for _, test_lines in self.tests})
        return self.map_to_statements(lines | self.shared_lines | executed_lines)

    def get_body_lines(self, function: FunctionSpan) -> Lines:
        """Return the lines of ``function`` without those that run when it is defined."""
        body_start = self._layout.body_starts.get(function.first_line, 0) if self._layout else 0
        return function.lines & ~make_line_range(0, body_start - 1)

    def map_to_statements(self, lines: Lines) -> Lines:
        """Return the first line of each statement in which any of ``lines`` lies."""
        if not self._layout:
            return lines & ~1
        touched = (statement for statement in self._multiline_statements if statement & lines)
        return (lines & self.executable_lines) | make_lines(map(get_first_line, touched))

    @cached_property
    def _layout(self) -> StatementLayout | None:
        if self.text is None or self.spans:  # Imported spans are exported as they came.
            return None
        return get_report_support(self.path).find_statement_layout(self.text)

    @cached_property
    def _multiline_statements(self) -> list[Lines]:
        statements = self._layout.statements if self._layout else ()
        return [lines for lines in statements if lines.bit_count() > 1]


def iter_recorded_files(suites: Sequence[Suite]) -> Iterator[tuple[Labels, RecordedFile]]:
    """Yield each file in the records of ``suites``, once per suite and pair of labels."""
    errors = []
    for suite in suites:
        with closing(open_store(suite.repository.location, suite.options.read_only)) as store:
            try:
                members = load_baselines_by_labels(store, suite.tree, suite.name, suite.options)
            except NoRecordsError as error:
                errors.append(str(error))
                continue
            for labels, member in members.items():
                merged = merge_labels([member], has_runner=not isinstance(suite, ImportedSuite))
                comparison = merged.compute_comparison(suite.tree, None, None)
                yield from ((labels, file) for file in _iter_suite_files(suite, comparison))
    if errors and len(errors) == len(suites):
        raise ShortlistError(errors[0])
    for message in errors:
        logger.info(message)


def _iter_suite_files(suite: Suite, comparison: BaselineComparison) -> Iterator[RecordedFile]:
    edits, baseline = comparison.impact.edits, merge_baselines(comparison)
    added_lines = {
        edit.path: _find_added_lines(edit.old, edit.new) for edit in edits if edit.old and edit.new
    }
    deleted_paths = {edit.path for edit in edits if edit.new is None}
    if stale_count := sum(baseline.rows[index].kind == "test" for index in baseline.stale_reasons):
        logger.info(
            f"{format_count(stale_count, 'test')} of suite {suite.name!r} "
            f"{select_plural(stale_count, 'is', 'are')} stale; the last recorded lines are exported"
        )
    paths = sorted(path for path in baseline.list_subjects(keys.CODE) if not os.path.isabs(path))
    missed_keys = [MISSED_SPAN + name for name in baseline.list_subjects(MISSED_SPAN)]
    baseline.prefetch_columns([*(keys.CODE + path for path in paths), *missed_keys])
    for path in paths:
        if path not in deleted_paths:
            file = _build_file(path, baseline, suite.tree, added_lines)
            if file.text is not None or file.listed_lines:
                yield file
    for support in list_report_supports():
        for path in support.list_unloaded_files(paths, suite.tree):
            yield RecordedFile(path, suite.tree.read_file(path))


def _find_added_lines(old_text: bytes, new_text: bytes) -> Lines:
    """Return the lines of ``new_text`` that ``old_text`` lacks, ignoring white space."""
    old_lines = [line.strip() for line in old_text.splitlines() if line.strip()]
    stripped_lines = enumerate(map(bytes.strip, new_text.splitlines()), 1)
    new_lines = {line_number: line for line_number, line in stripped_lines if line}
    line_numbers = list(new_lines)
    blocks = find_diff_blocks(old_lines, list(new_lines.values()))
    return make_lines(line_numbers[position - 1] for block in blocks for position in block.new)


def _build_file(
    path: str, baseline: Baseline, tree: WorkingTree, added_lines: Mapping[str, Lines]
) -> RecordedFile:
    """Return the coverage of ``path``. A stale test has not run the ``added_lines``."""
    file, support = RecordedFile(path, tree.read_file(path)), get_report_support(path)
    for index, lines in baseline.get_column(keys.CODE + path).items():
        row = baseline.rows[index]
        is_shared = row.kind in _SHARED_KINDS and row.name != UNMENTIONED_SCOPE
        if row.kind == "test":
            if index in baseline.stale_reasons:
                lines &= ~added_lines.get(path, 0)
            file.tests.append((row, lines))
        elif is_shared or support.is_startup_row(row):
            file.shared_lines |= lines
        elif row.kind == "executable":
            file.listed_lines |= lines
            file.reported_path = row.reported_path
        elif row.kind == "span" and lines:
            name = row.function_name or row.name
            function = FunctionSpan(name, get_first_line(lines), lines.bit_length() - 1)
            file.spans.append(function)
            users = (baseline.rows[each] for each in baseline.get_column(MISSED_SPAN + row.name))
            if tests := [user for user in users if user.kind == "test"]:
                file.non_entering_tests[function] = tests
    return file
