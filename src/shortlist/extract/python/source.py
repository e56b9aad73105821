"""Slice, edit and indent Python source while preserving its formatting."""

import ast
import warnings
from collections.abc import Iterable

type Edit = tuple[ast.stmt | ast.expr, str]

# Plain unions, because isinstance does not accept a `type` alias.
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
DefinitionNode = FunctionNode | ast.ClassDef
INSTANCE_NAME = "test_instance"  # The name of a test method's `self` at the prompt.


def parse_module(code: str) -> ast.Module:
    """Return the tree of ``code``. Raise SyntaxError for any failure, such as excess nesting."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from error


def parse_statement(code: str) -> ast.stmt:
    """Return the first statement of ``code``."""
    return parse_module(code).body[0]


def try_parse(code: str) -> ast.Module | None:
    """Return the tree of ``code``, or None if it is not valid Python."""
    try:
        return parse_module(code)
    except SyntaxError:
        return None


class SourceText:
    """Source code that is addressed by the positions of its nodes, which count bytes."""

    def __init__(self, code: str) -> None:
        self._data = code.encode()
        self._line_offsets = [0]
        for line in self._data.splitlines(keepends=True):
            self._line_offsets.append(self._line_offsets[-1] + len(line))

    def _get_span(self, node: ast.stmt | ast.expr) -> tuple[int, int]:
        start = self._line_offsets[node.lineno - 1] + node.col_offset
        if decorators := getattr(node, "decorator_list", None):
            start = self._data.rindex(b"@", 0, self._get_span(decorators[0])[0])
        return start, self._line_offsets[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)

    def get_segment(self, node: ast.stmt | ast.expr) -> str:
        """Return the text of ``node``, including its decorators."""
        start, end = self._get_span(node)
        return self._data[start:end].decode()

    def get_statement(self, node: ast.stmt) -> str:
        """Return the text of ``node``, moved to column 0."""
        string_lines, column = _find_string_lines(node), node.col_offset
        lines = (" " * column + self.get_segment(node)).split("\n")
        first_number = (node.end_lineno or 1) - len(lines) + 1
        return "\n".join(
            line if number in string_lines or line[:column].strip() else line[column:]
            for number, line in enumerate(lines, first_number)
        )

    def apply_edits(self, edits: Iterable[Edit]) -> str:
        """Return the source with each node of ``edits`` replaced by its text."""
        data = self._data
        replacements = [(self._get_span(node), text) for node, text in edits]
        for (start, end), text in sorted(replacements, reverse=True):
            data = data[:start] + text.encode() + data[end:]
        return data.decode()


def _find_string_lines(tree: ast.AST) -> set[int]:
    """Return the lines that start inside a string, whose indentation is part of a value."""
    string_types = ast.Constant | ast.JoinedStr | ast.TemplateStr
    strings = (node for node in ast.walk(tree) if isinstance(node, string_types))
    return {line for node in strings for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)}


def indent_code(code: str) -> str:
    """Return ``code`` indented by one level, except for lines that start inside a string."""
    string_lines = _find_string_lines(parse_module(code)) if "\n" in code else set()
    return "\n".join(
        line if number in string_lines or not line else f"    {line}"
        for number, line in enumerate(code.split("\n"), 1)
    )


def format_function(name: str, parameters: Iterable[str], body: Iterable[str]) -> str:
    """Return the definition of a function ``name`` with ``parameters`` and ``body``."""
    return f"def {name}({', '.join(parameters)}):\n" + "\n".join(map(indent_code, body))


def rename_variables(code: str, new_names: dict[str, str]) -> str:
    """Return ``code`` with each variable in ``new_names`` renamed."""
    nodes = (node for node in ast.walk(parse_module(code)) if isinstance(node, ast.Name))
    edits = ((node, new_names[node.id]) for node in nodes if node.id in new_names)
    return SourceText(code).apply_edits(edits)


def get_root_name(node: ast.expr) -> str | None:
    """Return "a" if ``node`` is like ``a.b[0].c()``."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def get_called_name(node: ast.AST) -> str | None:
    """Return "f" if ``node`` is like ``f()``."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def is_main_guard(node: ast.stmt) -> bool:
    """Return True if ``node`` is ``if __name__ == "__main__"``."""
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def is_star_import(node: ast.stmt) -> bool:
    """Return True if ``node`` is like ``from module import *``."""
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"
