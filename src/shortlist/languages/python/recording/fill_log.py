"""The order in which functions started and inputs were read, from which fills are cut.

A *period* is one test, the collection of one file, or the time between those. It consists of
*batches*, each of which counts for one test, fixture or top-level statement.
"""

import gc
from collections.abc import Callable, Collection, Iterable

from shortlist.languages.python.recording.fill_graph import (
    Cache,
    CacheFamily,
    ExternalDependencies,
    Fill,
    FillGroup,
    Read,
    merge_dependencies,
)
from shortlist.languages.python.recording.functions import Function, FunctionIndex
from shortlist.languages.python.recording.lookups import EXISTING_NAME
from shortlist.languages.python.recording.observer import Dependencies
from shortlist.languages.python.recording.operands import WILDCARD

MIN_UNDECIDED_PERIOD_COUNT = 100  # Before they are checked for caches that have been freed.

# A function's start, an input's key, the keys of a lookup, a hit on shared fills, a hit on a cache
# of the current test, or a launch.
type Entry = (
    Function | str | frozenset[str] | FillGroup | CacheFamily | Cache | ExternalDependencies
)


class Window:
    """The entries from ``start`` to ``end`` that make up ``fill``. None is the period's end."""

    __slots__ = ("capped", "end", "fill", "is_complete", "is_void", "required_line", "start")

    def __init__(self, fill: Fill, start: int, end: int | None) -> None:
        self.fill = fill
        self.start = start
        self.end = end
        self.capped: Collection[Function] = ()
        self.required_line: tuple[str, int] | None = None  # The store, if it was not observed.
        self.is_void: Callable[[], bool] | None = None  # Tells whether the cache has been emptied.
        self.is_complete = False


class _Period:
    """What is needed to complete the windows of a period, once their caches prove to be shared."""

    __slots__ = ("capped_hits", "children", "entries", "events", "lines", "undecided")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.lines: Dependencies = {}
        self.capped_hits: dict[Function, list[CacheFamily]] = {}
        self.events: list[Window | Read] = []
        self.children: Collection[ExternalDependencies] = ()
        self.undecided: list[Window] = []  # Their caches are shared, or uncollected garbage.


