"""Load and save the console's input history.

readline's own file functions are not used: libedit rejects an empty file and a GNU readline file,
and GNU readline misreads a libedit file. Both formats are read here, and the GNU one is written.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from shortlist.system.diagnostics import logger
from shortlist.system.files import write_atomically

MAX_HISTORY_LINES = 1000
_LIBEDIT_HEADER = b"_HiStOrY_V2_"
# The escapes of vis(3): an octal byte, a meta or control character, or a backslash.
_LIBEDIT_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(M-|M\^|\^)(.)|\\)")


def load_history(path: Path) -> list[str]:
    """Return the lines of the history file at ``path``, or none if it cannot be read."""
    with suppress(OSError):
        return _read_lines(path)[-MAX_HISTORY_LINES:]
    return []


def save_history(path: Path, new_lines: list[str]) -> None:
    """Append ``new_lines`` to the history file at ``path``, leaving an unreadable file unchanged.

    The file is read again, because another console may have saved its lines in the meantime.
    """
    if not new_lines:
        return
    try:
        lines = [*_read_lines(path), *new_lines][-MAX_HISTORY_LINES:]
        if not path.exists():
            path.touch(0o600)
        write_atomically(path, os.fsencode("".join(f"{line}\n" for line in lines)))
    except OSError as error:
        logger.warning("cannot save the input history to %s: %s", path, error.strerror or error)


def _read_lines(path: Path) -> list[str]:
    if not path.exists():
        return []
    if not path.is_file():
        raise OSError("it is not a regular file")
    lines = path.read_bytes().splitlines()
    if lines[:1] == [_LIBEDIT_HEADER]:
        lines = [_LIBEDIT_ESCAPE.sub(_decode_escape, line) for line in lines[1:]]
    return [os.fsdecode(line) for line in lines if line]


def _decode_escape(match: re.Match[bytes]) -> bytes:
    octal, modifier, character = match.groups()
    if octal:
        return bytes([int(octal, 8)])
    if not modifier:
        return b"\\"
    code = character[0] ^ 0x40 if modifier.endswith(b"^") else character[0]
    return bytes([code | 0x80 if modifier.startswith(b"M") else code])
