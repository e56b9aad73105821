"""An approximate parse of source text, for ranking and reports. Selection never depends on it."""

import codecs
from functools import lru_cache

from shortlist.impact.language import get_language
from shortlist.model.tree import FunctionSpan


@lru_cache(maxsize=256)
def find_functions(path: str, text: bytes) -> list[FunctionSpan]:
    """Return the functions in ``text``, which is in the language of ``path``."""
    return get_language(path).find_functions(text)


def normalize_line_endings(text: bytes) -> bytes:
    """Return ``text`` without a byte order mark, and with LF between its lines."""
    return b"\n".join(text.removeprefix(codecs.BOM_UTF8).splitlines())


def split_code_lines(path: str, text: bytes, keep_strings: bool = True) -> list[bytes]:
    """Return the lines of ``text`` without comments and trailing space.

    Strings are emptied unless ``keep_strings``. ``path`` determines the language.
    """
    code = get_language(path).strip_comments(normalize_line_endings(text), keep_strings)
    return [line.rstrip() for line in code.split(b"\n")]


def get_indentation(line: bytes) -> int:
    """Return the number of whitespace characters at the start of ``line``."""
    return len(line) - len(line.lstrip())
