"""Compute the content that the project's files would have with a patch."""

import os
import posixpath
import re
import stat
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from shortlist.model.errors import ShortlistError
from shortlist.system.line_diff import DiffBlock
from shortlist.workspace.hunks import HunkMismatchError, apply_hunks
from shortlist.workspace.patch_parser import FileDiff, parse_patch
from shortlist.workspace.patch_paths import resolve_patch_paths
from shortlist.workspace.revisions import LINK_MODE as LINK_MODE

MAX_PATCH_BYTES = 256 << 20
# The placeholder for a binary file that the patch names without its data.
UNKNOWN_CONTENT = b"\0changed by a patch\0"


@dataclass
class Patch:
    """The result of a patch, by path from the project root."""

    source: str  # Names the patch in messages.
    # If True, the checkout has the patch already, and ``files`` has the content before it.
    is_applied: bool = False
    # None for a deleted file. A symbolic link's content is its target.
    files: dict[str, bytes | None] = field(default_factory=dict)
    modes: dict[str, str] = field(default_factory=dict)  # In git's octal notation, where known.
    renames: dict[str, str] = field(default_factory=dict)  # Old paths, by new path.
    # Edits to files that the checkout lacks.
    missing_file_edits: dict[str, list[DiffBlock]] = field(default_factory=dict)
    content: bytes = b""  # The text of the patch, only if the checkout has it already.

    def reject_missing_files(self, paths: Iterable[str]) -> None:
        """Raise ``ShortlistError`` for the first of ``paths``, which the checkout lacks."""
        for path in paths:
            raise _make_apply_error(self.source, f"the project has no {path}")

    def apply_to(self, copy_root: Path) -> None:
        """Write the patched files to the copy of the checkout at ``copy_root``."""
        self.reject_missing_files(self.missing_file_edits)
        if self.is_applied:
            return
        # Deletions come first, because a new file may replace a directory.
        for path, content in sorted(self.files.items(), key=lambda item: item[1] is not None):
            if content == UNKNOWN_CONTENT:
                raise ShortlistError(
                    f"{self.source} lacks the content of {path}: create it with git diff --binary"
                )
            if (copy_root / path).parent.resolve() != copy_root.resolve() / posixpath.dirname(path):
                raise _make_apply_error(self.source, f"{path} is beyond a symbolic link")
            if content is None:
                _delete_file(copy_root, path)
            else:
                _write_file(copy_root / path, content, self.modes.get(path))

    def build_inverse(self, root: Path) -> Patch:
        """Return the patch that undoes this one, which was loaded for the checkout at ``root``."""
        if self.is_applied:
            return replace(self, is_applied=False)
        files = {path: _read_file_or_link(root / path) for path in self.files}
        modes = {path: _read_mode(root / path) for path in files if files[path] is not None}
        return Patch(self.source, files=files, modes=modes)


def load_patch(root: Path, name: str) -> Patch:
    """Return the result of the patch in the file ``name``, or on standard input for "-".

    The checkout at ``root`` is not modified.
    """
    source = "the patch on standard input" if name == "-" else name
    content = _read_patch(name)
    commits = resolve_patch_paths(parse_patch(content, source), root, source)

    def apply_in_reverse() -> Patch | None:
        with suppress(ShortlistError):
            reversed_patch = _PatchApplier(root, source, is_reverse=True).apply_commits(commits)
            if reversed_patch.files:
                return replace(reversed_patch, content=content)
        return None

    try:
        patch = _PatchApplier(root, source, is_reverse=False).apply_commits(commits)
    except ShortlistError:
        if applied_patch := apply_in_reverse():
            return applied_patch
        raise
    applied_patch = apply_in_reverse() if patch.missing_file_edits else None
    if applied_patch and len(applied_patch.missing_file_edits) < len(patch.missing_file_edits):
        return applied_patch
    return patch


@cache
def read_pipe_once(name: str) -> bytes:
    """Return the content of the pipe ``name``. It is cached, because every suite loads it."""
    return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()


def _read_patch(name: str) -> bytes:
    try:
        if name == "-" or not os.path.isfile(name):
            return read_pipe_once(name)
        if os.path.getsize(name) > MAX_PATCH_BYTES:
            raise ShortlistError(
                f"{name} is larger than {MAX_PATCH_BYTES >> 20} MiB: commit it, and use --since"
            )
        return Path(name).read_bytes()
    except OSError as error:
        raise ShortlistError(
            f"can't read the patch {name}: {error.strerror}; name a file, or - for standard input"
        ) from error


