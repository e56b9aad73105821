"""The names by which records describe a build. The recorder writes them, and the rules read them.

A *translation unit* is one compiled source file with the headers that it includes. It is a scope,
and a test depends on the units in which it ran code. A *program* is an executable or a shared
library. It is also a scope, on which every test that loads it depends, and a ``site`` row of the
same name lists its units.

Stores contain the prefixes, keys and tags below, so only a migration may change their values.
"""

from posixpath import splitext

from shortlist.model import keys

C_SOURCE_SUFFIXES = (".c",)
_CPP_SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".cppm", ".ixx")
_CPP_HEADER_SUFFIXES = (".hh", ".hpp", ".hxx", ".h++", ".ipp", ".tpp", ".tcc", ".txx")
_COMMON_HEADER_SUFFIXES = (".h", ".inc", ".inl", ".def")
SOURCE_SUFFIXES = C_SOURCE_SUFFIXES + _CPP_SOURCE_SUFFIXES
SUFFIXES = SOURCE_SUFFIXES + _CPP_HEADER_SUFFIXES + _COMMON_HEADER_SUFFIXES

# The prefixes of row names.
PROGRAM_PREFIX = "program "
UNIT_PREFIX = "unit "
# A ``site`` row with the first line of each function that one function called.
CALLS_PREFIX = "calls from "
# A ``site`` row with the lines that initialize a translation unit's global objects.
STARTUP_PREFIX = "start of "

# The prefixes of the subjects of ``value:`` keys.
BUILD_INPUT_PREFIX = "the build of "  # Followed by a program's path.
CMAKE_SETTINGS_PREFIX = "the CMake settings in "  # Followed by the build directory.
TEST_DEFINITION_PREFIX = "the definition of "  # Followed by the id of a CTest test.

# The list of source and build files. A new one may become part of the build.
FILE_LIST_KEY = keys.NAMES + "native"

# The record comes from a build that shortlist inspected, and not from a report.
NATIVE_BUILD_TAG = keys.TAG + "native"
# A function of this translation unit can run without being recorded.
INEXACT_UNIT_TAG = keys.TAG + "whole unit"
CPP_UNIT_TAG = keys.TAG + "C++ unit"
# The test loads one of the project's libraries into an external program, such as Python.
EXTERNAL_HOST_TAG = keys.TAG + "hosted"
# The test runs one GoogleTest case, whatever other cases its program contains.
SINGLE_CASE_TAG = keys.TAG + "one case"


def get_suffix(path: str) -> str:
    """Return the suffix of ``path`` in lower case. ".C" is C++, so it becomes ".cpp"."""
    extension = splitext(path)[1]
    return ".cpp" if extension == ".C" else extension.lower()


def is_native(path: str) -> bool:
    """Return True if ``path`` has the suffix of a C or C++ source file or header."""
    return get_suffix(path) in SUFFIXES
