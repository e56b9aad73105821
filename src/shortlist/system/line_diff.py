"""Compare two sequences of lines."""

from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple
lazy from difflib import SequenceMatcher


class DiffBlock(NamedTuple):
    """Old line numbers, from 1, and the new ones that replace them.

    An empty range starts at the line that follows it.
    """

    old: range
    new: range


def find_diff_blocks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[DiffBlock]:
    """Return the blocks in which ``old`` and ``new`` differ, in ascending order."""
    # The matcher is quadratic at worst, so it only sees the part between the common ends.
    prefix_length = _count_common_prefix(old, new)
    old, new = old[prefix_length:], new[prefix_length:]
    suffix_length = _count_common_prefix(old[::-1], new[::-1])
    matcher = SequenceMatcher(
        None, old[: len(old) - suffix_length], new[: len(new) - suffix_length]
    )
    offset = prefix_length + 1
    return [
        DiffBlock(
            range(old_start + offset, old_stop + offset),
            range(new_start + offset, new_stop + offset),
        )
        for tag, old_start, old_stop, new_start, new_stop in matcher.get_opcodes()
        if tag != "equal"
    ]


def _count_common_prefix(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    pairs = zip(old, new, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
