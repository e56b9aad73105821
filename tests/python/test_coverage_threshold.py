"""``--cov-fail-under`` gives the same exit status as in a run of every test."""

import re

import pytest

from tests.python.helpers import ForkedProject, Project

COVERAGE_ARGUMENTS = ("-p", "pytest_cov.plugin", "--cov=shop")
FULL_RUN_MESSAGE = "running every test"
# 14 statements, of which the tests run 13.
FILES = {
    "shop/__init__.py": "",
    "shop/fees.py": "def fee():\n    return 5\n",
    "shop/taxes.py": """
        def tax(n):
            if n < 0:
                return 0
            from shop.rates import RATE
            return n * RATE

        def connect():
            return 1

        def untested():
            return 2
    """,
    "shop/rates.py": "BASE = 1\nSTEP = 1\nRATE = BASE + STEP\n",
    "test_fees.py": "from shop.fees import fee\ndef test_fee():\n    assert fee() == 5\n",
    "test_taxes.py": """
        import pytest
        from shop import taxes

        @pytest.fixture(scope='module')
        def connection():
            return taxes.connect()

        def test_tax(connection):
            assert taxes.tax(2) == 4

        def test_refund():
            assert taxes.tax(-1) == 0
    """,
}


def run_with_threshold(project, percent, *arguments):
    return project.run_with_shortlist(
        *COVERAGE_ARGUMENTS, f"--cov-fail-under={percent}", *arguments
    )


@pytest.mark.parametrize(
    ("arguments", "total"),
    [("", "92.86"), ("--cov-branch", "93.75"), ("-p xdist.plugin -n1", "92.86")],
)
def test_the_records_supply_the_skipped_tests(arguments, total, tmp_path):
    project = Project(tmp_path, FILES)
    assert f"{total}%" in run_with_threshold(project, 90, *arguments.split()).output
    project.edit_file("shop/fees.py", "5", "2 + 3")
    for percent, status, expected_tests in ((90, 0, {"test_fee"}), (90, 0, set()), (95, 1, set())):
        outcome = run_with_threshold(project, percent, *arguments.split())
        assert (outcome.status, outcome.executed_tests) == (status, expected_tests), outcome.output
        assert f"skipped tests is {total}%" in outcome.output
        assert FULL_RUN_MESSAGE not in outcome.output


def test_new_untested_code_fails_the_threshold_in_the_settings(tmp_path):
    settings = "[run]\nrelative_files = true\n[report]\nfail_under = 90\n"
    project = ForkedProject(tmp_path, {**FILES, ".coveragerc": settings})
    assert [project.run_with_shortlist(*COVERAGE_ARGUMENTS).status for _ in range(2)] == [0, 0]
    project.write_files({"shop/discounts.py": "def discount():\n    return 1\n"})
    assert project.run_with_shortlist(*COVERAGE_ARGUMENTS).status == 1


def test_a_deleted_test_no_longer_counts(tmp_path):
    project = ForkedProject(tmp_path, FILES)
    assert run_with_threshold(project, 90).status == 0
    (project.root / "test_fees.py").unlink()
    assert run_with_threshold(project, 90).status == 1


def test_tests_that_a_filter_excludes_do_not_count(tmp_path):
    project = ForkedProject(tmp_path, FILES)
    assert run_with_threshold(project, 90).status == 0
    assert run_with_threshold(project, 90, "-k", "not refund").status == 1


@pytest.mark.parametrize(("settings", "status"), [("", 1), ("[run]\npatch = subprocess\n", 0)])
def test_a_child_process_counts_only_if_coverage_measures_it(settings, status, tmp_path):
    test = """
        import subprocess, sys
        def test_child():
            subprocess.run([sys.executable, '-c', 'from shop.taxes import *; untested()'])
    """
    project = Project(tmp_path, {**FILES, "test_child.py": test, ".coveragerc": settings})
    assert [run_with_threshold(project, 100).status for _ in range(2)] == [status, status]


@pytest.mark.parametrize(("percent", "status"), [(80, 0), (90, 1)])
def test_every_test_runs_if_the_lines_do_not_decide_a_branch(percent, status, tmp_path):
    files = {
        "shop/__init__.py": "def log(n):\n    if n:\n        print(n)\n",
        "test_log.py": "import shop\ndef test_log():\n    shop.log(1)\n",
    }
    project = ForkedProject(tmp_path, files)
    arguments = ("--cov-branch", "--cov-report=xml:../coverage.xml")
    assert run_with_threshold(project, percent, *arguments).status == status

    outcome = run_with_threshold(project, percent, *arguments)
    assert (outcome.status, outcome.executed_tests) == (status, set()), outcome.output
    assert (FULL_RUN_MESSAGE in outcome.output) == bool(status)
    assert re.search(r"is (at least )?80.00%", outcome.output)
    assert 'lines-covered="1"' in (tmp_path / "coverage.xml").read_text(encoding="utf-8")
