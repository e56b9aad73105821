"""Measure the CPU time of recording and planning for C and C++.

    python benchmarks/native.py                       # A generated CMake project.
    python benchmarks/native.py PROJECT [TEST_COUNT]  # A built project with a shortlist.toml.

TEST_COUNT limits the tests of each suite that are timed. For a gcov build, the recorded lines are
compared with those from gcov, or from the program that GCOV names. The project's own store is not
modified. The exit status is 1 if a target is missed.
"""

import json
import math
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from typing import Any

from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import load_project
from shortlist.config.run_options import RunOptions
from shortlist.languages.c import naming
from shortlist.languages.c.digests import get_build
from shortlist.languages.c.recording.flags import MODES, get_compiler_flags
from shortlist.languages.c.recording.trace import TRACE_FILE_NAME
from shortlist.model import keys
from shortlist.model.lines import iter_line_numbers
from shortlist.model.record import Record
from shortlist.runners.discovery import load_suites
from shortlist.runners.process.model import ProcessTest
from shortlist.runners.process.suite import ProcessSuite

UNIT_COUNT = 20
FUNCTIONS_PER_UNIT = 40
TEST_COUNT = 300
GCOV_SAMPLE_COUNT = 5  # The tests whose lines are compared with gcov's.
GCOV = os.environ.get("GCOV", "gcov")
NULL_STREAMS: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)

FUNCTION_BODY = """\
{
    int sum = 0;
    for (int i = 0; i < n; i++)
        sum += i % 3 ? i : 1;
    return sum;
}
"""
MAIN_TEMPLATE = """\
#include <stdlib.h>
#include "all.h"
int (*table[])(int) = {{{function_names}}};
int main(int argc, char **argv)
{{
    for (int i = 0; i < 50; i++)
        table[(atoi(argv[1]) * 7 + i) % {function_count}](atoi(argv[1]));
}}
"""
CMAKE_TEMPLATE = """\
cmake_minimum_required(VERSION 3.16)
project(generated C)
file(GLOB sources *.c)
add_executable(check ${{sources}})
enable_testing()
foreach(number RANGE 1 {test_count})
  add_test(t${{number}} check ${{number}})
endforeach()
"""

type KeyedLines = set[tuple[str, int]]  # A ``code:`` key and a line number.


def generate_project(root: Path) -> None:
    """Write a CMake project in ``root``, and build it once for each recording mode."""
    names = [f"f{number}" for number in range(UNIT_COUNT * FUNCTIONS_PER_UNIT)]
    files = {
        "all.h": "".join(f"int {name}(int);\n" for name in names),
        "main.c": MAIN_TEMPLATE.format(function_names=", ".join(names), function_count=len(names)),
        "CMakeLists.txt": CMAKE_TEMPLATE.format(test_count=TEST_COUNT),
        ".gitignore": "build-*\n",
        "shortlist.toml": "".join(
            f'[suite.{mode}]\nkind = "ctest"\nbuild-dir = "build-{mode}"\n' for mode in MODES
        ),
    }
    for index in range(UNIT_COUNT):
        functions = (f"int {name}(int n)\n{FUNCTION_BODY}" for name in names[index::UNIT_COUNT])
        files[f"unit{index}.c"] = '#include "all.h"\n' + "".join(functions)
    for path, text in files.items():
        (root / path).write_text(text, encoding="utf-8")

    run_in_root = partial(subprocess.run, cwd=root, check=True, **NULL_STREAMS)
    run_in_root(["git", "init"])
    for mode in MODES:
        run_in_root(["cmake", "-B", f"build-{mode}", f"-DCMAKE_C_FLAGS={get_compiler_flags(mode)}"])
        run_in_root(["cmake", "--build", f"build-{mode}"])


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its children, more precisely than ``os.times``."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the CPU time of calling ``function``."""
    start_seconds = get_cpu_seconds()
    function()
    return get_cpu_seconds() - start_seconds


def run_test(test: ProcessTest, extra_variables: Mapping[str, str]) -> int:
    """Run ``test`` with ``extra_variables`` until it exits, and return its pid."""
    variables = {**os.environ, **test.environment, **extra_variables}
    environment = {name: value for name, value in variables.items() if value is not None}
    with subprocess.Popen(
        test.command, cwd=test.directory, env=environment, **NULL_STREAMS
    ) as process:
        return process.pid


