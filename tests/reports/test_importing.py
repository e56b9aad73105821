"""The effect of an import on the records, for any format."""

import pytest

from shortlist.model.errors import StoreError
from shortlist.store.sqlite import SqliteStore
from tests.reports.helpers import Workspace, format_junit, format_lcov, make_document

FILES = {
    "lib/fee.js": "a\nb\nc\n",
    "lib/tax.js": "a\nb\nc\n",
    "rates.csv": "1\n",
    "docs/use.md": "Use it.\n",
}
ALL_TESTS = {"fee", "tax"}


@pytest.fixture
def project(tmp_path) -> Workspace:
    workspace = Workspace(tmp_path / "shop", FILES)
    workspace.commit_files()
    return workspace


@pytest.fixture
def imported(project: Workspace):
    for test in sorted(ALL_TESTS):
        project.write_file(f"{test}.info", format_lcov(test, f"lib/{test}.js", [1, 2], [3]))
        project.run_shortlist("import", f"{test}.info")
    assert project.get_plan() == {"total": 2, "left_out": 0, "tests": []}
    return project


def test_unparsed_file_is_matched_at_file_level(imported: Workspace):
    imported.edit_file("lib/fee.js", "c", "d")
    assert imported.select_tests() == {"fee"}
    assert "lib/fee.js" in imported.run_shortlist("why", "fee").stdout
    assert "lib/fee.js" in imported.run_shortlist("changes").stdout


@pytest.mark.parametrize("path", ["rates.csv", "lib/new.js"])
def test_unmentioned_file_selects_all_tests(imported: Workspace, path):
    imported.write_file(path, "2\n")
    for options in ((), ("--since", "HEAD")):
        assert {
            (t["id"], t["reasons"][0]["path"]) for t in imported.get_plan(*options)["tests"]
        } == {(t, path) for t in ALL_TESTS}


def test_patch_that_adds_file_selects_all_tests(imported: Workspace):
    imported.write_file("add.patch", "--- /dev/null\n+++ b/lib/new.js\n@@ -0,0 +1 @@\n+a\n")
    assert imported.select_tests() == set()
    assert imported.select_tests("--patch", "add.patch") == ALL_TESTS


def test_the_ignore_setting_covers_changed_and_new_files(imported: Workspace):
    imported.write_file("shortlist.toml", 'ignore = ["docs"]\n')
    imported.write_file("docs/use.md", "Use it well.\n")
    imported.write_file("docs/new.md", "New.\n")
    assert imported.select_tests() == set()


def test_run_command_explains_how_to_run_imported_tests(imported: Workspace):
    assert "select --format list" in imported.get_error_message("run")


def test_coverage_accumulates_until_record_is_stale(imported: Workspace):
    imported.write_file("more.info", format_lcov("fee", "lib/tax.js", [1]))
    imported.run_shortlist("import", "more.info")
    imported.edit_file("lib/fee.js", "c", "d")
    assert imported.select_tests() == {"fee"}
    imported.write_file("more.info", format_lcov("fee", "lib/tax.js", [1]))
    imported.run_shortlist("import", "more.info")
    imported.edit_file("lib/fee.js", "d", "e")
    assert imported.select_tests() == set()


def test_a_test_imported_at_other_content_is_never_lost(imported: Workspace):
    imported.edit_file("lib/fee.js", "c", "d")
    imported.write_file("late.info", format_lcov("late", "lib/fee.js", [1]))
    imported.run_shortlist("import", "late.info")
    imported.edit_file("lib/fee.js", "d", "c")
    assert imported.get_plan()["total"] == 3
    assert imported.select_tests() == {"late"}


def test_replace_deletes_tests_missing_from_reports(imported: Workspace):
    imported.run_shortlist("import", "fee.info", "--replace")
    assert imported.select_tests("--all") == {"fee"}


def test_at_records_against_a_revision(project: Workspace):
    project.edit_file("lib/fee.js", "a", "z")
    project.commit_files()
    project.write_file(
        "all.info", format_lcov("fee", "lib/fee.js", [1]) + format_lcov("tax", "lib/tax.js", [1])
    )
    assert "no revision 'nowhere'" in project.get_error_message(
        "import", "all.info", "--at", "nowhere"
    )
    project.run_shortlist("import", "all.info", "--at", "HEAD~1")
    assert project.select_tests() == {"fee"}


