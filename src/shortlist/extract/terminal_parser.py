"""Split pasted terminal text into inputs and outputs, independently of the language."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

MARGIN = r"(?P<margin>[ \t]*)"
TIMESTAMP = (
    r"(?:\[?(?P<timestamp>(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d)(?:\.\d+)?(?: [-+]\d{4})?\]? ?)?"
)
MAX_INPUT_LINES = 500  # Of an input whose continuation lines have no prompt.
_ANSI_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[=>])")
_END_OF_BLOCK = re.compile(r"\s*(?:```|~~~|</(?:pre|code)>|\{% end|----$)")
_QUOTE_MARKER = re.compile(r"> ?")
_SECONDS_PER_DAY = 86_400


@dataclass
class PromptBlock:
    """The lines from one prompt to the next."""

    line: int
    prompt: re.Match[str]
    source: list[str]
    output: list[str] = field(default_factory=list)
    time: float | None = None


def split_clean_lines(text: str) -> list[str]:
    """Return the lines of ``text``, without ANSI escapes and no-break spaces.

    The markers of a Markdown quotation around a code block are removed too.
    """
    lines = _ANSI_ESCAPE.sub("", text).replace("\xa0", " ").split("\n")
    is_quoted = False
    for index, line in enumerate(lines):
        starts_quote = line.startswith(("> ```", "> >>>", ">     >>>"))
        is_quoted = starts_quote or (is_quoted and line.startswith(">"))
        if is_quoted:
            lines[index] = _QUOTE_MARKER.sub("", line, count=1)
    return lines


def find_line_index(lines: Iterable[str], predicate: Callable[[str], object]) -> int | None:
    """Return the index of the first of ``lines`` that satisfies ``predicate``, or None."""
    return next((index for index, line in enumerate(lines) if predicate(line)), None)


def iter_prompt_blocks(
    lines: list[str],
    prompt: re.Pattern[str],
    parse_continuation: Callable[[PromptBlock, str], str | None],
) -> Iterator[PromptBlock]:
    """Yield a block for each of ``lines`` that matches ``prompt``.

    ``prompt`` has the groups ``margin``, ``timestamp`` and ``code``. ``parse_continuation`` returns
    the further input that a line contains, or None if the line is not input.
    """
    block: PromptBlock | None = None
    timestamps = _TimestampParser()
    for number, line in enumerate(lines, 1):
        margin = block.prompt["margin"] if block else ""
        content = line.removeprefix(margin)
        if block and not block.output:
            continuation = parse_continuation(block, content)
            if continuation is not None:
                block.source.append(continuation)
                continue
        match = prompt.match(line)
        if block and (match or _END_OF_BLOCK.match(line)):
            yield block
            block = None
        if match:
            time = timestamps.parse_time(match)
            block = PromptBlock(number, match, [match["code"] or ""], time=time)
        elif block:
            if line.strip() and not line.startswith(margin) and block.output[-1:] != [""]:
                block.output.append("")  # Text to the left of the prompt is most likely prose.
            block.output.append(content.rstrip())
    if block:
        yield block


class _TimestampParser:
    """Parses the times in prompts. A time of day that decreases has passed midnight."""

    def __init__(self) -> None:
        self._last_seconds = 0.0

    def parse_time(self, prompt: re.Match[str]) -> float | None:
        groups = prompt.groupdict()
        timestamp = groups.get("timestamp") or groups.get("trailing_timestamp")
        if not timestamp:
            return None
        has_date = len(timestamp) > len("00:00:00")
        try:
            parsed = datetime.fromisoformat(timestamp if has_date else f"1970-01-01 {timestamp}")
        except ValueError:
            return None
        seconds = (parsed - datetime(1970, 1, 1)).total_seconds()
        if not has_date:
            seconds = self._last_seconds + (seconds - self._last_seconds) % _SECONDS_PER_DAY
        self._last_seconds = seconds
        return seconds
