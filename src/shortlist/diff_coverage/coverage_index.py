"""Which tests ran which lines and functions, by test id instead of by row index."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from shortlist.diff_coverage import source
from shortlist.diff_coverage.changes import ChangedFile, describe_edit
from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.impact.language import is_parsed_source
from shortlist.impact.text import build_line_map
from shortlist.model import keys
from shortlist.model.baseline import Baseline, Column, RowIndex
from shortlist.model.lines import Lines, get_first_line, merge_lines
from shortlist.model.tree import Edit, FunctionSpan

type FileReader = Callable[[str], bytes | None]


class RecordedFunction(NamedTuple):
    """A function, with its span in the text that the records refer to."""

    path: str
    function: FunctionSpan


@dataclass
class FileRecords:
    """The records of one file. All line numbers refer to ``text``."""

    path: str
    text: bytes | None = None
    tests: dict[str, Lines] = field(default_factory=dict)
    shared_lines: Lines = 0  # Executed at import, or by a fixture that serves several tests.
    executable_lines: Lines = 0  # Known only from a coverage report.
    spans: list[FunctionSpan] = field(default_factory=list)
    # From function hooks, by the caller's path and name: the first lines of its callees.
    callee_lines: dict[tuple[str, str], Lines] = field(default_factory=dict)

    @cached_property
    def functions(self) -> list[FunctionSpan]:
        return self.spans or (source.find_functions(self.path, self.text) if self.text else [])

    @cached_property
    def executed_lines(self) -> Lines:
        return merge_lines(set(self.tests.values())) | self.shared_lines

    def find_functions_named(self, name: str) -> list[FunctionSpan]:
        """Return the functions whose qualified name is ``name``."""
        return [function for function in self.functions if function.name == name]

    def find_tests_running(self, lines: Lines) -> dict[str, Lines]:
        """Return the tests that ran any of ``lines``, each with those that it ran."""
        return {test: common for test, ran in self.tests.items() if (common := ran & lines)}


class CoverageIndex:
    """A view, by file, of all the baselines that a comparison uses."""

    def __init__(self, comparison: BaselineComparison, read_file: FileReader) -> None:
        """``read_file`` returns a file's content in the tree that was compared."""
        self.tests = comparison.tests
        self._read_file = read_file
        self._impacts = [comparison.impact]
        # For each impact, the test rows that count. None stands for all.
        self._row_filters: list[set[RowIndex] | None] = [None]
        for impact, row_indexes in comparison.supplements:
            if row_indexes:
                self._impacts.append(impact)
                self._row_filters.append(set(row_indexes))
        self._records_by_path: dict[str, FileRecords] = {}

    @cached_property
    def paths(self) -> set[str]:
        return {
            path for impact in self._impacts for path in impact.baseline.list_subjects(keys.CODE)
        }

    def count_dependencies(self, test_id: str) -> int:
        """Return the number of files and other inputs on which ``test_id`` depends."""
        for impact in reversed(self._impacts):
            row_index = impact.baseline.test_indexes.get(test_id)
            if row_index is not None and impact.baseline.rows[row_index] is self.tests[test_id]:
                return impact.baseline.dependency_counts[row_index]
        return 0

    def prefetch_files(self, paths: Iterable[str]) -> None:
        """Read the columns of ``paths`` in one round trip per baseline."""
        column_keys = [keys.CODE + path for path in paths]
        for impact in self._impacts:
            impact.baseline.prefetch_columns(column_keys)

    def get_file(self, path: str) -> FileRecords:
        """Return the records of ``path``. They are empty if it has none."""
        if path not in self._records_by_path:
            self._records_by_path[path] = self._load_records(path)
        return self._records_by_path[path]

    def get_changed_file(self, file: ChangedFile) -> FileRecords:
        """Return the records of ``file``, under its old path if they lack the new one."""
        has_only_old_path = file.old_path and file.path not in self.paths
        return self.get_file(file.old_path if has_only_old_path else file.path)

    def find_changed_functions(self, file: ChangedFile) -> Iterator[RecordedFunction]:
        """Return the changed functions of ``file`` that the records know.

        The records may be from either side of the change, or from neither.
        """
        records = self.get_changed_file(file)
        spans = dict.fromkeys(_find_changed_spans(file, records))
        return (RecordedFunction(records.path, span) for span in spans)

    def find_entering_tests(self, function: RecordedFunction) -> dict[str, Lines]:
        """Return the tests that enter ``function``, each with the lines of it that it ran."""
        return self.get_file(function.path).find_tests_running(function.function.lines)

    def _load_records(self, path: str) -> FileRecords:
        key, records = keys.CODE + path, FileRecords(path)
        digest = None
        for impact, row_filter in zip(self._impacts, self._row_filters, strict=True):
            baseline = impact.baseline
            if key not in baseline.digests:
                continue
            column = baseline.get_column(key)
            if digest is None:
                digest = baseline.digests[key]
                unchanged_text = None if key in impact.changed_digests else self._read_file(path)
                records.text = unchanged_text or baseline.get_texts([path]).get(path)
            elif baseline.digests[key] != digest:
                other_text = baseline.get_texts([path]).get(path)
                if not (other_text and records.text):
                    continue
                line_map = build_line_map(other_text, records.text)
                column = {row_index: line_map(lines) for row_index, lines in column.items()}
            self._add_column(records, baseline, column, row_filter)
        return records

    def _add_column(
        self,
        records: FileRecords,
        baseline: Baseline,
        column: Column,
        row_filter: Collection[RowIndex] | None,
    ) -> None:
        rows, spans = baseline.rows, []
        for row_index, lines in column.items():
            row = rows[row_index]
            if row.kind == "test":
                if (row_filter is None or row_index in row_filter) and row.name in self.tests:
                    records.tests[row.name] = lines
            elif row.kind == "span" and lines:
                name = row.function_name or row.name
                spans.append(FunctionSpan(name, get_first_line(lines), lines.bit_length() - 1))
            elif row.kind == "site" and row.function_name:
                records.callee_lines[row.path, row.function_name] = lines
            elif row.kind == "executable":
                records.executable_lines |= lines
            elif row.kind in ("scope", "module", "import"):
                records.shared_lines |= lines
        records.spans = records.spans or sorted(spans, key=lambda span: span.first_line)


def _find_changed_spans(file: ChangedFile, records: FileRecords) -> list[FunctionSpan]:
    """Return the spans, in the text of ``records``, of the changed functions of ``file``."""
    if not (records.spans or is_parsed_source(file.path)):
        # The file is matched as one unit, so it is covered as one.
        last_line = records.executed_lines.bit_length()
        return [FunctionSpan(file.path, 1, last_line)] if records.tests else []
    if records.text in (file.old, None):
        return [changed.old for changed in file.functions if changed.old]
    if records.spans:
        names = {changed.name for changed in file.functions}
        other_text = file.old if records.text == file.new else file.new
        difference = describe_edit(Edit(file.path, records.text, other_text), records.spans)
        return [
            changed.old
            for changed in difference.functions
            if changed.old and (changed.name in names or not names)
        ]
    if records.text == file.new:
        return [changed.new for changed in file.functions if changed.new]
    return [span for each in file.functions for span in records.find_functions_named(each.name)]
