"""A small project to import reports into, driven through the command line."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import chdir
from pathlib import Path
from typing import Any

import pytest
from click.testing import CliRunner, Result

from shortlist.cli import main

OLD_COMMIT_DATE = "2020-01-01T00:00:00Z"
CALC = """\
#include "calc.h"

int add(int a, int b)
{
    if (a < 0 && b)
        return -1;
    return twice(a) / 2 + b;
}

int sub(int a, int b)
{
    return a - b;
}
"""
C_FILES = {
    "src/calc.c": CALC,
    "src/calc.h": """\
static inline int twice(int a) { return a * 2; }
int add(int, int);
int sub(int, int);
""",
    "src/main.c": """\
#include "calc.h"

int main(int argc, char **argv)
{
    if (argv[1][0] == 'a')
        return add(1, 2) != 3;
    return sub(3, 1) != 2;
}
""",
    ".gitignore": "build/\n",
    "README.md": "A calculator.\n",
}


def require_programs(*programs: str) -> None:
    for program in programs:
        if not (shutil.which(program) or os.path.isfile(program)):
            stop_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop_test(f"{program} isn't installed")


def make_document(
    test_id: str, function: str, first: int, last: int, covered: Iterable[int], **fields: Any
) -> dict[str, Any]:
    covered = sorted(covered)
    uncovered = [line for line in range(first, last + 1) if line not in covered]
    return {
        "platform": "",
        "product": "",
        "file_name": "route.c",
        "function_name": function,
        "test_script": test_id,
        "coverage": round(len(covered) / (last - first + 1), 2),
        "covered_lines": covered,
        "uncovered_lines": uncovered,
        "defined_at_line": first,
        "end_line": last,
        **fields,
    }


def format_lcov(
    test_id: str, path: str, covered: Iterable[int], uncovered: Iterable[int] = ()
) -> str:
    rows = [*(f"DA:{line},1\n" for line in covered), *(f"DA:{line},0\n" for line in uncovered)]
    return f"TN:{test_id}\nSF:{path}\n{''.join(rows)}end_of_record\n"


def format_junit(*cases: str) -> str:
    return f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>"


def wait_for_clock_tick() -> None:
    """Wait until a file written next has a later timestamp than all earlier ones."""
    time.sleep(0.025)


def create_ci_checkout(root: Path, files: dict[str, str]) -> Workspace:
    """Return a new checkout of a commit of ``files`` that predates every report."""
    wait_for_clock_tick()
    project = Workspace(root, files)
    project.commit_files(date=OLD_COMMIT_DATE)
    return project


class Workspace:
    def __init__(self, root: Path, files: dict[str, str] | None = None) -> None:
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.run_command("git", "init", "-q")
        for path, text in (files or {}).items():
            self.write_file(path, text)

    def write_file(self, path: str, content: str | bytes) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def write_documents(
        self, documents: Iterable[dict[str, Any]], path: str = "documents.jsonl"
    ) -> str:
        self.write_file(path, "".join(json.dumps(document) + "\n" for document in documents))
        return path

    def edit_file(self, path: str, old: str, new: str) -> None:
        text = (self.root / path).read_text()
        assert old in text
        wait_for_clock_tick()
        self.write_file(path, text.replace(old, new, 1))

    def run_command(
        self, *arguments: str, directory: str = ".", check: bool = True, **environ: str
    ) -> str:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("COV", "PYTEST_"))
        }
        defaults = {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        result = subprocess.run(
            arguments,
            cwd=self.root / directory,
            env=inherited | defaults | environ,
            capture_output=True,
            text=True,
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result.stdout

    def run_python(self, *arguments: str, **options: Any) -> str:
        return self.run_command(sys.executable, *arguments, **options)

    def commit_files(self, date: str = "") -> None:
        variables = {"GIT_COMMITTER_DATE": date} if date else {}
        self.run_command("git", "add", "-A")
        self.run_command(
            "git",
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.com",
            "commit",
            "--allow-empty",
            "-qm",
            "state",
            **variables,
        )

    def run_shortlist(self, *arguments: str, status: int = 0) -> Result:
        with chdir(self.root):
            result = CliRunner().invoke(
                main, arguments, catch_exceptions=False, env={"SHORTLIST_STORE": None}
            )
        assert result.exit_code == status, result.output
        return result

    def get_error_message(self, *arguments: str) -> str:
        (line,) = self.run_shortlist(*arguments, status=2).output.splitlines()
        return line

    def get_plan(self, *arguments: str) -> dict[str, Any]:
        return json.loads(self.run_shortlist("select", "--format", "json", *arguments).stdout)

    def select_tests(self, *arguments: str) -> set[str]:
        return {test["id"] for test in self.get_plan(*arguments)["tests"]}

    def export_documents(self, *arguments: str) -> list[dict[str, Any]]:
        return list(map(json.loads, self.run_shortlist("export", *arguments).stdout.splitlines()))
