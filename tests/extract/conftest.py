import pytest

from tests.extract.helpers import SHOP_SOURCE, write_file


@pytest.fixture(scope="session")
def bytecode_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, bytecode_directory):
    """Change to a small project. pytest runs inside it load no plugins, so they start quickly."""
    directory = tmp_path / "project"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    # The tests start hundreds of processes, which share one bytecode cache.
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(bytecode_directory))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    write_file("shop.py", SHOP_SOURCE)
    return directory
