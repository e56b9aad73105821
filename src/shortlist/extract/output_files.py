"""Write test files, but never over one that shortlist did not write or that was edited since."""

import hashlib
import re
from itertools import count
from pathlib import Path

from shortlist.model.errors import ShortlistError
from shortlist.system.files import write_atomically

_HEADER = re.compile(
    r"(?:#|//) Extracted by shortlist \((\w+)\)\. Once edited, it is never overwritten\.\n"
)


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def add_header(text: str, comment_prefix: str) -> str:
    """Return ``text`` after a comment line that contains its digest."""
    return (
        f"{comment_prefix} Extracted by shortlist ({_compute_digest(text)}). "
        f"Once edited, it is never overwritten.\n{text}"
    )


def find_write_conflict(path: Path) -> str | None:
    """Return the reason why ``path`` must not be overwritten, or None if it may be."""
    if not path.exists():
        return None
    if not path.is_file():
        return "it is not a file"
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    header = _HEADER.match(text)
    if header is None:
        return "shortlist didn't write it"
    if header[1] != _compute_digest(text[header.end() :]):
        return "it was edited after shortlist wrote it"
    return None


def ensure_writable(path: Path, option: str = "-o") -> None:
    """Raise ShortlistError if ``path``, the value of ``option``, must not be overwritten."""
    if reason := find_write_conflict(path):
        raise ShortlistError(
            f"{path} is not overwritten, because {reason}: name another file with {option}"
        )


def write_output(path: Path, text: str) -> None:
    """Replace ``path`` with ``text`` atomically, unless it must not be overwritten."""
    ensure_writable(path)
    path.resolve().parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode())


def find_unused_path(path: Path) -> Path:
    """Return ``path``, or if it exists a numbered sibling that test frameworks still collect."""
    if not path.exists():
        return path
    stem, ending = re.split(r"(?=(?:_spec|_test|Test)?$)", path.stem, maxsplit=1)
    separator = "" if path.suffix == ".java" else "_"
    candidates = (path.with_stem(f"{stem}{separator}{number}{ending}") for number in count(2))
    return next(candidate for candidate in candidates if not candidate.exists())
