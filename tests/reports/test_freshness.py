"""A report is no evidence for content that is newer than the report."""

import os
import shutil
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.reports.helpers import (
    OLD_COMMIT_DATE,
    Workspace,
    format_junit,
    format_lcov,
    wait_for_clock_tick,
)

FILES = {
    ".gitignore": "reports/\n",
    "lib/fee.js": "a\nb\n",
    "lib/tax.js": "a\nb\n",
    "data/rates.csv": "1\n",
    "data/zones.csv": "2\n",
    "docs/use.md": "Usage\n",
    "shortlist.toml": 'ignore = ["docs"]\n',
}
COVERAGE = format_lcov("fee", "lib/fee.js", [1]) + format_lcov("tax", "lib/tax.js", [1])
PASSES = format_junit('<testcase name="fee"/>', '<testcase name="tax"/>')
ALL_TESTS = {"fee", "tax"}


@pytest.fixture
def project(tmp_path: Path) -> Workspace:
    """A project with reports that have not been imported."""
    workspace = Workspace(tmp_path / "project", FILES)
    workspace.commit_files(date=OLD_COMMIT_DATE)
    workspace.write_file("samples/untracked.bin", "1")
    workspace.write_file("samples/other.bin", "2")
    workspace.write_file("reports/coverage.info", COVERAGE)
    workspace.write_file("reports/results.xml", PASSES)
    wait_for_clock_tick()
    return workspace


def edit_source(project: Workspace) -> None:
    project.edit_file("lib/fee.js", "a", "z")


def edit_and_restore_mtime(project: Workspace) -> None:
    status = (project.root / "lib/fee.js").stat()
    edit_source(project)
    os.utime(project.root / "lib/fee.js", ns=(status.st_atime_ns, status.st_mtime_ns))


def commit_deletion(project: Workspace) -> None:
    project.run_command("git", "rm", "-q", "data/rates.csv")
    project.commit_files()


def swap_directories(project: Workspace) -> None:
    for old, new in (("data", "swap"), ("samples", "data"), ("swap", "samples")):
        (project.root / old).rename(project.root / new)


def remove_untracked_files(project: Workspace) -> None:
    shutil.rmtree(project.root / "samples")


