"""Cobertura XML, as written by Cobertura, gcovr, coverage.py, Istanbul and Coverlet."""

from typing import IO
from xml.etree.ElementTree import Element

from shortlist.coverage_io.formats.report import Report, ReportFormatError
from shortlist.coverage_io.formats.timestamps import add_timestamp
from shortlist.coverage_io.formats.xml_stream import (
    get_attribute,
    get_integer,
    get_line_number,
    iter_elements,
)


def parse_reports(stream: IO[bytes]) -> list[Report]:
    """Return the one report in ``stream``."""
    report = Report()
    for element in iter_elements(stream, ("coverage", "source", "class")):
        if element.tag == "class":
            _add_class(report, element)
        elif element.tag == "coverage":
            add_timestamp(report, element.get("timestamp"))
        elif directory := (element.text or "").strip():
            report.base_directories.append(directory)
    if not report.sources:
        raise ReportFormatError(
            "it has no <class> with lines, as a Cobertura report has: check what was measured"
        )
    return [report]


def _add_class(report: Report, element: Element) -> None:
    path = get_attribute(element, "filename")
    for line in element.iter("line"):
        report.add_line(path, get_line_number(line, "number"), get_integer(line, "hits") != 0)
    for method in element.iter("method"):
        if line_numbers := [get_line_number(line, "number") for line in method.iter("line")]:
            name = method.get("name") or "?"
            report.sources[path].function_starts.setdefault(min(line_numbers), name)
