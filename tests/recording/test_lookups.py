"""Lookups by computed name are recorded with the project classes or the module that they search."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from textwrap import dedent
from types import CodeType

import pytest

from shortlist.languages.python.recording.local_events import LocalEventTool
from shortlist.languages.python.recording.lookups import MAX_EXACT_COUNT, LookupObserver
from shortlist.languages.python.recording.path_classifier import PathClassifier
from shortlist.model import keys
from tests.python.helpers import ForkedProject

CLASSES = """
    class Base:
        size = 1

    class Shape(Base):
        def visit_square(self): ...

    def get_name():
        return "size"
"""
CASES = {
    "getattr(Base(), name)": {"Base\tsize"},
    "hasattr(Shape, name)": {"Base\tsize", "Shape\tsize"},
    "getattr(Base(), 'visit_' + name, None)": {"Base\tvisit_size"},
    "getattr(Base(), f'visit_{type(name).__name__}', None)": {"Base\tvisit_str"},
    "getattr(Base(), 'visit_%s' % name.upper(), None)": {"Base\tvisit_SIZE"},
    "getattr(Base(), 'visit_{}'.format(name), None)": {"Base\tvisit_*"},
    "getattr(Base(), 'visit_' + get_name(), None)": {"Base\tvisit_*"},
    "getattr(Base(), get_name())": {"Base\t?"},
    "getattr(Base(), get_name(), None)": {"Base\t*"},
    "setattr(Base(), name, 2)": {"Base\tsize"},
    "dir(Base())": {"Base\t*"},
    "vars(Base)": {"Base\t*"},
    "getattr(Base(), 'size')": set(),
    "getattr('', name, None)": set(),
    "try: getattr(Base(), get_name()[::-1])\n    except AttributeError: pass": {
        "Base\t?",
        "Base\t*",
    },
    f"for _ in range({MAX_EXACT_COUNT + 1}): getattr(Base(), 'visit_' + name, None)": {
        "Base\tvisit_size",
        "Base\tvisit_*",
    },
}


@pytest.fixture(scope="module")
def tool():
    tool = LocalEventTool(lambda: None)
    functions = dict(vars(sys.monitoring))
    assert tool.start_tool()
    yield tool
    tool.stop_tool()
    vars(sys.monitoring).update(functions)


@pytest.mark.parametrize("statement", CASES)
def test_lookup_keys(statement, tool, tmp_path, monkeypatch):
    path = tmp_path.resolve() / "shapes.py"
    source = f"{dedent(CLASSES)}\ndef run(name):\n    {statement}\n"
    path.write_text(source, encoding="utf-8")
    spec = spec_from_file_location("shapes", path)
    module = module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "shapes", module)
    spec.loader.exec_module(module)
    reported = set()
    observer = LookupObserver(
        PathClassifier(str(path.parent)), tool, lambda found, _: reported.update(found)
    )
    code: CodeType = module.run.__code__
    observer.instrument_code(code)

    module.run("size")

    assert reported == {f"{keys.LOOKUP}shapes.py::{suffix}" for suffix in CASES[statement]}


CHILD_TESTS = {
    "subprocess": """
        def has_name(name):
            program = "import sys, lib; sys.exit(hasattr(lib.Base(), sys.argv[1]))"
            return subprocess.call([sys.executable, "-c", program, name])
    """,
    "fork": """
        def has_name(name):
            if not (process_id := os.fork()):
                os._exit(hasattr(lib.Base(), name))
            return os.waitpid(process_id, 0)[1]
    """,
}


@pytest.mark.parametrize("helper", CHILD_TESTS.values(), ids=CHILD_TESTS)
def test_lookup_in_a_child_process(helper, tmp_path):
    tests = "import os, subprocess, sys, lib\n" + dedent(helper)
    tests += "def test_width():\n    assert not has_name('htdiw'[::-1])\n"
    project = ForkedProject(tmp_path, {"lib.py": CLASSES, "test_lib.py": tests})
    assert project.run_with_shortlist().status == 0
    project.edit_file("lib.py", "size = 1", "size = 1\n    width = 2")
    assert project.run_with_shortlist().failed_tests == {"test_width"}


def test_lookup_by_monkeypatch(tmp_path):
    tests = """
        import lib

        def test_patch(monkeypatch):
            monkeypatch.setattr("lib.ti" + str("me"), None)
    """
    project = ForkedProject(tmp_path, {"lib.py": "import time\nONE = 1\n", "test_lib.py": tests})
    assert project.run_with_shortlist().status == 0
    project.edit_file("lib.py", "import time\n", "")
    assert project.run_with_shortlist().failed_tests == {"test_patch"}
