"""The process that runs a candidate module: each test alone, all in order, then all in reverse."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from shortlist.extract.python.guard import SideEffectGuard
from shortlist.extract.python.pytest_host import PYTEST_ARGUMENTS, enter_working_directory
from shortlist.extract.python.runtime_patches import disable_set_trace
from shortlist.extract.python.workers import initialize_worker


def main() -> None:
    plan = initialize_worker()
    arguments = [*PYTEST_ARGUMENTS, f"--rootdir={plan['project']}", "--tb=line", "--assert=plain"]
    if plan["origin"]:
        os.chdir(plan["project"])
    else:
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        arguments += ["-c", os.devnull, "--noconftest", "--disable-warnings"]
        arguments.append(f"--confcutdir={os.path.dirname(plan['file'])}")
    status = pytest.main([*arguments, plan["file"]], [_VerifierPlugin(plan)])
    sys.stdout.flush()
    os._exit(0 if status == 0 else 1)


class _VerifierPlugin:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._guard = SideEffectGuard(plan)
        # The project's own fixtures and conftest files run unguarded, as in any test run.
        self._guards_setup = not plan["origin"]
        self._failure: str | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Iterator[None]:
        Path(self._plan["results"]).touch()
        disable_set_trace()
        sys.path = _ProjectRelativePath(sys.path, self._plan["project"])
        self._guard.is_active = self._guards_setup
        try:
            return (yield)
        finally:
            self._guard.is_active = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failure = report.longreprtext.strip().splitlines()[-1].removeprefix("E").strip()

    def pytest_unconfigure(self) -> None:
        print(self._failure or "")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """Run each batch in a fork of this process, in which no test has run."""
        batches = [[item] for item in session.items]
        if len(batches) > 1:
            batches += [session.items, session.items[::-1]]
        for batch in batches:
            pid = os.fork()
            if pid == 0:
                self._run_batch(batch)
            if os.waitpid(pid, 0)[1]:
                self._record_result(batch[0], "it ended the process")
        return True

    def _run_batch(self, items: list[pytest.Item]) -> None:
        status = 1
        try:
            self._guard.wrap_database_drivers()
            for item, next_item in zip(items, [*items[1:], None], strict=True):
                self._failure = None
                self._guard.is_active = self._guards_setup
                item.ihook.pytest_runtest_protocol(item=item, nextitem=next_item)
                self._guard.is_active = False
                suffix = ", after other tests" if len(items) > 1 else ""
                self._record_result(item, self._failure and self._failure + suffix)
            status = 0
        finally:
            os._exit(status)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Iterator[None]:
        was_active, self._guard.is_active = self._guard.is_active, True
        try:
            with enter_working_directory(self._plan):
                return (yield)
        finally:
            self._guard.is_active = was_active

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and not self._failure:
            self._failure = call.excinfo.exconly().partition("\n")[0]

    def _record_result(self, item: pytest.Item, failure: str | None) -> None:
        test_name = item.nodeid.partition("::")[2].partition("[")[0]
        with open(self._plan["results"], "a", encoding="utf-8") as results:
            results.write(json.dumps([test_name, failure]) + "\n")


class _ProjectRelativePath(list[str]):
    """A ``sys.path`` whose relative entries resolve as when pytest runs in the project root."""

    def __init__(self, directories: list[str], project_root: str) -> None:
        super().__init__(directories)
        self._project_root = project_root

    def __iter__(self) -> Iterator[str]:
        return (os.path.join(self._project_root, directory) for directory in super().__iter__())
