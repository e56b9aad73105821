from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.native.helpers import CALC_FILES, NativeProject


@pytest.fixture(autouse=True, scope="module")
def _isolated_cache_directory(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Compile the runtime library once per session, outside the user's home directory."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "native-cache"))
        yield


@pytest.fixture
def empty(tmp_path: Path) -> NativeProject:
    """Return a project without sources or suites."""
    return NativeProject(tmp_path / "project", {".gitignore": "build/\n"})


@pytest.fixture
def calc(tmp_path: Path) -> NativeProject:
    """Return an unbuilt project with a command suite that has the tests add and sub."""
    project = NativeProject(tmp_path / "project", CALC_FILES)
    project.configure_suite(build_dir="build", list="echo add; echo sub", run="build/calc {test}")
    return project
