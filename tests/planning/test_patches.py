"""Every patch format reproduces the files that it was created from."""

import shutil
import subprocess
from email.message import EmailMessage
from random import Random

import pytest

from shortlist.model.errors import ShortlistError
from shortlist.workspace.patch import UNKNOWN_CONTENT, load_patch
from shortlist.workspace.patch_parser import parse_patch
from tests.planning.helpers import commit_files, read_files, run_git, write_files

LINES = "".join(f"line {number}\n" for number in range(1, 31))
BEFORE = {
    "src/fee.py": LINES,
    "src/old name.py": LINES.replace("line", "moved"),
    "src/plain.py": LINES.replace("line", "kept"),
    'src/naïve "x".py': "one\n",
    "gone.txt": "gone\n",
    "dos.txt": "a\r\nb\r\nc\r\n",
    "tail.txt": "-- a\nno newline",
}
AFTER = {
    "src/fee.py": LINES.replace("line 2\n", "two\n").replace("line 25\n", "line 25\n++ more\n"),
    "src/old name.py": None,
    "src/new name.py": LINES.replace("line", "moved").replace("moved 9\n", ""),
    "src/plain.py": None,
    "lib/pl ain.py": BEFORE["src/plain.py"],
    'src/naïve "x".py': "uno\n",
    "gone.txt": None,
    "added/new.txt": "new\n",
    "dos.txt": "a\r\nB\r\nc\r\n",
    "tail.txt": "++ b\nstill none",
}


@pytest.fixture(scope="module")
def patch_fixtures(tmp_path_factory):
    root = tmp_path_factory.mktemp("patches")
    commit_files(root / "repo", BEFORE)
    shutil.copytree(root / "repo", root / "old", ignore=shutil.ignore_patterns(".git"))
    commit_files(root / "repo", AFTER)
    shutil.copytree(root / "repo", root / "new", ignore=shutil.ignore_patterns(".git"))
    return root


def apply_patch_to_copy(root, content, tmp_path):
    """Return the files of a copy of ``root`` after applying the patch ``content``."""
    (tmp_path / "fix.patch").write_bytes(content)
    original_files = read_files(root)
    patch = load_patch(root, str(tmp_path / "fix.patch"))
    assert read_files(root) == original_files
    copy = shutil.copytree(
        root, tmp_path / "copy", symlinks=True, ignore=shutil.ignore_patterns(".git")
    )
    patch.apply_to(copy)
    return read_files(copy)


def run_git_diff(root, *flags):
    return run_git(root, "diff", *flags, "HEAD~", "HEAD")


def run_diff(directory, *arguments):
    return subprocess.run(["diff", *arguments], cwd=directory, capture_output=True).stdout


def encode_as_email(body, encoding):
    mail = EmailMessage()
    mail["Subject"] = "[PATCH] Change"
    mail.set_content(body, "text", "plain", cte=encoding)
    return mail.as_bytes()


PATCH_FORMATS = {
    "git": lambda root: run_git_diff(root / "repo"),
    "no renames": lambda root: run_git_diff(root / "repo", "--no-renames"),
    "no prefix": lambda root: run_git_diff(root / "repo", "--no-prefix"),
    "no context": lambda root: run_git_diff(root / "repo", "-U0"),
    "unquoted": lambda root: run_git(root / "repo", "-c", "core.quotePath=false", "diff", "HEAD~"),
    "show": lambda root: run_git(root / "repo", "show", "--stat", "-p"),
    "mail": lambda root: run_git(root / "repo", "format-patch", "-1", "--stdout"),
    "attached": lambda root: run_git(root / "repo", "format-patch", "-1", "--stdout", "--attach"),
    "base64": lambda root: encode_as_email(run_git_diff(root / "repo"), "base64"),
    "quoted-printable": lambda root: encode_as_email(
        run_git_diff(root / "repo"), "quoted-printable"
    ),
    "diff -ruN": lambda root: run_diff(root, "-ruN", "old", "new"),
    "absolute": lambda root: run_diff(root, "-ruN", root / "old", root / "new"),
    "crlf": lambda root: (
        run_git_diff(root / "repo").replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    ),
    "lf": lambda root: run_git_diff(root / "repo").replace(b"\r\n", b"\n"),
    "bom": lambda root: b"\xef\xbb\xbf" + run_git_diff(root / "repo"),
    "no final newline": lambda root: run_git_diff(root / "repo").rstrip(b"\n"),
}


@pytest.mark.parametrize("patch_format", PATCH_FORMATS)
def test_a_patch_gives_the_new_files(patch_fixtures, patch_format, tmp_path):
    assert apply_patch_to_copy(
        patch_fixtures / "old", PATCH_FORMATS[patch_format](patch_fixtures), tmp_path
    ) == read_files(patch_fixtures / "new")


def test_a_patch_that_is_applied_already_gives_the_old_files(patch_fixtures, tmp_path):
    (tmp_path / "fix.patch").write_bytes(run_git_diff(patch_fixtures / "repo"))
    patch = load_patch(patch_fixtures / "new", str(tmp_path / "fix.patch"))
    assert patch.is_applied
    files = read_files(patch_fixtures / "new") | patch.files
    assert {path: content for path, content in files.items() if content is not None} == read_files(
        patch_fixtures / "old"
    )
    assert patch.renames == {"src/new name.py": "src/old name.py", "lib/pl ain.py": "src/plain.py"}


