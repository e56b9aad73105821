"""Run one suite in the copy of the project, with selection or without."""

import shlex
import shutil
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from shortlist.config.plan_options import PlanOptions
from shortlist.config.run_options import RunOptions
from shortlist.model.errors import ShortlistError
from shortlist.model.lines import Lines
from shortlist.replay.in_process_runner import find_in_process_runner
from shortlist.replay.process import EventHandler, describe_exit, run_worker
from shortlist.replay.project_copy import ReplayCopy
from shortlist.replay.run_filter import RunFilter
from shortlist.runners.discovery import get_default_kind
from shortlist.system.processes import ProcessResult

# The test id that fails when the runner exits before it has listed the tests.
SESSION_ID = "(the run itself)"
# A timeout is this many times the previous duration, plus a margin.
TIMEOUT_MULTIPLIER = 10
# A reference run restarts after each test that hangs or crashes the runner. From these attempts
# on, counted from 0, a restart runs fewer of the selected tests.
FIRST_ATTEMPT_WITH_OPTIONAL_TESTS = 1  # Only those that could be an order's first failure.
FIRST_ATTEMPT_WITHOUT_QUEUES = 2  # None of them.
MAX_ATTEMPTS = 5


@dataclass
class MeasuredRun:
    """The outcomes and durations of one run, which may have taken several processes."""

    listed_tests: list[str] = field(default_factory=list)
    durations: dict[str, float] = field(default_factory=dict)  # Of the tests that ran.
    failures: set[str] = field(default_factory=set)  # Includes ``collection_errors``.
    collection_errors: set[str] = field(default_factory=set)  # Files, or SESSION_ID.
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    startup_seconds: float = 0.0  # Until the tests were listed.
    is_complete: bool = True
    exit_description: str = ""

    @property
    def included_tests(self) -> set[str]:
        """The listed tests, and whatever failed to be collected."""
        return {*self.listed_tests, *self.failures}

    @property
    def overhead_seconds(self) -> float:
        return max(self.seconds - sum(self.durations.values()), self.startup_seconds)

    def add_collection_error(self, file_id: str) -> None:
        self.collection_errors.add(file_id)
        self.failures.add(file_id)


@dataclass
class MeasuredPlan:
    """The selection for one change, and the plans that other options give."""

    selected_tests: list[str] = field(default_factory=lambda: [SESSION_ID])
    seconds: float = 0.0
    selected_by_file: list[str] | None = None
    # For each order: the whole plan, then one plan for each of TOP_METRICS.
    queues_by_order: dict[str, list[list[str]]] = field(default_factory=dict)
    internal_error: str | None = None

    def list_queues(self) -> list[list[str]]:
        """Return every queue. The selection is one, since the change may have added tests."""
        order_queues = (queue for queues in self.queues_by_order.values() for queue in queues)
        return [self.selected_tests, *order_queues]


class RecordedCoverage(NamedTuple):
    executed_lines: dict[str, Lines]
    read_files: set[str]
    test_files: set[str]


