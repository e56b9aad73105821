"""Run git."""

import os
from collections.abc import Mapping
from pathlib import Path
lazy import subprocess

from shortlist.model.errors import ShortlistError


class GitError(ShortlistError):
    """git is missing or failed. The message is git's own."""


def run_git(
    root: Path,
    *arguments: str,
    stdin: bytes = b"",
    allowed_statuses: tuple[int, ...] = (0,),
    environ: Mapping[str, str] | None = None,
) -> bytes:
    """Run git in ``root`` with the additional variables ``environ``, and return its output."""
    environment = {**os.environ, **environ} if environ else None
    try:
        result = subprocess.run(
            ["git", *arguments], cwd=root, input=stdin, capture_output=True, env=environment
        )
    except OSError as error:
        raise GitError(f"can't run git: {error}") from error
    if result.returncode not in allowed_statuses:
        raise GitError(result.stderr.decode(errors="replace").strip().removeprefix("fatal: "))
    return result.stdout


def split_null_terminated(output: bytes) -> list[str]:
    """Return the items in the ``output`` of a git command that was given ``-z``."""
    return os.fsdecode(output).split("\0")[:-1]


def list_git_files(root: Path, *options: str) -> list[str]:
    """Return the entries that ``git ls-files`` prints for ``options``; by default, the index."""
    return split_null_terminated(run_git(root, "ls-files", "-z", *options))


def get_head_commit(root: Path) -> str:
    """Return the id of the commit that is checked out in ``root``, or "" if there is none."""
    try:
        return run_git(root, "rev-parse", "HEAD").decode().strip()
    except GitError:
        return ""
