"""Record a pytest suite whose tests start a C program."""

from pathlib import Path

import pytest

from shortlist.languages.c.recording.flags import MODES
from tests.native.helpers import NativeProject

TEST_MODULE = """\
import os
import subprocess

import pytest

@pytest.fixture(scope="module")
def add_result():
    subprocess.run(["build/calc", "add"], check=True)

def test_add():
    subprocess.run(["build/calc", "add"], check=True, close_fds=False)

def test_sub():
    environment = {"PATH": os.defpath}
    subprocess.run("./calc sub", shell=True, check=True, env=environment, cwd="build")
    assert list(environment) == ["PATH"] and "GCOV_PREFIX" not in os.environ

def test_fixture(add_result):
    pass

def test_untraced():
    assert not os.system("build/calc add")

def test_python():
    pass
"""


def run_pytest(project: NativeProject, *arguments: str, check: bool = True) -> str:
    """Run pytest with selection and ``arguments`` in ``project``, and return its output."""
    options = ("-p", "shortlist.plugin", "-p", "no:cacheprovider", "--shortlist")
    return project.run_python(
        "-m", "pytest", *options, "-v", *arguments, check=check, SHORTLIST_DEBUG="1"
    )


def run_selected_tests(project: NativeProject) -> set[str]:
    """Return the names, without "test_", of the tests that a run in ``project`` executes."""
    lines = run_pytest(project, check=False).splitlines()
    return {
        line.split()[0].partition("::test_")[2]
        for line in lines
        if line.startswith("test_calc.py::")
    }


@pytest.fixture
def pytest_project(calc: NativeProject) -> NativeProject:
    (calc.root / "shortlist.toml").unlink()
    calc.write_file("test_calc.py", TEST_MODULE)
    return calc


@pytest.mark.parametrize("mode", MODES)
def test_changes_to_the_program_select_its_tests(pytest_project: NativeProject, mode: str) -> None:
    pytest_project.build_calc(mode)
    assert len(run_selected_tests(pytest_project)) == 5
    pytest_project.edit_file("calc.c", "a + b", "b + a")
    pytest_project.build_calc(mode)
    assert run_selected_tests(pytest_project) == {"add", "fixture", "untraced"}
    pytest_project.edit_file("calc.c", "a - b", "a + b")
    pytest_project.build_calc(mode)
    assert run_selected_tests(pytest_project) == {"sub", "untraced"}
    pytest_project.build_calc(mode, "-DNDEBUG")
    assert run_selected_tests(pytest_project) == {"add", "sub", "fixture", "untraced"}


def test_tests_of_a_stale_program_stay_selected(pytest_project: NativeProject) -> None:
    pytest_project.build_calc("functions")
    pytest_project.edit_file("calc.c", "a + b", "a * b")
    assert "build/calc is older than calc.c; rebuild it" in run_pytest(pytest_project)
    assert run_selected_tests(pytest_project) == {"add", "sub", "fixture"}


def test_server_is_a_dependency_of_each_test_during_its_lifetime(
    pytest_project: NativeProject,
) -> None:
    pytest_project.write_file(
        "main.c",
        """#include <stdio.h>
        int add(int, int);
        int main(void) {
            while (getchar() != EOF) printf("%d\\n", add(1, 2)), fflush(stdout);
        }""",
    )
    pytest_project.write_file(
        "test_calc.py",
        """from subprocess import PIPE, Popen
def test_before(): pass
def test_start():
    global server
    server = Popen("build/calc", stdin=PIPE, stdout=PIPE)
def test_request():
    assert server.communicate(b"?")[0] == b"3\\n"
def test_after(): pass
""",
    )
    pytest_project.build_calc("functions")
    run_pytest(pytest_project, "--shortlist-order=suite")
    pytest_project.edit_file("calc.c", "a + b", "b + a")
    assert run_selected_tests(pytest_project) == {"start", "request"}


def test_configured_suite_builds_first_and_records_in_workers(
    pytest_project: NativeProject, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "shortlist.plugin,xdist.plugin")
    pytest_project.configure_suite(
        "pytest", build_dir="build", build="mkdir -p build && gcc -g --coverage *.c -o build/calc"
    )
    pytest_project.run_shortlist("run", "-j2")
    pytest_project.edit_file("calc.c", "a - b", "a + b")
    assert pytest_project.select_tests() == {
        "test_calc.py::test_sub",
        "test_calc.py::test_untraced",
    }


@pytest.mark.parametrize("mode", MODES)
def test_recording_works_with_warnings_as_errors(
    pytest_project: NativeProject, mode: str, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    pytest_project.write_file("pytest.ini", "[pytest]\nfilterwarnings = error\n")
    pytest_project.write_file("Makefile", b"# Latin-1: caf\xe9\n")
    pytest_project.write_file("CMakeCache.txt", b"AUTHOR:STRING=caf\xe9\n")
    pytest_project.build_calc(mode)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # Compile the library too.
    monkeypatch.setenv("PYTHONWARNDEFAULTENCODING", "1")
    monkeypatch.setenv("PYTHONWARNINGS", "error")
    assert "5 passed" in run_pytest(pytest_project)
    assert run_selected_tests(pytest_project) == set()