CHANGES: dict[str, tuple[Callable[[Workspace], object], set[str]]] = {
    "source": (edit_source, {"fee"}),
    "same mtime": (edit_and_restore_mtime, {"fee"}),
    "data": (lambda project: (project.root / "data/rates.csv").write_bytes(b"3"), ALL_TESTS),
    "added": (lambda project: (project.root / "lib/new.js").write_bytes(b"a"), ALL_TESTS),
    "deleted data": (lambda project: (project.root / "data/rates.csv").unlink(), ALL_TESTS),
    "deleted source": (lambda project: (project.root / "lib/fee.js").unlink(), ALL_TESTS),
    "deleted untracked": (lambda project: (project.root / "samples/other.bin").unlink(), ALL_TESTS),
    "deleted directory": (remove_untracked_files, ALL_TESTS),
    "committed deletion": (commit_deletion, ALL_TESTS),
    "swapped directories": (swap_directories, ALL_TESTS),
    "ignored": (lambda project: (project.root / "docs/use.md").write_bytes(b"New"), set()),
    "commit only": (Workspace.commit_files, set()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_change_after_report_leaves_affected_tests_selected(project: Workspace, change: str):
    apply_change, expected = CHANGES[change]
    apply_change(project)
    diagnostics = project.run_shortlist("import", "reports").stderr
    assert project.select_tests() == expected
    assert diagnostics.count("changed after the test's report was written") == bool(expected)


def test_outdated_report_neither_renews_nor_invalidates_records(project: Workspace):
    project.run_shortlist("import", "reports")
    edit_source(project)
    for path in ("reports/results.xml", "reports/coverage.info", "reports"):
        project.run_shortlist("import", path)
        assert project.select_tests() == {"fee"}
    project.write_file("reports/results.xml", PASSES)
    project.run_shortlist("import", "reports")
    assert project.select_tests() == {"fee"}
    project.write_file("reports/coverage.info", COVERAGE)
    project.run_shortlist("import", "reports")
    assert project.select_tests() == set()


def test_outdated_pass_does_not_clear_failure(project: Workspace):
    edit_source(project)
    project.write_file("reports/coverage.info", COVERAGE)
    project.write_file(
        "reports/new.xml", format_junit('<testcase name="fee"><failure/></testcase>')
    )
    project.run_shortlist("import", "reports/coverage.info", "reports/new.xml")
    assert (
        "1 test will stay selected" in project.run_shortlist("import", "reports/results.xml").stderr
    )
    assert [test["reasons"][0]["kind"] for test in project.get_plan()["tests"]] == ["failed"]


COBERTURA = """<coverage timestamp="{}"><class filename="lib/fee.js">
<line number="1" hits="1"/></class></coverage>"""
JACOCO = """<report><sessioninfo start="{}"/><package name="lib"><sourcefile name="fee.js">
<line nr="1" ci="1"/></sourcefile></package></report>"""
JUNIT = '<testsuite timestamp="{}"><testcase name="fee"/></testsuite>'
COVERAGE_JSON = """{{"meta": {{"timestamp": "{}", "show_contexts": false}},
"files": {{"lib/fee.js": {{"executed_lines": [1]}}}}}}"""


@pytest.mark.parametrize(("age_seconds", "expected"), [(60, {"fee"}), (0, set())])
@pytest.mark.parametrize(
    ("template", "format_time"),
    [
        (COBERTURA, int),
        (COBERTURA, lambda seconds: int(seconds * 1000)),
        (JACOCO, lambda seconds: int(seconds * 1000)),
        (JUNIT, lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat()),
        (JUNIT, lambda seconds: datetime.fromtimestamp(int(seconds)).isoformat()),
        (COVERAGE_JSON, lambda seconds: datetime.fromtimestamp(seconds).isoformat()),
    ],
    ids=["gcovr", "cobertura", "jacoco", "pytest", "ctest", "coverage.py"],
)
def test_timestamp_dates_copied_report(
    project: Workspace, template: str, format_time, age_seconds: int, expected: set[str]
):
    edit_source(project)
    project.write_file("reports/copy", template.format(format_time(time.time() - age_seconds)))
    project.write_file("reports/fee.info", format_lcov("fee", "lib/fee.js", [1]))
    project.run_shortlist("import", "reports/copy", "reports/fee.info", "--test", "fee")
    assert project.select_tests() == expected


def commit_later(project: Workspace) -> None:
    """Commit with a date that is clearly later than the reports, despite git's resolution."""
    project.commit_files(date=f"{int(time.time()) + 2} +0000")


def test_revision_newer_than_report_leaves_affected_tests_selected(project: Workspace):
    edit_source(project)
    project.commit_files()
    project.run_shortlist("import", "reports", "--at", "HEAD")
    assert project.select_tests() == {"fee"}


def test_revision_is_trusted_in_reused_checkout(project: Workspace):
    remove_untracked_files(project)
    (project.root / "data/rates.csv").touch()
    project.run_shortlist("import", "reports", "--at", "HEAD")
    assert project.select_tests() == set()


@pytest.mark.parametrize("options", [(), ("--at", "HEAD")])
@pytest.mark.parametrize("expected", [set(), {"fee"}], ids=["same commit", "later commit"])
def test_new_clone_imports_artifact(project: Workspace, options: tuple[str], expected: set[str]):
    if expected:
        remove_untracked_files(project)
        edit_source(project)
        commit_later(project)
    project.run_command("git", "clone", "-q", ".", "../clone")
    clone = Workspace(project.root.parent / "clone")
    clone.run_shortlist("import", str(project.root / "reports"), *options)
    assert clone.select_tests() == expected


def test_edit_in_new_clone_is_detected(project: Workspace):
    project.run_command("git", "clone", "-q", ".", "../clone")
    clone = Workspace(project.root.parent / "clone")
    edit_source(clone)
    clone.run_shortlist("import", str(project.root / "reports"))
    assert clone.select_tests() == {"fee"}


def test_switch_to_older_commit_is_detected(project: Workspace):
    edit_source(project)
    project.run_command("git", "add", "samples")
    project.commit_files(date=OLD_COMMIT_DATE)
    project.write_file("reports/coverage.info", COVERAGE)
    wait_for_clock_tick()
    project.run_command("git", "checkout", "-q", "HEAD~1")
    project.run_shortlist("import", "reports/coverage.info")
    assert "fee" in project.select_tests()


def test_change_is_detected_without_git(project: Workspace):
    shutil.rmtree(project.root / ".git")
    project.write_file("reports/coverage.info", COVERAGE)
    edit_source(project)
    project.run_shortlist("import", "reports/coverage.info")
    assert project.select_tests() == {"fee"}


class TestDependsSetting:
    SETTINGS = 'ignore = ["docs"]\n[depends]\nfee = ["docs", "env:FEE_RATE"]\n'

    @pytest.fixture
    def imported(self, project: Workspace) -> Workspace:
        project.write_file("shortlist.toml", self.SETTINGS)
        project.run_shortlist("import", "reports")
        assert project.select_tests() == set()
        return project

    def test_declared_file_selects_test(self, imported: Workspace):
        imported.edit_file("docs/use.md", "Usage", "Use")
        assert imported.select_tests() == {"fee"}
        imported.run_shortlist("import", "reports")
        assert imported.select_tests() == {"fee"}

    def test_declared_variable_selects_test(self, imported: Workspace, monkeypatch):
        monkeypatch.setenv("FEE_RATE", "2")
        for _ in range(3):
            assert imported.select_tests() == {"fee"}
            imported.run_shortlist("import", "reports")
        wait_for_clock_tick()
        imported.write_file("reports/coverage.info", COVERAGE)
        imported.run_shortlist("import", "reports")
        assert imported.select_tests() == set()

    def test_changed_setting_selects_tests(self, imported: Workspace):
        imported.write_file("shortlist.toml", self.SETTINGS + 'tax = ["docs"]\n')
        assert imported.select_tests() == ALL_TESTS

    def test_setting_added_after_import_selects_tests(self, project: Workspace):
        project.run_shortlist("import", "reports")
        project.write_file("shortlist.toml", self.SETTINGS)
        assert project.select_tests() == ALL_TESTS
        project.run_shortlist("import", "reports/results.xml")
        assert project.select_tests() == ALL_TESTS