class TestResults:
    def test_outcomes_and_durations_join_coverage(self, imported: Workspace):
        cases = (
            '<testcase classname="s" name="fee" time="1,234.5"><failure/></testcase>',
            '<testcase name="tax" time="0,5"/>',
        )
        imported.write_file("results.xml", format_junit(*cases))
        imported.run_shortlist("import", "results.xml")
        assert imported.select_tests() == {"fee"}
        assert {test["id"]: test["seconds"] for test in imported.get_plan("--all")["tests"]} == {
            "fee": 1234.5,
            "tax": 0.5,
        }

    @pytest.mark.parametrize("name", ["shop.fee", "shop_fee", "fee"])
    def test_failure_imported_before_coverage_is_retained(self, project: Workspace, name):
        project.write_file(
            "results.xml", format_junit('<testcase classname="shop" name="fee"><error/></testcase>')
        )
        project.write_file("fee.info", format_lcov(name, "lib/fee.js", [1]))
        project.run_shortlist("import", "results.xml")
        project.run_shortlist("import", "fee.info")
        assert project.select_tests() == project.select_tests("--all") == {name}

    def test_pass_without_new_coverage_leaves_test_selected(self, imported: Workspace):
        imported.edit_file("lib/fee.js", "c", "d")
        imported.write_file(
            "results.xml",
            format_junit('<testcase name="fee"/>', '<testcase classname="a.B" name="new"/>'),
        )
        for _ in range(2):
            imported.run_shortlist("import", "results.xml")
            assert imported.select_tests() == {"fee", "a.B.new"}
        imported.write_file("fee.info", format_lcov("fee", "lib/fee.js", [1]))
        imported.run_shortlist("import", "fee.info")
        assert imported.select_tests() == {"a.B.new"}

    @pytest.mark.parametrize(
        "name", ["shop.FeeTest.flat", "shop.FeeTest#flat", "shop_FeeTest_flat", "FeeTest"]
    )
    def test_case_matches_alternative_test_names(self, project: Workspace, name):
        project.write_file("fee.info", format_lcov(name, "lib/fee.js", [1]))
        project.write_file(
            "results.xml",
            format_junit('<testcase classname="shop.FeeTest" name="flat()"><failure/></testcase>'),
        )
        project.run_shortlist("import", "results.xml", "fee.info")
        assert project.select_tests("--all") == project.select_tests() == {name}


class TestPaths:
    @pytest.mark.parametrize(
        "path",
        [
            "/ci/job 7/lib/fee.js",
            "C:\\agent\\shop\\lib\\fee.js",
            "../../lib/fee.js",
            "./lib//fee.js",
            "fee.js",
        ],
    )
    def test_paths_from_another_machine_are_resolved(self, project: Workspace, path):
        project.write_file(
            "fee.info",
            format_lcov("fee", path, [1]) + format_lcov("fee", "/usr/include/lib/tax.js", [1]),
        )
        project.run_shortlist("import", "fee.info")
        assert project.run_shortlist("export", "--format", "lcov").stdout.count("SF:") == 1
        project.edit_file("lib/fee.js", "c", "d")
        assert project.get_plan()["tests"][0]["reasons"][0]["kind"] == "file"

    def test_report_without_project_file_is_rejected_until_mapped(self, project: Workspace):
        project.write_file("fee.info", format_lcov("fee", "/app/dist/fee.js", [1]))
        assert "--map FROM=TO" in project.get_error_message("import", "fee.info")
        assert not (project.root / ".shortlist/store.db").exists()
        project.run_shortlist("import", "fee.info", "--map", "/app/dist=lib")
        assert "SF:lib/fee.js" in project.run_shortlist("export", "--format", "lcov").stdout

    def test_ambiguous_path_is_resolved_only_by_report_directory(self, project: Workspace):
        project.write_file("web/lib/fee.js", "a\n")
        project.write_file("fee.info", format_lcov("fee", "fee.js", [1]))
        assert "could be lib/fee.js or web/lib/fee.js" in project.get_error_message(
            "import", "fee.info"
        )
        project.write_file("web/coverage/lcov.info", format_lcov("fee", "lib/fee.js", [1]))
        project.run_shortlist("import", "web/coverage/lcov.info")
        assert "SF:web/lib/fee.js" in project.run_shortlist("export", "--format", "lcov").stdout

    def test_lines_past_end_of_file_leave_test_selected(self, project: Workspace):
        project.write_file("fee.info", format_lcov("fee", "lib/fee.js", [1, 90]))
        assert "--at REV" in project.run_shortlist("import", "fee.info").stderr
        assert project.select_tests() == {"fee"}


