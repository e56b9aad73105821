"""Mark the records that edits affect: by recorded lines, and at import time by comparing state."""

import ast
import gc
import sys
from collections.abc import Mapping, Sequence

from shortlist.impact.affected_records import AffectedRecords
from shortlist.impact.text import build_line_map
from shortlist.languages.python.analysis import syntax
from shortlist.languages.python.analysis.codebase import Codebase
from shortlist.languages.python.analysis.deadline import Deadline, DeadlineError
from shortlist.languages.python.analysis.diff import (
    UNCONDITIONAL,
    BodyChange,
    MetadataChange,
    ModuleDiff,
    ModuleDiffer,
    TopLevelChange,
    describe_change,
    list_defined_names,
)
from shortlist.languages.python.analysis.import_graph import ImportGraph
from shortlist.languages.python.analysis.importers import ImporterMarker, find_importer_rows
from shortlist.languages.python.analysis.inputs import InputAnalyzer
from shortlist.languages.python.analysis.top_levels import ImpactedTopLevels
from shortlist.model import keys
from shortlist.model.lines import LineMap, Lines
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import Edit, Tree
lazy from shortlist.languages.python.analysis.import_time import StateAnalyzer
lazy from shortlist.languages.python.analysis.snapshots import NoComparisonError, take_snapshots

_LINE_NUMBER_ATTRIBUTES = ("f_lineno", "tb_lineno", "co_firstlineno")
_CALLER_REPORTING_MODULES = (b"logging", b"caplog", b"warn", b"inspect", b"traceback")


def analyze_edits(
    edits: Sequence[Edit],
    changed_inputs: Mapping[str, Reason],
    tree: Tree,
    affected: AffectedRecords,
) -> dict[str, LineMap]:
    """Implement ``LanguageSupport.analyze_edits``."""
    was_collecting = gc.isenabled()
    gc.disable()  # Syntax trees are many small objects, and none of them is garbage yet.
    try:
        return _EditAnalyzer(edits, tree, affected).mark_affected_rows(changed_inputs)
    finally:
        if was_collecting:
            gc.enable()


