"""The statements of a Python file, as coverage.py counts them."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from shortlist.coverage_io.language import ALL_LINES, StatementLayout
from shortlist.languages.python import source
from shortlist.languages.python.analysis import syntax
from shortlist.model.lines import (
    Lines,
    get_first_line,
    iter_line_numbers,
    make_line_range,
    merge_lines,
)

# coverage.py's default exclusions: a pragma, a block for type checkers, and an ellipsis as a body.
_EXCLUDED_LINE = re.compile(
    rb"#\s*pragma[:\s]?\s*no\s*cover|if (typing\.)?TYPE_CHECKING:"
    rb"|^\s*(((async )?def .*)?\).*:\s*)?\.\.\.\s*(#|$)",
    re.IGNORECASE,
)
_BARE_CLAUSE = re.compile(rb"\s*(else|finally)\s*:")


def find_statement_layout(text: bytes) -> StatementLayout | None:
    """Return the statements and function bodies in ``text``, or None if it does not parse."""
    module = syntax.parse_module(text)
    if module is None:
        return None
    return StatementLayout(_find_statements(module, text), _find_body_starts(module))


def find_body_lines(text: bytes) -> Lines:
    """Return the lines of ``text`` that run only in a call, or all if it does not parse."""
    module = syntax.parse_module(text)
    if module is None:
        return ALL_LINES
    body_starts = _find_body_starts(module)
    return merge_lines(
        make_line_range(body_starts[function.first_line], function.last_line)
        for function in source.find_functions(text)
    )


def _find_statements(module: ast.Module, text: bytes) -> list[Lines]:
    """Return the lines of each counted statement. A decorator is a statement of its own."""
    definition_starts = {
        syntax.get_start_line(node): [each.lineno for each in (*node.decorator_list, node)]
        for node in ast.walk(module)
        if isinstance(node, syntax.FunctionNode | ast.ClassDef)
    }
    headers = {
        *source.find_statements(text),
        *map(syntax.get_header_lines, _iter_declarations(module)),
    }
    statements = []
    for header in _filter_excluded(sorted(headers, key=get_first_line), text.splitlines()):
        first_line = get_first_line(header)
        bounds = [*definition_starts.get(first_line, [first_line]), header.bit_length()]
        statements += [make_line_range(start, end - 1) & header for start, end in pairwise(bounds)]
    return list(filter(None, statements))


def _find_body_starts(module: ast.Module) -> dict[int, int]:
    functions = (node for node in ast.walk(module) if isinstance(node, syntax.FunctionNode))
    return {syntax.get_start_line(node): syntax.get_start_line(node.body[0]) for node in functions}


def _iter_declarations(module: ast.Module) -> Iterator[ast.AST]:
    """Yield the annotations and the strings other than docstrings that run outside functions."""
    pending: list[ast.AST] = [module]
    while pending:
        for block in syntax.list_blocks(pending.pop()):
            for index, node in enumerate(block):
                if isinstance(node, ast.AnnAssign) or (
                    index and syntax.is_constant_statement(node)
                ):
                    yield node
                elif not isinstance(node, syntax.FunctionNode):
                    pending.append(node)


def _filter_excluded(headers: list[Lines], text_lines: list[bytes]) -> Iterator[Lines]:
    """Yield ``headers``, except each that has an excluded line and those in its block."""
    excluded_indent, next_line = None, 1
    for header in headers:
        # Lines such as ``else:`` lie between statements, and may have a pragma too.
        clauses = [
            1 << line_number
            for line_number in range(next_line, get_first_line(header))
            if _BARE_CLAUSE.match(text_lines[line_number - 1])
        ]
        for part in (*clauses, header):
            first_line = get_first_line(part)
            first_text = text_lines[first_line - 1]
            indent = len(first_text) - len(first_text.lstrip())
            if excluded_indent is not None and (indent > excluded_indent or first_line < next_line):
                continue
            part_texts = (text_lines[line_number - 1] for line_number in iter_line_numbers(part))
            excluded_indent = indent if any(map(_EXCLUDED_LINE.search, part_texts)) else None
            if excluded_indent is None and part is header:
                yield header
        next_line = header.bit_length()
