"""Compare the full run, pytest-testmon and shortlist on a project's real commits.

    python benchmarks/commits.py CHECKOUT [--python PYTHON] [--count N] [--tip REV] [--revert]
        [--saved FILE] [-- PYTEST ARGS]

By default each tool records before the last N first-parent commits that touch Python, and then
follows them. With --revert it records at the tip, and each change undoes the source edits of one
earlier commit while the tests stay, so that real tests fail.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from tools import ToolClone, ToolRun, create_parser, parse_options, run_git, run_tools

from shortlist.replay.commits import list_commits

TARGET_RATIO = 0.5  # Of testmon's share of the tests, and of its time.
MAX_SEARCHED_COMMITS = 500
TIMEOUT_MULTIPLIER = 5
TIMEOUT_MARGIN_SECONDS = 30
NON_SOURCE_PATTERNS = ("*test*", "doc*", "example*", "bench*", "setup.py", "noxfile.py", "tasks*")
SOURCE_PATHSPEC = ("*.py", *(f":(exclude){pattern}" for pattern in NON_SOURCE_PATTERNS))


class Change(NamedTuple):
    commit: str
    reverse_diff: str = ""  # Applied to the first change's commit, if it is not empty.


class Measurement(NamedTuple):
    test_share: float
    cpu_seconds: float
    wall_seconds: float


def list_reverts(checkout: Path, tip: str, count: int, directory: Path) -> list[Change]:
    """Return ``tip``, and the last ``count`` commits whose source edits can be undone there."""
    tip = run_git(checkout, "rev-parse", f"{tip}^{{commit}}").strip()
    clone = directory / "reverts"
    run_git(directory, "clone", "-q", "--shared", "--no-checkout", str(checkout), str(clone))
    run_git(clone, "read-tree", tip)
    log_options = ["--first-parent", "--min-parents=1", f"--max-count={MAX_SEARCHED_COMMITS}"]
    changes = [Change(tip)]
    for commit in run_git(clone, "rev-list", *log_options, tip, "--", *SOURCE_PATHSPEC).split():
        diff = run_git(clone, "diff", commit, f"{commit}^", "--", *SOURCE_PATHSPEC)
        check_command = ["git", "apply", "--cached", "--check", "-"]
        check = subprocess.run(check_command, cwd=clone, input=diff.encode(), capture_output=True)
        if check.returncode == 0:
            changes.append(Change(commit, diff))
        if len(changes) > count:
            break
    return changes


def run_changes(changes: list[Change], tool_name: str, clone: ToolClone) -> list[ToolRun]:
    """Return the run of ``tool_name`` for each of ``changes``. The first one records."""
    runs: list[ToolRun] = []
    timeout = None
    for change in changes:
        if change.reverse_diff:
            clone.check_out_commit(changes[0].commit)
            clone.restore_records()
            clone.apply_diff(change.reverse_diff)
        else:
            clone.check_out_commit(change.commit)
        run = clone.run_pytest("--continue-on-collection-errors", timeout=timeout)
        progress = f"ran {len(run.executed_tests)} in {run.cpu_seconds:.1f} s of CPU"
        print(f"{tool_name} at {change.commit[:8]}: {progress}", run.error_message, file=sys.stderr)
        if not runs:
            if not run.executed_tests:
                sys.exit(f"{tool_name} ran no test: check --python and the arguments for pytest")
            clone.save_records()
            timeout = TIMEOUT_MULTIPLIER * run.wall_seconds + TIMEOUT_MARGIN_SECONDS
        runs.append(run)
    return runs


def print_table(changes: list[Change], runs_by_tool: dict[str, list[ToolRun]], root: Path) -> None:
    """Print a row for each of ``changes``, and the ratios of the means."""
    # A revert that breaks an import shortens the full run, but not the suite.
    test_counts = [
        len(runs_by_tool["full"][0 if change.reverse_diff else index].executed_tests)
        for index, change in enumerate(changes)
    ]
    columns = {
        tool_name: [
            Measurement(len(run.executed_tests) / max(count, 1), run.cpu_seconds, run.wall_seconds)
            for run, count in zip(runs, test_counts, strict=True)
        ]
        for tool_name, runs in runs_by_tool.items()
    }
    means = {
        tool_name: Measurement(*map(fmean, zip(*column[1:], strict=True)))
        for tool_name, column in columns.items()
    }
    print(f"{'commit':<9}" + "".join(f"{name:>13}{'CPU':>7}{'wall':>7}" for name in columns))
    for index, (change, *row) in enumerate(zip(changes, *columns.values(), strict=True)):
        title = run_git(root, "show", "--no-patch", "--format=%<(40,trunc)%s", change.commit)
        print(format_row(change.commit[:8] if index else "(record)", row), title.strip())
    print(format_row("mean", list(means.values())))
    for field, ours, theirs in zip(
        Measurement._fields, means["shortlist"], means["testmon"], strict=True
    ):
        ratio = ours / theirs if theirs else float("nan")
        print(f"{field} against testmon's: {ratio:.2f} (target: at most {TARGET_RATIO})")


def format_row(label: str, measurements: list[Measurement]) -> str:
    cells = (f"{share:>13.1%}{cpu:>7.2f}{wall:>7.2f}" for share, cpu, wall in measurements)
    return f"{label:<9}{''.join(cells)}"


def print_misses(changes: list[Change], runs_by_tool: dict[str, list[ToolRun]]) -> None:
    """Print the failures that each change introduced and a tool did not run."""
    full_runs = runs_by_tool["full"]
    new_failures = {
        index: set(full_runs[index].failed_tests).difference(
            full_runs[0 if change.reverse_diff else index - 1].failed_tests
        )
        for index, change in enumerate(changes)
        if index
    }
    print(f"new failures: {sum(map(len, new_failures.values()))}")
    for tool_name in ("testmon", "shortlist"):
        runs = runs_by_tool[tool_name]
        misses = [
            f"\n  {changes[index].commit[:8]} {test}"
            for index, tests in new_failures.items()
            for test in sorted(tests - {*runs[index].executed_tests, *runs[index].failed_tests})
        ]
        crashes = [changes[index].commit[:8] for index in new_failures if runs[index].error_message]
        crash_text = ", ".join(crashes) or "no commit"
        print(f"{tool_name}: crashed at {crash_text}; missed {len(misses)}{''.join(misses[:20])}")


def list_changes(options: argparse.Namespace, directory: Path) -> list[Change]:
    if options.revert:
        return list_reverts(options.checkout.resolve(), options.tip, options.count, directory)
    patterns = ["*.py", "*.c", "*.h"] if options.build else ["*.py"]
    return list(map(Change, list_commits(options.checkout, options.tip, options.count, *patterns)))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--count", type=int, default=3)
    parser.add_argument("--tip", default="HEAD")
    parser.add_argument("--revert", action="store_true")
    options = parse_options(parser)
    with tempfile.TemporaryDirectory(prefix="shortlist-") as directory:
        changes = list_changes(options, Path(directory))
        workload_key = [options.revert, *(change.commit for change in changes)]
        run_workload = partial(run_changes, changes)
        runs_by_tool = run_tools(options, Path(directory), workload_key, run_workload)
    print_table(changes, runs_by_tool, options.checkout)
    print_misses(changes, runs_by_tool)


if __name__ == "__main__":
    main()
