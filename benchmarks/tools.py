"""Run plain pytest, pytest-testmon and shortlist, each in its own clone of a project."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ARGUMENTS_BY_TOOL = {
    "full": ["-p", "no:shortlist", "-p", "no:pytest-testmon"],
    "testmon": ["-p", "no:shortlist", "--testmon-forceselect"],
    "shortlist": ["-p", "no:pytest-testmon", "--shortlist"],
}
STORE_NAMES = (".shortlist", ".testmondata", ".testmondata-wal", ".testmondata-shm")
NORMAL_EXIT_STATUSES = (0, 1, 2, 5)
RESULT_PLUGIN_NAME = "benchmark_results"
RESULT_PLUGIN_SOURCE = """
import json, pathlib
from time import monotonic

executed_tests, failed_tests, failure_times = [], [], []

def pytest_runtest_logstart(nodeid):
    executed_tests.append(nodeid)

def pytest_runtest_logreport(report):
    if report.failed:
        failed_tests.append(report.nodeid)
        failure_times.append(monotonic())

pytest_collectreport = pytest_runtest_logreport

def pytest_unconfigure():
    results = [executed_tests, failed_tests, failure_times[:1]]
    pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps(results), encoding="utf-8")
"""


class ToolRun(NamedTuple):
    executed_tests: list[str]
    failed_tests: list[str]  # Includes the files that fail to collect.
    cpu_seconds: float
    wall_seconds: float
    first_failure_seconds: float | None  # From the start of the process.
    error_message: str  # The end of the output of a run that crashed or timed out.


class ToolClone:
    """A clone of ``options.checkout`` under ``directory``, in which only ``tool_name`` runs."""

    def __init__(self, tool_name: str, options: argparse.Namespace, directory: Path) -> None:
        checkout = options.checkout.resolve()
        self._tool_directory = directory / tool_name
        self.root = self._tool_directory / checkout.name
        self._plugin_path = self._tool_directory / "plugin" / f"{RESULT_PLUGIN_NAME}.py"
        self._plugin_path.parent.mkdir(parents=True)
        self._plugin_path.write_text(RESULT_PLUGIN_SOURCE, encoding="utf-8")
        clone_arguments = ["clone", "--quiet", "--shared", str(checkout), str(self.root)]
        run_git(directory, "-c", "advice.detachedHead=false", *clone_arguments)
        self._build_command = options.build
        self._command = [options.python, "-m", "pytest", "-q", "--tb=no", "-p", RESULT_PLUGIN_NAME]
        self._command += [*ARGUMENTS_BY_TOOL[tool_name], *options.arguments]

    def check_out_commit(self, commit: str) -> None:
        changed_paths = run_git(self.root, "diff", "--name-only", "--no-renames", commit, "--")
        run_git(self.root, "checkout", "--quiet", "--force", "--detach", commit)
        self._rebuild_files(changed_paths.splitlines())

    def apply_diff(self, diff: str) -> None:
        run_git(self.root, "apply", "--index", "--whitespace=nowarn", "-", input_text=diff)
        self._rebuild_files(run_git(self.root, "diff", "--name-only", "HEAD").splitlines())

    def save_records(self) -> None:
        _copy_records(self.root, self._tool_directory)

    def restore_records(self) -> None:
        _copy_records(self._tool_directory, self.root)

    def run_pytest(self, *arguments: str, timeout: float | None = None) -> ToolRun:
        """Run the tool with ``arguments``, for at most ``timeout`` seconds."""
        result_path = self._plugin_path.with_suffix(".json")
        result_path.unlink(missing_ok=True)
        initial_cpu_seconds, start_time = _get_child_cpu_seconds(), time.monotonic()
        error_message = ""
        try:
            process = subprocess.run(
                [*self._command, *arguments],
                cwd=self.root,
                env=self._get_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=timeout,
            )
            if process.returncode not in NORMAL_EXIT_STATUSES:
                error_message = process.stdout.decode(errors="replace")[-500:]
        except subprocess.TimeoutExpired:
            error_message = f"timed out after {timeout:.0f} s"
        wall_seconds = time.monotonic() - start_time
        results = json.loads(result_path.read_bytes()) if result_path.exists() else ([], [], [])
        executed_tests, failed_tests, failure_times = results
        return ToolRun(
            executed_tests,
            failed_tests,
            _get_child_cpu_seconds() - initial_cpu_seconds,
            wall_seconds,
            failure_times[0] - start_time if failure_times else None,
            error_message,
        )

    def _get_environment(self) -> dict[str, str]:
        source_root = self.root / "src" if (self.root / "src").is_dir() else self.root
        environment = dict(os.environ)
        for name in ("PYTHONDONTWRITEBYTECODE", "SHORTLIST_STORE"):
            environment.pop(name, None)
        return environment | {
            "PYTHONPATH": os.pathsep.join([str(source_root), str(self._plugin_path.parent)]),
            "PATH": os.pathsep.join([os.path.dirname(self._command[0]), os.environ["PATH"]]),
        }

    def _rebuild_files(self, changed_paths: list[str]) -> None:
        # Python would trust the bytecode after an edit of the same size in the same second.
        for path in (self.root / name for name in changed_paths):
            for bytecode_path in path.parent.glob(f"__pycache__/{path.stem}.*"):
                bytecode_path.unlink()
        if command := self._build_command:
            subprocess.run(command, shell=True, cwd=self.root, check=True, capture_output=True)


def create_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser with the options that ``ToolClone`` and ``run_tools`` read."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path, help="a git checkout, which is not modified")
    parser.add_argument(
        "--python",
        default=sys.executable,
        help="an interpreter with the project's dependencies, pytest-testmon and shortlist",
    )
    parser.add_argument("--build", help="a shell command that builds extension modules")
    parser.add_argument(
        "--saved", type=Path, help="a file that caches the results of the full run and of testmon"
    )
    return parser


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the command line. What follows ``--`` becomes ``arguments``, for pytest."""
    arguments = sys.argv[1:]
    separator_index = arguments.index("--") if "--" in arguments else len(arguments)
    namespace = argparse.Namespace(arguments=arguments[separator_index + 1 :])
    return parser.parse_args(arguments[:separator_index], namespace)


