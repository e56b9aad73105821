"""coverage.py's data, and Python known only from reports."""

import json

import pytest

from shortlist.coverage_io.formats.reading import read_coverage
from shortlist.model.lines import iter_line_numbers
from tests.reports.helpers import Workspace, create_ci_checkout, format_lcov

FILES = {
    "shop/__init__.py": "",
    "shop/rates.py": (
        "import sys\n\nFLAT = 3\nif sys.platform:\n    CAP = 50\n\n\ndef unused():\n    return 0\n"
    ),
    "shop/fee.py": '''\
"""Fees."""

from shop.rates import CAP, FLAT


def derived():
    return 7


FLOOR = derived()


def flat(amount, extra=0):
    """A flat fee."""
    if amount > 100:
        return 0
    return (
        FLAT
        + extra
    )


def capped(amount):
    return max(FLOOR, min(amount, CAP))


class Till:
    start = 5

    def __init__(self):
        self.cash = self.start


def open_till():
    return Till()
''',
    "shop/never.py": "def never():\n    return 1\n",
    "tests/test_shop.py": """\
import pytest

from shop import fee


@pytest.fixture(scope="module")
def till():
    return fee.open_till()


def test_small():
    assert fee.flat(1) == 3


def test_large():
    assert fee.flat(999) == 0


def test_capped():
    assert (fee.capped(1), fee.capped(99)) == (7, 50)


def test_till(till):
    assert till.cash


def test_same_till(till):
    assert till.cash == 5
""",
    ".gitignore": "build/\n",
}
ALL_TESTS = {"small", "large", "capped", "till", "same_till"}
# An edit, and the tests that it breaks.
BREAKING_EDITS = [
    ("shop/rates.py", "FLAT = 3", "FLAT = 4", {"small"}),
    ("shop/rates.py", "CAP = 50", "CAP = 5", {"capped"}),
    ("shop/rates.py", "import sys", "import sys, missing", ALL_TESTS),
    ("shop/__init__.py", "", "raise ImportError\n", ALL_TESTS),
    ("shop/fee.py", "return 7", "return 8", {"capped"}),
    ("shop/fee.py", "extra=0", "extra=1", {"small"}),
    ("shop/fee.py", "+ extra", "+ extra + 1", {"small"}),
    ("shop/fee.py", "start = 5", "start = 6", {"same_till"}),
    ("shop/fee.py", "= self.start", "= 6", {"same_till"}),
    ("shop/fee.py", "\n\nclass Till", "\nmin = max\n\nclass Till", {"capped"}),
    ("tests/test_shop.py", "== 0", "== 1", {"large"}),
]
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider")
WITH_COV = (*PYTEST, "-p", "pytest_cov.plugin", "--cov-report=", "--cov-context=test")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Each style of report, as the arguments that import it."""
    project = Workspace(tmp_path_factory.mktemp("shop"), FILES)
    build = project.root / "build"

    def measure_coverage(name, *arguments, core="ctrace"):
        project.run_python(*arguments, COVERAGE_FILE=str(build / name), COVERAGE_CORE=core)
        return [str(build / name)]

    project.write_file(
        "build/functions.ini", "[run]\ndynamic_context = test_function\nsource = .\n"
    )
    styles = {
        "contexts": measure_coverage(
            "contexts", *WITH_COV, "--cov=.", "--junitxml=build/results.xml"
        ),
        "branches": measure_coverage("branches", *WITH_COV, "--cov=shop", "--cov-branch"),
        "functions": measure_coverage(
            "functions", "-m", "coverage", "run", "--rcfile=build/functions.ini", *PYTEST
        ),
        "json": [str(build / "contexts.json")],
        "results": [str(build / "results.xml")],
    }
    measure_coverage(
        "contexts", "-m", "coverage", "json", "--show-contexts", "-o", "build/contexts.json"
    )
    measure_coverage("contexts", "-m", "coverage", "xml", "-o", "build/all.xml")
    measure_coverage("contexts", "-m", "coverage", "lcov", "-o", "build/all.info")
    styles["totals"] = [str(build / "all.xml"), str(build / "all.info")]
    styles["sysmon"] = measure_coverage("sysmon", *WITH_COV, "--cov=.", core="sysmon")
    return styles


@pytest.fixture
def project(tmp_path) -> Workspace:
    """The tests go to a suite that needs no collection, which makes these plans quick."""
    settings = '[suite.shop]\nkind = "imported"\n'
    return create_ci_checkout(tmp_path, {**FILES, "shortlist.toml": settings})


def get_short_names(tests):
    return {test.removeprefix("tests/test_shop.py::test_") for test in tests}


@pytest.mark.parametrize("style", ["contexts", "branches", "functions", "json"])
def test_no_failure_is_missed(reports, project: Workspace, style):
    assert "sysmon" not in project.run_shortlist("import", *reports[style]).stderr
    assert project.select_tests() == set()
    known = get_short_names(project.select_tests("--all"))
    assert known >= ALL_TESTS - {"same_till"}
    for path, old, new, broken in BREAKING_EDITS:
        project.edit_file(path, old, new)
        assert get_short_names(project.select_tests()) >= broken & known, new
        project.write_file(path, FILES[path])


def test_documents_show_no_top_level_and_still_miss_no_edit_there(reports, project: Workspace):
    project.run_shortlist("import", *reports["contexts"])
    unused = {
        "file_name": "shop/rates.py",
        "function_name": "unused",
        "defined_at_line": 8,
        "end_line": 9,
    }
    documents = [
        *project.export_documents(),
        {**unused, "test_script": "other", "covered_lines": [9]},
    ]
    project.run_shortlist("import", project.write_documents(documents), "--store", "build/other")
    for path, old, new, broken in BREAKING_EDITS:
        if "self.start" not in old:  # Documents can't say that a fixture serves two tests.
            project.edit_file(path, old, new)
            assert get_short_names(project.select_tests("--store", "build/other")) >= broken, new
            project.write_file(path, FILES[path])


def test_an_edit_in_a_function_selects_only_its_tests(reports, project: Workspace):
    project.run_shortlist("import", *reports["contexts"])
    project.edit_file("shop/fee.py", "return 0", "return 1")
    assert get_short_names(project.select_tests()) == {"large"}
    assert get_short_names(project.select_tests("--order", "cover")) == {"large", "small"}


def test_data_from_the_sysmon_core_is_not_trusted(reports, project: Workspace):
    assert "COVERAGE_CORE=ctrace" in project.run_shortlist("import", *reports["sysmon"]).stderr
    project.edit_file("shop/fee.py", "amount > 100", "amount > 1000")
    assert get_short_names(project.select_tests()) >= {"small", "large"}


@pytest.mark.parametrize(
    ("second_test", "trusted"),
    [("two()", True), ("two() + one()", False), ("two() + [one][0]()", False)],
)
def test_contexts_that_share_no_line_are_trusted_only_if_they_could_share_none(
    project: Workspace, second_test, trusted
):
    from coverage import CoverageData

    project.write_file("m.py", "def one():\n    return 1\n\n\ndef two():\n    return 2\n")
    project.write_file(
        "test_m.py",
        "from m import *\n\n\ndef test_one():\n    one()\n\n\n"
        f"def test_two():\n    {second_test}\n",
    )
    data = CoverageData(project.root / ".coverage")
    for context, lines in (
        ("", [1, 5]),
        ("test_m.py::test_one|run", [2]),
        ("test_m.py::test_two|run", [6]),
    ):
        data.set_context(context)
        data.add_lines({"m.py": lines})
    project.run_shortlist("import", ".coverage")
    project.edit_file("m.py", "return 1", "return 0")
    assert ("test_m.py::test_two" not in project.select_tests()) == trusted


def test_pytest_plugin_selects_from_imported_contexts(reports, tmp_path):
    project = create_ci_checkout(tmp_path, FILES)
    assert (
        "5 tests"
        in project.run_shortlist("import", *reports["contexts"], *reports["results"]).stderr
    )
    project.edit_file("shop/fee.py", "return 0", "return 0 * 1")
    assert "1 passed" in project.run_python(*PYTEST, "-p", "shortlist.plugin", "--shortlist")


def parse_lcov_lines(report: str) -> dict[str, tuple[list[int], list[int]]]:
    files = {}
    for record in report.split("SF:")[1:]:
        path, *lines = record.splitlines()
        counts = [line[3:].split(",") for line in lines if line.startswith("DA:")]
        files[path] = (
            [int(c[0]) for c in counts if c[1] != "0"],
            [int(c[0]) for c in counts if c[1] == "0"],
        )
    return {path: lines for path, lines in files.items() if any(lines)}


def test_an_export_after_a_partial_run_agrees_with_coverage_py(tmp_path):
    project = Workspace(tmp_path, FILES)
    recording = (*PYTEST, "-p", "shortlist.plugin", "--shortlist")
    project.run_python(*recording)
    project.edit_file(
        "shop/fee.py", "        return 0\n", "        free = 0\n\n        return free\n"
    )
    assert "1 passed" in project.run_python(*recording)
    exported = project.run_shortlist("export", "--format", "lcov").stdout
    project.run_python("-m", "coverage", "run", "--source=.", *PYTEST)
    assert parse_lcov_lines(exported) == parse_lcov_lines(
        project.run_python("-m", "coverage", "lcov", "-q", "-o", "-")
    )
    flat = [each for each in project.export_documents() if each["function_name"] == "flat"]
    assert [(each["covered_lines"], each["uncovered_lines"]) for each in flat] == [
        ([15, 16, 18], [19]),
        ([15, 19], [16, 18]),
    ]


def test_coverage_py_xml_and_lcov_match_its_json(reports, project: Workspace):
    with open(reports["json"][0]) as file:
        files = json.load(file)["files"]
    expected = {
        path: file["executed_lines"]
        for path, file in files.items()
        if file["summary"]["num_statements"]
    }
    for report in reports["totals"]:
        actual = read_coverage(project.root / report, project.root)
        assert {path: list(iter_line_numbers(lines)) for path, lines in actual.items()} == expected


@pytest.mark.parametrize("format_name", ["documents", "lcov", "cobertura"])
def test_long_expressions_do_not_crash_import_or_export(project: Workspace, format_name: str):
    total, chain = " + ".join(["unit"] * 1100), "str()" + ".strip()" * 600
    text = f"def compute_total(unit):\n    return {total}\n\n\nif {total}:\n    {chain}\n"
    project.write_file("totals.py", text)
    project.write_file("build/totals.info", format_lcov("total", "totals.py", [2]))
    project.run_shortlist("import", "build/totals.info")
    assert "totals.py" in project.run_shortlist("export", "--format", format_name).stdout
    project.edit_file("totals.py", "return unit", "return 1")
    assert "totals.py" in project.run_shortlist("export", "--format", "lcov").stdout
