"""Edits in functions that a report lists and the parser cannot find, as where macros hide them."""

from collections.abc import Callable

from shortlist.impact.affected_records import AffectedRecords, make_same_function_reason
from shortlist.model import keys
from shortlist.model.baseline import RowIndex
from shortlist.model.lines import Lines, get_first_line, make_line_range
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import FunctionSpan
from shortlist.system.line_diff import find_diff_blocks


def analyze_edit_by_spans(
    path: str,
    old: bytes,
    new: bytes,
    find_functions: Callable[[bytes], list[FunctionSpan]],
    affected: AffectedRecords,
) -> bool:
    """Mark the rows that entered the edited spans, if those contain the entire edit.

    Return False, and mark nothing, if they do not.
    """
    rows, column = affected.baseline.rows, affected.baseline.get_column(keys.CODE + path)
    spans = {index: lines for index, lines in column.items() if rows[index].kind == "span"}
    if not spans:
        return False
    old_lines, new_lines = old.splitlines(), new.splitlines()
    parsed_functions = find_functions(old)
    edited_lines: dict[RowIndex, Lines] = {}
    for block in find_diff_blocks(old_lines, new_lines):
        if block.old:
            lines = make_line_range(block.old.start, block.old.stop - 1)
        else:
            lines = make_line_range(block.old.start - 1, block.old.start)
        enclosing = [index for index, span in spans.items() if not lines & ~span]
        # A preprocessor directive has effects beyond the function that contains it.
        texts = [old_lines[n - 1] for n in block.old] + [new_lines[n - 1] for n in block.new]
        has_directive = any(text.lstrip().startswith(b"#") for text in texts)
        if not enclosing or has_directive or any(f.lines & lines for f in parsed_functions):
            return False
        for index in enclosing:
            edited_lines[index] = edited_lines.get(index, 0) | lines
    for index, lines in edited_lines.items():
        name = rows[index].function_name
        reason = Reason(Rule.FUNCTION, f"{name} changed", path, get_first_line(lines), name)
        # These rows get the shorter chain of reasons, and so run first.
        direct = set(affected.mark_lines(path, lines, 0, reason))
        indirect = [
            i for i, executed in column.items() if executed & spans[index] and i not in direct
        ]
        affected.mark_rows(indirect, make_same_function_reason(path, reason))
    return bool(edited_lines)
