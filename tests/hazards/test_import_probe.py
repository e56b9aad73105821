"""The processes that compare import state: their limits, their cache, and their effects."""

import subprocess

import pytest

from tests.python.helpers import SHOP_FILES, Project

ADD_FUNCTION = ("lib.py", "def tax", "def tip(n):\n    return n // 10\n\n\ndef tax")
BOTH_TESTS = {"test_fee", "test_tax"}


def record_project(directory, prelude="", files=None):
    """Return the recorded shop project, with ``prelude`` at the top of its module."""
    files = SHOP_FILES | {"lib.py": prelude + SHOP_FILES["lib.py"]} | (files or {})
    project = Project(directory, files)
    assert project.run_with_shortlist().executed_tests == BOTH_TESTS
    return project


@pytest.mark.parametrize("statement", ["while True: pass", "__import__('time').sleep(100)"])
def test_deadline_selects_all_importers_and_says_so(tmp_path, statement):
    project = record_project(tmp_path)
    # The program's name is "pytest" only in the probe.
    prelude = f"import sys\nif 'pytest' == sys.argv[0]:\n    {statement}\n"
    project.edit_file("lib.py", "def fee", prelude + "def fee")

    run = project.run_with_shortlist(env={"SHORTLIST_PLANNING_SECONDS": "0.5"})

    assert run.executed_tests == BOTH_TESTS
    assert "planning reached its deadline of 0.5 s, so every test that imports lib.py" in run.output


def test_number_that_equals_the_process_id_is_no_change(tmp_path):
    library = "import os\nCODES = list(range(40_000))\nOWNER_PID = os.getpid()\n"
    library += "def configure():\n    pass\n"
    prelude = "import codes\ncodes.configure()\n"
    project = record_project(tmp_path, prelude, {"../site/codes.py": library})
    project.edit_file(*ADD_FUNCTION)

    assert not project.run_with_shortlist().executed_tests


def test_outside_effect_is_not_repeated(tmp_path):
    prelude = "with open('../imports.log', 'a') as log:\n    log.write('x')\n"
    project = record_project(tmp_path, prelude)
    project.edit_file(*ADD_FUNCTION)

    explanation = project.run_command("why", "test_lib.py::test_fee").stdout

    assert "lib.py has an effect outside the process (open)" in explanation
    assert (tmp_path / "imports.log").read_text() == "x"


def test_new_state_is_reused_as_the_next_old_state(tmp_path):
    project = record_project(tmp_path)
    project.edit_file(*ADD_FUNCTION)
    assert not project.run_with_shortlist().executed_tests
    cached = {
        path: path.stat().st_mtime_ns for path in project.root.glob(".git/*/import-snapshot-*")
    }

    project.edit_file("lib.py", "def tip(n)", "def tip(n, rate=10)")
    assert not project.run_with_shortlist().executed_tests

    paths = project.root.glob(".git/*/import-snapshot-*")
    assert len([path for path in paths if cached.get(path) != path.stat().st_mtime_ns]) == 1


def test_selection_and_coverage_in_addopts_do_not_reach_the_probe(tmp_path):
    settings = {"pytest.ini": "[pytest]\naddopts = --shortlist -p pytest_cov --cov=lib\n"}
    project = record_project(tmp_path, files=settings)
    project.edit_file(*ADD_FUNCTION)

    assert not project.run_with_shortlist().executed_tests


def test_patch_is_compared_without_changing_the_checkout(tmp_path):
    project = record_project(tmp_path, "RATE = 2\n")
    project.edit_file("lib.py", "n * 2", "n * RATE")
    project.run_with_shortlist()
    (tmp_path / "rate.diff").write_text(
        "--- a/lib.py\n+++ b/lib.py\n@@ -1,2 +1,2 @@\n-RATE = 2\n+from rates import RATE\n"
        " def fee(n):\n--- /dev/null\n+++ b/rates.py\n@@ -0,0 +1 @@\n+RATE = 3\n"
    )

    selected = project.run_command("select", "--patch", str(tmp_path / "rate.diff")).stdout

    assert "test_fee" in selected and "test_tax" not in selected


def test_since_compares_the_state_of_the_base_revision(tmp_path):
    project = record_project(tmp_path, "RATE = 2\n")
    project.edit_file("lib.py", "n * 2", "n * RATE")
    project.run_with_shortlist()
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["add", "."], [*identity, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=project.root, check=True)
    project.edit_file("lib.py", "RATE = 2", "RATE = 3")

    selected = project.run_command("select", "--since", "HEAD").stdout

    assert "test_fee" in selected and "test_tax" not in selected


def test_library_state_that_always_differs_is_no_change(tmp_path):
    library = {
        "../site/site-packages/clock.py": "import time\nSTART = str(time.time_ns())\n",
        "conftest.py": "import os, sys\nsys.path.append(os.path.abspath('../site/site-packages'))",
    }
    project = record_project(tmp_path, "import clock\n", library)
    project.edit_file(*ADD_FUNCTION)

    assert not project.run_with_shortlist().executed_tests


def test_deep_expression_is_matched_by_line(tmp_path):
    project = record_project(tmp_path, "def total(n):\n    return " + "+".join("n" * 1100) + "\n")
    project.edit_file("lib.py", "return n+", "return 1+")

    assert not project.run_with_shortlist().executed_tests
