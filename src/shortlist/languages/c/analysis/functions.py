"""Find the function definitions in a file, and their names."""

from typing import NamedTuple

from shortlist.languages.c.analysis.keywords import GTEST_CASE_MACROS, KEYWORDS, is_macro_like
from shortlist.languages.c.analysis.splitter import (
    TopLevelSpan,
    find_parameter_lists,
    iter_outer_indexes,
    split_top_level,
)
from shortlist.languages.c.analysis.tokens import (
    ParseError,
    Tokens,
    decode_for_display,
    is_identifier,
    tokenize_source,
)
from shortlist.model.tree import FunctionSpan


class FunctionHeader(NamedTuple):
    qualified_name: str
    identifier: str  # What callers write. Empty if the header is a macro call.
    parameter_list_index: int


def find_functions(text: bytes) -> list[FunctionSpan]:
    """Return the functions that ``text`` defines, or none if it does not parse."""
    try:
        tokens = tokenize_source(text)
        spans = split_top_level(tokens)
    except ParseError:
        return []
    return [
        FunctionSpan(
            decode_for_display(parse_function_header(tokens, span).qualified_name),
            tokens.lines[span.start],
            tokens.lines[span.stop - 1],
        )
        for span in spans
        if span.kind == "function"
    ]


def parse_function_header(tokens: Tokens, span: TopLevelSpan) -> FunctionHeader:
    """Return the name and the parameter list of the function at ``span``."""
    outer_indexes = list(iter_outer_indexes(tokens, span.start, span.body_start))
    header = [tokens.texts[index] for index in outer_indexes]
    parameter_lists = find_parameter_lists(tokens, outer_indexes)
    if "operator" in header and parameter_lists:
        name_offset = header.index("operator")
        name_index = outer_indexes[name_offset]
        # In ``operator()``, the first parentheses are part of the name.
        list_index = next((i for i in parameter_lists if i > name_index + 1), parameter_lists[-1])
        identifier = "".join(tokens.texts[name_index:list_index])
    else:
        offsets = (outer_indexes.index(index) - 1 for index in parameter_lists)
        name_offsets = [offset for offset in offsets if is_declarable_name(header[offset])]
        if not name_offsets:
            return _parse_nested_declarator(tokens, span, parameter_lists)
        name_offset = next(
            (offset for offset in name_offsets if not is_macro_like(header[offset])),
            name_offsets[0],
        )
        identifier, list_index = header[name_offset], outer_indexes[name_offset + 1]
        is_constructor = span.is_in_class and identifier == span.scope[-1]
        if name_offset == 0 and not is_constructor:  # With no return type, it is a macro call.
            arguments = "".join(tokens.get_enclosed_texts(list_index))
            if identifier in GTEST_CASE_MACROS:
                return FunctionHeader(arguments.replace(",", "."), "", list_index)
            return FunctionHeader(f"{identifier}({arguments})", "", list_index)
    name_parts = _add_name_qualifiers(identifier, header[:name_offset])
    return FunctionHeader(_join_with_scope(span, name_parts), identifier, list_index)


def is_declarable_name(text: str) -> bool:
    """Return True if the token ``text`` is an identifier other than a keyword."""
    return is_identifier(text) and text not in KEYWORDS


def _parse_nested_declarator(
    tokens: Tokens, span: TopLevelSpan, parameter_lists: list[int]
) -> FunctionHeader:
    """Return the header of a function such as ``void (*handler(int))(void)``."""
    identifier, list_index = "", span.start
    if parameter_lists:
        list_index = parameter_lists[0]
        declarator = tokens.texts[list_index : span.body_start]
        identifier = next(filter(is_declarable_name, declarator), "")
    qualified_name = _join_with_scope(span, [identifier or "(unnamed)"])
    return FunctionHeader(qualified_name, identifier, list_index)


def _add_name_qualifiers(identifier: str, prefix: list[str]) -> list[str]:
    """Return ``identifier`` with the ``A::B::`` and ``~`` that end the tokens ``prefix``."""
    name_parts = [identifier]
    if prefix[-1:] == ["~"]:
        name_parts, prefix = ["~" + identifier], prefix[:-1]
    while len(prefix) > 1 and prefix[-1] == "::" and is_identifier(prefix[-2]):
        name_parts, prefix = [prefix[-2], *name_parts], prefix[:-2]
    return name_parts


def _join_with_scope(span: TopLevelSpan, name_parts: list[str]) -> str:
    return "::".join([*filter(None, span.scope), *name_parts])
