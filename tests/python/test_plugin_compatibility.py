"""Beside other plugins, outcomes and coverage stay the same, and selection still works."""

import json

import pytest

from tests.python.helpers import BREAK_FEE, SHOP_FILES, Project

TAX_TEST = "\ndef test_tax():\n    assert lib.tax(10) == 2\n"
DJANGO_FILES = {
    "settings.py": """
        INSTALLED_APPS = ['shop']
        DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': ':memory:'}}
    """,
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models
        class Sale(models.Model):
            n = models.FloatField(default=2)
    """,
}
# The plugin's arguments, the source of test_fee, and other files.
PLUGIN_CASES = {
    "xdist": ("-p xdist.plugin -n2", "def test_fee():\n    assert lib.fee(2) == 4", {}),
    "randomly": ("-p pytest_randomly", "def test_fee():\n    assert lib.fee(2) == 4", {}),
    "rerunfailures": (
        "-p pytest_rerunfailures --reruns 1",
        "ATTEMPTS = []\ndef test_fee():\n    ATTEMPTS.append(1)\n"
        "    assert len(ATTEMPTS) > 1 and lib.fee(2) == 4",
        {},
    ),
    "asyncio": (
        "-p pytest_asyncio.plugin --asyncio-mode=auto",
        "import asyncio\nasync def test_fee():\n"
        "    assert await asyncio.to_thread(lib.fee, 2) == 4",
        {},
    ),
    "hypothesis": (
        "-p _hypothesis_pytestplugin",
        "from hypothesis import given, settings, strategies\n"
        "@settings(max_examples=5, deadline=None)\n"
        "@given(strategies.integers(1, 9))\ndef test_fee(n):\n    assert lib.fee(n) == n + n",
        {},
    ),
    "pyfakefs": (
        "-p pyfakefs.pytest_plugin",
        "import os\ndef test_fee(fs):\n    fs.create_file('/a/n', contents='2')\n"
        "    assert not os.path.exists(lib.__file__) and lib.fee(int(open('/a/n').read())) == 4",
        {},
    ),
    "django": (
        "-p pytest_django.plugin --ds=settings -o pythonpath=.",
        "from shop.models import Sale\ndef test_fee(db):\n"
        "    assert lib.fee(Sale.objects.create().n) == 4",
        DJANGO_FILES,
    ),
    "subtests": (
        "",
        "import unittest\nclass Fees(unittest.TestCase):\n    def test_fee(self):\n"
        "        for n in (2, 0):\n"
        "            with self.subTest(n):\n                assert lib.fee(n) == n + n",
        {},
    ),
    "mocked system": (
        "-W error",
        "from unittest import mock\ndef test_fee():\n"
        "    with mock.patch('builtins.open'), mock.patch('os.stat'), "
        "mock.patch('os.getcwd'), mock.patch('time.time'):\n        assert lib.fee(2) == 4",
        {},
    ),
}


@pytest.mark.parametrize("plugin_name", PLUGIN_CASES)
def test_selection_works_with_plugin(plugin_name, tmp_path):
    arguments, test_fee, files = PLUGIN_CASES[plugin_name]
    project = Project(
        tmp_path, {**SHOP_FILES, "test_lib.py": f"import lib\n{test_fee}{TAX_TEST}", **files}
    )
    first = project.run_with_shortlist(*arguments.split())
    assert (first.status, first.executed_tests) == (0, {"test_fee", "test_tax"}), first.output

    project.edit_file(*BREAK_FEE)
    for _ in range(2):  # The second time, because it failed.
        later = project.run_with_shortlist(*arguments.split())
        assert (later.status, later.executed_tests, later.failed_tests) == (
            1,
            {"test_fee"},
            {"test_fee"},
        ), later.output


def test_coverage_report_is_unchanged(tmp_path):
    branching_source = SHOP_FILES["lib.py"].replace(
        "fee(n):\n", "fee(n):\n    if n < 0:\n        return 0\n"
    )
    project = Project(tmp_path, {**SHOP_FILES, "lib.py": branching_source})
    arguments = [
        "-p",
        "pytest_cov.plugin",
        "--cov=.",
        "--cov-branch",
        "--cov-report=json:../coverage.json",
    ]
    reports = []
    for run in (project.run_pytest, project.run_with_shortlist):
        assert run(*arguments).status == 0
        reports.append(json.loads((tmp_path / "coverage.json").read_text())["files"])
    assert reports[0] == reports[1]

    second_run = project.run_with_shortlist(*arguments)
    assert not second_run.executed_tests


def test_lines_are_recorded_under_a_debugger(tmp_path):
    test_source = (
        "import lib\ndef test_fee():\n    breakpoint()\n    assert lib.fee(2) == 4" + TAX_TEST
    )
    project = Project(tmp_path, {**SHOP_FILES, "test_lib.py": test_source})
    first = project.run_with_shortlist(feed="p 6 * 7\nc\n")
    assert first.status == 0 and "42" in first.output

    project.edit_file(*BREAK_FEE)
    later = project.run_with_shortlist(feed="c\n")
    assert later.executed_tests == later.failed_tests == {"test_fee"}


def test_ids_that_differ_on_each_run_still_run(tmp_path):
    test_header = (
        "import os, pytest, lib\n@pytest.mark.parametrize('n', [os.getpid()])\ndef test_fee(n):\n"
    )
    project = Project(
        tmp_path, {**SHOP_FILES, "test_lib.py": test_header + "    assert lib.fee(n) == n + n"}
    )
    assert project.run_with_shortlist().status == 0
    project.edit_file(*BREAK_FEE)
    assert project.run_with_shortlist().status == 1
