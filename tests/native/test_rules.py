"""Each case edits a recorded project.

The tests that the edit really breaks must be selected, and those in ``spares`` must not be.
"""

import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import pytest

from shortlist.languages.c.recording.flags import MODES, get_compiler_flags
from tests.native.helpers import PROJECTS_DIRECTORY, NativeProject, copy_project
from tests.reports.helpers import require_programs

type ProjectFactory = Callable[[str, str | None], NativeProject]

CASES = {
    f"{language}-{name}": (language, case)
    for language in ("c", "cpp")
    for name, case in tomllib.loads(
        (PROJECTS_DIRECTORY / language / "cases.toml").read_text(encoding="utf-8")
    ).items()
}
LIST_FAILING_TESTS = "for test in $(build/check); do build/check $test || echo $test; done"


@pytest.fixture(scope="module")
def get_project(tmp_path_factory: pytest.TempPathFactory) -> ProjectFactory:
    """Return a function that builds a language's project once, and records it if given a mode."""

    @cache
    def build_project(language: str, mode: str | None) -> NativeProject:
        require_programs("gcc", "g++", "make")
        project = copy_project(
            PROJECTS_DIRECTORY / language, tmp_path_factory.mktemp(language) / "project"
        )
        project.configure_suite(build_dir="build", list="build/check", run="build/check {test}")
        project.run_command("make", f"FLAGS={get_compiler_flags(mode, 'gcc') if mode else '-MD'}")
        if mode:
            project.run_shortlist("run")
            assert project.select_tests() == set()
        return project

    return build_project


@contextmanager
def apply_edit(project: NativeProject, case: dict[str, Any]) -> Iterator[None]:
    """Apply the edit of ``case`` to ``project``, and revert it when the block ends."""
    path = project.root / case["file"]
    original = path.read_bytes() if path.exists() else None
    if "old" in case:
        project.edit_file(case["file"], case["old"], case["new"])
    else:
        project.write_file(case["file"], (original or b"") + case["new"].encode())
    try:
        yield
    finally:
        if original is None:
            path.unlink()
        else:
            path.write_bytes(original)


@pytest.mark.parametrize("name", CASES)
def test_case(get_project: ProjectFactory, name: str) -> None:
    language, case = CASES[name]
    broken_tests = set(case.get("breaks", ()))
    if broken_tests:
        uninstrumented = get_project(language, None)
        with apply_edit(uninstrumented, case):
            uninstrumented.run_command("make", "FLAGS=-MD")
            output = uninstrumented.run_command("sh", "-c", LIST_FAILING_TESTS)
        assert set(output.split()) == broken_tests
    for mode in MODES:
        project = get_project(language, mode)
        with apply_edit(project, case):
            selected = project.select_tests()
            assert broken_tests <= selected, mode
            if case.get("exact"):
                assert selected == broken_tests | set(case.get("also", ())), mode
            assert selected.isdisjoint(case.get("spares", ())), mode
            if name.startswith("c-"):
                assert broken_tests <= project.select_tests("--level=statement"), mode
