"""Listing and running CTest, GoogleTest and command suites."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pexpect
import psutil
import pytest

from shortlist.languages.c.runners.command import fill_shell_template
from tests.native.helpers import NativeProject
from tests.reports.helpers import format_lcov, require_programs

CTEST_PROJECT = r"""
cmake_minimum_required(VERSION 3.22)
project(p NONE)
enable_testing()
function(shell name script)
  add_test(NAME ${name} COMMAND sh -c ${script})
  if(ARGN)
    set_tests_properties(${name} PROPERTIES ${ARGN})
  endif()
endfunction()
shell(directory "test -f here" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/data)
shell(variable "test $A$B = 12" ENVIRONMENT A=1 ENVIRONMENT_MODIFICATION B=set:2)
shell(use_db "test -f made" FIXTURES_REQUIRED db)
shell(clean_db "rm made" FIXTURES_CLEANUP db)
shell(set_up_db "touch made" FIXTURES_SETUP db)
shell(broken "false" FIXTURES_SETUP lost)
shell(dependent "true" FIXTURES_REQUIRED lost)
shell(inverted "false" WILL_FAIL ON)
shell(matched "echo 3 ok && false" PASS_REGULAR_EXPRESSION "[0-9]+ ok")
shell(unmatched "echo ok" PASS_REGULAR_EXPRESSION "^fine")
shell(warned "echo Leak" FAIL_REGULAR_EXPRESSION "[Ll]eak")
shell(skipped "exit 77" SKIP_RETURN_CODE 77)
shell(disabled "false" DISABLED ON)
shell(missing_file "true" REQUIRED_FILES absent)
shell(slow "sleep 30" TIMEOUT 0.2)
shell("odd $name & more" "true")
"""
GTEST_SOURCE = """\
#include <gtest/gtest.h>

static int get_cached() { static int value = 3; return value; }
static int twice(int a) { return a * 2; }

TEST(Math, Twice) { EXPECT_EQ(twice(2), 4); }
TEST(Math, First) { EXPECT_EQ(get_cached(), 3); }
TEST(Math, Second) { EXPECT_EQ(get_cached() + 1, 4); }
TEST(Math, Skips) { GTEST_SKIP(); }
TEST(Math, DISABLED_Fails) { FAIL(); }

