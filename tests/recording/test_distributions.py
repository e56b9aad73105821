"""The digests of installed distributions and of their entry points."""

import subprocess
import time

import pytest

from shortlist.languages.python.distribution import INSTALL_MARGIN_NANOSECONDS
from shortlist.languages.python.installation import Installation
from shortlist.model import keys
from tests.python.helpers import ForkedProject
from tests.recording.helpers import assert_failure_is_detected, install_distribution, record_tests


@pytest.fixture
def site_directory(tmp_path, monkeypatch):
    directory = tmp_path / "site-packages"
    files = {"shop/fees.py": "RATE = 5\n", "shop/data/a,b.txt": ""}
    install_distribution(directory, "fees", files, "[rates]\nfees = shop.fees\n")
    monkeypatch.syspath_prepend(directory)
    return directory


def compute_digest(hash_file=keys.hash_file):
    return Installation("/project", hash_file).compute_digest(keys.DIST, "fees")


@pytest.mark.parametrize(
    ("command", "is_changed"),
    [
        ("echo RATE = 6 > shop/fees.py", True),
        ("echo RATE = 6 > new && touch -r shop/fees.py new && mv new shop/fees.py", True),
        ("rm shop/fees.py", True),
        ("touch shop/data/new.txt", True),
        ("mkdir shop/plugins && touch shop/plugins/new.py", True),
        ("echo Name: other > fees-1.0.dist-info/METADATA", True),
        ("touch shop/fees.py shop/data/*", False),
        ("mkdir shop/__pycache__ && touch shop/__pycache__/fees.pyc unrelated.py", False),
    ],
)
def test_files_changed_after_install(site_directory, command, is_changed):
    digest = compute_digest()
    time.sleep(1.2 * INSTALL_MARGIN_NANOSECONDS / 1e9)
    subprocess.run(command, shell=True, cwd=site_directory, check=True)
    assert (compute_digest() != digest) == is_changed


def test_untouched_install_has_the_digest_of_its_record(site_directory):
    lines = (site_directory / "fees-1.0.dist-info/RECORD").read_text("utf-8").splitlines()
    expected = keys.hash_bytes("\n".join(["fees-1.0.dist-info", *sorted(lines[:2])]).encode())
    assert compute_digest(hash_file=pytest.fail) == expected


def test_other_distribution_in_the_namespace_is_no_change(site_directory):
    digest = compute_digest()
    install_distribution(site_directory, "taxes", {"shop/taxes/__init__.py": ""})
    assert compute_digest() == digest


def test_edited_file_selects_its_importer(site_directory, tmp_path):
    test = "from shop import fees\ndef test_it():\n    assert fees.RATE == 5\n"
    project, env = (
        ForkedProject(tmp_path, {"test_it.py": test}),
        {"PYTHONPATH": str(site_directory)},
    )
    record_tests(project, env=env)
    project.edit_file("../site-packages/shop/fees.py", "5", "6", keep_mtime=True)
    assert_failure_is_detected(project, env=env)


@pytest.mark.parametrize(
    "query", ["entry_points(group='rates')", "entry_points().select(group='rates')"]
)
def test_entry_points_depend_on_no_other_distribution(query, site_directory, tmp_path):
    test = (
        f"from importlib.metadata import *\ndef test_it():\n    assert {query}.names == {{'fees'}}"
    )
    project, env = (
        ForkedProject(tmp_path, {"test_it.py": test}),
        {"PYTHONPATH": str(site_directory)},
    )
    install_distribution(site_directory, "other", {"other.py": ""})
    time.sleep(0.03)
    record_tests(project, env=env)
    other_group = "" if "select" in query else "[commands]\nother = other\n"
    install_distribution(site_directory, "other", {"other.py": "x = 1"}, other_group)
    install_distribution(site_directory, "unrelated", {"unrelated.py": ""})
    assert not project.run_with_shortlist(env=env).executed_tests

    install_distribution(site_directory, "taxes", {"taxes.py": ""}, "[rates]\ntaxes = taxes\n")
    assert_failure_is_detected(project, env=env)
