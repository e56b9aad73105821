"""Run the gcov program, for notes files whose format is too new to be parsed directly."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from shortlist.languages.c.recording.errors import CoverageDataError

# Maps a file name and the compile directory to a project path, or to None for a system file.
type SourceResolver = Callable[[str, str], str | None]


def iter_reported_lines(
    notes_path: str, counts: bytes | None, gcc_version: int, resolve_source: SourceResolver
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the project path and gcov's JSON object for each executable line of ``notes_path``.

    ``counts`` is the content of the counts file. With None, every line has the count 0.
    """
    names = [os.environ["GCOV"]] if "GCOV" in os.environ else [f"gcov-{gcc_version}", "gcov"]
    executable = next(filter(None, map(shutil.which, names)), None)
    hint = f"set GCOV to the gcov of GCC {gcc_version}"
    if executable is None:
        raise CoverageDataError(
            f"cannot read {notes_path}: {' or '.join(names)} is not installed; {hint}"
        )
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "unit.gcno").symlink_to(notes_path)
        if counts:
            Path(directory, "unit.gcda").write_bytes(counts)
        command = [executable, "--json-format", "--stdout", "unit.gcda"]
        result = subprocess.run(command, cwd=directory, capture_output=True)
    if result.returncode or b"version" in result.stderr or not result.stdout.startswith(b"{"):
        raise CoverageDataError(f"{executable} is of the wrong version for {notes_path}; {hint}")
    report = json.loads(result.stdout)
    for source in report["files"]:
        if path := resolve_source(source["file"], report.get("current_working_directory", "")):
            for line in source["lines"]:
                yield path, line
