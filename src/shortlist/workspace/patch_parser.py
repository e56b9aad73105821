"""Split a patch from git, from ``diff -u`` or from an email into one diff per file."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
lazy from email import message_from_bytes

from shortlist.model.errors import ShortlistError
from shortlist.system.line_diff import DiffBlock
from shortlist.workspace.revisions import SUBMODULE_MODE

_HUNK_HEADER = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_QUOTED_PATH = rb'"(?:[^"\\]|\\.)*"'
_MBOX_SEPARATOR = re.compile(rb"^From \S+ +\w{3} \w{3} +\d+ [\d:]+ .*\d{4}.*\n", re.MULTILINE)
_MIME_HEADER = re.compile(
    rb"^content-(transfer-encoding: *(quoted|base64)|type: *multipart)",
    re.IGNORECASE | re.MULTILINE,
)
_BINARY_NOTICE = re.compile(rb"(?:Binary files|Files) (.+) and (.+) differ")
_EXTENDED_HEADER = re.compile(
    rb"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)"
    rb"|(?:dis)?similarity index|index) (.*)"
)
# diff -N dates a missing file at the epoch, in the local time zone.
_EPOCH_TIMESTAMP = re.compile(rb"\t(1969-12-31|1970-01-01) \d\d:\d\d:00(\.0+)? ")
_TIMESTAMP = re.compile(rb"\t.*| +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d.*")


@dataclass
class FileDiff:
    """The part of a patch that changes one file."""

    # As written in the patch, or None on a side where the file does not exist.
    old_path: str | None
    new_path: str | None
    body: list[bytes] = field(default_factory=list)  # Hunks or binary data, without newlines.
    blocks: list[DiffBlock] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)  # Git's extended headers.
    is_binary: bool = False

    @property
    def is_rename_or_copy(self) -> bool:
        return "rename from" in self.headers or "copy from" in self.headers

    @property
    def is_submodule(self) -> bool:
        return any(
            self.headers.get(name, "").endswith(SUBMODULE_MODE)
            for name in ("index", "new file mode", "deleted file mode")
        )


def parse_patch(content: bytes, source: str) -> list[list[FileDiff]]:
    """Return the file diffs of each commit in ``content``. A plain diff is one commit.

    ``source`` names the patch in error messages.
    """
    content = content.removeprefix(codecs.BOM_UTF8)
    commits = [
        list(_DiffParser(_decode_email(message), source).parse_file_diffs())
        for message in _MBOX_SEPARATOR.split(content)
    ]
    if not any(commits):
        cause = "contains no unified diff in UTF-8 or ASCII" if content.strip() else "is empty"
        raise ShortlistError(
            f"{source} {cause}: "
            "create the patch with git diff --no-color, git format-patch or diff -u"
        )
    return [file_diffs for file_diffs in commits if file_diffs]


def _decode_email(message: bytes) -> bytes:
    """Return the decoded parts of ``message`` if it is MIME-encoded, or else ``message``."""
    header_section = re.split(rb"\r?\n\r?\n", message, maxsplit=1)[0]
    if not _MIME_HEADER.search(header_section):
        return message
    parts = (part.get_payload(decode=True) for part in message_from_bytes(message).walk())
    return b"".join(part.removesuffix(b"\n") + b"\n" for part in parts if isinstance(part, bytes))


class _DiffParser:
    def __init__(self, content: bytes, source: str) -> None:
        self._source = source
        # Diff tools end their headers with LF. CRLF means that an editor or a mailer converted all.
        if re.search(rb"^(diff |\+\+\+ ).*\r$", content, re.MULTILINE):
            content = content.replace(b"\r\n", b"\n")
        self._lines = content.removesuffix(b"\n").split(b"\n")
        self._index = 0

    def parse_file_diffs(self) -> Iterator[FileDiff]:
        while self._index < len(self._lines):
            line = self._peek_line()
            if line.startswith(b"diff --git "):
                yield self._parse_git_diff()
            elif self._is_at_path_headers():
                file_diff = FileDiff(*self._parse_path_headers())
                self._parse_hunks(file_diff)
                yield file_diff
            elif notice := _BINARY_NOTICE.fullmatch(self._read_line()):
                yield FileDiff(_decode_path(notice[1]), _decode_path(notice[2]), is_binary=True)
            elif line.startswith((b"diff --cc ", b"diff --combined ")):
                raise self._make_error(
                    "a merge's combined diff is not supported",
                    hint="create the patch against one parent",
                )
            elif _HUNK_HEADER.match(line):
                raise self._make_error("the hunk belongs to no file")

    def _parse_git_diff(self) -> FileDiff:
        paths = self._read_line().removeprefix(b"diff --git ")
        headers = {}
        while header := _EXTENDED_HEADER.fullmatch(self._peek_line()):
            headers[header[1].decode()] = _decode_path(header[2]) or ""
            self._read_line()
        has_hunks = self._is_at_path_headers()
        if has_hunks:
            old_path, new_path = self._parse_path_headers()
        else:
            destination = headers.get("rename to" if "rename from" in headers else "copy to")
            old_path, new_path = _split_git_paths(paths, destination)
        file_diff = FileDiff(
            None if "new file mode" in headers else old_path,
            None if "deleted file mode" in headers else new_path,
            headers=headers,
        )
        if has_hunks:
            self._parse_hunks(file_diff)
        elif self._peek_line() == b"GIT binary patch":
            file_diff.is_binary = True
            while self._peek_line().startswith((b"GIT binary patch", b"literal ", b"delta ")):
                file_diff.body += [*iter(self._read_line, b""), b""]
        elif _BINARY_NOTICE.fullmatch(self._peek_line()):
            file_diff.is_binary = True
            self._read_line()
        elif headers.keys() <= {"index"}:
            raise self._make_error("no hunk follows the file header")
        return file_diff

    def _is_at_path_headers(self) -> bool:
        return (
            self._peek_line().startswith(b"--- ")
            and self._peek_line(1).startswith(b"+++ ")
            and self._peek_line(2).startswith(b"@@")
        )

    def _parse_path_headers(self) -> tuple[str | None, str | None]:
        old_path = _parse_path_header(self._read_line())
        new_path = _parse_path_header(self._read_line())
        if old_path is None and new_path is None:
            raise self._make_error("the header names no file")
        return old_path, new_path

    def _parse_hunks(self, file_diff: FileDiff) -> None:
        """Add the hunks at the current line to ``file_diff``."""
        while self._peek_line().startswith(b"@@"):
            start_index = self._index
            file_diff.blocks += self._parse_hunk()
            file_diff.body += self._lines[start_index : self._index]
            next_line = self._peek_line()
            if next_line.startswith((b"+", b"-")) and not next_line.startswith((b"--", b"+++ ")):
                raise self._make_error("the hunk is longer than its header declares")
            blank_line_count = 0
            while not self._peek_line(blank_line_count, default=b".").strip():
                blank_line_count += 1
            if self._peek_line(blank_line_count).startswith(b"@@"):
                self._index += blank_line_count

    def _parse_hunk(self) -> list[DiffBlock]:
        header = _HUNK_HEADER.match(self._read_line())
        if not header:
            raise self._make_error("the hunk header is malformed")
        old_line, old_count, new_line, new_count = (int(number or 1) for number in header.groups())
        # The header names an empty range by the line before it.
        if old_count == 0:
            old_line += 1
        if new_count == 0:
            new_line += 1
        old_stop, new_stop = old_line + old_count, new_line + new_count
        blocks: list[DiffBlock] = []
        while old_line < old_stop or new_line < new_stop or self._peek_line().startswith(b"\\"):
            marker = self._peek_line(default=b"?").rstrip(b"\r")[:1] or b" "
            self._read_line()
            if marker == b"\\":
                continue
            next_old_line = old_line if marker == b"+" else old_line + 1
            next_new_line = new_line if marker == b"-" else new_line + 1
            if marker not in b" +-" or next_old_line > old_stop or next_new_line > new_stop:
                raise self._make_error("the hunk is truncated")
            if marker != b" ":
                old_start, new_start = old_line, new_line
                if blocks and (blocks[-1].old.stop, blocks[-1].new.stop) == (old_line, new_line):
                    adjacent_block = blocks.pop()
                    old_start, new_start = adjacent_block.old.start, adjacent_block.new.start
                blocks.append(
                    DiffBlock(range(old_start, next_old_line), range(new_start, next_new_line))
                )
            old_line, new_line = next_old_line, next_new_line
        return blocks

    def _peek_line(self, offset: int = 0, default: bytes = b"") -> bytes:
        index = self._index + offset
        return self._lines[index] if index < len(self._lines) else default

    def _read_line(self) -> bytes:
        line = self._peek_line()
        self._index += 1
        return line

    def _make_error(self, cause: str, hint: str = "create the patch again") -> ShortlistError:
        line_number = min(self._index, len(self._lines))
        return ShortlistError(f"{self._source}: line {line_number}: {cause}: {hint}")


def _parse_path_header(line: bytes) -> str | None:
    """Return the path in a ``---`` or ``+++`` ``line``, or None if the file does not exist."""
    return None if _EPOCH_TIMESTAMP.search(line) else _decode_path(_TIMESTAMP.sub(b"", line[4:]))


def _split_git_paths(paths: bytes, destination: str | None) -> tuple[str | None, str | None]:
    """Return the two ``paths`` of a ``diff --git`` line, in which git does not quote spaces.

    They differ only in their prefixes, unless the file was renamed or copied to ``destination``.
    """
    for pattern in (rb"(%s) (.*)", rb"(.*) (%s)"):
        if match := re.fullmatch(pattern % _QUOTED_PATH, paths):
            return _decode_path(match[1]), _decode_path(match[2])
    candidates = [
        (paths[: space.start()], paths[space.end() :]) for space in re.finditer(b" ", paths)
    ] or [(paths, paths)]
    for old, new in candidates:
        expected_path = os.fsencode(destination) if destination else old.partition(b"/")[2] or old
        if expected_path in (new, new.partition(b"/")[2]):
            return _decode_path(old), _decode_path(new)
    old, new = candidates[0]
    return _decode_path(old), _decode_path(new)


def _decode_path(path: bytes) -> str | None:
    """Return ``path`` without git's C-style quoting, or None for /dev/null."""
    if re.fullmatch(_QUOTED_PATH, path):
        path = path[1:-1].decode("unicode_escape", "replace").encode("latin-1", "replace")
    return None if path == b"/dev/null" else os.fsdecode(path)
