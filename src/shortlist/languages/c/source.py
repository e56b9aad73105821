"""Find the statements and comments in C and C++ source. The results are approximate."""

import re

from shortlist.impact.source_text import QUOTED_STRING_PATTERN, blank_tokens
from shortlist.model.lines import Lines, make_line_range
lazy from shortlist.languages.c.analysis.functions import find_functions

_COMMENT_OR_STRING = re.compile(rb"(//[^\n]*|/\*.*?\*/)|" + QUOTED_STRING_PATTERN, re.DOTALL)
# Braces, labels, directives, and declarations that compute nothing.
_NON_EXECUTABLE_LINE = re.compile(
    rb"([{}();\s]|\b(else|do|try)\b)*|#.*|(case\b.*|\w+):[\s{]*|(static|typedef|using)\b.*|\.\.\."
    rb"|(?!(return|goto|delete|throw|else|co_\w+)\b)\w[\w:<>]*[\s*&]+[\w\s*&,\[\]]+;"
)


def strip_comments(text: bytes, keep_strings: bool) -> bytes:
    """Return ``text`` without comments, and without strings unless ``keep_strings``."""
    return blank_tokens(_COMMENT_OR_STRING, text, keep_strings)


def find_statements(text: bytes) -> list[Lines]:
    """Return the lines of each statement inside a function, delimited by its punctuation."""
    code_lines = strip_comments(text, keep_strings=False).split(b"\n")
    statements = []
    for function in find_functions(text):
        first_line = 0
        function_lines = code_lines[function.first_line - 1 : function.last_line]
        for line_number, line in enumerate(map(bytes.strip, function_lines), function.first_line):
            if not first_line and not _NON_EXECUTABLE_LINE.fullmatch(line):
                first_line = line_number
            if first_line and line.endswith((b";", b"{", b"}", b")")):
                statement = b"".join(code_lines[first_line - 1 : line_number])
                if statement.count(b"(") <= statement.count(b")"):
                    statements.append(make_line_range(first_line, line_number))
                    first_line = 0
    return statements
