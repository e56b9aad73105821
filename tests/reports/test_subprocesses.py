"""A test that starts a process depends on lines that its coverage context does not show."""

from pathlib import Path

import pytest

from tests.reports.helpers import Workspace

FILES = {
    ".gitignore": "build/\n",
    "shortlist.toml": '[suite.unit]\nkind = "imported"\n',
    "shop/__init__.py": "",
    "shop/fee.py": """\
import subprocess as processes
import sys


def compute_fee():
    return 2


def get_currency():
    return "EUR"


def run_module() -> processes.CompletedProcess:
    return processes.run([sys.executable, "-m", "shop.fee"])


if __name__ == "__main__":
    compute_fee()
""",
    "tests/helpers.py": """\
from os import system


def run_shell():
    return system("true")


def run_indirectly():
    return run_shell()
""",
    "tests/conftest.py": """\
import subprocess

import pytest


@pytest.fixture(scope="session")
def server():
    return subprocess.check_output(["true"])
""",
    "tests/unit/test_plain.py": """\
from shop import fee


def test_fee():
    assert fee.get_currency() and fee.compute_fee()
""",
    "tests/test_fee.py": """\
import multiprocessing
import subprocess

from helpers import run_indirectly
from shop import fee


def test_unrelated():
    assert fee.get_currency() and subprocess.PIPE


def test_direct():
    assert fee.get_currency() and subprocess.run(["true"])


def test_library():
    assert fee.get_currency() and fee.run_module()


def test_helper():
    assert fee.get_currency() and not run_indirectly()


def test_multiprocessing():
    assert fee.get_currency() and multiprocessing.Process(target=fee.compute_fee)


def test_fixture(server):
    assert fee.get_currency()


def test_cached_fixture(server):
    assert fee.get_currency()


class TestServer:
    def setup_method(self):
        subprocess.call(["true"])

    def test_setup(self):
        assert fee.get_currency()
""",
}
AFFECTED = {"fee", "direct", "library", "helper", "multiprocessing", "fixture", "cached_fixture"}


@pytest.mark.parametrize("measured", [".", "shop"])
def test_tests_that_start_processes_are_selected(tmp_path: Path, measured: str):
    project = Workspace(tmp_path, FILES)
    options = ("-p", "pytest_cov.plugin", f"--cov={measured}", "--cov-context=test")
    project.run_python("-m", "pytest", *options, COVERAGE_CORE="ctrace")
    project.run_shortlist("import", ".coverage")
    assert project.select_tests() == set()
    project.edit_file("shop/fee.py", "return 2", "return 3")
    selected = {test_id.rpartition("::test_")[2] for test_id in project.select_tests()}
    assert selected >= AFFECTED | {"setup"}
    # If conftest.py is measured, every test below it shares the lines of its session fixture.
    assert ("unrelated" in selected) == (measured == ".")
