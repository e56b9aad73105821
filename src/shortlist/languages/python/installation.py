"""The interpreter, and the distributions installed for it."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

from shortlist.languages.python.distribution import Distribution, list_files_under, read_text
from shortlist.model import keys
from shortlist.system.variables import CHECKOUT_COPY_VARIABLE
from shortlist.workspace.snapshot import list_names

PYTEST_PLUGIN_GROUP = "pytest11"
# Changes when records gain evidence that selection relies on, so that older ones don't count.
EVIDENCE_VERSION = 2
_STARTUP_FILE = re.compile(r".*\.(pth|start)|(__editable__|_editable_impl_).*\.py")
_NEUTRAL_STARTUP_FILES = ("_virtualenv.", "shortlist.")
_IMPORTABLE = re.compile(r"(\w+)(/|\.py|(\.[\w-]+)?\.(so|pyd))$")


def join_importable_names(entries: Iterable[str]) -> str:
    """Return the modules and packages among a directory's ``entries``. A package ends in "/"."""
    matches = filter(None, map(_IMPORTABLE.match, entries))
    return " ".join(sorted({match[0] if match[2] == "/" else match[1] for match in matches}))


class Installation:
    """What ``sys.path`` provides, apart from the project at ``root``."""

    def __init__(self, root: str, hash_file: Callable[[str], str]) -> None:
        self._root = root
        self._hash_file = hash_file

    def compute_digest(self, kind: str, subject: str) -> str:
        """Return the digest of the key that consists of ``kind`` and ``subject``."""
        match kind:
            case keys.PYTHON:
                return _describe_interpreter()
            case keys.STARTUP:
                return _hash_sorted(self._list_startup_lines())
            case keys.MODULE:
                return "found" if self._find_module_paths(subject) else keys.ABSENT
            case keys.PYTEST:
                return _hash_sorted(self._find_plugins())
            case keys.ENTRY_POINTS:
                return _hash_sorted(entry for _, entry in self._iter_entry_points(subject))
        if subject == "*":
            directories = (each.metadata_directory for each in self.distributions.values())
            return _hash_sorted(map(os.path.basename, directories))
        if subject in self.distributions:
            return self.distributions[subject].compute_digest(self._hash_file, self._is_recorded)
        files = self._find_unlisted_files(subject)
        if files is None:
            return keys.ABSENT
        return keys.hash_bytes("".join(map(self._hash_file, files)).encode())

    def list_input_paths(self, kind: str, subject: str) -> list[str]:
        """Return the files behind a key. A path that ends in "/" is a directory's entries."""
        if kind == keys.MODULE:
            return self._find_module_paths(subject)
        if kind == keys.STARTUP:
            return self._list_startup_files()
        if kind == keys.PYTEST:
            return list(self._find_plugins().values())
        if kind not in (keys.DIST, keys.ENTRY_POINTS):
            return []
        site_directories = [f"{path}/" for path in self._search_path if path.endswith("-packages")]
        if kind == keys.ENTRY_POINTS:
            return [*site_directories, *(path for path, _ in self._iter_entry_points(subject))]
        if subject == "*":
            return [*site_directories, *(each.record_path for each in self.distributions.values())]
        if subject in self.distributions:
            return self.distributions[subject].list_input_paths(self._is_recorded)
        return self._find_unlisted_files(subject) or [path + subject for path in site_directories]

    @cached_property
    def distributions(self) -> dict[str, Distribution]:
        """By normalized name."""
        found: dict[str, Distribution] = {}
        for directory, names in self._search_path.items():
            for name in names:
                if name.endswith(".dist-info"):
                    distribution = Distribution(os.path.join(directory, name))
                    found.setdefault(_get_distribution_name(name), distribution)
        return found

    def find_owners(self, path: str) -> list[str]:
        """Return the distributions of the top-level package or module that contains ``path``."""
        for directory, owners in self._owners_by_directory.items():
            if path.startswith(directory):
                return owners.get(path[len(directory) :].partition(os.sep)[0], [])
        return []

    def find_importing_names(self, changed: Collection[str], loaded: Collection[str]) -> set[str]:
        """Return the top-level names of the distributions ``changed``, and of their importers.

        Importers are searched transitively, among the distributions ``loaded``.
        """
        names: set[str] = set()
        unreached = {
            name: each.list_files() for name, each in self.distributions.items() if name in loaded
        }
        reached = list(changed)
        while reached:
            files = [file for name in reached for file in unreached.pop(name, [name])]
            new_names = {re.split(r"[/.]", file)[0] for file in files} - names
            names |= new_names
            alternatives = "|".join(filter(str.isidentifier, new_names)) or "(?!)"
            statement = re.compile(rf"(?:import|from) +(?:[\w.]+, *)*(?:{alternatives})\b")
            reached = [
                name
                for name, paths in unreached.items()
                if any(
                    statement.search(read_text(f"{self.distributions[name].site_directory}/{path}"))
                    for path in paths
                    if path.endswith(".py")
                )
            ]
        return names

    @cached_property
    def _search_path(self) -> dict[str, list[str]]:
        """The directories on ``sys.path`` with their entries, except the project's own."""
        directories = {}
        for entry in sys.path:
            directory = os.path.realpath(entry)
            is_in_project = (directory + os.sep).startswith(self._root + os.sep)
            if (not is_in_project or directory.endswith("-packages")) and os.path.isdir(directory):
                directories[directory] = os.listdir(directory)
        return directories

    @cached_property
    def _owners_by_directory(self) -> dict[str, dict[str, list[str]]]:
        """The owners of each entry of each site directory. A nested directory comes first."""
        directories: dict[str, dict[str, list[str]]] = {}
        for name, distribution in self.distributions.items():
            owners = directories.setdefault(distribution.site_directory + os.sep, {})
            entries = re.findall(r"^[^/,\n]+", distribution.record_text, re.MULTILINE)
            for entry in {os.path.basename(distribution.metadata_directory), *entries}:
                owners.setdefault(entry, []).append(name)
        return dict(sorted(directories.items(), reverse=True))

    def _list_startup_files(self) -> list[str]:
        """Return the files that Python processes as it starts, and the editable installs' hooks."""
        return [
            os.path.join(directory, name)
            for directory, names in self._search_path.items()
            if directory.endswith("-packages")
            for name in names
            if _STARTUP_FILE.fullmatch(name) and not name.startswith(_NEUTRAL_STARTUP_FILES)
        ]

    def _list_startup_lines(self) -> Iterator[str]:
        """Yield the lines of the start-up files, in a form that is equal in every checkout."""
        # An editable install that points at the original checkout is redirected to its copy.
        roots = {self._root, *os.environ.get(CHECKOUT_COPY_VARIABLE, "").splitlines()}
        alternatives = "|".join(map(re.escape, sorted(roots, key=len, reverse=True)))
        root_pattern = re.compile(rf"(?:{alternatives})(?![\w.-])")
        for path in self._list_startup_files():
            for line in read_text(path).splitlines():
                if line.strip() and not line.startswith("#"):
                    yield root_pattern.sub(".", line)

    def _is_recorded(self, path: str) -> bool:
        """Return True if a RECORD lists ``path``. Distributions can share a namespace package."""
        entry = path.partition("/")[0]
        return any(
            path in self.distributions[name].recorded_paths
            for owners in self._owners_by_directory.values()
            for name in owners.get(entry, ())
        )

    def _find_plugins(self) -> dict[str, str]:
        """Return the path of the entry points of each distribution that has a pytest plugin."""
        paths = {
            name: os.path.join(distribution.metadata_directory, "entry_points.txt")
            for name, distribution in self.distributions.items()
        }
        header = f"[{PYTEST_PLUGIN_GROUP}]"
        return {name: path for name, path in paths.items() if header in read_text(path)}

    @cached_property
    def _entry_point_texts(self) -> dict[str, str]:
        """By path. Only the first distribution of a name counts, as in ``importlib.metadata``."""
        paths: dict[str, str] = {}
        for directory, names in self._search_path.items():
            for name in names:
                if name.endswith((".dist-info", ".egg-info")):
                    path = os.path.join(directory, name, "entry_points.txt")
                    paths.setdefault(_get_distribution_name(name), path)
        return {path: read_text(path) for path in paths.values()}

    def _iter_entry_points(self, group: str) -> Iterator[tuple[str, str]]:
        """Yield the file and the description of each entry point in ``group``; "*" is any."""
        for path, text in self._entry_point_texts.items():
            section = ""
            for line in map(str.strip, text.splitlines()):
                if line.startswith("[") and line.endswith("]"):
                    section = line.strip("[]")
                elif line and group in (section, "*"):
                    name = _get_distribution_name(os.path.basename(os.path.dirname(path)))
                    yield path, f"{name} [{section}] {line}"

    def _find_unlisted_files(self, name: str) -> list[str] | None:
        """Return the files of the package or module ``name`` that has no RECORD, if it exists."""
        for directory, names in self._search_path.items():
            if name in names:
                return list_files_under(os.path.join(directory, name))
        return None

    def _find_module_paths(self, module_name: str) -> list[str]:
        """Return the files and directories from which ``module_name`` could be imported."""
        *packages, name = module_name.split(".")
        paths = []
        for directory, top_level_names in self._search_path.items():
            if packages and packages[0] not in top_level_names:
                continue
            parent = os.path.join(directory, *packages)
            for entry in list_names(parent) if packages else top_level_names:
                if entry == name:
                    paths += [f"{parent}/{entry}", f"{parent}/{entry}/__init__.py"]
                elif entry.startswith(name + ".") and _IMPORTABLE.match(entry):
                    paths.append(f"{parent}/{entry}")
        return paths


def _describe_interpreter() -> str:
    flags = sys.flags
    options = f"O{flags.optimize} b{flags.bytes_warning} {flags.dev_mode} {sys.warnoptions}"
    interpreter = f"{sys.implementation.name} {sys.version.split()[0]} {sys.platform}"
    return f"{interpreter} {options} evidence {EVIDENCE_VERSION}"


def _get_distribution_name(metadata_directory_name: str) -> str:
    stem = metadata_directory_name.rpartition(".")[0]
    return re.sub(r"[_.]+", "-", stem.split("-")[0]).lower()


def _hash_sorted(strings: Iterable[str]) -> str:
    return keys.hash_bytes(" ".join(sorted(strings)).encode())
