"""Parse Eclipse scrapbook pages, in which each result directly follows its code."""

import re
from dataclasses import replace
from pathlib import Path

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.terminal_parser import split_clean_lines
from shortlist.extract.transcript import TranscriptEntry

# Counting results must work without tree-sitter, which is an optional dependency.
lazy from shortlist.extract.java.grammar import is_incomplete, mask_literals

COMPILE_ERROR = "CompileError"
_TYPE = (
    r"(?:boolean|byte|char|short|int|long|float|double|(?:[a-z_]\w*\.)+[A-Z][\w$]*)"
    r"(?:<[^()]*>)?(?:\[\])*"
)
_RESULT = re.compile(
    rf"\({_TYPE}\) ?(?P<value>.*)|\(No explicit return value\)"
    r"|(?:^\s*|(?<=[);\]]))(?P<null>null)\s*$"
    r"|An exception occurred during evaluation: (?P<error>[\w.$]+)"
)
# A result that cannot be a cast.
_UNAMBIGUOUS_RESULT = re.compile(
    r"\s*\((?:java\.[\w.<>,]+|int|boolean)\) [^;]*$"
    r"|.*(?:\(No explicit return value\)|occurred during evaluation)"
)
_COMPILER_MESSAGE = re.compile(
    r"[^\"/]*(?:cannot be resolved|is undefined|is not applicable for|is not visible|Syntax error"
    r"|Type mismatch: |Duplicate local variable|Unhandled exception type"
    r"|may not have been initialized|Cannot (?:invoke|make|cast) )"
)


def count_results(lines: list[str]) -> int:
    """Return the number of ``lines`` that identify a page whose file has another suffix."""
    return sum(1 for line in lines if _UNAMBIGUOUS_RESULT.match(line))


def parse_file(text: str, path: Path, options: ExtractionOptions) -> list[TranscriptEntry]:
    """Return the entries of the page ``text``."""
    return parse_page(split_clean_lines(text))


def parse_page(lines: list[str]) -> list[TranscriptEntry]:
    """Return the entries in ``lines``. They ignore stdout, which goes to Eclipse's console."""
    entries: list[TranscriptEntry] = []
    code_lines: list[str] = []
    start_line, is_rejected = 1, False

    def finish_entry(result: re.Match[str] | None = None, error: str | None = None) -> None:
        code = re.sub(r"(?m)^return\s+(?=[^\n]*\Z)", "", "\n".join(code_lines).strip())
        entry = TranscriptEntry(code, start_line, error=error, is_cell=True, ignores_stdout=True)
        if result:
            entry = replace(entry, value=result["null"] or result["value"], error=result["error"])
        if code:
            entries.append(replace(entry, has_output=bool(result or error)))
        code_lines.clear()

    for number, line in enumerate(map(str.rstrip, lines), 1):
        if _COMPILER_MESSAGE.match(line):  # It precedes the code that it rejects.
            finish_entry()
            is_rejected = True
        elif code_lines or line.strip():
            if not code_lines:
                start_line = number
            result = _find_result(code_lines, line, lines[number] if number < len(lines) else "")
            code_lines.append(line[: result.start()] if result else line)
            if result or (is_rejected and _is_complete("\n".join(code_lines))):
                finish_entry(result, COMPILE_ERROR if is_rejected else None)
                is_rejected = False
    finish_entry()
    return entries


def _find_result(code_lines: list[str], line: str, next_line: str) -> re.Match[str] | None:
    """Return the result in ``line``, which follows ``code_lines``.

    ``(int) 3`` is a result only after complete code. Elsewhere, or before its own result, it is a
    cast.
    """
    position = 0
    while match := _RESULT.search(line, position):
        position = match.start() + 1
        prefix = line[: match.start()]
        has_own_result = _RESULT.search(line, position) or _RESULT.match(next_line.lstrip())
        starts_statement = not prefix.strip() and "".join(code_lines).rstrip().endswith((";", "}"))
        is_cast = (
            match["value"] is not None
            and starts_statement
            and (has_own_result or line.rstrip().endswith(";"))
        )
        is_in_string = len(re.findall(r'(?<!\\)"', prefix)) % 2
        if not is_cast and not is_in_string and _is_complete("\n".join([*code_lines, prefix])):
            return match
    return None


def _is_complete(code: str) -> bool:
    expects_operand = re.search(r"(?:\A|\breturn|[<>!~^])\s*\Z", mask_literals(code))
    return not expects_operand and not is_incomplete(code)
