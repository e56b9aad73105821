"""Cache fills, and the credit that their readers get once the run is over.

A *fill* is the part of a call that computed a value and stored it for later calls. A reader never
names a fill: it names a *group*, and gets what the fills in that group had used by then. So time
and memory grow with the number of reads, and not with readers times fills.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from shortlist.languages.python.recording.observer import Dependencies
from shortlist.model import keys


class FillGroup:
    """Fills that one read may have used."""

    __slots__ = ("dependencies", "is_read", "merged_versions", "version")

    def __init__(self) -> None:
        self.dependencies: Dependencies = {}  # Computed by ``credit_readers``.
        self.is_read = False
        self.version = 0  # Grows with ``dependencies``.
        self.merged_versions: dict[FillGroup, int] | None = None  # Of the groups that it includes.


class Cache:
    """The object, attribute or variable that holds filled values.

    ``owner`` is a weak reference to an object that lives as long. Without one, only the address
    identifies the cache.
    """

    __slots__ = ("group", "groups_by_key", "is_shared", "owner", "period")

    def __init__(self, owner: Callable[[], object] | None, is_shared: bool, period: int) -> None:
        self.owner = owner
        self.is_shared = is_shared  # It is known to outlive the test that filled it.
        self.period = period  # In which it was first filled.
        self.group = FillGroup()
        self.groups_by_key: dict[object, FillGroup] = {}

    def is_alive(self) -> bool:
        """Return False if the owner has been freed."""
        return self.owner is None or self.owner() is not None


class CacheFamily:
    """The caches that a read may have used, when it is not known which one it did use.

    Most of them belong to one test's objects. Those never count for another test.
    """

    __slots__ = ("counts_every_load", "shared_group")

    def __init__(self) -> None:
        self.counts_every_load = True  # Otherwise its name is read only by a condition.
        self.shared_group = FillGroup()  # The fills of the caches that prove to be shared.


class Fill:
    """What a computation used, and the groups to which it belongs."""

    __slots__ = ("cache", "dependencies", "external", "families", "groups", "sources")

    def __init__(self, cache: Cache, groups: list[FillGroup], families: list[CacheFamily]) -> None:
        self.cache = cache
        self.groups = groups
        self.families = families
        self.dependencies: Dependencies = {}
        self.sources: set[FillGroup] = set()  # The groups that it read.
        self.external: Collection[ExternalDependencies] = ()


@dataclass(eq=False, slots=True)
class ExternalDependencies:
    """Dependencies that are complete only after the run, such as those of a child process."""

    dependencies: Dependencies
    includes_python_lines: bool


class Read(NamedTuple):
    """The dependencies in ``sinks`` are to include what the fills in ``sources`` used."""

    sinks: Collection[Dependencies]
    sources: Collection[FillGroup]


def credit_readers(history: list[Fill | Read]) -> None:
    """Add to each read in ``history`` the dependencies of the earlier fills, transitively."""
    for event in history:
        for group in event.sources:
            group.is_read = True
    interned_lines: dict[int, int] = {}
    for event in history:
        if isinstance(event, Read):
            used = _merge_groups({}, event.sources)
            for sink in event.sinks:
                for key, lines in used.items():
                    lines |= sink.get(key, 0)
                    sink[key] = interned_lines.setdefault(lines, lines)
        else:
            _add_fill_to_groups(event)


def merge_dependencies(target: Dependencies, source: Dependencies) -> None:
    """Add ``source`` to ``target``."""
    for key, lines in source.items():
        target[key] = target.get(key, 0) | lines


def _add_fill_to_groups(fill: Fill) -> None:
    groups = fill.groups
    if fill.cache.is_shared:
        groups = groups + [family.shared_group for family in fill.families]
    groups = [group for group in groups if group.is_read]
    if not groups:
        return
    used = fill.dependencies
    for external in fill.external:
        for key, lines in external.dependencies.items():
            is_python = key.startswith(keys.CODE) and key.endswith(".py")
            if external.includes_python_lines or not is_python:
                used[key] = used.get(key, 0) | lines
    for group in groups:
        _extend_group(group, used)
        merged_versions = group.merged_versions = group.merged_versions or {}
        for source in fill.sources:
            if source.version != merged_versions.get(source, 0) and source is not group:
                merged_versions[source] = source.version
                _extend_group(group, source.dependencies)


def _extend_group(group: FillGroup, dependencies: Dependencies) -> None:
    own = group.dependencies
    for key, lines in dependencies.items():
        own_lines = own.get(key)
        if own_lines is None or lines & ~own_lines:
            own[key] = lines | (own_lines or 0)
            group.version += 1


def _merge_groups(target: Dependencies, groups: Iterable[FillGroup]) -> Dependencies:
    for group in groups:
        if group.dependencies:
            merge_dependencies(target, group.dependencies)
    return target
