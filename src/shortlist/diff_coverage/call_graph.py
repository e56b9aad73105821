"""``--callers``: the call graph, derived at plan time from identifiers and recorded coverage."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from shortlist.diff_coverage import source
from shortlist.diff_coverage.changes import ChangedFile, map_functions_to_lines
from shortlist.diff_coverage.coverage_index import CoverageIndex, FileReader, RecordedFunction
from shortlist.impact.language import get_language, is_parsed_source
from shortlist.model.lines import get_first_line, make_lines, merge_lines
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import FunctionSpan

_SCOPE_SEPARATOR = re.compile(r"\.|::")


class FunctionNode(NamedTuple):
    path: str
    name: str


class Caller(NamedTuple):
    functions: list[RecordedFunction]  # Empty if the caller has no record.
    reason: Reason


class CallGraph:
    """A lazy graph: only the files that contain a callee's identifier are parsed."""

    def __init__(
        self, index: CoverageIndex, read_file: FileReader, files: Sequence[ChangedFile]
    ) -> None:
        """``read_file`` returns a file's content after the change to ``files``."""
        self._index = index
        self._read_file = read_file
        self._changed_files = {file.path: file for file in files}
        self._code_by_path: dict[str, list[bytes]] = {}
        self._tests_by_node: dict[FunctionNode, set[str]] = {}

    def find_callers(
        self, callees: Iterable[tuple[FunctionNode, Reason]], max_depth: int
    ) -> list[Caller]:
        """Return the functions that reach ``callees`` in ``max_depth`` calls, the nearest first."""
        reasons = dict(callees)
        frontier, callers = list(reasons), []
        while frontier and max_depth:
            calls = [(callee, *call) for callee in frontier for call in self._iter_calls(callee)]
            frontier = []
            max_depth -= 1
            for callee, node, line_number in calls:
                text = f"{node.name} calls {callee.name}"
                cause = reasons[callee]
                reason = Reason(Rule.CALLER, text, node.path, line_number, node.name, cause)
                if node not in reasons:
                    reasons[node] = reason
                    frontier.append(node)
                    callers.append(Caller(self._find_recorded_functions(node), reason))
                elif not self._find_entering_tests(callee):
                    # The callee is new, and its caller changed in order to call it.
                    callers.append(Caller(self._find_recorded_functions(node), reason))
        return callers

    def _find_recorded_functions(self, node: FunctionNode) -> list[RecordedFunction]:
        file = self._changed_files.get(node.path)
        records = self._index.get_changed_file(file) if file else self._index.get_file(node.path)
        identifier = _get_call_identifier(node.path, node.name)
        spans = records.find_functions_named(node.name) or [
            span
            for span in records.spans
            if _get_call_identifier(node.path, span.name) == identifier
        ]
        return [RecordedFunction(records.path, span) for span in spans]

    def _iter_calls(self, callee: FunctionNode) -> Iterator[tuple[FunctionNode, int]]:
        """Yield each caller of ``callee``, with the line of the call or 0."""
        # Function hooks also record calls through pointers.
        for path, span in self._find_recorded_functions(callee):
            for caller, callee_lines in self._index.get_file(path).callee_lines.items():
                if callee_lines >> span.first_line & 1:
                    yield FunctionNode(*caller), 0
        yield from self._iter_calls_in_source(callee)

    def _iter_calls_in_source(self, callee: FunctionNode) -> Iterator[tuple[FunctionNode, int]]:
        """Yield the references to ``callee``. An ambiguous one needs a test that ran both ends."""
        language = get_language(callee.path)
        identifier = _get_call_identifier(callee.path, callee.name)
        paths = [
            path
            for path, text in self._texts.items()
            if identifier in text and get_language(path) == language
        ]
        self._index.prefetch_files(paths)
        other_definition_paths = {
            path
            for path in paths
            for function in self._parse_functions(path)
            if _get_call_identifier(path, function.name) == identifier
            and FunctionNode(path, function.name) != callee
        }
        is_constructor = callee.name.endswith(language.constructor_names)
        is_method = not is_constructor and _SCOPE_SEPARATOR.search(_strip_signature(callee.name))
        callee_tests = self._find_entering_tests(callee)
        for path in paths:
            is_shadowed = path in other_definition_paths
            is_unique = not other_definition_paths or (path == callee.path and not is_shadowed)
            for function, line_number in self._iter_references(path, identifier):
                node = FunctionNode(path, function.name)
                if node == callee:
                    continue
                if not callee_tests:
                    is_call = path == callee.path or not is_shadowed
                elif is_unique and not is_method:
                    is_call = True
                else:
                    is_call = not callee_tests.isdisjoint(self._find_entering_tests(node))
                if is_call:
                    yield node, line_number

    def _iter_references(self, path: str, identifier: bytes) -> Iterator[tuple[FunctionSpan, int]]:
        """Yield each function that uses ``identifier`` or an alias, with the first such line."""
        text, function_keyword = self._texts[path], get_language(path).function_keyword
        if path not in self._code_by_path:
            self._code_by_path[path] = source.split_code_lines(path, text, keep_strings=False)
        aliases = re.findall(rb"\b%s +as +(\w+)" % re.escape(identifier), text)
        names = b"|".join(map(re.escape, [identifier, *aliases]))
        not_definition = rb"(?<!%s )" % function_keyword.encode() if function_keyword else b""
        pattern = re.compile(rb"(?<!\w)%s(?<!class )(?:%s)(?!\w| *=[^=])" % (not_definition, names))
        code = self._code_by_path[path]
        matching_lines = make_lines(n for n, line in enumerate(code, 1) if pattern.search(line))
        if not matching_lines:
            return
        for function, lines in map_functions_to_lines(self._parse_functions(path)).items():
            references = lines & matching_lines
            if not function_keyword and _get_call_identifier(path, function.name) == identifier:
                references &= references - 1  # The first match is the definition itself.
            if references:
                yield function, get_first_line(references)

    def _parse_functions(self, path: str) -> list[FunctionSpan]:
        return source.find_functions(path, self._texts[path])

    def _find_entering_tests(self, node: FunctionNode) -> set[str]:
        if node not in self._tests_by_node:
            tests: set[str] = set()
            if functions := self._find_recorded_functions(node):
                lines = merge_lines(span.lines for _, span in functions)
                tests.update(self._index.get_file(functions[0].path).find_tests_running(lines))
            self._tests_by_node[node] = tests
        return self._tests_by_node[node]

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        """The source by path. Test files are excluded: a test is selected for what it runs."""
        test_files = {row.path for row in self._index.tests.values()}
        paths = sorted((self._index.paths | self._changed_files.keys()) - test_files)
        return {p: text for p in paths if is_parsed_source(p) and (text := self._read_file(p))}


def _strip_signature(name: str) -> str:
    """Return ``name`` without parameters and template arguments."""
    return re.sub(r"<[^<>]*>\.?", "", name).partition("(")[0].strip()


def _get_call_identifier(path: str, name: str) -> bytes:
    """Return the identifier by which source code calls the function ``name`` of ``path``."""
    *owners, member = _SCOPE_SEPARATOR.split(_strip_signature(name))
    if owners and member in get_language(path).constructor_names:
        return os.fsencode(owners[-1])
    return os.fsencode(member or name)
