"""The side effects, secrets, invalid inputs and overwrites that extraction rejects."""

import socket
from pathlib import Path

import pytest

from tests.extract.helpers import (
    SHOP_SOURCE,
    invoke_cli,
    read_file,
    run_extract,
    write_file,
)


def test_effects_are_blocked_until_allowed(tmp_path):
    protected_path, new_path = (
        write_file(str(tmp_path / "protected_path.txt"), "keep"),
        tmp_path / "new_path",
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        result = run_extract(
            f"""
            >>> import os, shutil, socket, sqlite3, subprocess
            >>> os.remove({str(protected_path)!r})
            >>> try:
            ...     open({str(protected_path)!r}, "w")
            ... except OSError:
            ...     pass
            >>> shutil.rmtree({str(tmp_path)!r})
            >>> sqlite3.connect({str(new_path)!r})
            >>> open("../beside.txt", "w")
            >>> subprocess.call(["touch", {str(new_path)!r}])
            0
            >>> socket.create_connection({server.getsockname()!r})
            >>> 1 + 1
            2
            """
        )
        with pytest.raises(BlockingIOError):
            server.accept()
    assert [
        result.stderr.count(f"--allow {effect}") for effect in ("files", "processes", "network")
    ] == [5, 1, 1]
    assert (read_file(protected_path), new_path.exists()) == ("keep", False)
    allowed = run_extract(
        ">>> import subprocess\n>>> subprocess.call(['true'])\n0\n", "--allow", "processes"
    )
    assert 'subprocess.call(["true"]) == 0' in allowed.stdout


def test_a_statement_that_hangs_or_crashes_is_dropped_alone():
    result = run_extract(
        ">>> import os\n>>> while True: pass\n>>> os._exit(3)\n>>> 1 + 1\n2\n", "--timeout", "1"
    )
    assert "it ran for more than 1 s" in result.stderr
    assert "it ended the process in replay, with status 3" in result.stderr
    assert "1 + 1 == 2" in result.stdout


def test_environment_values_are_not_revealed(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-abcdef")
    write_file("settings.py", "import os\nTOKEN = os.environ['SHOP_TOKEN']\n")
    result = run_extract(
        """
        >>> import os, settings
        >>> os.getenv("SHOP_TOKEN")[:6]
        'hunter'
        >>> settings.TOKEN.upper()
        'HUNTER2-ABCDEF'
        >>> len("hunter2-abcdef")
        14
        >>> os.getenv("SHOP_UNSET")
        >>> os.environ["SHOP_MODE"] = "demo"
        >>> os.environ["SHOP_MODE"].upper()
        'DEMO'
        """
    )
    assert "hunter" not in result.output.lower()
    assert result.stderr.count("the environment variable SHOP_TOKEN") == 3
    assert "the environment variable SHOP_UNSET" in result.stderr
    assert "mock.patch.dict(os.environ)" in result.stdout


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", b"Dear diary,\n", "it is not a transcript"),
        ("empty.txt", b">>>\n", "it contains no statements"),
        ("photo.txt", b"\xff\xd8\xff", "it is not UTF-8 text"),
        ("cut.ipynb", b'{"cells": [', "it is not a valid notebook"),
        ("quiet.py", b"x = 1\n", "no print call"),
        ("long.txt", b">>> 1\n" * 5001, "more than 5,000 statements"),
        (
            "bad.jsonl",
            b'{"format": "shortlist-transcript", "language": "python"}\n{"source": 1}\n',
            "line 2",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gives_a_one_line_error(name, content, message):
    Path(name).write_bytes(content)
    result = invoke_cli("extract", name)
    assert result.exit_code == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_foreign_and_edited_files_are_never_overwritten():
    transcript = ">>> 1 + 1\n2\n"
    assert "shortlist didn't write it" in run_extract(transcript, "-o", "shop.py").stderr
    assert read_file("shop.py") == SHOP_SOURCE.lstrip()
    run_extract(transcript, "-o", "test_sum.py")
    edited = read_file("test_sum.py") + "# mine\n"
    write_file("test_sum.py", edited)
    assert "it was edited" in run_extract(transcript, "-o", "test_sum.py").stderr
    assert "it was edited" in invoke_cli("repl", "-o", "test_sum.py").stderr
    assert read_file("test_sum.py") == edited
