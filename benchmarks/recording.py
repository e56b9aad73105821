"""Time plain pytest, pytest-testmon and shortlist on the suites of four source packages.

    python benchmarks/recording.py [--python PYTHON] [--rounds N] [--home DIRECTORY] [PACKAGE...]

The packages and a virtual environment are cached in DIRECTORY. In each round, each tool has a first
run, which records, and a second with nothing changed. The best time of the rounds counts.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from tools import ARGUMENTS_BY_TOOL, delete_records

PACKAGES = {"jinja2": "3.1.6", "marshmallow": "4.4.0", "more-itertools": "11.2.1", "click": "8.5.1"}
TEST_DEPENDENCIES = ["pytest-testmon", "trio", "pytest-timeout", "simplejson", "tzdata"]
# testmon crashes on this test.
ARGUMENTS_BY_PACKAGE = {"jinja2": ["-k", "not test_filesystem_loader_overlapping_names"]}
TARGETS = (
    "recording 1.2x as a geometric mean (at most 1.35x), and 1.5x at worst; memory 1.5x; "
    "no change faster than testmon"
)
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
}
NO_TESTS_COLLECTED = 5  # testmon's exit status when it selects no test.


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    outcome_counts: str  # From pytest's last line.


def create_environment(directory: Path, base_python: str) -> str:
    """Install the packages and shortlist under ``directory``, and return that interpreter."""
    python = directory / "venv/bin/python"
    pip = [str(python), "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if not python.exists():
        subprocess.run([base_python, "-m", "venv", directory / "venv"], check=True)
        for name, version in PACKAGES.items():
            download_source(pip, name, version, directory / name)
        editable_packages = [f"--editable={directory / name}" for name in PACKAGES]
        subprocess.run([*pip, "install", *TEST_DEPENDENCIES, *editable_packages], check=True)
    subprocess.run([*pip, "install", Path(__file__).parent.parent], check=True)
    return str(python)


def download_source(pip: list[str], name: str, version: str, target_directory: Path) -> None:
    """Unpack the source distribution of ``name`` as a git checkout at ``target_directory``."""
    with tempfile.TemporaryDirectory() as directory:
        requirement = ["--no-deps", "--no-binary", name, f"{name}=={version}"]
        subprocess.run([*pip, "download", "--dest", directory, *requirement], check=True)
        with tarfile.open(next(Path(directory).iterdir())) as archive:
            archive.extractall(directory)
            shutil.move(Path(directory, archive.getnames()[0].partition("/")[0]), target_directory)
    subprocess.run(["git", "init", "--quiet", target_directory], check=True)


def measure_command(command: list[str], directory: Path) -> Measurement:
    """Run ``command`` in ``directory``, and return its wall time and peak memory."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        start_time = time.perf_counter()
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, cwd=directory, env=ENVIRONMENT, **streams)
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        output.seek(0)
        lines = ["", *output]
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode not in (0, NO_TESTS_COLLECTED):
        print(f"{' '.join(command)} failed:", *lines[-5:], file=sys.stderr)
    last_line = [line for line in lines if not line.startswith("shortlist:")][-1]
    return Measurement(seconds, usage.ru_maxrss / 1024, last_line.rpartition(" in ")[0])


def compare_tools(python: str, root: Path, round_count: int) -> dict[tuple[str, str], Measurement]:
    """Return the best measurement in ``root`` for each tool and each of "first" and "second"."""
    command = [python, "-m", "pytest", "-q", *ARGUMENTS_BY_PACKAGE.get(root.name, [])]
    measure_command([*command, "--collect-only"], root)  # Compiles the bytecode.
    measurements = defaultdict(list)
    for _ in range(round_count):
        for tool_name, arguments in ARGUMENTS_BY_TOOL.items():
            delete_records(root)
            shutil.rmtree(root / ".git/shortlist", ignore_errors=True)
            for run_name in ("first",) if tool_name == "full" else ("first", "second"):
                measurement = measure_command([*command, *arguments], root)
                measurements[tool_name, run_name].append(measurement)
    return {key: min(values) for key, values in measurements.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("packages", nargs="*", default=list(PACKAGES))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/shortlist-benchmarks")
    options = parser.parse_args()
    directory = options.home.resolve()
    python = create_environment(directory, options.python)

    print(
        f"{'plain':>25}{'recording: testmon':>20} shortlist  memory   no change: testmon shortlist"
    )
    ratios = []
    for name in options.packages:
        results = compare_tools(python, directory / name, options.rounds)
        plain, testmon, shortlist = (results[tool_name, "first"] for tool_name in ARGUMENTS_BY_TOOL)
        rerun = results["shortlist", "second"]
        ratios.append((testmon.seconds / plain.seconds, shortlist.seconds / plain.seconds))
        print(
            f"{name:16}{plain.seconds:7.2f} s{ratios[-1][0]:19.2f}x{ratios[-1][1]:9.2f}x"
            f"{shortlist.megabytes / plain.megabytes:7.2f}x"
            f"{results['testmon', 'second'].seconds:19.2f} s{rerun.seconds:8.2f} s",
            flush=True,
        )
        if shortlist.outcome_counts != plain.outcome_counts or "passed" in rerun.outcome_counts:
            print(
                f"  plain: {plain.outcome_counts}; recording: {shortlist.outcome_counts}; "
                f"no change: {rerun.outcome_counts}"
            )
    testmon_mean, shortlist_mean = map(geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':25}{testmon_mean:19.2f}x{shortlist_mean:9.2f}x")
    print(f"Targets: {TARGETS}.")


if __name__ == "__main__":
    main()
