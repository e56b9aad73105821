"""The dependencies that a recorder observed for one test."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from sys import intern

from shortlist.model import keys
from shortlist.model.lines import Lines


@dataclass
class Observation:
    dependencies: dict[str, Lines] = field(default_factory=dict)
    incomplete_reason: str = ""  # Why the record is partial, and the remedy.
    written_paths: set[str] = field(default_factory=set)

    def add_keys(self, dependency_keys: Iterable[str]) -> None:
        """Add ``dependency_keys``, without lines."""
        for key in dependency_keys:
            self.dependencies.setdefault(key, 0)

    def add_lines(
        self, lines_by_path: Mapping[str, Lines], dependency_keys: Iterable[str] = ()
    ) -> None:
        """Add the executed lines in ``lines_by_path``, and ``dependency_keys``."""
        for path, lines in lines_by_path.items():
            key = intern(keys.CODE + path)  # Thousands of tests depend on the same files.
            self.dependencies[key] = self.dependencies.get(key, 0) | lines
        self.add_keys(dependency_keys)

    def inherit_dependencies(self, prerequisite: Observation) -> None:
        """Depend on the inputs of ``prerequisite``, instead of on the files that it wrote."""
        for path in prerequisite.written_paths:
            for kind in (keys.FILE, keys.STAT, keys.DIR):
                self.dependencies.pop(kind + path, None)
        for key, lines in prerequisite.dependencies.items():
            self.dependencies[key] = self.dependencies.get(key, 0) | lines
        self.written_paths |= prerequisite.written_paths
        self.incomplete_reason = self.incomplete_reason or prerequisite.incomplete_reason
