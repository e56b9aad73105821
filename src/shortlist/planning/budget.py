"""``--budget``: choose the tests with the highest total value that fit in a duration."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import fsum

from shortlist.planning.shared_setup import NO_SETUPS, SetupSet, sum_setup_seconds

# The assumed duration of a test while no test has a recorded one.
DEFAULT_TEST_SECONDS = 1.0
# No test is free, so that a percentage of tests without durations is a percentage of their count.
MIN_TEST_SECONDS = 1e-6
# The number of items, on either side of the first that does not fit, whose subsets are searched.
CORE_RADIUS = 24
MAX_STATE_COUNT = 1000  # The subsets that this search retains.
ROUNDING_MARGIN = 1 + 1e-9


def get_typical_seconds(durations: Iterable[float | None]) -> float:
    """Return the median of the known ``durations``: the estimate for a test that has never run."""
    known = sorted([seconds for seconds in durations if seconds is not None])
    return known[len(known) // 2] if known else DEFAULT_TEST_SECONDS


def estimate_seconds(seconds: float | None, typical_seconds: float) -> float:
    """Return ``seconds``, or ``typical_seconds`` if that is None. The result is above zero."""
    return max(typical_seconds if seconds is None else seconds, MIN_TEST_SECONDS)


def solve_knapsack(
    values: Sequence[float],
    costs: Sequence[float],
    capacity: float,
    max_count: int | None = None,
    setups: Sequence[SetupSet] = (),
) -> list[int]:
    """Return the ascending indexes of at most ``max_count`` items that fit in ``capacity``.

    The total of their ``values`` is maximized, exactly for a few items and otherwise approximately.
    Of two equal items, the earlier is preferred, and remaining capacity is filled in index order.
    ``setups`` has the set-ups that each item needs; a set-up costs its duration once.
    """
    max_count = len(costs) if max_count is None else max_count
    knapsack = _Knapsack(values, costs, setups if any(setups) else ())
    capacity *= ROUNDING_MARGIN
    valuable = [i for i, cost in enumerate(costs) if cost <= capacity and values[i] > 0]
    if knapsack.setups:
        best = knapsack.maximize_with_setups(valuable, capacity, max_count)
    else:
        best = knapsack.maximize_value(valuable, capacity, max_count)
    return sorted(knapsack.fill_greedily([*best, *range(len(costs))], capacity, max_count))


class _Knapsack:
    """Items, identified by their index in ``values``, ``costs`` and ``setups``."""

    def __init__(
        self, values: Sequence[float], costs: Sequence[float], setups: Sequence[SetupSet]
    ) -> None:
        self.values = values
        self.costs = costs
        self.setups = setups

    def fill_greedily(self, indexes: Iterable[int], capacity: float, max_count: int) -> list[int]:
        """Return those of ``indexes`` that still fit in ``capacity`` when their turn comes."""
        costs, setups = self.costs, self.setups
        chosen: dict[int, None] = {}
        paid_setups = NO_SETUPS
        for index in indexes:
            if len(chosen) >= max_count:
                break
            cost = costs[index]
            if cost > capacity or index in chosen:
                continue
            if setups and not setups[index] <= paid_setups:
                cost += sum_setup_seconds(setups[index] - paid_setups)
                if cost > capacity:
                    continue
                paid_setups |= setups[index]
            chosen[index] = None
            capacity -= cost
        return list(chosen)

    def maximize_value(self, indexes: Sequence[int], capacity: float, max_count: int) -> list[int]:
        """Return the best subset of ``indexes``, for items without set-ups.

        Items far from the first that does not fit are decided by value per second, and those near
        it by a search of their subsets.
        """
        values, costs = self.values, self.costs
        by_density = sorted(
            (index for index in indexes if costs[index] <= capacity),
            key=lambda index: -values[index] / costs[index],
        )
        greedy = self.fill_greedily(by_density, capacity, len(by_density))
        break_rank = next(
            (rank for rank, index in enumerate(greedy) if index != by_density[rank]), len(greedy)
        )
        orders = [greedy, self._sort_by_value(by_density)]
        if break_rank < len(by_density):
            fixed = by_density[: max(break_rank - CORE_RADIUS, 0)]
            core = by_density[len(fixed) : break_rank + CORE_RADIUS]
            remaining_capacity = capacity - sum(costs[index] for index in fixed)
            orders.append([*fixed, *self._search_subsets(core, remaining_capacity), *by_density])
        if max_count < len(by_density):
            orders += [
                self._sort_by_value(self.fill_greedily(order, capacity, len(order)))
                for order in orders
            ]
        solutions = (self.fill_greedily(order, capacity, max_count) for order in orders)
        return max(solutions, key=self._sum_values)

    def maximize_with_setups(
        self, indexes: Sequence[int], capacity: float, max_count: int
    ) -> list[int]:
        """Return a good subset of ``indexes``, for items with set-ups.

        Each of a few greedy orders proposes the set-ups to pay for. With those fixed, the rest is
        a plain knapsack.
        """
        values, costs, setups = self.values, self.costs, self.setups
        user_counts = Counter(setup for index in indexes for setup in setups[index])
        setup_sets = {setups[index] for index in indexes}
        full_costs = {each: sum_setup_seconds(each) for each in setup_sets}
        amortized_costs = {
            each: fsum(setup.seconds / user_counts[setup] for setup in each) for each in setup_sets
        }
        orders = [
            sorted(indexes, key=lambda i: -values[i] / (costs[i] + amortized_costs[setups[i]])),
            sorted(indexes, key=lambda i: -values[i] / (costs[i] + full_costs[setups[i]])),
            self._sort_by_value(indexes),
        ]
        solutions = [self.fill_greedily(order, capacity, max_count) for order in orders]
        proposals = [NO_SETUPS.union(*{setups[i] for i in solution}) for solution in solutions]
        plain_knapsack = _Knapsack(values, costs, ())
        for paid_setups in dict.fromkeys([*proposals, NO_SETUPS]):
            eligible = [index for index in indexes if setups[index] <= paid_setups]
            remaining_capacity = capacity - sum_setup_seconds(paid_setups)
            solutions.append(plain_knapsack.maximize_value(eligible, remaining_capacity, max_count))
        return max(solutions, key=self._sum_values)

    def _sum_values(self, indexes: Iterable[int]) -> float:
        return sum(self.values[index] for index in indexes)

    def _sort_by_value(self, indexes: Iterable[int]) -> list[int]:
        return sorted(indexes, key=lambda index: -self.values[index])

    def _search_subsets(self, indexes: Sequence[int], capacity: float) -> list[int]:
        """Return the best subset of ``indexes``, by dynamic programming over the Pareto front."""
        states = [(0.0, 0.0, 0)]  # The cost, the negated value, and a bit for each item taken.
        for bit, index in enumerate(indexes):
            cost, value = self.costs[index], self.values[index]
            extended_states = [
                (total_cost + cost, negated_value - value, item_mask | 1 << bit)
                for total_cost, negated_value, item_mask in states
                if total_cost + cost <= capacity
            ]
            pareto_front: list[tuple[float, float, int]] = []
            for state in sorted(states + extended_states):
                if not pareto_front or state[1] < pareto_front[-1][1]:
                    pareto_front.append(state)
            # Sampling starts at the end, which is the most valuable state.
            stride = len(pareto_front) // MAX_STATE_COUNT + 1
            states = pareto_front[::-stride][::-1]
        _, _, best_mask = states[-1]
        return [index for bit, index in enumerate(indexes) if best_mask >> bit & 1]
