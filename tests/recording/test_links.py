"""The targets of symbolic links are inputs."""

import pytest

from shortlist.config.project import load_project
from shortlist.workspace.overlay import Overlay
from shortlist.workspace.tree import WorkingTree
from tests.python.helpers import ForkedProject
from tests.recording.helpers import assert_failure_is_detected, record_tests, run_shell

FILES = {
    f"{prefix}v{version}/{name}": text
    for prefix in ("", "../outside/")
    for version in (1, 2)
    for name, text in (("rate", f"{version}"), ("sub/x", ""), ("lib.py", f"RATE = {version}"))
}
# The link, its target, and an assertion that holds until "v1" in the target becomes "v2".
CASES = {
    "resolve": ("link", "v1/rate", "Path('link').resolve().read_text() == '1'"),
    "realpath": ("link", "v1", "os.path.realpath('link/sub').endswith('v1/sub')"),
    "readlink": ("link", "v1", "os.readlink('link') == 'v1'"),
    "dangling": ("link", "v1/missing", "Path('link').readlink().parent.name == 'v1'"),
    "parent": ("link", "v1/sub", "open('link/../rate').read() == '1'"),
    "chdir": ("link", "v1", "not monkeypatch.chdir('link') and open('rate').read() == '1'"),
    "outside": ("../outside/link", "v1", "open('../outside/link/rate').read() == '1'"),
    "outside, resolved": (
        "../outside/link",
        "v1",
        "Path('../outside/link').resolve().name == 'v1'",
    ),
    "search path": ("../site", "outside/v1", "__import__('lib').RATE == 1"),
}


def create_project(parent, link, target, assertion):
    test = (
        f"import os\nfrom pathlib import Path\ndef test_it(monkeypatch):\n    assert {assertion}\n"
    )
    project = ForkedProject(parent, FILES | {"test_it.py": test})
    run_shell(project, f"ln -s {target} {link} && sleep 0.03")
    return project


@pytest.mark.parametrize("name", CASES)
def test_retargeted_link_selects_the_test(name, tmp_path):
    link, target, _ = CASES[name]
    project = create_project(tmp_path, *CASES[name])
    record_tests(project)
    run_shell(project, f"ln -sfn {target.replace('v1', 'v2')} {link}")
    assert_failure_is_detected(project)


def test_file_beside_the_target_is_the_input(tmp_path):
    project = create_project(tmp_path, *CASES["parent"])
    record_tests(project)
    project.write_files({"v1/rate": "2"})
    assert_failure_is_detected(project)


def test_overlay_has_the_digest_of_the_same_link_on_disk(tmp_path):
    project = create_project(tmp_path, *CASES["resolve"])
    checkout = WorkingTree(load_project(project.root))
    old_digest = checkout.get_digest("stat:link")
    overlaid_digest = Overlay(checkout, {"link": b"v2/rate"}, ["link"]).get_digest("stat:link")
    assert Overlay(checkout, {"v1/rate": b"3"}).get_digest("stat:link") == old_digest
    assert Overlay(checkout, {"link": b"1"}).get_digest("stat:link") == "file"

    run_shell(project, "ln -sfn v2/rate link")
    assert old_digest != overlaid_digest == checkout.compute_digest("stat:link")
