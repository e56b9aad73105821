"""Run extraction as a user would, in a temporary project."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pexpect
import pytest
from click.testing import CliRunner, Result

from shortlist.cli import main

SHOP_SOURCE = """
RATE = 0.25
SEEN = {}

def fee(amount, express=False):
    if amount < 0:
        raise ValueError("amount is negative")
    return round(amount * RATE, 2) + (5 if express else 0)

def visit(name):
    SEEN[name] = SEEN.get(name, 0) + 1
    return SEEN[name]

class Cart:
    def __init__(self, items=None):
        self.items = items or []

    def add(self, price):
        self.items.append(price)

    def total(self):
        return sum(self.items)
"""


def write_file(path: str, text: str) -> Path:
    """Write the dedented ``text`` to ``path``, creating its directory, and return the path."""
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return file


def read_file(path: str | Path) -> str:
    """Return the UTF-8 text of the file at ``path``."""
    return Path(path).read_text(encoding="utf-8")


def invoke_cli(*arguments: str) -> Result:
    """Run shortlist with ``arguments`` in this process."""
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def run_extract(transcript: str, *arguments: str, name: str = "session.txt") -> Result:
    """Save ``transcript`` as the file ``name``, and run ``shortlist extract`` on it."""
    return invoke_cli("extract", str(write_file(name, transcript)), *arguments)


def run_pytest(*arguments: str) -> subprocess.CompletedProcess[str]:
    """Run pytest with ``arguments`` in a subprocess."""
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def require_programs(*programs: str) -> pytest.MarkDecorator:
    """Return a mark that skips a test if one of ``programs`` is missing, except in CI."""
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(
        bool(missing) and os.environ.get("CI") != "true", reason=f"{missing} not installed"
    )


class Terminal:
    """A Python process in a real pseudo-terminal."""

    def __init__(self, arguments: list[str], prompt: str, **environment: str) -> None:
        variables = {**os.environ, "TERM": "xterm", **environment}
        self.child = pexpect.spawn(
            sys.executable, arguments, env=variables, encoding="utf-8", timeout=120
        )
        self.child.delaybeforesend = None
        self._prompt = prompt
        self.startup_output = self.wait_for(prompt)

    def wait_for(self, pattern: str) -> str:
        """Return the output before the next match of ``pattern``."""
        while self.child.expect([pattern, r"\x1b\[6n"]):
            self.child.send("\x1b[1;1R")  # Answer a line editor's cursor position query.
        return self.child.before

    def send_lines(self, *lines: str) -> str:
        """Enter each of ``lines`` at a prompt, and return their output."""
        output = ""
        for line in lines:
            self.child.send(line + "\r")
            self.wait_for(r"\n")
            output += self.wait_for(self._prompt)
        return output

    def exit_with(self, line: str) -> str:
        """Enter ``line``, assert that the process exits with status 0, and return its output."""
        self.child.send(line + "\r")
        output = self.wait_for(pexpect.EOF)
        self.child.close()
        assert self.child.exitstatus == 0, output
        return output


def start_repl(*arguments: str, prompt: str = r"(>>>|\.\.\.) ", **environment: str) -> Terminal:
    """Start ``shortlist repl`` with ``arguments``, and wait for ``prompt``."""
    return Terminal(["-m", "shortlist", "repl", *arguments], prompt, **environment)
