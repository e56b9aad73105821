"""Find the source lines of addresses in DWARF line tables, versions 2 to 5.

addr2line is unreliable here: binutils 2.40 attributes a header's function to the including source
if it is the first in its unit. Only the sequences that contain a requested address are decoded.
"""

import os
import re
import struct
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from shortlist.languages.c.recording.elf import (
    DW_FORM_STRING,
    STRING_SECTIONS_BY_FORM,
    DebugUnit,
    ElfFile,
    read_c_string,
    read_form_value,
    read_leb128,
)

DW_LNS_EXTENDED_OP = 0
DW_LNS_COPY = 1
DW_LNS_ADVANCE_PC = 2
DW_LNS_ADVANCE_LINE = 3
DW_LNS_SET_FILE = 4
DW_LNS_SET_COLUMN = 5
DW_LNS_CONST_ADD_PC = 8
DW_LNS_FIXED_ADVANCE_PC = 9
DW_LNS_SET_ISA = 12
LEB128_OPERAND_OPCODES = (
    DW_LNS_ADVANCE_PC,
    DW_LNS_ADVANCE_LINE,
    DW_LNS_SET_FILE,
    DW_LNS_SET_COLUMN,
    DW_LNS_SET_ISA,
)

DW_LNE_END_SEQUENCE = 1
DW_LNE_SET_ADDRESS = 2

DW_LNCT_PATH = 1
DW_LNCT_DIRECTORY_INDEX = 2

# These match every instruction that compilers emit, so a sequence is skipped without decoding it.
_SET_ADDRESS = rb"\x00\x09\x02"
_OTHER_INSTRUCTION = (
    rb"[\x01\x06-\x08\x0a\x0b\x0d-\xff]++"  # No operand.
    rb"|[\x02-\x05\x0c][\x80-\xff]*+."  # A LEB128 operand.
    rb"|\x09.."  # DW_LNS_fixed_advance_pc
    rb"|\x00(?:\x02\x04.|\x03\x04..|\x04\x04...)"  # DW_LNE_set_discriminator
)
_SEQUENCE = re.compile(
    rb"(?s)(?:%(other)b)*+(?:%(address)b(.{8})(?:%(other)b|%(address)b.{8})*+)?\x00\x01\x01"
    % {b"other": _OTHER_INSTRUCTION, b"address": _SET_ADDRESS}
)

type _PathEntries = list[tuple[str, int]]  # A name, and the index of its directory.


class SourcePosition(NamedTuple):
    file: str
    line: int  # 0 for compiler-generated code.
    unit: DebugUnit


def find_source_positions(binary: ElfFile, addresses: Iterable[int]) -> dict[int, SourcePosition]:
    """Return the position of each of ``addresses`` for which ``binary`` has debug information.

    Raise one of ``elf.PARSE_ERRORS`` if a line table is corrupt.
    """
    sequences = _index_sequences(binary)
    start_addresses = sorted(sequences)
    addresses_by_sequence = defaultdict(list)
    for address in sorted(addresses, reverse=True):
        if index := bisect(start_addresses, address):
            addresses_by_sequence[start_addresses[index - 1]].append(address)

    positions = {}
    for start_address, pending in addresses_by_sequence.items():
        table, offset = sequences[start_address]
        file_index = line = 0
        for address, next_file_index, next_line in table.iter_rows(offset):
            while pending and pending[-1] < address:
                positions[pending.pop()] = SourcePosition(table.files[file_index], line, table.unit)
            if not pending:
                break
            file_index, line = next_file_index, next_line
    return positions


def _index_sequences(binary: ElfFile) -> dict[int, tuple[_LineTable, int]]:
    """Return the table and the offset of each sequence in ``binary``, by its start address."""
    content = binary.read_section(".debug_line")
    sequences: dict[int, tuple[_LineTable, int]] = {}
    for unit in binary.iter_debug_units():
        if unit.line_table_offset is not None:
            table = _LineTable(binary, content, unit, unit.line_table_offset)
            for address, offset in table.iter_sequences():
                # The linker keeps the first copy of an inline function.
                sequences.setdefault(address, (table, offset))
    return sequences


