"""No state of the history file stops the Python console or loses earlier input."""

import os
from pathlib import Path

import pytest

from shortlist.extract.python.history import MAX_HISTORY_LINES, load_history, save_history
from tests.extract.helpers import (
    start_repl,
)

HISTORY_PATH = Path(".shortlist/transcripts/python-history")
UP_ARROW = "\x1b[A"


@pytest.fixture(autouse=True)
def transcript_directory(project):
    HISTORY_PATH.parent.mkdir(parents=True)


@pytest.mark.parametrize(
    ("content", "expected_lines"),
    [
        (None, []),
        (b"", []),
        (b"6 * 7\n", ["6 * 7"]),
        (b"_HiStOrY_V2_\n6\\040*\\0407\n", ["6 * 7"]),
        (b"\xff\x00\n6 * 7", ["\udcff\x00", "6 * 7"]),
    ],
    ids=["missing", "empty", "gnu", "libedit", "binary"],
)
def test_console_recalls_and_extends_the_history(content, expected_lines):
    if content is not None:
        HISTORY_PATH.write_bytes(content)
    terminal = start_repl()
    if expected_lines:
        assert "42" in terminal.send_lines(UP_ARROW)
    terminal.exit_with("exit()")
    assert load_history(HISTORY_PATH) == [*expected_lines, "exit()"]


def test_console_runs_when_the_history_is_not_a_file():
    os.mkfifo(HISTORY_PATH)
    terminal = start_repl()
    assert "cannot save the input history" in terminal.exit_with("exit()")
    assert HISTORY_PATH.is_fifo()


def test_unreadable_history_is_not_overwritten(monkeypatch, capsys):
    def deny_read(path):
        raise PermissionError(13, "Permission denied")

    HISTORY_PATH.write_text("old\n", encoding="utf-8")
    monkeypatch.setattr(Path, "read_bytes", deny_read)
    assert load_history(HISTORY_PATH) == []
    save_history(HISTORY_PATH, ["new"])
    assert HISTORY_PATH.read_text(encoding="utf-8") == "old\n"
    assert "Permission denied" in capsys.readouterr().err


def test_libedit_escapes_are_decoded():
    HISTORY_PATH.write_bytes(b"_HiStOrY_V2_\n'\\M-C\\M-)\\134n\\^I\\\\'\n")
    assert load_history(HISTORY_PATH) == ["'é\\n\t\\'"]


def test_history_is_private_and_retains_the_newest_lines():
    lines = [str(number) for number in range(MAX_HISTORY_LINES + 1)]
    save_history(HISTORY_PATH, lines[:5])
    save_history(HISTORY_PATH, lines[5:])
    assert load_history(HISTORY_PATH) == lines[1:]
    assert HISTORY_PATH.stat().st_mode & 0o077 == 0
