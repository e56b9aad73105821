"""Queries on Python syntax trees. Those on expressions are iterative, so depth is no limit."""

import ast
import warnings
from collections.abc import Hashable, Iterator

from shortlist.model.lines import Lines, make_line_range

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
Definition = FunctionNode | ast.ClassDef
BLOCK_FIELDS = ("body", "handlers", "cases", "orelse", "finalbody")
# Decorators that neither read a function's docstring or annotations, nor register the function.
TRANSPARENT_DECORATORS = frozenset(
    "abstractmethod asynccontextmanager cache cached_property classmethod contextmanager deleter "  # noqa: SIM905
    "final getter lru_cache no_type_check overload override property runtime_checkable setter "
    "staticmethod wraps".split()
)
_CAST_FUNCTIONS = ("t.cast", "typing.cast")


def parse_module(text: bytes, strict: bool = False) -> ast.Module | None:
    """Return the tree of ``text``, or None if it does not parse or, if ``strict``, compile."""
    with warnings.catch_warnings(action="ignore"):
        try:
            module = ast.parse(text)
            if strict:
                compile(text, "<edited>", "exec", dont_inherit=True)
        except SyntaxError, ValueError, RecursionError, MemoryError:
            return None
    return module


def get_start_line(node: ast.AST) -> int:
    """Return the number of the first line of ``node``, including its decorators."""
    if isinstance(node, ast.match_case):
        return node.pattern.lineno
    decorators = getattr(node, "decorator_list", None)
    return int(decorators[0].lineno if decorators else node.lineno)  # type: ignore[attr-defined]


def get_end_line(node: ast.AST) -> int:
    """Return the number of the last line of ``node``."""
    last_node = node.body[-1] if isinstance(node, ast.match_case) else node
    return int(last_node.end_lineno)  # type: ignore[attr-defined]


def get_node_lines(node: ast.AST) -> Lines:
    """Return the lines of ``node``, including those of its blocks."""
    return make_line_range(get_start_line(node), get_end_line(node))


def list_blocks(node: ast.AST) -> list[list[ast.AST]]:
    """Return the lists of statements, handlers or cases in the statement ``node``."""
    return [getattr(node, name) for name in BLOCK_FIELDS if hasattr(node, name)]


def get_header_lines(node: ast.AST) -> Lines:
    """Return the lines of the statement ``node``; if it is compound, up to its first block."""
    first_block = getattr(node, "body", None) or getattr(node, "cases", None)
    if not first_block:
        return get_node_lines(node)
    start = get_start_line(node)
    part_ends = [
        get_end_line(part) for part in iter_header_parts(node) if hasattr(part, "end_lineno")
    ]
    end = max(start, get_start_line(first_block[0]) - 1, getattr(node, "lineno", 0), *part_ends)
    return make_line_range(start, end)


def iter_header_parts(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the children of the statement ``node`` that are outside its blocks."""
    for name, value in ast.iter_fields(node):
        if name not in BLOCK_FIELDS:
            parts = value if isinstance(value, list) else [value]
            yield from (part for part in parts if isinstance(part, ast.AST))


def is_constant_statement(node: ast.AST) -> bool:
    """Return True if ``node`` is a docstring, or any other constant used as a statement."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def is_untraced_statement(node: ast.AST) -> bool:
    """Return True if the statement ``node`` fires no line event inside a function."""
    is_declaration = isinstance(node, ast.AnnAssign) and node.value is None
    return (
        is_declaration or is_constant_statement(node) or isinstance(node, ast.Global | ast.Nonlocal)
    )


def get_dotted_name(node: ast.AST) -> str:
    """Return ``a.b.c`` for the attribute chain ``node``, ignoring calls and subscripts.

    The first component is empty if the chain does not start with a name.
    """
    attributes = []
    while isinstance(node, ast.Attribute | ast.Call | ast.Subscript | ast.Starred | ast.Await):
        if isinstance(node, ast.Attribute):
            attributes.append(node.attr)
        node = node.func if isinstance(node, ast.Call) else node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(attributes)])


def get_last_component(name: str) -> str:
    """Return the last component of the dotted ``name``."""
    return name.rpartition(".")[2]


def get_first_component(name: str) -> str:
    """Return the first component of the dotted ``name``."""
    return name.partition(".")[0]


def list_decorator_names(definition: Definition) -> list[str]:
    """Return the last name component of each decorator of ``definition``."""
    return [
        get_last_component(get_dotted_name(decorator)) for decorator in definition.decorator_list
    ]


def is_for_type_checkers(node: ast.AST) -> bool:
    """Return True if ``node`` is an overload, or an ``if TYPE_CHECKING`` without ``else``."""
    if isinstance(node, FunctionNode):
        return "overload" in list_decorator_names(node)
    if not isinstance(node, ast.If) or node.orelse:
        return False
    return get_last_component(get_dotted_name(node.test)) == "TYPE_CHECKING"


def iter_scope_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes in the body of ``scope``, without entering nested functions and classes."""
    pending: list[ast.AST] = list(scope.body)  # type: ignore[attr-defined]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Definition | ast.Lambda):
            pending += ast.iter_child_nodes(node)


def is_generator(node: ast.AST) -> bool:
    """Return True if ``node`` defines a generator function."""
    return isinstance(node, FunctionNode) and any(
        isinstance(child, ast.Yield | ast.YieldFrom) for child in iter_scope_nodes(node)
    )


def list_parameters(function: FunctionNode) -> list[ast.arg]:
    """Return every parameter of ``function``."""
    arguments = function.args
    variadic = filter(None, (arguments.vararg, arguments.kwarg))
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *variadic]


def list_bound_names(node: ast.AST) -> list[str]:
    """Return the names that ``node`` itself binds, without those that its children bind."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or get_first_component(node.name)]
    if isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
        return [node.name] if node.name else []
    return [node.rest] if isinstance(node, ast.MatchMapping) and node.rest else []


def compute_fingerprint(root: object, *, include_types: bool = True) -> Hashable:
    """Return a flat value that is equal for the nodes or node lists ``root`` of equal structure.

    Unless ``include_types``, parameter annotations and the string types of casts are ignored.
    """
    tokens: list[Hashable] = []
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            tokens.append(len(node))
            pending += node
        elif not isinstance(node, ast.AST):
            tokens.append(repr(node))
        elif not include_types and isinstance(node, ast.arg):
            tokens.append(node.arg)
        elif not include_types and isinstance(node, ast.Call) and _is_cast(node):
            pending.append(node.args[1] if isinstance(node.args[0], ast.Constant) else node.args)
        else:
            tokens.append(type(node).__name__)
            pending += (getattr(node, name, None) for name in node._fields if name != "kind")
    return tuple(tokens)


def _is_cast(call: ast.Call) -> bool:
    return len(call.args) == 2 and get_dotted_name(call.func) in _CAST_FUNCTIONS
