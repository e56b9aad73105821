"""Recording changes no outcome and loses no line, whatever tests do with the interpreter."""

import pytest

from tests.python.helpers import SHOP_FILES, ForkedProject, Project
from tests.recording.helpers import assert_failure_is_detected, record_tests

# A definition whose body is on its first line, and an expression that runs it and equals 5.
ONE_LINERS = {
    "lambda": ("f = lambda: 5", "lib.f()"),
    "function": ("def f(): return 5", "lib.f()"),
    "decorated": ("@(lambda f: f)\ndef f(): return 5", "lib.f()"),
    "raising": ("def f(): raise KeyError(5)", "pytest.raises(KeyError, lib.f).value.args[0]"),
    "generator": ("def f(): yield 5", "next(lib.f())"),
    "resumed": ("def g(): yield 0; yield 5; yield 5\nf = g()\nnext(f)", "next(lib.f)"),
    "coroutine": ("async def f(): return 5", "asyncio.run(lib.f())"),
    "expression": ("f = (5 for _ in range(9))\nnext(f)", "next(lib.f)"),
    "class": ("def g():\n    return 5\nclass C: value = g()", "lib.C.value"),
}
TOOL_ID_TEST = """
    import sys, lib, pytest
    from sys import monitoring

    @pytest.mark.parametrize('tool_id', range(6))
    def test_tool(tool_id):
        assert monitoring.get_tool(tool_id) is None
        monitoring.use_tool_id(tool_id, 'profiler')
        assert monitoring.get_tool(tool_id) == 'profiler'
        names = []
        start = monitoring.events.PY_START
        monitoring.register_callback(tool_id, start, lambda code, _: names.append(code.co_name))
        monitoring.set_events(tool_id, start)
        lib.tax(10)
        monitoring.free_tool_id(tool_id)
        assert names == ['tax']

    def test_fee():
        assert lib.fee(2) == 4
"""


@pytest.mark.parametrize("name", ONE_LINERS)
def test_one_liner_counts_for_every_test(name, tmp_path):
    definition, expression = ONE_LINERS[name]
    tests = "".join(f"def test_{index}():\n    assert {expression} == 5\n" for index in (1, 2))
    source = f"import asyncio, pytest, lib\n{tests}"
    project = ForkedProject(tmp_path, {"lib.py": definition, "test_it.py": source})
    assert project.run_with_shortlist().status == 0
    project.write_files({"lib.py": definition.replace("5", "6")})
    result = project.run_with_shortlist()
    assert result.executed_tests == result.failed_tests == {"test_1", "test_2"}, result.output


def test_every_tool_id_is_available(tmp_path):
    project = ForkedProject(tmp_path, SHOP_FILES | {"test_lib.py": TOOL_ID_TEST})
    record_tests(project)
    project.edit_file("lib.py", "n * 2", "n * 3")
    result = project.run_with_shortlist()
    assert result.executed_tests == result.failed_tests == {"test_fee"}, result.output


def test_all_tool_ids_are_available_at_once(tmp_path):
    test = """
        import sys

        def test_tools():
            for tool_id in range(6):
                sys.monitoring.use_tool_id(tool_id, 'profiler')
            for tool_id in range(6):
                sys.monitoring.free_tool_id(tool_id)
    """
    project = ForkedProject(tmp_path, SHOP_FILES | {"test_a.py": test})
    assert project.run_with_shortlist().status == 0
    project.edit_file("lib.py", "n * 2", "n * 3")
    assert_failure_is_detected(project)


def test_encoding_warnings_as_errors(tmp_path):
    test = """
        import subprocess, sys

        def test_children():
            assert subprocess.check_output(['sh', 'greet.sh']) == b'hello\\n'
            assert subprocess.run([sys.executable, '-c', ''], capture_output=True).stderr == b''
    """
    project = Project(tmp_path, {"greet.sh": "echo hello\n", "test_it.py": test})
    record_tests(project, env={"PYTHONWARNDEFAULTENCODING": "1", "PYTHONWARNINGS": "error"})


def test_wrappers_can_be_inspected(tmp_path):
    test = """
        import inspect, linecache, os, sqlite3, sys, typing
        from unittest import mock

        def test_wrappers():
            for wrapper in (
                os.stat, os.readlink, linecache.getlines, sqlite3.connect,
                sys.monitoring.use_tool_id, os.environ.__getitem__, os.environ.__iter__,
            ):
                mock.create_autospec(wrapper)
                inspect.signature(wrapper.__call__)
                for _, method in inspect.getmembers(wrapper, inspect.ismethod):
                    typing.get_type_hints(method)
            mock.create_autospec(os.environ)
            assert 'follow_symlinks' in inspect.signature(os.stat).parameters
    """
    record_tests(ForkedProject(tmp_path, {"test_it.py": test}))
