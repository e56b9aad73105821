"""The lines that importing a module may run, for reports that show only what tests ran."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from shortlist.languages.python.analysis import syntax
from shortlist.model.lines import Lines, make_line_range

_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")


def find_import_time_lines(texts: Mapping[str, bytes]) -> dict[str, Lines]:
    """Return, for each of ``texts``, the top level and the functions that any top level calls.

    Calls are resolved by name, transitively.
    """
    lines = {path: make_line_range(1, len(text.splitlines())) for path, text in texts.items()}
    functions_by_name: dict[str, list[tuple[str, syntax.FunctionNode]]] = defaultdict(list)
    called_names: list[str] = []
    for path, text in texts.items():
        pending: list[tuple[ast.AST, str]] = [(syntax.parse_module(text) or ast.Pass(), "")]
        while pending:
            node, class_name = pending.pop()
            called_names += _iter_called_names([node])
            if isinstance(node, syntax.FunctionNode):
                lines[path] &= ~syntax.get_node_lines(node)
                name = class_name if node.name in _CONSTRUCTORS else node.name
                functions_by_name[name].append((path, node))
                pending += ((child, "") for child in (node.args, *node.decorator_list))
            elif not is_main_guard(node):
                if isinstance(node, ast.ClassDef):
                    class_name = node.name
                pending += ((child, class_name) for child in ast.iter_child_nodes(node))
    while called_names:
        for path, function in functions_by_name.pop(called_names.pop(), ()):
            lines[path] |= syntax.get_node_lines(function)
            called_names += _iter_called_names(ast.walk(function))
    return lines


def is_main_guard(node: ast.AST) -> bool:
    """Return True if ``node`` is an ``if`` statement that tests for "__main__"."""
    return isinstance(node, ast.If) and any(
        isinstance(part, ast.Constant) and part.value == "__main__" for part in ast.walk(node.test)
    )


def _iter_called_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        callees = [node.func] if isinstance(node, ast.Call) else getattr(node, "decorator_list", ())
        for callee in callees:
            while isinstance(callee, ast.Call | ast.Subscript | ast.Await):
                callee = callee.func if isinstance(callee, ast.Call) else callee.value
            if isinstance(callee, ast.Name | ast.Attribute):
                yield callee.id if isinstance(callee, ast.Name) else callee.attr
