"""Changed lines that no test runs, and the tests that run the other changed lines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from shortlist.diff_coverage import source
from shortlist.diff_coverage.call_graph import CallGraph, FunctionNode
from shortlist.diff_coverage.changes import ChangedFile, map_functions_to_lines
from shortlist.diff_coverage.coverage_index import CoverageIndex, FileReader
from shortlist.diff_coverage.statements import LineOriginMap, find_measured_statements
from shortlist.impact.language import get_language
from shortlist.model.lines import (
    Lines,
    get_first_line,
    iter_line_numbers,
    make_line_range,
    make_lines,
    merge_lines,
)
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import FunctionSpan

MAX_CALLER_DEPTH = 3  # For the search for a gap's nearest test.

type _Candidates = tuple[CoverageIndex, dict[str, Lines]]


class ChangedLine(NamedTuple):
    """The first changed line of an executable statement."""

    number: int
    function: str  # Empty outside any function.
    tests: tuple[str, ...]
    is_covered: bool  # A line can run without a test: at import, or in a shared fixture.
    estimated: bool  # No test has run this text, so the coverage is that of its origin.


class Gap(NamedTuple):
    """The uncovered changed lines of one function. The field names are JSON keys."""

    path: str
    function: str
    lines: list[int]
    nearest: str | None  # The existing test to start from.

    def format_location(self) -> str:
        """Return the path and the ranges of lines, such as "shop.py:3-5,9"."""
        ranges = []
        for _, pairs in groupby(enumerate(self.lines), lambda pair: pair[1] - pair[0]):
            first, *rest = (line_number for _, line_number in pairs)
            ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
        return f"{self.path}:{','.join(ranges)}"


@dataclass
class FileGaps:
    file: ChangedFile
    lines: list[ChangedLine]
    gaps: list[Gap]


@dataclass
class ChangeCoverage:
    """The coverage of a change."""

    files: list[FileGaps] = field(default_factory=list)
    diagnostics: list[str] = field(default_factory=list)

    @property
    def gaps(self) -> list[Gap]:
        return [gap for file in self.files for gap in file.gaps]

    @property
    def changed_count(self) -> int:
        return sum(len(file.lines) for file in self.files)

    @property
    def covered_count(self) -> int:
        return sum(line.is_covered for file in self.files for line in file.lines)

    @property
    def covered_percent(self) -> float:
        return 100 * self.covered_count / self.changed_count if self.changed_count else 100.0


class _SuiteView:
    """One suite's records of a file, addressed by the line numbers of its new text."""

    def __init__(self, index: CoverageIndex, call_graph: CallGraph, file: ChangedFile) -> None:
        self.index = index
        self.call_graph = call_graph
        self.records = index.get_changed_file(file)
        self._added_names = {each.name for each in file.functions if each.status == "added"}
        self._origins = None
        if self.records.text != file.new:
            self._origins = LineOriginMap(file.path, self.records.text or b"", file.new or b"")

    def map_to_recorded(self, lines: Lines, function: FunctionSpan | None = None) -> Lines:
        """Return the origins of ``lines``, which are in ``function``, in the recorded text."""
        if self._origins is None:
            return lines
        if (
            function
            and function.name in self._added_names
            and not self.records.find_functions_named(function.name)
        ):
            return 0
        return make_lines(filter(None, map(self._origins.get_origin, iter_line_numbers(lines))))

    def is_estimated(self, line_number: int) -> bool:
        """Return True if the line at ``line_number`` is newer than the records."""
        return self._origins is not None and not self._origins.is_unchanged(line_number)

    def is_executable(self, lines: Lines) -> bool:
        """Return False only if a coverage report says that exactly ``lines`` contain no code."""
        executable_lines = self.records.executable_lines
        if not executable_lines or any(map(self.is_estimated, iter_line_numbers(lines))):
            return True
        return bool(self.map_to_recorded(lines) & (executable_lines | self.records.executed_lines))


def find_gaps(
    files: Sequence[ChangedFile], indexes: Sequence[CoverageIndex], read_file: FileReader
) -> ChangeCoverage:
    """Return the coverage of the changes in ``files``.

    ``indexes`` has each suite's records, and ``read_file`` returns a file after the change.
    """
    result = ChangeCoverage()
    suites = [(index, CallGraph(index, read_file, files)) for index in indexes]
    for file in files:
        views = [_SuiteView(index, call_graph, file) for index, call_graph in suites]
        recorded_views = [view for view in views if view.records.text] or views[:1]
        lines_by_function = map_functions_to_lines(
            source.find_functions(file.path, file.new or b"")
        )
        changed_lines = list(_iter_changed_lines(file, recorded_views, lines_by_function))
        uncovered_lines = defaultdict(list)
        for line in changed_lines:
            if not line.is_covered:
                uncovered_lines[line.function].append(line.number)
        gaps = []
        for name, numbers in uncovered_lines.items():
            spans = (f for f in lines_by_function if f.name == name and f.lines >> numbers[0] & 1)
            nearest_test = _find_nearest_test(file, next(spans, None), numbers[0], views)
            gaps.append(Gap(file.path, name, numbers, nearest_test))
        if changed_lines:
            result.files.append(FileGaps(file, changed_lines, gaps))
    return result


