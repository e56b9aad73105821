"""The JSON of ``gcov --json-format``, with one object per data file, and gcovr's similar JSON."""

import posixpath
from typing import IO, Any

from shortlist.coverage_io.formats.json_stream import iter_objects
from shortlist.coverage_io.formats.report import (
    Report,
    ReportFormatError,
    decode_stream,
    validate_line_number,
)
from shortlist.model.tree import FunctionSpan


def parse_reports(stream: IO[bytes]) -> list[Report]:
    """Return one report for each object in ``stream``."""
    reports = []
    for line_number, unit in iter_objects(decode_stream(stream)):
        try:
            reports.append(_parse_unit(unit))
        except (KeyError, TypeError, AttributeError) as error:
            raise ReportFormatError(
                f"the object at line {line_number} isn't gcov's JSON ({error!r}): run gcov again"
            ) from error
    return reports


def _parse_unit(unit: dict[str, Any]) -> Report:
    directory = unit.get("current_working_directory")
    report = Report(base_directories=[directory] if directory else [])
    for file in unit["files"]:
        path = posixpath.normpath(file["file"])
        for line in file["lines"]:
            if not line.get("gcovr/noncode"):
                report.add_line(path, line["line_number"], line["count"] != 0)
        for function in file.get("functions", ()):
            name = function.get("demangled_name") or function["name"]
            first_line = function.get("start_line") or function.get("lineno", 0)
            last_line = function.get("end_line", 0)
            if 0 < validate_line_number(first_line) <= last_line:
                span = FunctionSpan(name, first_line, validate_line_number(last_line))
                report.sources[path].spans.add(span)
            elif first_line:
                report.sources[path].function_starts.setdefault(first_line, name)
    return report
