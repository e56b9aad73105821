"""``--from TEST``: run a test with its fixtures, and open a REPL on its variables."""

import asyncio
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

import pytest

from shortlist.extract.python.pytest_host import PYTEST_ARGUMENTS, SubstitutionPlugin
from shortlist.extract.python.runtime_patches import replace_main_module
from shortlist.extract.python.setup_copier import RESULT_NAME, SetupCopier
from shortlist.extract.python.source import INSTANCE_NAME
from shortlist.extract.session import ReplSession, print_to_terminal
from shortlist.model.errors import ShortlistError


def launch_from_test(
    test_id: str, session: ReplSession, run_repl: Callable[[ReplSession, dict[str, Any]], None]
) -> None:
    """Run the test ``test_id``, and call ``run_repl`` with ``session`` and the test's variables."""
    errors: list[ShortlistError] = []

    def open_repl(item: pytest.Function) -> None:
        try:
            copier = SetupCopier(item)
        except ShortlistError as error:
            errors.append(error)
            return
        variables, last_line = _run_test(item)
        session.add_setup(*copier.copy_setup(last_line))
        namespace = replace_main_module()
        for name, value in vars(item.module).items():
            if not name.startswith(("__", "@")):
                namespace[name] = value
        namespace |= variables
        names = ", ".join(sorted(variables)) or "no variables"
        print_to_terminal(f"shortlist: from {item.nodeid}: {names}")
        run_repl(session, namespace)

    plugin = SubstitutionPlugin(open_repl)
    pytest.main([*PYTEST_ARGUMENTS, "-q", "--capture=no", "--tb=short", test_id], [plugin])
    if errors:
        raise errors[0]
    if not plugin.was_called:
        raise ShortlistError(_describe_unrun_test(test_id, plugin.selected_ids))


def _describe_unrun_test(test_id: str, selected_ids: list[str]) -> str:
    if not selected_ids:
        return f"pytest finds no test {test_id}: give its id, as in tests/test_cart.py::test_total"
    if len(selected_ids) > 1:
        return f"{test_id} selects {len(selected_ids)} tests: name one, such as {selected_ids[0]}"
    return f"{test_id} is skipped, or pytest could not set it up: check that it runs under pytest"


def _run_test(item: pytest.Function) -> tuple[dict[str, Any], int]:
    """Return the variables of ``item`` when it returns or fails, and the last line that it ran."""
    code, last_line = inspect.unwrap(item.function).__code__, sys.maxsize
    local_values: dict[str, Any] = {}

    def capture_locals(frame: types.FrameType, event: str, value: object) -> None:
        nonlocal last_line
        if event == "return" and frame.f_code is code:
            local_values.update(frame.f_locals)
            last_line = frame.f_lineno

    function = item.obj if item.instance is None else getattr(item.instance, item.originalname)
    parameters = inspect.signature(function).parameters
    arguments = {name: item.funcargs[name] for name in parameters if name in item.funcargs}
    result = None
    sys.setprofile(capture_locals)
    try:
        if inspect.iscoroutinefunction(function):
            result = asyncio.run(function(**arguments))
        else:
            result = function(**arguments)
    except (Exception, pytest.fail.Exception) as error:
        print(f"the test failed: {type(error).__name__}: {error}", file=sys.stderr)
    finally:
        sys.setprofile(None)
    variables = {
        INSTANCE_NAME if name == "self" else name: value
        for name, value in local_values.items()
        if not name.startswith("@")  # Added by pytest's assertion rewriting.
    }
    if result is not None:
        variables[RESULT_NAME] = result
    return variables, last_line
