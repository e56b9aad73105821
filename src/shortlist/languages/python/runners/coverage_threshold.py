"""Apply pytest-cov's ``--cov-fail-under`` to the whole suite when only part of it has run.

The total is first bounded from the records. If the bounds do not decide the check, the whole suite
runs in a subprocess. pytest-cov's reports still describe only the tests that ran in this session.
"""

import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.languages.python.recording.path_classifier import PathClassifier
from shortlist.languages.python.runners.collection import CollectionResult
from shortlist.languages.python.runners.invocation import PytestLauncher
from shortlist.model.plan import Plan
from shortlist.system.diagnostics import is_debugging, logger
from shortlist.system.formatting import format_count
from shortlist.workspace.tree import WorkingTree

COVERAGE_PLUGIN_NAME = "_cov"


class ThresholdCheck(NamedTuple):
    has_failed: bool
    message: str


class CoverageThreshold:
    """Call ``take_over_check``, ``estimate_total`` and ``check_total``, in that order."""

    def __init__(
        self,
        config: pytest.Config,
        tree: WorkingTree,
        classifier: PathClassifier,
        launcher: PytestLauncher,
    ) -> None:
        self._config = config
        self._tree = tree
        self._classifier = classifier
        self._launcher = launcher
        self._required_percent = 0.0  # Zero while the check is pytest-cov's.
        self._bounds = (0.0, 100.0)

    def is_enabled(self) -> bool:
        """Return True if pytest-cov is going to check a threshold in this process."""
        plugin = self._get_plugin()
        if not (plugin and plugin.cov_controller) or hasattr(self._config, "workerinput"):
            return False
        return bool(plugin.options.cov_fail_under) and not self._config.option.collectonly

    def take_over_check(self, plan: Plan | None) -> None:
        """Disable pytest-cov's check if ``plan`` leaves out any test."""
        if plan and len(plan.tests) < plan.total_count and self.is_enabled():
            options = self._get_plugin().options
            self._required_percent, options.cov_fail_under = options.cov_fail_under, None

    def estimate_total(self, comparison: BaselineComparison, collection: CollectionResult) -> None:
        """Bound the total, with the records in ``comparison`` for the tests that did not run."""
        if not (self._required_percent and collection.plan):
            return
        skipped_tests = collection.matching_tests.difference(
            (test.id for test in collection.plan.tests), collection.unmeasured_tests
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                # Not lazy: coverage.py is optional, and tests may resolve every lazy import.
                from shortlist.languages.python.runners.coverage_bounds import compute_bounds

                controller = self._get_plugin().cov_controller
                self._bounds = compute_bounds(
                    controller, comparison, skipped_tests, self._tree, self._classifier
                )
        except Exception:  # The default bounds decide nothing, so the whole suite runs.
            if is_debugging():
                raise

    def check_total(self, plan: Plan | None) -> ThresholdCheck | None:
        """Return the result of the check after ``plan``, or None if it was left to pytest-cov."""
        if not (self._required_percent and plan):
            return None
        lower_bound, upper_bound = self._bounds
        is_exact = lower_bound == upper_bound
        if not self._is_below_threshold(lower_bound):
            return self._check_percent(lower_bound, "" if is_exact else "at least ")
        if self._is_below_threshold(upper_bound):
            return self._check_percent(upper_bound, "" if is_exact else "at most ")
        if unrun_count := len(plan.omitted_tests) + plan.other_shard_count:
            return ThresholdCheck(
                False,
                f"fail-under={self._required_percent:g} was not checked, because "
                f"{format_count(unrun_count, 'affected test')} did not run here",
            )
        return self._measure_whole_suite()

    def _get_plugin(self) -> Any:
        return self._config.pluginmanager.get_plugin(COVERAGE_PLUGIN_NAME)

    def _is_below_threshold(self, percent: float) -> bool:
        from coverage.results import should_fail_under

        precision = self._get_plugin().options.cov_precision
        return should_fail_under(percent, self._required_percent, precision)

    def _check_percent(self, percent: float, qualifier: str = "") -> ThresholdCheck:
        has_failed = self._is_below_threshold(percent)
        return ThresholdCheck(
            has_failed,
            f"coverage with the skipped tests is {qualifier}{percent:.2f}%, which "
            f"{'is below' if has_failed else 'reaches'} fail-under={self._required_percent:g}",
        )

    def _measure_whole_suite(self) -> ThresholdCheck:
        """Repeat this invocation without selection, and check the total that it measures."""
        logger.info(f"running every test, to check fail-under={self._required_percent:g}")
        invocation, controller = self._config.invocation_params, self._get_plugin().cov_controller
        with tempfile.TemporaryDirectory(prefix="shortlist-") as directory:
            total_path, data_path = Path(directory, "total"), Path(directory, "coverage")
            if controller.cov_append:
                shutil.copyfile(controller.cov.get_data().base_filename(), data_path)
            arguments = [f"--shortlist-coverage-file={total_path}", *map(str, invocation.args)]
            result = self._launcher.run_pytest(arguments, COVERAGE_FILE=str(data_path))
            if total_path.exists():
                return self._check_percent(float(total_path.read_bytes()))
        return ThresholdCheck(
            True,
            f"cannot check fail-under={self._required_percent:g}: the run of every test exited "
            f"with status {result.status} and no coverage total: {result.format_output_tail()}",
        )


class CoverageTotalWriter:
    """The plugin in the run of the whole suite. It writes the total, in place of any report."""

    def __init__(self, total_path: Path) -> None:
        self._total_path = total_path

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.xmlpath = None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        plugin: Any = session.config.pluginmanager.get_plugin(COVERAGE_PLUGIN_NAME)
        plugin.cov_controller.cov_report = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        plugin: Any = session.config.pluginmanager.get_plugin(COVERAGE_PLUGIN_NAME)
        if plugin.cov_total is not None:  # None in an xdist worker.
            self._total_path.write_text(str(plugin.cov_total), encoding="utf-8")
