"""Find the headers that each source includes, from dependency files or else from its text."""

import os
import posixpath
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from shortlist.languages.c import naming
from shortlist.languages.c.recording.build_files import read_build_file
from shortlist.languages.c.recording.paths import PathResolver
from shortlist.workspace.exclusions import is_excluded_path

DEPENDENCY_FILE_SUFFIXES = (".d", ".Po", ".Plo", ".dep")
# The groups are a literal file name, and the first character of a macro that expands to one.
_INCLUDE_DIRECTIVE = re.compile(
    rb'(?m)^[ \t]*#[ \t]*(?:include(?:_next)?|embed)[ \t]*(?:["<]([^">\n]+)|(\w))'
)


class Compilation(NamedTuple):
    target: str  # An absolute path, usually of an object file.
    files: frozenset[str]  # The source and its headers, except system headers.


class _DependencyRule(NamedTuple):
    compile_directory: str
    target: str
    prerequisites: list[str]  # The source comes first.


class IncludeIndex:
    """The include relation of one project and its build directory, computed on demand."""

    def __init__(self, paths: PathResolver, list_project_files: Callable[[], list[str]]) -> None:
        self._paths = paths
        self._list_project_files = list_project_files
        self._direct_includes: dict[str, set[str]] = {}

    def get_compilations(self, source: str) -> list[Compilation]:
        """Return each compilation of ``source`` for which the build wrote a dependency file."""
        return self._compilations_by_source.get(source, [])

    def scan_includes(self, source: str) -> set[str]:
        """Return ``source`` and all that it may include, under any conditions and search path."""
        visited, pending = {source}, [source]
        while pending:
            new_paths = self._scan_direct_includes(pending.pop()) - visited
            visited |= new_paths
            pending += new_paths
        return visited

    @cached_property
    def unreferenced_headers(self) -> set[str]:
        """The headers that no directive names, and their includes. ``-include`` may add them."""
        referenced = {
            header for path in self._native_files for header in self._scan_direct_includes(path)
        }
        return {
            path for header in self._headers - referenced for path in self.scan_includes(header)
        }

    @cached_property
    def build_outputs(self) -> list[str]:
        """The absolute paths of the files in the build directory."""
        paths = []
        for directory, subdirectories, names in os.walk(self._paths.build_directory):
            if "pyvenv.cfg" in names:
                subdirectories.clear()
            subdirectories[:] = [
                name
                for name in subdirectories
                if not is_excluded_path(name) and name != "node_modules"
            ]
            paths += [f"{directory}/{name}" for name in names]
        return paths

    @cached_property
    def paths_by_base_name(self) -> dict[str, set[str]]:
        """The files of the project and of its build directory."""
        paths = defaultdict(set)
        build_outputs = map(self._paths.to_project_path, self.build_outputs)
        for path in (*self._list_project_files(), *build_outputs):
            if "/CompilerId" not in path:  # CMake's compiler probes.
                paths[posixpath.basename(path)].add(path)
        return dict(paths)

    @cached_property
    def _native_files(self) -> set[str]:
        return {
            path
            for name, paths in self.paths_by_base_name.items()
            if naming.is_native(name)
            for path in paths
        }

    @cached_property
    def _headers(self) -> set[str]:
        return {
            path
            for path in self._native_files
            if naming.get_suffix(path) not in naming.SOURCE_SUFFIXES
        }

    def _scan_direct_includes(self, path: str) -> set[str]:
        if path not in self._direct_includes:
            included = self._direct_includes[path] = set()
            with suppress(OSError), open(self._paths.to_absolute_path(path), "rb") as file:
                for name, macro in _INCLUDE_DIRECTIVE.findall(file.read()):
                    if macro:
                        included |= self._headers
                    else:
                        included |= self._find_candidates(os.fsdecode(name), path)
        return self._direct_includes[path]

    def _find_candidates(self, name: str, including_path: str) -> set[str]:
        """Return the files to which ``#include name`` in ``including_path`` may refer."""
        path_suffix = "/" + re.sub(r"^(\.\.?/)+", "", posixpath.normpath(name))
        candidates = {
            path
            for path in self.paths_by_base_name.get(posixpath.basename(name), ())
            if ("/" + path).endswith(path_suffix)
        }
        sibling = self._paths.resolve_source(name, posixpath.dirname(including_path))
        if sibling and os.path.isfile(self._paths.to_absolute_path(sibling)):
            candidates.add(sibling)
        return candidates

    @cached_property
    def _compilations_by_source(self) -> dict[str, list[Compilation]]:
        compilations = defaultdict(list)
        for directory, target, prerequisites in self._iter_dependency_rules():
            files = [self._paths.resolve_source(name, directory) for name in prerequisites]
            if files and files[0]:
                target_path = os.path.join(directory, target)
                compilation = Compilation(target_path, frozenset(filter(None, files)))
                compilations[files[0]].append(compilation)
        return dict(compilations)

    def _iter_dependency_rules(self) -> Iterator[_DependencyRule]:
        for path in self.build_outputs:
            if path.endswith("/.ninja_deps"):
                yield from _query_ninja_rules(os.path.dirname(path))
            elif path.endswith(DEPENDENCY_FILE_SUFFIXES) and (rule := _read_make_rule(path)):
                yield rule


def _query_ninja_rules(directory: str) -> Iterator[_DependencyRule]:
    """Yield the rules in Ninja's log in ``directory``. Ninja deletes the dependency files."""
    with suppress(OSError):
        result = subprocess.run(["ninja", "-C", directory, "-t", "deps"], capture_output=True)
        for entry in os.fsdecode(result.stdout).split("\n\n"):
            heading, *prerequisites = entry.split("\n    ")
            yield _DependencyRule(directory, heading.rpartition(": #deps")[0], prerequisites)


def _read_make_rule(path: str) -> _DependencyRule | None:
    """Return the first rule of the dependency file at ``path``, or None if it has none."""
    try:
        first_line = read_build_file(path).replace("\\\n", " ").partition("\n")[0]
    except OSError:
        return None
    tokens = [
        re.sub(r"\\([ #])|\$(\$)", r"\1\2", token)
        for token in re.findall(r"(?:\\ |\S)+", first_line)
    ]
    if len(tokens) < 2 or not tokens[0].endswith(":"):
        return None
    target, prerequisites = tokens[0][:-1], tokens[1:]
    # The file does not name the compile directory. Use the nearest ancestor where its paths exist.
    directory = os.path.dirname(path)
    required_names = (target, prerequisites[0])
    while not all(os.path.exists(os.path.join(directory, name)) for name in required_names):
        if directory == "/":
            return None
        directory = os.path.dirname(directory)
    return _DependencyRule(directory, target, prerequisites)
