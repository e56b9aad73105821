"""LCOV tracefiles, as written by lcov 1 and 2, gcovr, llvm-cov, Istanbul and coverage.py."""

from typing import IO

from shortlist.coverage_io.formats.report import (
    NO_TEST,
    Report,
    ReportFormatError,
    SourceInfo,
    decode_stream,
    make_line_bit,
    make_truncation_error,
    validate_line_number,
)
from shortlist.model.tree import FunctionSpan

_PLACEHOLDER_NAMES = ("GCOVR_report",)  # The TN: value of a tool that was given no test name.


def parse_reports(stream: IO[bytes]) -> list[Report]:
    """Return the one report in ``stream``."""
    report = Report()
    test_id, path = NO_TEST, None
    executed = executable = 0
    # Since lcov 2.2, a function's line range (FNL) and its names (FNA) are joined by an index.
    line_ranges: dict[str, list[str]] = {}
    for line_number, line in enumerate(decode_stream(stream), 1):
        tag, colon, value = line.strip().partition(":")
        try:
            if tag == "DA" and path:
                source_line, count, *_ = value.split(",")
                line_bit = make_line_bit(int(source_line))
                executable |= line_bit
                if count != "0" and float(count):  # A data race can make the count negative.
                    executed |= line_bit
            elif tag == "end_of_record" and path:
                report.sources[path].executable_lines |= executable
                coverage = report.coverage[test_id]
                coverage[path] = coverage.get(path, 0) | executed
                path, executed, executable = None, 0, 0
            elif tag in ("TN", "SF", "KF"):
                if path and (executable or tag != "TN"):
                    raise make_truncation_error(
                        f"the record of {path} at line {line_number} with no end_of_record"
                    )
                if tag == "TN":
                    test_id = NO_TEST if value in _PLACEHOLDER_NAMES else value.strip()
                else:
                    path = value.strip()
            elif tag == "FN" and path:
                first_line, second_field, *rest = value.split(",", 2)
                has_last_line = rest and second_field.isdigit()
                name = rest[0] if has_last_line else ",".join([second_field, *rest])
                _add_function(report.sources[path], name, first_line, second_field)
            elif tag == "FNL":
                index, *line_range = value.split(",")
                line_ranges[index] = line_range
            elif tag == "FNA" and path:
                index, _count, name = value.split(",", 2)
                _add_function(report.sources[path], name, *line_ranges[index][:2])
            elif tag == "DA" or (tag and not tag.startswith("#") and not (colon and tag.isupper())):
                raise ValueError(tag)
        except ReportFormatError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            if not line.endswith("\n"):
                raise make_truncation_error(f"inside line {line_number}") from error
            raise ReportFormatError(
                f"line {line_number}, {line.strip()[:60]!r}, isn't valid LCOV: write it again"
            ) from error
    if path:
        raise make_truncation_error(f"with no end_of_record for {path}")
    if not report.sources:
        raise make_truncation_error("before its first SF: record")
    return [report]


def _add_function(source: SourceInfo, name: str, first_line: str, last_line: str = "") -> None:
    if last_line.isdigit() and int(last_line) >= int(first_line) > 0:
        source.spans.add(FunctionSpan(name, int(first_line), validate_line_number(int(last_line))))
    else:
        source.function_starts.setdefault(validate_line_number(int(first_line)), name)
