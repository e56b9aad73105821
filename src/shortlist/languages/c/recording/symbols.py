"""Map the offsets that function hooks logged in one program to source lines."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from shortlist.languages.c.recording.elf import PARSE_ERRORS, ElfFile, open_elf
from shortlist.languages.c.recording.errors import CoverageDataError
from shortlist.languages.c.recording.line_table import SourcePosition, find_source_positions
from shortlist.languages.c.recording.paths import PathResolver
from shortlist.languages.c.recording.programs import Program, Unit
from shortlist.languages.c.recording.startup import STARTUP_SYMBOL


class FunctionEntry(NamedTuple):
    """The source line at which a function of the project starts."""

    path: str
    line: int  # 0 for compiler-generated code.
    units: list[Unit]  # The unit that contains the function, or all candidates.


def find_function_entries(
    program: Program, return_offsets: Sequence[int], paths: PathResolver
) -> list[FunctionEntry | None]:
    """Return the function of ``program`` that called the hook, for each of ``return_offsets``.

    The result is None for a system function or a start-up function. Raise ``CoverageDataError``
    if the debug information cannot be read.
    """
    # The byte before a return address belongs to the call instruction.
    call_offsets = [offset - 1 for offset in return_offsets]
    try:
        with open_elf(paths.to_absolute_path(program.path)) as binary:
            positions = _find_non_startup_positions(binary, sorted(call_offsets))
    except (OSError, *PARSE_ERRORS) as error:
        raise CoverageDataError(
            f"cannot read the debug information of {program.path}; "
            "rebuild it with the flags from `shortlist flags`"
        ) from error
    units_by_offset = {unit.debug_offset: [unit] for unit in program.units}

    def make_entry(position: SourcePosition | None) -> FunctionEntry | None:
        if position is None:
            return None
        path = paths.resolve_source(position.file, position.unit.compile_directory)
        if path is None:
            return None
        units = units_by_offset.get(position.unit.offset)
        if units is None:
            units = [unit for unit in program.units if path in unit.files]
        return FunctionEntry(path, position.line, units) if units else None

    return [make_entry(positions.get(offset)) for offset in call_offsets]


def _find_non_startup_positions(
    binary: ElfFile, sorted_offsets: list[int]
) -> dict[int, SourcePosition]:
    positions = find_source_positions(binary, sorted_offsets)
    for function_range in binary.find_function_ranges(STARTUP_SYMBOL):
        # Only the first hook call belongs to the function itself. In optimized code, even that one
        # may belong to an inlined function.
        index = bisect_left(sorted_offsets, function_range.start)
        if index < len(sorted_offsets) and sorted_offsets[index] in function_range:
            position = positions.get(sorted_offsets[index])
            if position and not position.unit.may_be_optimized:
                del positions[sorted_offsets[index]]
    return positions
