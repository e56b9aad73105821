"""Read an ELF file's symbols, and the name and compiler flags of each compilation unit.

Only the first DWARF entry of each unit is read, so the time does not grow with the size of the
debug information. Constants have the names that the ELF and DWARF standards give them.
"""

import mmap
import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from shortlist.model.keys import DIGEST_LENGTH

MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian.
ENTER_HOOK_SYMBOL = "__cyg_profile_func_enter"
HASH_CHUNK_BYTES = 1 << 20
COMPRESSION_HEADER_BYTES = 24

SHF_COMPRESSED = 0x800
SHT_NOBITS = 8
STT_FUNC = 2
STT_FILE = 4

DW_UT_COMPILE = 1

DW_AT_NAME = 0x03
DW_AT_STMT_LIST = 0x10
DW_AT_COMP_DIR = 0x1B
DW_AT_PRODUCER = 0x25
DW_AT_STR_OFFSETS_BASE = 0x72
DW_AT_MACROS = 0x79
DW_AT_GNU_MACROS = 0x2119

DW_FORM_STRING = 0x08
DW_FORM_IMPLICIT_CONST = 0x21
FORM_BYTE_COUNTS = {
    **dict.fromkeys((0x19, 0x21), 0),  # flag_present, implicit_const
    **dict.fromkeys((0x0B, 0x0C, 0x25, 0x29), 1),  # data1, flag, strx1, addrx1
    **dict.fromkeys((0x05, 0x26, 0x2A), 2),  # data2, strx2, addrx2
    **dict.fromkeys((0x27, 0x2B), 3),  # strx3, addrx3
    **dict.fromkeys((0x06, 0x0E, 0x17, 0x1F), 4),  # data4, strp, sec_offset, line_strp
    **dict.fromkeys((0x28, 0x2C), 4),  # strx4, addrx4
    **dict.fromkeys((0x01, 0x07), 8),  # addr, data8
    0x1E: 16,  # data16
}
LEB128_FORMS = (0x0D, 0x0F, 0x1A, 0x1B, 0x22, 0x23)  # sdata, udata, strx, addrx, *listx
INDEXED_STRING_FORMS = (0x1A, 0x25, 0x26, 0x27, 0x28)  # strx, strx1 to strx4
STRING_SECTIONS_BY_FORM = {0x0E: ".debug_str", 0x1F: ".debug_line_str"}

INLINE_MACRO_OPCODES = (1, 2)  # DW_MACRO_define, DW_MACRO_undef
INDIRECT_MACRO_OPCODES = (5, 6)  # DW_MACRO_define_strp, DW_MACRO_undef_strp
DW_MACRO_IMPORT = 7
MACRO_OPCODES = (*INLINE_MACRO_OPCODES, *INDIRECT_MACRO_OPCODES, DW_MACRO_IMPORT)

# The exceptions that a corrupt or unsupported file can cause.
PARSE_ERRORS = (struct.error, IndexError, KeyError, ValueError, OverflowError, zlib.error)

type Buffer = bytes | mmap.mmap
type Attributes = dict[int, tuple[int, int]]  # By attribute: its form and its value.


class DebugUnit(NamedTuple):
    """The first DWARF entry of a compilation unit."""

    offset: int  # In .debug_info.
    name: str
    compile_directory: str
    producer: str  # The compiler and its options.
    macros: list[str]  # Those defined before the first line, as by -D. Only -g3 records them.
    line_table_offset: int | None

    @property
    def options(self) -> list[str]:
        return [argument for argument in self.producer.split() if argument.startswith("-")]

    @property
    def may_be_optimized(self) -> bool:
        if not self.options:
            return True
        levels = [option for option in self.options if re.fullmatch(r"-O\w*", option)]
        return bool(levels) and levels[-1] != "-O0"


