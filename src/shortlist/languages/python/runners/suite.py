"""A pytest suite, as commands see it.

pytest runs in its own process, because this one has imported click and rich, which the project
under test may be.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, override

from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import Project
from shortlist.config.run_options import RunOptions
from shortlist.config.settings import STRING_LIST
from shortlist.languages.python.digests import get_installation
from shortlist.languages.python.pytest_settings import ARGUMENTS_INPUT
from shortlist.languages.python.runners.arguments import (
    classify_arguments,
    format_plugin_arguments,
)
from shortlist.languages.python.runners.file_patterns import TEST_FILE_PATTERN
from shortlist.languages.python.runners.root_directory import (
    get_suite_name,
    predict_root,
    read_ini_addopts,
)
from shortlist.languages.python.runners.session_result import SessionResult, read_session_result
from shortlist.model.errors import ShortlistError
from shortlist.model.plan import Plan, Reason, SelectedTest
from shortlist.model.record import Row
from shortlist.model.rule import Rule
from shortlist.planning.plan_builder import SelectionResult, TestListing, build_plan
from shortlist.runners.lifecycle import PlanBuilder
from shortlist.runners.suite import BUILD_SETTING_TYPES, RunResult, Suite
from shortlist.selection.concealed_ids import is_concealed
from shortlist.selection.selector import Selection
from shortlist.system.diagnostics import logger
from shortlist.system.uri import is_uri
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.languages.python.runners.patched_tests import (
    describe_unapplied_patch,
    list_patched_tests,
)

COLLECTION_FAILED = Reason(Rule.COLLECTION, "the file fails to collect")
# pytest's exit statuses.
OK, TESTS_FAILED, INTERRUPTED, USAGE_ERROR, NO_TESTS_COLLECTED = 0, 1, 2, 4, 5


class PytestProcess(NamedTuple):
    """How a pytest process ended."""

    status: int
    result: SessionResult | None
    output: str  # Empty unless it was captured.
    is_interrupted: bool


class PytestSuite(Suite):
    setting_types = BUILD_SETTING_TYPES | {"args": STRING_LIST}

    def __init__(
        self,
        project: Project,
        name: str,
        table: dict[str, Any],
        options: PlanOptions,
        run_options: RunOptions,
    ) -> None:
        super().__init__(project, name, table, options, run_options)
        configured_arguments = table.get("args", [])
        self._command_line = [*configured_arguments, *run_options.arguments]
        self._configured_name = name if project.suites else None
        directory = project.root if configured_arguments else Path.cwd()
        root = predict_root(classify_arguments(self._command_line, directory))
        self._root_directory = root.root_directory
        addopts = read_ini_addopts(root.ini_directory)
        self._arguments = classify_arguments(self._command_line, directory, addopts)
        self.name = get_suite_name(project, self._root_directory, self._configured_name)

    @classmethod
    @override
    def find_test_files(cls, tree: WorkingTree) -> set[str]:
        paths = tree.list_files()
        conftests = {path for path in paths if path.endswith("conftest.py")}
        return set(filter(TEST_FILE_PATTERN.search, paths)) or conftests

    @override
    def get_input_values(self) -> dict[str, str]:
        return {ARGUMENTS_INPUT: self._arguments.format_input_value(self.project)}

    @override
    def build_plan_for_test(self, test_id: str) -> Plan:
        # A test with a record needs no collection, which would take longer than everything else.
        if test_id in self.comparison.tests:
            selection = self.load_selection()
            if not _needs_collection(selection):
                return build_plan(selection.result)
        return self.build_plan()

    @override
    def build_plan(self) -> Plan:
        if self.options.patch is not None:
            return self._build_plan_for_patch()
        if self._find_recorded_files(self.comparison.collection_records) is not None:
            selection = self.load_selection()
            result = selection.result
            paths = self._find_recorded_files(result.collection_records)
            if paths is not None and not _needs_collection(selection):
                return build_plan(result, TestListing(_list_known_tests(result, paths)))
        return self._collect_plan(self.options)

    @override
    def run_plan(self) -> RunResult:
        self.run_build_command()
        arguments = self._get_xdist_arguments()
        with tempfile.TemporaryDirectory(prefix="shortlist-") as directory:
            report_path = Path(directory, "junit.xml")
            if self.run_options.junit:
                arguments.append(f"--junitxml={report_path}")
            process = self._run_pytest(arguments, self.options, captures_output=False)
            junit_report = report_path.read_bytes() if report_path.exists() else None
        result = process.result or self._replace_missing_result(process.status)
        return RunResult(
            self._convert_exit_status(process.status or result.exit_status, result),
            result.outcomes | dict.fromkeys(result.failed_files, "failed"),
            result.seconds,
            junit_report,
            process.is_interrupted,
        )

    def _build_plan_for_patch(self) -> Plan:
        selection = self.load_selection()
        paths = self._find_recorded_files(self.comparison.collection_records)
        if paths is not None and not _needs_collection(selection):
            test_files = _list_known_tests(selection.result, paths)
        else:
            full_plan = self._collect_plan(PlanOptions(all=True, order="suite", read_only=True))
            test_files = {test.id: test.test_file for test in full_plan.tests}
        diagnostics = [*selection.result.diagnostics, *describe_unapplied_patch(selection)]
        if selection.change and selection.change.after is not self.tree:
            test_files, messages = list_patched_tests(
                test_files, selection.change, self._get_file_id
            )
            diagnostics += messages
        result = replace(selection.result, diagnostics=diagnostics)
        return PlanBuilder(selection).build_plan(TestListing(test_files), result)

    def _find_recorded_files(self, collection_records: dict[str, Row]) -> set[str] | None:
        """Return the test files that pytest would find, or None if it has to collect them."""
        # Only pytest can apply a filter that inspects the tests themselves.
        has_test_filter = any(
            argument.startswith("-") and not argument.startswith("--ignore")
            for argument in self._arguments.filters
        )
        search = collection_records.get(self._arguments.format_search_name(self.project))
        if has_test_filter or search is None:
            return None
        paths = set(search.test_files or ())
        are_all_tests_known = all(
            path in collection_records
            and collection_records[path].test_filter in ("", search.test_filter)
            for path in paths
        )
        return paths if are_all_tests_known else None

    def _get_file_id(self, path: str) -> str:
        return Path(os.path.relpath(self.project.root / path, self._root_directory)).as_posix()

    def _collect_plan(self, options: PlanOptions) -> Plan:
        """Return the plan that the plugin builds for ``options``, plus files that fail to load."""
        process = self._run_pytest(["--collect-only", "-q"], options, captures_output=True)
        if process.is_interrupted:
            raise KeyboardInterrupt
        result = process.result
        has_collected = process.status in (OK, TESTS_FAILED, INTERRUPTED, NO_TESTS_COLLECTED)
        if not (has_collected and result and result.plan):
            raise ShortlistError(_describe_collection_error(process))
        plan = result.plan
        failed_files = [
            SelectedTest(
                self._get_file_id(path), (COLLECTION_FAILED._replace(path=path),), test_file=path
            )
            for path in result.failed_files
        ]
        total_count = plan.total_count + len(failed_files)
        return replace(plan, tests=failed_files + plan.tests, total_count=total_count)

    def _get_xdist_arguments(self) -> list[str]:
        job_count = self.run_options.jobs
        if not job_count or job_count == 1:
            return []
        is_installed = "pytest-xdist" in get_installation(self.tree).distributions
        if not is_installed or "no:xdist" in self._command_line:
            raise ShortlistError(
                "-j needs pytest-xdist for a pytest suite: install it, or leave -j out"
            )
        return [f"-n{job_count}"]

    def _replace_missing_result(self, status: int) -> SessionResult:
        """Return the result of a pytest process that exited with ``status`` and reported none."""
        # pytest handles --version before it loads any plugin.
        if status != OK or not {"--version", "-V"}.isdisjoint(self._command_line):
            return SessionResult(status)
        logger.error("the run has failed, because pytest exited with status 0 and no result")
        return SessionResult(TESTS_FAILED)

    def _convert_exit_status(self, status: int, result: SessionResult) -> int:
        """Return ``RunResult.status`` for pytest's exit status ``status``."""
        if status == OK:
            return 0
        if result.failed_files or status not in (USAGE_ERROR, NO_TESTS_COLLECTED):
            return 1
        return status if status == NO_TESTS_COLLECTED and self._arguments.filters else 2

    def _run_pytest(
        self, extra_arguments: Sequence[str], options: PlanOptions, captures_output: bool
    ) -> PytestProcess:
        location = self.project.resolve_store_location(self.options.store)
        if not is_uri(location):
            location = os.path.abspath(location)
        with tempfile.TemporaryDirectory(prefix="shortlist-") as directory:
            result_path = Path(directory, "result")
            command = [sys.executable, "-m", "pytest", "--shortlist"]
            command += [
                f"--shortlist-result-file={result_path}",
                *format_plugin_arguments(asdict(options)),
            ]
            if self._configured_name:
                command.append(f"--shortlist-suite={self._configured_name}")
            if options.requested_tests is not None:
                request_path = Path(directory, "request")
                request_path.write_text(json.dumps(options.requested_tests), encoding="utf-8")
                command.append(f"--shortlist-request-file={request_path}")
            # Not ``run_process``: pytest needs the terminal, for debuggers and for Ctrl-C.
            with subprocess.Popen(
                [*command, *self._command_line, *extra_arguments],
                cwd=self._arguments.directory,
                env=os.environ | {"SHORTLIST_STORE": location},
                stdout=subprocess.PIPE if captures_output else None,
                stderr=subprocess.STDOUT if captures_output else None,
            ) as process:
                output, is_interrupted = _wait_for_exit(process)
            result = read_session_result(result_path)
        return PytestProcess(process.returncode, result, output, is_interrupted)


