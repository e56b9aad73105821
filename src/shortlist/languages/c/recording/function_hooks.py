"""Convert the addresses that function hooks logged to dependencies and to a call graph.

An address combines a module id, in its high bits, with an offset in that module.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import batched
from typing import NamedTuple

from shortlist.languages.c import naming
from shortlist.languages.c.recording.errors import CoverageDataError
from shortlist.languages.c.recording.paths import PathResolver
from shortlist.languages.c.recording.programs import Program, Unit
from shortlist.languages.c.recording.symbols import FunctionEntry, find_function_entries
from shortlist.languages.c.recording.trace import OFFSET_BITS
from shortlist.model import keys
from shortlist.model.lines import Lines
from shortlist.model.record import Record, Row
from shortlist.model.tree import FunctionSpan
from shortlist.runners.observation import Observation

# Each lookup reads a program's line tables, so calls are buffered up to this size.
MAX_PENDING_BYTES = 24 << 20


class ResolvedFunction(NamedTuple):
    path: str
    span: FunctionSpan
    lines: Lines  # The lines on which a test that enters the function depends.
    scope_keys: tuple[str, ...]


class CallResolver:
    """Buffers the calls of many tests, and resolves their addresses in batches."""

    def __init__(
        self,
        paths: PathResolver,
        find_functions: Callable[[str], list[FunctionSpan]],
        get_unit_key: Callable[[Unit], str],
    ) -> None:
        self._paths = paths
        self._find_functions = find_functions
        self._get_unit_key = get_unit_key
        self._programs: dict[int, Program] = {}  # By module id.
        self._errors: dict[int, str] = {}  # By module id.
        self._functions: dict[int, ResolvedFunction | None] = {}  # By address.
        self._call_edges: set[tuple[int, ...]] = set()  # The callee's and the caller's address.
        self._pending: list[tuple[Observation, bytes]] = []
        self._pending_byte_count = 0

    def add_calls(
        self, observation: Observation, calls: bytes, programs: Mapping[int, Program]
    ) -> None:
        """Queue ``calls``, the address pairs from a trace, whose module ids ``programs`` maps.

        ``observation`` is complete after the next ``resolve_pending_calls``.
        """
        for module_id, program in programs.items():
            if self._programs.setdefault(module_id, program) is not program:
                self._errors[module_id] = f"{program.path} was rebuilt while tests ran"
        self._pending.append((observation, calls))
        self._pending_byte_count += len(calls)
        if self._pending_byte_count > MAX_PENDING_BYTES:
            self.resolve_pending_calls()

    def resolve_pending_calls(self) -> None:
        """Add the functions that each queued test entered to its observation."""
        for _, calls in self._pending:
            self._call_edges.update(batched(memoryview(calls).cast("Q").tolist(), 2, strict=True))
        callees = {callee for callee, _ in self._call_edges}
        self._resolve_addresses(callees.difference(self._functions))
        project_addresses = {address for address, function in self._functions.items() if function}
        for observation, calls in self._pending:
            entered = set(memoryview(calls).cast("Q")[::2])
            lines_by_path: dict[str, Lines] = defaultdict(int)
            scope_keys: set[str] = set()
            for function in filter(None, map(self._functions.get, entered & project_addresses)):
                lines_by_path[function.path] |= function.lines
                scope_keys.update(function.scope_keys)
            observation.add_lines(lines_by_path, scope_keys)
            if self._errors:
                module_ids = {address >> OFFSET_BITS for address in entered}
                for module_id in self._errors.keys() & module_ids:
                    observation.incomplete_reason = self._errors[module_id]
        self._pending = []
        self._pending_byte_count = 0

    def build_call_graph(self) -> Iterator[Record]:
        """Yield a record for each caller, with the first line of each function that it called."""
        callees: dict[tuple[str, str], dict[str, Lines]] = defaultdict(lambda: defaultdict(int))
        for callee_address, caller_address in self._call_edges:
            callee = self._functions.get(callee_address)
            caller = self._functions.get(caller_address)
            if callee and caller and caller.span.name and callee.span.name:
                dependencies = callees[caller.path, caller.span.name]
                dependencies[keys.CODE + callee.path] |= 1 << callee.span.first_line
        for (path, name), dependencies in sorted(callees.items()):
            row = Row(f"{naming.CALLS_PREFIX}{path} {name}", "site", path=path, function_name=name)
            yield Record(row, dict(dependencies))

    def _resolve_addresses(self, addresses: set[int]) -> None:
        self._functions.update(dict.fromkeys(addresses))
        addresses_by_module = defaultdict(list)
        for address in sorted(addresses):
            addresses_by_module[address >> OFFSET_BITS].append(address)
        for module_id in addresses_by_module.keys() & self._programs.keys():
            module_addresses = addresses_by_module[module_id]
            offsets = [address - (module_id << OFFSET_BITS) for address in module_addresses]
            try:
                entries = find_function_entries(self._programs[module_id], offsets, self._paths)
            except CoverageDataError as error:
                self._errors[module_id] = str(error)
                continue
            for address, entry in zip(module_addresses, entries, strict=True):
                self._functions[address] = self._resolve_function(entry) if entry else None

    def _resolve_function(self, entry: FunctionEntry) -> ResolvedFunction:
        enclosing_spans = [
            span
            for span in self._find_functions(entry.path)
            if span.first_line <= entry.line <= span.last_line
        ]
        lines = 1 << entry.line
        # Hooks do not show which lines ran, so without counters all lines of the function count.
        if not all(unit.has_counters for unit in entry.units):
            for span in enclosing_spans:
                lines |= span.lines
        return ResolvedFunction(
            entry.path,
            enclosing_spans[0] if enclosing_spans else FunctionSpan("", entry.line, entry.line),
            lines & ~1,  # Line 0 marks compiler-generated code.
            tuple(map(self._get_unit_key, entry.units)),
        )
