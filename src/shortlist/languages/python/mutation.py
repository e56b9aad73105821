"""Mutations of Python, inside and outside functions. This implements ``MutationSupport``."""

import ast
import builtins
import re
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from shortlist.model.mutant import Mutation

# The source text of each operator, and its replacement.
OPERATOR_REPLACEMENTS: dict[type, tuple[bytes, bytes]] = {
    ast.Add: (b"+", b"-"),
    ast.Sub: (b"-", b"+"),
    ast.Mult: (b"*", b"+"),
    ast.Div: (b"/", b"*"),
    ast.FloorDiv: (b"//", b"*"),
    ast.BitOr: (b"|", b"&"),
    ast.BitAnd: (b"&", b"|"),
    ast.And: (b"and", b"or"),
    ast.Or: (b"or", b"and"),
    ast.Eq: (b"==", b"!="),
    ast.NotEq: (b"!=", b"=="),
    ast.Lt: (b"<", b"<="),
    ast.LtE: (b"<=", b"<"),
    ast.Gt: (b">", b">="),
    ast.GtE: (b">=", b">"),
    ast.Is: (b"is", b"is not"),
    ast.IsNot: (b"is not", b"is"),
    ast.In: (b"in", b"not in"),
    ast.NotIn: (b"not in", b"in"),
}
# The parameters and body of each special method that a mutation may add to a class.
SPECIAL_METHOD_STUBS = {
    "__bool__": "(self): return False",
    "__eq__": "(self, other): return True",
    "__str__": "(self): return 'XX'",
    "__len__": "(self): return 0",
    "__getattr__": "(self, name): return None",
}
OVERRIDE_STUB = "(self, *args, **kwargs): return None"
REMOVABLE_STATEMENTS = (
    ast.Expr,
    ast.Assign,
    ast.AugAssign,
    ast.AnnAssign,
    ast.Raise,
    ast.Delete,
    ast.Break,
    ast.Continue,
)
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
type PositionedNode = ast.expr | ast.stmt | ast.alias


def generate_mutations(path: str, content: bytes) -> list[Mutation]:
    """Return the mutations of ``content``, the file at ``path``, or none if it does not parse."""
    tree = _parse_source(content)
    if tree is None:
        return []
    try:
        return list(_MutationGenerator(content, tree).mutate_block(tree.body, "constant"))
    except RecursionError:
        return []


def is_valid_mutant(content: bytes) -> bool:
    """Return True if ``content`` compiles."""
    return _parse_source(content) is not None


def is_test_support_file(path: str) -> bool:
    """Return False, because fixtures and helpers at any ``path`` are dependencies of tests."""
    return False