def print_result(title: str, value: str, target: str = "", is_met: bool = True) -> bool:
    """Print one row of the results, and return ``is_met``."""
    row = f"  {title:<44}{value:>12}"
    if target:
        row += f"   target: {target}"
    print(row if is_met else f"{row}  MISSED", flush=True)
    return is_met


def load_suite(name: str, store_path: Path) -> ProcessSuite:
    """Return the suite ``name`` of the current directory, with its store at ``store_path``."""
    (suite,) = load_suites(load_project(), PlanOptions(store=str(store_path)), RunOptions(), [name])
    if not isinstance(suite, ProcessSuite):
        sys.exit(f"suite {name!r} does not run one process per test")
    return suite


def read_lines_with_gcov(suite: ProcessSuite, counts_directory: Path) -> KeyedLines:
    """Return the executed lines that gcov reports for the GCOV_PREFIX ``counts_directory``."""
    counts_paths = list(counts_directory.rglob("*.gcda"))
    for path in counts_paths:  # gcov, lcov and gcovr expect the notes file beside the counts file.
        notes_path = Path("/", path.relative_to(counts_directory)).with_suffix(".gcno")
        path.with_suffix(".gcno").symlink_to(notes_path)
    output = subprocess.check_output(
        [GCOV, "--json-format", "--stdout", *counts_paths], stderr=subprocess.DEVNULL
    )
    resolve_source = get_build(suite.tree).paths.resolve_source
    return {
        (keys.CODE + source_path, line["line_number"])
        for report in map(json.loads, output.splitlines())
        for source in report["files"]
        if (source_path := resolve_source(source["file"], report["current_working_directory"]))
        for line in source["lines"]
        if line["count"]
    }


def record_test_and_copy_counts(
    suite: ProcessSuite, test: ProcessTest, counts_directory: Path, startup_records: list[Record]
) -> KeyedLines:
    """Return the lines recorded for ``test`` or in ``startup_records``.

    Its counts files are copied to ``counts_directory``, since another run may execute other lines.
    """
    with closing(suite.create_recording()) as recording:
        variables = recording.start_test(test.id, os.environ)
        pid = run_test(test, variables)
        ignore = shutil.ignore_patterns(TRACE_FILE_NAME)
        shutil.copytree(variables["GCOV_PREFIX"], counts_directory, ignore=ignore)
        observation = recording.finish_test(test.id, pid)
    startup_dependencies = (record.dependencies for record in startup_records)
    return {
        (key, line_number)
        for dependencies in (observation.dependencies, *startup_dependencies)
        for key, lines in dependencies.items()
        for line_number in iter_line_numbers(lines)
    }


def measure_other_tools(root: str, counts_directory: Path) -> dict[str, float]:
    """Return the CPU seconds that lcov and gcovr take to read ``counts_directory``."""
    commands: dict[str, list[str | Path]] = {
        "gcovr": [
            *(sys.executable, "-m", "gcovr", "--gcov-executable", GCOV, "-r", root),
            *("--gcov-ignore-parse-errors=all", "--json", counts_directory / "report.json"),
            counts_directory,
        ]
    }
    if shutil.which("lcov"):
        commands["lcov"] = [
            *("lcov", "--gcov-tool", GCOV, "--capture"),
            *("-d", counts_directory, "-o", os.devnull),
        ]
    return {
        name: measure_cpu_seconds(partial(subprocess.run, command, check=True, **NULL_STREAMS))
        for name, command in commands.items()
    }


