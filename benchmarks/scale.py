"""Measure the time, memory and disk space of plans for a very large suite, on SQLite and MongoDB.

    python benchmarks/scale.py [--tests 100000] [--commits 500] [--every 50]

The files and commits are real, and each plan is a complete ``shortlist select`` process. The
records are synthetic, in the shape that the pytest recorder gives them: each test calls a function
in each of 20 modules, 4 of them popular ones. A commit edits a statement in each of three modules,
and shifts their lines. ``--every 1`` records after every commit, which takes far longer. As in a
fresh clone, no source file has been parsed before a plan, until the plan is repeated. The MongoDB
store is never pruned here. It needs ``mongod`` on PATH.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack, chdir, closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # For the package ``tests``.

from shortlist.config.project import load_project
from shortlist.languages.python.pytest_settings import ARGUMENTS_INPUT
from shortlist.languages.python.runners.arguments import classify_arguments
from shortlist.model import keys
from shortlist.model.lines import make_line_range, make_lines
from shortlist.model.record import Record, Row
from shortlist.store import maintenance, open_store
from tests.simulated_run import SimulatedRun
lazy from tests.store.servers import start_mongod

TESTS_PER_FILE = 100
MODULES_PER_TEST_FILE = 4
FUNCTIONS_PER_MODULE = 12
FILES_PER_DIRECTORY = 50
FUNCTION_TEMPLATE = """

def step_{module_index}_{function_index}(value):
    total = value + {constant}
    if total % 2:
        total *= 3
    return total
"""
LINES_PER_FUNCTION = FUNCTION_TEMPLATE.count("\n")
LINES_PER_TEST = 4
# Bitmaps of the lines that a call runs, from the first line of the function's body.
LINES_WITH_BRANCH = 0b1111
LINES_WITHOUT_BRANCH = 0b1011
TARGET_SECONDS = {"SQLite": 1, "MongoDB": 2}
# A small process starts the command, since a child's peak memory includes its parent's.
MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
tests = subprocess.run(sys.argv[1:], capture_output=True, check=True).stdout.splitlines()
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
print(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, megabytes, len(tests))
"""

type Call = tuple[int, int, int]  # The module's index, the function's index and the argument.


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    selected_count: float
    repeated_cpu_seconds: float = 0.0


