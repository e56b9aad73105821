"""The workflow of docs/repl.md: an untested line, a REPL session, and a newly selected test."""

import json
import subprocess
import sys

from tests.extract.helpers import (
    read_file,
    start_repl,
    write_file,
)


def run_shortlist(*arguments: str, status: int = 0) -> str:
    result = subprocess.run(
        [sys.executable, "-m", "shortlist", *arguments], capture_output=True, text=True
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def edit_shop(old: str, new: str) -> None:
    write_file("shop.py", read_file("shop.py").replace(old, new))


def test_from_a_gap_to_a_selected_test(monkeypatch):
    monkeypatch.setenv("PYTEST_PLUGINS", "shortlist.plugin")
    write_file("shop.py", "def fee(amount):\n    return amount * 0.25\n")
    write_file("pytest.ini", "[pytest]\npythonpath = .\n")
    write_file(
        "tests/test_shop.py", "from shop import fee\n\ndef test_fee():\n    assert fee(8) == 2\n"
    )
    for command in (
        "init -q",
        "add .",
        "-c user.name=test -c user.email=test@example.com commit -qm start",
    ):
        subprocess.run(["git", *command.split()], check=True)

    edit_shop("    return", "    if amount > 100:\n        return 25\n    return")
    run_shortlist("run")
    location, _, nearest_test = (
        run_shortlist("gaps", "--fail-under", "100", status=1).splitlines()[-1].split()
    )
    assert (location, nearest_test) == ("shop.py:3", "tests/test_shop.py::test_fee")

    terminal = start_repl("--from", nearest_test)
    assert "25" in terminal.send_lines("fee(200)")
    assert "wrote 1 passing test to tests/test_repl.py" in terminal.exit_with("exit()")
    assert "1 passed" in run_shortlist("run")
    assert "shop.py" not in run_shortlist("gaps", "--fail-under", "100")

    edit_shop("return 25", "return 300")
    plan = json.loads(run_shortlist("select", "--format", "json"))
    assert [test["id"] for test in plan["tests"]] == ["tests/test_repl.py::test_fee"]
    assert "assert 300 == 25" in run_shortlist("run", status=1)
