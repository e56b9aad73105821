"""Convert the paths that compilers and processes use to project paths.

A *project path* is relative to the project root, or absolute if the file lies outside the root.
"""

import os
import re
from collections import defaultdict

# The sources of the system and of the compiler, which a project does not edit.
_SYSTEM_SOURCE = re.compile(
    r"^/usr/(include|lib|lib64|src/g|share)|/lib/(gcc|clang)/|/sysroot/|/include/c\+\+/"
)


class PathResolver:
    """Resolves paths for one project and one build directory, and caches the results."""

    def __init__(self, root: str, build_directory: str) -> None:
        self.root = os.path.realpath(root)
        self.build_directory = os.path.realpath(os.path.join(self.root, build_directory))
        # By source file: the symlinks through which ``resolve_source`` has reached it.
        self.source_symlinks: dict[str, set[str]] = defaultdict(set)
        self._root_prefix = os.path.join(self.root, "")
        self._project_prefixes = (self._root_prefix, os.path.join(self.build_directory, ""))
        self._sources: dict[tuple[str, str], str | None] = {}
        self._real_directories: dict[str, str] = {}
        self._symlink_targets: dict[str, str | None] = {}

    def is_in_project(self, absolute_path: str) -> bool:
        """Return True if ``absolute_path`` is under the root or the build directory."""
        return (absolute_path + "/").startswith(self._project_prefixes)

    def to_project_path(self, absolute_path: str) -> str:
        """Return the project path of ``absolute_path``, which must be normalized."""
        return "." if absolute_path == self.root else absolute_path.removeprefix(self._root_prefix)

    def to_absolute_path(self, project_path: str) -> str:
        """Return the absolute path of ``project_path``."""
        return os.path.join(self.root, project_path)

    def resolve_source(self, name: str, compile_directory: str) -> str | None:
        """Return the project path of the file ``name``, as seen from ``compile_directory``.

        Return None for a system file, or a pseudo-file such as ``<built-in>``.
        """
        cache_key = name, "" if name.startswith("/") else compile_directory
        if cache_key not in self._sources:
            self._sources[cache_key] = self._resolve_uncached_source(name, compile_directory)
        return self._sources[cache_key]

    def list_aliases(self, absolute_path: str) -> list[str]:
        """Return ``absolute_path`` as written and with its directory resolved, as project paths.

        An alias that lies outside the project is omitted.
        """
        aliases = {self._resolve_parent(absolute_path)}
        if "/.." not in absolute_path:
            aliases.add(os.path.normpath(absolute_path))
        return [self.to_project_path(alias) for alias in aliases if self.is_in_project(alias)]

    def find_symlinks(self, absolute_path: str) -> set[str]:
        """Return the project's symlinks that are followed to resolve ``absolute_path``."""
        symlinks = set()
        visited = set()
        pending = [absolute_path]
        while pending:
            path = pending.pop()
            if path in visited:
                continue
            visited.add(path)
            pending.append(os.path.dirname(path))
            candidate = self._resolve_parent(path)
            if target := self._read_symlink(candidate):
                symlinks.add(self.to_project_path(candidate))
                pending.append(os.path.join(os.path.dirname(candidate), target))
        return symlinks

    def find_symlink_target(self, absolute_path: str) -> str | None:
        """Return the final target of the symlink ``absolute_path``, if both are in the project."""
        if not self._read_symlink(self._resolve_parent(absolute_path)):
            return None
        target = os.path.realpath(absolute_path)
        return self.to_project_path(target) if self.is_in_project(target) else None

    def _resolve_uncached_source(self, name: str, compile_directory: str) -> str | None:
        path = os.path.join(self.root, compile_directory, name)
        normalized_path = os.path.normpath(path)
        if name.startswith("<"):
            return None
        if _SYSTEM_SOURCE.search(normalized_path) and not self.is_in_project(normalized_path):
            return None
        real_path = os.path.realpath(path)
        source = self.to_project_path(real_path)
        if real_path != normalized_path:
            self.source_symlinks[source] |= self.find_symlinks(path)
        return source

    def _resolve_parent(self, absolute_path: str) -> str:
        """Return ``absolute_path`` with every symlink resolved, except in its last component."""
        directory, name = os.path.split(absolute_path)
        if name in ("", ".", ".."):
            directory, name = absolute_path, ""
        if directory not in self._real_directories:
            self._real_directories[directory] = os.path.realpath(directory)
        return os.path.normpath(os.path.join(self._real_directories[directory], name))

    def _read_symlink(self, absolute_path: str) -> str | None:
        # Symlinks outside the project are skipped: /dev/stdin and /proc/self differ by process.
        if absolute_path not in self._symlink_targets:
            is_ours = self.is_in_project(absolute_path)
            self._symlink_targets[absolute_path] = read_symlink(absolute_path) if is_ours else None
        return self._symlink_targets[absolute_path]


def read_symlink(path: str) -> str | None:
    """Return the target of the symlink at ``path``, or None if it is not a symlink."""
    try:
        return os.readlink(path)
    except OSError:
        return None


def get_mtime_ns(path: str, follow_symlinks: bool = True) -> int:
    """Return the modification time of ``path``, or -1 if it is missing."""
    try:
        return os.stat(path, follow_symlinks=follow_symlinks).st_mtime_ns
    except OSError:
        return -1
