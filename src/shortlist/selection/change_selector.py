"""Find and score the tests of one suite that a change affects."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from shortlist.config.plan_options import PlanOptions, get_match_level
from shortlist.diff_coverage.changes import get_touched_lines
from shortlist.diff_coverage.coverage_index import RecordedFunction
from shortlist.impact.baseline_comparison import evaluate_impact, merge_baselines
from shortlist.impact.compare import compute_impact
from shortlist.model import keys
from shortlist.model.baseline import Baseline
from shortlist.model.errors import StoreError
from shortlist.model.plan import ALWAYS, FAILED, NEW, Reason, SelectedTest
from shortlist.model.record import Row
from shortlist.model.rule import Rule
from shortlist.planning.order import score_tests
from shortlist.selection.baselines import StoredBaselines
from shortlist.selection.change_view import ChangeView
from shortlist.workspace.change import Change
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.diff_coverage.call_graph import CallGraph, FunctionNode

type ReasonsByTest = dict[str, tuple[Reason, ...]]

ALL_LINES = -1
# These select a test whichever change is named.
UNCONDITIONAL_RULES = (Rule.FAILED, Rule.ALWAYS, Rule.NEW, Rule.PARTIAL)


class ChangeSelector:
    def __init__(
        self,
        baselines: StoredBaselines,
        tree: WorkingTree,
        change: Change | None,
        options: PlanOptions,
    ) -> None:
        self._baselines = baselines
        self._change = change
        self._options = options
        self._comparison = baselines.compare_with(tree, options)
        self._view = ChangeView(baselines, self._comparison, tree, change)
        self.diagnostics = [*self._view.diagnostics, *self._comparison.impact.diagnostics]

    def select_tests(self) -> tuple[dict[str, SelectedTest], dict[str, Row]]:
        """Return the affected tests with their scores, and the collection records still valid."""
        view, comparison = self._view, self._comparison
        if self._change:
            reasons, collection_records = self._apply_change(self._change)
        else:
            reasons, collection_records = (
                dict(comparison.stale_reasons),
                comparison.collection_records,
            )
        callers = self._add_callers(reasons) if self._options.callers else []

        def iter_functions() -> Iterator[RecordedFunction]:
            changed = [
                function
                for file in view.files
                for function in view.coverage_index.find_changed_functions(file)
            ]
            yield from dict.fromkeys([*changed, *callers])

        selected_tests = score_tests(
            reasons,
            view.coverage_index,
            iter_functions(),
            view.iter_edit_sites(),
            self._baselines.history,
            self._options,
        )
        return selected_tests, collection_records

    def _apply_change(self, change: Change) -> tuple[ReasonsByTest, dict[str, Row]]:
        """Return the tests that were stale before ``change`` or that it affects."""
        current = self._comparison
        base = self._baselines.compare_with(change.before, self._options, change.commit)
        if base.store_error and not current.store_error:
            raise StoreError(base.store_error)
        baseline = _add_texts_from_base(merge_baselines(base), change)
        impact = compute_impact(baseline, change.after, get_match_level(self._options))
        self.diagnostics += impact.diagnostics
        reasons: ReasonsByTest = {}
        for index, row_reasons in impact.reasons.items():
            row = baseline.rows[index]
            if row.kind == "test" and row.name in current.tests:
                reasons[row.name] = tuple(row_reasons)
        self._add_tests_of_absent_files(reasons)

        invalid_at_base = Reason(Rule.BASE, f"has no valid record on {change.base_description}")
        # One object per distinct reason, since tens of thousands of tests may share it.
        wrapped_reasons = {reason: reason for reason in (FAILED, ALWAYS, NEW)}
        stale_at_base = (current.tests.keys() - base.tests.keys()) | base.stale_reasons.keys()
        for test in stale_at_base | current.stale_reasons.keys():
            current_reasons = current.stale_reasons.get(test, ())
            unconditional = tuple(r for r in current_reasons if r.rule in UNCONDITIONAL_RULES)
            if test in current.tests and test in stale_at_base and test not in reasons:
                wrapped = (
                    wrapped_reasons.setdefault(reason, invalid_at_base._replace(cause=reason))
                    for reason in current_reasons
                    if reason not in unconditional
                )
                reasons[test] = (*wrapped, *unconditional) or (invalid_at_base,)
            elif unconditional:
                reasons[test] = reasons.get(test, ()) + unconditional

        valid_after = evaluate_impact(impact, ()).collection_records
        collection_records = {
            name: row
            for name, row in current.collection_records.items()
            if name in valid_after and name in base.collection_records
        }
        return dict(sorted(reasons.items())), collection_records

    def _add_tests_of_absent_files(self, reasons: ReasonsByTest) -> None:
        """Add to ``reasons`` the tests that entered the patched spans of files that are absent."""
        index = self._view.coverage_index
        for file in self._view.absent_files:
            impacted = []
            for _, function in index.find_changed_functions(file):
                name, line = function.name, function.first_line
                reason = Reason(Rule.FUNCTION, f"{name} changed", file.path, line, name)
                impacted.append((function.lines, reason))
            if (
                file.is_changed_outside_functions
                or not file.blocks
                or self._options.level == "file"
            ):
                text = "changed outside the functions that the records know"
                impacted.append((ALL_LINES, Reason(Rule.FILE, text, file.path)))
            edited_lines = get_touched_lines(file.blocks) or ALL_LINES
            for lines, direct in impacted:
                text = f"the test runs another part of that {direct.rule}"
                indirect = Reason(direct.rule, text, file.path, cause=direct)
                for test, executed in (
                    index.get_changed_file(file).find_tests_running(lines).items()
                ):
                    reason = direct if executed & edited_lines else indirect
                    reasons[test] = (*reasons.get(test, ()), reason)

    def _add_callers(self, reasons: ReasonsByTest) -> list[RecordedFunction]:
        """Add to ``reasons`` the tests that enter callers of the changes. Return the callers."""
        view, changed_functions = self._view, []
        for file in view.files:
            for function in file.functions:
                if span := function.new or function.old:
                    text = f"{function.name} was {function.status}"
                    reason = Reason(Rule.FUNCTION, text, file.path, span.first_line, function.name)
                    changed_functions.append((FunctionNode(file.path, function.name), reason))
        if view.absent_files:
            self.diagnostics.append(
                f"--callers needs the source, and the project has no {view.absent_files[0].path}"
            )
        graph = CallGraph(view.coverage_index, view.tree_after.read_file, view.files)
        callers = []
        for functions, reason in graph.find_callers(changed_functions, self._options.callers):
            callers += functions
            tests = {t for f in functions for t in view.coverage_index.find_entering_tests(f)}
            for test in tests:
                reasons[test] = (*reasons.get(test, ()), reason)
        return callers


def _add_texts_from_base(baseline: Baseline, change: Change) -> Baseline:
    """Return ``baseline`` with the texts of ``change.before``, which the store may lack."""
    paths_by_digest = {baseline.digests.get(keys.CODE + path): path for path in change.paths}

    def fetch_texts(digests: Collection[str]) -> dict[str, bytes]:
        texts = {}
        for digest in paths_by_digest.keys() & digests:
            text = change.before.read_file(paths_by_digest[digest])
            if text is not None and keys.hash_bytes(text) == digest:
                texts[digest] = text
        return texts | baseline.fetch_texts(set(digests) - texts.keys())

    return replace(baseline, fetch_texts=fetch_texts)
