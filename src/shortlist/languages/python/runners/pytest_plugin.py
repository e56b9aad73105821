"""The steps of ``runners.lifecycle``, called from pytest's hooks.

``pytest_sessionstart`` loads the selection, ``CollectionFilter`` builds the plan, pytest runs it,
and ``pytest_sessionfinish`` saves the results. Under xdist the controller selects and saves, and
each worker plans and records.
"""

import gc
import json
import os
import pickle
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from pytest import ExitCode

from shortlist.config.options import PLAN_OPTIONS
from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import Project, load_project
from shortlist.impact.baseline_comparison import BaselineComparison, find_unverified_modules
from shortlist.languages.python.pytest_settings import ARGUMENTS_INPUT
from shortlist.languages.python.recording.record_builder import find_implicit_dependencies
from shortlist.languages.python.recording.recorder import Recorder
from shortlist.languages.python.runners.arguments import (
    PytestArguments,
    classify_arguments,
)
from shortlist.languages.python.runners.collection import (
    CollectionFilter,
    CollectionRequest,
    CollectionResult,
)
from shortlist.languages.python.runners.coverage_threshold import CoverageThreshold
from shortlist.languages.python.runners.early_exit import ExitInterceptor
from shortlist.languages.python.runners.error_boundary import ErrorBoundary
from shortlist.languages.python.runners.invocation import PytestLauncher
from shortlist.languages.python.runners.observer import ProcessRecords, TestObserver
from shortlist.languages.python.runners.patched_tests import describe_unapplied_patch
from shortlist.languages.python.runners.results import (
    ResultCollector,
    build_collection_records,
    build_search_record,
    build_test_records,
    find_deleted_tests,
    merge_process_records,
)
from shortlist.languages.python.runners.root_directory import (
    PytestRoot,
    find_misparsed_option,
    find_tested_root,
    get_suite_name,
)
from shortlist.languages.python.runners.session_result import SessionResult, write_session_result
from shortlist.model.errors import ShortlistError, StoreError
from shortlist.model.record import Record
from shortlist.planning.summary import format_summary
from shortlist.runners.lifecycle import PlanBuilder, load_selection, save_results
from shortlist.runners.order_check import OrderFindings
from shortlist.runners.suite import create_suite_tree
from shortlist.selection.repository import RecordRepository
from shortlist.selection.results import RecordedRun
from shortlist.selection.selector import Selection
from shortlist.system.diagnostics import logger
from shortlist.workspace.stability import ChangeMonitor

XDIST_CHANNEL_KEY = "shortlist"
INCOMPLETE_RUN_MESSAGE = "the run has failed, because pytest was stopped before it had a result"


@dataclass(frozen=True)
class ProcessOutput:
    """What a process that collected tests hands to the process that saves, possibly itself."""

    collection: CollectionResult
    records: ProcessRecords | None
    error_message: str | None
    diagnostics: list[str]
    was_aborted: bool


