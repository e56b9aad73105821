"""Derive the executed lines of one function from gcov's arc counters.

gcov has no counters for the arcs of a spanning tree of the function's flow graph. Their counts
follow from flow conservation: the counts that enter a basic block equal those that leave it.
"""

import struct
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, Self

# Line sets in chunks, by a key that combines a file's index and a chunk's index. One bit set as
# wide as the file for each basic block would take memory quadratic in the size of the file.
type LineChunks = dict[int, int]
type Arc = tuple[int, int]  # The source block and the target block.
type Equation = tuple[list[int], list[int]]  # The indexes of the arcs to add, and to subtract.


class FlowGraph(NamedTuple):
    """One function's graph, prepared so that it can be solved for many sets of counters."""

    counter_count: int
    equations: list[Equation]  # Each gives the count of the next arc from those of earlier arcs.
    blocks: list[tuple[list[int], LineChunks]]  # The indexes of a block's arcs, and its lines.
    entry_line: LineChunks
    is_startup: bool

    @classmethod
    def from_arcs(
        cls,
        counted_arcs: list[Arc],
        tree_arcs: list[Arc],
        lines_by_block: Mapping[int, LineChunks],
        entry_line: LineChunks,
        is_startup: bool,
    ) -> Self:
        """Build a graph. Raise ``ValueError`` if ``tree_arcs`` contains a cycle."""
        equations, arcs_by_block = _build_equations(counted_arcs, tree_arcs)
        blocks = [(arcs_by_block[block], lines) for block, lines in lines_by_block.items()]
        return cls(len(counted_arcs), equations, blocks, entry_line, is_startup)

    def find_executed_lines(self, counters: bytes) -> LineChunks:
        """Return the lines that ran, given one 64-bit value in ``counters`` per counted arc."""
        executed = dict(self.entry_line)
        if self.blocks:
            arc_counts = list(struct.unpack(f"<{self.counter_count}q", counters))
            get_count = arc_counts.__getitem__
            for added, subtracted in self.equations:
                arc_counts.append(sum(map(get_count, added)) - sum(map(get_count, subtracted)))
            for arc_indexes, lines in self.blocks:
                if any(map(get_count, arc_indexes)):
                    merge_line_sets(executed, lines)
        return executed


def merge_line_sets[Key](target: dict[Key, int], source: dict[Key, int]) -> None:
    """Add each line set in ``source`` to the one with the same key in ``target``."""
    for key, lines in source.items():
        target[key] = target.get(key, 0) | lines


def _build_equations(
    counted_arcs: list[Arc], tree_arcs: list[Arc]
) -> tuple[list[Equation], dict[int, list[int]]]:
    """Return an equation for each of ``tree_arcs`` in solving order, and each block's arcs."""
    incoming: dict[int, list[int]] = defaultdict(list)
    outgoing: dict[int, list[int]] = defaultdict(list)
    for arc_index, (source, target) in enumerate(counted_arcs):
        outgoing[source].append(arc_index)
        incoming[target].append(arc_index)
    unsolved: dict[int, set[int]] = defaultdict(set)
    for tree_index, endpoints in enumerate(tree_arcs):
        for block in endpoints:
            unsolved[block].add(tree_index)

    equations: list[Equation] = []
    leaves = [block for block, arcs in unsolved.items() if len(arcs) == 1]
    while leaves:
        block = leaves.pop()
        if not unsolved[block]:
            continue
        tree_index = unsolved[block].pop()
        source, target = tree_arcs[tree_index]
        entering, leaving = list(incoming[block]), list(outgoing[block])
        arc_index = len(counted_arcs) + len(equations)
        outgoing[source].append(arc_index)
        incoming[target].append(arc_index)
        equations.append((entering, leaving) if block == source else (leaving, entering))
        neighbor = target if block == source else source
        unsolved[neighbor].discard(tree_index)
        if len(unsolved[neighbor]) == 1:
            leaves.append(neighbor)
    if any(unsolved.values()):
        raise ValueError("the arcs without counters do not form a tree")

    arcs_by_block: dict[int, list[int]] = defaultdict(list)
    for block in incoming.keys() | outgoing.keys():
        arcs_by_block[block] = incoming[block] + outgoing[block]
    return equations, arcs_by_block
