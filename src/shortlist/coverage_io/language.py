"""What a language adds to the import and export of reports."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple, Protocol

from shortlist.coverage_io.formats.report import Report
from shortlist.impact.language import get_language, get_languages
from shortlist.model.lines import Lines
from shortlist.model.record import Row
from shortlist.workspace.tree import WorkingTree

ALL_LINES: Lines = -1


class StatementLayout(NamedTuple):
    """The statements of a file, as the language's coverage tools count them."""

    statements: Sequence[Lines]  # Each is reported on its first line.
    body_starts: Mapping[int, int]  # The first line of each function's body, by the function's.


class TestIdResolver(Protocol):
    def find_test_id(self, name_parts: Sequence[str]) -> str | None:
        """Return the runner's id for the test or test file with the dotted name ``name_parts``."""


class ReportSupport(Protocol):
    """The ``REPORT_SUPPORT`` of a language's optional component ``reports``.

    Every member has a default, which suits a language without that component.
    """

    suite_kind: str = ""  # The suite that runs the tests for which ``is_own_test`` is True.
    # If True, and no report lists the executable lines, all lines of each function count.
    counts_whole_functions: bool = False

    def is_own_test(self, test_id: str, tree: WorkingTree) -> bool:
        """Return True if ``test_id`` is the id of a test of ``suite_kind`` in ``tree``."""
        return False

    def find_test_file(self, test_id: str) -> str:
        """Return the path that ``test_id`` contains, or "" if it has none."""
        return ""

    def convert_to_dotted_name(self, test_id: str) -> str:
        """Return ``test_id`` without the parts that its name in a JUnit report lacks."""
        return test_id

    def create_id_resolver(self, tree: WorkingTree) -> TestIdResolver | None:
        """Return the object that converts dotted names to the ids of tests in ``tree``."""
        return None

    def normalize_report(self, report: Report, tree: WorkingTree) -> None:
        """Correct the test ids in ``report``, and the lines that it attributes to each test."""
        return

    def find_tests_with_subprocesses(self, report: Report, tree: WorkingTree) -> Collection[str]:
        """Return the tests in ``report`` that may start a process whose lines it does not show."""
        return ()

    def get_load_key(self, path: str) -> str | None:
        """Return the key for having run the top level of ``path``, if loading a file runs code."""
        return None

    def find_body_lines(self, text: bytes) -> Lines:
        """Return the lines of ``text`` that run only when a function is called."""
        return ALL_LINES

    def find_load_time_lines(self, paths: Collection[str], tree: WorkingTree) -> dict[str, Lines]:
        """Return the lines that loading may run, for those of ``paths`` in this language."""
        return {}

    def find_statement_layout(self, text: bytes) -> StatementLayout | None:
        """Return the statements in ``text``, or None if the recorded lines are to be exported."""
        return None

    def list_unloaded_files(self, recorded_paths: Collection[str], tree: WorkingTree) -> list[str]:
        """Return the files besides ``recorded_paths`` that an export lists as not covered."""
        return []

    def is_startup_row(self, row: Row) -> bool:
        """Return True if ``row`` holds lines that run before any test, whatever its kind."""
        return False


class _DefaultReportSupport(ReportSupport):
    pass


def get_report_support(path: str) -> ReportSupport:
    """Return the report support of the language of the file at ``path``."""
    return _load_report_supports()[get_language(path).package]


def list_report_supports() -> Collection[ReportSupport]:
    """Return the report support of every language."""
    return _load_report_supports().values()


def find_test_file(test_id: str) -> str:
    """Return the path that ``test_id`` contains in the syntax of any language, or ""."""
    for support in list_report_supports():
        if path := support.find_test_file(test_id):
            return path
    return ""


@cache
def _load_report_supports() -> dict[str, ReportSupport]:
    """Return the report support of each language, by the language's package."""
    components = {each.package: each.import_component("reports") for each in get_languages()}
    return {
        package: component.REPORT_SUPPORT if component else _DefaultReportSupport()
        for package, component in components.items()
    }
