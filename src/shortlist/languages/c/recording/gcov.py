"""Read the executed lines from gcov's binary files, without running gcov for each test.

A notes file (.gcno) contains each function's flow graph, and a counts file (.gcda) its arc
counters. GCC's gcov-io.h defines the formats. Clang writes those of GCC 4.8 or GCC 11.
"""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise

from shortlist.languages.c.recording.errors import CoverageDataError
from shortlist.languages.c.recording.flow_graph import Arc, FlowGraph, LineChunks, merge_line_sets
from shortlist.languages.c.recording.gcov_tool import SourceResolver, iter_reported_lines
from shortlist.languages.c.recording.startup import is_startup_function
from shortlist.model import keys
from shortlist.model.lines import Lines

MAX_PARSED_GCC_VERSION = 16  # The files of a newer GCC are read by running its gcov.

NOTES_MAGIC = b"oncg"
COUNTS_MAGIC = b"adcg"
TAG_FUNCTION = 0x01000000
TAG_ARCS = 0x01430000
TAG_LINES = 0x01450000
TAG_ARC_COUNTS = 0x01A10000
ARC_ON_TREE = 1
ENTRY_BLOCK, EXIT_BLOCK = 0, 1

MAX_CACHED_RESULTS = 64  # Distinct counter values, per function and per compilation unit.
# Past this many blocks in a unit, a graph is cached on its second use: most TEST bodies run once.
MAX_EAGERLY_CACHED_BLOCKS = 2000

# A key of ``LineChunks`` is (file index << CHUNK_INDEX_BITS) + (line number >> CHUNK_LINE_BITS).
CHUNK_LINE_BITS = 8
CHUNK_INDEX_BITS = 24
LINES_PER_CHUNK = 1 << CHUNK_LINE_BITS
SYSTEM_FILE_KEY = -1

type LinesByPath = dict[str, Lines]

_unpack_pair = struct.Struct("<Ii").unpack_from
_unpack_uint32 = struct.Struct("<I").unpack_from


