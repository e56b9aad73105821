"""A small project, and functions that run the command as a user does."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "shortlist"]
FEE = """\
RATE = 3


def flat(items):
    return items * RATE


def free(total):
    return total > 100
"""
SHOP = {
    "pytest.ini": "[pytest]\npythonpath = .\nfilterwarnings = error\n",
    "shop/__init__.py": "",
    "shop/fee.py": FEE,
    "motto.txt": "cheap\n",
    "tests/test_fee.py": (
        "from shop import fee\n\n"
        "def test_flat():\n    assert fee.flat(2) == 6\n\n"
        "def test_free():\n    assert fee.free(101) and not fee.free(100)\n"
    ),
    "tests/test_motto.py": (
        "from pathlib import Path\n\n"
        "def test_motto():\n    assert Path('motto.txt').read_text() == 'cheap\\n'\n\n"
        "def test_unrelated():\n    assert 1 + 1 == 2\n"
    ),
}


def run_shortlist(
    directory: Path, *arguments: str, status: int = 0
) -> subprocess.CompletedProcess[str]:
    """Run the command with ``arguments`` in ``directory``, and check its exit ``status``."""
    result = subprocess.run(
        [*COMMAND, *arguments], cwd=directory, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_replay(directory: Path, subcommand: str, *arguments: str, status: int = 0) -> dict:
    """Return the JSON output of ``shortlist replay`` with ``subcommand`` and ``arguments``."""
    result = run_shortlist(
        directory, "replay", subcommand, "--format=json", *arguments, status=status
    )
    return json.loads(result.stdout)


def require_programs(*programs: str) -> None:
    """Skip the test, or fail it in CI, unless all ``programs`` are installed."""
    for program in programs:
        if not shutil.which(program):
            end_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            end_test(f"{program} isn't installed")
