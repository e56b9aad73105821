from pathlib import Path

import pytest

from tests.reports.helpers import C_FILES, Workspace, create_ci_checkout


@pytest.fixture
def empty(tmp_path: Path) -> Workspace:
    return Workspace(tmp_path / "project")


@pytest.fixture
def calc(tmp_path: Path) -> Workspace:
    """A C project that hasn't been built."""
    return create_ci_checkout(tmp_path / "project", C_FILES)
