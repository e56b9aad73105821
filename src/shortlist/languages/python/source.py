"""The functions, statements and comments in Python source."""

import ast
import re
import warnings

from shortlist.impact.source_text import QUOTED_STRING_PATTERN, blank_tokens
from shortlist.languages.python.analysis import syntax
from shortlist.model.lines import Lines
from shortlist.model.tree import FunctionSpan

_COMMENT_OR_STRING = re.compile(
    rb'(#[^\n]*)|"""(?:[^\\]|\\.)*?"""' + rb"|'''(?:[^\\]|\\.)*?'''|" + QUOTED_STRING_PATTERN,
    re.DOTALL,
)


def find_functions(text: bytes) -> list[FunctionSpan]:
    """Return functions and methods by qualified name. A nested function is part of its parent."""
    functions = []
    module = syntax.parse_module(text)
    pending: list[tuple[ast.AST, str]] = [(module, "")] if module else []
    while pending:
        node, prefix = pending.pop()
        if isinstance(node, syntax.FunctionNode):
            first_line, last_line = syntax.get_start_line(node), syntax.get_end_line(node)
            functions.append(FunctionSpan(prefix + node.name, first_line, last_line))
            continue
        if isinstance(node, ast.ClassDef):
            prefix += f"{node.name}."
        children = [child for block in syntax.list_blocks(node) for child in block]
        pending += ((child, prefix) for child in reversed(children))
    return functions


def find_statements(text: bytes) -> list[Lines]:
    """Return the lines of each statement that fires line events; if compound, of its header."""
    statements = []
    module = syntax.parse_module(text)
    pending: list[ast.AST] = list(module.body) if module else []
    while pending:
        node = pending.pop()
        if not syntax.is_untraced_statement(node):
            statements.append(syntax.get_header_lines(node))
            pending += (child for block in syntax.list_blocks(node) for child in block)
    return sorted(statements)


def strip_comments(text: bytes, keep_strings: bool) -> bytes:
    """Return ``text`` without comments, and without strings unless ``keep_strings``."""
    return blank_tokens(_COMMENT_OR_STRING, text, keep_strings)


def find_syntax_error(text: bytes) -> str | None:
    """Return the parser's message if ``text`` does not parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None
