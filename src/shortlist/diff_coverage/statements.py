"""The executable statements of a file, and the recorded line that corresponds to each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from shortlist.diff_coverage import source
from shortlist.diff_coverage.changes import diff_nonempty_lines
from shortlist.diff_coverage.source import get_indentation
from shortlist.impact.language import get_language
from shortlist.model.lines import Lines, make_line_range, merge_lines
from shortlist.system.line_diff import DiffBlock

_EXCLUSION_COMMENT_PATTERN = rb"#\s*pragma:?\s*no\s*cover|[LG]COVR?_EXCL_LINE"


def find_measured_statements(path: str, text: bytes) -> list[Lines]:
    """Return the lines of each statement's header in ``text``, unless coverage excludes it."""
    language = get_language(path)
    patterns = filter(None, (_EXCLUSION_COMMENT_PATTERN, language.exclusion_pattern))
    exclusion = re.compile(b"|".join(patterns), re.IGNORECASE)
    code = source.split_code_lines(path, text)
    excluded_lines = merge_lines(
        _extend_to_block(code, line_number)
        for line_number, line in enumerate(text.splitlines(), 1)
        if exclusion.search(line)
    )
    statements = language.find_statements(source.normalize_line_endings(text))
    return [lines for lines in statements if not lines & excluded_lines]


def _extend_to_block(code: Sequence[bytes], line_number: int) -> Lines:
    """Return ``line_number`` and, if it has code, the more deeply indented lines after it."""
    last_line = line_number
    if line_number <= len(code) and code[line_number - 1]:
        indentation = get_indentation(code[line_number - 1])
        while last_line < len(code) and (
            not code[last_line] or get_indentation(code[last_line]) > indentation
        ):
            last_line += 1
    return make_line_range(line_number, last_line)


class LineOriginMap:
    """Maps each line of a new text to the line of an old one that predicts whether it runs."""

    def __init__(self, path: str, old_text: bytes, new_text: bytes) -> None:
        self._old_code = source.split_code_lines(path, old_text)
        self._new_code = source.split_code_lines(path, new_text)
        blocks = diff_nonempty_lines(self._old_code, self._new_code)
        old_numbers = _list_unchanged_lines(self._old_code, (block.old for block in blocks))
        new_numbers = _list_unchanged_lines(self._new_code, (block.new for block in blocks))
        self._exact_origins = dict(zip(new_numbers, old_numbers, strict=True))
        self._estimated_origins: dict[int, int] = {}
        for block in blocks:
            self._estimate_origins(block)

    def get_origin(self, line_number: int) -> int:
        """Return the old line for ``line_number``, or 0 if it is in a new branch or function."""
        return self._exact_origins.get(line_number) or self._estimated_origins.get(line_number, 0)

    def is_unchanged(self, line_number: int) -> bool:
        """Return True if the old text has the new line ``line_number`` too."""
        return line_number in self._exact_origins

    def _estimate_origins(self, block: DiffBlock) -> None:
        """Map an edited line to the one that it replaces, and an inserted line to a sibling."""
        replaced_lines = _group_by_indentation(self._old_code, block.old)
        for indentation, new_numbers in _group_by_indentation(self._new_code, block.new).items():
            if old_numbers := replaced_lines.get(indentation):
                self._estimated_origins.update(
                    (number, old_numbers[index * len(old_numbers) // len(new_numbers)])
                    for index, number in enumerate(new_numbers)
                )
                continue
            first, last = new_numbers[0], new_numbers[-1]
            above = range(first, 0, -1), range(first, block.new.stop)
            below = range(last, len(self._new_code) + 1), range(last, block.new.start - 1, -1)
            for outward_numbers, inward_numbers in (above, below):
                siblings = self._iter_siblings(outward_numbers, indentation)
                if sibling := next(filter(self.is_unchanged, siblings), 0):
                    inserted = self._iter_siblings(inward_numbers, indentation)
                    self._estimated_origins |= dict.fromkeys(inserted, self._exact_origins[sibling])

    def _iter_siblings(self, line_numbers: range, indentation: int) -> Iterator[int]:
        """Yield the new ``line_numbers`` that have ``indentation``, until their block ends."""
        for line_number in line_numbers:
            line = self._new_code[line_number - 1]
            if not line:
                continue
            if get_indentation(line) < indentation:
                return
            if get_indentation(line) == indentation and line.strip() not in (b"{", b"}"):
                yield line_number


def _list_unchanged_lines(code: Sequence[bytes], changed_ranges: Iterable[range]) -> list[int]:
    changed = {number for numbers in changed_ranges for number in numbers}
    return [number for number, line in enumerate(code, 1) if line and number not in changed]


def _group_by_indentation(code: Sequence[bytes], line_numbers: range) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for line_number in line_numbers:
        if line := code[line_number - 1]:
            groups[get_indentation(line)].append(line_number)
    return groups
