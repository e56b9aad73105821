"""Record different kinds of builds, and select conservatively when a recording is incomplete."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from shortlist.languages.c.recording.flags import MODES
from tests.native.helpers import NativeProject

ALL_TESTS = {"add", "sub"}


def select_after_editing_add(project: NativeProject) -> set[str]:
    project.edit_file("calc.c", "a + b", "a * b")
    return project.select_tests()


@pytest.mark.parametrize(
    ("mode", "compiler", "extra_flags"),
    [
        ("gcov", "clang", []),
        ("functions", "clang", []),
        ("functions", "clang", ["-O2"]),
        ("functions", "gcc", ["-O2", "-ffunction-sections", "-Wl,--gc-sections"]),
        ("functions", "gcc", ["-gdwarf-4", "-no-pie"]),
        ("functions", "gcc", ["-gz"]),
        ("functions", "gcc", ["-O2", "-flto"]),
        ("functions", "gcc", ["-fsanitize=address"]),
        (None, "gcc", ["-g", "-finstrument-functions"]),
        (None, "gcc", ["-g", "--coverage"]),
    ],
)
def test_instrumented_builds_select_by_function(
    calc: NativeProject, mode: str | None, compiler: str, extra_flags: list[str]
) -> None:
    calc.build_calc(mode, *extra_flags, compiler=compiler)
    assert calc.run_shortlist("run").stderr.count("\n") == 1
    assert select_after_editing_add(calc) == {"add"}


@pytest.mark.parametrize(
    ("mode", "extra_flags", "diagnostic"),
    [
        (None, [], "isn't instrumented"),
        (None, ["-finstrument-functions"], "no debug information"),
        ("functions", ["-static"], "static"),
        ("functions", ["-s"], "stripped"),
        ("functions", ["-gsplit-dwarf"], "no debug information"),
        ("gcov", ["-O2"], "optimised"),
        (None, ["--coverage"], "optimised"),
    ],
)
def test_builds_without_function_data_select_all_tests(
    calc: NativeProject, mode: str | None, extra_flags: list[str], diagnostic: str
) -> None:
    calc.build_calc(mode, *extra_flags)
    assert diagnostic in calc.run_shortlist("run").stderr
    assert calc.select_tests() == set()
    assert select_after_editing_add(calc) == ALL_TESTS


@pytest.mark.parametrize("mode", [*MODES, None])
def test_tests_of_a_stale_build_stay_selected(calc: NativeProject, mode: str | None) -> None:
    calc.build_calc(mode, "-g")
    calc.edit_file("calc.c", "a + b", "a * b")
    assert "build/calc is older than calc.c; rebuild it" in calc.run_shortlist("run").stderr
    assert calc.select_tests() == ALL_TESTS
    calc.build_calc(mode, "-g")
    assert "FAILED add" in calc.run_shortlist("run", status=1).stdout


def test_late_rebuild_is_detected_without_debug_information(calc: NativeProject) -> None:
    calc.build_calc(None)
    calc.edit_file("calc.c", "a + b", "a * b")
    calc.run_shortlist("run")
    calc.build_calc(None)
    assert calc.select_tests() == ALL_TESTS


def test_tests_of_a_relinked_stale_object_stay_selected(calc: NativeProject) -> None:
    calc.build_calc("functions")
    calc.edit_file("calc.c", "a + b", "a * b")
    calc.run_command("gcc", "build/calc.o", "build/main.o", "-o", "build/calc")
    assert "rebuild it from clean" in calc.run_shortlist("run").stderr
    assert calc.select_tests() == ALL_TESTS


def test_edit_with_an_old_mtime_makes_the_build_stale(calc: NativeProject) -> None:
    calc.build_calc("gcov")
    calc.run_shortlist("run")
    calc.edit_file("calc.c", "a + b", "a * b")
    os.utime(calc.root / "calc.c", (1e9, 1e9))
    calc.run_shortlist("run")
    assert calc.select_tests() == {"add"}


def test_build_from_another_checkout_is_rejected(calc: NativeProject, tmp_path: Path) -> None:
    calc.build_calc("gcov")
    shutil.copytree(calc.root, tmp_path / "other")
    other = NativeProject(tmp_path / "other")
    assert "built from another checkout" in other.run_shortlist("run").stderr
    assert other.select_tests() == ALL_TESTS


def test_records_are_valid_in_another_checkout(calc: NativeProject, tmp_path: Path) -> None:
    calc.build_calc("functions")
    calc.run_shortlist("run")
    shutil.copytree(calc.root, tmp_path / "other", ignore=shutil.ignore_patterns("build", "cache"))
    other = NativeProject(tmp_path / "other")
    other.edit_file("calc.c", "a + b", "b + a")
    other.build_calc("functions")
    assert other.select_tests() == {"add"}


def test_changed_command_line_flags_select_all_tests(calc: NativeProject) -> None:
    calc.build_calc("gcov")
    calc.run_shortlist("run")
    calc.build_calc("gcov")
    assert calc.select_tests() == set()
    calc.build_calc("gcov", "-DNDEBUG")
    assert calc.select_tests() == ALL_TESTS


@pytest.mark.parametrize("exit_mode", ["crash", "exit"])
def test_abnormal_exit_loses_counters_but_not_hook_data(
    calc: NativeProject, exit_mode: str
) -> None:
    calc.configure_suite(
        build_dir="build", list=f"echo {exit_mode}; echo sub", run="build/calc {test} || true"
    )
    calc.build_calc("gcov")
    assert "without writing its counters" in calc.run_shortlist("run").stderr
    assert calc.select_tests() == {exit_mode}
    calc.build_calc("functions")
    calc.run_shortlist("run")
    assert calc.select_tests() == set()
    assert select_after_editing_add(calc) == {exit_mode}


def test_selection_persists_if_the_program_is_still_running(calc: NativeProject) -> None:
    wait_until_started = (
        "until grep -qs runtime /proc/$!/maps && grep -q '(calc) S' /proc/$!/stat; "
        "do sleep 0.01; done"
    )
    calc.configure_suite(
        build_dir="build",
        list="echo serve",
        run=f"build/calc {{test}} & echo $! > build/pid; {wait_until_started}",
    )
    calc.build_calc("functions")
    try:
        assert "still running" in calc.run_shortlist("run").stderr
    finally:
        os.kill(int((calc.root / "build/pid").read_bytes()), signal.SIGKILL)
    assert calc.select_tests() == {"serve"}


def test_empty_environment_selects_all_tests(calc: NativeProject) -> None:
    calc.configure_suite(
        build_dir="build", list="echo add; echo sub", run="env -i build/calc {test}"
    )
    calc.build_calc("functions")
    assert "empty environment" in calc.run_shortlist("run").stderr
    assert select_after_editing_add(calc) == ALL_TESTS


@pytest.mark.parametrize("corruption", ["missing", "truncated", "rebuilt"])
def test_tests_with_an_invalid_notes_file_stay_selected(
    calc: NativeProject, corruption: str
) -> None:
    calc.build_calc("gcov")
    notes = calc.root / "build/calc.gcno"
    if corruption == "missing":
        notes.unlink()
    elif corruption == "truncated":
        notes.write_bytes(notes.read_bytes()[:-30])
    else:
        calc.run_command(
            "gcc", "--coverage", "-frandom-seed=1", "-c", "calc.c", "-o", "build/calc.o"
        )
    assert "rebuild" in calc.run_shortlist("run").stderr
    assert calc.select_tests() == ALL_TESTS


def test_library_loaded_by_dlopen_is_recorded(calc: NativeProject) -> None:
    calc.write_file(
        "host/host.c",
        """#include <dlfcn.h>
        int main(int argc, char **argv) {
            int (*operation)(int, int) = dlsym(dlopen("build/calc.so", RTLD_NOW), argv[1]);
            return !operation(3, 1);
        }""",
    )
    (calc.root / "build").mkdir()
    calc.run_command("gcc", "-g", "--coverage", "-shared", "-fPIC", "calc.c", "-o", "build/calc.so")
    calc.run_command(
        "gcc", "-g", "-finstrument-functions", "host/host.c", "-o", "build/calc", "-ldl"
    )
    calc.run_shortlist("run")
    assert select_after_editing_add(calc) == {"add"}


def test_variables_and_scripts_are_inputs(
    calc: NativeProject, monkeypatch: pytest.MonkeyPatch
) -> None:
    calc.write_file("tests/add.sh", 'build/calc add "$WIDTH"\n')
    calc.write_file("tests/sub.sh", "build/calc sub\n")
    calc.configure_suite(build_dir="build", list="ls tests/*.sh", run="sh {test}")
    calc.build_calc("gcov")
    calc.run_shortlist("run")
    calc.write_file("tests/sub.sh", "build/calc sub again\n")
    assert calc.select_tests() == {"tests/sub.sh"}
    calc.run_shortlist("run")
    monkeypatch.setenv("WIDTH", "3")
    assert calc.select_tests() == {"tests/add.sh"}


def test_recorded_lines_are_remapped_across_edits(calc: NativeProject) -> None:
    calc.build_calc("gcov")
    calc.run_shortlist("run")
    for old, new, expected_tests in [
        ("int add", "/*\n\n\n\n\n*/\nint add", set()),
        ("a + b", "b +\n\n\n a", {"add"}),
        ("a - b", "-b + a", {"sub"}),
        ("b +\n", "0 + b +\n", {"add"}),
    ]:
        calc.edit_file("calc.c", old, new)
        calc.build_calc("gcov")
        assert calc.select_tests() == expected_tests
        assert f"ran {len(expected_tests)} of 2" in calc.run_shortlist("run").stderr


@pytest.mark.parametrize("mode", MODES)
def test_export_includes_unexecuted_lines(calc: NativeProject, mode: str) -> None:
    calc.configure_suite(build_dir="build", list="echo add", run="build/calc {test}")
    calc.build_calc(mode)
    calc.run_shortlist("run")
    report = (
        calc.run_shortlist("export", "--format=lcov").stdout.partition("end_of_record")[0].split()
    )
    assert {"SF:calc.c", "DA:3,1", "DA:8,0"} <= set(report)


def test_callers_include_calls_through_function_pointers(empty: NativeProject) -> None:
    empty.write_file(
        "main.c",
        """static int leaf(void) { return 0; }
        static int (*pointer)(void) = leaf;
        static int call_pointer(int is_enabled) { return is_enabled ? pointer() : 0; }
        int main(int argc, char **argv) {
            return argv[1][0] == 'c' ? 0 : call_pointer(argv[1][0] == 'a');
        }
        """,
    )
    empty.configure_suite(build_dir="build", list="echo a; echo b; echo c", run="build/calc {test}")
    empty.build_calc("functions")
    empty.run_shortlist("run")
    empty.edit_file("main.c", "return 0;", "return 1 - 1;")
    assert empty.select_tests() == {"a"}
    assert empty.select_tests("--callers=1") == {"a", "b"}


def test_python_module_loaded_from_bytecode_is_an_input(calc: NativeProject) -> None:
    calc.write_file("tests/shared.py", "PROGRAM = 'build/calc'\n")
    calc.write_file("tests/run.py", "import os, sys, shared\nos.execv(shared.PROGRAM, sys.argv)\n")
    calc.configure_suite(
        build_dir="build", list="echo add", run=f"{sys.executable} -S tests/run.py {{test}}"
    )
    calc.build_calc("functions")
    calc.run_python("-S", "-m", "py_compile", "tests/shared.py")
    calc.run_shortlist("run")
    assert calc.select_tests() == set()
    calc.write_file("tests/shared.py", "PROGRAM = 'other'\n")
    assert calc.select_tests() == {"add"}


@pytest.mark.parametrize("mode", MODES)
def test_function_inlined_into_startup_code_is_a_dependency(calc: NativeProject, mode: str) -> None:
    calc.write_file(
        "start.c",
        """int seed, ready;
        static int next() { return seed + 1; }
        static struct Start { Start() { ready = next(); } } start;
        """,
    )
    calc.build_calc(mode, "-O2", "-xc++", "-fno-exceptions")
    calc.run_shortlist("run")
    calc.edit_file("start.c", "seed + 1", "seed + 2")
    assert calc.select_tests() == ALL_TESTS
