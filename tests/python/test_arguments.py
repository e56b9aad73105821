"""pytest's arguments: argument files, test filters, and options that move the root directory."""

import shutil

import pytest

from tests.python.helpers import BREAK_FEE, SHOP_FILES, ForkedProject, Project

WARNING_TEST = "import warnings\ndef test_warning():\n    warnings.warn('old')\n"
OTHER_TEST = """
    import os, pytest
    os.write(2, b'collected other')
    @pytest.mark.slow
    def test_other():
        pass
"""


@pytest.mark.parametrize("source", ["command line", "environment", "ini file"])
def test_options_in_nested_argument_files_are_inputs(source, tmp_path):
    files = {"test_warning.py": WARNING_TEST, "outer": "@inner\n", "inner": "-W\nignore\n"}
    if source == "ini file":
        files["pytest.ini"] = "[pytest]\naddopts = @outer\n"
    project = ForkedProject(tmp_path, files)
    arguments = ["@outer"] if source == "command line" else []
    env = {"PYTEST_ADDOPTS": "@outer"} if source == "environment" else {}
    assert project.run_with_shortlist(*arguments, env=env).executed_tests == {"test_warning"}

    project.write_files({"inner": "-W\nignore\n--tb=short\n"})
    assert not project.run_with_shortlist(*arguments, env=env).executed_tests
    assert not project.run_command("select", "--format=list", "--", *arguments, env=env).stdout

    project.write_files({"inner": "-W\nerror\n"})
    assert project.run_command("select", "--format=list", "--", *arguments, env=env).stdout
    assert project.run_with_shortlist(*arguments, env=env).failed_tests == {"test_warning"}


def test_an_argument_file_of_test_ids_reruns_nothing(tmp_path):
    project = ForkedProject(tmp_path, {**SHOP_FILES, "ids": "test_lib.py::test_fee\n"})
    assert project.run_with_shortlist("@ids").executed_tests == {"test_fee"}
    project.write_files({"ids": "test_lib.py::test_fee\ntest_lib.py::test_tax\n"})
    assert project.run_with_shortlist("@ids").executed_tests == {"test_tax"}


@pytest.mark.parametrize("option", ["-ktest_typo", "-mfast", "--deselect=test_"])
def test_a_filter_that_matches_no_test_exits_5(option, tmp_path):
    project = ForkedProject(tmp_path, SHOP_FILES)
    project.run_with_shortlist()
    assert [project.run_with_shortlist(option).status for _ in range(2)] == [5, 5]
    assert project.run_command("run", "--", option).returncode == 5


def test_a_filter_that_matches_unaffected_tests_is_evaluated_once(tmp_path):
    project = ForkedProject(tmp_path, {**SHOP_FILES, "test_other.py": OTHER_TEST})
    project.run_with_shortlist()
    first, second = (project.run_with_shortlist("-s", "-m", "slow") for _ in range(2))
    assert (first.status, first.executed_tests, second.status, second.executed_tests) == (
        0,
        set(),
        0,
        set(),
    )
    assert "collected other" in first.output and "collected other" not in second.output

    project.edit_file("test_other.py", "@pytest.mark.slow\n", "")
    project.run_with_shortlist()
    assert project.run_with_shortlist("-m", "slow").status == 5


def test_evaluating_a_filter_loses_no_test_of_a_file_with_doctests(tmp_path):
    project = ForkedProject(tmp_path, SHOP_FILES)
    project.write_files(
        {"test_lib.py": '""">>> 1\n1\n"""\n' + (project.root / "test_lib.py").read_text()}
    )
    project.run_with_shortlist("--doctest-modules")
    assert project.run_with_shortlist("--doctest-modules", "-k", "test_lib").status == 0
    project.edit_file(*BREAK_FEE)
    assert project.run_with_shortlist("--doctest-modules").failed_tests == {"test_fee"}


def create_broken_checkout(project):
    """Record ``project``, and return the directory of a copy in which test_fee fails."""
    project.run_with_shortlist()
    checkout = shutil.copytree(project.root, project.root.with_name("feature"))
    (checkout / "lib.py").write_text(SHOP_FILES["lib.py"].replace(*BREAK_FEE[1:]), encoding="utf-8")
    return checkout


@pytest.mark.parametrize(
    "arguments",
    [
        "--shortlist-store=../project/.shortlist",
        "--rootdir ../project",
        "--rootdir=../project test_lib.py",
        "--junit-prefix=x --shortlist-store ../project/.shortlist .",
    ],
)
def test_the_checkout_with_the_tests_is_compared(arguments, tmp_path):
    project = Project(tmp_path, SHOP_FILES)
    outcome = project.run_with_shortlist(*arguments.split(), cwd=create_broken_checkout(project))
    assert (outcome.status, outcome.failed_tests) == (1, {"test_fee"}), outcome.output


def test_an_ini_file_in_another_checkout(tmp_path):
    project = Project(tmp_path, SHOP_FILES)
    arguments = ("-c", "../project/pytest.ini")
    checkout = create_broken_checkout(project)
    project.run_with_shortlist(*arguments)
    assert project.run_with_shortlist(*arguments, cwd=checkout).failed_tests == {"test_fee"}


def test_a_separate_value_that_changes_the_root_directory_is_refused(tmp_path):
    project = Project(tmp_path, SHOP_FILES)
    checkout = create_broken_checkout(project)
    outcome = project.run_with_shortlist("--shortlist-store", "../project/.shortlist", cwd=checkout)
    assert outcome.status == 4 and "--shortlist-store=../project/.shortlist" in outcome.output


def test_a_record_of_another_file_with_the_same_id_is_not_used(tmp_path):
    files = {
        "first/test_it.py": "def test_it():\n    assert True",
        "second/test_it.py": "def test_it():\n    assert False",
        "shortlist.toml": "[suite.unit]\nkind = 'pytest'",
        "root/README": "",
    }
    project = ForkedProject(tmp_path, files)
    assert project.run_with_shortlist("--rootdir=root", "first").status == 0
    assert project.run_with_shortlist("--rootdir=root", "second").status == 1
    assert project.run_with_shortlist("--rootdir=root", "first").status == 0
    assert project.run_with_shortlist("--rootdir=root", "second").status == 1
