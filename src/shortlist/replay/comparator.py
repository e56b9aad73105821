"""The steps that both replays share: build a change, run it twice, and compare the runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from shortlist.config.plan_options import PlanOptions
from shortlist.config.run_options import RunOptions
from shortlist.impact.language import is_source_code
from shortlist.model.errors import ShortlistError
from shortlist.replay.process import describe_exit, run_shell_command
from shortlist.replay.project_copy import ReplayCopy
from shortlist.replay.results import Trial
from shortlist.replay.suite_driver import SESSION_ID, TIMEOUT_MULTIPLIER, MeasuredRun, SuiteDriver
from shortlist.runners.discovery import get_default_kind
from shortlist.system.diagnostics import logger

BUILD_TIMEOUT_MARGIN_SECONDS = 600


@dataclass(frozen=True)
class ReplayOptions:
    """The options that both replays take."""

    plan_options: PlanOptions = field(default_factory=PlanOptions)
    run_options: RunOptions = field(default_factory=RunOptions)
    suite_names: Sequence[str] = ()
    is_quick: bool = False
    prepare_command: str | None = None  # A shell command to run once in the copy.


class RunComparator:
    """Compares the selected run of each suite with its reference run, which has every test."""

    def __init__(
        self, copy: ReplayCopy, options: ReplayOptions, timeout_margin_seconds: float
    ) -> None:
        self._copy = copy
        self._prepare_command = options.prepare_command
        self._build_timeout: float | None = None
        names = options.suite_names or list(copy.project.suites) or [get_default_kind()]
        self.drivers = [
            SuiteDriver(
                copy, name, options.plan_options, options.run_options, timeout_margin_seconds
            )
            for name in dict.fromkeys(names)
        ]

    def record_baseline(self, revision_label: str) -> dict[str, set[str]]:
        """Prepare and build the copy, and run every test without and then with recording.

        Return the failures by suite name. ``revision_label`` names the copy's state in messages.
        """
        if self._prepare_command:
            result = run_shell_command(self._copy, self._prepare_command, None)
            if result.status != 0:
                raise ShortlistError(
                    f"--prepare failed in the copy of the project: {describe_exit(result)}"
                )
        if build_error := self.build_suites():
            raise ShortlistError(
                f"the build fails in a copy of {revision_label}: {build_error}; "
                "--prepare can configure the copy"
            )
        failures = {}
        for driver in self.drivers:
            logger.info(f"running and recording all of {driver.name} at {revision_label}")
            reference_run = driver.run_reference()
            passed_tests = reference_run.durations.keys() - reference_run.failures
            if SESSION_ID in reference_run.failures or not passed_tests:
                raise ShortlistError(
                    f"no test of suite {driver.name!r} passes in a copy of {revision_label}, so "
                    "there is nothing to measure: check its arguments and requirements "
                    f"({reference_run.exit_description})"
                )
            recorded_run = driver.run_selected_tests()
            if SESSION_ID in recorded_run.failures:
                raise ShortlistError(
                    f"cannot record suite {driver.name!r} at {revision_label}: "
                    f"{recorded_run.exit_description}"
                )
            driver.baseline_run = reference_run
            failures[driver.name] = reference_run.failures | recorded_run.failures
        return failures

    def build_suites(self) -> str | None:
        """Run the build commands, and return the error message if one fails.

        Builds are not timed, because both runs need the same one.
        """
        commands = dict.fromkeys(driver.get_build_command() for driver in self.drivers)
        for command in filter(None, commands):
            result = run_shell_command(self._copy, command, self._build_timeout)
            if result.status != 0:
                return describe_exit(result)
            timeout = TIMEOUT_MULTIPLIER * result.seconds + BUILD_TIMEOUT_MARGIN_SECONDS
            self._build_timeout = max(self._build_timeout or 0.0, timeout)
        return None

    def qualify_test_ids(self, driver: SuiteDriver, test_ids: Iterable[str]) -> list[str]:
        """Return ``test_ids`` sorted, with the name of ``driver`` if there are several suites."""
        prefix = f"{driver.name}: " if len(self.drivers) > 1 else ""
        return [prefix + test_id for test_id in sorted(test_ids)]

    def add_failures(
        self, trial: Trial, driver: SuiteDriver, new_failures: set[str], selected_tests: set[str]
    ) -> None:
        """Add ``new_failures`` to ``trial``. Those outside ``selected_tests`` are misses.

        A miss must fail in a second reference run, or else it counts as flaky.
        """
        missed_tests = set() if SESSION_ID in selected_tests else new_failures - selected_tests
        flaky_tests = missed_tests - driver.run_reference().failures if missed_tests else set()
        trial.failing += len(new_failures - flaky_tests)
        trial.missed += self.qualify_test_ids(driver, missed_tests - flaky_tests)
        trial.flaky += self.qualify_test_ids(driver, flaky_tests)


def add_durations(trial: Trial, selected_run: MeasuredRun, reference_run: MeasuredRun) -> None:
    """Add the wall and CPU time of ``selected_run`` and ``reference_run`` to ``trial``."""
    trial.seconds += selected_run.seconds
    trial.full_seconds += reference_run.seconds
    trial.cpu_seconds = (trial.cpu_seconds or 0.0) + selected_run.cpu_seconds
    trial.full_cpu_seconds = (trial.full_cpu_seconds or 0.0) + reference_run.cpu_seconds
    trial.complete &= reference_run.is_complete


def classify_change(paths: Iterable[str]) -> str:
    """Return the member of CHANGE_KINDS that describes a change to ``paths``."""
    code_flags = {is_source_code(path) for path in paths}
    if len(code_flags) == 2:
        return "mixed"
    return "code" if any(code_flags) else "non-code"
