"""Select the known tests that a change affects."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from shortlist.config.plan_options import PlanOptions
from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model.errors import StoreError
from shortlist.model.order_dependency import OrderDependency
from shortlist.model.plan import NEW, Reason, SelectedTest
from shortlist.model.record import Row
from shortlist.model.rule import Rule
from shortlist.planning.plan_builder import SelectionResult
from shortlist.planning.shared_setup import find_shared_setups
from shortlist.selection.baselines import StoredBaselines
from shortlist.selection.change_selector import ChangeSelector
from shortlist.selection.concealed_ids import is_concealed
from shortlist.workspace.change import Change
from shortlist.workspace.tree import WorkingTree

REQUESTED = Reason(Rule.FAILED, "failed in the run that requested it")


@dataclass(frozen=True)
class Selection:
    result: SelectionResult  # All that a plan needs, as plain data.
    comparison: BaselineComparison  # The records against the checkout, which a save builds on.
    change: Change | None = None
    store_error: str | None = None
    shard_run_id: str = ""  # What the shards of one run have in common.
    order_dependencies: Mapping[str, OrderDependency] = field(default_factory=dict)


def select_tests(
    baselines: StoredBaselines, tree: WorkingTree, change: Change | None, options: PlanOptions
) -> Selection:
    """Select the tests that ``change`` affects; by default, the differences from ``baselines``.

    A store that fails selects every test. A patch that does not apply raises ``ShortlistError``.
    """
    comparison = baselines.compare_with(tree, options)
    store_error = comparison.store_error
    tests, selected_tests, collection_records, diagnostics = {}, {}, {}, []
    shared_setups = []
    if options.requested_tests is not None:
        tests, collection_records = comparison.tests, comparison.collection_records
        selected_tests = {
            test: SelectedTest(test, (REQUESTED,)) for test in options.requested_tests
        }
        # A concealed id does not say which file has to be collected for it.
        concealed_files = {row.path for test, row in tests.items() if is_concealed(test)}
        collection_records = _omit_keys(collection_records, concealed_files)
    else:
        try:
            selector = ChangeSelector(baselines, tree, change, options)
            selected_tests, collection_records = selector.select_tests()
            shared_setups = find_shared_setups(comparison)
            tests, diagnostics = comparison.tests, selector.diagnostics
        except StoreError as error:
            store_error = str(error)
    if change and change.patch and change.patch.is_applied:
        diagnostics.append(
            f"the checkout has {change.patch.source} applied already, "
            "so that is taken as the change"
        )
    order_dependencies = baselines.history.order_dependencies
    needed_files = {path for each in order_dependencies.values() for path in each.test_files}
    if needed_files and not selected_tests.keys().isdisjoint(order_dependencies):
        collection_records = _omit_keys(collection_records, needed_files)
    unrecorded_reason = Reason(Rule.STORE, store_error) if store_error else NEW
    result = SelectionResult(
        baselines.suite,
        options,
        tests,
        selected_tests,
        collection_records,
        unrecorded_reason,
        diagnostics,
        shared_setups=shared_setups,
    )
    return Selection(result, comparison, change, store_error, "", order_dependencies)


def _omit_keys(rows: Mapping[str, Row], names: Collection[str]) -> dict[str, Row]:
    return {name: row for name, row in rows.items() if name not in names}