def test_no_test_is_recorded_as_depending_on_nothing(project: Workspace):
    project.write_file(
        "all.info",
        format_lcov("idle", "lib/fee.js", [], [1]) + format_lcov("lost", "/else/where.js", [1]),
    )
    project.run_shortlist("import", "all.info")
    assert project.select_tests() == {"idle", "lost"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("hello\n", "isn't recognised"),
        (b"\x1f\x8b\x08\x00", "truncated"),
        (b"SQLite format 3\0" + bytes(200), "isn't coverage.py's data"),
        (format_lcov("", "lib/fee.js", [1]), "--test ID"),
        (format_lcov("t", "lib/fee.js", [10**10]), "no line number"),
        ("SF:lib/fee.js\nDA:one,1\nend_of_record\n", "line 2"),
        (
            '<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite><testcase name="&a;"/></testsuite>',
            "entities",
        ),
        (
            '<!DOCTYPE coverage [<!ENTITY a SYSTEM "rates.csv">]><coverage>&a;</coverage>',
            "entities",
        ),
        (
            '<coverage><class filename="lib/fee.js"><line number="x" hits="1"/></class></coverage>',
            "isn't a number",
        ),
        (format_junit('<testcase name="t" time="soon"/>'), "in seconds"),
    ],
)
def test_invalid_report_is_rejected(project: Workspace, content, cause):
    project.write_file("report", content)
    message = project.get_error_message("import", "report")
    assert "report" in message and cause in message
    assert not (project.root / ".shortlist/store.db").exists()


def test_several_labels_reach_the_store_in_one_write(empty: Workspace, monkeypatch):
    write, calls = SqliteStore.write_batch, []

    def fail_second_write(store, *arguments):
        calls.append(arguments)
        if len(calls) > 1:
            raise StoreError("the disk is full")
        write(store, *arguments)

    monkeypatch.setattr(SqliteStore, "write_batch", fail_second_write)
    documents = [
        make_document("t", "f", 1, 2, [1], platform=platform) for platform in ("arm", "x86")
    ]
    empty.run_shortlist("import", empty.write_documents(documents))
    assert empty.export_documents() == documents


def test_corrupt_store_is_an_error(imported: Workspace):
    imported.write_file(".shortlist/store.db", "garbage" * 999)
    assert "store" in imported.get_error_message("select")


def test_imports_go_to_a_configured_suite(project: Workspace):
    project.write_file("fee.info", format_lcov("fee", "lib/fee.js", [1]))
    project.write_file(
        "shortlist.toml", '[suite.a]\nkind = "imported"\n[suite.b]\nkind = "imported"\n'
    )
    assert "with --suite" in project.get_error_message("import", "fee.info")
    project.run_shortlist("import", "fee.info", "--suite", "b")
    assert [(test["suite"], test["id"]) for test in project.get_plan("--all")["tests"]] == [
        ("b", "fee")
    ]


def test_pytest_tests_are_planned_beside_imported_ones(project: Workspace):
    project.write_file("test_own.py", "def test_own():\n    pass\n")
    project.write_file("fee.info", format_lcov("fee", "lib/fee.js", [1]))
    project.run_shortlist("import", "fee.info")
    project.edit_file("lib/fee.js", "c", "d")
    assert project.select_tests() == {"fee", "test_own.py::test_own"}


def test_export_escapes_names(empty: Workspace):
    from defusedxml.ElementTree import fromstring

    name, path = 'operator<<(a&, "b")\x07', "a&b <c>.c"
    empty.run_shortlist(
        "import", empty.write_documents([make_document("t", name, 1, 2, [1], file_name=path)])
    )
    root = fromstring(empty.run_shortlist("export", "--format", "cobertura").stdout)
    assert root.find(".//class").get("filename") == path
    assert root.find(".//method").get("name") == 'operator<<(a&; "b")?'


def test_cover_order_counts_all_lines_of_unparsed_file(imported: Workspace):
    imported.edit_file("lib/fee.js", "c", "d")
    assert [
        (test["id"], test["weight"]) for test in imported.get_plan("--order", "cover")["tests"]
    ] == [("fee", 2)]


def test_gaps_are_found_in_a_language_that_is_not_parsed(imported: Workspace):
    imported.write_file("lib/fee.js", "x\nb\ny\n")
    imported.write_file("lib/new.js", "// Why.\nif (a) {\n  b\n}\n")
    imported.write_file("lib/new.test.js", "a\n")
    assert imported.run_shortlist("gaps", "--format", "list").stdout.split() == [
        "lib/fee.js:3",
        "lib/new.js:2",
        "lib/new.js:3",
    ]
