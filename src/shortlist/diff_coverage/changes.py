"""The files, functions and lines that differ between two states of the project."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from shortlist.diff_coverage import source
from shortlist.impact.language import get_language, is_parsed_source
from shortlist.model.lines import Lines, make_line_range, merge_lines
from shortlist.model.tree import Edit, FunctionSpan
from shortlist.system.line_diff import DiffBlock, find_diff_blocks

type ChangeStatus = Literal["added", "changed", "removed", "renamed"]
type _CodeByFunction = dict[FunctionSpan, bytes]


class ChangedFunction(NamedTuple):
    """``old`` and ``new`` are its spans, on the sides where it exists and the text is known."""

    name: str
    status: ChangeStatus
    old: FunctionSpan | None
    new: FunctionSpan | None

    @property
    def span(self) -> FunctionSpan:
        """The span after the change if that is known, and otherwise the span before it."""
        span = self.new or self.old
        assert span
        return span


@dataclass
class ChangedFile:
    path: str
    status: ChangeStatus
    old: bytes | None = None
    new: bytes | None = None
    blocks: list[DiffBlock] = field(default_factory=list)  # These ignore comments and blank lines.
    functions: list[ChangedFunction] = field(default_factory=list)
    is_changed_outside_functions: bool = False  # Code changed that is in no function.
    old_path: str = ""  # For a renamed file.

    @property
    def old_lines(self) -> Lines:
        return merge_lines(range_to_lines(block.old) for block in self.blocks)

    @property
    def new_lines(self) -> Lines:
        return merge_lines(range_to_lines(block.new) for block in self.blocks)


def get_touched_lines(blocks: Iterable[DiffBlock]) -> Lines:
    """Return the old lines that ``blocks`` replace, and those on either side of an insertion."""
    return merge_lines(range_to_lines(block.old) or _get_insertion_lines(block) for block in blocks)


def range_to_lines(line_numbers: range) -> Lines:
    """Return ``line_numbers`` as a set of lines."""
    return make_line_range(line_numbers.start, line_numbers.stop - 1)


def describe_edit(
    edit: Edit, spans: Sequence[FunctionSpan] = (), old_path: str = "", is_code: bool = False
) -> ChangedFile:
    """Return the lines and functions that ``edit`` changes.

    ``spans`` are the recorded functions of the old text, which take precedence over the parser's.
    ``is_code`` requests the changed lines of a file even if no function of it is known.
    """
    path, old_text, new_text = edit.path, edit.old or b"", edit.new or b""
    file = ChangedFile(path, _get_status(edit, old_path), edit.old, edit.new, old_path=old_path)
    has_functions = bool(spans) or is_parsed_source(path)
    if has_functions or is_code:
        file.blocks = diff_nonempty_lines(
            source.split_code_lines(path, old_text), source.split_code_lines(path, new_text)
        )
    if not has_functions:
        return file
    parsed_old_functions = source.find_functions(path, old_text) if old_text else []
    old_functions = spans or parsed_old_functions
    new_functions = source.find_functions(path, new_text) if new_text else []
    if new_text and old_functions and (spans or not new_functions):
        file.functions, file.is_changed_outside_functions = find_functions_by_spans(
            file.blocks, old_functions
        )
        old_names = {function.name for function in (*spans, *parsed_old_functions)}
        file.functions += [
            ChangedFunction(function.name, "added", None, function)
            for function in new_functions
            if function.name not in old_names
        ]
    else:
        file.functions, file.is_changed_outside_functions = _compare_functions(
            file, old_functions, new_functions
        )
    return file


def diff_nonempty_lines(old: Sequence[bytes], new: Sequence[bytes]) -> list[DiffBlock]:
    """Return the blocks in which ``old`` and ``new`` differ, ignoring empty lines."""
    old_numbers = [number for number, line in enumerate(old, 1) if line]
    new_numbers = [number for number, line in enumerate(new, 1) if line]
    return [
        DiffBlock(_renumber_range(block.old, old_numbers), _renumber_range(block.new, new_numbers))
        for block in find_diff_blocks(list(filter(None, old)), list(filter(None, new)))
    ]


def map_functions_to_lines(functions: Iterable[FunctionSpan]) -> dict[FunctionSpan, Lines]:
    """Return the lines of each of ``functions``, without those of the functions nested in it."""
    lines_by_function: dict[FunctionSpan, Lines] = {}
    enclosing: list[FunctionSpan] = []
    for function in sorted(functions, key=lambda span: (span.first_line, -span.last_line)):
        enclosing = [
            outer
            for outer in enclosing
            if outer.last_line >= function.last_line and outer.lines != function.lines
        ]
        if enclosing:
            lines_by_function[enclosing[-1]] &= ~function.lines
        lines_by_function[function] = function.lines
        enclosing.append(function)
    return lines_by_function


def find_functions_by_spans(
    blocks: Sequence[DiffBlock], spans: Sequence[FunctionSpan]
) -> tuple[list[ChangedFunction], bool]:
    """Return those of the old ``spans`` that ``blocks`` change, and whether other lines change."""
    replaced_lines = merge_lines(range_to_lines(block.old) for block in blocks)
    insertions = [_get_insertion_lines(block) for block in blocks if not block.old]
    changed_spans = [
        span
        for span in spans
        if span.lines & replaced_lines or any(span.lines & lines == lines for lines in insertions)
    ]
    is_replaced_outside = bool(replaced_lines & ~merge_lines(span.lines for span in changed_spans))
    is_changed_outside = is_replaced_outside or any(
        all(span.lines & lines != lines for span in changed_spans) for lines in insertions
    )
    functions = [ChangedFunction(span.name, "changed", span, None) for span in changed_spans]
    return functions, is_changed_outside


def _get_status(edit: Edit, old_path: str) -> ChangeStatus:
    if old_path:
        return "renamed"
    if edit.new is None:
        return "removed"
    return "added" if edit.old is None else "changed"


def _get_insertion_lines(block: DiffBlock) -> Lines:
    """Return the two old lines between which ``block`` inserts."""
    return make_line_range(block.old.start - 1, block.old.start)


def _renumber_range(positions: range, line_numbers: Sequence[int]) -> range:
    """Convert ``positions`` in ``line_numbers``, counted from 1, to a range of line numbers."""
    if positions:
        return range(line_numbers[positions.start - 1], line_numbers[positions[-1] - 1] + 1)
    next_line = line_numbers[positions.start - 2] + 1 if positions.start > 1 else 1
    return range(next_line, next_line)


def _compare_functions(
    file: ChangedFile, old_functions: Sequence[FunctionSpan], new_functions: Sequence[FunctionSpan]
) -> tuple[list[ChangedFunction], bool]:
    """Return the changed functions, and whether the code outside functions has changed.

    Functions are compared by their own text, so one that only moved is unchanged.
    """
    old_by_name, old_remainder = _split_by_function(file.path, file.old or b"", old_functions)
    new_by_name, new_remainder = _split_by_function(file.path, file.new or b"", new_functions)
    changed = []
    for name in new_by_name | old_by_name:
        old_code, new_code = old_by_name.get(name, {}), new_by_name.get(name, {})
        removed = sorted(span for span, code in old_code.items() if code not in new_code.values())
        added = sorted(span for span, code in new_code.items() if code not in old_code.values())
        changed += [
            ChangedFunction(name, "changed", old, new)
            for old, new in zip(removed, added, strict=False)
        ]
        changed += [ChangedFunction(name, "removed", old, None) for old in removed[len(added) :]]
        changed += [ChangedFunction(name, "added", None, new) for new in added[len(removed) :]]
    changed.sort(key=lambda function: (function.span.first_line, function.name))
    return changed, old_remainder != new_remainder


def _split_by_function(
    path: str, text: bytes, functions: Sequence[FunctionSpan]
) -> tuple[dict[str, _CodeByFunction], bytes]:
    """Return the code of ``functions`` by name, and the code of ``text`` that is outside them."""
    code = source.split_code_lines(path, text)
    remainder = list(code) if get_language(path).functions_can_share_lines else code
    code_by_name: dict[str, _CodeByFunction] = {}
    # The shortest is first, so that where lines are not shared, it is cut from an enclosing one.
    for function in sorted(functions, key=lambda span: span.last_line - span.first_line):
        indexes = slice(function.first_line - 1, function.last_line)
        lines = code[indexes]
        code_by_name.setdefault(function.name, {})[function] = b"\n".join(filter(None, lines))
        remainder[indexes] = [b""] * len(lines)
    return code_by_name, b"\n".join(filter(None, remainder))