class _LineTable:
    def __init__(self, binary: ElfFile, content: bytes, unit: DebugUnit, offset: int) -> None:
        self.unit = unit
        self._binary = binary
        self._content = content
        length, self._version = struct.unpack_from("<IH", content, offset)
        self._program_end = offset + 4 + length
        offset += 8 if self._version >= 5 else 6
        header_length, self._instruction_length = struct.unpack_from("<IB", content, offset)
        self._program_start = offset + 4 + header_length
        offset += 7 if self._version >= 4 else 6
        self._line_base, self._line_range, self._opcode_base = struct.unpack_from(
            "<bBB", content, offset
        )
        self._directories_offset = offset + 2 + self._opcode_base

    def iter_sequences(self) -> Iterator[tuple[int, int]]:
        """Yield the start address of each sequence, and the offset of its instructions."""
        offset = self._program_start
        while offset < self._program_end:
            sequence = _SEQUENCE.match(self._content, offset, self._program_end)
            if sequence is None:
                raise ValueError(f"unknown instruction in the line sequence at offset {offset}")
            address = int.from_bytes(sequence[1] or b"", "little")
            if address:  # The linker gives the address 0 to code that it discards.
                yield address, offset
            offset = sequence.end()

    def iter_rows(self, offset: int) -> Iterator[tuple[int, int, int]]:
        """Yield the address, file index and line of each row of the sequence at ``offset``.

        The last row has the end address of the sequence.
        """
        content, opcode_base = self._content, self._opcode_base
        address, file_index, line = 0, 1, 1
        while True:
            opcode = content[offset]
            offset += 1
            if opcode >= opcode_base:
                instruction_count, line_advance = divmod(opcode - opcode_base, self._line_range)
                address += instruction_count * self._instruction_length
                line += self._line_base + line_advance
                yield address, file_index, line
            elif opcode == DW_LNS_COPY:
                yield address, file_index, line
            elif opcode == DW_LNS_EXTENDED_OP:
                size, offset = read_leb128(content, offset)
                if content[offset] == DW_LNE_END_SEQUENCE:
                    yield address, file_index, line
                    return
                if content[offset] == DW_LNE_SET_ADDRESS:
                    address = int.from_bytes(content[offset + 1 : offset + size], "little")
                offset += size
            elif opcode == DW_LNS_CONST_ADD_PC:
                address += (255 - opcode_base) // self._line_range * self._instruction_length
            elif opcode == DW_LNS_FIXED_ADVANCE_PC:
                address += int.from_bytes(content[offset : offset + 2], "little")
                offset += 2
            elif opcode in LEB128_OPERAND_OPCODES:
                operand, end = read_leb128(content, offset)
                if opcode == DW_LNS_ADVANCE_LINE:
                    if content[end - 1] & 0x40:  # The sign bit.
                        operand -= 1 << 7 * (end - offset)
                    line += operand
                elif opcode == DW_LNS_ADVANCE_PC:
                    address += operand * self._instruction_length
                elif opcode == DW_LNS_SET_FILE:
                    file_index = operand
                offset = end

    @cached_property
    def files(self) -> list[str]:
        """The paths by file index. A relative path starts at the compile directory."""
        if self._version >= 5:
            directories, offset = self._read_dwarf5_entries(self._directories_offset)
            files, _ = self._read_dwarf5_entries(offset)
        else:
            directories, offset = self._read_dwarf4_entries(self._directories_offset, 0)
            files, _ = self._read_dwarf4_entries(offset, 3)
        return [os.path.join(directories[index][0], name) for name, index in files]

    def _read_dwarf4_entries(self, offset: int, field_count: int) -> tuple[_PathEntries, int]:
        """Read names that are each followed by ``field_count`` numbers. Return the end offset."""
        entries = [("", 0)]
        while self._content[offset]:
            name, offset = read_c_string(self._content, offset)
            directory_index = read_leb128(self._content, offset)[0] if field_count else 0
            entries.append((name, directory_index))
            for _ in range(field_count):
                offset = read_leb128(self._content, offset)[1]
        return entries, offset + 1

    def _read_dwarf5_entries(self, offset: int) -> tuple[_PathEntries, int]:
        """Read an entry format and the entries that follow it. Return the end offset too."""
        content = self._content
        field_count = content[offset]
        offset += 1
        fields = []
        for _ in range(field_count):
            content_type, offset = read_leb128(content, offset)
            form, offset = read_leb128(content, offset)
            fields.append((content_type, form))

        entries = []
        entry_count, offset = read_leb128(content, offset)
        for _ in range(entry_count):
            name, directory_index = "", 0
            for content_type, form in fields:
                value, offset = read_form_value(content, offset, form)
                if content_type == DW_LNCT_PATH and form == DW_FORM_STRING:
                    name = read_c_string(content, value)[0]
                elif content_type == DW_LNCT_PATH:
                    name = self._binary.read_string(STRING_SECTIONS_BY_FORM[form], value)
                elif content_type == DW_LNCT_DIRECTORY_INDEX:
                    directory_index = value
            entries.append((name, directory_index))
        return entries, offset