class SyntheticProject:
    """Creates a git repository with ``test_count`` tests in the current directory."""

    def __init__(self, test_count: int) -> None:
        file_indexes = range(test_count // TESTS_PER_FILE)
        module_count = len(file_indexes) * MODULES_PER_TEST_FILE
        self.test_paths = [
            f"tests/area_{index // FILES_PER_DIRECTORY}/test_part_{index}.py"
            for index in file_indexes
        ]
        self.module_paths = [
            f"product/area_{index // FILES_PER_DIRECTORY}/module_{index}.py"
            for index in range(module_count)
        ]
        self.module_keys = [keys.CODE + path for path in self.module_paths]
        self.popular_count = max(module_count // 100, 4)
        self.constants = [[0] * FUNCTIONS_PER_MODULE for _ in range(module_count)]
        self.comment_counts = [0] * module_count
        other_modules = range(self.popular_count, module_count)
        self.imports = [
            [*range(self.popular_count), *random.Random(index).sample(other_modules, 32)]
            for index in file_indexes
        ]
        self.calls = list(map(self._sample_calls, file_indexes))
        for module_index in range(module_count):
            self._write_module(module_index)
        for file_index in file_indexes:
            self._write_test_file(file_index)
        write_file("pytest.ini", "[pytest]\n")
        run_git("init", "-q")
        run_git("add", ".")
        run_git("commit", "-qm", "first")

    def edit_modules(self, rng: random.Random) -> None:
        for module_index in rng.sample(range(len(self.module_paths)), 3):
            self.constants[module_index][rng.randrange(FUNCTIONS_PER_MODULE)] += 1
            self.comment_counts[module_index] += 1
            self._write_module(module_index)

    def record_run(self, run_index: int) -> None:
        """Store the records of the selected tests, or of all tests if ``run_index`` is 0."""
        project, arguments = load_project(), classify_arguments([])
        with closing(SimulatedRun(project.root, "pytest")) as run:
            run.tree.values[ARGUMENTS_INPUT] = arguments.format_input_value(project)
            plan = run.build_plan()
            records = [] if run_index else self._make_initial_records(arguments.walk_name(project))
            for test in plan.tests:
                file_index = parse_index(test.test_file.removesuffix(".py"))
                records.append(self._make_test_record(file_index, parse_index(test.id), run_index))
            run.save_records(records, plan)

    def _write_module(self, module_index: int) -> None:
        functions = (
            FUNCTION_TEMPLATE.format(module_index=module_index, function_index=i, constant=constant)
            for i, constant in enumerate(self.constants[module_index])
        )
        comments = "# A comment.\n" * self.comment_counts[module_index]
        write_file(self.module_paths[module_index], comments + "".join(functions))

    def _sample_calls(self, file_index: int) -> list[list[Call]]:
        """Return the calls that each test in the file ``file_index`` makes."""
        rng, calls = random.Random(file_index), []
        other_modules = self.imports[file_index][self.popular_count :]
        for _ in range(TESTS_PER_FILE):
            modules = rng.sample(range(self.popular_count), 4) + rng.sample(other_modules, 16)
            calls.append(
                [(m, *divmod(int(rng.random() * 2 * FUNCTIONS_PER_MODULE), 2)) for m in modules]
            )
        return calls

    def _write_test_file(self, file_index: int) -> None:
        lines = [
            f"from product.area_{index // FILES_PER_DIRECTORY} import module_{index}"
            for index in self.imports[file_index]
        ]
        for test_index, calls in enumerate(self.calls[file_index]):
            terms = " + ".join(
                f"module_{module}.step_{module}_{function}({argument})"
                for module, function, argument in calls
            )
            lines += ["", "", f"def {format_test_name(test_index)}():", f"    assert {terms} >= 0"]
        write_file(self.test_paths[file_index], "\n".join([*lines, ""]))

    def _get_test_line(self, file_index: int, test_index: int) -> int:
        """Return the number of the test's ``def`` line."""
        return len(self.imports[file_index]) + 3 + LINES_PER_TEST * test_index

    def _make_test_record(self, file_index: int, test_index: int, run_index: int = 0) -> Record:
        """If ``run_index`` is odd, one test in five takes the other branches."""
        path = self.test_paths[file_index]
        dependencies = {
            keys.CODE + path: make_lines([self._get_test_line(file_index, test_index) + 1]),
            f"{keys.SCOPE}file {file_index}": 0,
        }
        is_inverted = run_index % 2 == 1 and test_index % 5 == 0
        for module, function, argument in self.calls[file_index][test_index]:
            lines = LINES_WITH_BRANCH if bool(argument) != is_inverted else LINES_WITHOUT_BRANCH
            first_line = 4 + LINES_PER_FUNCTION * function + self.comment_counts[module]
            dependencies[self.module_keys[module]] = lines << first_line
        seconds = round(random.expovariate(20), 4)
        row = Row(f"{path}::{format_test_name(test_index)}", seconds=seconds, path=path)
        return Record(row, dependencies)

    def _make_initial_records(self, search_name: str) -> list[Record]:
        """Return the records of a full run, whose search for test files is ``search_name``."""
        paths = [*self.test_paths, *self.module_paths]
        directories = {".", "tests", "product", *map(os.path.dirname, paths)}
        session_keys = [
            keys.PYTHON,
            keys.PYTEST,
            keys.PYTEST + ".",
            keys.DIST + "pytest",
            keys.VALUE + ARGUMENTS_INPUT,
            *(keys.MODULES + directory for directory in directories),
        ]
        session_key = keys.SCOPE + "session"
        records = [
            make_record(Row("session", "scope"), session_keys),
            make_record(
                Row(search_name, "listing", test_files=tuple(self.test_paths)),
                [session_key, *(keys.DIR + directory for directory in directories)],
            ),
        ]
        definitions = make_lines(3 + LINES_PER_FUNCTION * i for i in range(FUNCTIONS_PER_MODULE))
        for path in self.module_paths:
            records.append(Record(Row(path, "module", path=path), {keys.CODE + path: definitions}))
        for file_index, path in enumerate(self.test_paths):
            imported_paths = [self.module_paths[index] for index in self.imports[file_index]]
            top_level_lines = make_line_range(1, len(imported_paths)) | make_lines(
                self._get_test_line(file_index, index) for index in range(TESTS_PER_FILE)
            )
            import_tags = [keys.IMPORTED + imported for imported in (path, *imported_paths)]
            conftest_key = f"{keys.STAT}{os.path.dirname(path)}/conftest.py"
            module_row = Row(path, "module", path=path, importer="pytest")
            records += [
                Record(module_row, {keys.CODE + path: top_level_lines}),
                make_record(Row(f"file {file_index}", "scope"), [session_key, conftest_key]),
                make_record(Row(path, "listing"), [f"{keys.SCOPE}file {file_index}", *import_tags]),
                *(self._make_test_record(file_index, index) for index in range(TESTS_PER_FILE)),
            ]
        return records


def make_record(row: Row, dependency_keys: Iterable[str]) -> Record:
    return Record(row, dict.fromkeys(dependency_keys, 0))


def format_test_name(test_index: int) -> str:
    return f"test_handles_the_case_numbered_{test_index}"


def parse_index(name: str) -> int:
    return int(name.rpartition("_")[2])


def write_file(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def run_git(*arguments: str) -> None:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run(["git", *identity, "-c", "gc.auto=0", *arguments], check=True)


def measure_select(location: str) -> Measurement:
    command = [sys.executable, "-m", "shortlist", "select", "--format", "list", "--store", location]
    output = subprocess.check_output([sys.executable, "-c", MEASUREMENT_SCRIPT, *command])
    return Measurement(*map(float, output.split()))


def measure_plans(
    project: SyntheticProject, stores: dict[str, str], rng: random.Random, repeat_count: int
) -> dict[str, Measurement]:
    """Return, for each of ``stores``, the medians over ``repeat_count`` uncommitted edits."""
    samples = {name: [] for name in stores}
    for _ in range(repeat_count):
        saved_state = list(map(list, project.constants)), list(project.comment_counts)
        project.edit_modules(rng)
        for name, location in stores.items():
            for cache_path in Path(".git/shortlist").glob("outline-*"):
                cache_path.unlink()
            first, repeated = measure_select(location), measure_select(location)
            samples[name].append(first._replace(repeated_cpu_seconds=repeated.cpu_seconds))
        project.constants, project.comment_counts = saved_state
        run_git("checkout", "-q", ".")
    return {
        name: Measurement(*map(median, zip(*measurements, strict=True)))
        for name, measurements in samples.items()
    }


def print_measurements(
    measurements: dict[str, Measurement],
    stores: dict[str, str],
    test_count: int,
    initial: dict[str, Measurement] | None = None,
) -> None:
    """Print ``measurements`` with their targets, and their ratios to ``initial``."""
    for name, result in measurements.items():
        with closing(open_store(stores[name])) as store:
            bytes_per_test = store.get_size() / test_count
        line = (
            f"  {name}: {result.selected_count:,.0f} tests planned in {result.seconds:.2f} s "
            f"({TARGET_SECONDS[name]} s), {result.cpu_seconds:.2f} s of CPU "
            f"({result.repeated_cpu_seconds:.2f} s when repeated), "
            f"{result.megabytes:.0f} MB (300 MB), from {bytes_per_test:,.0f} B a test (2,000 B)"
        )
        if initial:
            line += (
                f"; {result.seconds / initial[name].seconds:.2f}x as long, "
                f"{result.cpu_seconds / initial[name].cpu_seconds:.2f}x by CPU (1.5x)"
            )
        print(line, flush=True)


def copy_to_mongodb(stores: dict[str, str]) -> None:
    if "MongoDB" in stores:
        with (
            closing(open_store(stores["SQLite"])) as source,
            closing(open_store(stores["MongoDB"])) as target,
        ):
            maintenance.copy_store(source, target)


def run_benchmark(options: argparse.Namespace, stores: dict[str, str]) -> None:
    project, rng = SyntheticProject(options.tests), random.Random(0)
    project.record_run(0)
    copy_to_mongodb(stores)
    measure_select(stores["SQLite"])  # Compiles bytecode, and caches the hashes of the files.
    file_count = len(project.module_paths) + len(project.test_paths)
    print(f"{options.tests:,} tests over {file_count:,} files (targets in brackets)")
    initial = measure_plans(project, stores, rng, options.repeats)
    print_measurements(initial, stores, options.tests)
    save_seconds = []
    for run_index, commit_count in enumerate(range(0, options.commits, options.every), 1):
        for _ in range(min(options.every, options.commits - commit_count)):
            project.edit_modules(rng)
            run_git("commit", "-qam", "edit")
        start_time = time.process_time()
        project.record_run(run_index)
        save_seconds.append(time.process_time() - start_time)
        copy_to_mongodb(stores)
    if save_seconds:
        print(
            f"After {options.commits} more commits and {len(save_seconds)} runs, "
            f"each {median(save_seconds):.1f} s of CPU to store"
        )
        final = measure_plans(project, stores, rng, options.repeats)
        print_measurements(final, stores, options.tests, initial)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tests", type=int, default=100_000, help="1,000 or more")
    parser.add_argument("--commits", type=int, default=500)
    parser.add_argument("--every", type=int, default=50, help="commits between recorded runs")
    parser.add_argument("--repeats", type=int, default=3, help="plans per median")
    parser.add_argument("--keep", type=Path, help="work in this new directory, and retain it")
    options = parser.parse_args()
    os.environ.pop("SHORTLIST_STORE", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with ExitStack() as stack:
        directory = Path(options.keep or stack.enter_context(tempfile.TemporaryDirectory()))
        directory = directory.resolve()
        (directory / "project").mkdir(parents=True)
        stores = {"SQLite": str(directory / "project/.shortlist")}
        if shutil.which("mongod"):
            stores["MongoDB"] = stack.enter_context(
                start_mongod(directory / "mongod")
            ).create_store_uri()
        with chdir(directory / "project"):
            run_benchmark(options, stores)


if __name__ == "__main__":
    main()
