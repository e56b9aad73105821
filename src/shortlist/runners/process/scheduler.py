"""Run tests as concurrent processes, each after its predecessors."""

import os
import queue
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Protocol

from shortlist.runners.outcome import ProcessOutcome
from shortlist.runners.process.model import ProcessTest
from shortlist.system.processes import RunningProcess

# How much of the end of a test's output decides its outcome, and how much a failure reports.
MAX_EVALUATED_OUTPUT_BYTES = 32 << 20
MAX_REPORTED_OUTPUT_BYTES = 64 << 10


class SchedulerListener(Protocol):
    def prepare_test(self, test: ProcessTest, environment: Mapping[str, str]) -> Mapping[str, str]:
        """Return the variables to add to ``environment`` for the process of ``test``."""

    def handle_result(self, test: ProcessTest, result: ProcessOutcome, pid: int | None) -> None:
        """Receive the ``result`` of ``test``. ``pid`` is None if its process did not start."""


class _RunningTest(NamedTuple):
    test: ProcessTest
    process: RunningProcess
    timeout: float


def add_fixture_tests(
    selected_ids: Iterable[str], tests: Mapping[str, ProcessTest]
) -> list[ProcessTest]:
    """Return the tests ``selected_ids`` in order, each after its prerequisites, then clean-ups."""
    ordered: dict[str, ProcessTest] = {}
    visited_ids: set[str] = set()
    requested_ids = list(selected_ids)
    for requested_id in requested_ids:  # The loop appends the clean-up tests.
        stack = [requested_id]
        while stack:
            test = tests[stack[-1]]
            visited_ids.add(test.id)
            if unvisited_ids := test.prerequisite_ids - visited_ids:
                stack.append(min(unvisited_ids))
            elif stack.pop() not in ordered:
                ordered[test.id] = test
                requested_ids += sorted(test.cleanup_ids)
    return list(ordered.values())


class ProcessScheduler:
    """Runs tests on at most ``job_count`` processors, and reports each to ``listener``."""

    def __init__(self, job_count: int, default_timeout: float, listener: SchedulerListener) -> None:
        self._job_count = job_count
        self._default_timeout = default_timeout
        self._listener = listener
        self._environment = dict(os.environ)
        self._running: dict[str, _RunningTest] = {}
        self._deadlines: dict[str, float] = {}  # Of the running tests that have not been killed.
        self._failed_ids: set[str] = set()
        self._unfinished_ids: set[str] = set()
        self._exited_ids: queue.SimpleQueue[str] = queue.SimpleQueue()

    def run_tests(self, tests: list[ProcessTest]) -> None:
        """Run ``tests``, in their order as far as their constraints allow.

        On Ctrl-C, SIGTERM or SIGHUP, kill the running tests and raise ``KeyboardInterrupt``.
        """
        pending = {test.id: test for test in tests}
        self._unfinished_ids = set(pending)
        try:
            with _convert_termination_to_interrupt():
                while pending or self._running:
                    if test := self._find_startable_test(pending):
                        self._start_test(pending.pop(test.id))
                    else:
                        self._wait_for_exit_or_deadline()
        finally:
            for running in self._running.values():
                running.process.kill_tree()
                running.process.collect_result(0)

    def _find_startable_test(self, pending: Mapping[str, ProcessTest]) -> ProcessTest | None:
        """Return the first of ``pending`` that may start now."""
        running_tests = [running.test for running in self._running.values()]
        free_count = self._job_count - sum(test.processor_count for test in running_tests)
        if free_count <= 0 or any(test.is_exclusive for test in running_tests):
            return None
        held_locks = {lock for test in running_tests for lock in test.resource_locks}
        for test in pending.values():
            has_resources = not running_tests or (
                not test.is_exclusive
                and test.processor_count <= free_count
                and held_locks.isdisjoint(test.resource_locks)
            )
            if has_resources and self._unfinished_ids.isdisjoint(test.predecessor_ids):
                return test
        # With nothing running, the predecessors form a cycle. Starting the first test breaks it.
        return None if running_tests else next(iter(pending.values()))

    def _start_test(self, test: ProcessTest) -> None:
        if precondition := self._find_unmet_precondition(test):
            self._report_result(test, ProcessOutcome("failed", f"not run, since {precondition}"))
            return
        variables = {**self._environment, **test.environment}
        environment = {name: value for name, value in variables.items() if value is not None}
        environment.update(self._listener.prepare_test(test, environment))
        on_exit = partial(self._exited_ids.put, test.id)
        try:
            process = RunningProcess(test.command, test.directory, environment, on_exit=on_exit)
        except (OSError, ValueError) as error:
            self._report_result(test, ProcessOutcome("failed", f"cannot start: {error}"))
            return
        timeout = test.timeout or self._default_timeout
        self._running[test.id] = _RunningTest(test, process, timeout)
        self._deadlines[test.id] = process.start_time + timeout

    def _find_unmet_precondition(self, test: ProcessTest) -> str | None:
        """Return why ``test`` cannot run, if it cannot."""
        if failed_setup_ids := test.setup_ids & self._failed_ids:
            return f"its fixture {min(failed_setup_ids)} failed"
        for path in test.required_files:
            if not os.path.exists(os.path.join(test.directory, path)):
                return f"its required file {path} is missing"
        return None if test.command else "its program is not built"

    def _wait_for_exit_or_deadline(self) -> None:
        """Finish the next test that exits, or kill the next one that reaches its deadline."""
        next_id = min(self._deadlines, key=self._deadlines.__getitem__, default=None)
        remaining_seconds = None
        if next_id is not None:
            remaining_seconds = max(self._deadlines[next_id] - time.perf_counter(), 0)
            remaining_seconds = min(remaining_seconds, threading.TIMEOUT_MAX)
        try:
            exited_id = self._exited_ids.get(timeout=remaining_seconds)
        except queue.Empty:
            if next_id is not None:
                del self._deadlines[next_id]
                self._running[next_id].process.kill_tree()
        else:
            self._finish_test(exited_id)

    def _finish_test(self, test_id: str) -> None:
        test, process, timeout = self._running.pop(test_id)
        self._deadlines.pop(test_id, None)
        # Its descendants are not killed, since a set-up test may start a server for later tests.
        status, seconds, _, output = process.collect_result(MAX_EVALUATED_OUTPUT_BYTES)
        if status is None:
            result = ProcessOutcome("failed", f"timed out after {timeout:g} s", seconds)
        else:
            result = ProcessOutcome(*test.evaluate_result(status, output), seconds)
        if result.outcome == "failed":
            output_tail = output[-MAX_REPORTED_OUTPUT_BYTES:].decode(errors="replace")
            result = result._replace(output=output_tail)
        self._report_result(test, result, process.pid)

    def _report_result(
        self, test: ProcessTest, result: ProcessOutcome, pid: int | None = None
    ) -> None:
        self._unfinished_ids.discard(test.id)
        if result.outcome == "failed":
            self._failed_ids.add(test.id)
        self._listener.handle_result(test, result, pid)


@contextmanager
def _convert_termination_to_interrupt() -> Iterator[None]:
    """Raise ``KeyboardInterrupt`` on SIGTERM and SIGHUP, unless they are handled or ignored.

    Each test runs in its own session, so it would outlive a signal that terminates this process.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in signal_numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in signal_numbers:
            signal.signal(number, signal.SIG_DFL)
