"""A committed project, and everything that a reader of its store can decode."""

import hashlib
import os
import sqlite3
import subprocess
import zlib
from contextlib import closing

from tests.python.helpers import ForkedProject

PASSWORD = "fictitious-7f3a9c"
CONTROL_TEST = {"test_control.py": "def test_control():\n    assert True\n"}
GIT_IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]


def run_git(directory, *arguments):
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", *GIT_IDENTITY, "-c", "protocol.file.allow=always", *arguments]
    subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)


def commit_all(directory):
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--allow-empty", "--message=Change")


def create_project(parent, files):
    project = ForkedProject(parent, CONTROL_TEST | files)
    commit_all(project.root)
    return project


def read_store_content(directory):
    """Return the bytes of every file in `directory`, and of every blob after decompression."""
    chunks = [path.read_bytes() for path in directory.rglob("*") if path.is_file()]
    with closing(sqlite3.connect(directory / "store.db")) as connection:
        chunks += (
            zlib.decompress(blob) for (blob,) in connection.execute("SELECT content FROM blob")
        )
    return b"\n".join(chunks).decode("latin-1")


def hash_guess(text):
    """Return the digest that a reader of the store can compute from a guess at `text`."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]
