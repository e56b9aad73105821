"""The copy of the checkout that replays and patch checks share."""

import os
import tomllib
from pathlib import Path

import pytest

from shortlist.config.project import load_project
from shortlist.model.errors import ShortlistError
from shortlist.replay.project_copy import enter_replay_copy
from shortlist.workspace.checkout_copy import enter_checkout_copy
from tests.planning.helpers import commit_files, run_git, write_files

BUILD_SETTINGS = '[suite.unit]\nkind = "ctest"\nbuild-dir = "build"\n'


@pytest.fixture
def root(tmp_path):
    root = tmp_path.resolve() / "my project"
    commit_files(root, {"main.c": "", ".gitignore": "build\n", "shortlist.toml": BUILD_SETTINGS})
    return root


def test_only_paths_into_the_checkout_are_relocated(root):
    with enter_checkout_copy(load_project(root)) as copy:
        for template in ("{}", "-I{}/a", "cc -iquote{}/a", "a:{}/b", "file://{}/a"):
            assert copy.relocate_paths(template.format(root)) == template.format(copy.root)
        for template in ("{}-2", "{}++", "{}.old", "/mnt{}", "/a-b{}"):
            assert copy.relocate_paths(template.format(root)) == template.format(root)


def test_build_files_are_rewritten_and_compiled_files_are_omitted(root):
    write_files(
        root,
        {
            "build/build.ninja": str(root / "main.c").replace(" ", "$ "),
            "build/main.o": b"\0",
            "build/main": b"\x7fELF\0" + os.fsencode(root),
            "build/prebuilt.so": b"\x7fELF\0",
        },
    )
    with enter_checkout_copy(load_project(root)) as copy:
        assert sorted(os.listdir(copy.root / "build")) == ["build.ninja", "prebuilt.so"]
        expected_text = str(copy.root / "main.c").replace(" ", "$ ")
        assert (copy.root / "build/build.ninja").read_text(encoding="utf-8") == expected_text


def test_no_link_points_back_into_the_checkout(root):
    (root.parent / "alias").symlink_to(root)
    targets = {"relative": "main.c", "absolute": root / "main.c", "indirect": "../alias/main.c"}
    for name, target in targets.items():
        (root / name).symlink_to(target)
    with enter_checkout_copy(load_project(root)) as copy:
        assert {(copy.root / name).resolve() for name in targets} == {copy.root / "main.c"}


def test_a_build_directory_outside_the_project_is_rejected(root):
    write_files(root, {"shortlist.toml": BUILD_SETTINGS.replace('"build"', '"../build"')})
    project = load_project(root)
    with pytest.raises(ShortlistError, match="outside the project"), enter_checkout_copy(project):
        pass


def test_a_replay_in_a_git_hook_does_not_modify_the_repository(root, monkeypatch):
    commit_files(root, {"main.c": "int x;"})
    head = run_git(root, "rev-parse", "HEAD")
    monkeypatch.setenv("GIT_DIR", str(root / ".git"))
    with enter_replay_copy(load_project(root)) as copy:
        copy.check_out_commit("HEAD~")
        assert (copy.root / "main.c").read_bytes() == b""
    assert run_git(root, "rev-parse", "HEAD") == head


def test_a_replay_relocates_the_settings_and_omits_the_store(root):
    write_files(
        root, {"shortlist.toml": f'store = "x.db"\n{BUILD_SETTINGS}build = "make -C {root}"\n'}
    )
    with enter_replay_copy(load_project(root)) as copy:
        settings = tomllib.loads(Path("shortlist.toml").read_text(encoding="utf-8"))
        table = {"kind": "ctest", "build-dir": "build", "build": f"make -C {copy.root}"}
        assert settings == {"suite": {"unit": table}}
