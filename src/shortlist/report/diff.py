"""A changed file as the lines of a diff, each with the tests that run it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from shortlist.diff_coverage.changes import ChangedFile
from shortlist.diff_coverage.gaps import ChangedLine
from shortlist.system.line_diff import find_diff_blocks

CONTEXT_LINE_COUNT = 3
MAX_FILE_LINE_COUNT = 20_000
MAX_DIFF_LINE_COUNT = 1500
MAX_LINE_LENGTH = 400


class DiffLine(NamedTuple):
    kind: Literal["context", "removed", "added", "separator"]
    old_number: int | None = None
    new_number: int | None = None
    text: str = ""
    coverage: ChangedLine | None = None  # Only the first changed line of a statement has one.


class FileDiff(NamedTuple):
    file: ChangedFile
    lines: list[DiffLine]
    omission_reason: str  # Why some or all lines are not shown.
    uncovered_count: int


def build_file_diff(
    file: ChangedFile, changed_lines: Sequence[ChangedLine], is_quotable: bool
) -> FileDiff:
    """Return the diff of ``file`` with ``changed_lines``. It has no text unless ``is_quotable``."""
    old_text, new_text = file.old or b"", file.new or b""
    old, new = old_text.splitlines(), new_text.splitlines()
    lines, omission_reason = [], ""
    if not is_quotable:
        omission_reason = (
            "This file is ignored by git or may hold a secret, so its text is left out."
        )
    elif b"\0" in old_text or b"\0" in new_text:
        omission_reason = "A binary file."
    elif max(len(old), len(new)) > MAX_FILE_LINE_COUNT:
        omission_reason = f"Over {MAX_FILE_LINE_COUNT:,} lines, so its text is left out."
    else:
        lines = list(_iter_diff_lines(old, new, {line.number: line for line in changed_lines}))
        if len(lines) > MAX_DIFF_LINE_COUNT:
            omission_reason = f"{len(lines) - MAX_DIFF_LINE_COUNT:,} more lines aren't shown."
    uncovered_count = sum(not line.is_covered for line in changed_lines)
    return FileDiff(file, lines[:MAX_DIFF_LINE_COUNT], omission_reason, uncovered_count)


def _iter_diff_lines(
    old: Sequence[bytes], new: Sequence[bytes], coverage: Mapping[int, ChangedLine]
) -> Iterator[DiffLine]:
    def iter_context(old_numbers: range, offset: int) -> Iterator[DiffLine]:
        for number in old_numbers:
            yield DiffLine("context", number, number + offset, _decode_line(old[number - 1]))

    # A line with coverage is always shown as added, even if this diff could match it to an old one.
    masked = [None if number in coverage else line for number, line in enumerate(new, 1)]
    blocks = find_diff_blocks(old, masked)
    next_number = 1  # The first old line that has not been shown or skipped.
    for index, block in enumerate(blocks):
        context_start = max(block.old.start - CONTEXT_LINE_COUNT, next_number)
        if index and context_start > next_number:
            yield DiffLine("separator")
        leading_numbers = range(context_start, block.old.start)
        yield from iter_context(leading_numbers, block.new.start - block.old.start)
        for number in block.old:
            yield DiffLine("removed", number, None, _decode_line(old[number - 1]))
        for number in block.new:
            text = _decode_line(new[number - 1])
            yield DiffLine("added", None, number, text, coverage.get(number))
        context_limit = blocks[index + 1].old.start if index + 1 < len(blocks) else len(old) + 1
        next_number = min(block.old.stop + CONTEXT_LINE_COUNT, context_limit)
        yield from iter_context(range(block.old.stop, next_number), block.new.stop - block.old.stop)


def _decode_line(line: bytes) -> str:
    text = line[:MAX_LINE_LENGTH].decode("utf-8-sig", "replace")
    return f"{text}…" if len(line) > MAX_LINE_LENGTH else text
