"""Sets of line numbers, represented as the bits of an ``int``."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

Lines = int


def make_line_range(first_line: int, last_line: int) -> Lines:
    """Return the lines from ``first_line`` to ``last_line``, both included."""
    return (1 << last_line + 1) - (1 << first_line) if last_line >= first_line else 0


def make_lines(line_numbers: Iterable[int]) -> Lines:
    """Return the set of ``line_numbers``."""
    lines = 0
    for line_number in line_numbers:
        lines |= 1 << line_number
    return lines


def merge_lines(line_sets: Iterable[Lines]) -> Lines:
    """Return the union of ``line_sets``."""
    merged = 0
    for lines in line_sets:
        merged |= lines
    return merged


def get_first_line(lines: Lines) -> int:
    """Return the lowest number in ``lines``, or -1 if it is empty."""
    return (lines & -lines).bit_length() - 1


def iter_line_numbers(lines: Lines) -> Iterator[int]:
    """Yield the numbers in ``lines`` in ascending order."""
    bits = bin(lines)[:1:-1]
    line_number = bits.find("1")
    while line_number >= 0:
        yield line_number
        line_number = bits.find("1", line_number + 1)


def iter_line_ranges(lines: Lines) -> Iterator[Lines]:
    """Yield each maximal range of consecutive numbers in ``lines``."""
    while lines:
        remaining = lines & (lines + (lines & -lines))
        yield lines ^ remaining
        lines = remaining


@dataclass
class LineMap:
    """Maps lines of an old text to lines of a new one. A line never added has no successor."""

    _lines_by_offset: dict[int, Lines] = field(default_factory=lambda: defaultdict(int))
    _expansions: list[tuple[Lines, Lines]] = field(default_factory=list)

    def add_shift(self, old_lines: Lines, offset: int) -> None:
        """Map each of ``old_lines`` to its own number plus ``offset``."""
        self._lines_by_offset[offset] |= old_lines

    def add_expansion(self, old_lines: Lines, new_lines: Lines) -> None:
        """Map any of ``old_lines`` to all of ``new_lines``."""
        self._expansions.append((old_lines, new_lines))

    @property
    def moved_lines(self) -> Lines:
        """The old lines whose number has changed."""
        shifted = merge_lines(old for offset, old in self._lines_by_offset.items() if offset)
        return shifted | merge_lines(old for old, new in self._expansions if old != new)

    def __call__(self, lines: Lines) -> Lines:
        mapped = 0
        for offset, old in self._lines_by_offset.items():
            mapped |= (lines & old) << offset if offset >= 0 else (lines & old) >> -offset
        for old, new in self._expansions:
            if lines & old:
                mapped |= new
        return mapped
