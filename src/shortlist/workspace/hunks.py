"""Apply hunks to file contents, by running ``git apply`` in a temporary directory."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from shortlist.model.errors import ShortlistError
from shortlist.system.git import GitError, run_git
from shortlist.workspace.patch_parser import FileDiff

# No repository or setting around the temporary directory may affect the result.
_ISOLATION_OPTIONS = (
    "--git-dir=none",
    "-c",
    "core.autocrlf=false",
    "-c",
    f"core.attributesFile={os.devnull}",
)


class HunkMismatchError(ShortlistError):
    """A file's content does not match its hunks. The message names the file."""


def apply_hunks(files: Mapping[str, tuple[FileDiff, bytes]], is_reverse: bool) -> dict[str, bytes]:
    """Return the new content of ``files``, which has a diff and the old content for each path."""
    paths = list(files)
    with TemporaryDirectory(prefix="shortlist-") as directory:
        lines: list[bytes] = []
        # The temporary files are named by index, so that git has no paths to interpret.
        for index, (diff, content) in enumerate(files.values()):
            if not _creates_binary_file(diff):
                Path(directory, str(index)).write_bytes(content)
            lines += _format_header(diff, index, is_reverse) + _match_line_endings(diff, content)
        flags = ["--whitespace=nowarn"]
        if is_reverse:
            flags.append("--reverse")
        if not any(line.startswith(b" ") for line in lines):
            flags.append("--unidiff-zero")
        patch_text = b"\n".join([*lines, b""])
        try:
            run_git(Path(directory), *_ISOLATION_OPTIONS, "apply", *flags, stdin=patch_text)
        except GitError as error:
            raise HunkMismatchError(_translate_git_error(str(error), paths)) from error
        return {path: Path(directory, str(index)).read_bytes() for index, path in enumerate(paths)}


def _creates_binary_file(diff: FileDiff) -> bool:
    return diff.is_binary and diff.old_path is None


def _format_header(diff: FileDiff, index: int, is_reverse: bool) -> list[bytes]:
    """Return the header lines that apply ``diff`` to the temporary file named ``index``."""
    if not diff.is_binary:
        return [b"--- a/%d" % index, b"+++ b/%d" % index]
    lines = [b"diff --git a/%d b/%d" % (index, index)]
    if _creates_binary_file(diff):
        lines.append(b"deleted file mode 100644" if is_reverse else b"new file mode 100644")
    object_ids = diff.headers.get("index", "").partition(" ")[0]
    return [*lines, b"index " + os.fsencode(object_ids)]


def _match_line_endings(diff: FileDiff, content: bytes) -> list[bytes]:
    """Return the hunks of ``diff`` with the line endings of ``content``.

    They differ if the patch was created in a checkout with other line endings.
    """
    body = diff.body
    line_count, crlf_count = content.count(b"\n"), content.count(b"\r\n")
    if diff.is_binary or line_count == 0 or 0 < crlf_count < line_count:
        return body
    is_crlf = crlf_count > 0
    content_lines = (line for line in body if line.startswith((b" ", b"-", b"+")))
    if any(line.endswith(b"\r") == is_crlf for line in content_lines):
        return body
    if not is_crlf:
        return [line.removesuffix(b"\r") for line in body]
    converted_lines = []
    for line, next_line in zip(body, [*body[1:], b""], strict=True):
        has_line_ending = not line.startswith((b"@", b"\\")) and not next_line.startswith(b"\\")
        converted_lines.append((line or b" ") + b"\r" if has_line_ending else line)
    return converted_lines


def _translate_git_error(message: str, paths: Sequence[str]) -> str:
    """Return git's error ``message`` with one of ``paths`` in place of a temporary file's name."""
    if match := re.search(r"\b(\d+):(\d+)$", message, re.MULTILINE):
        return f"hunk context does not match at {paths[int(match[1])]}:{match[2]}"
    if match := re.search(r": (\d+): ", message):
        return f"the content of {paths[int(match[1])]} does not match the patch"
    return message.partition("\n")[0].removeprefix("error: ")