class _PatchApplier:
    """Applies commits in memory, on top of the checkout."""

    def __init__(self, root: Path, source: str, is_reverse: bool) -> None:
        self._root = root
        self._is_reverse = is_reverse
        self._patch = Patch(source, is_reverse)
        # The diff and old content of the files that the next call of git will patch.
        self._pending_files: dict[str, tuple[FileDiff, bytes]] = {}

    def apply_commits(self, commits: Sequence[Sequence[FileDiff]]) -> Patch:
        if self._is_reverse:
            commits = [list(map(_reverse_paths, reversed(diffs))) for diffs in reversed(commits)]
        for diffs in commits:
            self._apply_commit(diffs)
        return self._patch

    def _apply_commit(self, diffs: Sequence[FileDiff]) -> None:
        # A rename or a copy starts from the file as it was before the commit.
        source_contents = {
            diff.old_path: self._read_content(diff.old_path)
            for diff in diffs
            if diff.is_rename_or_copy and diff.old_path
        }
        written_paths = {diff.new_path for diff in diffs}
        for diff in diffs:
            if diff.is_submodule:
                raise ShortlistError(
                    f"{self._patch.source} changes the commit of the submodule "
                    f"{diff.new_path or diff.old_path}: apply it, and use --since"
                )
            if diff.old_path in self._pending_files or diff.new_path in self._pending_files:
                self._apply_pending_hunks()
            self._apply_file_diff(diff, source_contents, written_paths)
        self._apply_pending_hunks()

    def _apply_file_diff(
        self,
        diff: FileDiff,
        source_contents: Mapping[str, bytes | None],
        written_paths: Collection[str | None],
    ) -> None:
        patch, old_path, new_path = self._patch, diff.old_path, diff.new_path
        path = new_path or old_path
        assert path
        creates_path = new_path and new_path != old_path and new_path not in source_contents
        if creates_path and self._read_content(path) is not None:
            raise _make_apply_error(patch.source, f"it adds {new_path}, which exists")
        old_content: bytes | None = b""
        if old_path is not None:
            is_moved = diff.is_rename_or_copy
            old_content = source_contents[old_path] if is_moved else self._read_content(old_path)
            if old_content is None and not _starts_from_empty_file(diff):
                # The line numbers of a second edit refer to an intermediate text that is unknown.
                patch.missing_file_edits[old_path] = (
                    [] if old_path in patch.missing_file_edits else diff.blocks
                )
                return
        if "rename from" in diff.headers and old_path and new_path:
            if self._is_reverse:
                patch.renames[old_path] = new_path
            else:
                patch.renames[new_path] = patch.renames.pop(old_path, old_path)
            if old_path not in written_paths:
                patch.files[old_path] = None
        self._record_mode(diff)
        if diff.is_binary and (not new_path or not diff.body or old_content == UNKNOWN_CONTENT):
            patch.files[path] = UNKNOWN_CONTENT if new_path else None
        elif diff.body:
            self._pending_files[path] = diff, old_content or b""
        else:
            patch.files[path] = old_content if new_path else None

    def _record_mode(self, diff: FileDiff) -> None:
        if self._is_reverse:
            mode = diff.headers.get("old mode", diff.headers.get("deleted file mode"))
        else:
            mode = diff.headers.get("new mode", diff.headers.get("new file mode"))
        if mode is None and diff.old_path and os.path.lexists(self._root / diff.old_path):
            mode = self._patch.modes.get(diff.old_path) or _read_mode(self._root / diff.old_path)
        if diff.new_path and mode and re.fullmatch("[0-7]{6}", mode):
            self._patch.modes[diff.new_path] = mode

    def _read_content(self, path: str) -> bytes | None:
        if path in self._patch.files:
            return self._patch.files[path]
        return _read_file_or_link(self._root / path)

    def _apply_pending_hunks(self) -> None:
        files, self._pending_files = self._pending_files, {}
        if not files:
            return
        try:
            new_contents = apply_hunks(files, self._is_reverse)
        except HunkMismatchError as error:
            raise _make_apply_error(self._patch.source, str(error)) from error
        for path, (diff, _) in files.items():
            if diff.new_path is None and new_contents[path]:
                cause = f"it deletes {path}, which contains additional lines"
                raise _make_apply_error(self._patch.source, cause)
            self._patch.files[path] = new_contents[path] if diff.new_path else None


def _reverse_paths(diff: FileDiff) -> FileDiff:
    if "copy from" in diff.headers:
        return FileDiff(diff.new_path, None)
    return replace(diff, old_path=diff.new_path, new_path=diff.old_path)


def _starts_from_empty_file(diff: FileDiff) -> bool:
    only_adds_lines = bool(diff.blocks) and not any(block.old for block in diff.blocks)
    return only_adds_lines and diff.body[0].startswith(b"@@ -0,0")


def _make_apply_error(source: str, cause: str) -> ShortlistError:
    return ShortlistError(
        f"cannot apply {source}: {cause}; "
        "check out the revision that it was created for, or rebase it"
    )


def _read_file_or_link(path: Path) -> bytes | None:
    if path.is_symlink():
        return os.fsencode(os.readlink(path))
    return path.read_bytes() if path.is_file() else None


def _read_mode(path: Path) -> str:
    return f"{path.lstat().st_mode:o}"


def _write_file(path: Path, content: bytes, octal_mode: str | None) -> None:
    """Replace ``path`` with a file or symbolic link. Without ``octal_mode``, its mode stays."""
    mode = int(octal_mode or (_read_mode(path) if os.path.lexists(path) else "644"), 8)
    path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(mode):
        path.symlink_to(os.fsdecode(content))
    else:
        path.write_bytes(content)
        path.chmod(mode & 0o777)


def _delete_file(root: Path, path: str) -> None:
    """Delete ``path`` in ``root`` and, as git does, the directories that become empty."""
    (root / path).unlink(missing_ok=True)
    for parent in Path(path).parents[:-1]:
        if (root / parent).is_dir() and not any((root / parent).iterdir()):
            (root / parent).rmdir()
