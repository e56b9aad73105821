"""The differences between two states after import."""

import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shortlist.languages.python.import_state.snapshot import (
    Entry,
    EntryKey,
    Namespace,
    Snapshot,
    State,
)
from shortlist.model.lines import LineMap

BASES = "<bases>"  # In place of a name: the bases or the metaclass of a class differ.
ORDER = "<order>"  # In place of a name: the order of the names differs.


class StateChange(NamedTuple):
    namespace: str
    name: str
    old: Entry | None = None
    new: Entry | None = None
    metadata_kind: str = ""  # "docstring" or "annotation", if the value itself is equal.


def find_library_changes(old: Snapshot, new: Snapshot) -> set[EntryKey]:
    """Return the globals and class members of libraries that differ, by module and name."""
    changes = set()
    for index in (0, -1):
        new_modules = new.states[index].library_digests
        for module, old_digests in old.states[index].library_digests.items():
            new_digests = new_modules.get(module, old_digests)
            # A module's __getattr__ may store what it is asked for.
            is_standard = module.partition(".")[0] in sys.stdlib_module_names
            missing = None if is_standard and "__getattr__" in old_digests else b""
            for name in {**old_digests, **new_digests} if old_digests != new_digests else ():
                digests = old_digests.get(name, missing), new_digests.get(name, missing)
                if digests[0] != digests[1] and None not in digests:
                    changes.add((module, name))
    return changes


class StateComparator:
    def __init__(self, old: State, new: State, line_maps: Mapping[str, LineMap]) -> None:
        self._old = old
        self._new = new
        self._line_maps = line_maps

    def list_namespace_changes(self) -> list[StateChange]:
        """Return the changes to the modules and classes that both states have."""
        changes: list[StateChange] = []
        for name, old in self._old.namespaces.items():
            if new := self._new.namespaces.get(name):
                entries = self.compare_entries(old.entries, new.entries)
                changes += (StateChange(name, *change) for change in entries)
                if old.header != new.header:
                    changes.append(StateChange(name, BASES))
                if _list_common_names(old, new) != _list_common_names(new, old):
                    changes.append(StateChange(name, ORDER))
        changed_keys = {change[:2] for change in changes if not change.metadata_kind}
        for namespace, name in sorted(self._find_realiased_keys(changed_keys)):
            entries = [s.namespaces[namespace].entries[name] for s in (self._old, self._new)]  # type: ignore[assignment]
            changes.append(StateChange(namespace, name, *entries))  # type: ignore[arg-type]
        return changes

    def compare_entries[Key](
        self, old_entries: Mapping[Key, Entry], new_entries: Mapping[Key, Entry]
    ) -> Iterator[tuple[Key, Entry | None, Entry | None, str]]:
        """Yield each key that differs, its two entries, and its ``metadata_kind``."""
        for key in {**old_entries, **new_entries}:
            old, new = old_entries.get(key), new_entries.get(key)
            if not old or not new or old.digest != new.digest or self._is_redefined(old, new):
                yield key, old, new, ""
                continue
            if old.docstring_digest != new.docstring_digest:
                yield key, old, new, "docstring"
            if old.annotation_digest != new.annotation_digest:
                yield key, old, new, "annotation"

    def find_uncompared_library(self) -> str | None:
        """Return a library module that the project configures, and that only one state has."""
        configured_modules = self._old.configured_libraries | self._new.configured_libraries
        one_sided_modules = self._old.library_digests.keys() ^ self._new.library_digests.keys()
        return min(configured_modules & one_sided_modules, default=None)

    def _is_redefined(self, old: Entry, new: Entry) -> bool:
        """Digests omit function bodies, so check that the functions are the same ``def``s."""
        pairs = zip(old.definitions, new.definitions, strict=False)
        for (path, _, old_line), (_, _, new_line) in pairs:
            line_map = self._line_maps.get(path)
            if not (line_map(1 << old_line) if line_map else 1 << old_line) >> new_line & 1:
                return True
        return False

    def _find_realiased_keys(self, changed_keys: set[EntryKey]) -> set[EntryKey]:
        """Return the entries with equal values that began or ceased to share a mutable object."""

        def is_comparable(key: EntryKey) -> bool:
            namespaces = [state.namespaces.get(key[0]) for state in (self._old, self._new)]
            return key not in changed_keys and all(n and key[1] in n.entries for n in namespaces)

        if self._old.alias_groups == self._new.alias_groups:
            return set()
        old_groups, new_groups = (
            {frozenset(filter(is_comparable, group)) for group in state.alias_groups}
            for state in (self._old, self._new)
        )
        return {key for group in old_groups ^ new_groups if len(group) > 1 for key in group}


def _list_common_names(namespace: Namespace, other: Namespace) -> list[str]:
    entries = namespace.entries.items()
    return [name for name, entry in entries if name in other.entries and entry.kind != "module"]
