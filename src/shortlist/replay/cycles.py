"""Read a CI history: a CSV file with the columns cycle, test, duration and failed."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import islice
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from shortlist.model.errors import ShortlistError

COLUMNS = ("cycle", "test", "duration", "failed")
DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 50
# The mean distance of cycles from their numeric order, as a share of all cycles, up to which the
# file's order is taken to be chronological.
MAX_MEAN_DISPLACEMENT = 0.01
FAILED_VALUES = ("1", "1.0", "1,0", "true", "yes", "y", "fail", "failed")
PASSED_VALUES = ("0", "0.0", "0,0", "false", "no", "n", "pass", "passed")
_NUMBER = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_NUMBER_WITH_THOUSANDS_SEPARATOR = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class Cycle(NamedTuple):
    """One CI run."""

    name: str
    durations: dict[str, float]
    failed_tests: set[str]


class _CsvRow(NamedTuple):
    line_number: int
    cycle: str
    test_id: str
    duration: str
    failed: str


def read_cycles(path: Path) -> list[Cycle]:
    """Return the cycles in the CSV file at ``path``, in chronological order."""
    try:
        rows = list(_parse_rows(path, path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise ShortlistError(f"{path} isn't UTF-8 text: save it as CSV in UTF-8") from error
    if not rows:
        raise ShortlistError(f"{path} has no rows below its header: add one for each run of a test")
    _validate_decimal_separators(path, rows)
    durations: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    failed_tests: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        durations[row.cycle][row.test_id].append(_parse_duration(path, row))
        if row.failed.lower() in FAILED_VALUES:
            failed_tests[row.cycle].add(row.test_id)
        elif row.failed.lower() not in PASSED_VALUES:
            raise ShortlistError(
                f"{path}:{row.line_number}: failed is {row.failed!r}: "
                "write 1 for a failure and 0 for a pass"
            )
    cycles = []
    for name in _sort_chronologically(list(durations)):
        mean_durations = {test_id: fmean(samples) for test_id, samples in durations[name].items()}
        cycles.append(Cycle(name, mean_durations, failed_tests[name]))
    return cycles


def _parse_duration(path: Path, row: _CsvRow) -> float:
    if _NUMBER.fullmatch(row.duration):
        seconds = float(row.duration.replace(",", "."))
        if isfinite(seconds):
            return seconds
    raise ShortlistError(
        f"{path}:{row.line_number}: the duration is {row.duration!r}: write a number, 0 or more"
    )


def _sort_chronologically(names: list[str]) -> list[str]:
    """Return ``names`` in the file's order, or by number if the file is sorted some other way.

    Builds that overlap may be swapped in a chronological file.
    """
    if not all(re.fullmatch(r"-?\d+(\.0+)?", name) for name in names):
        return names
    sorted_indexes = sorted(range(len(names)), key=lambda index: float(names[index]))
    mean_displacement = fmean(abs(index - rank) for rank, index in enumerate(sorted_indexes))
    if mean_displacement <= MAX_MEAN_DISPLACEMENT * len(names):
        return names
    return [names[index] for index in sorted_indexes]


def _parse_rows(path: Path, text: str) -> Iterator[_CsvRow]:
    header_line_number, delimiter, header = _find_header(path, text)
    column_indexes = [header.index(name) for name in COLUMNS]
    lines = islice(StringIO(text), header_line_number, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for raw_cells in reader:
            line_number = header_line_number + reader.line_num
            cells = [cell.strip() for cell in raw_cells]
            if not any(cells) or [cell.lower() for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                raise ShortlistError(
                    f"{path}:{line_number}: the row has more cells than the header: "
                    f"quote cells that contain {delimiter!r}"
                )
            for name, index in zip(COLUMNS, column_indexes, strict=True):
                if index >= len(cells) or not cells[index]:
                    raise ShortlistError(
                        f"{path}:{line_number}: the row has no {name!r}: add it, or delete the row"
                    )
            yield _CsvRow(line_number, *(cells[index] for index in column_indexes))
    except csv.Error as error:
        raise ShortlistError(
            f"{path}:{header_line_number + reader.line_num}: {error}: check the row's quotes"
        ) from error


def _find_header(path: Path, text: str) -> tuple[int, str, list[str]]:
    """Return the line number, delimiter and lower-case cells of the header in ``text``."""
    best_match: list[str] = []
    for line_number, line in enumerate(islice(StringIO(text), MAX_HEADER_LINE), 1):
        truncated_line = line[: csv.field_size_limit()]
        for delimiter in DELIMITERS:
            reader = csv.reader([truncated_line], delimiter=delimiter, skipinitialspace=True)
            header = [cell.strip().lower() for cell in next(reader, [])]
            present_columns = [name for name in COLUMNS if name in header]
            if len(present_columns) == len(COLUMNS):
                for name in COLUMNS:
                    if header.count(name) > 1:
                        raise ShortlistError(
                            f"{path}:{line_number}: two columns are named {name!r}: rename one"
                        )
                return line_number, delimiter, header
            best_match = max(best_match, present_columns, key=len)
    missing_columns = ", ".join(repr(name) for name in COLUMNS if name not in best_match)
    cause = f"has no column named {missing_columns}" if best_match else "has no header"
    raise ShortlistError(f"{path} {cause}: its header must name the columns {','.join(COLUMNS)}")


def _validate_decimal_separators(path: Path, rows: Sequence[_CsvRow]) -> None:
    """Reject commas in the durations of ``rows`` if they could be thousands separators."""
    comma_rows = [row for row in rows if "," in row.duration]
    if not comma_rows:
        return
    has_decimal_points = any("." in row.duration for row in rows)
    if has_decimal_points or all(
        _NUMBER_WITH_THOUSANDS_SEPARATOR.fullmatch(row.duration) for row in comma_rows
    ):
        row = comma_rows[0]
        raise ShortlistError(
            f"{path}:{row.line_number}: the comma in the duration {row.duration!r} may group "
            "thousands: write numbers like 1234.5"
        )