def test_a_series_is_applied_in_order(tmp_path):
    root = tmp_path / "repo"
    commit_files(root, {"a.txt": LINES})
    commit_files(root, {"a.txt": LINES + "second\n", "b.txt": "b\n"})
    commit_files(root, {"a.txt": None, "c.txt": LINES + "second\nthird\n", "b.txt": "bb\n"})
    series, expected = run_git(root, "format-patch", "-2", "--stdout"), read_files(root)
    run_git(root, "checkout", "-q", "HEAD~2")
    assert apply_patch_to_copy(root, series, tmp_path) == expected


def test_a_copy_starts_from_the_file_as_it_was(tmp_path):
    root = tmp_path / "repo"
    commit_files(root, {"a.txt": LINES})
    commit_files(root, {"a.txt": "first\n" + LINES, "b.txt": LINES + "last\n"})
    content, expected = run_git_diff(root, "-C"), read_files(root)
    assert b"copy from" in content
    run_git(root, "checkout", "-q", "HEAD~")
    assert apply_patch_to_copy(root, content, tmp_path) == expected


def test_binary_files_modes_and_links(tmp_path):
    root, binary_content = tmp_path / "repo", b"\0" + Random(1).randbytes(3000)
    commit_files(root, {"edited.bin": binary_content, "gone.bin": b"\0gone", "run.sh": "true\n"})
    (root / "run.sh").chmod(0o755)
    (root / "link").symlink_to("run.sh")
    commit_files(
        root,
        {"edited.bin": binary_content + b"!", "gone.bin": None, "new.bin": b"\0\1\2", "empty": ""},
    )
    full, notices, expected = run_git_diff(root, "--binary"), run_git_diff(root), read_files(root)
    (tmp_path / "full.patch").write_bytes(full)
    assert load_patch(root, str(tmp_path / "full.patch")).files["edited.bin"] == binary_content
    run_git(root, "checkout", "-q", "HEAD~")
    assert apply_patch_to_copy(root, full, tmp_path) == expected
    assert (tmp_path / "copy/link").is_symlink()
    assert (tmp_path / "copy/run.sh").stat().st_mode & 0o100

    (tmp_path / "notices.patch").write_bytes(notices)
    patch = load_patch(root, str(tmp_path / "notices.patch"))
    assert [patch.files[name] for name in ("edited.bin", "new.bin", "gone.bin")] == [
        UNKNOWN_CONTENT,
        UNKNOWN_CONTENT,
        None,
    ]
    with pytest.raises(ShortlistError, match="git diff --binary"):
        patch.apply_to(tmp_path / "copy")


def test_a_diff_against_a_backup_made_in_a_subdirectory(tmp_path, monkeypatch):
    root = tmp_path / "project"
    write_files(root, {"src/fee.py.orig": "one\n", "src/fee.py": "two\n"})
    content = run_diff(root / "src", "-u", "fee.py.orig", "fee.py")
    write_files(root, {"src/fee.py": "one\n"})
    monkeypatch.chdir(root / "src")
    assert apply_patch_to_copy(root, content, tmp_path)["src/fee.py"] == b"two\n"


HUNK = "@@ -1,2 +1,2 @@\n-line 1\n+one\n line 2\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Dear list,\n", "contains no unified diff"),
        (f"--- a/fee.py\n+++ b/fee.py\n{HUNK}".encode("utf-16"), "UTF-8"),
        (
            f"--- a/fee.py\n+++ b/fee.py\n{HUNK.replace('line 2', 'other')}",
            "hunk context does not match at fee.py:1",
        ),
        (f"--- a/fee.py\n+++ b/fee.py\n{HUNK[:-8]}", "hunk is truncated"),
        (f"--- a/fee.py\n+++ b/fee.py\n{HUNK}+extra\n", "longer than its header"),
        (f"--- a/lost.py\n+++ b/lost.py\n{HUNK}", "the project has no lost.py"),
        ("--- /dev/null\n+++ b/fee.py\n@@ -0,0 +1 @@\n+x\n", "adds fee.py, which exists"),
        ("--- /dev/null\n+++ b/../out.py\n@@ -0,0 +1 @@\n+x\n", "isn't in the project"),
        ("--- /dev/null\n+++ b/.git/config\n@@ -0,0 +1 @@\n+x\n", "isn't in the project"),
        ("diff --cc fee.py\n", "combined diff"),
        (HUNK, "belongs to no file"),
    ],
)
def test_an_invalid_patch_reports_the_cause(tmp_path, content, message):
    write_files(tmp_path, {"project/fee.py": LINES})
    with pytest.raises(ShortlistError, match=message) as caught:
        apply_patch_to_copy(
            tmp_path / "project",
            content if isinstance(content, bytes) else content.encode(),
            tmp_path,
        )
    assert "fix.patch" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("seed", range(20))
def test_the_blocks_of_a_hunk_rebuild_the_new_text(tmp_path, seed):
    rng = Random(seed)
    old, new = (
        [rng.choice(["", "a", "b", "-- c", "++ d", "@@ e"]) for _ in range(30)] for _ in range(2)
    )
    write_files(tmp_path, {"old": "\n".join(old) + "\n", "new": "\n".join(new) + "\n"})
    [[file_diff]] = parse_patch(run_diff(tmp_path, f"-U{seed % 4}", "old", "new"), "patch")
    for block in reversed(file_diff.blocks):
        old[block.old.start - 1 : block.old.stop - 1] = new[
            block.new.start - 1 : block.new.stop - 1
        ]
    assert old == new
