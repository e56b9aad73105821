"""JaCoCo XML. Its paths start at the package root, which ``PathResolver`` has to find."""

import posixpath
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
    report = Report(kind="bytecode")
    session_starts = []
    for element in iter_elements(stream, ("sessioninfo", "package")):
        if element.tag == "package":
            _add_package(report, element)
        else:
            session_starts.append(element.get("start", ""))
    # The agent appends to its data file, and JaCoCo ignores the sessions of older class files.
    add_timestamp(report, max(session_starts, default=None))
    if not report.sources:
        raise ReportFormatError(
            "it has no <sourcefile> with lines: compile with debug information (javac -g)"
        )
    return [report]


def _add_package(report: Report, package: Element) -> None:
    directory = package.get("name", "")
    for source_file in package.iter("sourcefile"):
        path = posixpath.join(directory, get_attribute(source_file, "name"))
        for line in source_file.iter("line"):
            is_executed = "ci" in line.attrib and get_integer(line, "ci") > 0
            report.add_line(path, get_line_number(line, "nr"), is_executed)
    for class_element in package.iter("class"):
        path = posixpath.join(directory, class_element.get("sourcefilename", ""))
        if path not in report.sources:
            continue
        function_starts = report.sources[path].function_starts
        for method in class_element.iter("method"):
            name = get_attribute(method, "name")
            if "line" in method.attrib and not name.startswith("lambda$"):
                class_name = posixpath.basename(get_attribute(class_element, "name"))
                function_starts.setdefault(get_line_number(method, "line"), f"{class_name}.{name}")
