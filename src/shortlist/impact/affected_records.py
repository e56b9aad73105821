"""The records that a change affects, and why."""

from collections.abc import Iterable

from shortlist.model import keys
from shortlist.model.baseline import Baseline, RowIndex
from shortlist.model.lines import Lines
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule

MAX_REASONS_PER_ROW = 8


def make_same_function_reason(path: str, cause: Reason) -> Reason:
    """Return the reason for a test that entered an edited function, but not the edited lines."""
    return Reason(Rule.FUNCTION, "the test runs another part of that function", path, cause=cause)


class AffectedRecords:
    """Languages mark impacted lines here. Marking a scope also marks its dependents."""

    def __init__(self, baseline: Baseline, level: str | None = None) -> None:
        self.baseline = baseline
        self.level = level
        self.reasons: dict[RowIndex, list[Reason]] = {}
        self.all_tests_reason: Reason | None = None  # Set once every test is marked.
        self.diagnostics: list[str] = []  # For the user, about the analysis itself.

    def mark_lines(
        self, path: str, lines: Lines, function_lines: Lines, reason: Reason
    ) -> list[RowIndex]:
        """Mark and return the rows that ran any of ``lines``.

        Rows that are matched by function are also marked if they ran any of ``function_lines``.
        """
        column, rows = self.baseline.get_column(keys.CODE + path), self.baseline.rows
        candidate_lines = lines | function_lines
        candidates = [index for index, executed in column.items() if executed & candidate_lines]
        direct = [index for index in candidates if column[index] & lines]
        self.mark_rows(direct, reason)
        if len(candidates) > len(direct):
            matches_by_function = self.level in ("function", "file")
            indirect = [
                index
                for index in candidates
                if not column[index] & lines
                and rows[index].kind in ("test", "scope")
                and (matches_by_function or rows[index].is_nondeterministic)
            ]
            self.mark_rows(indirect, make_same_function_reason(path, reason))
        return direct

    def mark_key_users(self, key: str, reason: Reason) -> list[RowIndex]:
        """Mark and return the rows that depend on ``key``."""
        row_indexes = list(self.baseline.get_column(key))
        self.mark_rows(row_indexes, reason)
        return row_indexes

    def mark_rows(self, row_indexes: Iterable[RowIndex], reason: Reason) -> None:
        """Add ``reason`` to each of the rows at ``row_indexes``."""
        for index in row_indexes:
            reasons = self.reasons.get(index)
            if reasons is None:
                self.reasons[index] = [reason]
                row = self.baseline.rows[index]
                if row.kind == "scope":
                    text = f"used by {row.label or row.name}"
                    self.mark_key_users(
                        keys.SCOPE + row.name, Reason(Rule.SCOPE, text, cause=reason)
                    )
            elif len(reasons) < MAX_REASONS_PER_ROW and reasons[-1] is not reason:
                reasons.append(reason)

    def mark_all_tests(self, reason: Reason) -> None:
        """Mark every test and collection record, unless that has been done."""
        if not self.all_tests_reason:
            self.all_tests_reason = reason
            rows = enumerate(self.baseline.rows)
            self.mark_rows([i for i, row in rows if row.kind in ("test", "listing")], reason)