class Sizes : public testing::TestWithParam<int> {};
TEST_P(Sizes, Positive) { EXPECT_GT(GetParam(), 0); }
INSTANTIATE_TEST_SUITE_P(Small, Sizes, testing::Values(1, 2));
"""


def read_junit_outcomes(path: Path) -> dict[str, str]:
    """Return "passed", "failure" or "skipped" for each test in the report at ``path``."""
    cases = ElementTree.parse(path).iter("testcase")
    return {case.attrib["name"]: next((child.tag for child in case), "passed") for case in cases}


def wait_until(condition: Callable[[], object], timeout: float = 60) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.02)


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_ctest_outcomes_match_those_of_ctest(empty: NativeProject) -> None:
    require_programs("cmake", "ctest")
    empty.write_file("CMakeLists.txt", CTEST_PROJECT)
    empty.write_file("data/here", "")
    empty.configure_suite("ctest", build_dir="build")
    assert "run cmake there first" in empty.get_error_message("run")
    empty.run_command("cmake", "-S", ".", "-B", "build")
    output = empty.run_shortlist("run", "-j3", "--junit=build/results.xml", status=1).stdout
    ctest_output = empty.run_command("ctest", directory="build", check=False)
    failure_list = ctest_output.partition("The following tests FAILED:")[2]
    outcomes = read_junit_outcomes(empty.root / "build/results.xml")
    failed_tests = {name for name, outcome in outcomes.items() if outcome == "failure"}
    assert failed_tests == set(re.findall(r"\d+ - (.*) \(", failure_list))
    assert len(outcomes) == 15
    assert outcomes["skipped"] == "skipped"
    assert "FAILED slow: timed out after 0.2 s" in output
    assert "FAILED dependent: not run, since its fixture broken failed" in output
    empty.run_shortlist("run", "--all", "--junit=build/results.xml", "--", "-R", "^use_db")
    assert list(read_junit_outcomes(empty.root / "build/results.xml")) == [
        "set_up_db",
        "use_db",
        "clean_db",
    ]


def test_ctest_test_inherits_dependencies_of_its_fixture(calc: NativeProject) -> None:
    calc.write_file(
        "CMakeLists.txt",
        """cmake_minimum_required(VERSION 3.16)
        project(p C)
        add_executable(calc calc.c main.c)
        enable_testing()
        add_test(NAME prepare COMMAND calc add)
        add_test(NAME use COMMAND calc sub)
        add_test(NAME apart COMMAND calc sub)
        set_tests_properties(prepare PROPERTIES FIXTURES_SETUP sum)
        set_tests_properties(use PROPERTIES FIXTURES_REQUIRED sum)
        """,
    )
    calc.configure_suite("ctest", build_dir="build")
    calc.build_with_cmake("gcov")
    calc.run_shortlist("run")
    calc.edit_file("calc.c", "a + b", "b + a")
    assert calc.select_tests() == {"prepare", "use"}
    calc.edit_file("calc.c", "b + a", "a + b")
    calc.edit_file("calc.c", "a - b", "-b + a")
    calc.run_command("cmake", "--build", "build")
    assert "unit: 3 passed" in calc.run_shortlist("run").stdout


def test_googletest(empty: NativeProject) -> None:
    require_programs("g++", "/usr/include/gtest/gtest.h")
    empty.write_file("math_test.cpp", GTEST_SOURCE)
    empty.configure_suite("gtest", build_dir="build", binaries=["*_test"])
    assert "build it first" in empty.get_error_message("select")
    (empty.root / "build").mkdir()
    recording_flags = ["-g", "-MD", "--coverage", "-finstrument-functions"]
    empty.run_command(
        "g++",
        *recording_flags,
        "math_test.cpp",
        "-o",
        "build/math_test",
        "-lgtest_main",
        "-lgtest",
        "-pthread",
    )
    assert "unit: 5 passed, 1 skipped" in empty.run_shortlist("run", "-j2").stdout
    for old, new, expected_tests in [
        ("twice(2), 4", "twice(3), 6", {"Math.Twice"}),
        ("value = 3", "value = 4", {"Math.First", "Math.Second"}),
        ("GetParam(), 0", "GetParam(), 1", {"Small/Sizes.Positive/0", "Small/Sizes.Positive/1"}),
        ("class Sizes", "TEST(Math, New) {}\nclass Sizes", set()),
    ]:
        empty.edit_file("math_test.cpp", old, new)
        assert empty.select_tests() == expected_tests
        empty.edit_file("math_test.cpp", new, old)
    empty.edit_file("math_test.cpp", "Values(1, 2)", "Values(1, 0)")
    assert "Small/Sizes.Positive/1" in empty.select_tests()
    assert empty.select_tests("--", "--gtest_filter=Math.F*") <= {"Math.First"}


def test_shell_does_not_interpret_test_ids(empty: NativeProject) -> None:
    ids = [
        "two words",
        "$(touch oops)",
        "it's",
        'a"b`touch oops`',
        "x;touch oops",
        "<&é>",
        "-n",
        "{test}",
    ]
    empty.write_file("ids.txt", "\ufeff" + "\r\n".join(ids) + "\r\n\r\n")
    empty.configure_suite(
        list="cat ids.txt", run="""printf '%s|%s|%s\\n' {test} "{test}" '{test}' >> build/seen"""
    )
    (empty.root / "build").mkdir()
    empty.run_shortlist("run", "--junit=build/results.xml")
    assert sorted((empty.root / "build/seen").read_text(encoding="utf-8").splitlines()) == sorted(
        f"{test_id}|{test_id}|{test_id}" for test_id in ids
    )
    assert set(read_junit_outcomes(empty.root / "build/results.xml")) == set(ids)
    assert not (empty.root / "oops").exists()


def test_any_test_id_survives_any_quoting() -> None:
    rng = Random(1)
    test_ids = ["".join(rng.choices(" '\"$`\\;&|*(){}#~a", k=rng.randint(1, 6))) for _ in range(40)]
    placeholders = ["{test}", '"{test}"', "'{test}'", '"$(printf %s {test})"']
    script = "\n".join(
        fill_shell_template(f"printf '%s\\n' {placeholder}", {"test": test_id})
        for test_id in test_ids
        for placeholder in placeholders
    )
    output = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
    assert output.splitlines() == [test_id for test_id in test_ids for _ in placeholders]


def test_jobs_run_concurrently_and_a_hanging_test_times_out(empty: NativeProject) -> None:
    barrier = (
        "touch build/{test}; "
        "until [ -f build/a -a -f build/b -a {test} != hangs ]; do sleep 0.05; done"
    )
    empty.configure_suite(list="echo a; echo b; echo hangs", run=barrier)
    (empty.root / "build").mkdir()
    output = empty.run_shortlist("run", "-j3", "--timeout=3", status=1).stdout
    assert "FAILED hangs: timed out after 3 s" in output
    assert "1 failed, 2 passed" in output


def test_binary_output_is_printed_and_escaped_in_xml(empty: NativeProject) -> None:
    empty.configure_suite(list="echo noisy", run=r"printf '\033[1m\377]]> {test}'; kill -SEGV $$")
    assert (
        "killed by signal 11"
        in empty.run_shortlist("run", "--junit=build/results.xml", status=1).stdout
    )
    assert read_junit_outcomes(empty.root / "build/results.xml") == {"noisy": "failure"}


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"list": "echo a"}, "needs the setting run"),
        ({"list": "echo a", "run": "true"}, "must contain {test}"),
        ({"list": "true", "run": ": {test}"}, "lists no tests"),
        ({"list": "echo gone >&2; exit 3", "run": ": {test}"}, "failed with status 3: gone"),
        ({"list": "echo a", "run": ": {test}", "build": "false"}, "the build failed"),
        ({"list": "echo a", "run": ": {test}", "timeout": "5"}, "must be a number of seconds"),
        ({"list": "echo a", "run": ": {test}", "builddir": "b"}, "unknown setting 'builddir'"),
        ({"list": "echo a", "run": ": {test} {report}"}, "needs the setting report"),
    ],
)
def test_invalid_settings_give_a_one_line_error(
    empty: NativeProject, settings: dict[str, str], expected_message: str
) -> None:
    empty.configure_suite(**settings)
    assert expected_message in empty.get_error_message("run")


@pytest.fixture
def report_project(empty: NativeProject) -> NativeProject:
    """Return a project in which each test writes a report, as a coverage tool would."""
    for name in ("cart", "tax"):
        empty.write_file(f"lib/{name}.rb", f"def {name}\n  1\nend\n")
        report = shlex.quote(format_lcov("", f"/ci/job/lib/{name}.rb", [1, 2]))
        empty.write_file(f"spec/{name} spec.sh", f'printf %s {report} > "$1"\n')
    empty.write_file("rates.csv", "1\n")
    empty.configure_suite(list="ls spec/*", run="sh {test} {report}", report="reports/{test}.info")
    return empty


def test_reports_select_by_file(report_project: NativeProject) -> None:
    report_project.run_shortlist("run", "-j2")
    assert report_project.select_tests() == set()
    report_project.edit_file("lib/tax.rb", "1", "2")
    assert report_project.select_tests() == {"spec/tax spec.sh"}
    report_project.run_shortlist("run")
    assert report_project.select_tests() == set()
    report_project.write_file("rates.csv", "2\n")
    assert len(report_project.select_tests()) == 2
    report_project.write_file(
        "shortlist.toml",
        'ignore = ["*.csv"]\n'
        + (report_project.root / "shortlist.toml").read_text(encoding="utf-8"),
    )
    report_project.run_shortlist("run")
    report_project.write_file("rates.csv", "3\n")
    assert report_project.select_tests() == set()


@pytest.mark.parametrize("script", ["true", 'printf "SF:lib/tax.rb\\nDA:1," > "$1"', ': > "$1"'])
def test_missing_or_invalid_report_keeps_its_test_selected(
    report_project: NativeProject, script: str
) -> None:
    report_project.run_shortlist("run")
    report_project.write_file("spec/tax spec.sh", script)
    assert "1 test will run again" in report_project.run_shortlist("run").stderr
    assert report_project.select_tests() == {"spec/tax spec.sh"}


def test_terminal_shows_progress_and_ctrl_c_saves_finished_tests(empty: NativeProject) -> None:
    empty.configure_suite(list="echo quick; echo slow", run="[ {test} = quick ] || exec sleep 60")
    command = ["-m", "shortlist", "run", "--order=suite"]
    with pexpect.spawn(
        sys.executable, command, cwd=empty.root, env=os.environ | {"TERM": "xterm"}
    ) as terminal:
        terminal.expect_exact("1/2", timeout=60)
        terminal.sendintr()
        terminal.expect_exact("unit: 1 passed")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus
    assert empty.select_tests() == {"slow"}


def test_server_outlives_the_test_that_started_it(empty: NativeProject, tmp_path: Path) -> None:
    pid_path = tmp_path / "server.pid"
    empty.configure_suite(list="echo start", run=f": {{test}}; sleep 60 & echo $! > {pid_path}")
    empty.run_shortlist("run")
    server_pid = int(pid_path.read_bytes())
    assert is_running(server_pid)
    os.kill(server_pid, signal.SIGKILL)


@pytest.mark.parametrize("launcher", ["", "setsid"])
def test_timeout_kills_descendants(empty: NativeProject, tmp_path: Path, launcher: str) -> None:
    require_programs("setsid")
    pid_path = tmp_path / "child.pid"
    script = f": {{test}}; {launcher} sleep 120 & echo $! > {pid_path}; wait"
    empty.configure_suite(list="echo hangs", run=script)
    assert "timed out after 1 s" in empty.run_shortlist("run", "--timeout=1", status=1).stdout
    wait_until(lambda: not is_running(int(pid_path.read_bytes())))


def test_sigterm_kills_running_tests(empty: NativeProject, tmp_path: Path) -> None:
    pid_path = tmp_path / "test.pid"
    empty.configure_suite(list="echo slow", run=f": {{test}}; echo $$ > {pid_path}; exec sleep 120")
    with subprocess.Popen([sys.executable, "-m", "shortlist", "run"], cwd=empty.root) as process:
        wait_until(lambda: pid_path.exists() and pid_path.read_bytes())
        process.terminate()
    assert process.returncode
    assert not is_running(int(pid_path.read_bytes()))
