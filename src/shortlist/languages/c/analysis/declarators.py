"""Find the names that a declaration introduces, without knowing which names are types."""

from itertools import pairwise

from shortlist.languages.c.analysis.functions import is_declarable_name
from shortlist.languages.c.analysis.keywords import (
    ATTRIBUTE_KEYWORDS,
    CLASS_KEYS,
    RESERVED_NAMES,
    is_macro_like,
)
from shortlist.languages.c.analysis.splitter import TopLevelSpan, find_class_name
from shortlist.languages.c.analysis.tokens import Tokens, is_directive, is_identifier

# These tokens can follow a declared name. "" is the end of the span.
_DECLARATOR_TERMINATORS = (";", ",", "=", "[", "{", ":", "")
_TYPE_HEADER_TERMINATORS = ("{", ";", ",", ")", "*", "=", "*=")


def find_declarators(tokens: Tokens, outer_indexes: list[int]) -> tuple[set[str], list[int]]:
    """Return the names declared at ``outer_indexes``, and the parentheses that follow them.

    The names may include some that are not declared there.
    """
    texts = [tokens.texts[index] for index in outer_indexes]
    names: set[str] = set()
    parameter_lists: list[int] = []
    has_name = False  # Whether the current declarator's name has been found.
    for offset, text in enumerate(texts):
        previous = texts[offset - 1] if offset else ""
        following = texts[offset + 1] if offset + 1 < len(texts) else ""
        if text == ",":
            has_name = False
        elif has_name:
            continue
        elif text == "(":
            index = outer_indexes[offset]
            if previous not in ATTRIBUTE_KEYWORDS and _encloses_declarator(tokens, index):
                if name := next(filter(is_declarable_name, tokens.get_enclosed_texts(index)), ""):
                    names.add(name)
                has_name = True
        elif not is_identifier(text) or text in RESERVED_NAMES or previous in CLASS_KEYS:
            continue
        elif following == "(":
            list_index = outer_indexes[offset + 1]
            if previous and not _encloses_declarator(tokens, list_index):
                names.add(text)
                parameter_lists.append(list_index)
                has_name = not is_macro_like(text)
        elif following in _DECLARATOR_TERMINATORS or (previous and _may_be_attribute(following)):
            names.add(text)
    return names, parameter_lists


def find_tags_and_enumerators(tokens: Tokens, span: TopLevelSpan) -> set[str]:
    """Return the struct, class, union and enum tags, and the enumerators, declared in ``span``."""
    texts = tokens.texts
    names: set[str] = set()
    for key_index in range(span.start, span.stop):
        if texts[key_index] not in CLASS_KEYS:
            continue
        end = key_index + 1
        while end < span.stop - 1 and texts[end] not in _TYPE_HEADER_TERMINATORS:
            end = tokens.get_closing_index(end) + 1
        if end >= span.stop:
            continue
        is_forward_declaration = (
            key_index == span.start and end == key_index + 2 and texts[end] == ";"
        )
        if texts[end] == "{" or is_forward_declaration:
            if tag := find_class_name(texts[key_index:end]):
                names.add(tag)
            if texts[key_index] == "enum":
                names |= _find_enumerators(tokens.get_enclosed_texts(end))
    return names


def _find_enumerators(enumerator_list: list[str]) -> set[str]:
    """Return the names in ``enumerator_list``, with macro arguments, which may be enumerators."""
    return {
        text
        for previous, text in pairwise(["{", *enumerator_list])
        if is_identifier(text) and (previous in ("{", ",", "(") or is_directive(previous))
    }


def _may_be_attribute(text: str) -> bool:
    return text in ATTRIBUTE_KEYWORDS or is_macro_like(text)


def _encloses_declarator(tokens: Tokens, opening_index: int) -> bool:
    """Return True if the parentheses at ``opening_index`` are the first in ``int (*f)(void)``."""
    next_index = tokens.get_closing_index(opening_index) + 1
    # A second [ starts an attribute, and not an array's bound.
    return tokens.get_text(next_index) in ("(", "[") and tokens.get_text(next_index + 1) != "["
