"""Relate the stores that a scan has found to the conditions that can skip them."""

from bisect import bisect_right
from types import CodeType

from shortlist.languages.python.recording.code_summary import (
    ATTRIBUTE,
    GLOBAL_VARIABLE,
    ITEM,
    CodeSummary,
    StoreSite,
    get_tested_name,
    is_standard_module,
)
from shortlist.languages.python.recording.operands import (
    CALL_STEP,
    GLOBAL,
    ITEM_STEP,
    LOCAL,
    NEW_CONTAINER,
    Operand,
    is_path,
)

CO_COROUTINE = 0x80


class ControlFlow:
    """The jumps and the variables of ``code``, which complete ``summary`` once it is scanned."""

    def __init__(self, code: CodeType, summary: CodeSummary) -> None:
        self._code = code
        self._summary = summary
        self.definitions: dict[str, Operand | None] = {}  # None if a variable has several.
        self.origins: dict[str, set[str]] = {}  # The names that each variable is computed from.
        self.loops: list[tuple[int, int]] = []
        self.assignment_offsets: dict[str, int] = {}  # The last one of each variable.
        self.loads: list[tuple[int, str]] = []
        self.branches: list[tuple[int, int, frozenset[str]]] = []  # With target and tested names.
        self.exits: list[tuple[int, int]] = []  # Unconditional jumps and returns, with targets.
        self.handler_offsets: set[int] = set()  # Those that can catch an exception.
        self.method_names: set[str] = set()
        self.searched_globals: set[str] = set()  # The right operands of ``in``.
        # The calls whose result is not used, by offset, line and the path of the callee.
        self.discarded_calls: list[tuple[int, int, Operand]] = []

    def complete_summary(self) -> None:
        """Add the conditions to the summary, and tell which of its stores they guard."""
        summary = self._summary
        summary.conditions = self._list_conditions()
        if summary.conditions:
            summary.stores += self._infer_stores()
        summary.stores = [site for site in summary.stores if self._complete_site(site)]

    def _infer_stores(self) -> list[StoreSite]:
        """Return the calls that may change what a condition before them has tested.

        The store itself may be in a library or in a callback, where no guard is on the stack.
        """
        code, summary = self._code, self._summary
        changeable_globals = set(self.searched_globals)
        for inner in code.co_consts:
            changeable_globals.update(inner.co_names if type(inner) is CodeType else ())
        is_coroutine = code.co_flags & CO_COROUTINE
        sites = {site.name: site for site in summary.stores}
        known_count = len(sites)
        for offset, line, callee in self.discarded_calls:
            receiver = callee[:-1]
            is_method = len(callee) > 2 and receiver[1:] not in (("self",), ("cls",))
            for name in summary.get_tested_names(offset) - sites.keys() - self.method_names:
                owners = summary.owner_paths.get(name, ())
                if is_method and receiver in owners and not is_standard_module(receiver):
                    site = StoreSite(ATTRIBUTE, receiver, name, offset, line)
                    site.tested_path = (*receiver, name)
                elif (GLOBAL,) in owners and (is_coroutine or name in changeable_globals):
                    site = StoreSite(GLOBAL_VARIABLE, (GLOBAL, name), name, offset, line)
                    site.tested_path = site.target
                else:
                    continue
                sites[name] = site
        return list(sites.values())[known_count:]

    def _complete_site(self, site: StoreSite) -> bool:
        """Add what needs the whole code to ``site``. Return False if its target is a new object."""
        if site.kind in (ATTRIBUTE, ITEM) and site.target[0] == LOCAL:
            definition = self.definitions.get(site.target[1])
            if definition is NEW_CONTAINER:
                return len(site.target) > 2 and site.target[-1] != ITEM_STEP
            if definition and is_path(definition) and CALL_STEP not in definition:
                site.alias = definition + site.target[2:]
        tested_names = self._summary.get_tested_names(site.offset)
        site.is_guarded = site.is_guarded or site.name in tested_names
        if site.alias and site.kind == ITEM:
            site.name = get_tested_name(site.alias)
            site.is_guarded = site.is_guarded or site.name in tested_names
        if site.kind == ATTRIBUTE and site.key and not site.is_guarded:
            site.is_guarded = not tested_names.isdisjoint(("getattr", "hasattr", "__dict__"))
        if site.is_removal and not site.is_guarded:
            return False
        site.miss_line = self._find_miss_line(site)
        if any(start <= site.offset <= end for start, end in self.loops):
            site.may_also_hit = True
            site.key = site.key if site.kind == ATTRIBUTE else None
        return True

    def _find_miss_line(self, site: StoreSite) -> int:
        starts = [
            start
            for start, end, names in self._summary.conditions
            if start < site.offset < end and site.name in names
        ]
        if not starts:
            return 0
        start = min(starts)
        if site.value_variable and self.assignment_offsets.get(site.value_variable, 0) < start:
            return 0
        miss_offset = next(
            (end for offset, end, _ in self.branches if offset == start and end <= site.offset),
            start,
        )
        condition_line = 0
        for first_offset, end_offset, line in self._code.co_lines():
            if first_offset <= start < end_offset:
                condition_line = line or 0
            is_skipped = miss_offset < end_offset and first_offset <= site.offset
            if is_skipped and line and line != condition_line:
                return line
        return condition_line

    def _list_conditions(self) -> list[tuple[int, int, frozenset[str]]]:
        """Return the conditions. Each reaches as far as any exit from the code that it skips."""
        conditions = []
        exits = sorted(self.exits + [(start, end) for start, end, _ in self.branches])
        offsets, targets = [offset for offset, _ in exits], [target for _, target in exits]
        for start, end, names in self.branches:
            inner_targets = targets[bisect_right(offsets, start) : bisect_right(offsets, end - 1)]
            conditions.append((start, max([end, *inner_targets]), names))
        if not self.handler_offsets:
            return conditions
        # An exception is a test too, as in ``try: return cache[key]``.
        for start, end, handler in _read_exception_table(self._code):
            if handler in self.handler_offsets:
                loaded = {name for offset, name in self.loads if start <= offset < end}
                names = frozenset(loaded).union(
                    *(self.origins.get(name[1:], ()) for name in loaded)
                )
                conditions.append((handler, len(self._code.co_code), names))
        return conditions


def _read_exception_table(code: CodeType) -> list[tuple[int, int, int]]:
    """Return the start, the end and the handler's offset of each protected range in ``code``."""
    numbers, number = [], 0
    for byte in code.co_exceptiontable:  # Six bits each, and a flag that more follow.
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(2 * number)
            number = 0
    ranges = zip(numbers[::4], numbers[1::4], numbers[2::4], strict=True)
    return [(start, start + length, handler) for start, length, handler in ranges]
