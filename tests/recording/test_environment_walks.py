"""Walks over the environment, and the files that Python processes as it starts."""

from shortlist.languages.python.installation import Installation
from shortlist.model import keys
from tests.python.helpers import ForkedProject

TESTS = """
    import os, subprocess, sys, urllib.request
    from unittest import mock

    SHARED_ENVIRONMENT = {**os.environ, "LANG": "C"}

    def find_value(name):
        return {key.lower(): value for key, value in os.environ.items()}.get(name)

    def test_search():
        assert find_value("shop_region") is None

    def test_same_search():
        assert find_value("shop_" + "region") is None

    def test_copy_for_a_child():
        subprocess.run([sys.executable, "-c", ""], env=os.environ | {"LANG": "C"}, check=True)

    def test_shared_copy_for_a_child():
        subprocess.run([sys.executable, "-c", ""], env=SHARED_ENVIRONMENT, check=True)

    def test_environment_for_a_child():
        subprocess.run([sys.executable, "-c", ""], env=os.environ, check=True)

    def test_prefix():
        prefix = "APP_"
        assert not {name: value for name, value in os.environ.items() if name.startswith(prefix)}

    def test_prefix_in_a_loop():
        for name in os.environ:
            if name.startswith(("APP_", "OTHER_")):
                raise KeyError(name)

    def test_excluded_prefix():
        names = [name for name in os.environ if not name.startswith("APP_")]
        assert "shop_region" not in map(str.lower, names)

    def test_patch():
        with mock.patch.dict(os.environ, LANG="C"):
            pass

    def test_proxies():
        urllib.request.getproxies_environment()
"""


def test_walk_depends_on_every_variable_unless_it_is_for_a_child(tmp_path):
    project = ForkedProject(tmp_path, {"test_it.py": TESTS})
    assert project.run_with_shortlist(env={"GITHUB_RUN_ID": "1"}).status == 0
    assert project.run_with_shortlist(env={"GITHUB_RUN_ID": "2"}).executed_tests == set()
    result = project.run_with_shortlist(env={"Shop_Region": "us"})
    expected = {"test_search", "test_same_search", "test_excluded_prefix"}
    assert result.executed_tests == result.failed_tests == expected
    result = project.run_with_shortlist(env={"APP_MODE": "1"})
    assert result.failed_tests == {"test_prefix", "test_prefix_in_a_loop"}


def test_startup_digest_follows_what_an_editable_install_points_at(tmp_path, monkeypatch):
    site_directory = tmp_path / "site-packages"
    site_directory.mkdir()
    monkeypatch.setattr("sys.path", [str(site_directory)])

    def compute_digest(root, name, text):
        (site_directory / name).write_text(text, encoding="utf-8")
        digest = Installation(root, keys.hash_file).compute_digest(keys.STARTUP, "")
        (site_directory / name).unlink()
        return digest

    digest = compute_digest("/work/shop", "shop.pth", "/work/shop/src\n")
    assert compute_digest("/moved/shop", "shop.pth", "/moved/shop/src\n") == digest
    assert compute_digest("/work/shop", "shop.pth", "/work/shop-2/src\n") != digest
    assert compute_digest("/work/shop", "units.start", "units:use_metric\n") != compute_digest(
        "/work/shop", "units.start", "units:use_imperial\n"
    )
