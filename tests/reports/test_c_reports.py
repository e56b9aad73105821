"""Reports written by gcov, lcov, genhtml and gcovr."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from pycobertura import Cobertura

from shortlist.coverage_io.formats.reading import read_coverage
from shortlist.model.errors import ShortlistError
from shortlist.model.lines import iter_line_numbers
from tests.reports.helpers import C_FILES, Workspace, require_programs

EXECUTED_LINES = {"src/calc.c": [3, 5, 7], "src/calc.h": [1], "src/main.c": [3, 5, 6]}
REPORTS = (
    "lcov.info",
    "genhtml",
    "text",
    "stdout.gcov",
    "json",
    "stdout.json",
    "gcovr",
    "gcovr.json",
    "gcovr.xml",
    "gcovr.info",
    "single.html",
)


def record_reports(project: Workspace, test: str, argument: str, every_format: bool) -> None:
    """Run one test, and write its reports in build/<test>."""
    output_directory = f"build/{test}"
    for counters in project.root.glob("build/*.gcda"):
        counters.unlink()
    project.run_command("./calc", argument, directory="build")
    data = sorted(path.name for path in project.root.glob("build/*.gcda"))
    project.write_file(
        f"{output_directory}/stdout.json",
        project.run_command("gcov", "--json-format", "--stdout", *data, directory="build"),
    )
    if not every_format:
        return
    project.write_file(
        f"{output_directory}/stdout.gcov",
        project.run_command("gcov", "-abcum", "--stdout", *data, directory="build"),
    )
    for directory, flags, pattern in (
        ("text", "-b", "*.gcov"),
        ("json", "--json-format", "*.gcov.json.gz"),
    ):
        project.run_command("gcov", flags, *data, directory="build")
        (project.root / output_directory / directory).mkdir()
        for file in project.root.glob(f"build/{pattern}"):
            file.rename(project.root / output_directory / directory / file.name)
    project.run_command(
        "lcov", "-q", "-c", "-d", "build", "-t", test, "-o", f"{output_directory}/lcov.info"
    )
    project.run_command(
        "genhtml", "-q", f"{output_directory}/lcov.info", "-o", f"{output_directory}/genhtml"
    )
    (project.root / output_directory / "gcovr").mkdir()
    formats = [
        "--json",
        f"{output_directory}/gcovr.json",
        "--cobertura",
        f"{output_directory}/gcovr.xml",
        "--lcov",
        f"{output_directory}/gcovr.info",
    ]
    project.run_python(
        "-m", "gcovr", *formats, "--html-details", f"{output_directory}/gcovr/index.html"
    )
    project.run_python(
        "-m", "gcovr", "--html-single-page", "--html-details", f"{output_directory}/single.html"
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory: pytest.TempPathFactory) -> Workspace:
    require_programs("gcc", "gcov", "lcov", "genhtml")
    project = Workspace(tmp_path_factory.mktemp("built"), C_FILES)
    project.commit_files()
    (project.root / "build").mkdir()
    project.run_command(
        "gcc", "--coverage", "../src/calc.c", "../src/main.c", "-o", "calc", directory="build"
    )
    record_reports(project, "adds", "a", every_format=True)
    record_reports(project, "subtracts", "s", every_format=False)
    return project


def read_line_numbers(report: Path, project: Workspace) -> dict[str, list[int]]:
    return {
        path: list(iter_line_numbers(lines))
        for path, lines in read_coverage(report, project.root).items()
    }


@pytest.mark.parametrize("name", REPORTS)
def test_all_formats_give_same_lines_in_any_checkout(built: Workspace, calc: Workspace, name):
    report = built.root / "build/adds" / name
    assert read_line_numbers(report, built) == EXECUTED_LINES
    assert read_line_numbers(report, calc) == EXECUTED_LINES


@pytest.mark.parametrize("name", [name for name in REPORTS if "." in name])
def test_line_endings_a_bom_and_compression_change_nothing(built: Workspace, calc: Workspace, name):
    content = (built.root / "build/adds" / name).read_bytes()
    for variant in (
        content.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + content,
        gzip.compress(content),
    ):
        assert read_line_numbers(calc.write_file("build/report", variant), calc) == EXECUTED_LINES


@pytest.mark.parametrize(
    "pattern",
    [
        "lcov.info",
        "gcovr.xml",
        "gcovr.json",
        "single.html",
        "text/calc.c*",
        "json/*calc.g*",
        "**/calc.c.gcov.html",
    ],
)
def test_truncated_report_is_rejected_or_loses_only_complete_records(
    built: Workspace, calc: Workspace, pattern
):
    (report,) = (built.root / "build/adds").glob(pattern)
    content, expected = report.read_bytes(), read_line_numbers(report, calc)
    rejected_count = 0
    for length in range(0, len(content), max(len(content) // 150, 1)):
        try:
            actual = read_line_numbers(calc.write_file("build/report", content[:length]), calc)
        except ShortlistError as error:
            assert str(error).startswith(str(calc.root / "build/report"))
            rejected_count += 1
        else:
            assert actual.items() <= expected.items(), length
    assert rejected_count > 100


def test_report_that_quotes_other_source_requires_its_revision(built: Workspace, calc: Workspace):
    calc.edit_file("src/calc.c", "twice(a) / 2", "a")
    report = str(built.root / "build/adds/text")
    assert "line 7 of src/calc.c differs" in calc.get_error_message(
        "import", report, "--test", "adds"
    )
    calc.run_shortlist("import", report, "--test", "adds", "--at", "HEAD")
    assert calc.select_tests() == {"adds"}
    calc.run_command("git", "checkout", ".")
    assert calc.select_tests() == set()


def test_index_page_is_rejected(built: Workspace, calc: Workspace):
    for index in ("genhtml/index.html", "gcovr/index.html"):
        assert "directory of pages" in calc.get_error_message(
            "import", str(built.root / "build/adds" / index), "--test", "t"
        )


@pytest.fixture
def imported(built: Workspace, calc: Workspace) -> Workspace:
    calc.run_shortlist(
        "import", *map(str, built.root.glob("build/*/stdout.json")), "--test", "{folder}"
    )
    return calc


def test_an_edit_selects_the_tests_that_ran_its_function(imported: Workspace):
    assert imported.get_plan() == {"total": 2, "left_out": 0, "tests": []}
    imported.edit_file("src/calc.c", "a - b", "b - a")
    assert imported.select_tests() == imported.select_tests("--since", "HEAD") == {"subtracts"}


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("src/calc.h", "int sub(int, int);", "#define sub(a, b) 0"),
        ("src/calc.c", '"calc.h"\n', '"calc.h"\n#define b a\n'),
    ],
)
def test_edit_outside_functions_selects_possibly_affected_tests(
    imported: Workspace, path, old, new
):
    imported.edit_file(path, old, new)
    assert "subtracts" in imported.select_tests()


def test_exports_agree_with_gcov_and_other_tools_read_them(built: Workspace, imported: Workspace):
    expected: dict[str, dict[int, int]] = {}
    for report in built.root.glob("build/*/stdout.json"):
        for file in (
            file for unit in report.read_text().splitlines() for file in json.loads(unit)["files"]
        ):
            counts = expected.setdefault(file["file"].removeprefix("../"), {})
            for line in file["lines"]:
                counts[line["line_number"]] = counts.get(line["line_number"], 0) + bool(
                    line["count"]
                )
    imported.run_shortlist("export", "--format", "cobertura", "-o", "all.xml")
    cobertura = Cobertura(str(imported.root / "all.xml"))
    assert {path: cobertura.line_statuses(path) for path in cobertura.files()} == {
        path: [(line, "hit" if tests else "miss") for line, tests in sorted(counts.items())]
        for path, counts in expected.items()
    }
    imported.run_shortlist("export", "--format", "lcov", "-o", "all.info")
    summary = imported.run_command("genhtml", "all.info", "-o", "pages")
    assert "(10 of 11 lines)" in summary
    assert "(4 of 4 functions)" in summary
    covered = {
        path: sorted(line for line in counts if counts[line]) for path, counts in expected.items()
    }
    assert read_line_numbers(imported.root / "pages", imported) == covered
    assert imported.select_tests() == set(), "untracked reports are no test's input"


def test_export_maps_moved_lines_and_omits_new_lines(imported: Workspace):
    imported.edit_file("src/calc.c", "int add", "/* Sums. */\n\nint add")
    imported.edit_file("src/calc.c", "a - b", "b - a")
    result = imported.run_shortlist("export", "--format", "lcov", "-o", "all.info")
    assert read_line_numbers(imported.root / "all.info", imported)["src/calc.c"] == [5, 7, 9, 12]
    assert "stale" in result.stderr


def test_template_instances_are_merged(empty: Workspace):
    require_programs("g++", "gcov")
    template = "template <class T> T same(T x) {\n    return x;\n}\n"
    empty.write_file(
        "t.cpp",
        template + "int main(int n, char **) {\n    return n > 5 ? same(1.0) : same(0);\n}\n",
    )
    empty.run_command("g++", "--coverage", "t.cpp", "-o", "t")
    empty.run_command("./t")
    for flags in ("-b", "-bm"):
        empty.run_command("gcov", flags, "t.cpp")
        assert read_line_numbers(empty.root / "t.cpp.gcov", empty) == {"t.cpp": [1, 2, 4, 5]}
    shutil.rmtree(empty.root / ".git")
    assert read_line_numbers(empty.root / "t.cpp.gcov", empty) == {"t.cpp": [1, 2, 4, 5]}