def measure_recording(suite: ProcessSuite, tests: Sequence[ProcessTest], directory: Path) -> bool:
    """Print the cost of recording ``tests``, using ``directory``. Return True if on target."""
    unrecorded_counts = directory / "unrecorded"
    unrecorded_seconds = sum(
        measure_cpu_seconds(partial(run_test, test, {"GCOV_PREFIX": str(unrecorded_counts)}))
        for test in tests
    )
    start_seconds = get_cpu_seconds()
    with closing(suite.create_recording()) as recording:
        for test in tests:
            recording.finish_test(
                test.id, run_test(test, recording.start_test(test.id, os.environ))
            )
        shared_records = recording.finalize_records(suite.comparison, suite.tests)
    overhead_seconds = (get_cpu_seconds() - start_seconds - unrecorded_seconds) / len(tests)
    overhead_ms = overhead_seconds * 1000

    print_result("a test, unrecorded", f"{unrecorded_seconds / len(tests) * 1000:.1f} ms")
    if not unrecorded_counts.exists():  # The build has no counters.
        title = "function recording adds"
        return print_result(title, f"{overhead_ms:.2f} ms", "under 2 ms", overhead_ms < 2)
    print_result("line collection adds", f"{overhead_ms:.1f} ms")

    startup_records = [
        record for record in shared_records if record.row.name.startswith(naming.STARTUP_PREFIX)
    ]
    missing_count = expected_count = 0
    for index, test in enumerate(tests[:: math.ceil(len(tests) / GCOV_SAMPLE_COUNT)]):
        counts_directory = directory / str(index)
        actual = record_test_and_copy_counts(suite, test, counts_directory, startup_records)
        expected = read_lines_with_gcov(suite, counts_directory)
        missing_count += len(expected - actual)
        expected_count += len(expected)
    tool_seconds = measure_other_tools(suite.tree.root, counts_directory)
    for name, seconds in tool_seconds.items():
        print_result(f"{name} takes", f"{seconds * 1000:.0f} ms")
    speedup = min(tool_seconds.values()) / overhead_seconds
    is_fast = print_result(
        "speedup over the faster tool", f"{speedup:.0f}x", "100x", speedup >= 100
    )
    missing = f"{missing_count} of {expected_count}"
    return print_result("lines from gcov not recorded", missing, "0", not missing_count) and is_fast


def measure_command(*arguments: str) -> tuple[float, float]:
    """Return the CPU seconds and peak megabytes of ``shortlist arguments`` and its children."""
    process = subprocess.Popen([sys.executable, "-m", "shortlist", *arguments], **NULL_STREAMS)
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode not in (0, 1):
        sys.exit(f"shortlist {' '.join(arguments)} failed with status {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def make_statement_patch(path: str) -> str:
    """Return a patch that appends a semicolon to the first return statement in ``path``."""
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    index = next(index for index, line in enumerate(lines) if re.match(r"\s+return\b.*;$", line))
    return (
        f"--- a/{path}\n+++ b/{path}\n@@ -{index + 1},2 +{index + 1},2 @@\n"
        f"-{lines[index]}\n+{lines[index]};\n {lines[index + 1]}\n"
    )


def measure_planning(suite_name: str, directory: Path) -> bool:
    """Print the cost of planning for an edit to the source that most tests of ``suite_name`` run.

    The store and the patch are written in ``directory``. Return True if the targets are met.
    """
    store_path, patch_path = directory / "store", directory / "edit.patch"
    options = [f"--suite={suite_name}", f"--store={store_path}"]
    _, megabytes = measure_command("run", *options)
    with closing(load_suite(suite_name, store_path)) as suite:
        baseline = suite.comparison.impact.baseline
        sources = [
            path
            for path in baseline.list_subjects(keys.CODE)
            if re.search(r"\.c\w*$", path) and "test" not in path
        ]
        source = max(sources, key=lambda path: len(baseline.get_column(keys.CODE + path)))
    patch_path.write_text(make_statement_patch(source), encoding="utf-8")
    seconds, _ = measure_command("select", *options, f"--patch={patch_path}")
    title = f"planning for an edit to {Path(source).name}"
    is_fast = print_result(title, f"{seconds:.2f} s", "under 0.5 s", seconds < 0.5)
    title = "peak memory of a full run"
    return print_result(title, f"{megabytes:.0f} MB", "under 300 MB", megabytes < 300) and is_fast


def measure_project(root: Path, max_test_count: int | None = None) -> bool:
    """Measure each suite of the project at ``root``. Return True if all targets are met."""
    results = []
    with chdir(root):
        for name in load_project().suites:
            with (
                tempfile.TemporaryDirectory(prefix="shortlist-") as directory,
                closing(load_suite(name, Path(directory, "empty-store"))) as suite,
            ):
                tests = list(suite.tests.values())
                print(f"{name}: {len(tests)} tests; times are CPU times")
                results.append(measure_planning(name, Path(directory)))
                results.append(measure_recording(suite, tests[:max_test_count], Path(directory)))
    return all(results)


def main(arguments: list[str]) -> bool:
    if arguments:
        return measure_project(Path(arguments[0]), int(arguments[1]) if arguments[1:] else None)
    with tempfile.TemporaryDirectory(prefix="shortlist-") as directory:
        generate_project(Path(directory))
        return measure_project(Path(directory))


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
