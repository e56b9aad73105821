"""The files that define how a project is built, and the other files that its build reads."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from shortlist.languages.c import naming
from shortlist.languages.c.recording.paths import PathResolver

_BUILD_FILE = re.compile(
    r"(^|/)(CMakeLists\.txt|CMake(User)?Presets\.json|(GNU)?[Mm]akefile(\.\w+)?"
    r"|Kbuild|Kconfig|\.config|configure(\.ac)?"
    r"|meson\.(build|options)|meson_options\.txt|SCons(truct|cript)"
    r"|(BUILD|WORKSPACE|MODULE)(\.bazel)?|\.bazelrc"
    r"|conanfile\.\w+|vcpkg\.json|premake\d\.lua|xmake\.lua"
    r"|[^/]+\.(cmake|cmake\.in|mk|mak|ninja|m4|bzl|gni?|pro|pri|ld|lds"
    r"|[chs]\.in|[ch]pp\.in|[sS]|asm|[yl]|yy|ll))$"
)
_RULE_FILE = re.compile(r"(^|/)((GNU)?[Mm]akefile(\.cmake)?|[^/]+\.(mk|mak|ninja)|build\.make)$")
_PATH_TOKEN = re.compile(r'"[^"\n]*"|(?:[\\$][ :]|[^\s:|;=()"])+')
_RULE = re.compile(r"(?:build )?(?P<targets>(?:[\\$]:|[^:=])+):(?!=)(?P<prerequisites>.*)")
_CMAKE_USER_SETTING = re.compile(r"(?m)^([^#/\n][^:=\n]*):(?!INTERNAL|STATIC)\w+=(.*)$")


def is_build_file(path: str) -> bool:
    """Return True if the name of ``path`` is one that a build system reads."""
    return _BUILD_FILE.search(path) is not None


def filter_native_files(paths: Collection[str]) -> list[str]:
    """Return the sources and build files in ``paths``, except those in a build directory.

    ``paths`` contains a build directory's files if git does not ignore them.
    """
    configured_directories = {
        posixpath.dirname(path) + "/"
        for path in paths
        if path.endswith(("/CMakeCache.txt", "/.ninja_log"))
    }
    build_directories = tuple(
        directory
        for directory in configured_directories
        if directory + "CMakeLists.txt" not in paths
    )
    return [
        path
        for path in paths
        if (naming.is_native(path) or is_build_file(path))
        and not path.startswith(build_directories)
        and "CMakeFiles/" not in path
    ]


def read_cmake_settings(paths: PathResolver) -> str:
    """Return the user's settings in the CMake cache, with the project root replaced by a dot."""
    try:
        text = read_build_file(os.path.join(paths.build_directory, "CMakeCache.txt"))
    except OSError:
        return ""
    settings = map("=".join, _CMAKE_USER_SETTING.findall(text))
    return "\n".join(sorted(settings)).replace(paths.root, ".")


def read_build_file(path: str) -> str:
    """Return the text of the file at ``path``. Bytes that are not UTF-8 are preserved."""
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        return file.read()


def is_compiler_output(path: str) -> bool:
    """Return True if ``path`` is an ELF file, an archive, a dependency file or a notes file."""
    try:
        with open(path, "rb") as file:
            has_binary_magic = file.read(8).startswith((b"\x7fELF", b"!<arch>"))
    except OSError:
        return False
    return has_binary_magic or path.endswith((".d", ".gcno"))


class BuildRules:
    """Finds, in Make and Ninja rules, the inputs that are not C: templates, tables, generators."""

    def __init__(
        self, paths: PathResolver, project_files: Collection[str], build_outputs: Iterable[str]
    ) -> None:
        """Parse the rule files among ``project_files`` and the absolute paths ``build_outputs``."""
        self._paths = paths
        self._project_files = set(project_files)
        self._prerequisites: dict[str, set[str]] = defaultdict(set)
        self._mentioned_paths: set[str] = set()
        all_files = (*map(paths.to_absolute_path, project_files), *build_outputs)
        for rule_file in set(filter(_RULE_FILE.search, all_files)):
            if os.path.isfile(rule_file):
                self._parse_rule_file(rule_file)

    def find_mentioned_inputs(self) -> set[str]:
        """Return the project files, other than C and C++, that a hand-written rule file mentions.

        Every mention counts, because variables and patterns can hide a rule.
        """
        return self._filter_inputs(
            path for path in self._mentioned_paths if not naming.is_native(path)
        )

    def find_generator_inputs(self, sources: Iterable[str]) -> set[str]:
        """Return the project files from which any of ``sources`` is generated, transitively."""
        visited = set()
        pending = [path for source in sources for path in self._prerequisites.get(source, ())]
        while pending:
            path = pending.pop()
            if path not in visited:
                visited.add(path)
                pending += self._prerequisites.get(path, ())
        return self._filter_inputs(visited)

    def _filter_inputs(self, paths: Iterable[str]) -> set[str]:
        return {
            path
            for path in self._project_files.intersection(paths)
            if not is_compiler_output(self._paths.to_absolute_path(path))
        }

    def _parse_rule_file(self, path: str) -> None:
        directory = self._paths.build_directory if "/CMakeFiles/" in path else os.path.dirname(path)
        text = re.sub(r"[\\$]\n\s*", " ", read_build_file(path))
        is_generated = path.endswith((".ninja", ".make")) or text.startswith("# CMAKE generated")
        # Of the generated text, only the inputs of the configuration step count as mentions.
        counts_all_mentions = not is_generated or path.endswith(".cmake")
        for line in text.splitlines():
            if line.startswith(("\t", "#")):
                continue
            if rule := _RULE.match(line):
                without_order_only = rule["prerequisites"].partition("||")[0]
                prerequisites = set(self._parse_paths(without_order_only, directory))
                for target in self._parse_paths(rule["targets"], directory):
                    self._prerequisites[target] |= prerequisites
            if counts_all_mentions or "RERUN_CMAKE" in line or "REGENERATE_BUILD" in line:
                self._mentioned_paths.update(self._parse_paths(line, directory))

    def _parse_paths(self, text: str, directory: str) -> Iterator[str]:
        for token in _PATH_TOKEN.findall(text):
            name = re.sub(r"[\\$]([ :])", r"\1", token.strip('"'))
            yield self._paths.to_project_path(os.path.normpath(os.path.join(directory, name)))
