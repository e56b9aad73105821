"""Convert a report to records, on top of the existing ones."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from shortlist.coverage_io.formats.report import Report, add_coverage
from shortlist.coverage_io.importing.dependencies import UNMENTIONED_SCOPE
from shortlist.coverage_io.importing.freshness import FreshnessChecker
from shortlist.coverage_io.importing.results import NO_COVERAGE, assign_results
from shortlist.coverage_io.importing.shared_records import SharedRecordBuilder
from shortlist.coverage_io.language import find_test_file, list_report_supports
from shortlist.model import keys
from shortlist.model.baseline import Baseline
from shortlist.model.lines import Lines
from shortlist.model.record import Outcome, Record, Row
from shortlist.model.rule import Rule
from shortlist.runners.depends import list_declared_keys
from shortlist.system.formatting import format_count
from shortlist.workspace.tree import WorkingTree

STALE_COVERAGE = (
    "its code has changed since its coverage was recorded, and only its result was imported"
)
OUTDATED_REPORT = "changed after the test's report was written"


class ReportConverter:
    """New coverage extends a test's record while that is current, and otherwise replaces it."""

    def __init__(
        self,
        report: Report,
        baseline: Baseline,
        baseline_time_ns: int,
        tree: WorkingTree,
        freshness: FreshnessChecker,
    ) -> None:
        """Convert ``report``, which this consumes.

        ``baseline`` is at the content of ``tree``, and was last stored at ``baseline_time_ns``.
        """
        self._baseline_time_ns = baseline_time_ns
        self._report = report
        self._baseline = baseline
        self._tree = tree
        self._freshness = freshness
        self.incomplete_reasons: list[str] = []  # One for each reported pass that does not count.
        self._newer_scope_inputs: dict[tuple[str, int], str | None] = {}  # By name and report time.
        self._subprocess_test_ids = {
            test_id
            for support in list_report_supports()
            for test_id in support.find_tests_with_subprocesses(report, tree)
        }
        self._shared = SharedRecordBuilder(report, baseline, tree)
        self._results, self.superseded_ids = assign_results(report, baseline, tree)
        self.test_ids = list(dict.fromkeys([*report.coverage, *self._results]))

    def build_records(self, mentioned_paths: Collection[str]) -> list[Record]:
        """Return the records. ``mentioned_paths`` have lines in any report of this import."""
        records = list(self._shared.iter_source_records())
        scopes = list(self._shared.iter_scopes())
        scopes_by_test = defaultdict(list)
        for scope, dependent_ids in scopes:
            for test_id in dependent_ids:
                scopes_by_test[test_id].append(scope)
        test_indexes = self._baseline.test_indexes
        indexes = [test_indexes[test_id] for test_id in self.test_ids if test_id in test_indexes]
        earlier = {record.row.name: record for record in self._baseline.get_records(indexes)}
        for test_id in self.test_ids:
            test_scopes = scopes_by_test.get(test_id, ())
            if record := self._build_test_record(test_id, earlier.get(test_id), test_scopes):
                records.append(record)
        records += [scope for scope, _ in scopes]
        records += self._shared.iter_final_records(mentioned_paths)
        return records

    def _build_test_record(
        self, test_id: str, earlier: Record | None, scopes: Sequence[Record]
    ) -> Record | None:
        """Return the new record of ``test_id``, or None if the ``earlier`` one is to stay."""
        result = self._results.get(test_id)
        row = earlier.row if earlier else Row(test_id, path=find_test_file(test_id))
        index = self._baseline.test_indexes.get(test_id)
        is_current = index is not None and index not in self._baseline.stale_reasons
        dependencies = dict(earlier.dependencies) if earlier else {}
        if test_id in self._report.coverage:
            if not is_current or row.incomplete_reason not in ("", NO_COVERAGE):
                dependencies.clear()
            incomplete_reason = self._add_reported_dependencies(test_id, dependencies, scopes)
        elif not dependencies:
            incomplete_reason = NO_COVERAGE
        elif not is_current:
            incomplete_reason = STALE_COVERAGE
        else:
            is_partial = row.outcome in ("partial", "unrun")
            incomplete_reason = row.incomplete_reason or (NO_COVERAGE if is_partial else "")

        outcome: Outcome = result.outcome if result else "passed"
        has_new_failure = outcome == "failed"
        # Neither coverage nor a skip shows that a failure on the same content is fixed.
        if is_current and row.outcome == "failed" and not (result and result.outcome == "passed"):
            outcome = "failed"
        changed_variable = self._find_changed_variable(test_id)
        if newer_input := changed_variable or self._find_newer_input(test_id, dependencies, scopes):
            is_valid = index is not None and self._baseline.is_record_valid(index)
            if dependencies:
                incomplete_reason = f"{newer_input} {OUTDATED_REPORT}"
            if is_valid and not has_new_failure:
                return None
            if (changed_variable or row.outcome == "failed") and not has_new_failure:
                self.incomplete_reasons.append(incomplete_reason)
                return None
        if incomplete_reason and outcome != "failed":
            outcome = "partial"
            self.incomplete_reasons.append(incomplete_reason)
        seconds = self._report.seconds.get(test_id, row.seconds)
        if result and result.seconds:
            seconds = result.seconds
        row = row._replace(outcome=outcome, seconds=seconds, incomplete_reason=incomplete_reason)
        return Record(row, dependencies)

    def _add_reported_dependencies(
        self, test_id: str, dependencies: dict[str, Lines], scopes: Sequence[Record]
    ) -> str:
        """Extend ``dependencies`` for ``test_id``. Return why they are incomplete, or ""."""
        coverage = self._report.coverage.pop(test_id)  # Or large reports would be held twice.
        add_coverage(dependencies, self._shared.convert_coverage(coverage))
        other_keys = [
            *(keys.SCOPE + scope.row.name for scope in scopes),
            keys.SCOPE + UNMENTIONED_SCOPE,
            *self._shared.list_missed_span_keys(test_id),
            *list_declared_keys(test_id, self._tree.project.depends),
            keys.DEPENDS_SETTING,
        ]
        if test_id in self._subprocess_test_ids:
            other_keys.append(keys.TREE)
        dependencies.update(dict.fromkeys(other_keys, 0))
        has_lines = any(coverage.values()) or any(dependencies.values())
        return self._report.incomplete_reasons.get(test_id, "" if has_lines else NO_COVERAGE)

    def _find_changed_variable(self, test_id: str) -> str | None:
        """Return a variable of ``test_id`` that had another value when its report existed."""
        reason = self._baseline.stale_reasons.get(self._baseline.test_indexes.get(test_id, -1))
        if reason is None or reason.rule != Rule.ENVIRONMENT:
            return None
        time_ns = self._report.coverage_times_ns.get(test_id, 0)
        return f"the variable {reason.name}" if time_ns < self._baseline_time_ns else None

    def _find_newer_input(
        self, test_id: str, dependencies: Mapping[str, Lines], scopes: Sequence[Record]
    ) -> str | None:
        """Return an input of ``test_id`` that is newer than its coverage or its result, if any."""
        result = self._results.get(test_id)
        times_ns = (self._report.coverage_times_ns.get(test_id), result.time_ns if result else None)
        for time_ns in filter(None, times_ns):
            if newer_input := self._freshness.find_newer_input(time_ns, dependencies):
                return newer_input
            for row, scope_keys in scopes:
                if (row.name, time_ns) not in self._newer_scope_inputs:
                    newer_input = self._freshness.find_newer_input(time_ns, scope_keys)
                    self._newer_scope_inputs[row.name, time_ns] = newer_input
                if newer_input := self._newer_scope_inputs[row.name, time_ns]:
                    return newer_input
        return None


def describe_incomplete_tests(reasons: Collection[str]) -> list[str]:
    """Return one line for each distinct one of ``reasons``, and one for all outdated reports."""
    outdated = [reason for reason in reasons if reason.endswith(OUTDATED_REPORT)]
    counts = Counter(reason for reason in reasons if not reason.endswith(OUTDATED_REPORT))
    if outdated:
        hint = "run the tests again, or name the revision that ran with --at REV"
        counts[f"{min(outdated)}: {hint}"] = len(outdated)
    return [
        f"{format_count(count, 'test')} will stay selected: {reason}"
        for reason, count in counts.items()
    ]
