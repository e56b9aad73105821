"""Compare the reader of notes and counts files with gcov.

The variable OTHER_GCC may name a second compiler, whose gcov is in the same directory.
"""

import json
import os
import re
from pathlib import Path

import pytest

from shortlist.languages.c.recording import gcov
from shortlist.languages.c.recording.errors import CoverageDataError
from shortlist.languages.c.recording.paths import PathResolver
from shortlist.model.lines import iter_line_numbers
from tests.native.helpers import PROJECTS_DIRECTORY, NativeProject, copy_project
from tests.reports.helpers import require_programs

type SourceLines = set[tuple[str, int]]


def flatten_lines(*mappings: gcov.LinesByPath) -> SourceLines:
    return {
        (path, line)
        for lines_by_path in mappings
        for path, lines in lines_by_path.items()
        for line in iter_line_numbers(lines)
    }


@pytest.mark.parametrize("compiler", ["gcc", *filter(None, [os.environ.get("OTHER_GCC")])])
@pytest.mark.parametrize(("language", "level"), [("c", "-O0"), ("c", "-O2"), ("cpp", "-O0")])
def test_reader_finds_every_line_that_gcov_reports(
    tmp_path: Path, compiler: str, language: str, level: str
) -> None:
    require_programs(compiler, "make")
    project = copy_project(PROJECTS_DIRECTORY / language, tmp_path / "project")
    get_tool_name = re.sub(r"gcc(?!.*gcc)", "{}", compiler).format
    project.run_command(
        "make", f"FLAGS=--coverage {level}", f"CC={compiler}", f"CXX={get_tool_name('g++')}"
    )
    resolve_source = PathResolver(str(project.root), "build").resolve_source
    for test in project.run_command("build/check").split()[-6:]:
        for counts_path in project.root.glob("build/*.gcda"):
            counts_path.unlink()
        project.run_command("build/check", test)
        gcov_executed: SourceLines = set()
        gcov_executable: SourceLines = set()
        counts_paths = sorted(map(str, project.root.glob("build/*.gcda")))
        for report in project.run_command(
            get_tool_name("gcov"), "--json-format", "--stdout", *counts_paths
        ).splitlines():
            for source in json.loads(report)["files"]:
                if path := resolve_source(source["file"], str(project.root)):
                    gcov_executable.update((path, line["line_number"]) for line in source["lines"])
                    gcov_executed.update(
                        (path, line["line_number"]) for line in source["lines"] if line["count"]
                    )
        readers = [gcov.NotesFile(path, resolve_source) for path in counts_paths]
        executed = flatten_lines(
            *(notes.find_executed_lines(Path(notes.counts_path).read_bytes()) for notes in readers)
        )
        assert gcov_executed
        assert gcov_executed <= executed | flatten_lines(
            *(notes.startup_lines for notes in readers)
        ), test
        assert level != "-O0" or executed & gcov_executable <= gcov_executed, test
    assert gcov_executable <= flatten_lines(*(notes.find_executable_lines() for notes in readers))


def test_unsupported_gcc_version_falls_back_to_gcov(
    calc: NativeProject, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(gcov, "MAX_PARSED_GCC_VERSION", 0)
    calc.build_calc("gcov")
    monkeypatch.setenv(
        "GCOV",
        str(
            calc.write_file("build/gcov", "#!/bin/sh\necho \"version 'B22*', prefer 'B01*'\" >&2\n")
        ),
    )
    (calc.root / "build/gcov").chmod(0o755)
    assert re.search(
        r"of the wrong version.*set GCOV to the gcov of GCC \d+", calc.run_shortlist("run").stderr
    )
    assert calc.select_tests() == {"add", "sub"}
    monkeypatch.delenv("GCOV")
    calc.run_shortlist("run")
    calc.edit_file("calc.c", "a + b", "b + a")
    assert calc.select_tests() == {"add"}
    assert "DA:12,0" in calc.run_shortlist("export", "--format=lcov").stdout


def test_truncated_counts_never_yield_fewer_lines(calc: NativeProject) -> None:
    calc.build_calc("gcov")
    calc.run_command("build/calc", "sub")
    path = calc.root / "build/calc.gcda"
    counts = path.read_bytes()
    notes = gcov.NotesFile(str(path), PathResolver(str(calc.root), "build").resolve_source)
    expected_lines = flatten_lines(notes.find_executed_lines(counts))
    assert expected_lines == {("calc.c", 6), ("calc.c", 8)}
    for size in range(len(counts)):
        try:
            assert flatten_lines(notes.find_executed_lines(counts[:size])) == expected_lines, size
        except CoverageDataError as error:
            assert "rebuild" in str(error)
