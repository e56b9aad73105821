"""Replay a CI history under one order, and score how early it finds the failures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from shortlist.config.plan_options import Budget
from shortlist.model.history import History
from shortlist.planning import history as failure_rates
from shortlist.planning import learned
from shortlist.replay.cycles import Cycle

# A cycle's tests, each with its duration when it last ran.
type LastDurations = Mapping[str, float | None]
# Takes a seed too, and returns each test's score. Higher scores run earlier.
type Scorer = Callable[[History, LastDurations, int], Mapping[str, float]]


def _score_by_rate_per_second(
    history: History, durations: LastDurations, seed: int
) -> dict[str, float]:
    mean_seconds = fmean([seconds for seconds in durations.values() if seconds] or [1.0])
    scores = {}
    for test_id, rate in failure_rates.compute_scores(history, durations).items():
        seconds = durations[test_id]
        scores[test_id] = rate / max(
            mean_seconds if seconds is None else seconds, mean_seconds / 1000
        )
    return scores


def _score_by_last_outcome(
    history: History, durations: LastDurations, seed: int
) -> dict[str, float]:
    return {
        test_id: float(history.recent_outcomes.get(test_id, "").endswith("F"))
        for test_id in durations
    }


SCORERS: dict[str, Scorer] = {
    "learned": learned.compute_scores,
    "history": lambda history, durations, seed: failure_rates.compute_scores(history, durations),
    "history-per-second": _score_by_rate_per_second,
    "last-failed": _score_by_last_outcome,
    "random": lambda history, durations, seed: dict.fromkeys(durations, 0.0),
    "suite": lambda history, durations, seed: {
        test_id: -index for index, test_id in enumerate(durations)
    },
}


class CycleResult(NamedTuple):
    """The fields are JSON keys."""

    cycle: str
    ran: list[str]
    failing: int
    found: int
    napfd: float | None  # None for a cycle without failures.


@dataclass
class HistoryResult:
    order: str
    cycles: list[CycleResult]

    @property
    def napfd(self) -> float | None:
        """The mean over the cycles with failures, or None if there are none."""
        scores = [cycle.napfd for cycle in self.cycles if cycle.napfd is not None]
        return fmean(scores) if scores else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "napfd": self.napfd,
            "order": self.order,
            "cycles": [cycle._asdict() for cycle in self.cycles],
        }


def replay_history(cycles: Sequence[Cycle], order: str, budget: Budget, seed: int) -> HistoryResult:
    """Return the scores of ``order`` on ``cycles``, each limited to ``budget``.

    The order sees the names of a cycle's tests, and the outcomes and durations of only those that
    it ran earlier. ``seed`` breaks ties.
    """
    history, rng = History(), Random(seed)
    observed_durations: dict[str, float] = {}
    results = []
    for cycle in cycles:
        last_durations = {test_id: observed_durations.get(test_id) for test_id in cycle.durations}
        scores = SCORERS[order](history, last_durations, seed)
        queue = sorted(last_durations)
        rng.shuffle(queue)
        queue.sort(key=scores.__getitem__, reverse=True)
        budget_seconds = budget.to_seconds(sum(cycle.durations.values()))
        executed_tests = _fit_into_budget(queue, cycle.durations, budget_seconds)
        results.append(_score_cycle(cycle, executed_tests))
        outcomes = {test_id: test_id in cycle.failed_tests for test_id in executed_tests}
        learned.update_weights(history, outcomes, last_durations)
        observed_durations |= {test_id: cycle.durations[test_id] for test_id in executed_tests}
    return HistoryResult(order, results)


def _fit_into_budget(
    queue: Sequence[str], durations: Mapping[str, float], budget_seconds: float
) -> list[str]:
    """Return the tests in ``queue``, skipping each that exceeds the rest of ``budget_seconds``."""
    limit = budget_seconds * (1 + 1e-12)  # A sum rounds differently in another order.
    test_ids, total_seconds = [], 0.0
    for test_id in queue:
        if total_seconds + durations[test_id] <= limit:
            total_seconds += durations[test_id]
            test_ids.append(test_id)
    return test_ids


def _score_cycle(cycle: Cycle, executed_tests: list[str]) -> CycleResult:
    gains = [
        1 - (index + 0.5) / len(cycle.durations)
        for index, test_id in enumerate(executed_tests)
        if test_id in cycle.failed_tests
    ]
    failure_count = len(cycle.failed_tests)
    napfd = sum(gains) / failure_count if failure_count else None
    return CycleResult(cycle.name, executed_tests, failure_count, len(gains), napfd)
