"""``--shard``: assign each test of a plan to one shard.

Shards cannot communicate, and each may have different records. So the assignment is computed from a
``ShardingSnapshot`` that they all share, and never from whether this shard selects the test. Then
every test has exactly one shard.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from heapq import heapreplace
from math import inf
from os import fsencode
from typing import NamedTuple
from zlib import crc32

from shortlist.planning.budget import estimate_seconds
from shortlist.planning.shared_setup import NO_SETUPS, SetupSet, sum_setup_seconds

# The search for the shortest makespan ends when its bounds are within this ratio.
MAKESPAN_TOLERANCE = 1.005


class ShardingSnapshot(NamedTuple):
    """What was known before the first shard ran. It is stored as a JSON array."""

    seconds: dict[str, float | None]  # Of every known test.
    scores: dict[str, tuple[int, float, float]]  # Of each selected test: weight, score and value.
    collected_files: list[str]  # The test files that need no collection.
    # The duration and tests of each. A snapshot from release 0.1.0 ends before this field.
    shared_setups: Sequence[tuple[float, list[str]]] = ()


class _TestGroup(NamedTuple):
    """Tests that need the same set-ups, or one test that needs none."""

    setups: SetupSet
    tests: list[tuple[str, float]]  # Ids and durations, the longest first.

    @property
    def seconds(self) -> float:
        return sum_setup_seconds(self.setups) + sum(seconds for _, seconds in self.tests)


def assign_by_duration(
    seconds: Mapping[str, float | None],
    shard_count: int,
    typical_seconds: float,
    setups_by_test: Mapping[str, SetupSet],
) -> dict[str, int]:
    """Return a shard index for each test in ``seconds``, so that the slowest shard ends early.

    Each shard pays once for every set-up in ``setups_by_test`` that its tests need.
    """
    tests = sorted(
        ((test, estimate_seconds(duration, typical_seconds)) for test, duration in seconds.items()),
        key=lambda test: (-test[1], test[0]),
    )
    if setups_by_test.keys().isdisjoint(seconds):
        return _assign_longest_first(tests, shard_count)
    return _assign_groups(_group_by_setups(tests, setups_by_test), shard_count)


def assign_round_robin(tests: Iterable[tuple[str, str]], shard_count: int) -> dict[str, int]:
    """Return a shard index for each of ``tests``, which are pairs of an id and a file.

    Each file's tests are distributed in the order of their ids, which needs no records.
    """
    counts_by_file: Counter[str] = Counter()
    shard_by_test = {}
    for test_id, test_file in sorted(tests):
        offset = crc32(fsencode(test_file))
        shard_by_test[test_id] = (offset + counts_by_file[test_file]) % shard_count
        counts_by_file[test_file] += 1
    return shard_by_test


def _assign_longest_first(tests: Iterable[tuple[str, float]], shard_count: int) -> dict[str, int]:
    """Assign each of ``tests``, which come longest first, to the shard with the least load."""
    heap = [(0.0, shard_index) for shard_index in range(shard_count)]
    shard_by_test = {}
    for test_id, seconds in tests:
        load, shard_index = heap[0]
        shard_by_test[test_id] = shard_index
        heapreplace(heap, (load + seconds, shard_index))
    return shard_by_test


def _group_by_setups(
    tests: Iterable[tuple[str, float]], setups_by_test: Mapping[str, SetupSet]
) -> list[_TestGroup]:
    """Return the groups of ``tests``, the longest first."""
    groups, tests_by_setups = [], defaultdict(list)
    for test_id, seconds in tests:
        if setups := setups_by_test.get(test_id):
            tests_by_setups[setups].append((test_id, seconds))
        else:
            groups.append(_TestGroup(NO_SETUPS, [(test_id, seconds)]))
    groups += (_TestGroup(setups, members) for setups, members in tests_by_setups.items())
    return sorted(groups, key=lambda group: -group.seconds)


def _assign_groups(groups: Sequence[_TestGroup], shard_count: int) -> dict[str, int]:
    """Bisect for the lowest load limit within which ``groups`` can be packed, as MULTIFIT does."""
    lower_bound = sum(seconds for group in groups for _, seconds in group.tests) / shard_count
    upper_bound = max_load = inf
    best_assignment: dict[str, int] = {}
    while upper_bound > lower_bound * MAKESPAN_TOLERANCE:
        if packing := _pack_groups(groups, shard_count, max_load):
            best_assignment, upper_bound = packing
        else:
            lower_bound = max_load
        max_load = (lower_bound + upper_bound) / 2
    return best_assignment


def _pack_groups(
    groups: Sequence[_TestGroup], shard_count: int, max_load: float
) -> tuple[dict[str, int], float] | None:
    """Return an assignment and its highest load, or None if a load would exceed ``max_load``.

    A group stays on one shard while it fits. It continues where the least set-up is unpaid.
    """
    loads = [0.0] * shard_count
    paid_setups = [NO_SETUPS] * shard_count
    shard_by_test = {}
    for setups, tests in groups:
        shard_index = None if setups else loads.index(min(loads))
        for test_id, seconds in tests:
            if shard_index is None or loads[shard_index] + seconds > max_load:
                unpaid = [sum_setup_seconds(setups - paid) for paid in paid_setups]
                fitting = [
                    (unpaid[index], load, index)
                    for index, load in enumerate(loads)
                    if load + unpaid[index] + seconds <= max_load
                ]
                if not fitting:
                    return None
                _, _, shard_index = min(fitting)
                loads[shard_index] += unpaid[shard_index]
                paid_setups[shard_index] |= setups
            loads[shard_index] += seconds
            shard_by_test[test_id] = shard_index
    return shard_by_test, max(loads)
