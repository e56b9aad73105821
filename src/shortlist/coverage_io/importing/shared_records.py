"""Build the records of an import other than tests: source files, scopes and modules."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from shortlist.coverage_io.formats.report import NO_TEST, Coverage, Report, add_coverage
from shortlist.coverage_io.importing.dependencies import MISSED_SPAN, build_unmentioned_scope
from shortlist.coverage_io.importing.spans import find_reported_functions
from shortlist.coverage_io.language import ALL_LINES, get_report_support, list_report_supports
from shortlist.model import keys
from shortlist.model.baseline import Baseline
from shortlist.model.lines import Lines
from shortlist.model.record import Record, Row
from shortlist.workspace.tree import WorkingTree

OUTSIDE_TESTS_SCOPE = "reported outside any test"


class SharedRecordBuilder:
    def __init__(self, report: Report, baseline: Baseline, tree: WorkingTree) -> None:
        """Build on ``baseline``. This removes the lines outside tests from ``report``."""
        self._report = report
        self._baseline = baseline
        self._tree = tree
        self._outside_coverage = report.coverage.pop(NO_TEST, {})
        # All tests share one object per key and per set of lines.
        self._code_keys = {path: keys.CODE + path for path in report.sources}
        self._interned_lines: dict[Lines, Lines] = {}
        self._load_keys = {
            path: get_report_support(path).get_load_key(path) for path in report.sources
        }
        self._span_names: dict[tuple[str, int], str] = {}
        self._body_lines: dict[str, Lines] = {}
        self._top_level_coverage: Coverage = {}

    def convert_coverage(self, coverage: Mapping[str, Lines]) -> dict[str, Lines]:
        """Return the dependencies for ``coverage``. Top-level lines go to the module's record."""
        dependencies = {}
        for path, lines in coverage.items():
            if lines and (load_key := self._load_keys[path]):
                dependencies[load_key] = 0
                lines = self._split_off_top_level(path, lines)
            if lines:
                dependencies[self._code_keys[path]] = self._interned_lines.setdefault(lines, lines)
        return dependencies

    def list_missed_span_keys(self, test_id: str) -> list[str]:
        """Return the keys of the functions that ``test_id`` is reported not to enter."""
        missed_spans = self._span_names.keys() & self._report.missed_spans.get(test_id, ())
        return [MISSED_SPAN + self._span_names[location] for location in sorted(missed_spans)]

    def iter_source_records(self) -> Iterator[Record]:
        """Yield the executable lines and the function spans of each source file."""
        for path, source in self._report.sources.items():
            if source.executable_lines and not source.lists_only_executed:
                row = Row(path, "executable", path=path, reported_path=source.reported_path)
                yield self._extend_record(row, {keys.CODE + path: source.executable_lines})
            functions = find_reported_functions(path, source)
            name_counts = Counter(function.name for function in functions)
            for function in functions:
                name = f"{path}:{function.name}"
                if name_counts[function.name] > 1:
                    name += f":{function.first_line}"
                self._span_names[path, function.first_line] = name
                row = Row(name, "span", path=path, function_name=function.name)
                yield Record(row, {keys.CODE + path: function.lines})

    def iter_scopes(self) -> Iterator[tuple[Record, Collection[str]]]:
        """Yield each scope of work that may serve several tests, with the ids of those tests."""
        for path, fixtures in self._report.shared_fixtures.items():
            row = Row(f"reported fixtures of {path}", "scope", label=f"a wide fixture of {path}")
            dependencies = self.convert_coverage(fixtures.coverage)
            yield self._extend_record(row, dependencies), fixtures.test_ids
        if dependencies := self.convert_coverage(self._outside_coverage):
            row = Row(OUTSIDE_TESTS_SCOPE, "scope", label="code that ran outside any test")
            yield self._extend_record(row, dependencies), list(self._report.coverage)

    def iter_final_records(self, mentioned_paths: Collection[str]) -> Iterator[Record]:
        """Yield the modules and the unmentioned scope, after all coverage has been converted."""
        for path, lines in self._top_level_coverage.items():
            row = Row(f"{path} as reported", "module", path=path)
            yield self._extend_record(row, {keys.CODE + path: lines})
        if self._report.sources:
            yield self._build_unmentioned_scope(mentioned_paths)

    def _build_unmentioned_scope(self, mentioned_paths: Collection[str]) -> Record:
        """Return the scope, which includes the top level of modules that no report shows loading.

        No report shows which tests read the constants of such a module.
        """
        paths = {*mentioned_paths, *self._baseline.list_subjects(keys.CODE)}
        row, file_dependencies = build_unmentioned_scope(self._tree, paths)
        dependencies = dict(file_dependencies)
        paths -= self._top_level_coverage.keys()
        paths -= {row.path for row in self._baseline.rows if row.kind == "module"}
        for support in list_report_supports():
            for path, lines in support.find_load_time_lines(sorted(paths), self._tree).items():
                dependencies[keys.CODE + path] = lines
                if load_key := support.get_load_key(path):
                    dependencies[load_key] = 0
        return Record(row, dependencies)

    def _split_off_top_level(self, path: str, lines: Lines) -> Lines:
        """Return the part of ``lines`` inside function bodies, and note the rest for ``path``.

        Loading a module runs each definition's line, which would count as entering the function.
        """
        if path not in self._body_lines:
            self._body_lines[path] = ALL_LINES
            if not self._report.sources[path].spans:
                text = self._tree.read_file(path) or b""
                self._body_lines[path] = get_report_support(path).find_body_lines(text)
        if top_level_lines := lines & ~self._body_lines[path]:
            add_coverage(self._top_level_coverage, {path: top_level_lines})
        return lines & self._body_lines[path]

    def _extend_record(self, row: Row, dependencies: dict[str, Lines]) -> Record:
        """Return ``row`` with its earlier dependencies too, which earlier imports rely on."""
        index = self._baseline.shared_indexes.get((row.kind, row.name))
        if index is not None and row.kind == "scope":
            add_coverage(dependencies, self._earlier_scopes[row.name])
        elif index is not None:
            earlier = {key: self._baseline.get_column(key).get(index, 0) for key in dependencies}
            add_coverage(dependencies, earlier)
        return Record(row, dependencies)

    @cached_property
    def _earlier_scopes(self) -> dict[str, Mapping[str, Lines]]:
        shared_indexes = self._baseline.shared_indexes
        indexes = [index for (kind, _), index in shared_indexes.items() if kind == "scope"]
        return {row.name: dependencies for row, dependencies in self._baseline.get_records(indexes)}
