"""Follow the calls that may fill a cache, and tell a hit from a miss.

A *guard* is a function in which a test of some state can skip a store to that state. The store is
in the guard itself, or in a function that it calls.
"""

import sys
from collections.abc import Collection
from types import FrameType

from shortlist.languages.python.recording.cache_sites import (
    FALLBACK_METHODS,
    MAX_HIT_COUNT,
    MAX_IDLE_BATCH_COUNT,
    MAX_OPEN_PERIOD_COUNT,
    MAX_SHARED_HIT_COUNT,
    MAX_SHARED_STORE_COUNT,
    MAX_STORE_COUNT,
    MAX_UNSHARED_PERIOD_COUNT,
    MAX_UNSHARED_STORE_COUNT,
    OpenCall,
    PendingStore,
    SiteHistory,
    get_name_scope,
    is_deferred_result,
    list_fallback_families,
)
from shortlist.languages.python.recording.code_summary import (
    ATTRIBUTE,
    ITEM,
    StoreSite,
)
from shortlist.languages.python.recording.fill_graph import Cache, CacheFamily, Fill, FillGroup
from shortlist.languages.python.recording.fill_log import FillLog
from shortlist.languages.python.recording.functions import (
    ALL_LINES,
    CO_GENERATOR,
    Function,
    FunctionIndex,
    get_package_name,
)
from shortlist.languages.python.recording.lifetimes import SharedObjects
from shortlist.languages.python.recording.local_events import DISABLE, EVENTS, LocalEventTool
from shortlist.languages.python.recording.lru_caches import LruCachePoller
from shortlist.languages.python.recording.operands import (
    GLOBAL,
    UNKNOWN,
    evaluate_cache_key,
    get_address,
)
from shortlist.languages.python.recording.store_targets import (
    UNSHARED_TARGET,
    StoreTarget,
    is_tested_object,
    locate_shared_dictionary,
    locate_target,
    read_stored_value,
    read_tested_state,
)

EXIT_EVENTS = EVENTS.PY_RETURN | EVENTS.PY_UNWIND


