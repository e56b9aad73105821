"""``run``, ``select`` and ``why``, the plugin's options, and the settings."""

import json
import subprocess
import sys

import pytest

from tests.python.helpers import BREAK_FEE, SHOP_FILES, Project


@pytest.fixture
def shop(tmp_path):
    project = Project(tmp_path, SHOP_FILES)
    assert project.run_with_shortlist().last_line.startswith("shortlist: ran 2 of 2 tests")
    return project


def test_select_why_and_run(shop):
    shop.edit_file(*BREAK_FEE)
    plan = json.loads(shop.run_command("select", "--format", "json").stdout)
    (test,) = plan["tests"]
    assert (plan["total"], test["id"], test["suite"]) == (2, "test_lib.py::test_fee", "pytest")
    assert (
        test["reasons"][0].items()
        >= {"kind": "statement", "path": "lib.py", "line": 2, "name": "fee"}.items()
    )
    assert shop.run_command("select", "--format", "list").stdout == "test_lib.py::test_fee\n"
    assert "lib.py:2: a statement changed in fee" in shop.run_command("select").stdout

    assert shop.run_command("why", "test_lib.py").stdout.splitlines() == [
        "test_lib.py::test_fee runs",
        "  lib.py:2: a statement changed in fee [statement]",
        "test_lib.py::test_tax is skipped: it has a recorded pass, "
        "and nothing that it used has changed",
        "  lib.py changed, but in no line or name that it used",
    ]
    typo = shop.run_command("why", "test_fea")
    assert typo.returncode == 2 and "did you mean test_lib.py::test_fee" in typo.stderr

    run = shop.run_command("run")
    assert run.returncode == 1 and "ran 1 of 2 tests" in run.stdout.splitlines()[-1]


def test_why_shows_the_chain(tmp_path):
    lib = """
        from rates import RATE
        DOUBLE = RATE * 2
        def fee(n):
            return n * DOUBLE
        def tax(n):
            return 2
    """
    project = Project(tmp_path, {**SHOP_FILES, "lib.py": lib, "rates.py": "RATE = 1"})
    project.run_with_shortlist()
    project.edit_file("rates.py", "1", "2")
    assert project.run_command("why", "test_fee").stdout.splitlines()[1:] == [
        "  rates.py:1: RATE changed [name]",
        "    -> lib.py: DOUBLE differs after import [name]",
        "    -> lib.py:4: uses DOUBLE [name]",
    ]


def test_unaffected_files_are_not_collected(tmp_path):
    test_source = "import os\nos.write(2, b'collected other')\ndef test_other():\n    assert os"
    project = Project(tmp_path, {**SHOP_FILES, "test_other.py": test_source})
    assert "collected other" in project.run_with_shortlist("-s").output
    project.edit_file(*BREAK_FEE)
    later = project.run_with_shortlist("-s")
    assert "collected other" not in later.output and "ran 1 of 3 tests" in later.last_line


def test_all_reports_what_selection_would_miss(tmp_path):
    project = Project(
        tmp_path, {"test_lib.py": "import os\ndef test_it():\n    assert os.umask(0o22) != 0o77"}
    )
    project.run_with_shortlist(umask=0o22)
    later = project.run_with_shortlist("--shortlist-all", umask=0o77)
    assert later.status == 1 and "selection would have skipped test_lib.py::test_it" in later.output


def test_the_marker_and_the_settings(tmp_path):
    tests = """
        import os, pytest
        @pytest.mark.always
        def test_marked():
            assert 1
        def test_depends():
            assert 1
        def test_reads():
            assert open('version.txt').read() + os.environ['BUILD_ID']
    """
    settings = """
        ignore = ["version.txt"]
        ignore-env = ["BUILD_*"]
        depends = { "*::test_depends" = ["sql"] }
    """
    project = Project(
        tmp_path,
        {"test_it.py": tests, "shortlist.toml": settings, "version.txt": "1", "sql/a.sql": "1"},
    )
    assert project.run_with_shortlist("--strict-markers", env={"BUILD_ID": "1"}).status == 0
    project.write_files({"version.txt": "2", "sql/a.sql": "2"})
    assert project.run_with_shortlist("--strict-markers", env={"BUILD_ID": "2"}).executed_tests == {
        "test_marked",
        "test_depends",
    }


def test_a_bad_setting_is_named_and_the_tests_run(shop):
    shop.write_files({"shortlist.toml": "ignor = []"})
    later = shop.run_with_shortlist(env={"SHORTLIST_DEBUG": ""})
    assert len(later.executed_tests) == 2 and "unknown setting 'ignor'" in later.last_line


def test_values_of_variables_are_not_stored(tmp_path):
    project = Project(
        tmp_path, {"test_it.py": "import os\ndef test_it():\n    assert os.environ['TOKEN']"}
    )
    project.run_with_shortlist(env={"TOKEN": "hunter2"})
    script = (
        "from shortlist.cli.options import open_suites\n"
        "from shortlist.config.plan_options import PlanOptions\n"
        "with open_suites(PlanOptions()) as (suite,): print(suite.comparison.impact)"
    )
    stored = subprocess.check_output([sys.executable, "-c", script], cwd=project.root, text=True)
    assert "env:TOKEN" in stored and "hunter2" not in stored


def test_a_patch_on_standard_input(shop):
    patch = (
        "--- a/lib.py\n+++ b/lib.py\n@@ -1,3 +1,3 @@\n"
        " def fee(n):\n-    return n * 2\n+    return n + n\n \n"
    )
    assert shop.run_with_shortlist("--shortlist-patch=-", feed=patch).executed_tests == {"test_fee"}


def test_pytest_below_the_projects_root(tmp_path):
    project = Project(
        tmp_path,
        {f"api/{name}": text for name, text in {**SHOP_FILES, "pytest.ini": "[pytest]"}.items()},
    )
    assert project.run_command("run", directory="api").returncode == 0
    project.edit_file("api/lib.py", "n * 2", "n * 3")
    assert (
        project.run_command("select", "--format", "list", directory="api").stdout
        == "test_lib.py::test_fee\n"
    )
    assert "api/lib.py:2" in project.run_command("why", "test_fee", directory="api").stdout


def test_the_disabled_plugin_imports_few_modules(tmp_path):
    test = """
        import sys
        def test_it():
            assert len([name for name in sys.modules if name.startswith('shortlist')]) == 4
    """
    assert Project(tmp_path, {"test_it.py": test}).run_pytest().status == 0