@contextmanager
def open_elf(path: str) -> Iterator[ElfFile]:
    """Map the file at ``path`` into memory. Raise ``OSError`` or one of ``PARSE_ERRORS``."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield ElfFile(content)


def is_instrumented(path: str) -> bool:
    """Return True if ``path`` is an ELF file with function hooks or gcov counters."""
    with suppress(OSError, *PARSE_ERRORS), open_elf(path) as binary:
        has_hooks = ENTER_HOOK_SYMBOL in binary.imported_symbols
        return has_hooks or binary.section_contains(".rodata", b".gcda\0")
    return False


class ElfFile:
    """A parsed ELF file. A missing section reads as empty."""

    def __init__(self, content: mmap.mmap) -> None:
        if content[: len(MAGIC)] != MAGIC:
            raise ValueError("not a 64-bit little-endian ELF file")
        self._content = content
        table_offset, header_size, section_count, names_index = struct.unpack_from(
            "<Q10xHHH", content, 0x28
        )
        headers = [
            struct.unpack_from("<IIQ8xQQ", content, table_offset + header_size * index)
            for index in range(section_count)
        ]
        self._section_headers = {
            read_c_string(content, headers[names_index][3] + name_offset)[0]: (flags, start, size)
            for name_offset, section_type, flags, start, size in headers
            if section_type != SHT_NOBITS
        }
        self._decompressed_sections: dict[str, bytes] = {}
        self._macro_tables: dict[int, list[str]] = {}

    def read_section(self, name: str) -> bytes:
        """Return the decompressed content of the section ``name``."""
        content, start, end = self._locate_section(name)
        return content[start:end]

    def section_contains(self, name: str, text: bytes) -> bool:
        """Return True if ``text`` occurs in the section ``name``."""
        content, start, end = self._locate_section(name)
        return content.find(text, start, end) >= 0

    def hash_sections(self, *names: str) -> str:
        """Return one digest of the content of the sections ``names``."""
        hasher = sha256()
        for content, start, end in map(self._locate_section, names):
            for offset in range(start, end, HASH_CHUNK_BYTES):
                hasher.update(content[offset : min(offset + HASH_CHUNK_BYTES, end)])
        return hasher.hexdigest()[:DIGEST_LENGTH]

    def read_string(self, section_name: str, offset: int) -> str:
        """Return the string at ``offset`` in the section ``section_name``."""
        content, start, _ = self._locate_section(section_name)
        return read_c_string(content, start + offset)[0]

    @cached_property
    def imported_symbols(self) -> set[str]:
        names = self.read_section(".dynstr")
        symbols = struct.iter_unpack("<I2xH16x", self.read_section(".dynsym"))
        return {
            read_c_string(names, name_offset)[0]
            for name_offset, section_index in symbols
            if not section_index
        }

    def list_file_symbols(self) -> list[str]:
        """Return the base name of each linked source, with or without debug information."""
        names, start, _ = self._locate_section(".strtab")
        symbols = struct.iter_unpack("<IB19x", self.read_section(".symtab"))
        return [
            read_c_string(names, start + name_offset)[0]
            for name_offset, symbol_info in symbols
            if symbol_info == STT_FILE
        ]

    def find_function_ranges(self, pattern: re.Pattern[bytes]) -> Iterator[range]:
        """Yield the address range of each function whose symbol matches ``pattern``."""
        names, start, _ = self._locate_section(".strtab")
        symbols = struct.iter_unpack("<IB3xQQ", self.read_section(".symtab"))
        for name_offset, symbol_info, address, size in symbols:
            if symbol_info & 0xF == STT_FUNC:
                name_start = start + name_offset
                if pattern.search(names[name_start : names.find(b"\0", name_start)]):
                    yield range(address, address + size)

    def iter_debug_units(self) -> Iterator[DebugUnit]:
        """Yield each full compilation unit. Skeleton, partial and type units are skipped."""
        debug_info, start, end = self._locate_section(".debug_info")
        offset = start
        while offset < end:
            length, version = struct.unpack_from("<IH", debug_info, offset)
            if version >= 5:
                unit_type, field_offset, header_size = debug_info[offset + 6], 8, 12
            else:
                unit_type, field_offset, header_size = DW_UT_COMPILE, 6, 11
            if unit_type == DW_UT_COMPILE:
                (table_offset,) = struct.unpack_from("<I", debug_info, offset + field_offset)
                attributes = self._read_attributes(debug_info, offset + header_size, table_offset)
                yield self._make_debug_unit(offset - start, attributes)
            offset += 4 + length

    def _make_debug_unit(self, offset: int, attributes: Attributes) -> DebugUnit:
        macro_table = attributes.get(DW_AT_MACROS) or attributes.get(DW_AT_GNU_MACROS)
        line_table = attributes.get(DW_AT_STMT_LIST)
        return DebugUnit(
            offset,
            name=self._read_string_attribute(attributes, DW_AT_NAME),
            compile_directory=self._read_string_attribute(attributes, DW_AT_COMP_DIR),
            producer=self._read_string_attribute(attributes, DW_AT_PRODUCER),
            macros=self._read_macros(macro_table[1]) if macro_table else [],
            line_table_offset=line_table[1] if line_table else None,
        )

    def _locate_section(self, name: str) -> tuple[Buffer, int, int]:
        """Return a buffer that contains the section ``name``, and its start and end offsets."""
        flags, start, size = self._section_headers.get(name, (0, 0, 0))
        if not flags & SHF_COMPRESSED:
            return self._content, start, start + size
        if name not in self._decompressed_sections:
            compressed = self._content[start + COMPRESSION_HEADER_BYTES : start + size]
            self._decompressed_sections[name] = zlib.decompress(compressed)
        content = self._decompressed_sections[name]
        return content, 0, len(content)

    def _read_attributes(self, debug_info: Buffer, offset: int, table_offset: int) -> Attributes:
        """Read the entry at ``offset``, using the abbreviation table at ``table_offset``."""
        code, offset = read_leb128(debug_info, offset)
        attributes = {}
        for attribute, form in self._read_abbreviation(table_offset, code):
            value, offset = read_form_value(debug_info, offset, form)
            attributes[attribute] = form, value
        return attributes

    def _read_abbreviation(self, table_offset: int, requested_code: int) -> list[tuple[int, int]]:
        """Return the attributes and forms of the abbreviation ``requested_code``."""
        table, start, _ = self._locate_section(".debug_abbrev")
        offset = start + table_offset
        while True:
            code, offset = read_leb128(table, offset)
            offset = read_leb128(table, offset)[1] + 1  # Skip the tag and the has-children flag.
            attribute_forms = []
            while table[offset] or table[offset + 1]:
                attribute, offset = read_leb128(table, offset)
                form, offset = read_leb128(table, offset)
                if form == DW_FORM_IMPLICIT_CONST:
                    offset = read_leb128(table, offset)[1]
                attribute_forms.append((attribute, form))
            offset += 2
            if code == requested_code:
                return attribute_forms

    def _read_string_attribute(self, attributes: Attributes, attribute: int) -> str:
        if attribute not in attributes:
            return ""
        form, value = attributes[attribute]
        if form == DW_FORM_STRING:
            return read_c_string(self._locate_section(".debug_info")[0], value)[0]
        if form in INDEXED_STRING_FORMS:
            offsets, start, _ = self._locate_section(".debug_str_offsets")
            base = start + attributes[DW_AT_STR_OFFSETS_BASE][1]
            (value,) = struct.unpack_from("<I", offsets, base + 4 * value)
        return self.read_string(STRING_SECTIONS_BY_FORM.get(form, ".debug_str"), value)

    def _read_macros(self, table_offset: int) -> list[str]:
        """Return the macros in the table at ``table_offset``, up to its first source file."""
        if table_offset in self._macro_tables:
            return self._macro_tables[table_offset]
        table, start, _ = self._locate_section(".debug_macro")
        strings, strings_start, _ = self._locate_section(".debug_str")
        has_line_table_offset = table[start + table_offset + 2] & 2
        offset = start + table_offset + (7 if has_line_table_offset else 3)
        macros = self._macro_tables[table_offset] = []
        while (opcode := table[offset]) in MACRO_OPCODES:
            offset += 1
            if opcode != DW_MACRO_IMPORT:
                offset = read_leb128(table, offset)[1]  # Skip the line number.
            if opcode in INLINE_MACRO_OPCODES:
                macro, offset = read_c_string(table, offset)
                macros.append(macro)
                continue
            (operand,) = struct.unpack_from("<I", table, offset)
            offset += 4
            if opcode == DW_MACRO_IMPORT:
                macros += self._read_macros(operand)
            else:
                macros.append(read_c_string(strings, strings_start + operand)[0])
        return macros


def read_c_string(content: Buffer, offset: int) -> tuple[str, int]:
    """Return the null-terminated string at ``offset``, and the offset after it."""
    end = content.find(b"\0", offset)
    return os.fsdecode(content[offset:end]), end + 1


def read_leb128(content: Buffer, offset: int) -> tuple[int, int]:
    """Return the unsigned LEB128 number at ``offset``, and the offset after it."""
    value = shift = 0
    while content[offset] & 0x80:
        value |= (content[offset] & 0x7F) << shift
        shift += 7
        offset += 1
    return value | content[offset] << shift, offset + 1


def read_form_value(content: Buffer, offset: int, form: int) -> tuple[int, int]:
    """Return the value in ``form`` at ``offset``, and the offset after it.

    The value of an inline string is its offset. An unsupported form raises ``KeyError``.
    """
    if form == DW_FORM_STRING:
        return offset, read_c_string(content, offset)[1]
    if form in LEB128_FORMS:
        return read_leb128(content, offset)
    end = offset + FORM_BYTE_COUNTS[form]
    return int.from_bytes(content[offset:end], "little"), end
