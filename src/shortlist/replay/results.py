"""The results of a replay of commits or mutants.

The fields of these classes are the JSON keys that docs/replay.md describes.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean, median
from typing import Any

CHANGE_KINDS = ("code", "non-code", "mixed")
TOP_METRICS = ("top_1", "top_5", "top_1_percent")
# The keys of ``discarded``.
BUILD_FAILURE = "doesn't build"
NO_TEST_FAILURE = "breaks no test"
MAX_MISSES_SHOWN = 10
MAX_DIFF_LINES_SHOWN = 40


@dataclass
class OrderResult:
    """How early one order reaches a failure of one mutant."""

    top_1: bool = False
    top_5: bool = False
    top_1_percent: bool = False
    position: int | None = None  # Of the first failure in the whole plan, from 1.
    first_failure_seconds: float | None = None

    def record_first_failure(self, position: int, seconds: float) -> None:
        """Keep the failure at ``position``, after ``seconds``, unless an earlier one is known."""
        if self.first_failure_seconds is None or seconds < self.first_failure_seconds:
            self.position, self.first_failure_seconds = position, seconds


@dataclass
class Trial:
    """The measurements for one commit or mutant."""

    id: str
    title: str
    kind: str  # One of CHANGE_KINDS.
    paths: list[str]
    edit: str = ""  # A diff. A commit has one only if a failure was missed.
    fault: str | None = None  # A mutant's kind of mutation.
    total: int = 0
    selected: int = 0
    selected_by_file: int | None = None
    failing: int = 0  # Tests and test files that the change broke.
    missed: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)  # Unselected, and failed for another reason.
    complete: bool = True  # False if some failures may not have been counted.
    seconds: float = 0.0  # Of the selected run, including selection and recording.
    full_seconds: float = 0.0
    cpu_seconds: float | None = None
    full_cpu_seconds: float | None = None
    estimated: bool = False  # True if earlier durations substitute for part of a run.
    orders: dict[str, OrderResult] = field(default_factory=dict)

    @property
    def is_caught(self) -> bool:
        """True if a selected test failed."""
        return self.failing > len(self.missed)

    def add_selected_by_file(self, test_count: int) -> None:
        self.selected_by_file = (self.selected_by_file or 0) + test_count

    def format_outcome(self) -> str:
        """Return the counts for a progress message, followed by any misses."""
        counts = (
            f"selected {self.selected} of {self.total}, "
            f"{self.failing} failing, {len(self.missed)} missed"
        )
        return f"{counts}\n{self.format_misses()}" if self.missed else counts

    def format_misses(self) -> str:
        """Return the missed tests, then the diff, unindented so that ``git apply`` accepts it."""
        lines = [f"MISSED at {self.id} ({self.title}):"]
        lines += (f"  {test_id}" for test_id in self.missed[:MAX_MISSES_SHOWN])
        if len(self.missed) > MAX_MISSES_SHOWN:
            lines.append(f"  and {len(self.missed) - MAX_MISSES_SHOWN} more")
        return "\n".join([*lines, *self.edit.splitlines()[:MAX_DIFF_LINES_SHOWN]])

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {
            "inclusiveness": _compute_ratio(self.failing - len(self.missed), self.failing),
            "share": _compute_ratio(self.selected, self.total),
            "time_ratio": _compute_ratio(self.seconds, self.full_seconds),
        }


@dataclass
class ReplayResult:
    replay: str  # "commits" or "mutants".
    quick: bool = False
    trials: list[Trial] = field(default_factory=list)
    discarded: Counter[str] = field(default_factory=Counter)  # Unmeasured changes, by cause.
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        trials = self.trials
        orders = dict.fromkeys(order for trial in trials for order in trial.orders)
        mutation_kinds = sorted({trial.fault for trial in trials if trial.fault})
        return {
            "replay": self.replay,
            "quick": self.quick,
            "total": compute_totals(trials),
            "kinds": {
                kind: compute_totals([trial for trial in trials if trial.kind == kind])
                for kind in CHANGE_KINDS
            },
            "faults": {
                kind: compute_totals([trial for trial in trials if trial.fault == kind])
                for kind in mutation_kinds
            },
            "orders": {order: _compute_order_totals(trials, order) for order in orders},
            "discarded": dict(self.discarded),
            "notes": self.notes,
            "changes": [trial.to_dict() for trial in trials],
        }


def compute_totals(trials: Sequence[Trial]) -> dict[str, Any]:
    """Return the totals of ``trials``.

    Inclusiveness and time ratios are ratios of sums. Shares are means over the trials.
    """
    failing_count = sum(trial.failing for trial in trials)
    missed_count = sum(len(trial.missed) for trial in trials)
    seconds = sum(trial.seconds for trial in trials)
    full_seconds = sum(trial.full_seconds for trial in trials)
    cpu_seconds = full_cpu_seconds = 0.0
    for trial in trials:
        if trial.cpu_seconds and trial.full_cpu_seconds:
            cpu_seconds += trial.cpu_seconds
            full_cpu_seconds += trial.full_cpu_seconds
    shares = [_compute_ratio(trial.selected, trial.total) for trial in trials]
    shares_by_file = [_compute_ratio(trial.selected_by_file, trial.total) for trial in trials]
    return {
        "changes": len(trials),
        "breaking": sum(trial.failing > 0 for trial in trials),
        "caught": sum(trial.is_caught for trial in trials),
        "failing": failing_count,
        "missed": missed_count,
        "inclusiveness": _compute_ratio(failing_count - missed_count, failing_count),
        "share": _compute_average(shares),
        "share_by_file": _compute_average(shares_by_file),
        "seconds": seconds,
        "full_seconds": full_seconds,
        "time_ratio": _compute_ratio(seconds, full_seconds),
        "cpu_ratio": _compute_ratio(cpu_seconds, full_cpu_seconds),
    }


def _compute_order_totals(trials: Sequence[Trial], order: str) -> dict[str, float | None]:
    results = [trial.orders[order] for trial in trials if order in trial.orders]
    seconds = [result.first_failure_seconds for result in results]
    top_shares = {
        metric: _compute_average(getattr(result, metric) for result in results)
        for metric in TOP_METRICS
    }
    return top_shares | {
        "median_position": _compute_average((result.position for result in results), median),
        "first_failure_seconds": _compute_average(seconds),
        "median_first_failure_seconds": _compute_average(seconds, median),
    }


def _compute_ratio(numerator: float | None, denominator: float) -> float | None:
    return numerator / denominator if denominator and numerator is not None else None


def _compute_average(
    values: Iterable[float | None], statistic: Callable[[list[float]], float] = fmean
) -> float | None:
    """Return ``statistic`` of the ``values`` that are not None, or None if there are none."""
    known_values = [value for value in values if value is not None]
    return statistic(known_values) if known_values else None
