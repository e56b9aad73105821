"""Classify each top-level span as a ``Declaration``."""

import re
from itertools import pairwise

from shortlist.languages.c.analysis.declarations import Declaration, DeclarationFlag
from shortlist.languages.c.analysis.declarators import find_declarators, find_tags_and_enumerators
from shortlist.languages.c.analysis.directives import find_references, parse_directive
from shortlist.languages.c.analysis.functions import parse_function_header
from shortlist.languages.c.analysis.keywords import (
    CLASS_KEYS,
    GTEST_CASE_MACROS,
    KEYWORDS,
    RESERVED_NAMES,
    SIMPLE_TYPE_NAMES,
    SPECIFIERS,
)
from shortlist.languages.c.analysis.splitter import (
    TopLevelSpan,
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
from shortlist.model.rule import Rule

_ATTRIBUTE = re.compile(r"__attribute|__declspec|\basm\b|__asm|\[\0\[")  # In tokens joined by \0.
_CONSTANT_EVALUATION = re.compile("(?i)conste(xpr|val)")  # It also matches macros for these.
_TYPE_DECLARATION_KEYWORDS = frozenset(["typedef", "using", "friend", "concept", "namespace"])
_LOCAL_NAME_ONLY = DeclarationFlag.LOCAL | DeclarationFlag.NAME_ONLY
_LOCAL_MEMBER = DeclarationFlag.LOCAL | DeclarationFlag.MEMBER


def parse_declarations(text: bytes) -> list[Declaration] | None:
    """Return the declarations in the source ``text``, or None if it does not parse."""
    try:
        tokens = tokenize_source(text)
        return [parse_span(tokens, span) for span in split_top_level(tokens)]
    except ParseError:
        return None


def parse_span(tokens: Tokens, span: TopLevelSpan) -> Declaration:
    """Return what ``span`` defines and references."""
    declaration = _classify_span(tokens, span)
    flags = declaration.flags
    if _ATTRIBUTE.search("\0".join(tokens.texts[span.start : span.header_stop])):
        flags |= DeclarationFlag.HAS_ATTRIBUTE
    # marshal rejects subclasses of int.
    return declaration._replace(
        display_name=decode_for_display(declaration.display_name), flags=int(flags)
    )


def _classify_span(tokens: Tokens, span: TopLevelSpan) -> Declaration:
    first_line, last_line = tokens.lines[span.start], tokens.lines[span.stop - 1]
    if span.kind == "directive":
        return parse_directive(tokens.texts[span.start], first_line)
    references = find_references(tokens.texts[span.start : span.header_stop])
    flags = _LOCAL_MEMBER if span.is_in_class else DeclarationFlag.LOCAL
    default = Declaration(Rule.TYPE, first_line, last_line, references=references, flags=flags)
    if span.kind == "function":
        return _parse_function(tokens, span, default)
    class_name = span.scope[-1] if span.is_in_class else ""
    class_names = frozenset([class_name] if class_name else [])
    if span.kind == "boundary":
        return default._replace(
            display_name=class_name, defined_names=class_names, flags=_LOCAL_MEMBER
        )
    declaration = _parse_declaration(tokens, span, default)
    defines_object = (
        declaration.kind is Rule.GLOBAL
        and {"static", "inline"} <= references
        and "constexpr" not in references
    )
    if span.is_in_class and not defines_object:  # An edit to a member changes its class.
        return declaration._replace(
            kind=Rule.TYPE, defined_names=declaration.defined_names | class_names
        )
    return declaration


def _parse_function(tokens: Tokens, span: TopLevelSpan, default: Declaration) -> Declaration:
    """Return ``default`` with the fields of the function definition at ``span``."""
    qualified_name, identifier, list_index = parse_function_header(tokens, span)
    prefix = tokens.texts[span.start : list_index]
    flags = 0
    if span.is_in_class:
        flags |= DeclarationFlag.MEMBER
    if "static" in prefix:
        flags |= DeclarationFlag.LOCAL
    if identifier:
        is_qualified = prefix[-2:-1] in (["::"], ["~"])
        if not (span.is_in_class or is_qualified) and _is_called_by_name(tokens, span, list_index):
            flags |= DeclarationFlag.NAME_ONLY
    elif tokens.texts[span.start] in GTEST_CASE_MACROS:
        flags |= DeclarationFlag.MACRO_DEFINED | DeclarationFlag.GTEST_CASE
    else:
        flags |= DeclarationFlag.MACRO_DEFINED | DeclarationFlag.AMBIGUOUS
    if tokens.get_text(span.stop) in (";", ","):
        flags |= DeclarationFlag.AMBIGUOUS
    if "auto" in prefix or any(map(_CONSTANT_EVALUATION.search, prefix)):
        flags |= DeclarationFlag.COMPILE_TIME
    return default._replace(
        kind=Rule.SIGNATURE,
        display_name=qualified_name,
        defined_names=frozenset([identifier] if identifier else []),
        body_references=find_references(tokens.texts[span.body_start : span.stop]),
        flags=flags,
    )


def _parse_declaration(tokens: Tokens, span: TopLevelSpan, default: Declaration) -> Declaration:
    """Return ``default`` with the fields of the type, prototype, object or macro call."""
    outer_indexes = list(iter_outer_indexes(tokens, span.start, span.stop))
    outer_texts = [tokens.texts[index] for index in outer_indexes]
    if outer_texts[:1] in (["static_assert"], ["_Static_assert"]):
        return default._replace(references=frozenset(), flags=_LOCAL_NAME_ONLY)
    declarators, parameter_lists = find_declarators(tokens, outer_indexes)
    names = declarators | find_tags_and_enumerators(tokens, span)
    declaration = default._replace(
        display_name=min(declarators or names, default=""), defined_names=frozenset(names)
    )
    if not _TYPE_DECLARATION_KEYWORDS.isdisjoint(outer_texts):
        return declaration

    starts_with_call = outer_texts[1:2] == ["("] and outer_texts[0] not in RESERVED_NAMES
    if starts_with_call and (len(outer_texts) <= 3 or not declarators):
        return declaration._replace(kind=Rule.EXPANSION, display_name=outer_texts[0])
    is_operator = "operator" in outer_texts
    declares_nothing = not (declarators or is_operator) and CLASS_KEYS.isdisjoint(outer_texts)
    all_have_parentheses = bool(declarators) and len(parameter_lists) == len(declarators)
    if (
        outer_texts[-1:] != [";"]
        or declares_nothing
        or (all_have_parentheses and _is_macro_call(tokens, span, parameter_lists[-1]))
    ):
        return declaration._replace(kind=Rule.EXPANSION)

    if is_operator or (all_have_parentheses and _is_parameter_list(tokens, parameter_lists[0])):
        if parameter_lists and _is_called_by_name(tokens, span, parameter_lists[0]):
            return declaration._replace(kind=Rule.PROTOTYPE, flags=_LOCAL_NAME_ONLY)
        return declaration._replace(kind=Rule.PROTOTYPE, flags=DeclarationFlag.LOCAL)
    if not declarators or "template" in outer_texts:
        return declaration
    if "extern" in outer_texts and "=" not in outer_texts and "{" not in outer_texts:
        return declaration._replace(kind=Rule.PROTOTYPE, flags=_LOCAL_NAME_ONLY)

    flags = 0
    if "static" in outer_texts:
        flags |= DeclarationFlag.LOCAL
    if "constexpr" in outer_texts or _has_trivial_initializer(tokens, span, declarators):
        flags |= DeclarationFlag.NAME_ONLY
    return declaration._replace(kind=Rule.GLOBAL, flags=flags)


def _has_trivial_initializer(tokens: Tokens, span: TopLevelSpan, declarators: set[str]) -> bool:
    """Return True if initializing the objects ``declarators`` runs none of the project's code."""
    texts = tokens.texts[span.start : span.stop]
    name_offset = next(offset for offset, text in enumerate(texts) if text in declarators)
    type_names = {text for text in texts[:name_offset] if is_identifier(text)}
    return type_names <= SIMPLE_TYPE_NAMES and {"(", "new"}.isdisjoint(texts[name_offset:])


def _is_called_by_name(tokens: Tokens, span: TopLevelSpan, list_index: int) -> bool:
    """Return True if every caller of the function at ``span`` must name it.

    That excludes operators, templates, friends, and functions with a parameter of a user-defined
    type, which a library can find by argument-dependent lookup.
    """
    if not {"operator", "template", "friend"}.isdisjoint(tokens.texts[span.start : list_index]):
        return False
    texts = tokens.texts[list_index : tokens.get_closing_index(list_index) + 1]
    for previous, text, following in zip(texts, texts[1:], texts[2:], strict=False):
        if is_identifier(text) and text not in SIMPLE_TYPE_NAMES:
            starts_type = previous in ("(", ",", "<", ":", "::")
            is_parameter_name = following in (",", ")", "[", "=") and not starts_type
            if not is_parameter_name:
                return False
    return True


def _is_macro_call(tokens: Tokens, span: TopLevelSpan, list_index: int) -> bool:
    """Return True if ``span`` is like ``static DEFINE_TABLE(sizes, 3);``."""
    *prefix, name = tokens.texts[span.start : list_index]
    return name.isupper() or (not span.is_in_class and SPECIFIERS.issuperset(prefix))


def _is_parameter_list(tokens: Tokens, opening_index: int) -> bool:
    """Return True if the parentheses at ``opening_index`` contain parameters, and not arguments.

    ``Type name(1)`` defines an object. A parameter list is empty, or contains a type.
    """
    texts = tokens.get_enclosed_texts(opening_index)
    returns_void = tokens.texts[opening_index - 2] == "void"
    if not texts or texts[0] in KEYWORDS or texts[0] == "..." or returns_void:
        return True
    return any(
        (is_identifier(text) or text == ">")
        and text != "new"
        and (is_identifier(following) or following in ("*", "&", "&&"))
        for text, following in pairwise(texts)
    )
