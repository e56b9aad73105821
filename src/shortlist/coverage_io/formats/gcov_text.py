"""The annotated sources that gcov and ``llvm-cov gcov`` write, single or concatenated."""

import re
from typing import IO

from shortlist.coverage_io.formats.report import (
    Report,
    ReportFormatError,
    decode_stream,
    make_truncation_error,
)

# A count may be abbreviated (1.2k), and has an asterisk if part of the line did not run.
_SOURCE_ROW = re.compile(r"\s*(-|#####|=====|-?[\d.]+[kMGTPEZY]?)\*?:\s*(\d+):(.*)")
_DETAIL_ROW = re.compile(
    r"\s*$|-+$|(branch|call|condition|unconditional|paths?|BB) |\s*\S+:\s*\d+-block|\S.*:$"
)
_FUNCTION_ROW = re.compile(r"function (.+) called \S+ returned")
_MISSING_TEXT = "/*EOF*/"  # Replaces each line of a source that gcov could not open.


def parse_reports(stream: IO[bytes]) -> list[Report]:
    """Return the one report in ``stream``."""
    report = Report()
    path = function_name = ""
    for row_number, row in enumerate(decode_stream(stream), 1):
        if source_row := _SOURCE_ROW.match(row):
            count, line_number, text = source_row[1], int(source_row[2]), source_row[3]
            if not line_number:
                if text.startswith("Source:"):
                    path = text.removeprefix("Source:").strip()
                continue
            source = report.sources[path]
            if text != _MISSING_TEXT:
                source.quoted_lines[line_number] = text
            if count != "-":
                report.add_line(path, line_number, count not in ("#####", "=====", "0"))
            if function_name:
                source.function_starts.setdefault(line_number, function_name)
                function_name = ""
        elif function_row := _FUNCTION_ROW.match(row):
            function_name = function_row[1]
        elif not row.endswith("\n") and row.strip():
            raise make_truncation_error(f"inside line {row_number}")
        elif not _DETAIL_ROW.match(row):
            raise ReportFormatError(
                f"line {row_number}, {row.strip()[:60]!r}, isn't gcov's output: run gcov again"
            )
    if path not in report.sources:
        raise make_truncation_error(f"before the first line of {path}")
    return [report]
