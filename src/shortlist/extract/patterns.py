"""Patterns for text in which some parts vary.

Their regular expressions mean the same in Python, Ruby and Java.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, takewhile


@dataclass(frozen=True)
class Mask:
    """A varying part of a pattern."""

    regex: str
    alternatives: tuple[str, ...] = ()  # It matches one of these tokens, which occur in any order.


type Token = str | Mask
type TextPattern = tuple[Token, ...]

WILDCARD = Mask(".*")
DIGITS = Mask(r"\d+")
INTEGER = Mask(r"-?\d+")
NUMBER = Mask(r"-?\d[\d.eE+-]*")
IDENTIFIER = Mask(r"\w+")
MAX_ALTERNATIVES = 8  # Each is repeated at every position where it may occur.
_NUMBER = r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"(?:(?<![\w-])-)?{_NUMBER}(?!\w)|\w+|\s+|.", re.DOTALL)
_METACHARACTER = re.compile(r"[\\.^$*+?{}\[\]|()]|[\x00-\x1f\x7f]")
_CONTROL_ESCAPES = {"\n": r"\n", "\t": r"\t", "\r": r"\r"}


class PatternBuilder:
    """Masks what differs between replays, and known volatile text that replays may not vary."""

    def __init__(self, input_source: str, directory_regexes: Iterable[str]) -> None:
        """Mask ``directory_regexes`` too, but no date that occurs in ``input_source``."""
        days = [str(date.today() + timedelta(offset)) for offset in (-1, 0, 1)]
        today = "|".join(day for day in days if day not in input_source) or "(?!)"
        self._rules = [
            (r"(?:(?<=at )|(?<=\w:))0x[0-9a-fA-F]{6,16}\b", Mask("0x[0-9a-fA-F]+")),
            (r"(?<=[\w;])@[0-9a-f]{5,8}\b(?!\.\w)", Mask("@[0-9a-f]+")),
            (r"\$\$Lambda[$/][\w/.$]+", Mask(r"\$\$Lambda[\w/.$]+")),
            (r"\((?:irb|pry)\):\d+", Mask(r".+:\d+")),
            (r"\b__main__\.|\bREPL\.\$JShell\$\w+\$", Mask(r"[\w.<>$]*")),
            (rf"(?:{today})[ T]\d\d:\d\d:\d\d(?:\.\d+)?", Mask(r"\d+-\d+-\d+[ T][\d:.]+")),
            (today, Mask(r"\d+-\d+-\d+")),
            *((rf"{regex}(?![\w-])", Mask(".+")) for regex in directory_regexes),
        ]
        self._volatile_text = re.compile("|".join(f"({regex})" for regex, _ in self._rules))

    def build_pattern(self, samples: Sequence[str]) -> TextPattern:
        """Return the narrowest pattern of complete tokens that matches all ``samples``."""
        rows = [self._split_tokens(sample) for sample in dict.fromkeys(samples)]
        if len({len(row) for row in rows}) == 1:
            parts = [_generalize_tokens(column) for column in zip(*rows, strict=True)]
            if WILDCARD not in parts:
                return _join_literals(_mask_permutation(parts, rows))
        prefix = _find_common_prefix(rows)
        suffix = _find_common_prefix([row[len(prefix) :][::-1] for row in rows])[::-1]
        return _join_literals([*prefix, WILDCARD, *suffix])

    def _split_tokens(self, text: str) -> list[Token]:
        tokens: list[Token] = []
        position = 0
        for match in self._volatile_text.finditer(text):
            tokens += _TOKEN.findall(text[position : match.start()])
            tokens.append(self._rules[(match.lastindex or 1) - 1][1])
            position = match.end()
        return tokens + _TOKEN.findall(text[position:])


def _generalize_tokens(tokens: Sequence[Token]) -> Token:
    if len(set(tokens)) == 1:
        return tokens[0]
    for mask in (DIGITS, INTEGER, NUMBER, IDENTIFIER):
        if all(
            isinstance(token, str) and re.fullmatch(mask.regex, token, re.ASCII) for token in tokens
        ):
            return mask
    return WILDCARD


def _mask_permutation(parts: list[Token], rows: list[list[Token]]) -> list[Token]:
    """Restrict the masks in ``parts`` to the observed tokens if ``rows`` only permute them."""
    varying_indexes = [i for i in range(len(parts)) if len({row[i] for row in rows}) > 1]
    multisets = {tuple(sorted(str(row[index]) for index in varying_indexes)) for row in rows}
    if len(multisets) > 1 or len(varying_indexes) > MAX_ALTERNATIVES:
        return parts
    alternatives = tuple(dict.fromkeys(multisets.pop()))
    mask = Mask(f"({'|'.join(map(_escape_text, alternatives))})", alternatives)
    return [mask if index in varying_indexes else part for index, part in enumerate(parts)]


def _find_common_prefix(rows: list[list[Token]]) -> list[Token]:
    parts = map(_generalize_tokens, zip(*rows, strict=False))
    return list(takewhile(lambda part: part != WILDCARD, parts))


def _join_literals(parts: Iterable[Token]) -> TextPattern:
    joined: list[Token] = []
    for is_literal, run in groupby(parts, lambda part: isinstance(part, str)):
        tokens = list(run)
        joined += ["".join(map(str, tokens))] if is_literal else tokens
    return tuple(joined)


def get_exact_text(pattern: TextPattern) -> str | None:
    """Return the only text that ``pattern`` matches, or None if it has a mask."""
    return None if any(isinstance(part, Mask) for part in pattern) else "".join(map(str, pattern))


def list_fixed_tokens(pattern: TextPattern) -> list[str]:
    """Return the alphanumeric tokens that every match of ``pattern`` contains."""
    tokens: list[str] = []
    for part in pattern:
        tokens += re.findall(r"\w+", part) if isinstance(part, str) else part.alternatives
    return tokens


def build_regex(pattern: TextPattern) -> str:
    """Return ``pattern`` as an unanchored regex, in which a dot must also match a newline."""
    return "".join(part.regex if isinstance(part, Mask) else _escape_text(part) for part in pattern)


def _escape_text(text: str) -> str:
    return _METACHARACTER.sub(_escape_character, text)


def _escape_character(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable():
        return f"\\{character}"
    return _CONTROL_ESCAPES.get(character, f"\\x{ord(character):02x}")


def format_tolerance(number: str) -> str | None:
    """Return a delta for comparing the float literal ``number``, if it has over 12 digits.

    The last digits of such a float may differ between platforms.
    """
    if not re.fullmatch(r"-?\d+\.\d+(?:[eE][-+]?\d+)?", number):
        return None
    value = float(number)
    if round_to_portable_digits(value) == value:
        return None
    return f"1e{math.floor(math.log10(abs(value))) - 9}"


def round_to_portable_digits(value: float) -> float:
    """Return ``value`` rounded to the 12 significant digits on which all platforms agree."""
    return float(f"{value:.12g}")


def remove_whitespace(text: str) -> str:
    """Return ``text`` without any whitespace."""
    return "".join(text.split())


def matches_pattern(pattern: TextPattern, text: str, compare_whitespace: bool = False) -> bool:
    """Return True if ``text`` contains the fixed parts of ``pattern`` in order.

    This takes linear time, which a regular expression would not guarantee.
    """
    normalize: Callable[[str], str] = str if compare_whitespace else remove_whitespace
    literals = [""]
    for part in pattern:
        if isinstance(part, Mask):
            if not all(alternative in text for alternative in part.alternatives):
                return False
            literals.append("")
        else:
            literals[-1] += normalize(part)
    text = normalize(text)
    if len(literals) == 1:
        return text == literals[0]
    position = len(literals[0])
    for literal in literals[1:-1]:
        position = text.find(literal, position)
        if position < 0:
            return False
        position += len(literal)
    return text.startswith(literals[0]) and text[position:].endswith(literals[-1])


def parse_truncated_text(text: str) -> TextPattern:
    """Return a pattern with a wildcard for each "..." in ``text``; empty if there is none."""
    literals = re.split(r"\s*\.\.\.\s*", text.strip())
    parts = [part for literal in literals for part in (WILDCARD, literal) if part][1:]
    return tuple(parts) if len(literals) > 1 else ()
