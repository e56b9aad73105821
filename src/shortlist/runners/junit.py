"""Format results as JUnit XML, and merge the reports of several suites."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

from shortlist.runners.outcome import ProcessOutcome
from shortlist.system.files import write_atomically

# XML cannot contain these characters, even escaped.
_ILLEGAL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_report(suite_name: str, outcomes: Mapping[str, ProcessOutcome]) -> bytes:
    """Return a report with one ``testsuite`` element, which has a case for each of ``outcomes``."""
    kinds = [result.outcome for result in outcomes.values()]
    suite = ElementTree.Element(
        "testsuite",
        name=_escape_text(suite_name),
        tests=str(len(kinds)),
        failures=str(kinds.count("failed")),
        errors="0",
        skipped=str(kinds.count("skipped")),
        time=f"{sum(result.seconds for result in outcomes.values()):.4f}",
    )
    for test_id, result in outcomes.items():
        case = ElementTree.SubElement(
            suite,
            "testcase",
            name=_escape_text(test_id),
            classname=_escape_text(suite_name),
            time=f"{result.seconds:.4f}",
        )
        if result.outcome == "failed":
            failure = ElementTree.SubElement(case, "failure", message=_escape_text(result.cause))
            failure.text = _escape_text(result.output)
        elif result.outcome == "skipped":
            ElementTree.SubElement(case, "skipped", message=_escape_text(result.cause))
    ElementTree.indent(suite)
    return bytes(ElementTree.tostring(suite, encoding="utf-8"))


def format_error_report(suite_name: str, message: str) -> bytes:
    """Return a report with one failure, for a suite that ended without results."""
    return format_report(suite_name, {"(the run itself)": ProcessOutcome("failed", message)})


def write_reports(path: str, reports: Iterable[bytes]) -> None:
    """Replace the file at ``path`` with one document that has the suites of all ``reports``."""
    document = ElementTree.Element("testsuites")
    for report in reports:
        document.extend(ElementTree.fromstring(report).iter("testsuite"))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, ElementTree.tostring(document, encoding="utf-8", xml_declaration=True))


def _escape_text(text: str) -> str:
    return _ILLEGAL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
