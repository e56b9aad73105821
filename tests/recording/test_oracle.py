"""``benchmarks/oracle.py`` reports what a record lacks, and nothing else."""

import subprocess
import sys
from pathlib import Path

from tests.python.helpers import Project

ORACLE = Path(__file__).parents[2] / "benchmarks/oracle.py"
LIBRARY = """
    import functools

    @functools.cache
    def get_rate():
        return 2
"""
TESTS = """
    import itertools, lib

    counter = itertools.count()

    def test_first():
        next(counter)
        assert lib.get_rate()

    def test_reader():
        assert lib.get_rate()
"""
ORDER_DEPENDENT_TEST = """
    def test_order():
        if not next(counter):
            lib.get_rate()
"""


def run_oracle(tmp_path, tests):
    project = Project(tmp_path, {"lib.py": LIBRARY, "test_lib.py": tests})
    return subprocess.run(
        [sys.executable, ORACLE],
        cwd=project.root,
        env=project.get_environment(),
        capture_output=True,
        text=True,
    )


def test_credited_fill_is_not_hidden(tmp_path):
    result = run_oracle(tmp_path, TESTS)
    assert (result.returncode, " 0 hidden" in result.stdout) == (0, True), result.stdout


def test_line_that_runs_only_alone_is_hidden(tmp_path):
    result = run_oracle(tmp_path, TESTS + ORDER_DEPENDENT_TEST)
    assert result.returncode == 1
    assert "code:lib.py:5  (test_lib.py::test_order)" in result.stdout
