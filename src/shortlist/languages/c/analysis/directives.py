"""Parse preprocessor directives, and find the names that tokens reference."""

import posixpath
from collections.abc import Iterable, Iterator
from itertools import pairwise

from shortlist.languages.c.analysis.declarations import Declaration, DeclarationFlag
from shortlist.languages.c.analysis.tokens import (
    FUNCTION_MACRO_MARKER,
    is_directive,
    is_identifier,
    split_directive,
)
from shortlist.model.rule import Rule

_INCLUDE_KEYWORDS = ("include", "include_next", "import", "embed")


def parse_directive(directive: str, line_number: int) -> Declaration:
    """Return the declaration for the token ``directive``, which is at ``line_number``."""
    keyword, *operands = split_directive(directive)
    if keyword in ("define", "undef") and operands:
        return _parse_macro(operands[0], operands[1:], line_number)
    include_operand = _parse_include_operand(keyword, operands)
    return Declaration(
        Rule.DIRECTIVE,
        line_number,
        line_number,
        f"#{keyword}",
        references=frozenset() if include_operand else find_references(operands),
        flags=DeclarationFlag.LOCAL,
        include_operand=include_operand,
    )


def get_included_name(include_operand: str) -> str:
    """Return the base name of the file that ``include_operand`` names."""
    return posixpath.basename(include_operand[1:])


def find_references(texts: Iterable[str]) -> frozenset[str]:
    """Return the identifiers in the tokens ``texts``, and the base names of included files.

    A string that contains only an identifier counts too, because ``dlsym`` takes such strings.
    """
    references: set[str] = set()
    for text in set(texts):
        if is_directive(text):
            keyword, *operands = split_directive(text)
            if include_operand := _parse_include_operand(keyword, operands):
                references.add(get_included_name(include_operand))
            else:
                references |= find_references([keyword, *operands])
        elif is_identifier(name := text.strip('"')):
            references.add(name)
    return frozenset(references)


def _parse_macro(name: str, definition: list[str], line_number: int) -> Declaration:
    """Return the macro ``name``. ``definition`` is its parameter list and replacement list."""
    has_parameters = definition[:1] == [FUNCTION_MACRO_MARKER] and ")" in definition
    parameters = definition[2 : definition.index(")")] if has_parameters else []
    return Declaration(
        Rule.MACRO,
        line_number,
        line_number,
        name,
        defined_names=frozenset([name]),
        references=find_references(definition).difference(parameters),
        flags=DeclarationFlag.LOCAL,
        paste_patterns=tuple(_iter_paste_patterns(definition, {*parameters, "__VA_ARGS__"})),
    )


def _parse_include_operand(keyword: str, operands: list[str]) -> str:
    """Return an include's literal path with its opening delimiter, or "" if there is none."""
    if keyword in _INCLUDE_KEYWORDS and operands and operands[0].startswith(('"', "<")):
        return "".join(operands).rstrip('">')
    return ""


def _iter_paste_patterns(definition: list[str], parameters: set[str]) -> Iterator[str]:
    """Yield each token that ``definition`` builds with ##, with * for any of ``parameters``."""
    chains: list[list[str]] = []
    for previous, text in pairwise(["", *definition]):
        if previous == "##" and chains:
            chains[-1].append(text)
        elif text != "##":
            chains.append([text])
    for chain in chains:
        if len(chain) > 1 and chain[0] != ",":  # ``, ## __VA_ARGS__`` builds no token.
            yield "".join("*" if text in parameters else text for text in chain)
