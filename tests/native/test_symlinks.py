"""Select the tests that followed a symlink when its target changes."""

import pytest

from tests.native.helpers import NativeProject

PROBE_SOURCE = """\
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char buffer[PATH_MAX];
    if (!strcmp(argv[1], "open"))
        return open(argv[2], O_RDONLY) < 0;
    if (!strcmp(argv[1], "readlink"))
        return readlink(argv[2], buffer, sizeof buffer) < 0;
    if (!strcmp(argv[1], "realpath"))
        return open(realpath(argv[2], buffer), O_RDONLY) < 0;
    if (!strcmp(argv[1], "realpath-malloc"))
        return open(realpath(argv[2], NULL), O_RDONLY) < 0;
    if (!strcmp(argv[1], "canonicalize"))
        return open(canonicalize_file_name(argv[2]), O_RDONLY) < 0;
    return 0;
}
"""
FUNCTIONS = ("open", "readlink", "realpath", "realpath-malloc", "canonicalize")
FILE_SYMLINK_TESTS = {
    *(f"build/calc {function} current.txt" for function in FUNCTIONS),
    "build/calc open indirect.txt",
    "cat $(readlink current.txt) && build/calc none",
    "cat $(realpath current.txt) && build/calc none",
}
DIRECTORY_SYMLINK_TESTS = {
    *(f"build/calc {function} current" for function in FUNCTIONS),
    "build/calc open current/rate.txt",
    "build/calc open current/../v1/rate.txt",
    "build/calc realpath current/rate.txt",
    "cd current && ../build/calc open rate.txt",
}


def set_symlink(project: NativeProject, path: str, target: str) -> None:
    """Create or replace the symlink ``path`` in ``project``, pointing to ``target``."""
    (project.root / path).unlink(missing_ok=True)
    (project.root / path).symlink_to(target)


@pytest.fixture
def probe(empty: NativeProject) -> NativeProject:
    """Return a project in which each line of tests.txt is a test's shell command."""
    empty.write_file("main.c", PROBE_SOURCE)
    # The content is equal, so only the targets of the symlinks distinguish the versions.
    empty.write_file("v1/rate.txt", "5")
    empty.write_file("v2/rate.txt", "5")
    empty.configure_suite(build_dir="build", list="cat tests.txt", run="sh -c {test}")
    return empty


@pytest.mark.parametrize("extra_flags", [[], ["-O2", "-D_FORTIFY_SOURCE=2"]])
def test_retargeted_symlink_selects_the_tests_that_followed_it(
    probe: NativeProject, extra_flags: list[str]
) -> None:
    set_symlink(probe, "current.txt", "v1/rate.txt")
    set_symlink(probe, "indirect.txt", "current.txt")
    set_symlink(probe, "current", "v1")
    tests = [*FILE_SYMLINK_TESTS, *DIRECTORY_SYMLINK_TESTS, "build/calc open v1/rate.txt"]
    probe.write_file("tests.txt", "\n".join(sorted(tests)))
    probe.build_calc("functions", *extra_flags)
    probe.run_shortlist("run")
    assert probe.select_tests() == set()
    set_symlink(probe, "current.txt", "v2/rate.txt")
    assert probe.select_tests() == FILE_SYMLINK_TESTS
    set_symlink(probe, "current.txt", "v1/rate.txt")
    set_symlink(probe, "current", "v2")
    assert probe.select_tests() == DIRECTORY_SYMLINK_TESTS


def test_target_of_a_symlink_that_the_test_replaces_is_an_input(probe: NativeProject) -> None:
    test = "ln -sf ../v1/rate.txt build/rate.txt && build/calc open build/rate.txt"
    probe.write_file("tests.txt", test)
    probe.build_calc("functions")
    set_symlink(probe, "build/rate.txt", "../v2/rate.txt")
    probe.run_shortlist("run")
    assert probe.select_tests() == set()
    probe.write_file("v1/rate.txt", "6")
    assert probe.select_tests() == {test}


def test_dangling_and_cyclic_symlinks_do_not_stop_recording(probe: NativeProject) -> None:
    set_symlink(probe, "dangling", "missing")
    set_symlink(probe, "cycle", "cycle/cycle")
    probe.write_file("tests.txt", "! build/calc open dangling\n! build/calc open cycle")
    probe.build_calc("functions")
    probe.run_shortlist("run")
    assert "! build/calc open dangling" not in probe.select_tests()
    set_symlink(probe, "dangling", "v1")
    assert "! build/calc open dangling" in probe.select_tests()


def test_retargeted_symlink_to_a_program_selects_its_tests(calc: NativeProject) -> None:
    calc.configure_suite(build_dir="build", list="echo add", run="build/current {test}")
    calc.build_calc("functions")
    set_symlink(calc, "build/current", "calc")
    calc.run_shortlist("run")
    assert calc.select_tests() == set()
    set_symlink(calc, "build/current", "/bin/false")
    assert calc.select_tests() == {"add"}


def test_retargeted_symlink_to_a_source_selects_tests_until_the_rebuild(
    calc: NativeProject,
) -> None:
    source = (calc.root / "calc.c").read_text(encoding="utf-8")
    calc.write_file("variants/fast.c", source)
    calc.write_file("variants/slow.c", source.replace("a + b", "b + a"))
    set_symlink(calc, "calc.c", "variants/fast.c")
    calc.build_calc("functions")
    calc.run_shortlist("run")
    set_symlink(calc, "calc.c", "variants/fast.c")
    assert "ran 2 of 2" in calc.run_shortlist("run", "--all").stderr
    assert calc.select_tests() == set()
    set_symlink(calc, "calc.c", "variants/slow.c")
    assert "older than calc.c; rebuild it from clean" in calc.run_shortlist("run").stderr
    assert calc.select_tests() == {"add", "sub"}
    calc.build_calc("functions")
    calc.run_shortlist("run")
    assert calc.select_tests() == set()
