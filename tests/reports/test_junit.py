"""No failure in a JUnit report is lost."""

from pathlib import Path

import pytest

from tests.reports.helpers import Workspace, format_junit, format_lcov, require_programs

ADDS, DROPS, TAX = "shop.CartTest.adds", "shop.CartTest.drops", "shop.TaxTest.rounds"
CART_TESTS = {ADDS, DROPS}
COVERAGE = "".join(format_lcov(test_id, "shop.js", [1]) for test_id in (ADDS, DROPS, TAX))


def format_case(name: str, content: str = "", attributes: str = "") -> str:
    return f'<testcase classname="shop.CartTest" name="{name}" {attributes}>{content}</testcase>'


def format_suite(*children: str, name: str = "shop.CartTest", attributes: str = "") -> str:
    return f'<testsuite name="{name}" {attributes}>{"".join(children)}</testsuite>'


@pytest.fixture
def project(tmp_path: Path) -> Workspace:
    files = {"shop.js": "a\n", ".gitignore": "build/\n", "build/coverage.info": COVERAGE}
    return Workspace(tmp_path, files)


PASS = format_case("adds")
FAILURE = format_case("adds", "<failure/>")
REPORTS = {
    "duplicate names": (format_suite(PASS, FAILURE, PASS), {ADDS}),
    "nested suites": (format_suite(format_suite(FAILURE), attributes='failures="1"'), {ADDS}),
    "flaky": (format_suite(format_case("adds", "<flakyFailure/>")), {ADDS}),
    "rerun": (format_suite(format_case("adds", "<rerunError/>")), {ADDS}),
    "unknown status": (format_suite(format_case("adds", "", 'status="timeout"')), {ADDS}),
    "skip and error": (format_suite(format_case("adds", "<skipped/><error/>")), {ADDS}),
    "disabled": (format_suite(format_case("adds", "", 'status="notrun" result="suppressed"')), ()),
    "unnamed pass": (format_suite("<testcase/>"), ()),
    "no cases": (format_suite(attributes='tests="0"'), ()),
    "unnamed error": (format_suite(format_case("", "<error/>")), CART_TESTS),
    "anonymous error": (format_suite("<testcase><error/></testcase>"), CART_TESTS),
    "set-up": (format_suite(format_case("initializationError", "<error/>")), CART_TESTS),
    "teardown": (format_suite(PASS, format_case("executionError", "<failure/>")), CART_TESTS),
    "unittest set-up": (
        format_suite('<testcase name="setUpClass (shop.CartTest)"><error/></testcase>', name="all"),
        CART_TESTS,
    ),
    "suite error": (format_suite(PASS, "<error/>"), CART_TESTS),
    "suite count": (format_suite(FAILURE, attributes='failures="1" errors="1"'), CART_TESTS),
    "unknown suite": (format_suite(name="all", attributes='errors="1"'), {*CART_TESTS, TAX}),
    "count in comment": (f"<testsuites>{PASS}<!-- fail 1 --></testsuites>", {*CART_TESTS, TAX}),
}


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.parametrize("is_separate", [False, True])
def test_failure_selects_its_tests(project: Workspace, name: str, is_separate: bool):
    report, expected = REPORTS[name]
    project.write_file("build/results.xml", report)
    if is_separate:
        project.run_shortlist("import", "build/coverage.info")
    project.run_shortlist("import", "build/results.xml" if is_separate else "build")
    assert project.select_tests() == set(expected)
    assert project.get_plan()["total"] == 3


def test_class_failure_applies_to_later_coverage(project: Workspace):
    project.write_file("build/results.xml", REPORTS["set-up"][0])
    project.run_shortlist("import", "build/results.xml")
    project.run_shortlist("import", "build/coverage.info")
    assert project.select_tests() == CART_TESTS


