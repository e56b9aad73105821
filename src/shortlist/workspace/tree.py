"""The checkout as it is now."""

import copy
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase, translate
from functools import cached_property
from pathlib import PurePosixPath
from typing import Protocol, Self, cast

from shortlist.config.languages import import_languages
from shortlist.config.project import Project
from shortlist.model import keys
from shortlist.model.tree import DigestProvider
from shortlist.system.git import GitError, list_git_files, run_git, split_null_terminated
from shortlist.system.unpatched_os import LINK_ARROW, read_link
from shortlist.workspace.cache import CheckoutCache
from shortlist.workspace.exclusions import is_excluded_path

# A file that changed this recently may change again without a change to its timestamps.
TIMESTAMP_RESOLUTION_NANOSECONDS = 2_000_000_000
DIRECTORY_DIGEST = "folder"
FILE_DIGESTS_CACHE_NAME = "file-digests"
_STATELESS_KINDS = (keys.SCOPE, keys.TAG)
_NEUTRAL_KINDS = (keys.CODE, keys.FILE, keys.STAT, keys.DIR, keys.ENV, keys.TREE)

# These identify a shell, a terminal, a CI job or a test process, and so differ from run to run.
# They count only for a test that asks for them by name.
RUN_IDENTITY_VARIABLES = (
    *("_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME", "INVOCATION_ID", "JOURNAL_STREAM", "SSH_*"),
    *("TMUX*", "*_SESSION_ID", "WINDOWID", "GPG_TTY", "VSCODE_*", "SHORTLIST_*", "COV_CORE_*"),
    *("PYTEST_CURRENT_TEST", "PYTEST_VERSION", "PYTEST_XDIST_*", "GITHUB_*", "RUNNER_*"),
    *("ACTIONS_*", "CI_*", "GITLAB_*", "BUILDKITE_*", "CIRCLE_*", "BUILD_ID", "BUILD_NUMBER"),
)


class DigestSource(Protocol):
    """The part of ``LanguageSupport`` that a tree uses."""

    @property
    def input_kinds(self) -> Mapping[str, object]:
        """By the prefixes of the keys whose digests the language computes."""

    def create_digest_provider(self, tree: WorkingTree) -> DigestProvider: ...


