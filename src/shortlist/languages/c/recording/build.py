"""The current programs of a build: whether each is up to date, and how it was built."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from shortlist.languages.c import naming
from shortlist.languages.c.recording.build_files import read_cmake_settings
from shortlist.languages.c.recording.includes import IncludeIndex
from shortlist.languages.c.recording.paths import PathResolver, get_mtime_ns, read_symlink
from shortlist.languages.c.recording.programs import Program, Unit, inspect_program
from shortlist.model import keys
from shortlist.workspace.tree import WorkingTree

MAX_CODE_DIGESTS = 32
CACHE_FORMAT_VERSION = 3


@dataclass
class ProgramCacheEntry:
    """The data cached for a program until it is linked again."""

    stat_signature: str
    program: Program
    # By source or symlink. None until all of them have been seen to be older than the program.
    source_digests: dict[str, str] | None = None
    # By the digest of the flags and sources: the digest of the machine code that they first gave.
    code_digests: dict[str, str] = field(default_factory=dict)
    # The same flags and sources gave different machine code, so an untracked input has changed.
    has_untracked_change: bool = False


class Build:
    """Inspects the programs that are built from ``tree``. Paths are project paths."""

    def __init__(self, tree: WorkingTree) -> None:
        self.tree = tree
        self.paths = PathResolver(tree.root, tree.build_directory)
        self._entries: dict[str, ProgramCacheEntry] = {}

    @cached_property
    def includes(self) -> IncludeIndex:
        return IncludeIndex(self.paths, self.tree.list_files)

    def find_program(self, path: str) -> Program | None:
        """Return the program at ``path``, or None if the file is missing."""
        entry = self._refresh_entry(path)
        return entry.program if entry else None

    def compute_value(self, subject: str) -> str:
        """Return the state of the ``value:`` key with ``subject``.

        Editing a source and rebuilding does not change the state.
        """
        if subject.startswith(naming.CMAKE_SETTINGS_PREFIX):
            build_directory = subject.removeprefix(naming.CMAKE_SETTINGS_PREFIX)
            return read_cmake_settings(PathResolver(self.tree.root, build_directory))
        entry = self._refresh_entry(subject.removeprefix(naming.BUILD_INPUT_PREFIX))
        if entry is None:
            return keys.ABSENT
        if entry.has_untracked_change:
            return entry.program.flags_digest + entry.program.code_digest
        return entry.program.flags_digest

    def find_stale_reason(self, path: str) -> str:
        """Return why the program at ``path`` does not match the current sources, or "".

        ``find_program`` must have returned that program.
        """
        entry = self._entries[path]
        program = entry.program
        if program.foreign_source:
            return (
                f"{path} was built from another checkout ({program.foreign_source}); "
                "delete the build directory and build in this checkout"
            )
        if entry.source_digests is None:
            changed_sources = self._list_newer_sources(program)
        else:
            changed_sources = [
                source
                for source in program.build_times_ns
                if self._get_source_digest(program, source) != entry.source_digests[source]
            ]
        if not changed_sources:
            return ""
        source = changed_sources[0]
        # Build tools follow symlinks, so they may not notice that one was retargeted.
        is_symlink = source in program.symlinks
        if is_symlink or 0 <= self._get_source_mtime_ns(program, source) <= program.link_time_ns:
            return f"{path} has code that is older than {source}; rebuild it from clean"
        return f"{path} is older than {source}; rebuild it"

    def _refresh_entry(self, path: str) -> ProgramCacheEntry | None:
        """Return the entry for the file that is now at ``path``, or None if it is missing."""
        try:
            status = os.stat(self.paths.to_absolute_path(path))
        except OSError:
            return None
        stat_signature = (
            f"{CACHE_FORMAT_VERSION} {self.paths.build_directory} "
            f"{status.st_mtime_ns} {status.st_size} {status.st_ino}"
        )
        entry = self._entries.get(path)
        if entry and entry.stat_signature == stat_signature:
            return entry
        if entry:  # A test has rebuilt the program, so the dependency files may have changed.
            self.__dict__.pop("includes", None)
        entry = entry or self._load_entry(path)
        if not entry or entry.stat_signature != stat_signature or entry.source_digests is None:
            program = inspect_program(path, self.paths, self.includes)
            code_digests = entry.code_digests if entry else {}
            entry = ProgramCacheEntry(stat_signature, program, code_digests=code_digests)
            if not self._list_newer_sources(program) and not program.foreign_source:
                self._mark_up_to_date(entry)
            self._save_entry(path, entry)
        self._entries[path] = entry
        return entry

    def _list_newer_sources(self, program: Program) -> list[str]:
        """Return the sources that are missing, or were modified after ``program`` was built."""
        return [
            source
            for source, build_time_ns in sorted(program.build_times_ns.items())
            if not 0 <= self._get_source_mtime_ns(program, source) <= build_time_ns
        ]

    def _get_source_mtime_ns(self, program: Program, source: str) -> int:
        absolute_path = self.paths.to_absolute_path(source)
        return get_mtime_ns(absolute_path, follow_symlinks=source not in program.symlinks)

    def _get_source_digest(self, program: Program, source: str) -> str:
        if source in program.symlinks:
            return read_symlink(self.paths.to_absolute_path(source)) or keys.ABSENT
        return self.tree.get_digest(keys.CODE + source) or ""

    def _mark_up_to_date(self, entry: ProgramCacheEntry) -> None:
        """Store in ``entry`` that its program was built from the sources as they are now."""
        program = entry.program
        entry.source_digests = {
            source: self._get_source_digest(program, source)
            for source in sorted({*program.files, *program.symlinks})
        }
        inputs = f"{self.paths.root} {program.flags_digest} {entry.source_digests}"
        inputs_digest = keys.hash_bytes(inputs.encode(errors="replace"))
        first_code_digest = entry.code_digests.pop(inputs_digest, program.code_digest)
        entry.code_digests[inputs_digest] = first_code_digest  # Now the most recently used.
        entry.code_digests = dict(list(entry.code_digests.items())[-MAX_CODE_DIGESTS:])
        entry.has_untracked_change = first_code_digest != program.code_digest

    def _load_entry(self, path: str) -> ProgramCacheEntry | None:
        with suppress(ValueError, TypeError, KeyError):
            fields = json.loads(self.tree.cache.read_value(_make_cache_name(path)) or "")
            program = Program(**fields.pop("program"))
            program.units = list(map(Unit._make, program.units))
            return ProgramCacheEntry(program=program, **fields)
        return None

    def _save_entry(self, path: str, entry: ProgramCacheEntry) -> None:
        content = json.dumps({**vars(entry), "program": vars(entry.program)})
        self.tree.cache.write_value(_make_cache_name(path), content)


def _make_cache_name(path: str) -> str:
    return f"program-{keys.hash_bytes(os.fsencode(naming.PROGRAM_PREFIX + path))}"
