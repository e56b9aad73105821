"""Approximate readings of source text that languages share. Selection never depends on them."""

import re

QUOTED_STRING_PATTERN = rb'"(?:[^"\\\n]|\\.)*"' + rb"|'(?:[^'\\\n]|\\.)*'"
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*([_.](unit)?test|[_.]spec|Tests?)\.\w+)$")


def is_named_as_test(path: str) -> bool:
    """Return True if ``path`` follows one of the common naming conventions for test files."""
    return _TEST_FILE.search(path) is not None


def blank_tokens(pattern: re.Pattern[bytes], text: bytes, keep_strings: bool) -> bytes:
    """Return ``text`` without what ``pattern`` matches: comments in group 1, or else strings.

    Line breaks stay, and so do interpolated strings, since they contain code.
    """

    def blank_token(match: re.Match[bytes]) -> bytes:
        line_breaks = b"\n" * match[0].count(b"\n")
        if match[1]:
            return line_breaks
        is_interpolated = b"f" in text[max(match.start() - 2, 0) : match.start()]
        return match[0] if keep_strings or is_interpolated else b'""' + line_breaks

    return pattern.sub(blank_token, text)
