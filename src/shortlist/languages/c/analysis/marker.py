"""Mark the tests that ran some lines, ran code in a translation unit, or loaded a program."""

from collections.abc import Iterable
from functools import cached_property

from shortlist.impact.affected_records import AffectedRecords, make_same_function_reason
from shortlist.languages.c import naming
from shortlist.languages.c.analysis.source_index import SourceIndex
from shortlist.model import keys
from shortlist.model.baseline import RowIndex
from shortlist.model.lines import Lines
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule


class AffectedTestMarker:
    """Marks rows in ``affected``. A ``cause`` parameter is the previous link of their reason."""

    def __init__(self, affected: AffectedRecords, sources: SourceIndex) -> None:
        self._affected = affected
        self._baseline = affected.baseline
        self._sources = sources
        self._completed_program_queries: set[tuple[str, str, str]] = set()

    def has_unmarked_tests(self) -> bool:
        """Return True if further analysis could select another test."""
        while self._unmarked_tests and self._unmarked_tests[-1] in self._affected.reasons:
            self._unmarked_tests.pop()
        return bool(self._unmarked_tests)

    def find_covering_rows(self, path: str, lines: Lines) -> list[RowIndex]:
        """Return the tests and scopes that ran any of ``lines`` in the file at ``path``."""
        column, rows = self._baseline.get_column(keys.CODE + path), self._baseline.rows
        return [
            index
            for index, executed_lines in column.items()
            if executed_lines & lines and rows[index].kind in ("test", "scope")
        ]

    def mark_covering_tests(self, path: str, lines: Lines, reason: Reason) -> bool:
        """Mark the rows that ran any of ``lines``, and return True if a test or a scope did."""
        marked_rows = self._affected.mark_lines(path, lines, 0, reason)
        return any(self._baseline.rows[index].kind in ("test", "scope") for index in marked_rows)

    def mark_function_tests(self, path: str, function_lines: Lines, cause: Reason) -> None:
        """Mark the rows that ran any of ``function_lines`` and have not been marked yet."""
        row_indexes = self.find_covering_rows(path, function_lines)
        self._affected.mark_rows(
            [index for index in row_indexes if index not in self._affected.reasons],
            make_same_function_reason(path, cause),
        )

    def mark_translation_units(self, path: str, units: Iterable[RowIndex], cause: Reason) -> None:
        """Mark the tests that ran code in ``units``, which include the file at ``path``."""
        reason = Reason(Rule.UNIT, "the test runs code that is compiled with it", path, cause=cause)
        self._affected.mark_rows(units, reason)

    def mark_file_tests(self, path: str, cause: Reason) -> None:
        """Mark the tests that ran code in the file at ``path``."""
        reason = Reason(Rule.FILE, "the test runs code in that file", path, cause=cause)
        self._affected.mark_key_users(keys.CODE + path, reason)

    def mark_program_tests(
        self, path: str, cause: Reason, excluded_tag: str = "", required_tag: str = ""
    ) -> None:
        """Mark the tests that load a program which contains the file at ``path``.

        Tests that have ``excluded_tag``, or lack ``required_tag``, are omitted. If the file's
        translation units are unknown, every test is marked.
        """
        units, get_column = self._sources.get_units(path), self._baseline.get_column
        query = (path, excluded_tag, required_tag)
        if query in self._completed_program_queries:
            return
        if required_tag and not get_column(required_tag):
            return
        self._completed_program_queries.add(query)
        if not units:
            self.mark_all_tests(cause)
        for row_name in self._find_program_rows(units):
            tests = get_column(keys.SCOPE + row_name).keys() - get_column(excluded_tag).keys()
            if required_tag:
                tests &= get_column(required_tag).keys()
            program = row_name.removeprefix(naming.PROGRAM_PREFIX)
            reason = Reason(Rule.LINKED, "the test loads this program", program, cause=cause)
            self._affected.mark_rows(tests, reason)

    def mark_all_tests(self, cause: Reason) -> None:
        """Mark every test, because records from a report do not name translation units."""
        text = "a coverage report does not show which code includes or links that file"
        self._affected.mark_all_tests(Reason(Rule.UNBUILT, text, cause=cause))

    def _find_program_rows(self, units: Iterable[RowIndex]) -> list[str]:
        """Return the row name of each program that links any of ``units``."""
        rows, get_column = self._baseline.rows, self._baseline.get_column
        dependents = {index for unit in units for index in get_column(keys.SCOPE + rows[unit].name)}
        return [
            rows[index].name
            for index in sorted(dependents)
            if rows[index].kind == "site" and rows[index].name.startswith(naming.PROGRAM_PREFIX)
        ]

    @cached_property
    def _unmarked_tests(self) -> list[RowIndex]:
        """A superset of the unmarked tests, which ``has_unmarked_tests`` shrinks."""
        return list(self._baseline.test_indexes.values())