class NotesFile:
    """The notes file of one compilation unit. Each function is parsed when it first runs.

    The constructor and the public methods raise ``CoverageDataError`` for invalid data.
    """

    def __init__(self, counts_path: str, resolve_source: SourceResolver) -> None:
        """Open the notes file beside ``counts_path``. Raise ``OSError`` if it is missing."""
        self.counts_path = counts_path
        self.path = get_notes_path(counts_path)
        # The lines that initialize global objects, which ``find_executed_lines`` omits.
        self.startup_lines: LinesByPath = defaultdict(int)
        self._resolve_source = resolve_source
        with open(self.path, "rb") as file:
            header = file.read(8192)
            mtime_ns = os.fstat(file.fileno()).st_mtime_ns
        self.signature = keys.hash_bytes(os.fsencode(f"{self.path} {mtime_ns}") + header)
        if header[:4] != NOTES_MAGIC or len(header) < 12:
            raise CoverageDataError(f"{self.path} is not a gcov notes file; rebuild")

        self._build_id = header[4:12]  # The format version and the time of compilation.
        self.gcc_version = _parse_gcc_version(header)
        self._bytes_per_length_unit = 1 if self.gcc_version >= 12 else 4
        self._counts_header_size = 16 if self.gcc_version >= 12 else 12
        self._flag_size = 4 if self.gcc_version >= 8 else 0  # GCC 8 added two Boolean fields.
        self._compile_directory, header_size = "", self._counts_header_size
        if 9 <= self.gcc_version <= MAX_PARSED_GCC_VERSION:
            with self._convert_parse_errors():
                self._compile_directory, header_size = self._read_string(header, header_size)
        self._notes_header_size = header_size + self._flag_size

        self._source_paths: list[str] = []
        self._file_keys: dict[bytes, int] = {}
        self._graphs: dict[int, FlowGraph] = {}
        self._cached_block_count = 0
        self._function_results: dict[int, dict[bytes, LineChunks]] = defaultdict(dict)
        self._unit_results: dict[bytes, LinesByPath] = {}

    def find_executed_lines(self, counts: bytes) -> LinesByPath:
        """Return the lines that ran, according to ``counts``, the content of a counts file."""
        if counts[:4] != COUNTS_MAGIC or counts[4:12] != self._build_id:
            raise CoverageDataError(
                f"{self.path} is from another build than the program that ran; rebuild"
            )
        digest = blake2b(counts, digest_size=16).digest()
        if digest not in self._unit_results:
            if len(self._unit_results) > MAX_CACHED_RESULTS:
                self._unit_results.clear()
            with self._convert_parse_errors():
                if self.gcc_version <= MAX_PARSED_GCC_VERSION:
                    self._unit_results[digest] = self._parse_counts(counts)
                else:
                    self._unit_results[digest] = self._find_executed_lines_with_gcov(counts)
        return self._unit_results[digest]

    def find_executable_lines(self) -> LinesByPath:
        """Return the lines that can run."""
        with self._convert_parse_errors():
            if self.gcc_version > MAX_PARSED_GCC_VERSION:
                return self._find_executable_lines_with_gcov()
            with open(self.path, "rb") as file:
                notes = file.read()
            chunks: LineChunks = {}
            for start, end in self._function_ranges.values():
                records = notes[start:end]
                merge_line_sets(chunks, self._parse_function_header(records)[1])
                for lines in self._parse_block_lines(records).values():
                    merge_line_sets(chunks, lines)
        return self._join_chunks(chunks)

    @contextmanager
    def _convert_parse_errors(self) -> Iterator[None]:
        try:
            yield
        except (struct.error, KeyError, IndexError, ValueError, OSError) as error:
            raise CoverageDataError(
                f"{self.path} or its counts are cut short or damaged; rebuild"
            ) from error

    def _find_executed_lines_with_gcov(self, counts: bytes) -> LinesByPath:
        executed: LinesByPath = defaultdict(int)
        report = iter_reported_lines(self.path, counts, self.gcc_version, self._resolve_source)
        for path, line in report:
            if line["count"]:
                is_startup = is_startup_function(line.get("function_name", ""))
                lines_by_path = self.startup_lines if is_startup else executed
                lines_by_path[path] |= 1 << line["line_number"]
        return executed

    def _find_executable_lines_with_gcov(self) -> LinesByPath:
        executable: LinesByPath = defaultdict(int)
        report = iter_reported_lines(self.path, None, self.gcc_version, self._resolve_source)
        for path, line in report:
            executable[path] |= 1 << line["line_number"]
        return dict(executable)

    def _parse_counts(self, counts: bytes) -> LinesByPath:
        executed: LineChunks = {}
        offset, last_offset = self._counts_header_size, len(counts) - 8
        bytes_per_length_unit = self._bytes_per_length_unit
        function_offset = function_count = 0
        while offset <= last_offset:
            tag, length = _unpack_pair(counts, offset)
            offset += 8
            if tag == TAG_FUNCTION:
                function_offset = offset
                function_count += 1
            if length > 0:  # A negative length means that all counters are zero.
                end = offset + length * bytes_per_length_unit
                if tag == TAG_ARC_COUNTS and any(counters := counts[offset:end]):
                    function_id = _unpack_uint32(counts, function_offset)[0]
                    merge_line_sets(executed, self._solve_function(function_id, counters))
                offset = end
        # The last record may be followed by a 4-byte end marker.
        if len(counts) - offset not in (0, 4) or function_count < len(self._function_ranges):
            raise ValueError("the counts file is truncated")
        return self._join_chunks(executed)

    def _solve_function(self, function_id: int, counters: bytes) -> LineChunks:
        """Return the executed lines of the function ``function_id``, given its ``counters``."""
        results = self._function_results[function_id]
        if counters in results:
            return results[counters]
        graph = self._graphs.get(function_id)
        if graph is None:
            graph = self._parse_function(*self._function_ranges[function_id])
            if results or self._cached_block_count < MAX_EAGERLY_CACHED_BLOCKS:
                self._graphs[function_id] = graph
                self._cached_block_count += len(graph.blocks)
        executed = graph.find_executed_lines(counters)
        if graph.is_startup:
            merge_line_sets(self.startup_lines, self._join_chunks(executed))
            executed = {}
        if len(results) > MAX_CACHED_RESULTS:
            results.clear()
        results[counters] = executed
        return executed

    @cached_property
    def _function_ranges(self) -> dict[int, tuple[int, int]]:
        """The start and end offsets of each function's records, by function id."""
        with open(self.path, "rb") as file:
            notes = file.read()
        if notes[4:12] != self._build_id:
            raise CoverageDataError(f"{self.path} was rebuilt while tests ran")
        starts = []
        offset, last_offset = self._notes_header_size, len(notes) - 8
        bytes_per_length_unit = self._bytes_per_length_unit
        while offset <= last_offset:
            tag, length = _unpack_pair(notes, offset)
            if tag == TAG_FUNCTION:
                starts.append(offset)
            offset += 8 + abs(length) * bytes_per_length_unit
        if offset != len(notes):
            raise ValueError("the notes file is truncated")
        return {
            _unpack_uint32(notes, start + 8)[0]: (start, end)
            for start, end in pairwise([*starts, offset])
        }

    def _parse_function(self, start: int, end: int) -> FlowGraph:
        with open(self.path, "rb", buffering=0) as file:
            records = os.pread(file.fileno(), end - start, start)
        name, entry_line = self._parse_function_header(records)
        is_startup = is_startup_function(name)
        lines_by_block = self._parse_block_lines(records)
        if not lines_by_block:  # A system function into which no project code is inlined.
            return FlowGraph(0, [], [], entry_line, is_startup)
        counted_arcs: list[Arc] = []
        tree_arcs = [(EXIT_BLOCK, ENTRY_BLOCK)]  # This arc conserves the flow at both blocks.
        for tag, offset, record_end in self._iter_records(records):
            if tag == TAG_ARCS:
                field_count = (record_end - offset) // 4
                source, *fields = struct.unpack_from(f"<{field_count}I", records, offset)
                for target, flags in zip(fields[::2], fields[1::2], strict=True):
                    arcs = tree_arcs if flags & ARC_ON_TREE else counted_arcs
                    arcs.append((source, target))
        return FlowGraph.from_arcs(counted_arcs, tree_arcs, lines_by_block, entry_line, is_startup)

    def _parse_function_header(self, records: bytes) -> tuple[str, LineChunks]:
        """Return a function's name, and its first line unless that is in a system file."""
        name, offset = self._read_string(records, 20)  # After the tag, length, id and checksums.
        source, offset = self._read_string(records, offset + self._flag_size)
        file_key = self._get_file_key(os.fsencode(source))
        chunk_index, bit_index = divmod(_unpack_uint32(records, offset)[0], LINES_PER_CHUNK)
        if file_key == SYSTEM_FILE_KEY:
            return name, {}
        return name, {file_key + chunk_index: 1 << bit_index}

    def _parse_block_lines(self, records: bytes) -> dict[int, LineChunks]:
        """Return the lines of each basic block in one function's ``records``."""
        lines_by_block: dict[int, LineChunks] = {}
        file_key = SYSTEM_FILE_KEY
        for tag, offset, record_end in self._iter_records(records):
            if tag != TAG_LINES:
                continue
            block = _unpack_uint32(records, offset)[0]
            offset += 4
            while offset < record_end - 8:  # The list ends with an empty file name.
                line_number, name_length = _unpack_pair(records, offset)
                if line_number:
                    if file_key != SYSTEM_FILE_KEY:
                        chunks = lines_by_block.setdefault(block, {})
                        key = file_key + (line_number >> CHUNK_LINE_BITS)
                        chunks[key] = chunks.get(key, 0) | 1 << (line_number % LINES_PER_CHUNK)
                    offset += 4
                else:  # Line number 0 introduces a file name.
                    name_start = offset + 8
                    offset = name_start + abs(name_length) * self._bytes_per_length_unit
                    file_key = self._get_file_key(records[name_start:offset])
        return lines_by_block

    def _iter_records(self, records: bytes) -> Iterator[tuple[int, int, int]]:
        """Yield the tag of each record, and the start and end offsets of its data."""
        offset = 0
        while offset < len(records):
            tag, length = _unpack_pair(records, offset)
            start = offset + 8
            offset = start + abs(length) * self._bytes_per_length_unit
            yield tag, start, offset

    def _read_string(self, content: bytes, offset: int) -> tuple[str, int]:
        end = offset + 4 + _unpack_uint32(content, offset)[0] * self._bytes_per_length_unit
        return os.fsdecode(content[offset + 4 : end].rstrip(b"\0")), end

    def _get_file_key(self, name: bytes) -> int:
        """Return the key of the first chunk of the file ``name``, or ``SYSTEM_FILE_KEY``."""
        if name not in self._file_keys:
            path = self._resolve_source(os.fsdecode(name.rstrip(b"\0")), self._compile_directory)
            if path:
                self._file_keys[name] = len(self._source_paths) << CHUNK_INDEX_BITS
                self._source_paths.append(path)
            else:
                self._file_keys[name] = SYSTEM_FILE_KEY
        return self._file_keys[name]

    def _join_chunks(self, chunks: LineChunks) -> LinesByPath:
        joined: LinesByPath = {}
        for key, lines in chunks.items():
            file_index, chunk_index = divmod(key, 1 << CHUNK_INDEX_BITS)
            path = self._source_paths[file_index]
            joined[path] = joined.get(path, 0) | lines << (chunk_index << CHUNK_LINE_BITS)
        return joined


def get_notes_path(counts_path: str) -> str:
    """Return the path of the notes file that belongs to ``counts_path``."""
    return counts_path.removesuffix(".gcda") + ".gcno"


def _parse_gcc_version(header: bytes) -> int:
    """Return the major version in ``header``: "408*" is GCC 4, "A93*" is 9 and "B22*" is 12."""
    first, second = header[7], header[6]  # The four characters are stored in reverse order.
    if first >= ord("A"):
        return (first - ord("A")) * 10 + second - ord("0")
    return first - ord("0")
