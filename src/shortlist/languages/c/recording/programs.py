"""Find the sources and flags from which an executable or a shared library was built."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from shortlist.languages.c import naming
from shortlist.languages.c.recording.elf import (
    ENTER_HOOK_SYMBOL,
    PARSE_ERRORS,
    DebugUnit,
    ElfFile,
    open_elf,
)
from shortlist.languages.c.recording.includes import IncludeIndex
from shortlist.languages.c.recording.paths import PathResolver, get_mtime_ns
from shortlist.model import keys

# The symbols that leave a function without returning, which Clang's counters do not handle.
_NONLOCAL_EXIT_SYMBOL = re.compile(
    r"longjmp|^(pthread_|quick_)?exit$|^errx?$|__gxx_personality|__cxa_throw"
)
_COUNTER_OPTIONS = frozenset({"-fprofile-arcs", "--coverage", "-coverage"})


class Unit(NamedTuple):
    """A compilation unit of a program."""

    source: str
    files: list[str]  # The source and its headers.
    is_cpp: bool
    debug_offset: int = -1  # In .debug_info.
    has_counters: bool = False
    records_execution: bool = False  # A trace shows whether any of its code ran.
    records_functions: bool = False  # A trace shows which of its functions ran.


@dataclass
class Program:
    """An executable or a shared library. All fields can be serialized as JSON."""

    path: str
    units: list[Unit] = field(default_factory=list)  # Empty if they cannot be determined.
    counts_paths: list[str] = field(default_factory=list)  # The .gcda files that it writes.
    has_hooks: bool = False
    flushes_before_exec: bool = False  # It writes its counters before it calls exec.
    flags_digest: str = ""  # Of its units' names, compiler flags and macros.
    code_digest: str = ""  # Of its machine code.
    link_time_ns: int = 0
    # By source, header or symlink: the latest modification time that the program can reflect.
    build_times_ns: dict[str, int] = field(default_factory=dict)
    symlinks: list[str] = field(default_factory=list)  # Those that lead to its sources and headers.
    foreign_source: str = ""  # One of its sources that belongs to another checkout.

    @property
    def is_instrumented(self) -> bool:
        return self.has_hooks or bool(self.counts_paths)

    @property
    def files(self) -> set[str]:
        return {path for unit in self.units for path in unit.files}


def is_counts_file_of(counts_path: str, source: str) -> bool:
    """Return True if the name of ``counts_path`` is derived from that of ``source``.

    Build tools may add the name of the program or of directories as a prefix.
    """
    stem = posixpath.basename(source).partition(".")[0]
    return re.search(rf"(^|[-_#]){re.escape(stem)}\.", posixpath.basename(counts_path)) is not None


def inspect_program(path: str, paths: PathResolver, includes: IncludeIndex) -> Program:
    """Return the program at the project path ``path``. It has no units if it cannot be parsed."""
    absolute_path = paths.to_absolute_path(path)
    try:
        with open_elf(absolute_path) as binary:
            program = Program(path, link_time_ns=os.stat(absolute_path).st_mtime_ns)
            _ProgramInspector(program, binary, paths, includes).populate_program()
            return program
    except (OSError, *PARSE_ERRORS):
        return Program(path, link_time_ns=get_mtime_ns(absolute_path))


class _ProgramInspector:
    def __init__(
        self, program: Program, binary: ElfFile, paths: PathResolver, includes: IncludeIndex
    ) -> None:
        self._program = program
        self._binary = binary
        self._paths = paths
        self._includes = includes
        self._has_nonlocal_exits = any(map(_NONLOCAL_EXIT_SYMBOL.search, binary.imported_symbols))
        self._has_clang_code = binary.section_contains(".comment", b"clang version")

    def populate_program(self) -> None:
        """Set the program's fields from its ELF file and from the build's dependency files."""
        program, binary = self._program, self._binary
        program.counts_paths = sorted(set(_find_counts_paths(binary.read_section(".rodata"))))
        program.has_hooks = ENTER_HOOK_SYMBOL in binary.imported_symbols
        if program.counts_paths:
            program.flushes_before_exec = binary.section_contains(".strtab", b"\0__gcov_exec")
            # With counters, .data contains the time of compilation.
            program.code_digest = binary.hash_sections(".text", ".rodata")
        else:
            program.code_digest = binary.hash_sections(".text", ".rodata", ".data")

        debug_units = list(binary.iter_debug_units())
        linked_names = set(map(posixpath.basename, binary.list_file_symbols()))
        program.units = self._list_units(debug_units, linked_names)
        settings = {f"{unit.name} {unit.producer} {unit.macros}" for unit in debug_units}
        lines = sorted(text.replace(self._paths.root, ".") for text in settings | linked_names)
        program.flags_digest = keys.hash_bytes(os.fsencode("\n".join(lines)))
        self._add_symlinks()

    def _list_units(self, debug_units: list[DebugUnit], linked_names: set[str]) -> list[Unit]:
        units = list(filter(None, map(self._make_unit_from_debug_info, debug_units)))
        debug_names = {posixpath.basename(unit.name) for unit in debug_units}
        for name in sorted(linked_names - debug_names):
            candidates = sorted(self._includes.paths_by_base_name.get(name, ()))
            units += map(self._make_unit_from_name, candidates)
        if not linked_names:  # The program is stripped.
            return []
        # If object files are not named after their sources, only debug information is reliable.
        is_every_counts_file_matched = all(
            any(is_counts_file_of(path, unit.source) for unit in units)
            for path in self._program.counts_paths
        )
        return units if debug_units or is_every_counts_file_matched else []

    def _make_unit_from_debug_info(self, debug_unit: DebugUnit) -> Unit | None:
        source = self._paths.resolve_source(debug_unit.name, debug_unit.compile_directory)
        if source is None:
            return None
        if os.path.isabs(source) and not self._paths.is_in_project(source):
            same_named = self._includes.paths_by_base_name.get(posixpath.basename(source), ())
            if any(source.endswith("/" + path) for path in same_named):
                self._program.foreign_source = source
            if not os.path.exists(source):  # As with the compiler's own libraries.
                return None

        options, producer = debug_unit.options, debug_unit.producer
        if options:
            has_counters = not _COUNTER_OPTIONS.isdisjoint(options)
            has_hooks = "-finstrument-functions" in options
        else:
            has_counters = self._has_counts_file(source)
            has_hooks = self._do_objects_have_hooks(source)
        files = self._collect_files(source, is_source_certain=True)
        has_complete_hooks = (
            has_hooks
            and self._program.has_hooks
            and not _has_hook_exclusions(options, map(self._paths.to_absolute_path, files))
        )
        has_valid_counters = has_counters and not ("clang" in producer and self._has_nonlocal_exits)
        # An optimizer inlines small functions before it adds the counters.
        has_function_counters = has_valid_counters and not debug_unit.may_be_optimized
        return Unit(
            source,
            files,
            is_cpp="C++" in producer or "clang++" in producer or _has_cpp_suffix(source),
            debug_offset=debug_unit.offset,
            has_counters=has_counters,
            records_execution=has_complete_hooks or has_valid_counters,
            records_functions=has_complete_hooks or has_function_counters,
        )

    def _make_unit_from_name(self, source: str) -> Unit:
        """Return a unit for ``source``. Only its base name matches, so it may be the wrong file."""
        has_counters = self._has_counts_file(source)
        is_name_unique = len(self._includes.paths_by_base_name[posixpath.basename(source)]) == 1
        may_lose_counts = self._has_clang_code and self._has_nonlocal_exits
        return Unit(
            source,
            self._collect_files(source, is_source_certain=has_counters and is_name_unique),
            is_cpp=_has_cpp_suffix(source),
            has_counters=has_counters,
            records_execution=has_counters and not may_lose_counts,
        )

    def _collect_files(self, source: str, is_source_certain: bool) -> list[str]:
        """Return ``source`` and the headers that it may include.

        If ``is_source_certain``, store the build time of each file that was certainly compiled.
        """
        build_time_ns = self._program.link_time_ns
        if compilations := self._includes.get_compilations(source):
            file_sets = [compilation.files for compilation in compilations]
            certain_files = frozenset.intersection(*file_sets)
            possible_files = frozenset.union(*file_sets)
            compile_time_ns = max(get_mtime_ns(compilation.target) for compilation in compilations)
            if 0 <= compile_time_ns < build_time_ns:
                build_time_ns = compile_time_ns
        else:
            certain_files = frozenset(self._includes.scan_includes(source))
            possible_files = certain_files | self._includes.unreferenced_headers
        if is_source_certain:
            for path in certain_files:
                self._set_build_time(path, build_time_ns)
        return sorted(possible_files)

    def _add_symlinks(self) -> None:
        """Give each symlink to one of the program's files the build time of that file."""
        program = self._program
        symlinks = set()
        for path in program.files & self._paths.source_symlinks.keys():
            for symlink in self._paths.source_symlinks[path]:
                symlinks.add(symlink)
                if path in program.build_times_ns:
                    self._set_build_time(symlink, program.build_times_ns[path])
        program.symlinks = sorted(symlinks)

    def _set_build_time(self, path: str, time_ns: int) -> None:
        build_times_ns = self._program.build_times_ns
        build_times_ns[path] = min(time_ns, build_times_ns.get(path, time_ns))

    def _has_counts_file(self, source: str) -> bool:
        return any(is_counts_file_of(path, source) for path in self._program.counts_paths)

    def _do_objects_have_hooks(self, source: str) -> bool:
        """Return True if ``source`` has object files, and each of them calls the hooks."""
        compilations = self._includes.get_compilations(source)
        try:
            for compilation in compilations:
                with open_elf(compilation.target) as object_file:
                    if not object_file.section_contains(".strtab", ENTER_HOOK_SYMBOL.encode()):
                        return False
        except (OSError, *PARSE_ERRORS):
            return False
        return bool(compilations)


def _has_cpp_suffix(source: str) -> bool:
    return naming.get_suffix(source) not in naming.C_SOURCE_SUFFIXES


def _find_counts_paths(read_only_data: bytes) -> Iterator[str]:
    """Yield the absolute paths of the .gcda files that occur in ``read_only_data``."""
    for suffix in re.finditer(rb"\.gcda\0", read_only_data):
        start = read_only_data.rfind(b"\0", 0, suffix.start()) + 1
        text = read_only_data[start : suffix.end() - 1]
        if b"/" in text:
            yield os.fsdecode(text[text.index(b"/") :])


def _has_hook_exclusions(options: list[str], paths: Iterable[str]) -> bool:
    """Return True if ``options`` make GCC omit the hooks of any function, or in ``paths``."""
    excluded_substrings = []
    for option in options:
        name, _, value = option.partition("=")
        if name.startswith("-finstrument-functions-exclude-"):
            if name.endswith("function-list"):
                return True
            excluded_substrings += value.split(",")
    return any(substring in path for path in paths for substring in excluded_substrings)
