"""The source pages of genhtml (lcov 1 and 2) and of gcovr. Their index pages have no lines."""

import posixpath
import re
from html import unescape
from typing import IO

from shortlist.coverage_io.formats.report import (
    Report,
    ReportFormatError,
    decode_stream,
    make_truncation_error,
)
from shortlist.coverage_io.formats.timestamps import add_timestamp

_DATE = re.compile(r"Date:\s*</t[hd]>\s*<td[^>]*>([^<]*)<")
_GENHTML_TITLE = re.compile(r"<title>LCOV - (.*?)</title>")
_GENHTML_BREADCRUMBS = re.compile(r"top level</a> - (.*?)(?:<span|</td>)")
_GENHTML_ROW = re.compile(r"""class="lineNum">\s*(\d+)\s*</span>(.*)""")
_GENHTML_COUNT = re.compile(
    r"""<span class="(?:line|tla)\w+">(?:<[^>]*>|[A-Z]{3}|\s)*+(-?[\d.e+]+)\s*:"""
)

_GCOVR_SECTION = re.compile(
    r"""<div id="[^"]*" class="js-enabled-hidden[^"]*" data-title="([^"]*)">"""
)
_GCOVR_ROW = re.compile(r"""<td[^>]*lineno[^>]*>\s*(?:<(?:a|pre)\b[^>]*>)?\s*(\d+)\s*<""")
_GCOVR_STATE = re.compile(r"""class="[^"]*\b(covered|partialCovered|uncovered|excluded)Line""")
_GCOVR_FILE = re.compile(
    r"""File:\s*</t[hd]>\s*<td[^>]*>([^<]*)<|<span class="current" title="([^"]*)">"""
)
_GCOVR_NAME = re.compile(r"""<div class="Box-header d-flex flex-space-between sticky">([^<]*)<""")
_GCOVR_DIRECTORY = re.compile(
    r"""Directory:\s*</t[hd]>\s*<td[^>]*>([^<]*)<|</svg>\s*</div>\s*<span>([^<]*)</span>"""
)


def parse_reports(stream: IO[bytes]) -> list[Report]:
    """Return the report in the page ``stream``, or none if it is not a source page."""
    page = decode_stream(stream).read()
    if "</html>" not in page[-1000:]:
        raise make_truncation_error("before </html>")
    report = Report()
    add_timestamp(report, _search_text(_DATE, page))
    if title := _GENHTML_TITLE.search(page):
        _add_genhtml_lines(report, _find_genhtml_path(page, title[1]), page)
    elif len(sections := _GCOVR_SECTION.split(page)) > 1:
        for path, section in zip(sections[1::2], sections[2::2], strict=True):
            _add_gcovr_lines(report, unescape(path), section)
    elif _GCOVR_ROW.search(page):
        path, report.base_directories = _find_gcovr_path(page)
        _add_gcovr_lines(report, path, page)
    return [report] if report.sources else []


def _find_genhtml_path(page: str, title: str) -> str:
    """Return the path in ``title``, which is "NAME - PATH". Both parts may contain " - "."""
    dash_count = 0
    if breadcrumbs := _GENHTML_BREADCRUMBS.search(page):
        file_name = breadcrumbs[1].rpartition("</a> - ")[2]
        directories = re.findall(r">([^<]*)</a>", breadcrumbs[1])
        dash_count = sum(part.count(" - ") for part in (*directories, file_name))
    return unescape(" - ".join(title.split(" - ")[-1 - dash_count :]))


def _add_genhtml_lines(report: Report, path: str, page: str) -> None:
    for line_number, row in _GENHTML_ROW.findall(page):
        if count := _GENHTML_COUNT.search(row):
            report.add_line(path, int(line_number), count[1] != "0")


def _find_gcovr_path(page: str) -> tuple[str, list[str]]:
    """Return the path of the source in ``page``, and the directories that it may start from."""
    directory = _search_text(_GCOVR_DIRECTORY, page)
    if path := _search_text(_GCOVR_FILE, page):
        return path, [] if path.startswith(directory) else [directory]
    if name := _search_text(_GCOVR_NAME, page):
        return posixpath.join(directory, name), []
    raise ReportFormatError(
        "the page doesn't name its source file: import gcovr's --json output instead"
    )


def _add_gcovr_lines(report: Report, path: str, section: str) -> None:
    parts = _GCOVR_ROW.split(section)
    for line_number, row in zip(parts[1::2], parts[2::2], strict=True):
        if state := _GCOVR_STATE.search(row.partition("</tr>")[0]):
            # The page shows no count for an excluded line, so it may have run.
            report.add_line(path, int(line_number), state[1] != "uncovered")


def _search_text(pattern: re.Pattern[str], page: str) -> str:
    match = pattern.search(page)
    return unescape("".join(match.groups("")).strip()) if match else ""
