"""Convert the files, directories and environment variables that a test used to keys."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from shortlist.languages.c.recording.build_files import is_compiler_output
from shortlist.languages.c.recording.paths import PathResolver
from shortlist.languages.c.recording.trace import PathEvent, Trace
from shortlist.model import keys
from shortlist.workspace.exclusions import is_excluded_path

_KEY_KINDS = {PathEvent.READ: keys.FILE, PathEvent.ACCESS: keys.STAT, PathEvent.LIST: keys.DIR}
_READING_EVENTS = frozenset({*_KEY_KINDS, PathEvent.STAT})
# These differ between terminals and CI jobs, or are set by the shell or by the recorder.
_VOLATILE_VARIABLE = re.compile(
    r"(TERM|COLORTERM|COLUMNS|LINES|PWD|OLDPWD|PATH|HOME|TMPDIR|TEMP|TEST_TMPDIR|RANDOM|SECONDS"
    r"|LINENO|PPID|IFS|SHLVL|BASH\w*|GCOV_\w+|LD_PRELOAD|ASAN_OPTIONS|SHORTLIST_\w+)$"
)
_SHELL_SHEBANG = re.compile(rb"#![^\n]*[/ ](ba|da|k|z)?sh\b")
_MAX_SHEBANG_BYTES = 128


def make_variable_keys(names: Iterable[str]) -> set[str]:
    """Return the ``env:`` keys for ``names``, except for volatile variables."""
    return {
        keys.ENV + name for name in names if "*" not in name and not _VOLATILE_VARIABLE.match(name)
    }


def find_shell_variable_keys(script: str) -> set[str]:
    """Return the ``env:`` keys for the variables that the shell code ``script`` expands.

    A shell copies its environment at start-up, so a trace does not show which variables it reads.
    """
    return make_variable_keys(re.findall(r"\$\{?([A-Z][A-Z0-9_]*)\b", script))


class _ResolvedPath(NamedTuple):
    """The project paths that are involved when a process uses one absolute path."""

    aliases: list[str]
    read_aliases: list[str]  # The aliases, and the target if the path is a symlink.
    symlinks: list[str]


class InputClassifier:
    """Separates the inputs of tests from their outputs, and caches what it learns of each path."""

    def __init__(self, paths: PathResolver, trace_root: str) -> None:
        """Events under the directory ``trace_root`` are caused by the recorder, and are ignored."""
        self._paths = paths
        self._trace_root = trace_root
        self._resolve_path = cache(self._resolve_uncached_path)
        self._get_stat_key = cache(self._choose_stat_key)
        self._get_script_keys = cache(self._read_script_keys)

    def classify_paths(self, trace: Trace) -> tuple[set[str], set[str]]:
        """Return the keys of the inputs in ``trace``, and the project paths that were written.

        A file that the test wrote before it read it is not an input.
        """
        input_keys: set[str] = set()
        written_paths: set[str] = set()
        appended_paths: set[str] = set()
        stat_paths: set[str] = set()
        created_symlinks: set[str] = set()
        followed_symlinks: set[str] = set()
        created_directories: tuple[str, ...] = ()
        for kind, path in self._iter_project_events(trace, followed_symlinks):
            if kind == PathEvent.WRITE:
                written_paths.add(path)
            elif kind == PathEvent.MAKE_DIRECTORY:
                written_paths.add(path)
                created_directories += (path + "/",)
            elif kind == PathEvent.APPEND:
                appended_paths.add(path)
            elif kind == PathEvent.MAKE_SYMLINK:
                created_symlinks.add(path)
            elif kind == PathEvent.WALK:
                input_keys.add(keys.TREE)
            elif path in written_paths or path.startswith(created_directories):
                continue
            elif kind == PathEvent.STAT:
                stat_paths.add(path)
            elif kind in _KEY_KINDS:
                input_keys.add(_KEY_KINDS[kind] + path)
                if kind == PathEvent.READ:
                    input_keys |= self._get_script_keys(path)
            elif kind == PathEvent.EXECUTE and trace.has_untraced_process:
                input_keys.add(keys.FILE + path)

        output_paths = written_paths | appended_paths
        input_keys.update(map(self._get_stat_key, stat_paths - output_paths))
        read_paths = [keys.split_key(key)[1] for key in input_keys if key.startswith(keys.FILE)]
        input_keys -= {
            keys.STAT + path for path in (".", *output_paths, *created_symlinks, *read_paths)
        }
        # Only the digest of a ``stat:`` key includes a symlink's target, so these keys all stay.
        input_keys.update(
            keys.STAT + path
            for path in followed_symlinks - written_paths - created_symlinks
            if not path.startswith(created_directories)
        )
        return input_keys, written_paths

    def _iter_project_events(
        self, trace: Trace, followed_symlinks: set[str]
    ) -> Iterator[tuple[str, str]]:
        """Yield the path events of ``trace`` by project path, and fill ``followed_symlinks``."""
        for kind, absolute_path in trace.path_events:
            if absolute_path.startswith(self._trace_root) or not absolute_path.startswith("/"):
                continue
            resolved = self._resolve_path(absolute_path)
            followed_symlinks.update(resolved.symlinks)
            for path in resolved.read_aliases if kind in _READING_EVENTS else resolved.aliases:
                yield kind, path

    def _resolve_uncached_path(self, absolute_path: str) -> _ResolvedPath:
        aliases = self._paths.list_aliases(absolute_path)
        symlinks = self._paths.find_symlinks(absolute_path)
        # The target is an input even if the test itself has replaced the symlink.
        target = self._paths.find_symlink_target(absolute_path) if symlinks else None
        read_aliases = [*aliases, target] if target else aliases
        return _ResolvedPath(*map(_remove_excluded_paths, (aliases, read_aliases, symlinks)))

    def _choose_stat_key(self, path: str) -> str:
        """Return the key for a file whose size and times were read.

        They may represent its content, as when Python validates cached bytecode.
        """
        absolute_path = self._paths.to_absolute_path(path)
        if os.path.isfile(absolute_path) and not is_compiler_output(absolute_path):
            return keys.FILE + path
        return keys.STAT + path

    def _read_script_keys(self, path: str) -> set[str]:
        """Return the keys of the variables that ``path`` expands, if it is a shell script."""
        absolute_path = self._paths.to_absolute_path(path)
        if os.path.isfile(absolute_path) and os.access(absolute_path, os.R_OK):
            with open(absolute_path, "rb") as file:
                start = file.read(_MAX_SHEBANG_BYTES)
                if path.endswith((".sh", ".bash")) or _SHELL_SHEBANG.match(start):
                    return find_shell_variable_keys(os.fsdecode(start + file.read()))
        return set()


def _remove_excluded_paths(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if not is_excluded_path(path)]