def run_tools(
    options: argparse.Namespace,
    directory: Path,
    workload_key: object,
    run_workload: Callable[[str, ToolClone], list[ToolRun]],
) -> dict[str, list[ToolRun]]:
    """Return the result of ``run_workload`` for each tool, by name.

    The peers' results are cached in ``options.saved`` under ``workload_key``.
    """
    cache_path: Path | None = options.saved
    cache = json.loads(cache_path.read_bytes()) if cache_path and cache_path.exists() else {}
    runs_by_tool = {}
    for tool_name in ARGUMENTS_BY_TOOL:
        key = json.dumps([options.python, options.arguments, tool_name, workload_key])
        if key in cache:
            runs_by_tool[tool_name] = [ToolRun(*fields) for fields in cache[key]]
            continue
        runs_by_tool[tool_name] = run_workload(tool_name, ToolClone(tool_name, options, directory))
        if cache_path and tool_name != "shortlist":
            cache[key] = runs_by_tool[tool_name]
            cache_path.write_text(json.dumps(cache), encoding="utf-8")
    return runs_by_tool


def run_git(directory: Path, *arguments: str, input_text: str = "") -> str:
    """Run git in ``directory``, and return its output. Line endings are preserved."""
    process = subprocess.run(
        ["git", *arguments],
        cwd=directory,
        input=os.fsencode(input_text),
        stdout=subprocess.PIPE,
        check=True,
    )
    return os.fsdecode(process.stdout)


def delete_records(directory: Path) -> None:
    """Delete the stores of both tools from ``directory``."""
    for name in STORE_NAMES:
        shutil.rmtree(directory / name, ignore_errors=True)
        (directory / name).unlink(missing_ok=True)


def _copy_records(source_directory: Path, target_directory: Path) -> None:
    delete_records(target_directory)
    for name in STORE_NAMES:
        if (source_directory / name).exists():
            (source_directory / name).copy_into(target_directory, preserve_metadata=True)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
