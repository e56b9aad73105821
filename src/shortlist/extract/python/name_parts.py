"""Find the class and method names in a statement, from which its test is named."""

import ast
import keyword
import re

from shortlist.extract.python.source import DefinitionNode, get_called_name

_IGNORED_CALLS = {"print", "repr", "list", "tuple", "sorted", "range", "str", "pprint"}
_OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.MatMult: "@",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
}
_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "in",
    ast.NotIn: "in",
    ast.Is: "is",
    ast.IsNot: "is",
}


def find_name_parts(statement: ast.stmt) -> tuple[list[str], list[str]]:
    """Return the class names and the method names that ``statement`` uses, innermost first."""
    if isinstance(statement, DefinitionNode):
        return [statement.name] if isinstance(statement, ast.ClassDef) else [], []
    class_names: list[str] = []
    method_names: list[str] = []
    nodes = [node for node in ast.walk(statement) if isinstance(node, ast.expr)]
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    receivers = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    for node in sorted(nodes, key=lambda node: (node.end_lineno, node.end_col_offset)):
        name = node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")
        if re.match(r"[A-Z]\w*[a-z]", name) and not keyword.iskeyword(name):
            is_constructed = isinstance(statement, ast.Expr) and node in callees
            if is_constructed or not name.endswith(("Error", "Exception")):
                class_names.append(name)
        elif isinstance(node, ast.Attribute):
            if node not in receivers and not isinstance(node.ctx, ast.Store):
                method_names.append(name)
        elif operation := _get_operation_name(node):
            method_names.append(operation)
    return class_names, method_names


def _get_operation_name(node: ast.expr) -> str | None:
    match node:
        case ast.BinOp(op=operator):
            return _OPERATORS[type(operator)]
        case ast.Compare(ops=[operator, *_]):
            return _COMPARISONS.get(type(operator), "<")
        case ast.Subscript():
            return "[]"
    name = get_called_name(node)
    return name if name and not name[0].isupper() and name not in _IGNORED_CALLS else None
