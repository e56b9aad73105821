"""JUnit XML, for outcomes and durations. The format has no standard, so unknown means failed."""

import re
from dataclasses import dataclass
from typing import IO
from xml.etree.ElementTree import Element

from shortlist.coverage_io.formats.report import (
    CaseOutcome,
    CaseResult,
    GroupFailure,
    Report,
    ReportFormatError,
)
from shortlist.coverage_io.formats.timestamps import add_timestamp
from shortlist.coverage_io.formats.xml_stream import iter_events

_SUITE_TAGS = ("testsuites", "testsuite")
_FAILURE_TAGS = ("failure", "error")
# Failed attempts of a test that was retried. A suite's counts do not include them.
_RETRY_TAGS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun")
_PASSED_STATUSES = ("", "run", "completed", "pass", "passed", "success", "successful", "ok")
_SKIPPED_STATUSES = ("notrun", "disabled", "skip", "skipped", "suppressed", "ignored", "pending")
# The names under which runners report a failed set-up or teardown of a class, module or package.
_FIXTURE_CASE = re.compile(
    r"(initializationError|executionError|classMethod|TestMain|\(\w+\)|\[(build|setup) failed\])$"
    r"|(setUp|tearDown)(Class|Module)\b(?: \((?P<group>.+)\))?"
    r"|.*\"(before|after) (all|each)\" hook"
)
# node --test omits the failure of a test that has subtests, but counts it in a final comment.
_FAILURE_COUNT_COMMENT = re.compile(r"\s*(?:fail|cancelled) (\d{1,9})\s*")
# Maven's Surefire groups thousands, as in 1,234.5, and some tools write a decimal comma.
_GROUPED_NUMBER = re.compile(r"\d{1,3}(,\d{3})+\.\d*")
_DECIMAL_NUMBER = re.compile(r"\d*\.?\d+([eE][-+]?\d{1,2})?|\d+\.")


@dataclass
class _OpenSuite:
    name: str
    first_case_index: int
    declared_failure_count: int = 0
    explained_failure_count: int = 0  # Those that its cases and nested suites account for.


def parse_reports(stream: IO[bytes]) -> list[Report]:
    """Return the one report in ``stream``."""
    report = Report(kind="results")
    suites: list[_OpenSuite] = []
    for event, element in iter_events(stream, ("start", "end", "comment")):
        if event == "comment":
            if suites and (count := _FAILURE_COUNT_COMMENT.fullmatch(element.text or "")):
                suites[-1].declared_failure_count += int(count[1])
        elif element.tag in _SUITE_TAGS and event == "start":
            add_timestamp(report, element.get("timestamp"))
            name = element.get("name", "").strip()
            suites.append(_OpenSuite(name, len(report.cases), _get_failure_count(element)))
        elif element.tag in _SUITE_TAGS:
            failure_count = _close_suite(report, element, suites.pop())
            if suites:
                suites[-1].explained_failure_count += failure_count
            element.clear()
        elif element.tag == "testcase" and event == "end":
            _add_case(report, element, suites[-1])
            element.clear()
    if not (report.cases or report.group_failures):
        report.diagnostics.append("a JUnit report has no <testcase>")
    return [report]


def _close_suite(report: Report, element: Element, suite: _OpenSuite) -> int:
    """Add a failure of ``suite`` that no case explains, and return its number of failures."""
    own_count = sum(child.tag in _FAILURE_TAGS for child in element)
    if own_count or suite.declared_failure_count > suite.explained_failure_count:
        cases = tuple(report.cases[suite.first_case_index :])
        report.group_failures.append(GroupFailure((suite.name,), cases, is_suite=True))
    return max(suite.declared_failure_count, suite.explained_failure_count + own_count)


def _add_case(report: Report, element: Element, suite: _OpenSuite) -> None:
    name, class_name = element.get("name", "").strip(), element.get("classname", "").strip()
    outcome = _get_outcome(element)
    failures = [child for child in element if child.tag in _FAILURE_TAGS]
    if element.find("skipped[@type='todo']") is None:  # A suite does not count these failures.
        suite.explained_failure_count += len(failures) or int(_has_failed_status(element))
    group_failure = None
    if outcome == "failed":
        group_failure = _find_group_failure(name, class_name, failures, suite)
    if group_failure:
        report.group_failures.append(group_failure)
    elif name:
        seconds = _parse_seconds(element)
        report.cases.append(CaseResult(name, class_name, outcome, seconds, suite.name))


def _find_group_failure(
    name: str, class_name: str, failures: list[Element], suite: _OpenSuite
) -> GroupFailure | None:
    """Return the failure of a group, if the failed case ``name`` represents one and is no test."""
    messages = {failure.get("message") for failure in failures}
    if "collection failure" in messages:
        return GroupFailure((f"{class_name}.{name}", name) if class_name else (name,))
    if "internal error" in messages and name == "internal":
        return GroupFailure((suite.name,), is_suite=True)
    fixture = _FIXTURE_CASE.match(name)
    if name and not fixture:
        return None
    if group_name := (fixture and fixture["group"]) or class_name:
        return GroupFailure((group_name, suite.name) if "hook" in name else (group_name,))
    return GroupFailure((suite.name,), is_suite=True)


def _get_outcome(element: Element) -> CaseOutcome:
    tags = {child.tag for child in element}
    if _has_failed_status(element) or not tags.isdisjoint(_FAILURE_TAGS + _RETRY_TAGS):
        return "failed"
    status = element.get("status", "").lower()
    if status == "notrun" and not _is_deliberate_skip(element):
        return "failed"
    return "skipped" if "skipped" in tags or status in _SKIPPED_STATUSES else "passed"


def _has_failed_status(element: Element) -> bool:
    statuses = {element.get(name, "").lower() for name in ("status", "result")}
    is_unknown = bool(statuses.difference(_PASSED_STATUSES, _SKIPPED_STATUSES))
    return is_unknown or _get_failure_count(element) > 0


def _is_deliberate_skip(element: Element) -> bool:
    """Return True if the case ``element``, whose status is "notrun", was skipped or disabled.

    CTest gives that status also to a test whose executable, required file or fixture is missing.
    """
    skipped = element.find("skipped")
    message = "" if skipped is None else skipped.get("message", "")
    full_name = element.get("classname", "") + element.get("name", "")
    return (
        message.startswith(("SKIP_", "Disabled"))
        or element.get("result") in _SKIPPED_STATUSES
        or "DISABLED_" in full_name
    )


def _get_failure_count(element: Element) -> int:
    counts = (element.get(name, "").strip()[:9] for name in ("failures", "errors"))
    return sum(int(count) for count in counts if count.isdecimal())


def _parse_seconds(element: Element) -> float:
    text = element.get("time", "").strip() or "0"
    number = text.replace(",", "" if _GROUPED_NUMBER.fullmatch(text) else ".")
    # The duration is negative if the clock was set back.
    if not _DECIMAL_NUMBER.fullmatch(number.removeprefix("-")):
        raise ReportFormatError(
            f"the test {element.get('name')!r} has time={text[:40]!r}: give it in seconds"
        )
    return max(float(number), 0.0)
