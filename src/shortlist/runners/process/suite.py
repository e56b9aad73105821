"""The base class of suites that start one process per test."""

import json
import os
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import override
lazy import subprocess
lazy import tempfile

from shortlist.config.settings import SECONDS
from shortlist.model.plan import Plan
from shortlist.planning.plan_builder import TestListing
from shortlist.runners.lifecycle import PlanBuilder, run_suite
from shortlist.runners.process.model import SETTINGS_INPUT, ProcessTest
from shortlist.runners.suite import BUILD_SETTING_TYPES, RunResult, Suite
lazy from shortlist.runners.process.recording import Recording
lazy from shortlist.runners.process.run import ProcessSuiteRun
lazy from shortlist.workspace.stability import ChangeMonitor

MIN_LISTING_TIMEOUT_SECONDS = 120
PROCESS_SETTING_TYPES = BUILD_SETTING_TYPES | {"timeout": SECONDS}


class ProcessSuite(Suite):
    setting_types = PROCESS_SETTING_TYPES

    @abstractmethod
    def discover_tests(self) -> list[ProcessTest]:
        """Return the tests in the suite's own order.

        This may add their definitions to ``tree.values``, so it must precede the selection.
        """

    @abstractmethod
    def create_recording(self) -> Recording:
        """Return the recording for one run, or raise ``ShortlistError``."""

    @property
    def is_filtered(self) -> bool:
        """True if a test that is not listed may still exist."""
        return False

    @property
    def test_arguments(self) -> Sequence[str]:
        """Those of the user's arguments that may change what a test does."""
        return self.run_options.arguments

    @cached_property
    def tests(self) -> dict[str, ProcessTest]:
        """The listed tests, by id."""
        tests = {test.id: test for test in self.discover_tests()}
        if not tests:
            if self.is_filtered:
                raise self.make_error("it lists no tests; check the arguments after --")
            raise self.make_error("it lists no tests; check its settings, and build it first")
        return tests

    @override
    def get_input_values(self) -> dict[str, str]:
        table = {
            name: value for name, value in self.table.items() if name not in ("timeout", "list")
        }
        project = self.project
        settings = [table, self.test_arguments, project.ignore, project.ignore_env, project.depends]
        return {SETTINGS_INPUT: json.dumps(settings, sort_keys=True)}

    @override
    def build_plan(self) -> Plan:
        listing = TestListing(dict.fromkeys(self.tests, ""))
        return PlanBuilder(self.load_selection()).build_plan(listing)

    @override
    def run_plan(self) -> RunResult:
        self.run_build_command()
        monitor = ChangeMonitor(self.tree)  # It must exist before the listing reads any input.
        run = ProcessSuiteRun(self, monitor, self.tests, self.is_filtered, self.create_recording)
        run_suite(run, self.repository)
        return run.build_result()

    def run_listing_command(
        self, command: Sequence[str], description: str, directory: str | None = None
    ) -> str:
        """Return the output of ``command``, which lists tests. Coverage counters are discarded."""
        timeouts = (self.run_options.timeout or 0, self.table.get("timeout", 0))
        with tempfile.TemporaryDirectory(prefix="shortlist-") as counter_directory:
            try:
                result = subprocess.run(
                    command,
                    cwd=directory or self.project.root,
                    env=os.environ | {"GCOV_PREFIX": counter_directory},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=max(*timeouts, MIN_LISTING_TIMEOUT_SECONDS),
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise self.make_error(f"cannot run {description}: {error}") from error
        if result.returncode:
            message = f"{description} failed with status {result.returncode}"
            output = (result.stderr or result.stdout).decode(errors="replace").strip()
            last_line = output.rpartition("\n")[2]
            raise self.make_error(f"{message}: {last_line}" if last_line else message)
        return os.fsdecode(result.stdout)
