import os

import pytest

from tests.planning.helpers import commit_files
from tests.replay.helpers import SHOP


@pytest.fixture(autouse=True)
def isolated_child_environment(monkeypatch):
    """Give child processes only shortlist's plugin, and no variable of this pytest run."""
    for name in [name for name in os.environ if name.startswith(("SHORTLIST_", "PYTEST_", "COV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "shortlist.plugin")


@pytest.fixture
def shop(tmp_path):
    commit_files(tmp_path / "shop", SHOP)
    return tmp_path / "shop"
