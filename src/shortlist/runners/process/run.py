"""One run of a process suite, as the ``TestRunner`` that the life cycle calls."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from shortlist.model.errors import ShortlistError
from shortlist.model.plan import Plan
from shortlist.planning.plan_builder import TestListing
from shortlist.runners.outcome import ProcessOutcome
from shortlist.runners.process.display import ProgressDisplay, print_outcome_counts
from shortlist.runners.process.model import ProcessTest
from shortlist.runners.process.recording import NullRecording, Recording
from shortlist.runners.process.results import ProcessResultCollector
from shortlist.runners.process.scheduler import ProcessScheduler, add_fixture_tests
from shortlist.runners.suite import RunResult, Suite
from shortlist.selection.results import RecordedRun
from shortlist.selection.selector import Selection
from shortlist.system.diagnostics import logger
from shortlist.workspace.stability import ChangeMonitor
lazy from shortlist.runners import junit

DEFAULT_TIMEOUT_SECONDS = 1500.0  # As in CTest.


@dataclass
class ProcessSuiteRun:
    suite: Suite
    monitor: ChangeMonitor
    tests: Mapping[str, ProcessTest]  # All that the suite lists, by id.
    is_filtered: bool  # A test that is not in ``tests`` may still exist.
    create_recording: Callable[[], Recording]
    _results: Mapping[str, ProcessOutcome] = field(default_factory=dict, init=False)
    _is_interrupted: bool = field(default=False, init=False)

    def list_tests(self, selection: Selection) -> TestListing:
        """Return the suite's tests, which do not depend on ``selection``."""
        return TestListing(dict.fromkeys(self.tests, ""))

    def run_tests(self, selection: Selection, plan: Plan) -> RecordedRun:
        """Run the tests in ``plan`` with their fixtures, and return the records."""
        suite = self.suite
        tests = add_fixture_tests((test.id for test in plan.tests), self.tests)
        is_recorded = bool(tests) and not suite.options.read_only
        if is_recorded:
            self.monitor.prepare_for_tests(is_full_snapshot_affordable=True)
        with closing(self._open_recording() if is_recorded else NullRecording("")) as recording:
            collector = self._schedule_tests(tests, recording)
            self._results = collector.results
            records = recording.finalize_records(selection.comparison, self._results)
        records += collector.build_records(self.tests, suite.project.depends)
        self.monitor.add_test_outputs(collector.list_written_paths())
        print_outcome_counts(suite.name, self._results)
        if is_recorded:
            for message in (*recording.list_diagnostics(), *collector.iter_diagnostics()):
                logger.info(message)
        unlisted_ids = selection.comparison.tests.keys() - self.tests.keys()
        return RecordedRun(records, self.monitor, () if self.is_filtered else unlisted_ids)

    def build_result(self) -> RunResult:
        """Return the result of ``run_tests``."""
        suite, results = self.suite, self._results
        outcomes: dict[str, str] = {test_id: result.outcome for test_id, result in results.items()}
        return RunResult(
            1 if "failed" in outcomes.values() else 0,
            outcomes,
            {test_id: result.seconds for test_id, result in results.items()},
            junit.format_report(suite.name, results) if suite.run_options.junit else None,
            self._is_interrupted,
        )

    def _open_recording(self) -> Recording:
        try:
            return self.create_recording()
        except ShortlistError as error:
            return NullRecording(str(error))

    def _schedule_tests(
        self, tests: list[ProcessTest], recording: Recording
    ) -> ProcessResultCollector:
        """Run ``tests``, and return the results of those that finish before any interruption."""
        options = self.suite.run_options
        timeout = options.timeout or self.suite.table.get("timeout", DEFAULT_TIMEOUT_SECONDS)
        with ProgressDisplay(self.suite.name, len(tests)) as display:
            collector = ProcessResultCollector(recording, display)
            try:
                ProcessScheduler(options.jobs or 1, timeout, collector).run_tests(tests)
            except KeyboardInterrupt:
                self._is_interrupted = True
        return collector
