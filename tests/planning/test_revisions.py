"""The tree at a merge base, and the plan for the change since."""

from random import Random

import pytest

from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import Project
from shortlist.model import keys
from shortlist.model.errors import ShortlistError
from shortlist.workspace.change import load_named_change
from shortlist.workspace.tree import WorkingTree
from tests.planning.helpers import (
    commit_files,
    list_test_ids,
    make_reader_record,
    run_git,
    simulate_plan,
    simulate_run,
    write_files,
)

PATHS = [
    "a.py",
    "data.txt",
    "pkg/__init__.py",
    "pkg/b.py",
    "pkg/deep/c.json",
    "other/d.txt",
    "pytest.ini",
]
DIRECTORIES = [".", "pkg", "pkg/deep", "other"]
KEYS = [
    *(
        kind + path
        for kind in (keys.CODE, keys.FILE, keys.STAT)
        for path in [*PATHS, *DIRECTORIES, "link"]
    ),
    *(
        kind + directory
        for kind in (keys.DIR, keys.MODULES, keys.PYTEST)
        for directory in DIRECTORIES
    ),
    *(keys.TREE + glob for glob in ("", "pkg", "**/*.txt")),
]


def compute_digests(tree):
    return {key: tree.get_digest(key) for key in KEYS}


@pytest.mark.parametrize("seed", range(12))
def test_the_tree_at_a_revision_is_what_a_checkout_of_it_gives(tmp_path, seed):
    rng, root = Random(seed), tmp_path / "repo"

    def generate_files():
        return {path: f"[pytest]\nx = {rng.randrange(2)}\n" for path in PATHS if rng.random() < 0.6}

    root.mkdir()
    (root / "link").symlink_to("data.txt")
    commit_files(root, generate_files())
    run_git(root, "clone", "-q", ".", "../base")
    run_git(root, "rm", "-q", "--ignore-unmatch", *rng.sample(PATHS, 4))
    commit_files(root, dict(list(generate_files().items())[::2]))
    write_files(root, dict(list(generate_files().items())[1::2]))
    change = load_named_change(WorkingTree(Project(root)), PlanOptions(since="HEAD~"))
    assert compute_digests(change.before) == compute_digests(
        WorkingTree(Project(tmp_path / "base"))
    )


def test_a_file_is_seen_to_change_through_a_link_to_its_directory(tmp_path):
    (tmp_path / "linked").symlink_to("pkg")
    commit_files(tmp_path, {"pkg/a.txt": "one"})
    commit_files(tmp_path, {"pkg/a.txt": "two"})
    before = load_named_change(WorkingTree(Project(tmp_path)), PlanOptions(since="HEAD~")).before
    assert before.get_digest(keys.FILE + "linked/a.txt") == keys.hash_bytes(b"one")


def test_old_files_get_the_line_endings_of_the_checkout(tmp_path):
    commit_files(tmp_path, {".gitattributes": "*.txt text eol=crlf\n", "a.txt": "one\r\n"})
    commit_files(tmp_path, {"a.txt": "two\r\n"})
    assert (
        load_named_change(
            WorkingTree(Project(tmp_path)), PlanOptions(since="HEAD~")
        ).before.read_file("a.txt")
        == b"one\r\n"
    )


def test_a_change_inside_a_submodule_is_seen(tmp_path):
    commit_files(tmp_path / "inner", {"a.txt": "one\n"})
    commit_files(tmp_path, {})
    commit_files(tmp_path / "inner", {"a.txt": "two\n"})
    commit_files(tmp_path, {})
    assert (
        load_named_change(
            WorkingTree(Project(tmp_path)), PlanOptions(since="HEAD~")
        ).before.read_file("inner/a.txt")
        == b"one\n"
    )


RECORDS = [make_reader_record(name, 1, f"{name}.txt") for name in ("branch", "trunk", "unchanged")]


@pytest.mark.parametrize(
    ("recorded_at", "expected"),
    [("main~", {"branch"}), ("feature", {"branch"}), ("main", {"branch", "trunk"})],
)
def test_since_takes_the_diff_from_the_merge_base_wherever_the_records_were_made(
    tmp_path, recorded_at, expected
):
    commit_files(tmp_path, {"branch.txt": "1", "trunk.txt": "1", "unchanged.txt": "1"})
    run_git(tmp_path, "branch", "feature")
    commit_files(tmp_path, {"trunk.txt": "2"})
    run_git(tmp_path, "checkout", "-q", "feature")
    commit_files(tmp_path, {"branch.txt": "2"})
    run_git(tmp_path, "checkout", "-q", recorded_at)
    simulate_run(tmp_path, RECORDS)
    run_git(tmp_path, "checkout", "-q", "feature")
    assert set(simulate_run(tmp_path, RECORDS, since="main")) == expected
    assert list_test_ids(simulate_plan(tmp_path)) == []
    assert "branch" in list_test_ids(simulate_plan(tmp_path, since="main"))


def test_since_keeps_a_failure_that_the_diff_does_not_reach(tmp_path):
    commit_files(tmp_path, {"a.txt": "1", "b.txt": "1"})
    simulate_run(
        tmp_path,
        [
            make_reader_record("a", 1, "a.txt"),
            make_reader_record("b", 1, "b.txt", outcome="failed"),
        ],
    )
    assert list_test_ids(simulate_plan(tmp_path, since="HEAD")) == ["b"]


def test_a_patch_is_planned_on_top_of_unrecorded_edits(tmp_path):
    root = tmp_path / "repo"
    commit_files(root, {"branch.txt": "1\n", "trunk.txt": "1\n", "unchanged.txt": "1\n"})
    simulate_run(root, RECORDS)
    write_files(
        tmp_path,
        {"repo/trunk.txt": "2\n", "p": "--- a/branch.txt\n+++ b/branch.txt\n@@ -1 +1 @@\n-1\n+2\n"},
    )
    assert list_test_ids(simulate_plan(root, patch=str(tmp_path / "p"))) == ["branch", "trunk"]
    assert list_test_ids(simulate_plan(root)) == ["trunk"]


def test_invalid_revisions_report_the_cause_and_a_hint(tmp_path):
    def get_error_message(root, revision):
        with pytest.raises(ShortlistError) as caught:
            simulate_plan(root, since=revision)
        return str(caught.value)

    assert "needs a git repository" in get_error_message(tmp_path, "main")
    root = tmp_path / "repo"
    commit_files(root, {"a.txt": "1"})
    run_git(root, "branch", "feature")
    commit_files(root, {"a.txt": "2"})
    run_git(root, "checkout", "-q", "feature")
    commit_files(root, {"a.txt": "3"})
    assert "no revision 'mian': check its spelling" in get_error_message(root, "mian")
    assert "not a range" in get_error_message(root, "main..feature")
    assert "no revision '--output=x'" in get_error_message(root, "--output=x")
    run_git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", root.as_uri(), "shallow")
    assert "use origin/main" in get_error_message(tmp_path / "shallow", "main")
    assert "no merge base with origin/main: this clone is shallow" in get_error_message(
        tmp_path / "shallow", "origin/main"
    )
    run_git(root, "checkout", "-q", "--orphan", "apart")
    commit_files(root, {})
    assert "shares history" in get_error_message(root, "main")