def test_only_a_pass_clears_a_failure_on_the_same_content(project: Workspace):
    project.write_file("build/results.xml", format_suite(FAILURE))
    project.run_shortlist("import", "build")
    project.write_file("build/results.xml", format_suite(format_case("adds", "<skipped/>")))
    for path in ("build/coverage.info", "build/results.xml"):
        project.run_shortlist("import", path)
        assert project.select_tests() == {ADDS}
    project.write_file("build/results.xml", format_suite(PASS))
    project.run_shortlist("import", "build/results.xml")
    assert project.select_tests() == set()


def test_unknown_failed_case_selects_class_members_that_did_not_pass(project: Workspace):
    cases = PASS, format_case("connect", "<failure/>"), format_case("drops", "<skipped/>")
    project.write_file("build/results.xml", format_suite(*cases))
    project.run_shortlist("import", "build")
    assert project.select_tests() == {DROPS, "shop.CartTest.connect"}


def test_failed_case_named_as_class_selects_members_until_they_pass(project: Workspace):
    project.write_file(
        "build/results.xml", format_suite(PASS, format_case("shop.CartTest", "<error/>"))
    )
    project.run_shortlist("import", "build")
    assert project.select_tests() == {*CART_TESTS, "shop.CartTest"}
    project.write_file("build/results.xml", format_suite(PASS, format_case("drops")))
    project.run_shortlist("import", "build")
    assert project.select_tests() == set()


def test_failed_parameter_selects_its_test(project: Workspace):
    project.write_file("build/results.xml", format_suite(format_case("adds(int)[2]", "<failure/>")))
    project.run_shortlist("import", "build")
    assert ADDS in project.select_tests()


def test_group_failure_belongs_to_the_test_option(project: Workspace):
    project.run_shortlist("import", "build/coverage.info")
    project.write_file("build/results.xml", format_junit("<error/>"))
    project.run_shortlist("import", "build/results.xml", "--test", TAX)
    assert project.select_tests() == {TAX}


def test_ctest_tests_that_could_not_run_are_failures(empty: Workspace):
    require_programs("cmake", "ctest")
    properties = {
        "skipped": "SKIP_RETURN_CODE 0",
        "disabled": "DISABLED 1",
        "no_file": "REQUIRED_FILES missing",
        "setup": "FIXTURES_SETUP database WILL_FAIL 1",
        "no_fixture": "FIXTURES_REQUIRED database",
    }
    tests = "".join(
        f"add_test({name} true)\nset_tests_properties({name} PROPERTIES {value})\n"
        for name, value in properties.items()
    )
    empty.write_file(".gitignore", "build/\n")
    empty.write_file("shop.js", "a\n")
    empty.write_file("build/CTestTestfile.cmake", tests + "add_test(no_program ./missing)\n")
    empty.write_file(
        "build/all.info", "".join(format_lcov(name, "shop.js", [1]) for name in properties)
    )
    empty.write_file("build/other.info", format_lcov("no_program", "shop.js", [1]))
    empty.run_command("ctest", "--test-dir", "build", "--output-junit", "results.xml", check=False)
    empty.run_shortlist("import", "build/all.info", "build/other.info", "build/results.xml")
    assert empty.select_tests() == {"no_file", "setup", "no_fixture", "no_program"}


def test_pytest_collection_error_selects_tests_of_its_file(empty: Workspace):
    empty.write_file("shortlist.toml", '[suite.unit]\nkind = "imported"\n')
    empty.write_file(".gitignore", "build/\n")
    test_ids = ["tests/test_cart.py::test_adds", "tests/test_cart_tax.py::test_rounds"]
    empty.write_file("tests/test_cart.py", "import missing\n")
    empty.write_file("tests/test_cart_tax.py", "def test_rounds():\n    pass\n")
    empty.write_file("tests/test_new.py", "import missing\n")
    empty.write_file("shop.js", "a\n")
    empty.write_file(
        "build/all.info", "".join(format_lcov(test_id, "shop.js", [1]) for test_id in test_ids)
    )
    empty.run_python("-m", "pytest", "--junitxml=build/results.xml", check=False)
    empty.run_shortlist("import", "build")
    assert empty.select_tests() == {test_ids[0], "tests/test_new.py"}