def _parse_source(content: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            # Only the compiler detects some errors, such as a nonlocal without a binding.
            compile(content, "", "exec", dont_inherit=True)
            return ast.parse(content)
    except SyntaxError, ValueError, RecursionError:
        return None


class _MutationGenerator:
    """Generates the mutations of one module.

    ``value_kind`` is the kind of a mutated value at the current node: "literal" in a function,
    "constant" at module level, "attribute" in a class body, and so on.
    """

    def __init__(self, content: bytes, tree: ast.Module) -> None:
        self._content = content
        self._line_offsets = [0, *accumulate(map(len, content.splitlines(keepends=True)))]
        self._line_offsets[0] = len(BOM_UTF8) if content.startswith(BOM_UTF8) else 0
        self._newline = b"\r\n" if b"\r\n" in content else b"\n"
        self._classes = {
            node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
        }

    def mutate_block(self, body: list[ast.stmt], value_kind: str) -> Iterator[Mutation]:
        for statement in body:
            if isinstance(statement, FunctionNode):
                yield from self._mutate_function(statement, value_kind)
            elif isinstance(statement, ast.ClassDef):
                yield from self._mutate_class(statement)
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                yield from self._mutate_import(statement)
            elif not _is_inert(statement):
                yield from self._mutate_statement(statement, value_kind)

    def _mutate_function(self, node: FunctionNode, value_kind: str) -> Iterator[Mutation]:
        if any(ast.unparse(decorator).endswith("overload") for decorator in node.decorator_list):
            return
        yield from self._mutate_decorators(node)
        for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
            yield from self._mutate_expression(default, "default")
        if value_kind != "literal":
            start, end = self._get_start_with_decorators(node), self._get_end(node)
            yield Mutation("removal", start, end, b"pass")
        if value_kind == "constant":
            for name in _list_called_builtins(node):
                shadowing_function = f"def {name}(*args, **kwargs): return None"
                yield from self._insert_before("addition", node, shadowing_function)
        yield from self.mutate_block(node.body, "literal")

    def _mutate_class(self, node: ast.ClassDef) -> Iterator[Mutation]:
        yield from self._mutate_decorators(node)
        yield from self._remove_each_but_last("base", node.bases)
        if len(node.bases) == 1:
            yield self._replace_node("base", node.bases[0], b"object")
        stubs: dict[str, str] = {}
        for base in node.bases:
            if base_class := self._classes.get(ast.unparse(base).partition("[")[0]):
                stubs |= dict.fromkeys(_list_method_names(base_class), OVERRIDE_STUB)
        if len(node.body) > 1 or not _is_inert(node.body[0]):
            own_names = _list_method_names(node)
            for name, stub in (stubs | SPECIAL_METHOD_STUBS).items():
                if name not in own_names:
                    yield from self._insert_before("addition", node.body[-1], f"def {name}{stub}")
        yield from self.mutate_block(node.body, "attribute")

    def _mutate_decorators(self, node: FunctionNode | ast.ClassDef) -> Iterator[Mutation]:
        for decorator in node.decorator_list:
            start = self._line_offsets[decorator.lineno - 1]
            end = self._line_offsets[decorator.end_lineno or 0]
            yield Mutation("decorator", start, end, b"")
            yield from self._mutate_expression(decorator, "decorator")

    def _mutate_import(self, node: ast.Import | ast.ImportFrom) -> Iterator[Mutation]:
        if isinstance(node, ast.ImportFrom) and node.module in ("__future__", "typing"):
            return
        if len(node.names) == 1:
            yield self._replace_node("import", node, b"pass")
        yield from self._remove_each_but_last("import", node.names)
        for alias, next_alias in pairwise(node.names):
            redirected = f"{next_alias.name} as {alias.asname or alias.name}"
            yield self._replace_node("import", alias, redirected.encode())

    def _mutate_statement(self, node: ast.stmt, value_kind: str) -> Iterator[Mutation]:
        is_in_function = value_kind == "literal"
        if isinstance(node, REMOVABLE_STATEMENTS):
            kind = {"literal": "statement", "constant": "removal"}.get(value_kind, value_kind)
            yield self._replace_node(kind, node, b"pass")
        if is_in_function and isinstance(node, ast.Assign | ast.Expr | ast.For | ast.With):
            yield from self._insert_before("insertion", node, "return")
        if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None":
            yield self._replace_node("return", node.value, b"None")
        if isinstance(node, ast.If | ast.While):
            condition = self._content[self._get_start(node.test) : self._get_end(node.test)]
            kind = "condition" if is_in_function else value_kind
            yield self._replace_node(kind, node.test, b"not (%b)" % condition)
        if isinstance(node, ast.AugAssign):
            yield from self._mutate_operator(node.op, node.target, node.value, value_kind)
        yield from self._mutate_children(node, value_kind)

    def _mutate_children(self, node: ast.AST, value_kind: str) -> Iterator[Mutation]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt):
                yield from self.mutate_block([child], value_kind)
            elif not isinstance(child, ast.expr):
                yield from self._mutate_children(child, value_kind)
            elif child is not getattr(node, "annotation", None):
                yield from self._mutate_expression(child, value_kind)

    def _mutate_expression(self, node: ast.expr, value_kind: str) -> Iterator[Mutation]:
        is_in_function = value_kind == "literal"
        entry_kind = "table" if value_kind == "constant" else value_kind
        match node:
            case ast.Constant(value) if value is not ...:
                if value is not None or value_kind in ("default", "attribute"):
                    replacement = ascii(_mutate_constant(value)).encode()
                    yield self._replace_node(value_kind, node, replacement)
            case ast.JoinedStr():
                return  # A replacement inside an f-string may need other quotes.
            case ast.List(entries) | ast.Tuple(entries) | ast.Set(entries) if not is_in_function:
                value_kind = entry_kind
                yield from self._remove_each_but_last(value_kind, entries)
            case ast.Dict(keys) if not is_in_function:
                value_kind = entry_kind
                yield from self._remove_each_but_last(value_kind, [key for key in keys if key])
            case ast.BinOp(left, operator, right):
                yield from self._mutate_operator(operator, left, right, value_kind)
            case ast.BoolOp(connective, [left, right, *_]):
                yield from self._mutate_operator(connective, left, right, value_kind)
            case ast.Compare(left, [comparison, *_], [right, *_]):
                yield from self._mutate_operator(comparison, left, right, value_kind)
        yield from self._mutate_children(node, value_kind)

    def _mutate_operator(
        self, operator: ast.AST, left: ast.expr, right: ast.expr, value_kind: str
    ) -> Iterator[Mutation]:
        if type(operator) not in OPERATOR_REPLACEMENTS:
            return
        token, replacement = OPERATOR_REPLACEMENTS[type(operator)]
        # Operators have no position in the tree. Parentheses and comments may precede the token.
        pattern = re.compile(rb"(?:[\s)\\]|#[^\r\n]*+)*+(%b)" % re.escape(token))
        if match := pattern.match(self._content, self._get_end(left), self._get_start(right)):
            kind = "operator" if value_kind == "literal" else value_kind
            yield Mutation(kind, *match.span(1), replacement)

    def _remove_each_but_last(
        self, kind: str, nodes: Sequence[PositionedNode]
    ) -> Iterator[Mutation]:
        for node, next_node in pairwise(nodes):
            yield Mutation(kind, self._get_start(node), self._get_start(next_node), b"")

    def _insert_before(self, kind: str, statement: ast.stmt, code: str) -> Iterator[Mutation]:
        """Yield the insertion of the line ``code``, if ``statement`` starts its line."""
        start = self._get_start_with_decorators(statement)
        indentation = self._content[self._content.rfind(b"\n", 0, start) + 1 : start]
        if not indentation.strip():
            yield Mutation(kind, start, start, code.encode() + self._newline + indentation)

    def _replace_node(self, kind: str, node: PositionedNode, replacement: bytes) -> Mutation:
        return Mutation(kind, self._get_start(node), self._get_end(node), replacement)

    def _get_start_with_decorators(self, node: ast.stmt) -> int:
        if decorators := getattr(node, "decorator_list", None):
            return self._content.rfind(b"@", 0, self._get_start(decorators[0]))
        return self._get_start(node)

    def _get_start(self, node: PositionedNode) -> int:
        return self._line_offsets[node.lineno - 1] + node.col_offset

    def _get_end(self, node: PositionedNode) -> int:
        assert node.end_lineno and node.end_col_offset is not None
        return self._line_offsets[node.end_lineno - 1] + node.end_col_offset


def _mutate_constant(value: object) -> object:
    """Return a different ``value``. A string only grows, so a path never becomes its parent."""
    match value:
        case None | bool():
            return not value
        case str():
            return value + "XX"
        case bytes():
            return value + b"XX"
        case int() | float() | complex():
            return value + 1
    return value


def _list_called_builtins(node: FunctionNode) -> list[str]:
    callees = (call.func for call in ast.walk(node) if isinstance(call, ast.Call))
    names = {callee.id for callee in callees if isinstance(callee, ast.Name)}
    return sorted(name for name in names if hasattr(builtins, name))


def _list_method_names(node: ast.ClassDef) -> list[str]:
    return [member.name for member in node.body if isinstance(member, FunctionNode)]


def _is_inert(node: ast.stmt) -> bool:
    """Return True if ``node`` has no effect, or runs only for a type checker or as a script."""
    if isinstance(node, ast.If):
        return bool(re.search(r"TYPE_CHECKING$|^__name__ == '__main__'$", ast.unparse(node.test)))
    return isinstance(node, ast.Pass) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )
