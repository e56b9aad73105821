"""Measure the time and memory of the plugin and of each command, on generated projects.

    python benchmarks/commands.py [TEST_COUNT...]

Each project has a module of 20 functions for every 100 tests. Run this with an interpreter that
has shortlist installed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from recording import measure_command

FUNCTIONS_PER_MODULE = 20
CASES_PER_FUNCTION = 5
ROUND_COUNT = 3
TARGETS = "--help under 0.1 s; select and why under 0.3 s at 2,000 tests, and under 1 s at 50,000"
PYTEST = [sys.executable, "-m", "pytest", "-q"]
PLUGIN = [*PYTEST, "--shortlist"]
SHORTLIST = str(Path(sys.executable).with_name("shortlist"))
COMMANDS_AFTER_EDIT = [
    "--help",
    "select",
    "select --top 5",
    "select --since HEAD",
    "why tests/test_m0.py::test_f0[0]",
    "changes",
    "gaps",
    "store info",
    "report -o ../report.html",
    "export --format lcov -o ../lcov.info",
]
FUNCTION_TEMPLATE = "def f{index}(x):\n    if x > 2:\n        return x + {index}\n    return x\n\n"
TEST_TEMPLATE = (
    f"@pytest.mark.parametrize('x', range({CASES_PER_FUNCTION}))\n"
    "def test_f{index}(x):\n    assert {module}.f{index}(x) >= x\n\n"
)


def generate_project(root: Path, test_count: int) -> None:
    """Commit a project with about ``test_count`` tests at ``root``."""
    files = {"pytest.ini": "[pytest]\npythonpath = .\n", ".gitignore": "__pycache__\n"}
    indexes = range(FUNCTIONS_PER_MODULE)
    for module_index in range(max(test_count // (FUNCTIONS_PER_MODULE * CASES_PER_FUNCTION), 1)):
        module = f"m{module_index}"
        tests = "".join(TEST_TEMPLATE.format(index=index, module=module) for index in indexes)
        files[f"shop/{module}.py"] = "".join(FUNCTION_TEMPLATE.format(index=i) for i in indexes)
        files[f"tests/test_{module}.py"] = f"import pytest\nfrom shop import {module}\n{tests}"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    script = "git init -q && git add -A && git -c user.name=- -c user.email=- commit -qm start"
    subprocess.run(script, shell=True, cwd=root, check=True)


def measure_project(root: Path) -> dict[str, str]:
    """Return a table cell for each command, by label, for the project at ``root``."""
    cells = {}

    def add_cell(label: str, command: list[str], round_count: int = ROUND_COUNT) -> None:
        best = min(measure_command(command, root) for _ in range(round_count))
        cells[label] = f"{best.seconds:.3f} s {best.megabytes:4.0f} MB"

    measure_command([*PYTEST, "--collect-only"], root)  # Compiles the bytecode.
    add_cell("plain pytest", PYTEST, 1)
    add_cell("pytest --shortlist, recording", PLUGIN, 1)
    add_cell("pytest --shortlist, no change", PLUGIN)
    add_cell("shortlist run, no change", [SHORTLIST, "run"])
    edited_path = root / "shop/m0.py"
    edited_path.write_bytes(edited_path.read_bytes().replace(b"x + 0", b"0 + x"))
    add_cell("shortlist select, first after an edit", [SHORTLIST, "select"], 1)
    for command_line in COMMANDS_AFTER_EDIT:
        label = f"shortlist {command_line.partition(' -o')[0][:24]}"
        add_cell(label, [SHORTLIST, *command_line.split()])
    add_cell("pytest --shortlist, after an edit", PLUGIN, 1)
    return cells


def main() -> None:
    test_counts = [int(argument) for argument in sys.argv[1:]] or [100, 2000, 20_000]
    columns = []
    for test_count in test_counts:
        with tempfile.TemporaryDirectory() as directory:
            generate_project(Path(directory, "project"), test_count)
            columns.append(measure_project(Path(directory, "project")))
    print(f"{'tests':40}" + "".join(f"{test_count:>20,}" for test_count in test_counts))
    for label in columns[0]:
        print(f"{label:40}" + "".join(f"{column[label]:>20}" for column in columns))
    print("Targets:", TARGETS)


if __name__ == "__main__":
    main()
