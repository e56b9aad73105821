"""Time the first failure on mutants: the full run, pytest-testmon and shortlist, each with -x.

    python benchmarks/faults.py CHECKOUT [--python PYTHON] [--faults FILE] [--count N]
        [--saved FILE] [-- PYTEST ARGS]

--faults is the output of `shortlist replay mutants --format json` for the checkout's HEAD. Without
it, mutants are generated now. Each tool starts every mutant from the records of a passing run.
Times count from the start of the process.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import fmean, median

from tools import ToolClone, ToolRun, create_parser, parse_options, run_git, run_tools

from shortlist.replay.results import TOP_METRICS

TIME_RATIO_TARGET = 0.5
TOP_5_TARGET = 0.95
# The timeout for a mutant is this many times the recording run, plus the margin.
TIMEOUT_MULTIPLIER = 3
TIMEOUT_MARGIN_SECONDS = 10
# The label, the statistic and the field of ``ToolRun`` for each summary row.
SUMMARY_ROWS = (
    ("mean seconds", fmean, "first_failure_seconds"),
    ("median seconds", median, "first_failure_seconds"),
    ("mean CPU of the whole process", fmean, "cpu_seconds"),
)


def generate_mutants(options: argparse.Namespace) -> str:
    """Return the JSON output of ``shortlist replay mutants`` for ``options.checkout``."""
    command = [options.python, "-m", "shortlist", "replay", "mutants", "--quick", "--order=auto"]
    command += ["--format=json", f"--count={options.count}", "--", *options.arguments]
    output = subprocess.run(command, cwd=options.checkout, stdout=subprocess.PIPE, text=True).stdout
    if not output:
        sys.exit(2)
    return output


def run_mutants(diffs: list[str], commit: str, tool_name: str, clone: ToolClone) -> list[ToolRun]:
    """Return the run of ``tool_name`` for each of ``diffs``, applied to ``clone`` at ``commit``."""
    clone.check_out_commit(commit)
    baseline = clone.run_pytest()
    if baseline.failed_tests or baseline.error_message or not baseline.executed_tests:
        sys.exit(
            f"{tool_name} fails without a mutant: deselect the failing tests. "
            f"{baseline.failed_tests[:10]} {baseline.error_message}"
        )
    clone.save_records()
    timeout = TIMEOUT_MULTIPLIER * baseline.wall_seconds + TIMEOUT_MARGIN_SECONDS
    runs = []
    for number, diff in enumerate(diffs, 1):
        clone.apply_diff(diff)
        run = clone.run_pytest("-x", timeout=timeout)
        runs.append(run)
        progress = f"ran {len(run.executed_tests)} in {run.cpu_seconds:.1f} s of CPU"
        print(f"{tool_name}, mutant {number}: {progress}", file=sys.stderr)
        clone.check_out_commit(commit)
        clone.restore_records()
    return runs


def print_report(mutants: list[dict], runs_by_tool: dict[str, list[ToolRun]]) -> None:
    """Print a row for each of ``mutants``, then the averages of ``runs_by_tool``."""
    runs_by_mutant = list(zip(*runs_by_tool.values(), strict=True))
    print("".join(f"{name:>10}" for name in runs_by_tool), " seconds to the first failure")
    for mutant, runs in zip(mutants, runs_by_mutant, strict=True):
        cells = "".join(f"{format_first_failure(run):>10}" for run in runs)
        print(cells, "", mutant["id"], mutant["title"])
    comparable_rows = [
        runs for runs in runs_by_mutant if all(run.first_failure_seconds for run in runs)
    ]
    print(
        f"\nover the {len(comparable_rows)} of {len(mutants)} mutants "
        "for which every tool reports a failing test or file:"
    )
    if comparable_rows:
        for label, statistic, field in SUMMARY_ROWS:
            full, testmon, shortlist = (
                statistic(getattr(run, field) for run in runs)
                for runs in zip(*comparable_rows, strict=True)
            )
            cells = f"{full:>10.2f}{testmon:>10.2f}{shortlist:>10.2f}"
            print(f"{cells}  {label}: {shortlist / testmon:.2f} of testmon's")
    print(f"target: at most {TIME_RATIO_TARGET} of testmon's")
    for name, runs in runs_by_tool.items():
        print(f"{name} stayed green on {sum(format_first_failure(run) == 'green' for run in runs)}")


def format_first_failure(run: ToolRun) -> str:
    """Return the seconds until the first failure of ``run``, or how it ended without one."""
    if run.first_failure_seconds:
        return f"{run.first_failure_seconds:.2f}"
    return "stopped" if run.error_message else "green"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--faults", type=Path)
    parser.add_argument("--count", type=int, default=3, help="how many of the mutants to time")
    options = parse_options(parser)
    replay = json.loads(
        options.faults.read_bytes() if options.faults else generate_mutants(options)
    )
    text_mutants = [change for change in replay["changes"] if change["edit"].startswith("---")]
    mutants = text_mutants[: options.count]
    diffs = [mutant["edit"] for mutant in mutants]
    commit = run_git(options.checkout, "rev-parse", "HEAD").strip()
    with tempfile.TemporaryDirectory(prefix="shortlist-") as directory:
        run_workload = partial(run_mutants, diffs, commit)
        runs_by_tool = run_tools(options, Path(directory), [commit, diffs], run_workload)
    print_report(mutants, runs_by_tool)
    if totals := replay["orders"].get("auto"):
        shares = ", ".join(f"{metric} {totals[metric]:.1%}" for metric in TOP_METRICS)
        print(
            f"of all {len(replay['changes'])} mutants: {shares} "
            f"(target: top_5 at least {TOP_5_TARGET:.0%})"
        )


if __name__ == "__main__":
    main()