class _EditAnalyzer:
    def __init__(self, edits: Sequence[Edit], tree: Tree, affected: AffectedRecords) -> None:
        self._edits = edits
        self._affected = affected
        self._code = Codebase(affected, tree, edits)
        self._graph = ImportGraph(self._code)
        self._marker = ImporterMarker(self._graph, affected)
        self._top_levels = ImpactedTopLevels(self._code)
        self._line_maps: dict[str, LineMap] = {}
        self._name_reasons: dict[tuple[str, str], Reason] = {}

    def mark_affected_rows(self, changed_inputs: Mapping[str, Reason]) -> dict[str, LineMap]:
        """Mark all that the edits and ``changed_inputs`` affect, and return the line maps."""
        InputAnalyzer(self._marker).mark_indirect_users(changed_inputs)
        for edit in self._edits:
            diff = _compare_texts(edit)
            if isinstance(diff, ModuleDiff):
                self._line_maps[edit.path] = diff.line_map
                self._mark_module_changes(edit.path, diff)
                continue
            self._marker.mark_importers([edit.path], Reason(Rule.MODULE, diff, edit.path))
            if edit.old and edit.new:
                self._line_maps[edit.path] = build_line_map(edit.old, edit.new)
        is_compared = bool(self._top_levels.reasons) and self._mark_import_time_changes()
        for path, reason in self._top_levels.reasons.items():
            is_effectful = path in self._top_levels.effectful_paths
            if is_effectful:  # Such a test may import under conditions of its own.
                loaded = Reason(Rule.IMPORT, "the test runs its top level", path, cause=reason)
                self._affected.mark_key_users(keys.LOADED + path, loaded)
            if (
                is_effectful
                or not is_compared
                or keys.IMPORTED + path in self._code.baseline.digests
            ):
                self._marker.require_import(path, reason)
        return self._line_maps

    def _mark_import_time_changes(self) -> bool:
        """Return True if the states were compared, and False if all importers were marked."""
        code, affected, top_levels = self._code, self._affected, self._top_levels
        reasons = dict(top_levels.reasons)
        fallback_paths = frozenset({*reasons, *top_levels.edited_function_paths})
        row_indexes = find_importer_rows(self._graph, fallback_paths).difference(affected.reasons)
        savable_rows = [code.baseline.rows[index] for index in row_indexes]
        message = "the top level runs whenever the module is imported"
        if any(row.kind == "test" for row in savable_rows):
            deadline = Deadline(code.baseline, code.tree, sum(row.seconds for row in savable_rows))
            try:
                with deadline:
                    snapshots = take_snapshots(self._graph, self._edits, reasons, deadline)
                    analyzer = StateAnalyzer(
                        self._marker, top_levels, snapshots, self._name_reasons, deadline
                    )
                    analyzer.mark_changes(self._line_maps)
                return True
            except NoComparisonError as error:
                message = str(error)
            except DeadlineError:
                message = f"planning reached its deadline of {deadline.limit_seconds:.3g} s"
                affected.diagnostics.append(
                    f"{message}, so every test that imports {min(reasons)} is selected"
                )
        for path in sorted(fallback_paths):
            cause = reasons.get(path) or next(iter(reasons.values()))
            self._marker.mark_importers(
                [path], Reason(Rule.IMPORT_TIME, message, path, cause=cause)
            )
        return False

    def _mark_module_changes(self, path: str, diff: ModuleDiff) -> None:
        for body_change in diff.body_changes:
            self._mark_body_change(path, body_change)
        for top_level_change in diff.top_level_changes:
            self._mark_top_level_change(path, top_level_change)
        for metadata_change in diff.metadata_changes:
            self._mark_metadata_change(path, metadata_change)
        self._mark_line_number_readers(path, diff.line_map.moved_lines)

    def _mark_body_change(self, path: str, change: BodyChange) -> None:
        code, lines, name = self._code, change.impacted_lines, change.function_name
        reason = Reason(change.rule, f"{change.message} in {name}", path, change.new_line, name)
        rows = code.find_rows(path, lines)
        if name == "__getattr__":  # pytest probes every global of a test file that it collects.
            self._affected.mark_rows(sorted(code.replace_collection_scopes(rows)), reason)
        else:
            self._affected.mark_lines(path, lines, code.get_function_lines(path, lines), reason)
        if self._top_levels.add_rows(rows, path, lines, reason):
            self._top_levels.edited_function_paths.add(path)

    def _mark_top_level_change(self, path: str, change: TopLevelChange) -> None:
        code, top_levels = self._code, self._top_levels
        reason = self._register_reasons(path, change)
        # Tests ran these lines if they hold a function, or if a child process ran the top level.
        guard_lines = 0 if change.guard_lines == UNCONDITIONAL else change.guard_lines
        is_future_import = any(_is_future_import(node) for node in (*change.removed, *change.added))
        annotation_lines = code.get_index(path).annotation_lines if is_future_import else 0
        rows = code.find_rows(path, change.replaced_lines | guard_lines | annotation_lines)
        if any(
            isinstance(node, ast.Import | ast.ImportFrom)
            for node in (*change.removed, *change.added)
        ):
            child_rows = code.find_rows(path, code.get_top_level_lines(path))
            if self._has_run(path, change.guard_lines):  # A child may check which modules it loads.
                rows |= child_rows & code.get_key_users(keys.LOADED + path)
        # What ran during collection shows in the state of the collected tests.
        rows = code.replace_collection_scopes(rows - code.top_level_rows)
        self._affected.mark_rows(sorted(rows), reason)
        if code.get_importer(path) is None:
            self._marker.mark_importers([path], reason)
        elif self._has_run(path, change.guard_lines):
            top_levels.reasons.setdefault(path, reason)
            top_levels.old_lines[path] |= change.replaced_lines
            body_lines = change.replaced_lines & ~code.get_top_level_lines(path)
            top_levels.add_rows(code.find_rows(path, body_lines), path, body_lines, reason)
            for node in change.added:
                is_definition = isinstance(node, syntax.Definition)
                is_edited_header = is_definition and change.is_header_only
                top_levels.new_lines[path] |= (
                    syntax.get_header_lines(node)
                    if is_edited_header
                    else syntax.get_node_lines(node)
                )
                if not is_definition:
                    top_levels.added_names[path].update(list_defined_names(node))
                    top_levels.mentioned_names[path].update(
                        n.id for n in ast.walk(node) if isinstance(n, ast.Name)
                    )
            if not all(map(_is_declaration, (*change.removed, *change.added))):
                top_levels.effectful_paths.add(path)

    def _register_reasons(self, path: str, change: TopLevelChange) -> Reason:
        """Describe ``change`` for each name that it binds, and return one of the descriptions."""
        old_nodes, new_nodes = (
            {name: node for node in nodes for name in list_defined_names(node)}
            for nodes in (change.removed, change.added)
        )
        reasons = []
        for name, node in (old_nodes | new_nodes).items():
            qualified_name = change.class_prefix + name
            rule = Rule.MEMBER if change.class_prefix else Rule.NAME
            text = f"{qualified_name} {describe_change(name in old_nodes, name in new_nodes)}"
            if change.is_header_only and isinstance(node, syntax.FunctionNode):
                rule, text = Rule.SIGNATURE, f"the signature of {qualified_name} changed"
            reasons.append(Reason(rule, text, path, syntax.get_start_line(node), qualified_name))
            self._name_reasons[path, qualified_name] = reasons[-1]
        nodes = [*change.added, *change.removed]
        verb = describe_change(bool(change.removed), bool(change.added)) if nodes else "moved"
        line = syntax.get_start_line(nodes[0]) if nodes else 0
        return (
            reasons[0]
            if reasons
            else Reason(Rule.IMPORT_TIME, f"a statement that runs at import {verb}", path, line)
        )

    def _mark_metadata_change(self, path: str, change: MetadataChange) -> None:
        code = self._code
        text = f"the {change.kind} of {change.name or 'the module'} changed"
        reason = Reason(Rule(change.kind), text, path, change.new_line, change.name)
        self._name_reasons.setdefault((path, change.name or "__doc__"), reason)
        if change.has_examples:  # A test that runs doctests itself does not say whose.
            rows = code.get_key_users(keys.DOCTEST) | code.find_identifier_rows(["doctest"])
            tests = code.baseline.rows
            rows = frozenset(
                i for i in rows if tests[i].path == path or not _is_doctest_id(tests[i].name)
            )
            self._affected.mark_rows(sorted(rows - code.top_level_rows), reason)
        if code.get_importer(path) is None:
            self._marker.mark_importers([path], reason)
        elif self._has_run(path, change.guard_lines):
            self._top_levels.reasons.setdefault(path, reason)
            self._top_levels.old_lines[path] |= change.old_lines

    def _has_run(self, path: str, guard_lines: Lines) -> bool:
        executed_lines = self._code.get_top_level_lines(path)
        return guard_lines == UNCONDITIONAL or bool(guard_lines & executed_lines)

    def _mark_line_number_readers(self, path: str, moved_lines: Lines) -> None:
        """Mark the tests that ran lines whose numbers have changed, and that read line numbers."""
        code = self._code
        rows = code.find_rows(path, moved_lines) - code.top_level_rows
        if not rows:
            return
        reading_rows = code.find_identifier_rows(_LINE_NUMBER_ATTRIBUTES)
        for use_path, use in code.list_uses("lineno"):  # Syntax trees and tokens have one too.
            text = code.get_text(use_path)
            reports_callers = any(name in text for name in _CALLER_REPORTING_MODULES)
            if reports_callers and (code.is_test_file(use_path) or b"logging" in text):
                reading_rows |= code.find_rows(use_path, use.lines)
        tests = [i for i in sorted(rows & reading_rows) if code.baseline.rows[i].kind == "test"]
        reason = Reason(Rule.LINE_NUMBER, "lines moved, and the test reads line numbers", path)
        self._affected.mark_rows(tests, reason)


