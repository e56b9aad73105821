"""Replace files atomically."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replace_atomically(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces ``path`` if the block ends without an exception.

    An existing file keeps its permissions, and a symbolic link keeps its target. A device or a
    pipe, such as /dev/stdout, is written directly.
    """
    previous_mode = os.stat(path).st_mode if os.path.exists(path) else None
    is_descriptor = os.fspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    if is_descriptor or (previous_mode is not None and not stat.S_ISREG(previous_mode)):
        with open(path, "ab") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".shortlist-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if previous_mode is not None:
                os.chmod(temporary, stat.S_IMODE(previous_mode))
            yield file
        os.replace(temporary, target)
    except OSError as error:
        if error.filename == str(temporary):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: str | Path, content: bytes) -> None:
    """Replace the file at ``path`` with ``content``, or leave it unchanged on an error."""
    with replace_atomically(path) as file:
        file.write(content)
