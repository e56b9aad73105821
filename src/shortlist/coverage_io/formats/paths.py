"""Resolve the paths in a report to the project's files, and check the report against them."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from shortlist.coverage_io.formats.report import (
    Coverage,
    Report,
    ReportFormatError,
    SourceInfo,
    make_truncation_error,
)
from shortlist.model import keys
from shortlist.model.lines import make_line_range
from shortlist.workspace.tree import DIRECTORY_DIGEST, WorkingTree

MAP_HINT = "give their location with --map FROM=TO"
REVISION_HINT = "name the revision that ran with --at REV"
_ABSOLUTE_PATH = re.compile(r"/|[A-Za-z]:/")
_SYSTEM_PATH = re.compile(
    r"/usr/(local/)?(include|lib\w*)/|.*/lib/(gcc|clang)/|.*\.sdk/|.*/node_modules/"
)


class PathResolver:
    def __init__(self, tree: WorkingTree, prefix_maps: Sequence[tuple[str, str]] = ()) -> None:
        """Resolve to files of ``tree``. ``prefix_maps`` apply before any heuristic."""
        self.tree = tree
        self.unresolved_paths: set[str] = set()  # Neither the project's nor the system's.
        self._prefix_maps = [
            (_normalize_path(old) if old else "", _normalize_path(new)) for old, new in prefix_maps
        ]
        self._root = _normalize_path(os.path.realpath(tree.root))
        self._line_counts: dict[str, int | None] = {}

    def resolve_report(self, report: Report, file: Path) -> Report:
        """Return ``report``, read from ``file``, with project paths and without other files."""
        resolved = self._resolve_paths(report, file)
        sources: dict[str, SourceInfo] = defaultdict(SourceInfo)
        for name, path in resolved.items():
            sources[path].merge_from(report.sources[name])
            sources[path].lists_only_executed = report.kind == "contexts"
            is_relative = not _ABSOLUTE_PATH.match(_normalize_path(name))
            if report.kind == "documents" and name != path and is_relative:
                sources[path].reported_path = name
        if any(resolved.get(name) != name for name in report.sources):
            for table in (report.coverage, report.fixture_coverage):
                for test_id, coverage in table.items():
                    table[test_id] = _rename_paths(coverage, resolved)
            for test_id, spans in report.missed_spans.items():
                report.missed_spans[test_id] = {
                    (resolved[name], first_line) for name, first_line in spans if name in resolved
                }
        report = replace(report, sources=sources)
        for path, source in sources.items():
            self._check_quoted_lines(path, source)
        self._check_line_counts(report)
        return report

    def _resolve_paths(self, report: Report, file: Path) -> dict[str, str]:
        """Return the project path for each name in ``report`` that has one."""
        mapped = {name: self._apply_prefix_maps(name) for name in report.sources}
        report_directory = self._make_relative(_normalize_path(os.path.abspath(file.parent))) or "."
        bases = [self._apply_prefix_maps(base) for base in report.base_directories]
        start = "."
        if report.kind != "documents":
            start = self._find_start_directory(mapped.values(), report_directory)
        resolved, pending = {}, {}
        for name, path in mapped.items():
            is_absolute = _ABSOLUTE_PATH.match(path)
            joined = [] if is_absolute else [_normalize_path(f"{base}/{path}") for base in bases]
            candidates = (self._make_relative(each, start) for each in (*joined, path))
            if match := next(filter(self._is_file, filter(None, candidates)), None):
                resolved[name] = match
            elif not _SYSTEM_PATH.match(path) or path.startswith(self._root + "/"):
                pending[name] = joined[0] if len(joined) == 1 else path
        for name, path in pending.items():
            match = self._match_by_suffix(
                path, mapped[name], report.sources[name], report_directory
            )
            if not match and report.kind == "documents":
                match = self._make_relative(
                    path
                )  # Documents have spans, so the file may be absent.
            if match:
                resolved[name] = match
        for name in _find_nested_duplicates(resolved, mapped):
            del resolved[name]
            self.unresolved_paths.add(name)
        self.unresolved_paths.update(pending.keys() - resolved.keys())
        return resolved

    def _find_start_directory(self, paths: Iterable[str], report_directory: str) -> str:
        """Return ``report_directory`` or the ancestor from which most relative ``paths`` exist."""
        relative_paths = [path for path in paths if not _ABSOLUTE_PATH.match(path)]

        def count_existing(directory: str) -> int:
            joined = (_normalize_path(f"{directory}/{path}") for path in relative_paths)
            return sum(map(self._is_file, joined))

        ancestors = (parent.as_posix() for parent in Path(report_directory).parents)
        return max([report_directory, *ancestors], key=count_existing)

    def _match_by_suffix(
        self, path: str, reported_path: str, source: SourceInfo, report_directory: str
    ) -> str | None:
        """Return the file that shares the most trailing components with ``path``.

        The base name alone is not enough if both paths have directories, and these differ.
        """
        components = [component for component in path.split("/") if component != ".."]
        reported_length = sum(component != ".." for component in reported_path.split("/"))
        scores = {}
        for candidate in self._paths_by_base_name.get(components[-1], ()):
            candidate_components = candidate.split("/")
            common_count = _count_common_components(candidate_components[::-1], components[::-1])
            if common_count >= min(2, len(candidate_components), reported_length):
                scores[candidate] = (common_count, common_count == len(candidate_components))
        best = _find_maxima(scores)
        if len(best) > 1:
            best = [each for each in best if self._contains_functions(each, source)] or best
        if len(best) > 1:
            directories = report_directory.split("/")
            best = _find_maxima(
                {each: _count_common_components(each.split("/"), directories) for each in best}
            )
        if len(best) > 1:
            raise ReportFormatError(f"{reported_path} could be {best[0]} or {best[1]}: {MAP_HINT}")
        return best[0] if best else None

    def _contains_functions(self, path: str, source: SourceInfo) -> bool:
        text = self.tree.read_file(path) or b""
        return all(os.fsencode(function.name) in text for function in source.spans)

    def _make_relative(self, path: str, start: str = ".") -> str | None:
        """Return ``path``, taken from ``start``, relative to the root; None if it is outside."""
        if not _ABSOLUTE_PATH.match(path):
            path = _normalize_path(f"{start}/{path}")
            return None if path.split("/")[0] == ".." else path
        real_path = _normalize_path(os.path.realpath(path)) if os.path.isabs(path) else path
        for candidate in (path, real_path):
            if f"{candidate}/".startswith(self._root + "/"):
                return candidate[len(self._root) + 1 :] or "."
        return None

    def _apply_prefix_maps(self, reported_path: str) -> str:
        """Return ``reported_path`` normalized and mapped. An empty prefix maps relative paths."""
        path = _normalize_path(reported_path)
        for old, new in self._prefix_maps:
            if old:
                is_match = f"{path}/".startswith(old.rstrip("/") + "/")
            else:
                is_match = not _ABSOLUTE_PATH.match(path)
            if is_match:
                return _normalize_path(f"{new}/{path[len(old) :]}")
        return path

    def _is_file(self, path: str) -> bool:
        digest = self.tree.get_digest(keys.CODE + path)
        return digest not in (None, keys.ABSENT, DIRECTORY_DIGEST, "special")

    @cached_property
    def _paths_by_base_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self.tree.list_files():
            paths[posixpath.basename(path)].append(path)
        return paths

    def _check_quoted_lines(self, path: str, source: SourceInfo) -> None:
        """Raise ``ReportFormatError`` unless ``source`` quotes all of ``path`` or none of it."""
        if not source.quoted_lines:
            return
        text = (self.tree.read_file(path) or b"").decode("utf-8-sig", "surrogateescape")
        lines = text.rstrip().split("\n")
        for line_number, quoted in source.quoted_lines.items():
            actual = lines[line_number - 1] if line_number <= len(lines) else ""
            if actual.split() != quoted.lstrip("\ufeff").split():
                raise ReportFormatError(
                    f"line {line_number} of {path} differs from the report's: {REVISION_HINT}"
                )
        last_line = max(source.quoted_lines)
        if last_line < len(lines):
            raise make_truncation_error(f"at line {last_line} of {path}, which has {len(lines)}")
        source.quoted_lines.clear()

    def _check_line_counts(self, report: Report) -> None:
        """Flag lines past the end of a file, which show that ``report`` is of other content."""
        for path, source in report.sources.items():
            if path not in self._line_counts:
                text = self.tree.read_file(path)
                self._line_counts[path] = None if text is None else text.count(b"\n") + 1
            line_count = self._line_counts[path]
            if line_count is None or source.executable_lines.bit_length() - 1 <= line_count:
                continue
            reason = f"the report has lines past the end of {path}: {REVISION_HINT}"
            if report.kind == "bytecode":  # Kotlin numbers inlined code from the end of the file.
                source.executable_lines &= make_line_range(1, line_count)
            elif report.kind == "documents":
                report.diagnostics.append(reason)
            else:
                for test_id, coverage in report.coverage.items():
                    if coverage.get(path):
                        report.incomplete_reasons[test_id] = reason


def _find_nested_duplicates(resolved: Mapping[str, str], mapped: Mapping[str, str]) -> list[str]:
    """Return the names whose inferred checkout root lies inside a more frequent one.

    A nested directory, such as build/vendor/, holds other files with the project's file names.
    """
    roots = {
        name: mapped[name].removesuffix(path)
        for name, path in resolved.items()
        if _ABSOLUTE_PATH.match(mapped[name])
    }
    counts = Counter(roots.values())
    return [
        name
        for name, root in roots.items()
        if root.endswith("/")
        and any(root.startswith(other) and counts[other] > counts[root] for other in counts)
    ]


def _rename_paths(coverage: Coverage, resolved: Mapping[str, str]) -> Coverage:
    renamed: Coverage = {}
    for name, lines in coverage.items():
        if path := resolved.get(name):
            renamed[path] = renamed[path] | lines if path in renamed else lines
    return renamed


def _find_maxima[Score: (int, tuple[int, bool])](scores: Mapping[str, Score]) -> list[str]:
    best_score = max(scores.values(), default=None)
    return [path for path, score in scores.items() if score == best_score]


def _normalize_path(path: str) -> str:
    return posixpath.normpath(path.removeprefix("file://").replace("\\", "/"))


def _count_common_components(first: Sequence[str], second: Sequence[str]) -> int:
    for index, (left, right) in enumerate(zip(first, second, strict=False)):
        if left != right:
            return index
    return min(len(first), len(second))
