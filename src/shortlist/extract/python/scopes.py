"""Find the global names that a statement reads, binds, and leaves for its functions to read."""

import ast
import symtable
from contextlib import suppress

from shortlist.extract.python.source import try_parse

type _Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
type _Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class NameUsage(ast.NodeVisitor):
    """Visits in evaluation order, so a name that is bound before it is read is not in ``reads``."""

    def __init__(self, node: ast.AST) -> None:
        self.reads: set[str] = set()
        self.binds: set[str] = set()
        self.deferred_reads: set[str] = set()
        self._local_names: set[str] = set()
        self._is_nested = False
        self.visit(node)

    @property
    def all_reads(self) -> set[str]:
        return self.reads | self.deferred_reads

    def _bind_name(self, name: str | None) -> None:
        if name:
            self._local_names.add(name)
            if not self._is_nested:
                self.binds.add(name)

    def _read_name(self, name: str) -> None:
        if name not in self._local_names:
            self.reads.add(name)

    def _visit_all(self, *nodes: ast.AST | None) -> None:
        for node in nodes:
            if node is not None:
                self.visit(node)

    def _visit_scope(self, *nodes: ast.AST | None) -> None:
        outer_scope = set(self._local_names), self._is_nested
        self._is_nested = True
        self._visit_all(*nodes)
        self._local_names, self._is_nested = outer_scope

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Store):
            self._read_name(node.id)
        if not isinstance(node.ctx, ast.Load):
            self._bind_name(node.id)

    def visit_Assign(self, node: ast.Assign) -> None:
        self._visit_all(node.value, *node.targets)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._visit_all(node.annotation, node.value, node.target if node.value else None)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._read_name(node.target.id)
        self._visit_all(node.value, node.target)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self._visit_all(node.value, node.target)
        self.binds.add(node.target.id)

    def visit_For(self, node: ast.For) -> None:
        self._visit_all(node.iter, node.target, *node.body, *node.orelse)

    def visit_comprehension(self, node: ast.comprehension) -> None:
        self._visit_all(node.iter, node.target, *node.ifs)

    def visit_alias(self, node: ast.alias) -> None:
        if node.name != "*":
            self._bind_name(node.asname or node.name.partition(".")[0])

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self._local_names.add(node.name or "")
        self.generic_visit(node)

    def visit_MatchAs(self, node: ast.MatchAs | ast.MatchStar) -> None:
        self._bind_name(node.name)
        self.generic_visit(node)

    def visit_ListComp(self, node: _Comprehension) -> None:
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        self._visit_scope(*node.generators, *results)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> None:
        self.visit_ListComp(node)
        self.deferred_reads |= _find_nested_globals(node)

    def visit_FunctionDef(self, node: _Function) -> None:
        self._visit_all(
            *getattr(node, "decorator_list", []), node.args, getattr(node, "returns", None)
        )
        self.deferred_reads |= _find_nested_globals(node)
        self._bind_name(getattr(node, "name", None))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all(*node.decorator_list, *node.bases, *node.keywords)
        self._visit_scope(*node.body)
        self._bind_name(node.name)

    visit_MatchStar = visit_MatchAs
    visit_SetComp = visit_DictComp = visit_ListComp
    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef


def find_bound_names(code: str) -> set[str]:
    """Return the global names that ``code`` binds, or none if it is not valid Python."""
    tree = try_parse(code)
    return NameUsage(tree).binds if tree else set()


def _find_nested_globals(node: ast.AST) -> set[str]:
    names: set[str] = set()
    with suppress(SyntaxError):  # Replay reports the error.
        tables = symtable.symtable(ast.unparse(node), "<transcript>", "exec").get_children()
        while tables:
            table = tables.pop()
            names |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
            tables += table.get_children()
    return names
