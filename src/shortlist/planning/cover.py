"""``--order cover``: the greedy set cover of each changed function's lines."""

from collections import Counter
from collections.abc import Iterable, Mapping
from heapq import heapify, heappop, heapreplace

from shortlist.model.lines import Lines, merge_lines
from shortlist.model.record import Row


def compute_weights(
    functions: Iterable[Mapping[str, Lines]], rows: Mapping[str, Row]
) -> dict[str, int]:
    """Return the summed weight of every test that enters one of ``functions``.

    Each function maps its tests to the lines that they ran. The durations in ``rows`` break ties.
    """
    weights: Counter[str] = Counter()
    entering_tests: dict[str, int] = {}
    for lines_by_test in functions:
        entering_tests.update(dict.fromkeys(lines_by_test, 0))
        weights.update(_cover_greedily(lines_by_test, rows))
    return entering_tests | weights


def _cover_greedily(lines_by_test: Mapping[str, Lines], rows: Mapping[str, Row]) -> dict[str, int]:
    """Return the tests of the cover, each with the number of lines that it adds.

    A test's gain can only shrink, so it is recomputed only when it is at the top of the heap.
    """
    heap = [(-lines.bit_count(), rows[test].seconds, test) for test, lines in lines_by_test.items()]
    heapify(heap)
    uncovered = merge_lines(lines_by_test.values())
    gains = {}
    while uncovered:
        negated_gain, seconds, test = heap[0]
        gain = (lines_by_test[test] & uncovered).bit_count()
        if gain == -negated_gain:
            gains[test] = gain
            uncovered &= ~lines_by_test[test]
            heappop(heap)
        elif gain:
            heapreplace(heap, (-gain, seconds, test))
        else:
            heappop(heap)
    return gains
