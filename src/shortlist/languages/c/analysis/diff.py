"""Compare two versions of a file span by span, and map the old lines to the new ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple

from shortlist.languages.c.analysis.declarations import Declaration
from shortlist.languages.c.analysis.functions import is_declarable_name
from shortlist.languages.c.analysis.parser import parse_span
from shortlist.languages.c.analysis.splitter import TopLevelSpan, split_top_level
from shortlist.languages.c.analysis.tokens import (
    Tokens,
    is_directive,
    is_identifier,
    tokenize_source,
)
from shortlist.model.lines import LineMap, Lines, make_line_range

# Alignment is quadratic. Above this product of the two lengths, everything between the first
# difference and the last counts as changed.
MAX_ALIGNMENT_PAIRS = 4_000_000
MAX_ENUM_TOKENS = 250  # With more enumerators, an edit may change the enum's size.
_STATEMENT_DELIMITERS = (";", "{", "}")
# An edit that has one of these can change which other statements run, or is on a line that has no
# coverage counter.
_CONTROL_FLOW_TOKENS = frozenset(
    [
        *_STATEMENT_DELIMITERS,
        *["case", "default", "else", "goto", "break", "continue", "switch", "catch", "try", "do"],
    ]
)


class BodyEdit(NamedTuple):
    """An edit to the body of a function whose header is unchanged."""

    function: Declaration  # In the old text.
    line_number: int  # Of the first change, in the new text.
    statement_lines: Lines  # The old statements that changed, or are adjacent to an insertion.
    is_statement_local: bool  # Only a test that ran those statements can be affected.


@dataclass
class SourceDiff:
    """The edits to one file. A changed declaration is both removed and added."""

    body_edits: list[BodyEdit] = field(default_factory=list)
    removed: list[Declaration] = field(default_factory=list)
    added: list[Declaration] = field(default_factory=list)
    line_map: LineMap = field(default_factory=LineMap)


def compare_sources(old_text: bytes, new_text: bytes) -> SourceDiff:
    """Return the edits from ``old_text`` to ``new_text``, or raise ``ParseError``."""
    return _SourceComparator(tokenize_source(old_text), tokenize_source(new_text)).build_diff()


class _SourceComparator:
    def __init__(self, old: Tokens, new: Tokens) -> None:
        self._old = old
        self._new = new
        self._diff = SourceDiff()

    def build_diff(self) -> SourceDiff:
        """Align the spans by their headers, and return the differences."""
        old_spans, new_spans = split_top_level(self._old), split_top_level(self._new)
        old_headers = _list_headers(self._old, old_spans)
        new_headers = _list_headers(self._new, new_spans)
        for is_equal, old_slice, new_slice in _align_sequences(old_headers, new_headers):
            if is_equal:
                for pair in zip(old_spans[old_slice], new_spans[new_slice], strict=True):
                    self._compare_bodies(*pair)
            else:
                self._add_replacement(old_spans[old_slice], new_spans[new_slice])
        return self._diff

    def _add_replacement(
        self, old_spans: list[TopLevelSpan], new_spans: list[TopLevelSpan]
    ) -> None:
        """Record that ``new_spans`` replace ``old_spans``. Either list may be empty."""
        old, new = self._old, self._new
        removed = [parse_span(old, span) for span in old_spans]
        added = [parse_span(new, span) for span in new_spans]
        if old_spans and new_spans:
            old_range = slice(old_spans[0].start, old_spans[-1].stop)
            new_range = slice(new_spans[0].start, new_spans[-1].stop)
            self._diff.line_map.add_expansion(
                _get_lines(old, old_range), _get_lines(new, new_range)
            )
            if len(old_spans) == len(new_spans) == 1 and (
                names := _find_renumbered_enumerators(old.texts[old_range], new.texts[new_range])
            ):
                removed = [removed[0]._replace(defined_names=names)]
                added = [added[0]._replace(defined_names=names)]
        self._diff.removed += removed
        self._diff.added += added

    def _compare_bodies(self, old_span: TopLevelSpan, new_span: TopLevelSpan) -> None:
        """Record the differences between ``old_span`` and ``new_span``, whose headers are equal."""
        old, new = self._old, self._new
        old_range = slice(old_span.start, old_span.stop)
        new_range = slice(new_span.start, new_span.stop)
        old_texts, new_texts = old.texts[old_range], new.texts[new_range]
        if old_texts == new_texts:
            self._map_equal_tokens(old_range, new_range)
            return
        statement_lines, line_number, is_statement_local = 0, 0, True
        blocks = _align_sequences(old_texts, new_texts, old_span.start, new_span.start)
        for is_equal, old_block, new_block in blocks:
            if is_equal:
                self._map_equal_tokens(old_block, new_block)
                continue
            old_statements = _expand_to_statements(old, old_span, old_block)
            new_statements = _expand_to_statements(new, new_span, new_block)
            old_lines = _get_lines(old, old_statements)
            self._diff.line_map.add_expansion(old_lines, _get_lines(new, new_statements))
            statement_lines |= old_lines
            line_number = line_number or new.lines[min(new_block.start, new_span.stop - 1)]
            is_statement_local &= (
                _CONTROL_FLOW_TOKENS.isdisjoint(old.texts[old_block] + new.texts[new_block])
                and old.texts[old_statements.start - 1] in _STATEMENT_DELIMITERS
                and _is_simple_statement(old.texts[old_statements])
                and _is_simple_statement(new.texts[new_statements])
            )
        self._diff.body_edits.append(
            BodyEdit(parse_span(old, old_span), line_number, statement_lines, is_statement_local)
        )

    def _map_equal_tokens(self, old_range: slice, new_range: slice) -> None:
        """Map the line of each token in ``old_range`` to that of its copy in ``new_range``."""
        line_pairs = set(zip(self._old.lines[old_range], self._new.lines[new_range], strict=True))
        offsets = {new_line - old_line for old_line, new_line in line_pairs}
        if len(offsets) == 1:
            self._diff.line_map.add_shift(_get_lines(self._old, old_range), offsets.pop())
        else:
            for old_line, new_line in line_pairs:
                self._diff.line_map.add_shift(1 << old_line, new_line - old_line)


def _list_headers(tokens: Tokens, spans: list[TopLevelSpan]) -> list[str]:
    """Return a string with the kind and the tokens of each of ``spans``, without any body."""
    return ["\n".join([span.kind, *tokens.texts[span.start : span.header_stop]]) for span in spans]


def _align_sequences(
    old: Sequence[str], new: Sequence[str], old_offset: int = 0, new_offset: int = 0
) -> Iterator[tuple[bool, slice, slice]]:
    """Yield whether each pair of blocks is equal, and their slices of ``old`` and ``new``.

    The slices are shifted by ``old_offset`` and ``new_offset``.
    """
    min_length = min(len(old), len(new))
    prefix_length = next((i for i in range(min_length) if old[i] != new[i]), min_length)
    remainder = min_length - prefix_length
    suffix_length = next((i for i in range(remainder) if old[-1 - i] != new[-1 - i]), remainder)
    old_middle = old[prefix_length : len(old) - suffix_length]
    new_middle = new[prefix_length : len(new) - suffix_length]
    old_start, new_start = old_offset + prefix_length, new_offset + prefix_length
    old_stop, new_stop = old_start + len(old_middle), new_start + len(new_middle)
    yield True, slice(old_offset, old_start), slice(new_offset, new_start)
    if len(old_middle) * len(new_middle) > MAX_ALIGNMENT_PAIRS:
        yield False, slice(old_start, old_stop), slice(new_start, new_stop)
    else:
        matcher = SequenceMatcher(None, old_middle, new_middle, autojunk=False)
        for tag, old_low, old_high, new_low, new_high in matcher.get_opcodes():
            old_block = slice(old_start + old_low, old_start + old_high)
            yield tag == "equal", old_block, slice(new_start + new_low, new_start + new_high)
    yield True, slice(old_stop, old_stop + suffix_length), slice(new_stop, new_stop + suffix_length)


def _find_renumbered_enumerators(old: list[str], new: list[str]) -> frozenset[str] | None:
    """Return the enumerators from the first difference between ``old`` and ``new`` onwards.

    Return None unless both are the tokens of one small enum without explicit values, and differ
    only in their enumerators.
    """
    if not (_is_small_enum(old) and _is_small_enum(new)):
        return None
    token_pairs = enumerate(zip(old, new, strict=False))
    prefix_length = next((index for index, pair in token_pairs if pair[0] != pair[1]), 0)
    old_end, new_end = old.index("}"), new.index("}")
    differs_in_list = old.index("{") < prefix_length <= old_end and old[old_end:] == new[new_end:]
    has_values_or_macro_calls = not {"=", "("}.isdisjoint(old[:old_end])
    declares_object = old[old_end + 1 :] != [";"] and old[0] != "typedef"
    if not differs_in_list or has_values_or_macro_calls or declares_object:
        return None
    names = frozenset(old[prefix_length:old_end] + new[prefix_length:new_end]) - {","}
    return names if names and all(map(is_identifier, names)) else None


def _is_small_enum(texts: list[str]) -> bool:
    return texts.count("{") == 1 and "enum" in texts[:2] and len(texts) <= MAX_ENUM_TOKENS


def _expand_to_statements(tokens: Tokens, span: TopLevelSpan, block: slice) -> slice:
    """Return ``block`` expanded to complete statements: a continuation line may have no counter."""
    start = block.start
    while start > span.body_start and tokens.texts[start - 1] not in _STATEMENT_DELIMITERS:
        start -= 1
    stop = max(block.stop, start + 1)
    while stop < span.stop and tokens.texts[stop - 1] not in _STATEMENT_DELIMITERS:
        stop += 1
    return slice(min(start, span.stop - 1), min(stop, span.stop))


def _is_simple_statement(statement: list[str]) -> bool:
    """Return True if ``statement`` is certainly a call, an assignment, a return or a condition.

    A declaration or a label, in contrast, can affect tests that do not run it.
    """
    if (
        any(map(is_directive, statement))
        or not _CONTROL_FLOW_TOKENS.isdisjoint(statement[:-1])
        or statement[-1:] == ["}"]
    ):
        return False
    first, second = [*statement, "", ""][:2]
    if first in ("return", "if", "while", "throw"):
        return True
    is_assignment = second.endswith("=") or second in ("->", ".", "[", "++", "--")
    is_call = second == "(" and first.islower()
    return is_declarable_name(first) and (is_assignment or is_call)


def _get_lines(tokens: Tokens, token_range: slice) -> Lines:
    return make_line_range(tokens.lines[token_range.start], tokens.lines[token_range.stop - 1])
