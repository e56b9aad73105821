"""Tiny projects that are written, edited and run under a real pytest."""

import os
import subprocess
import sys
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from tests.python.forked import run_pytest

SHOP_FILES = {
    "lib.py": "def fee(n):\n    return n * 2\n\n\ndef tax(n):\n    return n // 5\n",
    "test_lib.py": """
        import lib

        def test_fee():
            assert lib.fee(2) == 4

        def test_tax():
            assert lib.tax(10) == 2
    """,
}
BREAK_FEE = ("lib.py", "n * 2", "n * 3")  # Arguments for ``Project.edit_file``.


@dataclass
class PytestRun:
    status: int
    output: str
    executed_tests: set[str]
    failed_tests: set[str]

    @property
    def last_line(self):
        return self.output.strip().splitlines()[-1]


class Project:
    """A project under ``parent``. ``../site`` is on the path, in place of installed packages."""

    def __init__(self, parent: Path, files, git=True):
        self.root = parent.resolve() / "project"
        self.write_files({"pytest.ini": "[pytest]\n", **files})
        if git:
            subprocess.run(["git", "init", "-q", "--template="], cwd=self.root, check=True)

    def write_files(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text).lstrip("\n"), encoding="utf-8")

    def edit_file(self, name, old, new, keep_mtime=False):
        path = self.root / name
        text, before = path.read_text(encoding="utf-8"), path.stat()
        assert text.count(old) == 1, f"{old!r} must occur once in {name}"
        path.write_text(text.replace(old, new), encoding="utf-8")
        if keep_mtime:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def get_environment(self, extra=None):
        """Return variables, with ``extra``, under which only our plugin loads: that saves 1 s."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTEST_", "COV_"))
        }
        return inherited | {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "shortlist.plugin",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": str(self.root.parent / "site"),
            "SHORTLIST_DEBUG": "1",
            **(extra or {}),
        }

    def start_pytest(self, *arguments, env=None, **options):
        command = [sys.executable, "-m", "pytest", "-q", *arguments]
        pipes = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "stdin": subprocess.PIPE,
            "text": True,
        }
        return subprocess.Popen(
            command, **{"cwd": self.root, "env": self.get_environment(env), **pipes, **options}
        )

    def run_to_completion(self, *arguments, feed="", **options):
        """Run pytest with ``feed`` as standard input, and return its exit status and output."""
        with self.start_pytest(*arguments, **options) as process:
            try:
                output = process.communicate(feed, timeout=120)[0]
            finally:
                process.kill()
        return process.returncode, output

    def run_pytest(self, *arguments, **options):
        """Run pytest with ``arguments``, and return the outcome from its JUnit report."""
        report = self.root.parent / "report.xml"
        report.unlink(missing_ok=True)
        status, output = self.run_to_completion(f"--junitxml={report}", *arguments, **options)
        elements = ET.parse(report).iter("testcase") if report.exists() else ()
        cases = [case for case in elements if "name" in case.attrib]
        ran = {case.attrib["name"] for case in cases if case.find("skipped") is None}
        failed = {
            case.attrib["name"]
            for case in cases
            if case.find("failure") is not None or case.find("error") is not None
        }
        return PytestRun(status, output, ran, failed)

    def run_with_shortlist(self, *arguments, **options):
        return self.run_pytest("--shortlist", *arguments, **options)

    def run_command(self, *arguments, env=None, directory="."):
        """Run the ``shortlist`` command with ``arguments``, and return the completed process."""
        command = [sys.executable, "-m", "shortlist", *arguments]
        return subprocess.run(
            command,
            cwd=self.root / directory,
            env=self.get_environment(env),
            capture_output=True,
            text=True,
            timeout=120,
        )


class ForkedProject(Project):
    """A faster ``Project``, whose runs of pytest take no process options."""

    def run_to_completion(self, *arguments, env=None):
        log_path = self.root.parent / "output.txt"
        status = run_pytest(["-q", *arguments], self.root, self.get_environment(env), log_path)
        return status, log_path.read_text(encoding="utf-8")
