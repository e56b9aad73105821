"""The compiler flags that make a build recordable."""

import os
import shlex
import subprocess
from contextlib import suppress

MODES = ("gcov", "functions")

# Hooks in the standard library's templates add no information, and double the time of C++ tests.
_EXCLUDE_SYSTEM_HEADERS = "-finstrument-functions-exclude-file-list=/usr/include,/include/c++/"
# These record the headers, flags and macros of each compilation unit.
_METADATA_FLAGS = {"gcc": "-g3 -MD", "clang": "-g -grecord-command-line -MD"}
_INSTRUMENTATION_FLAGS = {
    ("gcov", "gcc"): "--coverage -O0",
    ("functions", "gcc"): f"-finstrument-functions {_EXCLUDE_SYSTEM_HEADERS}",
    # Clang's counters miss functions that are left by exit(), longjmp or an exception. Hooks don't.
    ("gcov", "clang"): "--coverage -O0 -finstrument-functions",
    ("functions", "clang"): "-finstrument-functions",
}


def get_compiler_flags(mode: str, compiler: str | None = None) -> str:
    """Return the compile and link flags for ``mode``, which is one of ``MODES``.

    ``compiler`` is a command. The default is the one that CMake and Make would use.
    """
    command = compiler or os.environ.get("CC") or os.environ.get("CXX") or "cc"
    vendor = "clang" if _is_clang(command) else "gcc"
    return f"{_INSTRUMENTATION_FLAGS[mode, vendor]} {_METADATA_FLAGS[vendor]}"


def _is_clang(command: str) -> bool:
    if "clang" in command or "gcc" in command:
        return "clang" in command
    with suppress(OSError, ValueError):
        result = subprocess.run([*shlex.split(command), "--version"], capture_output=True)
        return b"clang" in result.stdout
    return False
