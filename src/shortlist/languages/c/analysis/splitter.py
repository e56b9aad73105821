"""Split a file into its functions, declarations and directives.

Only brackets and semicolons are used. A full grammar misparses, often silently, export macros,
functions that macros define and ``#ifdef``. Here a misparsed range of tokens still belongs to some
span, so an edit to it is still detected.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from shortlist.languages.c.analysis.keywords import (
    ATTRIBUTE_KEYWORDS,
    CLASS_KEYS,
    FUNCTION_QUALIFIERS,
    RESERVED_NAMES,
    is_macro_like,
)
from shortlist.languages.c.analysis.tokens import (
    ParseError,
    Tokens,
    is_directive,
    is_identifier,
    split_directive,
)

MAX_SCOPE_DEPTH = 64
MAX_KNR_HEADER_SPANS = 32  # How far before a body the header of a K&R definition may start.
# Their effect continues past the end of the function or declaration that contains them.
_FILE_SCOPE_DIRECTIVES = ("define", "undef", "pragma")
_ACCESS_SPECIFIERS = ("public", "private", "protected")
# After a macro call, these tokens continue the same declaration.
_CONTINUATION_TOKENS = FUNCTION_QUALIFIERS | {"{", ";", ":", ",", "=", "(", "try"}
_CLOSED_TEMPLATE_DEPTHS = {">": 1, ">>": 2}

# A boundary opens or closes a namespace or a class.
type SpanKind = Literal["function", "declaration", "directive", "boundary"]


class TopLevelSpan(NamedTuple):
    """A range of token indexes at file, namespace or class scope."""

    kind: SpanKind
    start: int
    stop: int
    body_start: int = 0  # Of a function: its member initializers, or else its opening brace.
    scope: tuple[str, ...] = ()  # The names of the enclosing namespaces and classes.
    is_in_class: bool = False

    @property
    def header_stop(self) -> int:
        """The end of a function's signature, or of any other span."""
        return self.body_start or self.stop


class _Block(NamedTuple):
    """What an opening brace starts."""

    kind: Literal["function", "class", "namespace", "initializer"]
    scope_name: str = ""
    body_start: int = 0


_INITIALIZER = _Block("initializer")  # Or an enum's list: part of the enclosing declaration.


def split_top_level(tokens: Tokens) -> list[TopLevelSpan]:
    """Return the spans of ``tokens`` in order, or raise ``ParseError``.

    A ``#define``, ``#undef`` or ``#pragma`` inside a span also gets a span of its own.
    """
    spans = []
    for span in _Splitter(tokens).split_range(0, len(tokens.texts), (), is_in_class=False):
        spans.append(span)
        if span.kind == "directive":
            continue
        for index in range(span.start, span.stop):
            text = tokens.texts[index]
            if (
                text[0] == "#"
                and is_directive(text)
                and split_directive(text)[0] in _FILE_SCOPE_DIRECTIVES
            ):
                spans.append(TopLevelSpan("directive", index, index + 1))
    return spans


def iter_outer_indexes(tokens: Tokens, start: int, stop: int) -> Iterator[int]:
    """Yield the indexes from ``start`` to ``stop`` that no bracket encloses.

    An opening bracket represents its group. Directives, template arguments and the expression
    after ``=`` are skipped.
    """
    texts, closing_indexes = tokens.texts, tokens.closing_indexes
    index, template_depth = start, 0
    while index < stop:
        text = texts[index]
        if (
            text == "<"
            and index > start
            and texts[index - 1] != "operator"
            and is_identifier(texts[index - 1])
        ):
            template_depth += 1
        elif template_depth:
            template_depth = max(template_depth - _CLOSED_TEMPLATE_DEPTHS.get(text, 0), 0)
        elif not is_directive(text):
            yield index
            # In an expression, < is a comparison and must not open template arguments.
            if text == "=" and texts[index - 1] != "operator":
                while index + 1 < stop and texts[index + 1] not in (",", ";"):
                    index = closing_indexes.get(index + 1, index + 1)
        index = closing_indexes.get(index, index) + 1


def find_parameter_lists(tokens: Tokens, outer_indexes: list[int]) -> list[int]:
    """Return those of ``outer_indexes`` that open parentheses which may contain parameters."""
    texts = tokens.texts
    return [
        index
        for previous_index, index in pairwise(outer_indexes)
        if texts[index] == "(" and texts[previous_index] not in ATTRIBUTE_KEYWORDS
    ]


def find_class_name(header: list[str]) -> str:
    """Return the name in ``header``, which starts at a class key, or "" for an anonymous type."""
    if ":" in header:
        header = header[: header.index(":")]
    names = (text for text in reversed(header) if is_identifier(text))
    return next((name for name in names if name not in RESERVED_NAMES), "")


