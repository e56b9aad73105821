"""Convert the gcov counts files that a test wrote to dependencies."""

from collections.abc import Callable

from shortlist.languages.c.recording.errors import CoverageDataError
from shortlist.languages.c.recording.gcov import LinesByPath, NotesFile, get_notes_path
from shortlist.languages.c.recording.paths import PathResolver
from shortlist.languages.c.recording.programs import Program, Unit, is_counts_file_of
from shortlist.runners.observation import Observation


class CounterReader:
    """Reads the counters of many tests, and opens each notes file once."""

    def __init__(self, paths: PathResolver, get_unit_key: Callable[[Unit], str]) -> None:
        self._paths = paths
        self._get_unit_key = get_unit_key
        self._notes_by_counts_path: dict[str, NotesFile] = {}
        self._matching_units: dict[tuple[str, str], list[Unit]] = {}

    def add_executed_lines(
        self, program: Program, trace_directory: str, observation: Observation
    ) -> None:
        """Add the lines and units of ``program`` that ran to ``observation``.

        ``trace_directory`` was the test's GCOV_PREFIX. Raise ``CoverageDataError`` if a counts
        file or a notes file is missing or invalid.
        """
        if not program.units:
            return
        for counts_path in program.counts_paths:
            notes = self._open_notes(program, counts_path)
            try:
                with open(trace_directory + counts_path, "rb", buffering=0) as file:
                    executed = notes.find_executed_lines(file.read())
            except OSError as error:
                raise CoverageDataError(
                    f"{program.path} wrote no counters for {counts_path}; "
                    "do not change GCOV_PREFIX in the test"
                ) from error
            matching_units = self._find_matching_units(program, counts_path)
            units = _filter_units(matching_units, executed)
            units = units or _filter_units(program.units, executed)
            observation.add_lines(executed, map(self._get_unit_key, units))
            if notes.startup_lines:  # An optimizer may inline any function into start-up code.
                observation.add_keys(
                    self._get_unit_key(unit)
                    for unit in matching_units or program.units
                    if not unit.records_functions
                )

    def list_opened_notes(self, program: Program) -> list[NotesFile]:
        """Return the notes files of ``program`` that have been opened."""
        return list(filter(None, map(self._notes_by_counts_path.get, program.counts_paths)))

    def _open_notes(self, program: Program, counts_path: str) -> NotesFile:
        if counts_path not in self._notes_by_counts_path:
            try:
                notes = NotesFile(counts_path, self._paths.resolve_source)
            except OSError as error:
                raise CoverageDataError(
                    f"{get_notes_path(counts_path)} is missing; "
                    f"rebuild {program.path} in this checkout"
                ) from error
            self._notes_by_counts_path[counts_path] = notes
        return self._notes_by_counts_path[counts_path]

    def _find_matching_units(self, program: Program, counts_path: str) -> list[Unit]:
        """Return the units of ``program`` after which ``counts_path`` may be named."""
        cache_key = program.path, counts_path
        if cache_key not in self._matching_units:
            self._matching_units[cache_key] = [
                unit for unit in program.units if is_counts_file_of(counts_path, unit.source)
            ]
        return self._matching_units[cache_key]


def _filter_units(units: list[Unit], executed: LinesByPath) -> list[Unit]:
    """Return those of ``units`` that contain a file with ``executed`` lines."""
    if not executed:
        return []
    return [unit for unit in units if not executed.keys().isdisjoint(unit.files)]
