"""Build the records that C and C++ tests share: the build, its programs and their units."""

import os
from collections.abc import Iterable
from contextlib import suppress

from shortlist.languages.c import naming
from shortlist.languages.c.recording.build import Build
from shortlist.languages.c.recording.build_files import (
    BuildRules,
    filter_native_files,
    is_build_file,
)
from shortlist.languages.c.recording.errors import CoverageDataError
from shortlist.languages.c.recording.gcov import NotesFile
from shortlist.languages.c.recording.programs import Program, Unit
from shortlist.model import keys
from shortlist.model.record import Record, Row

BUILD_SCOPE = "build"  # Every program depends on it.


class SharedRecordBuilder:
    """Collects the shared records of one run in ``build``."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._records: dict[tuple[str, str], Record] = {}  # By kind and name.
        # By id(unit), since a unit is not hashable. Storing the unit prevents reuse of its id.
        self._unit_keys: dict[int, tuple[Unit, str]] = {}

    def add_program(self, program: Program) -> set[str]:
        """Add the list of ``program``'s units. Return the keys of a test that loads it."""
        name = naming.PROGRAM_PREFIX + program.path
        unit_keys = map(self.get_unit_key, program.units)
        self._add_record(Record(Row(name, "site"), dict.fromkeys(unit_keys, 0)))
        return {
            keys.SCOPE + name,
            naming.NATIVE_BUILD_TAG,
            *(self.get_unit_key(unit) for unit in program.units if not unit.records_execution),
        }

    def get_unit_key(self, unit: Unit) -> str:
        """Return the ``scope:`` key of ``unit``, and add its record on first use."""
        if id(unit) not in self._unit_keys:
            dependencies = [keys.CODE + path for path in unit.files]
            if not unit.records_functions:
                dependencies.append(naming.INEXACT_UNIT_TAG)
            if unit.is_cpp:
                dependencies.append(naming.CPP_UNIT_TAG)
            # A source may be compiled in several ways, so the name includes its dependencies' hash.
            digest = keys.hash_bytes(os.fsencode(str(dependencies)))[:8]
            name = f"{naming.UNIT_PREFIX}{unit.source} {digest}"
            label = f"code compiled from {unit.source}"
            self._add_record(_make_scope(name, label, dependencies, unit.source))
            self._unit_keys[id(unit)] = unit, keys.SCOPE + name
        return self._unit_keys[id(unit)][1]

    def add_line_records(self, notes: NotesFile) -> None:
        """Add the executable lines and the start-up lines of ``notes``, for coverage reports."""
        name = self._build.paths.to_project_path(notes.path)
        with suppress(CoverageDataError):
            cache_name = f"lines-{notes.signature}"
            executable_lines = self._build.tree.memoize(cache_name, notes.find_executable_lines)
            for row, lines_by_path in (
                (Row(name, "executable"), executable_lines),
                (Row(naming.STARTUP_PREFIX + name, "site"), notes.startup_lines),
            ):
                if lines_by_path:
                    lines_by_key = {
                        keys.CODE + path: lines for path, lines in lines_by_path.items()
                    }
                    self._add_record(Record(row, lines_by_key))

    def build_records(self, programs: Iterable[Program]) -> list[Record]:
        """Return the scopes of the build and of ``programs``, followed by the added records."""
        paths = self._build.paths
        project_files = self._build.tree.list_files()
        rules = BuildRules(paths, project_files, self._build.includes.build_outputs)
        build_inputs = {
            *filter(is_build_file, filter_native_files(project_files)),
            *rules.find_mentioned_inputs(),
        }
        build_dependencies = [
            naming.FILE_LIST_KEY,
            keys.VALUE
            + naming.CMAKE_SETTINGS_PREFIX
            + paths.to_project_path(paths.build_directory),
            *(keys.FILE + path for path in build_inputs),
        ]
        return [
            _make_scope(BUILD_SCOPE, "the build", build_dependencies),
            *(_make_program_scope(program, rules) for program in programs),
            *self._records.values(),
        ]

    def _add_record(self, record: Record) -> None:
        self._records[record.row.kind, record.row.name] = record


def _make_scope(name: str, label: str, dependencies: Iterable[str], path: str = "") -> Record:
    return Record(Row(name, "scope", path=path, label=label), dict.fromkeys(dependencies, 0))


def _make_program_scope(program: Program, rules: BuildRules) -> Record:
    # The analysis of C cannot follow other languages, included data or the inputs of generators.
    unanalyzed_files = {
        path
        for unit in program.units
        for path in unit.files
        if not (naming.is_native(unit.source) and naming.is_native(path))
    }
    unanalyzed_files |= rules.find_generator_inputs(program.files)
    dependencies = {
        keys.VALUE + naming.BUILD_INPUT_PREFIX + program.path,
        keys.SCOPE + BUILD_SCOPE,
        *(keys.FILE + path for path in unanalyzed_files),
        *(keys.STAT + path for path in program.symlinks),
    }
    if not program.units:
        dependencies |= {keys.FILE + program.path, keys.TREE}
    return _make_scope(naming.PROGRAM_PREFIX + program.path, program.path, dependencies)