class _Splitter:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._texts = tokens.texts

    def split_range(
        self, start: int, stop: int, scope: tuple[str, ...], is_in_class: bool
    ) -> list[TopLevelSpan]:
        """Return the spans from ``start`` to ``stop``, which is the content of ``scope``."""
        if len(scope) > MAX_SCOPE_DEPTH:
            raise ParseError(f"scopes are nested more than {MAX_SCOPE_DEPTH} levels deep")
        texts, closing_indexes = self._texts, self._tokens.closing_indexes
        spans: list[TopLevelSpan] = []
        end = start
        is_class_tail = False  # Whether ``start`` is the closing brace of a class.
        while end < stop:
            index, text = end, texts[end]
            end = closing_indexes.get(index, index) + 1
            if index == start and is_directive(text):
                spans.append(TopLevelSpan("directive", start, end))
            elif text == ";" or (index == start + 1 and self._ends_without_semicolon(start)):
                if index > start:
                    is_boundary = is_class_tail and index == start + 1
                    kind: SpanKind = "boundary" if is_boundary else "declaration"
                    is_member = is_in_class and not is_class_tail
                    spans.append(TopLevelSpan(kind, start, end, 0, scope, is_member))
            elif text == "{" and index in closing_indexes:
                if index == start and not is_in_class:
                    start = self._pop_knr_header(spans, start)
                block = self._classify_block(start, index)
                if block.kind == "function":
                    end = self._skip_catch_clauses(end)
                    spans.append(
                        TopLevelSpan("function", start, end, block.body_start, scope, is_in_class)
                    )
                elif scope_spans := self._split_scope(block, start, index, scope):
                    spans += scope_spans
                    if block.kind == "class":  # Objects may be declared before the semicolon.
                        start, is_class_tail = end - 1, True
                        continue
                    spans.append(TopLevelSpan("boundary", end - 1, end, 0, scope))
                else:
                    continue
            else:
                continue
            start, is_class_tail = end, False
        if start < stop:
            spans.append(TopLevelSpan("declaration", start, stop, 0, scope, is_in_class))
        return spans

    def _split_scope(
        self, block: _Block, start: int, brace_index: int, outer_scope: tuple[str, ...]
    ) -> list[TopLevelSpan]:
        """Return the opening boundary and the content of ``block``.

        Return no span for an initializer or a class without function bodies, since each is part of
        a single declaration.
        """
        if block.kind == "initializer":
            return []
        scope, is_class = (*outer_scope, block.scope_name), block.kind == "class"
        closing_index = self._tokens.closing_indexes[brace_index]
        content = self.split_range(brace_index + 1, closing_index, scope, is_class)
        if is_class and not any(span.kind == "function" for span in content):
            return []
        return [TopLevelSpan("boundary", start, brace_index + 1, 0, scope, is_class), *content]

    def _ends_without_semicolon(self, start: int) -> bool:
        """Return True if ``start`` begins an access label, or a macro call that ends its line."""
        texts, lines = self._texts, self._tokens.lines
        name, punctuation = texts[start], texts[start + 1]
        if punctuation == ":":
            return name in _ACCESS_SPECIFIERS
        if punctuation != "(" or not is_macro_like(name) or name in ATTRIBUTE_KEYWORDS:
            return False
        next_index = self._tokens.get_closing_index(start + 1) + 1
        if next_index == len(texts) or lines[next_index] == lines[next_index - 1]:
            return False
        return texts[next_index] not in _CONTINUATION_TOKENS

    def _skip_catch_clauses(self, index: int) -> int:
        """Return the index after the handlers of a function try block that start at ``index``."""
        closing_indexes = self._tokens.closing_indexes
        while self._texts[index : index + 2] == ["catch", "("] and index + 1 in closing_indexes:
            brace_index = closing_indexes[index + 1] + 1
            if brace_index not in closing_indexes:
                break
            index = closing_indexes[brace_index] + 1
        return index

    def _pop_knr_header(self, spans: list[TopLevelSpan], brace_index: int) -> int:
        """Remove from ``spans`` the header of the body at ``brace_index``, and return its start.

        The parameter declarations of a K&R definition end with semicolons, so they have been split
        off already. Return ``brace_index`` if there is no such header.
        """
        for span_count in range(1, min(len(spans), MAX_KNR_HEADER_SPANS) + 1):
            span = spans[-span_count]
            if span.kind == "boundary":
                break
            if "(" in self._texts[span.start : span.stop] and span.kind != "directive":
                del spans[-span_count:]
                return span.start
        return brace_index

    def _classify_block(self, start: int, brace_index: int) -> _Block:
        """Return what the brace at ``brace_index`` opens, given its header from ``start``."""
        texts = self._texts
        outer_indexes = list(iter_outer_indexes(self._tokens, start, brace_index))
        header = [texts[index] for index in outer_indexes]
        if any(
            text == "=" and previous != "operator" for previous, text in pairwise(["", *header])
        ):
            return _INITIALIZER
        if "namespace" in header:
            name_and_attributes = "".join(header[header.index("namespace") + 1 :])
            return _Block("namespace", name_and_attributes.partition("[")[0])
        if header[-2:-1] == ["extern"] and header[-1].startswith('"'):
            return _Block("namespace")
        parameter_lists = find_parameter_lists(self._tokens, outer_indexes)
        key_offset = next((i for i, text in enumerate(header) if text in CLASS_KEYS), None)
        if key_offset is not None:
            # Parentheses after the first name belong to a macro: ``class EXPORT(x) Name``.
            parameter_lists = [i for i in parameter_lists if i > outer_indexes[key_offset] + 2]
            is_function = bool(parameter_lists) and (
                outer_indexes[-1] == parameter_lists[-1]
                or header[-1] in FUNCTION_QUALIFIERS
                or not {"->", "*", "&", ";"}.isdisjoint(header)
            )
            if not is_function:
                if header[key_offset] == "enum":
                    return _INITIALIZER
                return _Block("class", find_class_name(header[key_offset:]))
        if not parameter_lists:
            if header and header[-1] not in ("else", "do"):
                return _INITIALIZER
            return _Block("function", body_start=brace_index)
        colon_indexes = [i for i in outer_indexes if texts[i] == ":" and i > parameter_lists[0]]
        if not colon_indexes:
            return _Block("function", body_start=brace_index)
        # In a constructor's initializer list, a brace after a name initializes that member.
        previous = texts[brace_index - 1]
        if previous in (")", "}", "...") or is_directive(previous):
            return _Block("function", body_start=colon_indexes[0])
        return _INITIALIZER