class SuiteDriver:
    """Runs the suite ``name`` in worker processes, with a store of its own."""

    def __init__(
        self,
        copy: ReplayCopy,
        name: str,
        options: PlanOptions,
        run_options: RunOptions,
        timeout_margin_seconds: float,
    ) -> None:
        self.name = name
        # The latest reference run without a mutant. It determines timeouts and estimates.
        self.baseline_run = MeasuredRun()
        self._copy = copy
        self._table = copy.project.suites.get(name, {"kind": get_default_kind()})
        self._runner = find_in_process_runner(self._table)
        suite_index = list(copy.project.suites or [name]).index(name)
        # Inside the copy, because a store elsewhere receives no uncommitted source text.
        self._store = copy.project.create_state_directory() / f"replay-store-{suite_index}"
        self._store_snapshot = copy.temporary_directory / self._store.name
        self._options = replace(options, store=str(self._store))
        arguments = [copy.relocate_paths(argument) for argument in run_options.arguments]
        self._run_options = replace(run_options, arguments=arguments)
        if self._runner and not self._runner.get_configured_arguments(self._table):
            self._directory = copy.working_directory
        else:
            self._directory = copy.root
        self._timeout_margin_seconds = timeout_margin_seconds

    @property
    def has_in_process_runner(self) -> bool:
        return self._runner is not None

    def get_build_command(self) -> str | None:
        """Return the shell command that rebuilds the suite, or None if it needs no build."""
        build_directory = self._table.get("build-dir")
        if "build" in self._table or not build_directory:
            return self._table.get("build")
        if (self._copy.root / build_directory / "CMakeCache.txt").exists():
            return f"cmake --build {shlex.quote(build_directory)}"
        raise ShortlistError(
            f"suite {self.name!r} has no build command, and a replay must rebuild each change: "
            'set build = "..."'
        )

    def run_selected_tests(self) -> MeasuredRun:
        """Select, run and record, as a user would."""
        run = MeasuredRun()
        self._run_attempt(run, self._build_run_job(RunFilter(), use_selection=True))
        return run

    def run_reference(
        self,
        test_filter: RunFilter | None = None,
        selected_tests: Collection[str] = (),
        queues: Sequence[Sequence[str]] = (),
    ) -> MeasuredRun:
        """Run the tests that ``test_filter`` accepts, by default all, without selection.

        If several tests hang, ``selected_tests`` may be skipped, but no others. Those that could
        be the first failure in one of ``queues`` are skipped last.
        """
        run, test_filter = MeasuredRun(), test_filter or RunFilter()
        for attempt in range(MAX_ATTEMPTS):
            if self._run_attempt(run, self._build_run_job(test_filter, use_selection=False)):
                break
            test_filter = replace(
                test_filter,
                excluded_tests=[*test_filter.excluded_tests, *run.durations],
                failed_tests=sorted(run.failures),
            )
            if attempt >= FIRST_ATTEMPT_WITH_OPTIONAL_TESTS:
                test_filter = replace(
                    test_filter,
                    optional_tests=sorted(selected_tests),
                    queues=queues if attempt < FIRST_ATTEMPT_WITHOUT_QUEUES else (),
                )
                run.is_complete = False
        return run

    def build_plans(self, test_ids: Sequence[str], orders: Sequence[str]) -> MeasuredPlan:
        """Return the selection, and the plans for ``test_ids`` under each of ``orders``."""
        plan, start_time = MeasuredPlan(), time.monotonic()

        def handle_event(event: list[Any]) -> None:
            match event:
                case ["selected", selected_tests, end_time]:
                    plan.selected_tests, plan.seconds = selected_tests, end_time - start_time
                case ["selected_by_file", selected_tests]:
                    plan.selected_by_file = selected_tests
                case ["order", order, queues]:
                    plan.queues_by_order[order] = queues

        job = self._build_suite_job("plan", read_only=True) | {"tests": test_ids, "orders": orders}
        result = self._run_job(job, handle_event, self._get_idle_timeout())
        # Status 2 without a plan is invalid input, as when a mutant breaks the tests' set-up.
        is_rejected = result.status == 2 and not plan.seconds
        if result.status != 0 and not is_rejected:
            plan.internal_error = describe_exit(result)
        return plan

    def read_coverage(self) -> RecordedCoverage:
        """Return what the suite's records say that its tests use."""
        events: list[list[Any]] = []
        job = self._build_suite_job("coverage", read_only=True)
        result = self._run_job(job, events.append, None)
        if not events:
            raise ShortlistError(
                f"cannot read the records of suite {self.name!r}: {describe_exit(result)}"
            )
        _, hex_lines, read_files, test_files = events[0]
        executed_lines = {path: int(digits, 16) for path, digits in hex_lines.items()}
        return RecordedCoverage(executed_lines, set(read_files), set(test_files))

    def save_store_snapshot(self) -> None:
        self._store.mkdir(exist_ok=True)
        shutil.copytree(self._store, self._store_snapshot)

    def restore_store_snapshot(self) -> None:
        """Restore the store, so that earlier mutants influence neither selection nor order."""
        shutil.rmtree(self._store)
        shutil.copytree(self._store_snapshot, self._store)

    def _run_attempt(self, run: MeasuredRun, job: dict[str, Any]) -> bool:
        """Run ``job`` in one process, and add its results to ``run``.

        Return False if the process ended during a test, which then counts as failed.
        """
        start_time = time.monotonic()
        current_test: str | None = None
        has_listed_tests = False
        idle_timeout = self._get_idle_timeout()

        def handle_event(event: list[Any]) -> float | None:
            nonlocal current_test, has_listed_tests
            match event:
                case ["listed", test_ids]:
                    has_listed_tests = True
                    run.listed_tests = test_ids
                    run.startup_seconds = run.startup_seconds or time.monotonic() - start_time
                case ["started", test_id]:
                    current_test = test_id
                    return self._get_test_timeout([test_id])
                case ["finished", test_id, has_failed, seconds]:
                    current_test = None
                    run.durations[test_id] = seconds
                    if has_failed:
                        run.failures.add(test_id)
                case ["collection_error", file_id]:
                    run.add_collection_error(file_id or SESSION_ID)
                case ["imported_from_original", module_name, path]:
                    raise ShortlistError(
                        f"the tests import {module_name} from {path}, outside the replay's copy "
                        "of the project: remove the absolute path from the settings or code that "
                        "put it on the import path"
                    )
            return idle_timeout

        timeout = idle_timeout if self._runner else self._get_suite_timeout()
        result = self._run_job(job, handle_event, timeout)
        run.seconds += result.seconds
        run.cpu_seconds += result.cpu_seconds
        run.exit_description = describe_exit(result)
        if current_test is not None:
            run.failures.add(current_test)
            run.durations[current_test] = 0.0
        elif not has_listed_tests:
            run.add_collection_error(SESSION_ID)
        return current_test is None

    def _run_job(
        self, job: dict[str, Any], handle_event: EventHandler, timeout: float | None
    ) -> ProcessResult:
        return run_worker(self._copy, self._directory, job, handle_event, timeout)

    def _build_run_job(self, test_filter: RunFilter, use_selection: bool) -> dict[str, Any]:
        if self._runner is None:
            if use_selection:
                return self._build_suite_job("run_suite")
            # An empty store selects every test.
            return self._build_suite_job("run_suite", store=f"{self._store}.empty", read_only=True)
        arguments = []
        if use_selection:
            suite_name = self.name if self._copy.project.suites else None
            arguments += self._runner.build_selection_arguments(self._options, suite_name)
        arguments += self._runner.get_configured_arguments(self._table)
        return {
            "task": "run_in_process",
            "runner": self._runner.__name__,
            "arguments": [*arguments, *self._run_options.arguments],
            "filter": asdict(test_filter),
            "original_root": str(self._copy.original_root),
        }

    def _build_suite_job(self, task: str, **option_overrides: Any) -> dict[str, Any]:
        timeout = None if self._runner else self._get_test_timeout(self.baseline_run.durations)
        return {
            "task": task,
            "suite": self.name,
            "options": asdict(self._options) | option_overrides,
            "run_options": asdict(replace(self._run_options, timeout=timeout)),
        }

    def _get_test_timeout(self, test_ids: Collection[str]) -> float | None:
        """Return a timeout that is long enough for any one of ``test_ids``."""
        baseline = self.baseline_run
        durations = (baseline.durations.get(test_id, baseline.seconds) for test_id in test_ids)
        return self._run_options.timeout or self._compute_timeout(max(durations, default=0.0))

    def _get_idle_timeout(self) -> float | None:
        """Return the timeout for collecting, planning and saving."""
        return self._compute_timeout(self.baseline_run.overhead_seconds, margin_count=3)

    def _get_suite_timeout(self) -> float | None:
        return self._compute_timeout(self.baseline_run.seconds, margin_count=10)

    def _compute_timeout(self, baseline_seconds: float, margin_count: int = 1) -> float | None:
        """Return the timeout for a step that took ``baseline_seconds``, or None before any run."""
        if not self.baseline_run.seconds:
            return None
        return TIMEOUT_MULTIPLIER * baseline_seconds + margin_count * self._timeout_margin_seconds