class GuardTracker:
    """Adds to ``log`` a window for each miss, and the groups that each hit reads."""

    def __init__(
        self,
        log: FillLog,
        index: FunctionIndex,
        tool: LocalEventTool,
        shared_objects: SharedObjects,
    ) -> None:
        self._shared_objects = shared_objects
        self.lru_poller = LruCachePoller()
        self.unobserved_family = CacheFamily()  # Every later test may have read these.
        self.universal_family = CacheFamily()  # Every fill.
        self.may_share_dictionaries = False  # Some code assigns to ``__dict__``.
        self._log = log
        self._first_test_period = 0
        self._index = index
        self._tool = tool
        self._calls: dict[int, OpenCall] = {}  # By the address of the frame.
        self._unshared_misses: dict[int, list[StoreSite]] = {}  # Likewise.
        self._caches: dict[object, Cache] = {}  # By ``StoreTarget.identity``.
        self._new_identities: list[object] = []
        self._histories: dict[StoreSite, SiteHistory] = {}
        self._disabled_events: dict[Function, int] = {}

    def get_history(self, site: StoreSite) -> SiteHistory:
        """Return what ``site`` has filled."""
        history = self._histories.get(site)
        if history is None:
            history = self._histories[site] = SiteHistory()
        return history

    def disable_event(self, function: Function, event: int) -> object:
        """Return DISABLE, and have ``event`` of ``function`` enabled again for the next batch."""
        self._disabled_events[function] = self._disabled_events.get(function, 0) | event
        return DISABLE

    def restart_events(self) -> None:
        """Enable the events that were disabled in the batch that has ended."""
        self._unshared_misses.clear()
        while self._disabled_events:
            function, events = self._disabled_events.popitem()
            self._tool.restart_events(function.code, events)

    def watch_exit(self, function: Function) -> None:
        """Note where each call of ``function`` starts, and observe its end."""
        has_miss_lines = function.guarded_sites and all(
            site.miss_line for site in function.guarded_sites
        )
        function.needs_frame = function.needs_frame or not (function.key and has_miss_lines)
        is_generator = function.code.co_flags & CO_GENERATOR
        events = EVENTS.PY_START | EXIT_EVENTS | (EVENTS.PY_YIELD if is_generator else 0)
        self._tool.enable_events(function.code, events)

    def add_store(self, function: Function, frame: FrameType, store: PendingStore) -> None:
        """Make the call of ``function`` in ``frame`` the computation of ``store``."""
        self._open_call(function, frame).stores.append(store)

    def add_single_use_stores(self, function: Function, frame: FrameType) -> None:
        """Treat the unguarded stores to shared objects as fills, unless another test calls too.

        A function that only one test runs may have replaced itself, or have an unknown guard.
        """
        for site in function.unguarded_sites:
            target = self._locate_target(frame, site, self.get_history(site))
            scope_and_name = get_name_scope(function, site)
            if target and target.is_shared and scope_and_name and not site.is_guarded:
                store = PendingStore(
                    None, None, [CacheFamily(), self._index.get_family(*scope_and_name)]
                )
                store.required_line = function.key, site.line
                function.single_use_caches.append(self._get_cache(store))
                self.add_store(function, frame, store)
                self.watch_exit(function)
                self.begin_fill()
                self._open_call(function, frame).start = len(self._log.entries)

    def begin_fill(self, max_count: int = MAX_SHARED_STORE_COUNT) -> None:
        """Log the next start of each capped function, at most ``max_count`` times in a batch."""
        if max_count == MAX_SHARED_STORE_COUNT:
            self._log.entries += self.lru_poller.poll_hits()
        if self._log.capped:
            for function in self._log.uncap_functions(max_count):
                self._tool.restart_events(function.code, EVENTS.PY_START | EVENTS.PY_RESUME)

    def handle_miss(self, function: Function, frame: FrameType, site: StoreSite) -> None:
        """Handle the first line in ``frame`` that a hit on ``site`` would have skipped."""
        history = self.get_history(site)
        if (
            history.unshared_period_count > MAX_UNSHARED_PERIOD_COUNT
            and not history.has_shared_fill
        ):
            return
        target = self._locate_target(frame, site, history)
        if target is None or target.is_shared:
            self.begin_fill()
        elif target.owner or not self._shared_objects.has_snapshot:
            self.begin_fill(MAX_STORE_COUNT)
        else:
            return
        self._open_call(function, frame).miss_starts.setdefault(site, len(self._log.entries))
        self._log.entries.append(function)
        # A lookup method takes another path for a miss than it does for the readers.
        self._log.entries += self._index.list_tested_functions(
            function, site.offset, self._log.period
        )

    def count_event(self, function: Function, frame: FrameType, site: StoreSite) -> bool:
        """Count a miss or a store of ``site``. Return False if it is no longer observed."""
        history, log = self.get_history(site), self._log
        if history.batch != log.batch:
            history.batch, history.count = log.batch, 0
        history.count += 1
        if history.has_shared_fill:
            max_count = MAX_SHARED_STORE_COUNT
        elif history.unshared_period_count > MAX_UNSHARED_PERIOD_COUNT:
            max_count = MAX_UNSHARED_STORE_COUNT
        else:
            max_count = MAX_STORE_COUNT
        if history.count <= max_count * (2 if site.miss_line not in (0, site.line) else 1):
            return True
        if history.count < sys.maxsize // 2:
            history.count = sys.maxsize // 2
            self._add_overflow(function, frame, site)
        return False

    def _open_call(self, function: Function, frame: FrameType) -> OpenCall:
        address = get_address(frame)
        call = self._calls.get(address)
        if call is None or call.function is not function:
            start = self._log.find_start(function, address)
            call = self._calls[address] = OpenCall(function, start, self._log.period)
            if function.is_dormant or self._disabled_events.get(function, 0) & EVENTS.PY_RETURN:
                self._tool.restart_events(function.code, EVENTS.PY_RETURN | EVENTS.PY_YIELD)
        return call

    def create_store(
        self,
        function: Function,
        frame: FrameType,
        site: StoreSite,
        guard: tuple[Function, FrameType],
    ) -> PendingStore | None:
        """Return the store that ``site`` is about to make in ``frame``, a call of ``function``.

        Return None if no other test can read it, or if ``guard`` has tested another object.
        """
        history = self.get_history(site)
        target = self._locate_target(frame, site, history)
        if target and not target.is_shared and self._shared_objects.has_snapshot:
            # A fallback method, such as that of ``cached_property``, serves many classes.
            is_fallback = function.code.co_name in FALLBACK_METHODS
            if history.last_period != self._log.period and not is_fallback:
                history.last_period = self._log.period
                history.unshared_period_count += 1
            if target.owner is None:
                return None
        if target and not is_tested_object(guard[0].get_summary(), guard[1], site, target):
            return None
        if target and (cache := self._caches.get(target.identity)):
            is_replaced = site.kind != ITEM and cache.owner is None and not site.may_also_hit
            if target.is_empty or is_replaced or not cache.is_alive():
                self._caches.pop(target.identity, None)
            elif cache.owner and cache.period != self._log.period:
                cache.is_shared = True
        families = [history.family, self.universal_family]
        if function.code.co_name in FALLBACK_METHODS:
            named = list_fallback_families(self._index, function, frame, target)
            families += [self.unobserved_family] if named is None else named
        elif site.name == "__class__":
            families.append(self.unobserved_family)
        elif scope_and_name := get_name_scope(function, site):
            package = get_package_name(frame)
            # Another guard may test the name through the same function as this one does.
            is_indirect = site.name not in guard[0].get_summary().loaded_names
            is_global = site.target == (GLOBAL, site.name) or site.name == function.code.co_name
            families.append(
                self._index.get_family(
                    *scope_and_name, package, counts_every_load=is_global or is_indirect
                )
            )
        return PendingStore(site, target, families)

    def handle_store(self, function: Function, frame: FrameType, site: StoreSite) -> None:
        """Handle the guarded ``site`` being reached in ``frame``."""
        store = self.create_store(function, frame, site, (function, frame))
        if store is None:
            if not function.is_dormant and not site.tested_path:
                self._unshared_misses.setdefault(get_address(frame), []).append(site)
            return
        if site.tested_path:
            store.tested_state = read_tested_state(frame, site)
        call = self._calls.get(get_address(frame))
        identity = store.target and store.target.identity
        if call is None or not any(
            other.site is site and (other.target and other.target.identity) == identity
            for other in call.stores
        ):
            self.add_store(function, frame, store)

    def handle_exit(self, function: Function, frame: FrameType, result: object) -> object:
        """Handle the end of the call in ``frame``, and return the result for ``sys.monitoring``.

        ``result`` is UNKNOWN if the call has raised an exception.
        """
        call = self._calls.pop(get_address(frame), None) if self._calls else None
        if call and call.function is not function:
            call = None
        if call and function.has_inferred_sites:
            call.stores = [
                store
                for store in call.stores
                if not (store.site and store.site.tested_path)
                or store.tested_state != read_tested_state(frame, store.site)
            ]
        missed_sites = self._unshared_misses.pop(get_address(frame), ())
        function.hit_count += 1
        if function.hit_count <= function.max_hit_count and not function.is_dormant:
            for site in function.guarded_sites:
                # A later condition can still hit after the miss line, so that alone tells nothing.
                has_missed = site in missed_sites or (
                    call is not None
                    and (
                        any(_is_same_cache(store.site, site) for store in call.stores)
                        or (result is UNKNOWN and site in call.miss_starts)
                    )
                )
                if not has_missed or site.may_also_hit:
                    self._add_hit(function, frame, site, has_missed, result is UNKNOWN)
        elif function.capped_batch != self._log.batch and not function.is_dormant:
            function.capped_batch = self._log.batch
            self._log.add_capped_hits(function, self._list_function_families(function))
        if function.hit_count == 1:
            self._count_idle_batch(function)
        if call and call.stores and self._close_call(call, frame, is_deferred_result(result)):
            self._add_cached_values(function, frame, result, call.stores)
        is_observed = function.hit_count <= function.max_hit_count and not function.is_dormant
        if (
            is_observed
            or call
            or any(each.function is function for each in list(self._calls.values()))
        ):
            return None
        if function.is_dormant:
            return DISABLE
        return self.disable_event(function, EVENTS.PY_RETURN | EVENTS.PY_YIELD)

    def _count_idle_batch(self, function: Function) -> None:
        """Stop observing the hits of ``function`` if it keeps using only new objects.

        Each call then reads whatever its sites have filled in shared caches.
        """
        function.idle_batch_count += 1
        if function.idle_batch_count > MAX_IDLE_BATCH_COUNT and not function.is_dormant:
            function.is_dormant = True
            for site in function.guarded_sites:
                if scope_and_name := get_name_scope(function, site):
                    self._index.get_family(*scope_and_name, counts_every_load=False)
            function.read_families |= dict.fromkeys(
                self._list_function_families(function), ALL_LINES
            )

    def _wake_function(self, function: Function) -> None:
        """Observe the hits of ``function``, which has used a shared cache."""
        function.idle_batch_count = 0
        if function.is_dormant:
            function.is_dormant = False
            families = self._list_function_families(function)
            self._log.add_capped_hits(function, families)
            for family in families:
                function.read_families.pop(family, None)

    def close_open_calls(self) -> None:
        """Add the windows of the calls that outlast the period, as another thread's can."""
        for address, call in list(self._calls.items()):
            self._close_call(call, None, is_deferred=True)
            call.start = 0
            call.miss_starts.clear()
            if self._log.period - call.period >= MAX_OPEN_PERIOD_COUNT:
                self._calls.pop(address, None)

    def remove_dead_caches(self) -> None:
        """Remove the caches that were created and freed in the period that has ended."""
        if not self._shared_objects.has_snapshot:
            self._first_test_period = self._log.period
        while self._new_identities:
            identity = self._new_identities.pop()
            if (cache := self._caches.get(identity)) and not cache.is_alive():
                self._caches.pop(identity, None)

    def _locate_target(
        self, frame: FrameType, site: StoreSite, history: SiteHistory
    ) -> StoreTarget | None:
        may_share = self.may_share_dictionaries and site.kind == ATTRIBUTE
        target = locate_shared_dictionary(frame, site) if may_share else None
        needs_owner = history.unshared_period_count <= MAX_UNSHARED_PERIOD_COUNT and (
            history.batch != self._log.batch or history.count <= 2 * MAX_STORE_COUNT
        )
        return target or locate_target(frame, site, self._shared_objects, needs_owner=needs_owner)

    def _add_cached_values(
        self, function: Function, frame: FrameType, result: object, stores: Collection[PendingStore]
    ) -> None:
        """Count the values that the shared ``stores`` in ``frame`` have stored as shared."""
        if function.code.co_flags & CO_GENERATOR:
            result = None
        values = []
        for store in stores:
            if store.target is None or store.target.is_shared:
                site = store.site if store.site in function.guarded_sites else None
                value = read_stored_value(frame, site) if site else UNKNOWN
                values.append(result if value is UNKNOWN else value)
        self._shared_objects.add_cached_values(values)

    def _close_call(self, call: OpenCall, frame: FrameType | None, is_deferred: bool) -> bool:
        """Add the windows of ``call``, and return True if it has filled a shared cache."""
        log, function = self._log, call.function
        is_shared = any(store.target is None or store.target.is_shared for store in call.stores)
        if is_shared:
            log.entries += self.lru_poller.poll_hits()
            self._wake_function(function)
        for store in call.stores:
            site, cache = store.site, self._get_cache(store)
            groups = [cache.group]
            if site:
                history = self.get_history(site)
                history.last_cache = cache
                function.max_hit_count = max(function.max_hit_count, MAX_HIT_COUNT)
                if cache.is_shared and self._shared_objects.has_snapshot:
                    history.has_shared_fill = True
                    function.max_start_count = function.max_hit_count = MAX_SHARED_HIT_COUNT
                if frame and site.key and site.kind == ITEM and site in function.guarded_sites:
                    key = evaluate_cache_key(frame, site.key)
                    groups.append(cache.groups_by_key.setdefault(key, FillGroup()))
            fill = Fill(cache, groups, store.families)
            window = log.add_window(
                fill, call.miss_starts.get(site, call.start), lasts_until_period_end=is_deferred
            )
            window.required_line = store.required_line
            window.is_void = store.target.is_void if store.target else None
        return is_shared

    def _get_cache(self, store: PendingStore) -> Cache:
        target = store.target
        identity = target.identity if target else store.site or store.families[0]
        cache = self._caches.get(identity)
        if cache is None or not cache.is_alive():
            owner = target.owner if target else None
            cache = self._caches[identity] = Cache(owner, False, self._log.period)
            self._new_identities.append(identity)
        if target is None or target.is_shared:
            cache.is_shared = True
        return cache

    def _add_hit(
        self,
        function: Function,
        frame: FrameType,
        site: StoreSite,
        has_missed: bool,
        is_raising: bool,
    ) -> None:
        entries, history = self._log.entries, self.get_history(site)
        target = self._locate_target(frame, site, history)
        if target and target.is_empty:
            return
        if target is UNSHARED_TARGET and not history.has_shared_fill:
            function.max_hit_count = 1
        cache = self._caches.get(target.identity if target else site)
        is_shared = target is None or target.is_shared
        if cache is None or not cache.is_alive() or not (is_shared or cache.owner):
            if not has_missed and (is_shared or not is_raising):
                # It is a copy, or inherited, or its fill was not observed.
                entries += self._list_site_families(function, site)
            return
        if not is_shared and not cache.is_shared and cache.period == self._log.period:
            entries.append(cache)
            return
        if not cache.is_shared and cache.period >= self._first_test_period:
            history.has_shared_fill, history.unshared_period_count = True, 0
            function.max_hit_count = MAX_SHARED_HIT_COUNT
        cache.is_shared, function.idle_batch_count = True, 0
        key = evaluate_cache_key(frame, site.key) if site.key and site.kind == ITEM else UNKNOWN
        if key is not UNKNOWN and key in cache.groups_by_key:
            entries.append(cache.groups_by_key[key])
        elif key is UNKNOWN or not has_missed:
            entries += (cache.group, history.overflow_group)
            if target is None:
                entries += self._list_site_families(function, site)

    def _add_overflow(self, function: Function, frame: FrameType, site: StoreSite) -> None:
        """Count the rest of the batch as a fill of ``site``, whose stores are no longer seen."""
        log, history = self._log, self.get_history(site)
        families = [*self._list_site_families(function, site), self.universal_family]
        if function.code.co_name in FALLBACK_METHODS:
            families.append(self.unobserved_family)
        if history.has_shared_fill:
            fill = log.create_shared_fill(families)
            fill.groups.append(history.overflow_group)
        elif history.last_cache and history.last_cache.period == log.period:
            fill = Fill(history.last_cache, [history.last_cache.group], families)
        else:
            return
        log.add_batch_window(fill, log.find_start(function, get_address(frame)))

    def _list_function_families(self, function: Function) -> list[CacheFamily]:
        sites = function.guarded_sites
        return [family for site in sites for family in self._list_site_families(function, site)]

    def _list_site_families(self, function: Function, site: StoreSite) -> list[CacheFamily]:
        families = [self.get_history(site).family]
        if scope_and_name := get_name_scope(function, site):
            families += filter(None, [self._index.find_family(*scope_and_name)])
        return families


def _is_same_cache(first: StoreSite | None, second: StoreSite) -> bool:
    """Return True if ``first`` stores where ``second`` does, as another branch of a miss may."""
    return first is second or (
        first is not None
        and (first.target, first.name, first.key) == (second.target, second.name, second.key)
    )