class ShortlistPlugin:
    """Created before the first conftest is imported, so that the recorder sees that import."""

    def __init__(self, config: pytest.Config, start_time_ns: int) -> None:
        self._config = config
        self._boundary = ErrorBoundary()
        self._diagnostics: list[str] = []
        self._results = ResultCollector()
        self._outputs: list[ProcessOutput] = []
        self._repository: RecordRepository | None = None
        self._selection: Selection | None = None
        self._observer: TestObserver | None = None
        self._pickled_request = b""
        self._was_aborted = False  # By pytest.exit(), Ctrl-C or the loss of a worker.
        self._finished_session: pytest.Session | None = None
        self._has_ended_session = False
        self._order_findings = OrderFindings()

        early_options = config.known_args_namespace
        self._arguments = _read_arguments(config)
        project = Project(find_tested_root(config.rootpath, self._arguments))
        with self._boundary:
            project = load_project(project.root)
        self._suite_name = get_suite_name(project, config.rootpath, early_options.shortlist_suite)
        self._search_name = self._arguments.format_search_name(project)
        self._tree = create_suite_tree(
            project,
            project.suites.get(self._suite_name, {}),
            PlanOptions(read_only=bool(early_options.shortlist_read_only)),
            {ARGUMENTS_INPUT: self._arguments.format_input_value(project)},
        )
        self._monitor = ChangeMonitor(self._tree, start_time_ns)
        self._recorder = Recorder(str(project.root))
        self._collection_filter = CollectionFilter(
            config, self._recorder.classifier, self._boundary
        )
        self._launcher = PytestLauncher(config, self._tree.environ)
        self._coverage_threshold = CoverageThreshold(
            config, self._tree, self._recorder.classifier, self._launcher
        )
        self._exit_interceptor = ExitInterceptor(self._handle_early_exit)
        config.add_cleanup(self._release_resources)
        if not (early_options.help or early_options.version):
            self._exit_interceptor.replace_functions()
        if early_options.shortlist_patch == "-" and "PYTEST_XDIST_WORKER" not in os.environ:
            from shortlist.workspace.patch import read_pipe_once

            read_pipe_once("-")  # Before pytest's capture replaces standard input.
        gc.freeze()  # All objects so far are pytest's or ours, and live until the process ends.
        if not (early_options.shortlist_read_only or early_options.collectonly):
            with self._boundary:
                self._start_recording()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, int, int]:
        """Return the exit status. This also runs for commands without a session, such as --help."""
        if self._is_worker():
            self._exit_interceptor.restore_functions()  # The controller reports a lost worker.
            return (yield)
        status = yield
        if self._was_aborted and not status:
            return self._handle_early_exit()
        self._write_session_result(status)
        return status

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config, plugin_manager = self._config, self._config.pluginmanager
        self._exit_interceptor.intercepts_exec = True
        if plugin_manager.has_plugin("dsession"):  # The xdist controller runs no test.
            with self._boundary:
                self._recorder.stop_recording()
            self._observer = None
        for plugin in (self._results, self._collection_filter, self._observer):
            if plugin:
                plugin_manager.register(plugin)
        if hasattr(config, "workerinput"):
            self._collection_filter.request = pickle.loads(config.workerinput[XDIST_CHANNEL_KEY])
        elif not self._boundary.error_message:
            with self._recorder.discard_inputs():
                self._select_tests()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if not self._pickled_request:
            self._pickled_request = pickle.dumps(self._collection_filter.request)
        node.workerinput[XDIST_CHANNEL_KEY] = self._pickled_request

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._was_aborted |= error is not None
        if pickled_output := getattr(node, "workeroutput", {}).pop(XDIST_CHANNEL_KEY, None):
            output: ProcessOutput = pickle.loads(pickled_output)
            self._outputs.append(output)
            self._boundary.error_message = self._boundary.error_message or output.error_message
            self._diagnostics += output.diagnostics
            self._was_aborted |= output.was_aborted

    def pytest_keyboard_interrupt(self) -> None:
        self._was_aborted = True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """Run innermost, so that this ends before pytest-cov checks its threshold."""
        result = yield
        self._coverage_threshold.take_over_check(self._get_collection().plan)
        return result

    @pytest.hookimpl(trylast=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_recording(self) -> None:
        """Run after session fixtures are torn down, and before xdist sends a worker's output."""
        self._finish_recording()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Run outermost, so that the summary line follows pytest's."""
        if self._is_worker():
            return (yield)
        session.exitstatus = self._correct_exit_status(session)
        self._finished_session = session
        try:
            yield
        except pytest.exit.Exception as request:
            self._end_session(session)
            request.returncode = request.returncode or session.exitstatus
            raise
        self._end_session(session)
        return None

    def _is_worker(self) -> bool:
        return hasattr(self._config, "workerinput")

    def _get_collection(self) -> CollectionResult:
        """Return the collection of this process, or of a worker. All workers collect alike."""
        planned = (output.collection for output in self._outputs if output.collection.plan)
        default = self._outputs[0].collection if self._outputs else self._collection_filter.result
        return next(planned, default)

    def _start_recording(self) -> None:
        if self._boundary.error_message:
            return
        if failure_reason := self._recorder.start_recording():
            self._diagnostics.append(f"nothing was recorded, since {failure_reason}")
        else:
            self._recorder.session.dependencies.update(
                find_implicit_dependencies(self._recorder.classifier)
            )
            self._observer = TestObserver(self._recorder, self._collection_filter, self._boundary)

    def _select_tests(self) -> None:
        """Pass the selection to the collection filter. Invalid options raise ``UsageError``."""
        usage_error = None
        with self._boundary:
            try:
                options = _read_plan_options(self._config)
                repository = RecordRepository(self._tree, self._suite_name, options)
                self._repository = repository
                self._selection = load_selection(repository, repository.load_baselines())
                self._collection_filter.request = self._prepare_collection(self._selection)
            except StoreError:
                raise
            except ShortlistError as error:
                usage_error = error
        if usage_error:
            raise pytest.UsageError(f"shortlist: {usage_error}")

    def _prepare_collection(self, selection: Selection) -> CollectionRequest:
        self._diagnostics += describe_unapplied_patch(selection)
        modules = find_unverified_modules(selection.comparison.impact)
        if not selection.comparison.tests or selection.result.selected_tests:
            self._monitor.prepare_for_tests(not selection.comparison.tests)
        return CollectionRequest(
            PlanBuilder(selection),
            self._search_name,
            {path: reason for path, reason in modules.items() if self._tree.read_file(path)},
            # A coverage total needs all imports, and the exact set of tests that filters keep.
            not (selection.result.options.all or self._coverage_threshold.is_enabled()),
        )

    def _finish_recording(self) -> None:
        records = None
        with self._boundary:
            if self._observer and self._recorder.is_recording and not self._boundary.error_message:
                records = self._observer.finalize_records(self._monitor, self._config)
                self._diagnostics += self._recorder.program_tracer.diagnostics
        output = ProcessOutput(
            self._collection_filter.result,
            records,
            self._boundary.error_message,
            self._diagnostics,
            self._was_aborted,
        )
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[XDIST_CHANNEL_KEY] = pickle.dumps(output)
        elif not self._outputs:
            self._outputs.append(output)

    def _correct_exit_status(self, session: pytest.Session) -> int:
        """Return the exit status of ``session``, given that it had to run only the plan."""
        status, plan = session.exitstatus, self._get_collection().plan
        if status not in (ExitCode.OK, ExitCode.NO_TESTS_COLLECTED):
            return status
        is_complete = plan is not None and self._results.has_finished_plan(plan)
        if self._was_aborted and (session.testsfailed or not is_complete):
            self._diagnostics.append(INCOMPLETE_RUN_MESSAGE)
            return ExitCode.TESTS_FAILED
        return ExitCode.OK if plan and plan.total_count and not plan.tests else status

    def _end_session(self, session: pytest.Session) -> None:
        """Save the results, check the coverage threshold, and print the summary line; once."""
        if self._has_ended_session:
            return
        self._has_ended_session = True
        self._finish_recording()  # An exit in another plugin's hook may have preempted this.
        collection = self._get_collection()
        if session.exitstatus == ExitCode.TESTS_FAILED and not self._was_aborted:
            with self._boundary:
                self._check_order_dependencies(session, collection)
        is_green = session.exitstatus == ExitCode.OK
        if is_green and self._selection:
            # Saving may delete the baseline that this reads.
            self._coverage_threshold.estimate_total(self._selection.comparison, collection)
        with self._boundary:
            self._diagnostics += self._save_results(collection, is_green)
        if is_green and (check := self._coverage_threshold.check_total(collection.plan)):
            self._diagnostics.append(check.message)
            if check.has_failed:
                session.exitstatus = ExitCode.TESTS_FAILED
        self._print_summary(collection)

    def _check_order_dependencies(
        self, session: pytest.Session, collection: CollectionResult
    ) -> None:
        """Pass ``session`` if each of its failures is due to tests that selection skipped."""
        if not (self._selection and collection.plan) or self._boundary.error_message:
            return
        from shortlist.languages.python.runners import order_trials

        results = self._results.get_final_results()
        failed_tests = {test for test, result in results.items() if result.outcome == "failed"}
        self._order_findings = order_trials.find_order_dependencies(
            self._config, self._launcher, self._selection, collection, failed_tests
        )
        passing_tests = self._order_findings.passing_tests
        self._diagnostics += (
            f"{test} passes after the tests before it, so they now run with it"
            for test in passing_tests
        )
        is_complete = self._results.has_finished_plan(collection.plan)
        if passing_tests and is_complete and not failed_tests.difference(passing_tests):
            order_trials.clear_junit_failures(self._config)
            session.exitstatus = ExitCode.OK

    def _save_results(self, collection: CollectionResult, is_green: bool) -> list[str]:
        """Store the records of this run, and return diagnostics."""
        repository, selection, plan = self._repository, self._selection, collection.plan
        if not (repository and selection and plan):
            return []
        has_stopped_before_tests = not (is_green or self._results.get_final_results())
        is_collect_only = self._config.option.collectonly
        if self._boundary.error_message or has_stopped_before_tests or is_collect_only:
            return []
        comparison = selection.comparison
        processes = [output.records for output in self._outputs if output.records]
        recorded = merge_process_records(processes)
        self._monitor.path_events += recorded.path_events
        records = self._build_records(collection, recorded, comparison)
        if not processes:  # Without dependencies, only a failure can be stored.
            records = [record for record in records if record.row.outcome == "failed"]
        deleted_tests = find_deleted_tests(collection, comparison.tests, self._tree.project.root)
        results = RecordedRun(
            records, self._monitor, deleted_tests, self._order_findings.dependencies
        )
        return save_results(repository, selection, plan, results)

    def _build_records(
        self, collection: CollectionResult, recorded: ProcessRecords, comparison: BaselineComparison
    ) -> list[Record]:
        results = self._results.get_final_results()
        has_collected_nothing = collection.skipped_files.issuperset(collection.test_files)
        is_search_valid = self._search_name in comparison.collection_records
        if not results and has_collected_nothing and is_search_valid:
            return []
        records = [
            *recorded.shared_records,
            *build_test_records(results, collection, recorded),
            *build_collection_records(collection, recorded, comparison.tests),
        ]
        session = recorded.session_dependencies
        if session and not (collection.partial_files or collection.failed_files):
            paths = list(map(self._collection_filter.get_key_path, self._arguments.addopts_files))
            records.append(build_search_record(self._search_name, collection, session, paths))
        return records

    def _print_summary(self, collection: CollectionResult) -> None:
        plan, error_message = collection.plan, self._boundary.error_message
        run_count = len(self._results.get_final_results())
        lines = list(dict.fromkeys([*(plan.diagnostics if plan else ()), *self._diagnostics]))
        if plan:
            if error_message:
                lines.append(f"nothing was recorded: {error_message}")
            failed_files = collection.failed_files
            problem = f"{min(failed_files)} fails to collect" if failed_files else ""
            is_collect_only = self._config.option.collectonly
            lines.append(format_summary(plan, None if is_collect_only else run_count, problem))
        elif error_message:
            lines.append(f"ran {run_count} tests and skipped none; {error_message}")
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            for line in lines:
                terminal.write_line(f"shortlist: {line}")
            terminal.flush()

    def _handle_early_exit(self) -> int:
        """Return the status that replaces 0, which ``os._exit`` or ``pytest.exit`` requested."""
        if capture_manager := self._config.pluginmanager.get_plugin("capturemanager"):
            capture_manager.suspend_fixture()
            capture_manager.suspend_global_capture()
        if session := self._finished_session:
            self._end_session(session)
            status = session.exitstatus
        else:
            logger.error(INCOMPLETE_RUN_MESSAGE)
            status = ExitCode.TESTS_FAILED
        self._write_session_result(status)
        return status

    def _write_session_result(self, status: int) -> None:
        """Report to the ``shortlist`` command, if that started this process."""
        if path := self._config.known_args_namespace.shortlist_result_file:
            collection, results = self._get_collection(), self._results.get_final_results()
            outcomes: dict[str, str] = {test: result.outcome for test, result in results.items()}
            session_result = SessionResult(
                int(status or 0),
                collection.plan,
                outcomes | dict.fromkeys(self._order_findings.passing_tests, "passed"),
                {test_id: result.seconds for test_id, result in results.items()},
                sorted(collection.failed_files),
                self._boundary.error_message,
            )
            with suppress(OSError):  # The command reports a missing result.
                write_session_result(Path(path), session_result)

    def _release_resources(self) -> None:
        self._exit_interceptor.restore_functions()
        with self._boundary:
            self._recorder.stop_recording()
            if self._repository:
                self._repository.close()


def _read_arguments(config: pytest.Config) -> PytestArguments:
    """Return the arguments of ``config``. Raise ``UsageError`` if ours have changed its root."""
    command_line = [str(argument) for argument in config.invocation_params.args]
    arguments = classify_arguments(
        command_line, config.invocation_params.dir, config.getini("addopts")
    )
    root = PytestRoot(config.rootpath, config.inipath.parent if config.inipath else None)
    if option := find_misparsed_option(arguments, root):
        value = arguments.separate_values[option]
        raise pytest.UsageError(
            f"shortlist: pytest took the value of {option} for a test path, which changed its "
            f"rootdir or ini file: write {option}={value}"
        )
    return arguments


def _read_plan_options(config: pytest.Config) -> PlanOptions:
    values = {}
    for name, *_ in PLAN_OPTIONS:
        field_name = name.replace("-", "_")
        if (value := config.getoption(f"shortlist_{field_name}")) is not None:
            values[field_name] = value
    if request_path := config.getoption("shortlist_request_file"):
        values["requested_tests"] = tuple(json.loads(Path(request_path).read_bytes()))
    return PlanOptions(**values)
