"""``ChangeMonitor`` without a recorder's observations, as a suite of processes uses it."""

import time

import pytest

from shortlist.config.project import load_project
from shortlist.model import keys
from shortlist.workspace.stability import CLOCK_LAG_NANOSECONDS, ChangeMonitor
from shortlist.workspace.tree import WorkingTree
from tests.python.helpers import Project
from tests.recording.helpers import run_shell

SWAP = "mv data t && mv next data && mv t next"
UNSTABLE_CASES = [
    ("file:data/eu/rate.txt", "rm data/eu/rate.txt"),
    ("file:data/eu/rate.txt", "rm -r data"),
    ("file:data/eu/rate.txt", f"{SWAP} && touch data/new"),
    ("file:data/eu/rate.txt", f"{SWAP} && {SWAP}"),
    ("file:link/eu/rate.txt", "ln -sfn next link"),
    ("file:link/eu/rate.txt", "rm data/eu/rate.txt"),
    ("file:link/eu/rate.txt", "rm link"),
    ("file:build/input.txt", "rm build/input.txt"),
    ("stat:data/eu/rate.txt", "rm data/eu/rate.txt"),
    ("stat:link/eu/rate.txt", "rm data/eu/rate.txt"),
    ("stat:lock", "mkdir lock"),
    ("stat:link", "ln -sfn next link"),
    ("dir:data/eu", "rm data/eu/rate.txt"),
    ("dir:data", "mkdir data/us"),
    ("tree:", "rm -r data"),
    ("tree:", f"{SWAP} && {SWAP}"),
    ("tree:", "echo 6 > data/eu/rate.txt && printf 5 > data/eu/rate.txt"),
    ("tree:build", "rm build/input.txt"),
]
STABLE_CASES = [
    ("file:data/eu/rate.txt", "touch new data/new data/eu/new"),
    ("file:build/missing.txt", "touch build/new"),
    ("stat:data/eu/rate.txt", "echo 6 > data/eu/rate.txt"),
    ("dir:data", "touch data/new && rm data/new && mkdir data/__pycache__"),
    ("tree:", "rm build/input.txt && touch build/new"),
    ("tree:next", "rm -r data"),
]


@pytest.fixture
def project(tmp_path):
    files = {"data/eu/rate.txt": "5", "next/eu/rate.txt": "6", "build/input.txt": "7"}
    project = Project(tmp_path, files | {".gitignore": "build\n"})
    (project.root / "link").symlink_to("data")
    return project


def get_digest_after(project, command, key, is_planned, has_snapshot=True, outputs=()):
    time.sleep(1.5 * CLOCK_LAG_NANOSECONDS / 1e9)
    tree = WorkingTree(load_project(project.root))
    monitor = ChangeMonitor(tree)
    if is_planned:
        tree.get_digest(key)
    if has_snapshot:
        monitor.prepare_for_tests(True)
    run_shell(project, command)
    monitor.add_test_outputs(outputs)
    return monitor.get_tested_digest(key)


@pytest.mark.parametrize("is_planned", [False, True])
@pytest.mark.parametrize(("key", "command"), UNSTABLE_CASES)
def test_changed_input_is_unstable(project, key, command, is_planned):
    assert get_digest_after(project, command, key, is_planned) == keys.UNSTABLE


@pytest.mark.parametrize("is_planned", [False, True])
@pytest.mark.parametrize(("key", "command"), STABLE_CASES)
def test_unrelated_change_keeps_the_digest(project, key, command, is_planned):
    expected = WorkingTree(load_project(project.root)).get_digest(key)
    assert get_digest_after(project, command, key, is_planned) == expected


@pytest.mark.parametrize("command", ["rm -r data/eu", SWAP])
def test_change_is_detected_without_a_snapshot(project, command):
    digest = get_digest_after(project, command, "file:data/eu/rate.txt", False, has_snapshot=False)
    assert digest == keys.UNSTABLE


@pytest.mark.parametrize("key", ["stat:out", "dir:out", "dir:.", "tree:"])
def test_output_of_the_tests_is_no_change(project, key):
    command, outputs = "mkdir out && touch out/log", ["out", "out/log"]
    assert get_digest_after(project, command, key, False, outputs=outputs) != keys.UNSTABLE


def test_existing_directory_is_no_output(project):
    command, key = "mkdir -p data && rm data/eu/rate.txt", "file:data/eu/rate.txt"
    assert get_digest_after(project, command, key, False, outputs=["data"]) == keys.UNSTABLE


def test_output_that_every_run_rewrites_becomes_stable(project):
    digests = [get_digest_after(project, "echo 1 > output", "tree:", True) for _ in range(2)]
    assert digests[0] == keys.UNSTABLE != digests[1]
