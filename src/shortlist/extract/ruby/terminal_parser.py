"""Parse pasted irb and pry transcripts."""

import re

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.terminal_parser import (
    MARGIN,
    MAX_INPUT_LINES,
    TIMESTAMP,
    PromptBlock,
    find_line_index,
    iter_prompt_blocks,
)
from shortlist.extract.transcript import TranscriptEntry

# Counting prompts must work without tree-sitter, which is an optional dependency.
lazy from shortlist.extract.ruby.grammar import is_incomplete

_PROMPT_END = r"[>*\"'`/\]]"
_TRAILING_TIMESTAMP = (
    r"(?:[ :@]?\[?(?P<trailing_timestamp>(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d)\]? ?)?"
)
_NAMED_PROMPT = (
    r"(?:(?:\[(?P<label>\d+)\] )?(?:[\w.-]+ )?(?:j?irb|pry)(?:#\d+)?(?:\(.*?\))?"
    r"|[\w-]+\((?:dev|test|prod)\w*\)"
    r"|(?:[a-z]+-)?\d\.\d+(?:\.\d+)?(?:-[\w.]+)? (?=:\d))"
    rf"(?::\d+)*?{_TRAILING_TIMESTAMP}(?: ?\??{_PROMPT_END})>?"
)
# A bare asterisk is a prompt only before the start of a block. Otherwise it is a list bullet.
_ASTERISK_PROMPT = r"\*(?= .*(?:[(\[{|]| do)$| (?:def|class|module) \w+(?:$|[( ][<\w]))"
_PROMPT = re.compile(
    rf"{MARGIN}{TIMESTAMP}(?:(?P<named>{_NAMED_PROMPT})|>>|[?\"']>|>|{_ASTERISK_PROMPT})"
    r"(?: (?P<code>.*)|$)"
)
_VALUE_MARKER = re.compile(r"\s*(?:# ?)?=>(?:\s|$)")
_VALUE_COMMENT = re.compile(r"\s# ?=> (.*)$")
_PRINT_WITHOUT_NEWLINE = re.compile(r"\b(?:printf?|putc|write)\b")
_CLASS_NAME = r"(?:[A-Z]\w*::)*[A-Z]\w*"
_LOCATED_ERROR = re.compile(
    rf"(?:\S+:\d+:(?:in [`'].*?':)? )(?P<message>.*) \((?P<error>{_CLASS_NAME})\)$"
)
_BARE_ERROR = re.compile(
    rf"(?P<error>{_CLASS_NAME})(?:: |(?P<open> \())(?P<message>.*)(?(open)\))$"
)
_ERROR_NAME = re.compile(r"Error|Exception|StopIteration|Errno::|Interrupt|Abort|Uncaught")
_BACKTRACE = re.compile(r"\s*(?:\d+: )?from \S+:\d+|Traceback \(most recent")
_WARNING = re.compile(r"\S+:\d+: warning: ")


def count_prompts(lines: list[str]) -> int:
    """Return the number of ``lines`` that have a Ruby prompt.

    A bare ``>`` may be a quotation, so it counts only if some line has a result.
    """
    has_values = any(map(_VALUE_MARKER.match, lines))
    prompts = filter(None, map(_PROMPT.match, lines))
    return sum(1 for prompt in prompts if prompt["named"] or has_values)


def parse_lines(lines: list[str], options: ExtractionOptions) -> list[TranscriptEntry]:
    """Return an entry for each input in ``lines``."""
    blocks = iter_prompt_blocks(lines, _PROMPT, _parse_continuation)
    return [_parse_block(block) for block in blocks if "".join(block.source).strip()]


def _parse_continuation(block: PromptBlock, line: str) -> str | None:
    """Ask the parser if ``line`` continues ``block``, as some prompt styles do not mark that."""
    if len(block.source) > MAX_INPUT_LINES or _VALUE_MARKER.match(line) or _find_error([line]):
        return None
    prompt = _PROMPT.match(line.lstrip())
    code = (prompt["code"] or "") if prompt else line.removeprefix("* ")
    is_chained_call = re.match(r"\s*&?\.[a-z]", code)
    return code if is_chained_call or is_incomplete("\n".join(block.source) + "\n") else None


def _parse_block(block: PromptBlock) -> TranscriptEntry:
    code = "\n".join(block.source).strip()
    output = [line for line in block.output if not _WARNING.match(line)]
    if _PRINT_WITHOUT_NEWLINE.search(code) and not any(map(_VALUE_MARKER.match, output)):
        output = _split_inline_value(output)
    value, error, message = None, None, ""
    value_index = find_line_index(output, _VALUE_MARKER.match)
    if value_index is not None:
        value = _VALUE_MARKER.sub("", "\n".join(output[value_index:]), count=1).strip()
        output = output[:value_index]
    elif report := _find_error(output):
        error_index, error, message = report
        output = output[:error_index]
    elif comment := _VALUE_COMMENT.search(code):
        value = comment[1]
    printed, label = "\n".join(output).rstrip(), block.prompt["label"]
    return TranscriptEntry(
        code, block.line, printed, value, error, message, block.time, label, is_cell=True
    )


def _split_inline_value(output: list[str]) -> list[str]:
    """Return ``output`` with a result that follows printed text moved to its own line."""
    index = find_line_index(output, lambda line: "=> " in line)
    if index is None:
        return output
    printed, marker, value = output[index].partition("=> ")
    return [*output[:index], printed, marker + value, *output[index + 1 :]]


def _find_error(output: list[str]) -> tuple[int, str, str] | None:
    """Return the start index, the class and the message of the error report in ``output``."""
    backtrace_indexes = [index for index, line in enumerate(output) if _BACKTRACE.match(line)]
    for index, line in enumerate(output):
        match = _LOCATED_ERROR.match(line.strip()) or _BARE_ERROR.match(line.strip())
        if not match:
            continue
        has_backtrace = index - 1 in backtrace_indexes or index + 1 in backtrace_indexes
        if match.re is _LOCATED_ERROR or has_backtrace or _ERROR_NAME.search(match["error"]):
            return min([index, *backtrace_indexes[:1]]), match["error"], match["message"]
    return None
