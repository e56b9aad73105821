"""A pytest plugin that reports to a replay which tests ran. It is independent of selection."""

import os
import sys
from collections.abc import Callable, Generator
from types import ModuleType
from typing import Protocol

import pytest

# With these, one process runs every test, whatever the project's settings are.
OPTION_OVERRIDES = {
    "maxfail": 0,
    "continue_on_collection_errors": True,
    "numprocesses": 0,
    "dist": "no",
    "tbstyle": "no",
    "usepdb": False,
    "lf": False,
    "failedfirst": False,
    "stepwise": False,
}


class TestFilter(Protocol):
    """Decides which tests run, given the failures so far."""

    def should_run(self, test_id: str) -> bool: ...

    def record_failure(self, test_id: str) -> None: ...


class TestEventPlugin:
    """Runs the tests that ``test_filter`` accepts, and emits the events of ``InProcessRunner``."""

    def __init__(
        self, test_filter: TestFilter, original_root: str, emit_event: Callable[..., None]
    ) -> None:
        self._test_filter = test_filter
        self._original_prefix = original_root + os.sep
        self._emit_event = emit_event
        # Of the current test.
        self._seconds = 0.0
        self._has_failed = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update(OPTION_OVERRIDES)
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._emit_event("collection_error", report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._emit_event("listed", [item.nodeid for item in session.items])
        pending = (item for item in session.items if self._test_filter.should_run(item.nodeid))
        item = next(pending, None)
        while item and not session.shouldstop and not session.shouldfail:
            next_item = next(pending, None)
            self._seconds, self._has_failed = 0.0, False
            self._emit_event("started", item.nodeid)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            self._emit_event("finished", item.nodeid, self._has_failed, self._seconds)
            if self._has_failed:
                self._test_filter.record_failure(item.nodeid)
            item = next_item
        self._report_imports_from_original()
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_failed |= report.failed
        if not hasattr(report, "context"):  # A subtest's duration is part of its test's.
            self._seconds += report.duration

    def _report_imports_from_original(self) -> None:
        """Report modules imported from the original project, which no replayed change reaches."""
        installation_prefixes = (sys.prefix + os.sep, sys.base_prefix + os.sep)
        for name, module in list(sys.modules.items()):
            path = str(vars(module).get("__file__")) if type(module) is ModuleType else ""
            if (
                path.startswith(self._original_prefix)
                and not path.startswith(installation_prefixes)
                and name.partition(".")[0] != "shortlist"
            ):
                self._emit_event("imported_from_original", name, path)
