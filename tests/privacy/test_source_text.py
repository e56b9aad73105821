"""Which source text reaches a store or a report."""

import os
import subprocess
import sys

import pytest

from tests.privacy.helpers import (
    CONTROL_TEST,
    commit_all,
    create_project,
    read_store_content,
    run_git,
)
from tests.python.helpers import SHOP_FILES, ForkedProject

MARKER = "words that must stay in the checkout"
PRIVATE_MODULE = f"def get_text():\n    return {MARKER!r}\n"
IMPORTING_TEST = "import {0}\n\ndef test_it():\n    assert {0}.get_text()\n"


def add_submodule(project, files):
    upstream = project.root.parent / "upstream"
    upstream.mkdir()
    for name, text in files.items():
        (upstream / name).write_text(text, encoding="utf-8")
    run_git(upstream, "init")
    commit_all(upstream)
    run_git(project.root, "submodule", "add", str(upstream), "vendored")


def add_ignored_file_in_submodule(project):
    add_submodule(project, {".gitignore": "private.py\n"})
    project.write_files({"vendored/private.py": PRIVATE_MODULE})
    return "vendored.private", {}


def add_link_to_ignored_file(project):
    project.write_files({"ignored/module.py": PRIVATE_MODULE})
    (project.root / "private.py").symlink_to("ignored/module.py")
    return "private", {}


def add_link_to_ignored_directory(project):
    project.write_files({"ignored/private.py": PRIVATE_MODULE})
    (project.root / "linked").symlink_to("ignored")
    return "linked.private", {}


def add_ignored_clone(project):
    project.write_files({"ignored/private.py": PRIVATE_MODULE})
    run_git(project.root / "ignored", "init")
    return "ignored.private", {}


def add_file_outside_project(project):
    project.write_files({"../site/private.py": PRIVATE_MODULE})
    return "private", {}


def break_git(project):
    project.write_files(
        {"ignored/private.py": PRIVATE_MODULE, "../bin/git": "#!/bin/sh\nexit 128\n"}
    )
    (project.root / "../bin/git").chmod(0o755)
    return "ignored.private", {"PATH": f"{project.root.parent}/bin{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize(
    "arrange",
    [
        add_ignored_file_in_submodule,
        add_link_to_ignored_file,
        add_link_to_ignored_directory,
        add_ignored_clone,
        add_file_outside_project,
        break_git,
    ],
)
def test_ignored_source_reaches_neither_store_nor_report(tmp_path, arrange):
    project = create_project(tmp_path, {".gitignore": "ignored/\n"})
    module, environment = arrange(project)
    project.write_files({"test_it.py": IMPORTING_TEST.format(module)})
    assert project.run_with_shortlist(env=environment).status == 0
    assert not project.run_with_shortlist(env=environment).executed_tests
    assert MARKER not in read_store_content(project.root / ".shortlist")

    for path in tmp_path.rglob("*.py"):
        if not path.is_symlink() and path.read_text(encoding="utf-8") == PRIVATE_MODULE:
            path.write_text(PRIVATE_MODULE.replace("return", "return '' +"), encoding="utf-8")
    report = project.run_command("report", env=environment)
    assert "test_it" in report.stdout
    assert MARKER not in report.stdout


def test_gitignore_counts_without_a_repository(tmp_path):
    files = {".gitignore": "private.py\n", "private.py": PRIVATE_MODULE}
    files["test_it.py"] = IMPORTING_TEST.format("private")
    project = ForkedProject(tmp_path, files, git=False)
    assert project.run_with_shortlist().status == 0
    content = read_store_content(project.root / ".shortlist")
    assert "private.get_text()" in content
    assert MARKER not in content


def test_committed_source_of_a_submodule_is_stored(tmp_path):
    project = create_project(tmp_path, {"test_it.py": IMPORTING_TEST.format("vendored.public")})
    add_submodule(project, {"public.py": PRIVATE_MODULE})
    assert project.run_with_shortlist(f"--shortlist-store={tmp_path}/shared").status == 0
    assert MARKER in read_store_content(tmp_path / "shared")


@pytest.mark.parametrize("state", ["untracked", "staged", "modified", "assumed unchanged"])
@pytest.mark.parametrize("is_copied", [False, True])
def test_outside_store_receives_source_once_it_is_committed(tmp_path, state, is_copied):
    files = {"test_it.py": IMPORTING_TEST.format("draft")}
    is_tracked = state in ("modified", "assumed unchanged")
    project = create_project(tmp_path, files | ({"draft.py": ""} if is_tracked else {}))
    project.write_files({"draft.py": PRIVATE_MODULE})
    if state == "staged":
        run_git(project.root, "add", "draft.py")
    elif state == "assumed unchanged":
        run_git(project.root, "update-index", "--assume-unchanged", "draft.py")
    shared = tmp_path / "shared"

    def record_to_shared_store():
        arguments = [] if is_copied else [f"--shortlist-store={shared}"]
        assert project.run_with_shortlist("--shortlist-all", *arguments).status == 0
        if is_copied:
            assert project.run_command("store", "copy", ".shortlist", str(shared)).returncode == 0
        return read_store_content(shared)

    content = record_to_shared_store()
    assert CONTROL_TEST["test_control.py"] in content
    assert MARKER not in content

    if state == "assumed unchanged":
        run_git(project.root, "update-index", "--no-assume-unchanged", "draft.py")
    commit_all(project.root)
    assert MARKER in record_to_shared_store()


def test_uncommitted_source_is_still_matched_by_statement(tmp_path):
    project, store = create_project(tmp_path, {}), f"--shortlist-store={tmp_path}/shared"
    project.write_files(SHOP_FILES)
    project.run_with_shortlist(store)
    project.edit_file("lib.py", "n * 2", "n + n")
    assert project.run_with_shortlist(store).executed_tests == {"test_fee"}


def test_setting_shares_uncommitted_source(tmp_path):
    project = create_project(tmp_path, {"shortlist.toml": "share-uncommitted-source = true\n"})
    project.write_files({"draft.py": PRIVATE_MODULE, "test_it.py": IMPORTING_TEST.format("draft")})
    project.run_with_shortlist(f"--shortlist-store={tmp_path}/shared")
    assert MARKER in read_store_content(tmp_path / "shared")


@pytest.mark.parametrize("command", ["export --format lcov", "report", "select --all"])
def test_failed_write_leaves_the_output_file_unchanged(tmp_path, command):
    project, output = create_project(tmp_path, SHOP_FILES), tmp_path / "output"
    project.run_with_shortlist()
    output.write_text("earlier", encoding="utf-8")
    script = f'ulimit -f 0 && exec "$0" -m shortlist {command} -o "$1"'
    result = subprocess.run(
        ["sh", "-c", script, sys.executable, output],
        cwd=project.root,
        env=project.get_environment(),
        capture_output=True,
    )
    assert (result.returncode, b"File too large" in result.stderr) == (2, True)
    assert output.read_text(encoding="utf-8") == "earlier"
    assert not list(tmp_path.glob(".shortlist-*"))
