"""Interpret coverage.py's contexts: which tests they name, and whether each has all its lines.

coverage.py's ``sysmon`` core attributes a line only to the first context of a process that reaches
it. The data does not name its core, so that is inferred from the lines.
"""

import ast
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from shortlist.coverage_io.formats.report import (
    NO_TEST,
    Coverage,
    Report,
    SharedFixtures,
    add_coverage,
    merge_coverage,
)
from shortlist.languages.python.analysis import syntax
from shortlist.languages.python.reports.node_ids import (
    NodeIdResolver,
    get_test_file,
    get_test_names,
)
from shortlist.model.lines import Lines, make_line_range
from shortlist.workspace.tree import WorkingTree

SYSMON_DIAGNOSTIC = (
    "its contexts look like those of coverage.py's sysmon core, which attributes a line to one "
    "test only, so each test is taken to use every line: record with COVERAGE_CORE=ctrace"
)
# The fraction of calls that may lack a function's first statement. A thread that outlives its test
# also leaves part of a function to the next test, but rarely.
MAX_PARTIAL_CALL_RATIO = 0.05
_WIDE_FIXTURE = re.compile(
    rb"scope\s*=\s*(?![\"']function)|\b(setUp(Class|Module|TestData)|setup_(class|module))\b"
)
_NESTED_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
_SUSPENSION_POINTS = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)


class FunctionBody(NamedTuple):
    path: str
    node: syntax.FunctionNode
    lines: Lines  # Without its header and its nested functions.
    entry_lines: Lines  # Every call runs one of these. 0 if the function can be resumed.


def normalize_contexts(report: Report, tree: WorkingTree) -> None:
    """Give the tests in ``report`` node ids, and the lines that other contexts ran for them."""
    resolver = NodeIdResolver(tree)
    for context in [context for context in report.coverage if context != NO_TEST]:
        if (test_id := resolver.convert_context(context)) != context:
            add_coverage(report.coverage[test_id], report.coverage.pop(context))
            add_coverage(report.fixture_coverage[test_id], report.fixture_coverage.pop(context, {}))
    test_ids = [test_id for test_id in report.coverage if test_id != NO_TEST]
    if len(test_ids) > 1 and not _has_complete_contexts(report, test_ids, tree):
        report.coverage[NO_TEST] = merge_coverage(report.coverage.values())
        report.diagnostics.append(SYSMON_DIAGNOSTIC)
    _add_shared_fixtures(report, test_ids, tree)


def _add_shared_fixtures(report: Report, test_ids: Sequence[str], tree: WorkingTree) -> None:
    """Share set-up lines, since a wide fixture runs in the context of the first test to use it."""
    ids_by_file = defaultdict(list)
    for test_id in test_ids:
        ids_by_file[get_test_file(test_id)].append(test_id)
    conftests = [path for path in tree.list_files() if posixpath.basename(path) == "conftest.py"]
    for path in (*conftests, *ids_by_file):
        if _WIDE_FIXTURE.search(tree.read_file(path) or b""):
            prefix = posixpath.join(posixpath.dirname(path), "")
            users = ids_by_file.get(path) or [each for each in test_ids if each.startswith(prefix)]
            coverage = merge_coverage(report.fixture_coverage.get(each, {}) for each in users)
            report.shared_fixtures[path] = SharedFixtures(users, coverage)


def _has_complete_contexts(report: Report, test_ids: Sequence[str], tree: WorkingTree) -> bool:
    """Return True if ``report`` shows that a line is attributed to every test that ran it."""
    modules = {path: _parse_file(path, tree) for path in report.sources if path.endswith(".py")}
    bodies = [body for path, module in modules.items() for body in _iter_bodies(path, module)]
    test_counts: dict[str, Counter[Lines]] = defaultdict(Counter)
    for test_id in test_ids:
        for path, lines in report.coverage[test_id].items():
            test_counts[path][lines] += 1
    call_count = partial_call_count = 0
    has_shared_line = False
    for body in bodies:
        seen_lines = 0
        for lines, test_count in test_counts[body.path].items():
            if executed := lines & body.lines:
                has_shared_line |= test_count > 1 or bool(seen_lines & executed)
                seen_lines |= executed
                call_count += test_count
                if body.entry_lines and not executed & body.entry_lines:
                    partial_call_count += test_count
    if partial_call_count > call_count * MAX_PARTIAL_CALL_RATIO:
        return False
    if has_shared_line:
        return True
    for path in set(map(get_test_file, test_ids)) - modules.keys():
        modules[path] = _parse_file(path, tree)
    return bool(bodies) and _has_disjoint_callers(report, test_ids, bodies, modules)


def _has_disjoint_callers(
    report: Report,
    test_ids: Sequence[str],
    bodies: Sequence[FunctionBody],
    modules: Mapping[str, ast.Module],
) -> bool:
    """Return True if each of ``bodies`` is called by name, and by only one of ``test_ids``."""
    reachable: dict[str, Coverage] = {}  # Each test's own function, and the lines that it ran.
    for test_id in test_ids:
        path, name = get_test_file(test_id), get_test_names(test_id)[-1]
        matches = [body for body in _iter_bodies(path, modules[path]) if body.node.name == name]
        if len(matches) != 1 or "[" in test_id.removeprefix(path):
            return False
        own_lines = {path: _get_node_lines(matches[0].node)}
        reachable[test_id] = merge_coverage([report.coverage[test_id], own_lines])
    references = _find_references(modules)
    for body in bodies:
        locations = references[body.node.name]
        for test_id in test_ids:
            has_entered = report.coverage[test_id].get(body.path, 0) & body.lines
            if not has_entered or test_id.endswith(f"::{body.node.name}"):
                continue
            if body.node.decorator_list or not locations:
                return False
            if not all(reachable[test_id].get(path, 0) & line for path, line in locations):
                return False
    return True


def _find_references(modules: Mapping[str, ast.Module]) -> dict[str, list[tuple[str, Lines]]]:
    """Return the locations that use each name. An import under an alias has no line."""
    references = defaultdict(list)
    for path, module in modules.items():
        for node in ast.walk(module):
            if isinstance(node, ast.Name | ast.Attribute):
                name = node.id if isinstance(node, ast.Name) else node.attr
                references[name].append((path, 1 << node.lineno))
            elif isinstance(node, ast.alias) and node.asname:
                references[node.name].append((path, 0))
    return references


def _parse_file(path: str, tree: WorkingTree) -> ast.Module:
    return syntax.parse_module(tree.read_file(path) or b"") or ast.Module([], [])


def _iter_bodies(path: str, module: ast.Module) -> Iterator[FunctionBody]:
    for function in ast.walk(module):
        if not isinstance(function, syntax.FunctionNode):
            continue
        lines = _get_node_lines(function) & ~make_line_range(0, function.body[0].lineno - 1)
        can_resume = False
        pending: list[ast.AST] = list(function.body)
        while pending:
            node = pending.pop()
            can_resume |= isinstance(node, _SUSPENSION_POINTS)
            if isinstance(node, _NESTED_SCOPES):
                lines &= ~_get_node_lines(node)
            else:
                pending += ast.iter_child_nodes(node)
        statements = (
            statement for statement in function.body if not syntax.is_untraced_statement(statement)
        )
        entry_lines = _get_node_lines(next(statements, function))
        if can_resume or entry_lines & ~lines:
            entry_lines = 0
        yield FunctionBody(path, function, lines, entry_lines)


def _get_node_lines(node: ast.stmt | ast.expr) -> Lines:
    return make_line_range(node.lineno, node.end_lineno or node.lineno)
