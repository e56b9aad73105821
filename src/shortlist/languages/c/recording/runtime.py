"""Compile the preloaded runtime library, once for each version of its source."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from shortlist.model import keys
from shortlist.model.errors import ShortlistError

SOURCE_PATH = Path(__file__).with_name("runtime.c")
COMPILER_FLAGS = (
    "-shared",
    "-fPIC",
    "-O2",
    "-w",
    "-U_FORTIFY_SOURCE",  # Otherwise libc's headers rename the hooked functions.
    "-fno-delete-null-pointer-checks",  # libc's headers declare their arguments as non-null.
    "-fno-builtin",
)
_LD_PRELOAD_SEPARATOR = re.compile(r"[\s:]")


def ensure_runtime_library(fallback_directory: str) -> str:
    """Return the path of the library, and compile it if it is missing.

    It is stored in the user's cache directory, or else in ``fallback_directory``.
    """
    system_name = os.uname().sysname
    if system_name != "Linux":
        raise ShortlistError(
            f"C and C++ programs are recorded only on Linux, not on {system_name}; "
            "name a coverage report with `report`"
        )
    file_name = _make_library_name()
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache_directory = Path(cache_home, "shortlist")
    for directory in (cache_directory, Path(fallback_directory)):
        if not directory.is_absolute() or _LD_PRELOAD_SEPARATOR.search(str(directory)):
            continue
        library_path = directory / file_name
        try:
            if not library_path.exists():
                directory.mkdir(parents=True, exist_ok=True)
                _compile_library(library_path)
        except OSError:
            continue
        return str(library_path)
    raise ShortlistError(
        f"cannot write the runtime library in {cache_directory}; "
        "set XDG_CACHE_HOME to a writable absolute path without spaces or colons"
    )


def _make_library_name() -> str:
    """Return a file name that is unique to the source, the flags, the architecture and libc."""
    is_glibc = "CS_GNU_LIBC_VERSION" in os.confstr_names
    libc_version = os.confstr("CS_GNU_LIBC_VERSION") if is_glibc else ""
    configuration = f"{os.uname().machine} {libc_version} {COMPILER_FLAGS}"
    return f"runtime-{keys.hash_bytes(SOURCE_PATH.read_bytes() + configuration.encode())}.so"


def _compile_library(library_path: Path) -> None:
    compiler_names = ["cc", "gcc", "clang", *shlex.split(os.environ.get("CC", ""))[:1]]
    compiler = next(filter(None, map(shutil.which, compiler_names)), None)
    if compiler is None:
        raise ShortlistError(
            f"the runtime library needs a C compiler, but none of {', '.join(compiler_names)} "
            "is on PATH; install gcc or clang"
        )
    with tempfile.TemporaryDirectory(dir=library_path.parent) as directory:
        output_path = os.path.join(directory, library_path.name)
        result = subprocess.run(
            [compiler, *COMPILER_FLAGS, SOURCE_PATH, "-o", output_path, "-ldl", "-lpthread"],
            capture_output=True,
        )
        if result.returncode:
            first_error = result.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise ShortlistError(
                f"{compiler} cannot compile the runtime library ({first_error}); "
                "install the libc headers"
            )
        os.replace(output_path, library_path)