def _needs_collection(selection: Selection) -> bool:
    """Return True if the plan needs the real ids or the order of tests, which records lack."""
    result = selection.result
    return any(
        map(is_concealed, result.tests if result.options.all else result.selected_tests)
    ) or any(
        dependency.test_files and test_id in result.selected_tests
        for test_id, dependency in selection.order_dependencies.items()
    )


def _list_known_tests(selection: SelectionResult, paths: set[str]) -> dict[str, str]:
    """Return the file of each test of ``selection`` that is in one of ``paths``, by test id."""
    return {test_id: row.path for test_id, row in selection.tests.items() if row.path in paths}


def _describe_collection_error(process: PytestProcess) -> str:
    if usage_error := process.output.partition("ERROR: shortlist: ")[2].partition("\n")[0]:
        return usage_error
    if process.result and process.result.error_message:
        return process.result.error_message
    lines = [line.removeprefix("ERROR: ") for line in process.output.splitlines() if line]
    return "pytest could not list the tests: " + " ".join(lines[-3:])


def _wait_for_exit(process: subprocess.Popen[bytes]) -> tuple[str, bool]:
    """Return the captured output of ``process``, and whether Ctrl-C was pressed."""
    try:
        return (process.communicate()[0] or b"").decode(errors="replace"), False
    except KeyboardInterrupt:
        process.communicate()  # Ctrl-C reaches pytest too, which needs time to store its results.
        return "", True
