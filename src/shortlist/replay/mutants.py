"""Apply mutants one at a time, and check that selection includes the tests that they break."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from shortlist.config.options import ORDERS
from shortlist.config.project import Project
from shortlist.model.errors import ShortlistError
from shortlist.model.mutant import Mutant
from shortlist.replay.comparator import ReplayOptions, RunComparator, add_durations, classify_change
from shortlist.replay.project_copy import enter_replay_copy
from shortlist.replay.results import (
    BUILD_FAILURE,
    NO_TEST_FAILURE,
    TOP_METRICS,
    OrderResult,
    ReplayResult,
    Trial,
)
from shortlist.replay.run_filter import RunFilter
from shortlist.replay.sampling import sample_mutants
from shortlist.replay.suite_driver import SESSION_ID, MeasuredPlan, MeasuredRun, SuiteDriver
from shortlist.system.diagnostics import logger

ATTEMPTS_PER_MUTANT = 10
EXTRA_ATTEMPTS = 30
TIMEOUT_MARGIN_SECONDS = 3.0


@dataclass(frozen=True)
class MutationOptions:
    count: int = 20  # Of mutants that break a test.
    seed: int = 0
    globs: Sequence[str] = ()
    kinds: Sequence[str] = ()
    orders: Sequence[str] = ORDERS


def replay_mutants(
    project: Project,
    mutation_options: MutationOptions,
    options: ReplayOptions,
    result: ReplayResult,
) -> None:
    """Measure the mutants of ``project`` that ``mutation_options`` describe.

    Each is added to ``result`` at once, so that an interrupted replay keeps its results.
    """
    count = mutation_options.count
    with enter_replay_copy(project) as copy:
        comparator = RunComparator(copy, options, TIMEOUT_MARGIN_SECONDS)
        baseline_failures = comparator.record_baseline("the project")
        if failure_count := sum(map(len, baseline_failures.values())):
            result.notes.append(f"{failure_count} tests fail without a mutant, and are excluded")
        copy.save_snapshot()
        for driver in comparator.drivers:
            driver.save_store_snapshot()
        coverages = [driver.read_coverage() for driver in comparator.drivers]
        mutants = sample_mutants(
            copy, coverages, mutation_options.seed, mutation_options.globs, mutation_options.kinds
        )
        for mutant in islice(mutants, ATTEMPTS_PER_MUTANT * count + EXTRA_ATTEMPTS):
            trial = _create_trial(mutant, mutation_options.orders)
            copy.write_file(mutant.path, mutant.new_content)
            build_error = comparator.build_suites()
            if not build_error:
                for driver in comparator.drivers:
                    measurement = _SuiteMeasurement(driver, trial, baseline_failures[driver.name])
                    if not (options.is_quick and measurement.try_estimate()):
                        measurement.measure_runs(comparator, result.notes)
            copy.restore_snapshot()
            if trial.missed:
                _discard_unrelated_misses(comparator, trial, baseline_failures)
                copy.restore_snapshot()
            label = f"{trial.id}, {trial.title}"
            if trial.failing:
                result.trials.append(trial)
                logger.info(f"[{len(result.trials)}/{count}] {label}: {trial.format_outcome()}")
            else:
                cause = BUILD_FAILURE if build_error else NO_TEST_FAILURE
                result.discarded[cause] += 1
                logger.info(f"{label}: {cause}")
            if len(result.trials) == count:
                return
    attempt_count = len(result.trials) + result.discarded.total()
    if not attempt_count:
        raise ShortlistError(
            "there is nothing to mutate: check --path and --kind, which must match the code"
        )
    result.notes.append(f"only {len(result.trials)} of {attempt_count} mutants broke a test")


def _create_trial(mutant: Mutant, orders: Sequence[str]) -> Trial:
    return Trial(
        id=mutant.location,
        title=mutant.format_title(),
        kind=classify_change([mutant.path]),
        paths=[mutant.path],
        edit=mutant.format_diff(),
        fault=mutant.kind,
        orders={order: OrderResult() for order in orders},
    )


class _SuiteMeasurement:
    """Plans one suite for the applied mutant, and adds its figures to ``trial``."""

    def __init__(self, driver: SuiteDriver, trial: Trial, baseline_failures: set[str]) -> None:
        self._driver = driver
        self._trial = trial
        self._baseline_failures = baseline_failures
        listed_tests = driver.baseline_run.listed_tests
        self._test_ids = [test_id for test_id in listed_tests if test_id not in baseline_failures]

    def measure_runs(self, comparator: RunComparator, notes: list[str]) -> None:
        """Compare a real selected run with a real reference run. Errors are added to ``notes``."""
        driver, trial, plan = self._driver, self._trial, self._build_plans()
        if plan.internal_error:
            notes.append(f"planning failed for {trial.id} ({trial.title}): {plan.internal_error}")
        selected_run = driver.run_selected_tests()
        selected_tests = selected_run.included_tests
        driver.restore_store_snapshot()
        reference_run = driver.run_reference(None, selected_tests, plan.list_queues())
        add_durations(trial, selected_run, reference_run)
        new_failures = reference_run.failures - self._baseline_failures
        comparator.add_failures(trial, driver, new_failures, selected_tests)
        self._add_selection_counts(plan, selected_tests)
        self._add_order_results(plan, reference_run, selected_tests, selected_run.startup_seconds)

    def try_estimate(self) -> bool:
        """Run the unselected tests, and the selected ones up to the first failure.

        Return False, and add nothing to the trial, if planning fails or a failure may be missed.
        """
        driver, trial, plan = self._driver, self._trial, self._build_plans()
        if plan.internal_error:
            return False
        selected_tests, queues = set(plan.selected_tests), plan.list_queues()
        test_filter = RunFilter(sorted(self._baseline_failures), plan.selected_tests, queues)
        reference_run = driver.run_reference(test_filter, selected_tests, queues)
        new_failures = reference_run.failures - self._baseline_failures
        if not new_failures <= selected_tests:
            return False
        baseline_run, startup_seconds = driver.baseline_run, plan.seconds
        if driver.has_in_process_runner and selected_tests:
            startup_seconds += baseline_run.startup_seconds
        test_seconds = sum(baseline_run.durations.get(test_id, 0.0) for test_id in selected_tests)
        trial.seconds += startup_seconds + test_seconds
        trial.full_seconds += baseline_run.seconds
        trial.failing += len(new_failures)
        trial.estimated, trial.complete = True, False
        self._add_selection_counts(plan, selected_tests)
        self._add_order_results(plan, reference_run, selected_tests, startup_seconds)
        return True

    def _build_plans(self) -> MeasuredPlan:
        return self._driver.build_plans(self._test_ids, list(self._trial.orders))

    def _add_selection_counts(self, plan: MeasuredPlan, selected_tests: set[str]) -> None:
        all_tests = set(self._test_ids)
        # A run that fails before it lists any test has skipped none through selection.
        if SESSION_ID in selected_tests:
            counted_tests = all_tests
        else:
            counted_tests = selected_tests - self._baseline_failures
        by_file_count = len(counted_tests.union(plan.selected_by_file or ()))
        self._trial.total += len(all_tests)
        self._trial.selected += min(len(counted_tests), len(all_tests))
        self._trial.add_selected_by_file(min(by_file_count, len(all_tests)))

    def _add_order_results(
        self,
        plan: MeasuredPlan,
        reference_run: MeasuredRun,
        selected_tests: set[str],
        startup_seconds: float,
    ) -> None:
        """Record how early each order reaches a failure. Of several suites, the earliest counts."""
        durations = self._driver.baseline_run.durations
        new_failures = reference_run.failures - self._baseline_failures
        # A file that cannot be collected fails before any test runs.
        fails_at_startup = bool(reference_run.collection_errors & new_failures & selected_tests)
        for order, result in self._trial.orders.items():
            queue, *top_queues = plan.queues_by_order.get(order, [[]] * (1 + len(TOP_METRICS)))
            if fails_at_startup:
                result.record_first_failure(1, startup_seconds)
            for position, test_id in enumerate(queue, 1):
                if test_id in new_failures:
                    test_seconds = sum(durations[preceding] for preceding in queue[:position])
                    result.record_first_failure(position, startup_seconds + test_seconds)
                    break
            for metric, top_queue in zip(TOP_METRICS, top_queues, strict=True):
                if fails_at_startup or not new_failures.isdisjoint(top_queue):
                    setattr(result, metric, True)


def _discard_unrelated_misses(
    comparator: RunComparator, trial: Trial, baseline_failures: dict[str, set[str]]
) -> None:
    """Reclassify as flaky the misses of ``trial`` that still fail without the mutant.

    Whatever fails now is added to ``baseline_failures``, and so excluded from later trials.
    """
    if build_error := comparator.build_suites():
        raise ShortlistError(
            f"the build fails after the mutant at {trial.id} was reverted: {build_error}"
        )
    for driver in comparator.drivers:
        failures = driver.run_reference().failures
        baseline_failures[driver.name] |= failures - {SESSION_ID}
        for test_id in comparator.qualify_test_ids(driver, failures):
            if test_id in trial.missed:
                trial.missed.remove(test_id)
                trial.flaky.append(test_id)
                trial.failing -= 1
