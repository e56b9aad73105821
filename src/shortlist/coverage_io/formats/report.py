"""The content of another tool's report, independent of its format."""

import io
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import IO, Literal, NamedTuple

from shortlist.model.labels import Labels
from shortlist.model.lines import Lines
from shortlist.model.tree import FunctionSpan

MAX_LINE_NUMBER = 1_000_000  # Line sets are bitmaps, so a larger number would waste memory.
NO_TEST = ""  # The test id in a report that names no test, and for lines outside every test.

type Coverage = dict[str, Lines]  # The executed lines, by path.
type CaseOutcome = Literal["passed", "skipped", "failed"]


class ReportFormatError(ValueError):
    """Invalid content. The message has the cause and the remedy; the caller adds the file name."""


class CaseResult(NamedTuple):
    """The result of one test case."""

    name: str
    class_name: str
    outcome: CaseOutcome
    seconds: float = 0.0
    suite_name: str = ""
    time_ns: int = 0  # When its report was made.


class GroupFailure(NamedTuple):
    """A failure of a class, file or suite, such as a set-up or collection error."""

    names: tuple[str, ...]  # Candidate names of the group, the most specific first.
    cases: tuple[CaseResult, ...] = ()  # The members that the report lists.
    is_suite: bool = False  # Its name may be arbitrary, so it may contain any test.


class SharedFixtures(NamedTuple):
    """The fixtures of one file that outlive a test."""

    test_ids: list[str]
    coverage: Coverage


class Timestamp(NamedTuple):
    """A time written in a report, rounded up to the end of its last digit."""

    # If it has no time zone, both its local and its UTC interpretation.
    candidates_ns: tuple[int, ...]


@dataclass
class SourceInfo:
    """The data about one source file that is independent of tests."""

    executable_lines: Lines = 0
    spans: set[FunctionSpan] = field(default_factory=set)
    function_starts: dict[int, str] = field(default_factory=dict)  # Those with no last line.
    quoted_lines: dict[int, str] = field(default_factory=dict)  # Source text, by line number.
    reported_path: str = ""  # Its name in function documents, if that differs from its path.
    lists_only_executed: bool = True  # No report has listed the lines that did not run.

    def merge_from(self, other: SourceInfo) -> None:
        """Add the data in ``other``."""
        self.executable_lines |= other.executable_lines
        self.spans |= other.spans
        self.function_starts |= other.function_starts
        self.quoted_lines |= other.quoted_lines
        self.lists_only_executed &= other.lists_only_executed
        self.reported_path = other.reported_path or self.reported_path


@dataclass
class FileCoverage:
    """The coverage of one file by all tests, for export."""

    path: str
    test_counts: dict[int, int]  # By executable line, in ascending order.
    functions: list[tuple[FunctionSpan, int]]  # Each with the number of tests that entered it.

    @property
    def covered_line_count(self) -> int:
        return sum(map(bool, self.test_counts.values()))


@dataclass
class Report:
    """Parsers store paths as written. ``PathResolver`` converts them to the project's paths."""

    labels: Labels = field(default_factory=Labels)
    kind: Literal["lines", "documents", "bytecode", "contexts", "results"] = "lines"
    sources: dict[str, SourceInfo] = field(default_factory=lambda: defaultdict(SourceInfo))
    base_directories: list[str] = field(default_factory=list)  # For its relative paths.
    timestamps: set[Timestamp] = field(default_factory=set)
    cases: list[CaseResult] = field(default_factory=list)
    group_failures: list[GroupFailure] = field(default_factory=list)
    shared_fixtures: dict[str, SharedFixtures] = field(default_factory=dict)  # By path.
    diagnostics: list[str] = field(default_factory=list)

    # By test id.
    coverage: dict[str, Coverage] = field(default_factory=lambda: defaultdict(dict))
    # The part of ``coverage`` that ran in set-up or teardown.
    fixture_coverage: dict[str, Coverage] = field(default_factory=lambda: defaultdict(dict))
    # The path and first line of each function that the test does not enter.
    missed_spans: dict[str, set[tuple[str, int]]] = field(default_factory=lambda: defaultdict(set))
    seconds: dict[str, float] = field(default_factory=dict)
    incomplete_reasons: dict[str, str] = field(default_factory=dict)
    coverage_times_ns: dict[str, int] = field(default_factory=dict)  # Of its oldest report.

    def merge_from(self, other: Report) -> None:
        """Add the content of ``other``."""
        for test_id, coverage in other.coverage.items():
            add_coverage(self.coverage[test_id], coverage)
        for path, source in other.sources.items():
            self.sources[path].merge_from(source)
        for path, fixtures in other.shared_fixtures.items():
            existing = self.shared_fixtures.setdefault(path, SharedFixtures([], {}))
            existing.test_ids.extend(fixtures.test_ids)
            add_coverage(existing.coverage, fixtures.coverage)
        for test_id, spans in other.missed_spans.items():
            self.missed_spans[test_id] |= spans
        for test_id, seconds in other.seconds.items():
            self.seconds[test_id] = max(seconds, self.seconds.get(test_id, 0.0))
        for test_id, time_ns in other.coverage_times_ns.items():
            earlier_time_ns = self.coverage_times_ns.get(test_id, time_ns)
            self.coverage_times_ns[test_id] = min(time_ns, earlier_time_ns)
        self.cases += other.cases
        self.group_failures += other.group_failures
        self.incomplete_reasons |= other.incomplete_reasons
        self.diagnostics += other.diagnostics

    def add_line(self, path: str, line_number: int, is_executed: bool) -> None:
        """Record an executable line of ``path``, in a report that names no test."""
        line = make_line_bit(line_number)
        self.sources[path].executable_lines |= line
        coverage = self.coverage[NO_TEST]
        coverage[path] = coverage.get(path, 0) | (line if is_executed else 0)


def make_line_bit(line_number: int) -> Lines:
    """Return the set of ``line_number``; for 0, which compilers give generated code, no line."""
    return 1 << validate_line_number(line_number) if line_number else 0


def validate_line_number(line_number: int) -> int:
    """Return ``line_number``, or raise ``ReportFormatError`` if it is out of range."""
    if not 0 <= line_number <= MAX_LINE_NUMBER:
        raise ReportFormatError(
            f"{line_number} is no line number: the range is 1 to {MAX_LINE_NUMBER:,}"
        )
    return line_number


def add_coverage(target: Coverage, addition: Mapping[str, Lines]) -> None:
    """Add the lines in ``addition`` to ``target``."""
    for path, lines in addition.items():
        target[path] = target[path] | lines if path in target else lines


def merge_coverage(parts: Iterable[Mapping[str, Lines]]) -> Coverage:
    """Return the union of ``parts``."""
    merged: Coverage = {}
    for part in parts:
        add_coverage(merged, part)
    return merged


def decode_stream(stream: IO[bytes]) -> io.TextIOWrapper:
    """Return ``stream`` as UTF-8 text, without a byte order mark."""
    return io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")


def make_truncation_error(position: str) -> ReportFormatError:
    """Return the error for a report that ends at ``position``, such as "inside line 3"."""
    return ReportFormatError(f"the report is truncated, as it ends {position}: write it again")