def _compare_texts(edit: Edit) -> ModuleDiff | str:
    """Return the differences between the texts of ``edit``, or why they cannot be computed."""
    if edit.new is None:
        return "deleted"
    if edit.old is None:
        return "changed, and the text that ran wasn't kept"
    old, new = syntax.parse_module(edit.old), syntax.parse_module(edit.new, strict=True)
    if old is None or new is None:
        return "doesn't parse" if new is None else "didn't parse when it last ran"
    try:
        return ModuleDiffer(edit.old, edit.new).compare_modules(old, new)
    except RecursionError:
        return "changed, and is nested too deeply to compare"


def _is_declaration(node: ast.AST) -> bool:
    """Return True if executing ``node`` does the same under all conditions."""
    if isinstance(node, ast.ImportFrom):
        package = syntax.get_first_component(node.module or "")
        return not node.level and package in sys.stdlib_module_names
    if isinstance(node, ast.Import):
        packages = {syntax.get_first_component(alias.name) for alias in node.names}
        return packages <= sys.stdlib_module_names
    if not isinstance(node, syntax.FunctionNode):
        return False
    defaults = filter(None, (*node.args.defaults, *node.args.kw_defaults))
    has_constant_defaults = all(isinstance(default, ast.Constant) for default in defaults)
    decorators = syntax.list_decorator_names(node)
    return has_constant_defaults and syntax.TRANSPARENT_DECORATORS.issuperset(decorators)


def _is_future_import(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


def _is_doctest_id(test_id: str) -> bool:
    """Return True if ``test_id`` is that of a docstring or a text file, as pytest collects them."""
    path, _, name = test_id.partition("::")
    return "." in name.partition("[")[0] or not path.endswith(".py")
