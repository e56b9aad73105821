"""Run code in place of one of the project's tests, while that test's fixtures are set up."""

import os
import unittest
from collections.abc import Callable
from contextlib import AbstractContextManager, chdir
from typing import Any

import pytest

from shortlist.extract.python.source import INSTANCE_NAME

PYTEST_ARGUMENTS = (
    *("-q", "--no-header", "--override-ini=addopts="),
    *("-p", "no:cacheprovider", "-p", "no:randomly"),
)


def enter_working_directory(plan: dict[str, Any]) -> AbstractContextManager[None]:
    """Return a context in the working directory of ``plan``, unless a fixture chose another."""
    directory = os.getcwd()
    if directory == plan["project"]:
        directory = os.path.join(plan["run_directory"], "work")
    return chdir(directory)


class SubstitutionPlugin:
    """Calls ``action`` instead of the function of the first selected test."""

    def __init__(self, action: Callable[[pytest.Function], None]) -> None:
        self._action = action
        self.was_called = False
        self.selected_ids: list[str] = []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.selected_ids = [item.nodeid for item in items]
        function_ids = {test_id.partition("[")[0] for test_id in self.selected_ids}
        items[:] = items[:1] if len(function_ids) == 1 else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if isinstance(item, pytest.Function):
            self.was_called = True
            item.runtest = lambda: self._run_action(item)  # type: ignore[method-assign]

    def _run_action(self, item: pytest.Function) -> None:
        instance = item.instance
        if isinstance(instance, unittest.TestCase):  # pytest leaves these calls to unittest.
            item.addfinalizer(instance.doCleanups)
            instance.setUp()
            item.addfinalizer(instance.tearDown)
        self._action(item)


def replay_inside_test(plan: dict[str, Any], replay: Callable[[dict[str, Any]], None]) -> None:
    """Call ``replay`` with the fixture values of the origin test of ``plan``."""
    origin = plan["origin"]

    def run_replay(item: pytest.Function) -> None:
        with enter_working_directory(plan):
            values = {INSTANCE_NAME: item.instance, **item.funcargs}
            replay({name: values[name] for name in origin["fixtures"]})

    os.chdir(plan["project"])
    pytest.main(
        [*PYTEST_ARGUMENTS, "--capture=no", origin["test"]], [SubstitutionPlugin(run_replay)]
    )
    print(f"pytest could not set up {origin['test']}", flush=True)