class WorkingTree:
    """Computes each digest once, so that all answers describe one moment."""

    def __init__(
        self,
        project: Project,
        environ: Mapping[str, str] | None = None,
        is_read_only: bool = False,
    ) -> None:
        self.project = project
        self.root = str(project.root)
        self.environ = dict(os.environ if environ is None else environ)
        self.cache = CheckoutCache(project, is_read_only)
        self.values: dict[str, str] = {}  # The suite's inputs, by the subject of a ``value:`` key.
        self.build_directory = "."
        self._digests: dict[str, str] = {}
        self._providers: dict[DigestSource, DigestProvider] = {}
        ignored_patterns = map(translate, _add_content_globs(project.ignore))
        self._ignored_path = re.compile("|".join(ignored_patterns) or "(?!)")
        self._has_new_file_digests = False

    def get_digest(self, key: str) -> str | None:
        """Return the digest of ``key``, or None if it is ignored or the suite has not set it."""
        if key not in self._digests:
            if key.startswith(keys.VALUE):  # Never cached: a test may link a program again.
                return self._compute_value_digest(key)
            if self.is_ignored(key):
                return None
            self._digests[key] = self.compute_digest(key)
        return self._digests[key]

    def get_cached_digest(self, key: str) -> str | None:
        """Return the digest of ``key`` if ``get_digest`` has computed it, and otherwise None."""
        return self._digests.get(key)

    def copy_without_digests(self, hidden_paths: Collection[str] = ()) -> Self:
        """Return a tree that reads every input again, and does not list ``hidden_paths``."""
        tree = copy.copy(self)
        tree._digests, tree._providers = {}, {}
        tree._file_digests = self._file_digests
        vars(tree).pop("_all_files", None)
        if hidden_paths:
            patterns = (re.escape(path) + "(/|$)" for path in hidden_paths)
            tree._ignored_path = re.compile("|".join([self._ignored_path.pattern, *patterns]))
        return tree

    def compute_digest(self, key: str) -> str:
        """Return the digest of ``key`` from the current state of its input."""
        kind, subject = keys.split_key(key)
        match kind:
            case keys.CODE | keys.FILE:
                return self.hash_path(subject)
            case keys.STAT:
                return self.describe_path(subject)
            case keys.DIR:
                names = self.list_directory(subject)
                return keys.ABSENT if names is None else hash_strings(names)
            case keys.ENV:
                assignments = [
                    f"{name}={value.replace(self.root, '.')}"
                    for name, value in self.find_variables(subject).items()
                ]
                return hash_strings(assignments) if assignments else keys.ABSENT
            case keys.TREE:
                paths = self.list_files(subject)
                return hash_strings(path + self.hash_path(path) for path in paths)
        provider = self.find_digest_provider(key)
        return provider.compute_digest(key) if provider else ""

    def find_digest_provider(self, key: str) -> DigestProvider | None:
        """Return the provider of the language to which ``key`` belongs, if any."""
        if not key.startswith(_STATELESS_KINDS + _NEUTRAL_KINDS):
            for language in import_languages():
                if key.startswith(tuple(language.input_kinds)):
                    return self.get_digest_provider(language)
        return None

    def get_digest_provider(self, language: DigestSource) -> DigestProvider:
        """Return the one provider that ``language`` has for this tree."""
        if language not in self._providers:
            self._providers[language] = language.create_digest_provider(self)
        return self._providers[language]

    def find_variables(self, pattern: str) -> dict[str, str]:
        """Return the environment variables that the subject of an ``env:`` key names."""
        if keys.ENV + pattern == keys.ENVIRONMENT_WALK:
            ignored = (*RUN_IDENTITY_VARIABLES, *self.project.ignore_env)
            names = (n for n in self.environ if not any(fnmatchcase(n, glob) for glob in ignored))
            return {name: self.environ[name] for name in sorted(names)}
        if "*" in pattern:
            return {n: self.environ[n] for n in sorted(self.environ) if fnmatchcase(n, pattern)}
        return {pattern: self.environ[pattern]} if pattern in self.environ else {}

    def read_file(self, path: str) -> bytes | None:
        """Return the content of the file at ``path``, or None if it cannot be read."""
        try:
            with open(os.path.join(self.root, path), "rb") as file:
                return file.read()
        except OSError:
            return None

    def memoize[T](self, name: str, compute: Callable[[], T]) -> T:
        """Return ``compute()``, cached between runs under ``name``."""
        value = self.cache.read_value(name)
        if value is None:
            value = compute()
            self.cache.write_value(name, value)
        return cast(T, value)

    def is_ignored(self, key: str) -> bool:
        """Return True if the settings ``ignore`` or ``ignore-env`` cover ``key``."""
        kind, subject = keys.split_key(key)
        if kind == keys.ENV:
            return any(fnmatchcase(subject, glob) for glob in self.project.ignore_env)
        return kind in (keys.FILE, keys.STAT, keys.DIR) and bool(self._ignored_path.match(subject))

    def list_files(self, glob: str = "") -> list[str]:
        """Return the files that match ``glob``; by default, all that nothing ignores."""
        if not glob:
            return [
                path
                for path in self._all_files
                if not is_excluded_path(path) and not self._ignored_path.match(path)
            ]
        paths = {
            os.path.relpath(path, self.root).replace(os.sep, "/")
            for pattern in _expand_glob(glob)
            for path in self.project.root.glob(pattern)
            if path.is_file()
        }
        return sorted(path for path in paths if not is_excluded_path(path))

    def filter_listable_paths(self, paths: Collection[str], glob: str = "") -> list[str]:
        """Return those of the missing ``paths`` that ``list_files(glob)`` could have returned."""
        if glob:
            patterns = _expand_glob(glob)
            return [path for path in paths if any(map(PurePosixPath(path).full_match, patterns))]
        candidates = {path for path in paths if not self._ignored_path.match(path)}
        if candidates:
            with suppress(GitError):
                output = run_git(
                    self.project.root,
                    *("check-ignore", "-z", "--stdin"),
                    stdin=b"".join(os.fsencode(path) + b"\0" for path in candidates),
                    allowed_statuses=(0, 1),
                )
                candidates.difference_update(split_null_terminated(output))
        return sorted(candidates)

    def list_directory(self, directory: str) -> list[str] | None:
        """Return the entries of ``directory``, or None. Subdirectories end in a slash."""
        try:
            with os.scandir(os.path.join(self.root, directory)) as entries:
                names = [
                    f"{entry.name}/" if entry.is_dir() else entry.name
                    for entry in entries
                    if not is_excluded_path(entry.name)
                ]
        except OSError, ValueError:
            return None
        prefix = "" if directory == "." else directory + "/"
        return sorted(name for name in names if not self._ignored_path.match(prefix + name))

    def describe_path(self, path: str) -> str:
        """Return the digest of the ``stat:`` key for ``path``: its type, and a link's target."""
        path_type = self._get_path_type(path)
        if target := self._get_link_target(path):
            return path_type + LINK_ARROW + hash_strings([target.replace(self.root, ".")])
        return path_type

    def _get_link_target(self, path: str) -> str:
        return read_link(os.path.join(self.root, path))

    def _get_path_type(self, path: str) -> str:
        absolute_path = os.path.join(self.root, path)
        if os.path.isdir(absolute_path):
            return DIRECTORY_DIGEST
        return "file" if os.path.exists(absolute_path) else keys.ABSENT

    def hash_path(self, path: str) -> str:
        """Return the digest of the content at ``path``, cached by the file's stat signature."""
        absolute_path = os.path.join(self.root, path)
        try:
            status = os.stat(absolute_path)
            if not stat.S_ISREG(status.st_mode):
                return DIRECTORY_DIGEST if stat.S_ISDIR(status.st_mode) else "special"
            signature = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
            cached = self._file_digests.get(path)
            if cached and cached[0] == signature:
                return cached[1]
            digest = keys.hash_file(absolute_path)
        except OSError, ValueError:
            return keys.ABSENT
        if time.time_ns() - status.st_ctime_ns > TIMESTAMP_RESOLUTION_NANOSECONDS:
            self._file_digests[path] = (signature, digest)
            self._has_new_file_digests = True
        return digest

    def close(self) -> None:
        """Save the file digests for the next run."""
        if self._has_new_file_digests:
            self.cache.write_value(FILE_DIGESTS_CACHE_NAME, self._file_digests)
            self._has_new_file_digests = False

    def _compute_value_digest(self, key: str) -> str | None:
        if provider := self.find_digest_provider(key):
            return provider.compute_digest(key)
        value = self.values.get(key.removeprefix(keys.VALUE))
        return None if value is None else hash_strings([value])

    @cached_property
    def _all_files(self) -> list[str]:
        try:
            options = ("--cached", "--others", "--exclude-standard")
            paths = set(list_git_files(self.project.root, *options))
        except GitError:
            paths = {"."}
        submodules = {path for path in paths if os.path.isdir(os.path.join(self.root, path))}
        for submodule in submodules:
            for directory, subdirectories, names in os.walk(os.path.join(self.root, submodule)):
                if "pyvenv.cfg" in names:
                    subdirectories.clear()
                subdirectories[:] = [name for name in subdirectories if not is_excluded_path(name)]
                paths.update(
                    os.path.relpath(os.path.join(directory, name), self.root).replace(os.sep, "/")
                    for name in names
                )
        return sorted(paths - submodules)

    @cached_property
    def _file_digests(self) -> dict[str, tuple[tuple[int, ...], str]]:
        return self.cache.read_value(FILE_DIGESTS_CACHE_NAME) or {}


def hash_strings(strings: Iterable[str]) -> str:
    """Return the digest of the sequence ``strings``."""
    return keys.hash_bytes(os.fsencode("\0".join(strings)))


def _add_content_globs(globs: Iterable[str]) -> list[str]:
    """Return each of ``globs`` with a second that matches its contents, if it is a directory."""
    return [pattern for glob in globs for pattern in (glob.rstrip("/"), glob.rstrip("/") + "/*")]


def _expand_glob(glob: str) -> list[str]:
    """Return the ``pathlib`` patterns for ``glob``, in which a directory matches all its files."""
    return [re.sub(r"/\*+$", "/**/*", pattern) for pattern in _add_content_globs([glob])]


def join_path_list(paths: Iterable[str]) -> str:
    """Return the digest of a ``names:`` key. It is never empty, which would mean stateless."""
    return "\0".join(["", *paths, ""])
