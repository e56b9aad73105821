"""Whether library code may access an attribute by a given name. Such an access is not recorded."""

import os
import re
import sys
from functools import cached_property, partial
from pathlib import Path

from shortlist.languages.python.analysis.import_graph import ImportGraph
from shortlist.languages.python.import_state.snapshot import Snapshot
from shortlist.model import keys

_TEST_DIRECTORIES = {"test", "tests", "testing", "idlelib", "__pycache__"}


class LibraryNames:
    """The names in loaded library code, and in the source of libraries that tests may load."""

    def __init__(self, graph: ImportGraph, old: Snapshot, new: Snapshot) -> None:
        self._graph = graph
        self._on_any_object = old.library_identifiers[0] | new.library_identifiers[0]
        self._on_subclasses = old.library_identifiers[1] | new.library_identifiers[1]
        self._loaded_modules = old.states[-1].module_names

    def is_accessed(self, name: str, has_library_base: bool = False) -> bool:
        """Return True if a library may access ``name`` on an object of the project."""
        if has_library_base and name in self._on_subclasses:
            return True
        return name in self._on_any_object or name in self._unloaded_identifiers

    @cached_property
    def _unloaded_identifiers(self) -> set[str]:
        identifiers: set[str] = set()
        search_path = [entry for entry in sys.path if entry.endswith("-packages")]
        search_path.append(os.path.dirname(os.__file__))
        for name in self._graph.list_imported_packages():
            is_standard = name in sys.stdlib_module_names
            if name == "pytest" or (is_standard and name in self._loaded_modules):
                continue
            candidates = (
                Path(entry, name + suffix) for entry in search_path for suffix in ("", ".py")
            )
            if path := next(filter(Path.exists, candidates), None):
                version = keys.hash_bytes(f"{path} {path.stat().st_mtime_ns}".encode())
                scan = partial(_scan_attribute_names, path)
                identifiers.update(self._graph.code.tree.memoize(f"attributes-{version}", scan))
        return identifiers


def _scan_attribute_names(package: Path) -> list[str]:
    files = [package] if package.is_file() else []
    for directory, subdirectories, filenames in package.walk():
        subdirectories[:] = set(subdirectories) - _TEST_DIRECTORIES
        files += (directory / filename for filename in filenames if filename.endswith(".py"))
    pattern = re.compile(rb"""(?:\.(?<!self\.)|attr\([\w.]+, ["'])(\w+)""")
    return [name.decode() for name in {n for f in files for n in pattern.findall(f.read_bytes())}]
