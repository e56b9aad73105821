"""Function documents: for one test and one function, the covered and the uncovered lines."""

import csv
import json
import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import IO, Any

from shortlist.coverage_io.formats.detection import HEAD_BYTE_COUNT
from shortlist.coverage_io.formats.json_stream import iter_objects
from shortlist.coverage_io.formats.report import (
    MAX_LINE_NUMBER,
    Report,
    ReportFormatError,
    decode_stream,
)
from shortlist.model.labels import Labels
from shortlist.model.lines import Lines, make_lines
from shortlist.model.tree import FunctionSpan

type Document = Mapping[str, Any]

# The header of ``mongoexport --type=csv``, with any separator that a spreadsheet may have used.
_CSV_HEADER = re.compile(r"""(?i)[^{]*\btest_script\b(?=[^{]*$)""")
_NUMERIC_FIELDS = (
    "covered_lines",
    "uncovered_lines",
    "defined_at_line",
    "end_line",
    "execution_time",
)
_EXTENDED_JSON_NUMBERS = ("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal")


def parse_reports(stream: IO[bytes]) -> list[Report]:
    """Return one report for each pair of labels in the JSON or CSV documents in ``stream``."""
    text = decode_stream(stream)
    is_csv = "{" not in text.read(HEAD_BYTE_COUNT).partition("test_script")[0]
    text.seek(0)
    reports: dict[tuple[str, str], Report] = {}
    interned_paths: dict[str, str] = {}  # One string per path, however many tests name it.
    for line_number, document in _iter_csv_documents(text) if is_csv else iter_objects(text):
        try:
            labels = _get_label(document, "platform"), _get_label(document, "product")
            if labels not in reports:
                reports[labels] = Report(Labels(*labels), kind="documents")
            _add_document(reports[labels], document, interned_paths)
        except ReportFormatError as error:
            raise ReportFormatError(
                f"line {line_number}: {error}: correct or remove that document"
            ) from error
    if not reports:
        raise ReportFormatError("it contains no documents: export them again")
    return list(reports.values())


def _add_document(report: Report, document: Document, interned_paths: dict[str, str]) -> None:
    test_id = _get_name(document, "test_script")
    path = _get_name(document, "file_name")
    function_name = _get_name(document, "function_name")
    first_line = _get_line_number(document, "defined_at_line")
    last_line = _get_line_number(document, "end_line")
    if last_line < first_line:
        raise ReportFormatError(f"end_line {last_line} is before defined_at_line {first_line}")
    covered = _get_lines(document, "covered_lines")
    uncovered = _get_lines(document, "uncovered_lines") if document.get("uncovered_lines") else 0
    path = interned_paths.setdefault(path, path)
    source, coverage = report.sources[path], report.coverage[test_id]
    source.executable_lines |= covered | uncovered
    source.spans.add(FunctionSpan(function_name, first_line, last_line))
    coverage[path] = coverage[path] | covered if path in coverage else covered
    if not covered:
        report.missed_spans[test_id].add((path, first_line))
    if document.get("execution_time") is not None:
        seconds = _parse_number(document["execution_time"])
        if seconds is None or seconds < 0:
            raise _make_field_error(document, "execution_time", "a number of seconds")
        report.seconds[test_id] = max(report.seconds.get(test_id, 0.0), seconds)


def _get_label(document: Document, field: str) -> str:
    value = document.get(field)
    if isinstance(value, str) or value is None:
        return value or ""
    if (number := _parse_number(value)) is None:
        raise _make_field_error(document, field, "a string")
    return str(int(number) if number.is_integer() else number)


def _get_name(document: Document, field: str) -> str:
    value = document.get(field)
    name = value.strip() if isinstance(value, str) else ""
    if not name or "\n" in name or "\0" in name:
        raise _make_field_error(document, field, "one line of text")
    return name


def _get_line_number(document: Document, field: str) -> int:
    line_number = _parse_line_number(document.get(field))
    if not line_number:
        raise _make_field_error(document, field, f"a line number from 1 to {MAX_LINE_NUMBER:,}")
    return line_number


def _get_lines(document: Document, field: str) -> Lines:
    value = document.get(field)
    if isinstance(value, list):
        has_only_integers = set(map(type, value)) <= {int}
        lines = _build_bitmap(tuple(value if has_only_integers else map(_parse_line_number, value)))
        if lines is not None:
            return lines
    expected = f"a list of line numbers from 1 to {MAX_LINE_NUMBER:,}"
    raise _make_field_error(document, field, expected)


@lru_cache(maxsize=1 << 16)  # Most tests take one of a few paths through a function.
def _build_bitmap(line_numbers: tuple[int, ...]) -> Lines | None:
    """Return the set of ``line_numbers``, or None if one is out of range."""
    if line_numbers and not 0 < min(line_numbers) <= max(line_numbers) <= MAX_LINE_NUMBER:
        return None
    return make_lines(line_numbers)


def _parse_line_number(value: object) -> int:
    """Return ``value`` as a line number, or 0 if it is not one."""
    if type(value) is not int:
        number = _parse_number(value)
        value = int(number) if number is not None and number.is_integer() else 0
    return value if 0 < value <= MAX_LINE_NUMBER else 0


def _parse_number(value: object) -> float | None:
    if isinstance(value, dict) and len(value) == 1:
        value = next((value[kind] for kind in _EXTENDED_JSON_NUMBERS if kind in value), None)
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except ValueError, OverflowError:
        return None
    return number if math.isfinite(number) else None


def _make_field_error(document: Document, field: str, expected: str) -> ReportFormatError:
    if field not in document:
        return ReportFormatError(f"{field} is missing")
    return ReportFormatError(f"{field} must be {expected}, not {document[field]!r:.60}")


def _iter_csv_documents(text: IO[str]) -> Iterator[tuple[int, Document]]:
    """Yield each row after the header in ``text`` as a document, with its line number."""
    headers = ((number, line) for number, line in enumerate(text, 1) if _CSV_HEADER.match(line))
    header_line_number, header = next(headers, (0, ""))
    if not header:
        raise ReportFormatError(
            "it has no documents, nor a header with test_script: export them again"
        )
    separator = max(",;\t|", key=header.count)
    fields = [field.strip().lower() for field in next(csv.reader([header], delimiter=separator))]
    rows = csv.reader(text, delimiter=separator, strict=True)
    try:
        for row in rows:
            if "".join(row).strip():
                yield header_line_number + rows.line_num, _parse_row(row, fields, separator)
    except csv.Error as error:
        raise ReportFormatError(
            f"line {header_line_number + rows.line_num}: {error}: correct or remove that row"
        ) from error


def _parse_row(row: list[str], fields: list[str], separator: str) -> Document:
    if len(row) < len(fields) or "".join(row[len(fields) :]).strip():
        raise csv.Error(f"{len(row)} fields where the header has {len(fields)}")
    cells = {field: cell for field, cell in zip(fields, map(str.strip, row), strict=False) if cell}
    if separator != "," and "execution_time" in cells:  # The comma may be the decimal mark.
        cells["execution_time"] = cells["execution_time"].replace(",", ".")
    return {
        field: _parse_numeric_cell(cell) if field in _NUMERIC_FIELDS else cell
        for field, cell in cells.items()
    }


def _parse_numeric_cell(cell: str) -> object:
    try:
        return json.loads(cell)
    except ValueError, RecursionError:
        return cell
