"""Read the content that the project's files had at a revision, where it differs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from shortlist.model.errors import ShortlistError
from shortlist.system.git import GitError, list_git_files, run_git, split_null_terminated
from shortlist.workspace.exclusions import is_excluded_path

# File modes as git prints them.
SUBMODULE_MODE = "160000"
LINK_MODE = "120000"
ABSENT_MODE = "000000"
_UNSHALLOW_HINT = (
    "this clone is shallow, so run git fetch --unshallow, or check out with the whole history"
)


@dataclass
class Revision:
    """The files that differ from the checkout, by path from the project root."""

    # None for a file that the revision lacks. A symbolic link's content is its target.
    files: dict[str, bytes | None] = field(default_factory=dict)
    links: set[str] = field(default_factory=set)
    renames: dict[str, str] = field(default_factory=dict)  # Old paths, by path in the checkout.


class _IndexEntry(NamedTuple):
    mode: str
    object_id: str


def find_merge_base(root: Path, revision: str) -> str:
    """Return the id of the merge base of ``revision`` and HEAD in the repository at ``root``."""
    try:
        is_shallow = run_git(root, "rev-parse", "--is-shallow-repository").strip() == b"true"
    except GitError as error:
        cause = str(error).partition("\n")[0]
        raise ShortlistError(
            f"--since needs a git repository in {root} ({cause}): use --patch instead"
        ) from error
    commit = _resolve_commit(root, revision)
    if not commit:
        if ".." in revision:
            hint = "name one revision, not a range"
        elif _resolve_commit(root, f"origin/{revision}"):
            hint = f"use origin/{revision}"
        else:
            hint = _UNSHALLOW_HINT if is_shallow else "check its spelling, or fetch it"
        raise ShortlistError(f"--since: the repository has no revision {revision!r}: {hint}")
    if not _resolve_commit(root, "HEAD"):
        raise ShortlistError("--since: the checked-out branch has no commit yet: create one first")
    merge_base = run_git(root, "merge-base", commit, "HEAD", allowed_statuses=(0, 1)).strip()
    if not merge_base:
        hint = _UNSHALLOW_HINT if is_shallow else "name a revision that shares history with it"
        raise ShortlistError(f"--since: HEAD has no merge base with {revision}: {hint}")
    return merge_base.decode()


def load_revision(root: Path, commit: str) -> Revision:
    """Return how ``commit`` differs from the checkout at ``root``.

    Files that git neither tracks nor ignores count as added since ``commit``.
    """
    revision = Revision()
    for path in list_git_files(root, "--others", "--exclude-standard"):
        if not is_excluded_path(path) and not path.endswith("/"):
            revision.files[path] = None
    # Unlike git diff, diff-index ignores display settings and never writes the index.
    flags = ("--raw", "-z", "--no-abbrev", "--find-renames", "--ignore-submodules=none")
    fields = iter(split_null_terminated(run_git(root, "diff-index", *flags, commit, "--")))
    old_entries = {}
    for metadata in fields:
        old_mode, new_mode, object_id, _, status = metadata.removeprefix(":").split()
        path = next(fields)
        if status.startswith("R"):
            new_path = next(fields)
            revision.renames[new_path] = path
            revision.files.setdefault(new_path, None)
        if SUBMODULE_MODE in (old_mode, new_mode):
            _add_submodule(revision, root, path, object_id)
        elif old_mode == ABSENT_MODE:
            revision.files.setdefault(path, None)
        else:
            old_entries[path] = _IndexEntry(old_mode, object_id)
    revision.files.update(_read_filtered_blobs(root, old_entries))
    revision.links.update(path for path, entry in old_entries.items() if entry.mode == LINK_MODE)
    return revision


def _resolve_commit(root: Path, revision: str) -> str:
    """Return the id of the one commit that ``revision`` names, or "" if there is none."""
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", revision + "^{commit}")
    commits = run_git(root, *arguments, allowed_statuses=(0, 1, 128)).decode().split()
    return commits[0] if len(commits) == 1 else ""


def _add_submodule(revision: Revision, root: Path, path: str, commit: str) -> None:
    """Add to ``revision`` how ``commit`` differs from the submodule at ``path``."""
    if not (root / path / ".git").exists():
        return
    try:
        submodule = load_revision(root / path, commit)
    except GitError:  # The submodule is new, or its old commit was never fetched.
        submodule = Revision(dict.fromkeys(list_git_files(root / path, "--recurse-submodules")))
    revision.files.update({f"{path}/{name}": content for name, content in submodule.files.items()})
    revision.links.update(f"{path}/{name}" for name in submodule.links)


def _read_filtered_blobs(root: Path, entries: Mapping[str, _IndexEntry]) -> dict[str, bytes]:
    """Return the content of ``entries`` with the line endings and filters of a checkout."""
    if not entries:
        return {}
    settings: list[str] = []
    for name in ("core.symlinks", "core.splitIndex", "core.sparseCheckout"):
        settings += ["-c", f"{name}=false"]
    index_info = os.fsencode(
        "".join(f"{entry.mode} {entry.object_id}\t{path}\0" for path, entry in entries.items())
    )
    with TemporaryDirectory(prefix="shortlist-") as directory:
        environ = {"GIT_INDEX_FILE": os.path.join(directory, "index")}
        update_index = ("update-index", "-z", "--index-info")
        run_git(root, *settings, *update_index, stdin=index_info, environ=environ)
        checkout_index = ("checkout-index", "--all", f"--prefix={directory}/files/")
        run_git(root, *settings, *checkout_index, environ=environ)
        return {path: Path(directory, "files", path).read_bytes() for path in entries}
