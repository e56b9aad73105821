"""Parse pasted jshell transcripts."""

import re
from dataclasses import replace
from itertools import takewhile

from shortlist.extract.java import scrapbook
from shortlist.extract.model import ExtractionOptions
from shortlist.extract.terminal_parser import (
    MARGIN,
    MAX_INPUT_LINES,
    TIMESTAMP,
    PromptBlock,
    iter_prompt_blocks,
)
from shortlist.extract.transcript import TranscriptEntry

# Counting prompts must work without tree-sitter, which is an optional dependency.
lazy from shortlist.extract.java.grammar import is_incomplete

_PROMPT = re.compile(rf"{MARGIN}{TIMESTAMP}jshell> ?(?P<code>.*)")
_CONTINUATION = re.compile(r"\s*(?:\.\.\.|…)>(?: (.*)|$)")
_VALUE = re.compile(r"(?P<label>\$[\d.]+|(?<![\w$])[A-Za-z_]\w*) ?==> ?(?P<value>.*)")
_FEEDBACK = re.compile(
    r"\|(?:  | ?$| (?=created|modified|replaced|Error|Exception|Warning|update))"
)
_EXCEPTION = re.compile(r"\|\s+Exception (?P<error>[\w.$#]+)(?:: ?(?P<message>.*))?$")
_JDK_9_EXCEPTION = re.compile(r"\|\s+(?P<error>[\w.$]+) thrown(?:: ?(?P<message>.*))?$")
_REJECTION = re.compile(r"\|\s+(?:Error:|attempted to (?:call|use))")
_RERUN_COMMAND = re.compile(r"/(?:!|-?\d+)$")


def count_prompts(lines: list[str]) -> int:
    """Return the number of ``lines`` that have jshell's prompt, or else a scrapbook result."""
    return sum(1 for line in lines if _PROMPT.match(line)) or scrapbook.count_results(lines)


def parse_lines(lines: list[str], options: ExtractionOptions) -> list[TranscriptEntry]:
    """Return an entry for each input in ``lines``, a scrapbook page if they have no prompt."""
    blocks = list(iter_prompt_blocks(lines, _PROMPT, _parse_continuation))
    if not blocks:
        return scrapbook.parse_page(lines)
    return [_parse_block(block) for block in blocks if "".join(block.source).strip()]


def _parse_continuation(block: PromptBlock, line: str) -> str | None:
    """Return the input in ``line``. Authors often remove ``...>``, so an open bracket counts."""
    if continuation := _CONTINUATION.match(line):
        return continuation[1] or ""
    is_output = _PROMPT.match(line) or _is_jshell_output(line) or line.lstrip().startswith("```")
    is_finished = (
        len(block.source) > MAX_INPUT_LINES
        or block.source[0].startswith(("/", "import"))
        or block.source[-1].endswith(".")
    )
    if is_output or is_finished:
        return None
    is_chained_call = re.match(r"\s*\.[a-z]", line)
    return line if is_chained_call or is_incomplete("\n".join(block.source)) else None


def _is_jshell_output(line: str) -> bool:
    return bool(_VALUE.match(line) or _FEEDBACK.match(line))


def _parse_block(block: PromptBlock) -> TranscriptEntry:
    code, output = "\n".join(block.source).strip(), block.output
    if _RERUN_COMMAND.match(code) and output and not _FEEDBACK.match(output[0]):
        code, *output = output  # jshell echoes the snippet that it reruns.
    entry = TranscriptEntry(code, block.line, time=block.time, is_cell=True)
    printed: list[str] = []
    for index, line in enumerate(output):
        if exception := _EXCEPTION.match(line.strip()) or _JDK_9_EXCEPTION.match(line.strip()):
            message = exception["message"] or ""
            entry = replace(entry, error=exception["error"], message=message, value=None)
            break
        if _REJECTION.match(line.strip()):
            return replace(entry, error=scrapbook.COMPILE_ERROR)
        if result := _VALUE.search(line):
            rest = takewhile(lambda each: each and not _is_jshell_output(each), output[index + 1 :])
            value = "\n".join([result["value"] or "", *rest])
            entry = replace(entry, label=result["label"], value=value)
            if prefix := line[: result.start()].strip():
                printed.append(prefix)
        elif entry.value is None and not _FEEDBACK.match(line):
            printed.append(line)
        elif entry.value is not None and not line:
            break
    return replace(entry, printed="\n".join(printed).rstrip())
