"""The steps of one run, for every kind of suite.

A suite that shortlist drives calls ``run_suite``. A plugin inside a test runner calls the same
steps from the runner's hooks.
"""

from typing import Protocol

from shortlist.config.plan_options import parse_shard, validate_options
from shortlist.model.errors import StoreError
from shortlist.model.plan import Plan
from shortlist.planning.plan_builder import SelectionResult, TestListing, build_plan
from shortlist.planning.prerequisites import add_prerequisites
from shortlist.selection.baselines import StoredBaselines
from shortlist.selection.concealed_ids import reveal_test_ids
from shortlist.selection.repository import RecordRepository
from shortlist.selection.selector import Selection, select_tests
from shortlist.system.diagnostics import logger
from shortlist.workspace.change import load_named_change
lazy from shortlist.planning.summary import format_summary
lazy from shortlist.selection.results import RecordedRun
lazy from shortlist.selection.sharding import add_sharding_snapshot

MAX_MISSES_SHOWN = 20


class PlanBuilder:
    """Holds only the plain data of a selection, so that it can be sent to a runner's workers."""

    def __init__(self, selection: Selection) -> None:
        self.selection_result = selection.result
        self._prerequisite_files = {
            test: dependency.test_files
            for test, dependency in selection.order_dependencies.items()
            if dependency.test_files
        }

    def build_plan(self, listing: TestListing, result: SelectionResult | None = None) -> Plan:
        """Return the plan for the tests in ``listing``, from ``result`` if that was amended."""
        result = reveal_test_ids(result or self.selection_result, listing.test_files)
        plan = build_plan(result, listing)
        if result.options.requested_tests is not None:
            return plan
        return add_prerequisites(plan, self._prerequisite_files, listing.test_files, result.tests)


class TestRunner(Protocol):
    def list_tests(self, selection: Selection) -> TestListing:
        """Return the tests that exist, in the suite's own order."""

    def run_tests(self, selection: Selection, plan: Plan) -> RecordedRun:
        """Run the tests in ``plan``, and return their records."""


def run_suite(runner: TestRunner, repository: RecordRepository) -> None:
    """Select, plan, run and save, and end with the summary line."""
    selection = load_selection(repository, repository.load_baselines())
    plan = PlanBuilder(selection).build_plan(runner.list_tests(selection))
    for message in plan.diagnostics:
        logger.info(message)
    results = runner.run_tests(selection, plan)
    for message in save_results(repository, selection, plan, results):
        logger.info(message)
    logger.info(format_summary(plan, len(results.map_tests_to_failure())))


def load_selection(repository: RecordRepository, baselines: StoredBaselines) -> Selection:
    """Return the selection from ``baselines`` for the tree and the options of ``repository``.

    Invalid options, revisions and patches raise ``ShortlistError``.
    """
    tree, options = repository.tree, repository.options
    validate_options(options)
    selection = select_tests(baselines, tree, load_named_change(tree, options), options)
    if options.shard and parse_shard(options.shard).shard_count > 1:
        selection = add_sharding_snapshot(selection, repository, baselines)
    repository.disconnect()
    return selection


def save_results(
    repository: RecordRepository, selection: Selection, plan: Plan, results: RecordedRun
) -> list[str]:
    """Store ``results``, and return the diagnostics that precede the summary line."""
    try:
        summary = repository.save_run(selection, plan, results)
    except StoreError as error:
        return [f"nothing was recorded: {error}"]
    if not repository.options.all:
        return []
    missed_count, failed_count = len(summary.missed), len(summary.failed)
    return [
        *(f"selection would have skipped {test}" for test in summary.missed[:MAX_MISSES_SHOWN]),
        f"selection would have skipped {missed_count} of {failed_count} failures",
    ]