def _iter_changed_lines(
    file: ChangedFile, views: Sequence[_SuiteView], lines_by_function: Mapping[FunctionSpan, Lines]
) -> Iterator[ChangedLine]:
    text, edited_lines = file.new or b"", file.new_lines
    code = source.split_code_lines(file.path, text)
    statements = find_measured_statements(file.path, text)
    changed_statements = {
        lines
        for lines in statements
        if lines & edited_lines and any(view.is_executable(lines) for view in views)
    }
    all_changed_lines = merge_lines(changed_statements)
    function_by_line = {
        number: function
        for function, lines in lines_by_function.items()
        for number in iter_line_numbers(lines & all_changed_lines)
    }
    executes_headers = get_language(file.path).executes_function_headers

    def is_in_body(lines: Lines, function: FunctionSpan) -> bool:
        indentation = source.get_indentation(code[get_first_line(lines) - 1])
        return indentation > source.get_indentation(code[function.first_line - 1])

    for lines in sorted(changed_statements, key=get_first_line):
        number = get_first_line(lines & edited_lines)
        function = function_by_line.get(number)
        if function and executes_headers and not is_in_body(lines, function):
            # A header runs at import, which tests nothing. It counts only if the body is unchanged,
            # and is covered if the body is.
            body = merge_lines(
                each for each in statements if each & function.lines and is_in_body(each, function)
            )
            if body & all_changed_lines:
                continue
            lines = body or lines
        origins = [(view.records, view.map_to_recorded(lines, function)) for view in views]
        tests = {test for records, each in origins for test in records.find_tests_running(each)}
        yield ChangedLine(
            number,
            function.name if function else "",
            tuple(sorted(tests)),
            is_covered=any(records.executed_lines & each for records, each in origins),
            estimated=all(view.is_estimated(number) for view in views),
        )


def _find_nearest_test(
    file: ChangedFile, function: FunctionSpan | None, line_number: int, views: Sequence[_SuiteView]
) -> str | None:
    """Return the simplest of the tests that run closest to ``line_number``."""
    for index, tests in _iter_candidates(file, function, line_number, views):
        if tests:
            *_, nearest_test = min(
                (index.count_dependencies(test), lines.bit_count(), index.tests[test].seconds, test)
                for test, lines in tests.items()
            )
            return nearest_test
    return None


def _iter_candidates(
    file: ChangedFile, function: FunctionSpan | None, line_number: int, views: Sequence[_SuiteView]
) -> Iterator[_Candidates]:
    """Yield tests by distance: in ``function``, in its callers, in ``file``, in other files."""
    if function:
        preceding = range(line_number, function.first_line - 1, -1)
        following = range(line_number, function.last_line + 1)
        yield from _iter_tests_by_line([*preceding, *following], function, views)
        callee = FunctionNode(file.path, function.name), Reason(Rule.FUNCTION, function.name)
        for view in views:
            for caller in view.call_graph.find_callers([callee], MAX_CALLER_DEPTH):
                for recorded_function in caller.functions:
                    yield view.index, view.index.find_entering_tests(recorded_function)

    line_count = len((file.new or b"").splitlines())
    all_lines = make_line_range(1, line_count)
    if any(v.map_to_recorded(all_lines) & merge_lines(v.records.tests.values()) for v in views):
        by_distance = sorted(range(1, line_count + 1), key=lambda other: abs(other - line_number))
        yield from _iter_tests_by_line(by_distance, None, views)

    for view in views:
        for path in _sort_by_proximity(view.index.paths, file.path):
            yield view.index, view.index.get_file(path).tests


def _iter_tests_by_line(
    line_numbers: Iterable[int], function: FunctionSpan | None, views: Sequence[_SuiteView]
) -> Iterator[_Candidates]:
    for line_number in line_numbers:
        for view in views:
            recorded_lines = view.map_to_recorded(1 << line_number, function)
            yield view.index, view.records.find_tests_running(recorded_lines)


def _sort_by_proximity(paths: Iterable[str], target_path: str) -> list[str]:
    """Return ``paths``, first those with the most directories in common with ``target_path``."""
    directories = set(PurePosixPath(target_path).parents)
    return sorted(
        paths, key=lambda path: (-len(directories.intersection(PurePosixPath(path).parents)), path)
    )
