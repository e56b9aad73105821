"""Parse pasted ``>>>``, IPython and pdb transcripts."""

import re
from collections.abc import Iterator

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.python.pdb_parser import PdbParser
from shortlist.extract.terminal_parser import (
    MARGIN,
    TIMESTAMP,
    PromptBlock,
    find_line_index,
    iter_prompt_blocks,
)
from shortlist.extract.transcript import TranscriptEntry

_PROMPT = re.compile(
    rf"{MARGIN}{TIMESTAMP}(?:>>>|(?P<cell>In \[(?P<label>[\d *]*)\]:)|(?P<pdb>\(Pdb\+*\)|ipdb>))"
    r"(?:(?: |(?<=>>>)(?=[A-Za-z_]))(?P<code>.*)|$)"
)
_OUTPUT_THEN_PROMPT = re.compile(r"(\s*)(\S.*?)(>>>(?: .*)?)")
_CONTINUATION = re.compile(r"\.\.\.(?: (.*))?$")
_CELL_CONTINUATION = re.compile(r" *\.{3,}:(?: (.*))?$")
_OUTPUT_PROMPT = re.compile(r"Out ?\[\d+\]: ?")
_TRACEBACK = re.compile(
    r"[ +|]*(?:Exception Group )?Traceback \((?:most recent call|innermost) last\)|-{20,}$"
)
_SYNTAX_ERROR = re.compile(r' +(?:File "<[\w -]+>", line \d+$|Cell In ?\[\d+\], line \d+$)')
_EXCEPTION = re.compile(r"(?:  \| )?((?:[\w<>]+\.)*_?[A-Za-z]\w*)(?:: ?(.*))?$")
_CHAIN_SEPARATORS = ("The above exception was", "During handling of the above")
_WARNING = re.compile(r"\S.*:\d+: \w*Warning: .*")


def count_prompts(lines: list[str]) -> int:
    """Return the number of ``lines`` that have a Python prompt."""
    return sum(1 for line in lines if _PROMPT.match(line))


def parse_lines(lines: list[str], options: ExtractionOptions) -> list[TranscriptEntry]:
    """Return an entry for each input in ``lines``."""
    pdb_parser = PdbParser(lines, options.project_root)
    entries: list[TranscriptEntry] = []
    numbered_lines = list(_split_inline_prompts(lines))
    split_lines = [line for _, line in numbered_lines]
    for block in iter_prompt_blocks(split_lines, _PROMPT, _parse_continuation):
        block.line = numbered_lines[block.line - 1][0]
        if block.prompt["pdb"]:
            entries += pdb_parser.parse_block(block)
        elif code := _join_source(block):
            entries.append(_parse_block(block, code))
    return entries


def _split_inline_prompts(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield numbered ``lines``, splitting off a prompt after the output of ``print(end="")``."""
    may_lack_newline = False
    for number, line in enumerate(lines, 1):
        is_input = _PROMPT.match(line) or _CONTINUATION.match(line.lstrip())
        if may_lack_newline and not is_input and (match := _OUTPUT_THEN_PROMPT.fullmatch(line)):
            margin, output, prompt = match.groups()
            yield number, margin + output
            line, is_input = margin + prompt, match
        if is_input:
            is_inherited = may_lack_newline and not _PROMPT.match(line)
            may_lack_newline = bool(re.search(r"\bend ?=", line)) or is_inherited
        yield number, line


def _parse_continuation(block: PromptBlock, line: str) -> str | None:
    match = (_CELL_CONTINUATION if block.prompt["cell"] else _CONTINUATION).match(line)
    return match and (match[1] or "")


def _join_source(block: PromptBlock) -> str:
    first, *rest = block.source
    return "\n".join([first if rest else first.lstrip(), *rest]).rstrip()


def _parse_block(block: PromptBlock, code: str) -> TranscriptEntry:
    output = list(_remove_warnings(block.output))
    error, message, value = None, "", None
    is_cell = bool(block.prompt["cell"])
    error_index = _find_traceback_index(output, code)
    if error_index is not None and (exception := _parse_last_exception(output[error_index:])):
        error, message = exception
        output = output[:error_index]
    value_index = find_line_index(output, _OUTPUT_PROMPT.match)
    if is_cell and value_index is not None:
        value = _OUTPUT_PROMPT.sub("", "\n".join(output[value_index:]), count=1).strip("\n")
        output = output[:value_index]
    printed, label = "\n".join(output).rstrip(), block.prompt["label"]
    return TranscriptEntry(
        code, block.line, printed, value, error, message, block.time, label, is_cell
    )


def _find_traceback_index(output: list[str], code: str) -> int | None:
    index = find_line_index(
        output, lambda line: _TRACEBACK.match(line) or _SYNTAX_ERROR.match(line)
    )
    starts_with_error = output and re.match(r"[\w.]*(?:Error|Exception): ", output[0])
    if index is None and starts_with_error and "print" not in code:
        return 0  # The author omitted the stack frames.
    return index


def _remove_warnings(lines: list[str]) -> Iterator[str]:
    follows_warning = False
    for line in lines:
        is_warning = bool(_WARNING.match(line))
        if not is_warning and not (follows_warning and line.startswith("  ")):
            yield line
        follows_warning = is_warning


def _parse_last_exception(traceback: list[str]) -> tuple[str, str] | None:
    """Return the class and message of the exception that ends ``traceback``, or a chain of them."""
    exception = None
    for index, line in enumerate(traceback):
        if line.startswith(_CHAIN_SEPARATORS):
            exception = None
        elif exception is None and (match := _EXCEPTION.match(line)):
            exception = match[1], "\n".join([match[2] or "", *traceback[index + 1 :]]).strip()
    return exception
