"""Follow lines between two texts without parsing them."""

from collections.abc import Iterable

from shortlist.model.lines import LineMap, make_line_range
from shortlist.model.tree import Edit
from shortlist.system.line_diff import find_diff_blocks


def build_line_map(old: bytes, new: bytes) -> LineMap:
    """Return the map from ``old`` to ``new``. A new line inherits from the one it replaces.

    An inserted line inherits from the line before it.
    """
    line_map, old_lines = LineMap(), old.splitlines()
    next_line, offset = 1, 0
    for block in find_diff_blocks(old_lines, new.splitlines()):
        last_line = block.old.stop - 1
        line_map.add_shift(make_line_range(next_line, block.old.start - 1), offset)
        line_map.add_expansion(
            make_line_range(min(block.old.start, last_line), last_line),
            make_line_range(block.new.start, block.new.stop - 1),
        )
        next_line, offset = block.old.stop, block.new.stop - block.old.stop
    line_map.add_shift(make_line_range(next_line, len(old_lines)), offset)
    return line_map


def build_line_maps(edits: Iterable[Edit]) -> dict[str, LineMap]:
    """Return the line map of each of ``edits`` that has both texts, by path."""
    return {
        edit.path: build_line_map(edit.old, edit.new) for edit in edits if edit.old and edit.new
    }