class FillLog:
    """Collects entries and windows, and turns them into fills and reads."""

    def __init__(self, index: FunctionIndex) -> None:
        self.entries: list[Entry] = []
        # Their starts are no longer logged, so they count for the rest of the batch.
        self.capped: list[Function] = []
        self.batch = self.period = 0
        self._index = index
        self._batch_start = self._uncap_count = 0
        self._current = _Period()
        self._periods: list[_Period] = []
        self._undecided_periods: list[_Period] = []
        self._max_undecided_count = MIN_UNDECIDED_PERIOD_COUNT
        self._batch_windows: list[Window] = []
        self._names_by_lookup: dict[frozenset[str], str] = {}

    def begin_counting(self, function: Function) -> None:
        """Reset the counts of ``function``, which has its first event in this batch."""
        function.batch = self.batch
        function.start_count = function.resume_count = function.hit_count = 0
        if function.period != self.period:
            function.period, function.first_start = self.period, len(self.entries)
            while function.single_use_caches:
                function.single_use_caches.pop().is_shared = False

    def find_start(self, function: Function, frame_address: int) -> int:
        """Return a position that is not after the start of a running call of ``function``."""
        if not function.key and not function.needs_frame:
            return len(self.entries)  # Any earlier entry would have led to its analysis.
        if function.period != self.period:
            return 0
        if function.start_count > function.max_start_count:
            return function.first_start
        return function.starts.get(frame_address, function.first_start)

    def add_capped_hits(self, function: Function, families: list[CacheFamily]) -> None:
        """Make every call of ``function`` in this period read ``families``."""
        self._current.capped_hits[function] = families
        self.entries += families

    def add_window(self, fill: Fill, start: int, *, lasts_until_period_end: bool = False) -> Window:
        """Add and return the window of ``fill``, which began at the position ``start``."""
        window = Window(fill, start, None if lasts_until_period_end else len(self.entries))
        window.capped = tuple(self.capped)
        self._current.events.append(window)
        return window

    def add_batch_window(self, fill: Fill, start: int) -> None:
        """Add the window of ``fill``, from the position ``start`` to the batch's end."""
        self._batch_windows.append(self.add_window(fill, start))

    def add_read(self, sinks: Collection[Dependencies], families: list[CacheFamily]) -> None:
        """Credit ``sinks`` with the shared fills of ``families``."""
        self._current.events.append(Read(sinks, [each.shared_group for each in families]))

    def uncap_functions(self, max_count: int) -> list[Function]:
        """Return the capped functions, whose next start must be logged, because a fill begins.

        Otherwise the fill would include all of them. After ``max_count`` calls in a batch, it does.
        """
        if self._uncap_count >= max_count:
            return []
        self._uncap_count += 1
        functions, self.capped = self.capped, []
        self.entries += functions
        return functions

    def has_new_entries(self) -> bool:
        """Return True if anything has been logged in the current batch."""
        return len(self.entries) > self._batch_start

    def list_batch_functions(self) -> list[Function]:
        """Return the project functions that have started in the current batch."""
        entries = set(self.entries[self._batch_start :])
        return [entry for entry in entries if type(entry) is Function and entry.key]

    def end_batch(self, lines: Dependencies, sinks: Collection[Dependencies]) -> None:
        """Credit ``sinks`` with the lookups and reads of the batch, in which ``lines`` ran."""
        self.entries += self.capped
        self.capped.clear()
        end = len(self.entries)
        entries = set(self.entries[self._batch_start : end])
        self._batch_start = end
        self.batch += 1
        self._uncap_count = 0
        while self._batch_windows:
            self._batch_windows.pop().end = end
        merge_dependencies(self._current.lines, lines)
        lookup_keys: Dependencies = {}
        groups, families = self._find_sources(entries, lines, lookup_keys)
        groups.update([family.shared_group for family in families])
        if groups:
            self._current.events.append(Read(sinks, tuple(groups)))
        if lookup_keys:
            for sink in sinks:
                sink |= lookup_keys

    def end_period(self, children: Collection[ExternalDependencies]) -> None:
        """Keep the fills that another period can read. ``children`` may have computed any."""
        period, self._current = self._current, _Period()
        if period.events:
            self._periods.append(period)
            period.entries, period.children = self.entries[:], children
            for window in period.events:
                if type(window) is Window:
                    if not (window.is_void and window.is_void()):
                        period.undecided.append(window)
                    window.is_void = None
            if not self._decide_windows(period):
                self._undecided_periods.append(period)
        self.entries.clear()
        self._batch_start = 0
        self.period += 1
        if len(self._undecided_periods) > self._max_undecided_count:
            periods = self._undecided_periods
            self._undecided_periods = [each for each in periods if not self._decide_windows(each)]
            self._max_undecided_count = (
                2 * len(self._undecided_periods) + MIN_UNDECIDED_PERIOD_COUNT
            )

    def build_history(self) -> list[Fill | Read]:
        """Return the fills and reads of the run, in order. Call it once the tests are over."""
        caches = [
            window.fill.cache
            for period in self._undecided_periods
            for window in period.undecided
            if not window.fill.cache.is_shared and window.fill.cache.owner
        ]
        if any(cache.is_alive() for cache in caches):
            gc.collect()
        for cache in caches:
            cache.is_shared = cache.is_alive()
        for period in self._undecided_periods:
            self._decide_windows(period)
        periods, self._periods, self._undecided_periods = self._periods, [], []
        return [
            event.fill if isinstance(event, Window) else event
            for period in periods
            for event in period.events
            if not isinstance(event, Window) or event.is_complete
        ]

    def create_shared_fill(self, families: list[CacheFamily]) -> Fill:
        """Return a fill of ``families`` whose cache is not known, and so counts as shared."""
        cache = Cache(None, is_shared=True, period=self.period)
        return Fill(cache, [cache.group], families)

    def _decide_windows(self, period: _Period) -> bool:
        """Complete the windows of the shared caches in ``period``. Return True if none is left."""
        shared = {window for window in period.undecided if window.fill.cache.is_shared}
        period.undecided = [
            window
            for window in period.undecided
            if window not in shared and window.fill.cache.is_alive()
        ]
        if shared:
            self._complete_windows(period, shared)
        if period.undecided:
            return False
        period.events = [
            event for event in period.events if not isinstance(event, Window) or event.is_complete
        ]
        period.entries, period.lines, period.capped_hits = [], {}, {}
        return True

    def _complete_windows(self, period: _Period, shared: set[Window]) -> None:
        """Complete the windows ``shared``, and the earlier ones of ``period`` that they read."""
        # For each cache or family that a later window reads, the group of its unshared fills.
        read_groups: dict[Cache | CacheFamily, FillGroup] = {}
        for window in reversed(period.events):
            if not isinstance(window, Window):
                continue
            fill = window.fill
            is_needed = window in shared
            if not fill.cache.is_shared:
                for source in read_groups.keys() & (fill.cache, *fill.families):
                    fill.groups.append(read_groups[source])
                    is_needed = True
            if is_needed and not window.is_complete:
                for source in self._complete_window(period, window):
                    if source not in read_groups:
                        read_groups[source] = FillGroup()
                    fill.sources.add(read_groups[source])

    def _complete_window(self, period: _Period, window: Window) -> list[Cache | CacheFamily]:
        """Compute what the fill of ``window`` used, and return the caches that it read."""
        if window.required_line:
            key, line = window.required_line
            if not period.lines.get(key, 0) >> line & 1:
                return []
        fill = window.fill
        entries = {*period.entries[window.start : window.end], *window.capped}
        dependencies, external = fill.dependencies, list(period.children)
        caches = []
        for function in period.capped_hits.keys() & entries:
            entries.update(period.capped_hits[function])
        for entry in entries:
            if type(entry) is Function:
                if entry.key and (lines := period.lines.get(entry.key, 0) & entry.get_lines()):
                    dependencies[entry.key] = dependencies.get(entry.key, 0) | lines
            elif type(entry) is str:
                dependencies.setdefault(entry, 0)
            elif type(entry) is Cache:
                caches.append(entry)
            elif type(entry) is ExternalDependencies:
                external.append(entry)
        groups, families = self._find_sources(entries, period.lines, dependencies)
        groups.update([family.shared_group for family in families])
        groups.update([cache.group for cache in caches])
        fill.sources, fill.external = groups, external or ()
        window.is_complete, window.capped = bool(dependencies or groups or external), ()
        return [*caches, *families]

    def _find_sources(
        self, entries: Iterable[Entry], lines: Dependencies, lookup_keys: Dependencies
    ) -> tuple[set[FillGroup], set[CacheFamily]]:
        """Return what ``entries`` read, and add their lookups to ``lookup_keys``."""
        groups: set[FillGroup] = set()
        families: set[CacheFamily] = set()
        for entry in entries:
            if type(entry) is Function:
                if entry.read_families:
                    executed_lines = lines.get(entry.key, 0) if entry.key else -1
                    for family, reading_lines in list(entry.read_families.items()):
                        if executed_lines & reading_lines:
                            families.add(family)
            elif type(entry) is FillGroup:
                groups.add(entry)
            elif type(entry) is CacheFamily:
                families.add(entry)
            elif type(entry) is frozenset:
                lookup_keys |= dict.fromkeys(entry, 0)
                if named_family := self._index.find_family("", self._get_lookup_name(entry)):
                    families.add(named_family)
        return groups, families

    def _get_lookup_name(self, lookup_keys: frozenset[str]) -> str:
        name = self._names_by_lookup.get(lookup_keys)
        if name is None:
            name = next(iter(lookup_keys)).rpartition("\t")[2]
            name = EXISTING_NAME if name.endswith(WILDCARD) else name
            self._names_by_lookup[lookup_keys] = name
        return name
