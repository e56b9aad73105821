"""``--order learned``: a policy that is rewarded for early failures.

A test's priority is a weighted sum of features of its history. After each run, the weights take one
step up the gradient of the log-probability that the policy (a softmax over priorities) puts each
failing test before all that passed.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import exp, log1p, sqrt, tanh
from operator import mul
from random import Random
from typing import NamedTuple

from shortlist.model.history import NEVER_RAN, History, OutcomeStatistics, hash_test_id
from shortlist.planning.history import compute_decayed_rate

LEARNING_RATE = 0.035
# Each step also moves the weights this fraction of the way to the prior, which bounds them.
WEIGHT_DECAY = 0.006
# How much a priority falls with the duration. This is not learned, since the reward ignores time.
DURATION_PENALTY = 0.15
JITTER = 0.066  # The amplitude of seeded noise, which rotates tests with equal features.
MAX_RUN_COUNT = 255  # The cap on a test's run count, as a feature.
MAX_RELATIVE_DURATION = 10  # The cap on a duration, as a multiple of the mean.
PRIORITY_MIDPOINT = 2.5  # The priority whose score is 0.5.


class Features(NamedTuple):
    """The features of one test, or a weight for each."""

    is_new: float = 0.0
    failed_last: float = 0.0
    recent_rate: float = 0.0
    lifetime_rate: float = 0.0
    ever_failed: float = 0.0
    failure_recency: float = 0.0
    log_failure_streak: float = 0.0
    log_onset_count: float = 0.0
    just_fixed: float = 0.0
    log_run_count: float = 0.0
    # A pass grows stale while the test is not run. This is what makes the order explore.
    just_passed: float = 0.0
    staleness: float = 0.0
    staleness_times_rate: float = 0.0
    # The fraction of tests that failed with it. If most did, the cause was seldom specific to it.
    current_cofailure_rate: float = 0.0
    past_cofailure_rate: float = 0.0
    log_relative_duration: float = 0.0
    relative_duration: float = 0.0


# The names that differ in the store's format.
_STORED_NAME_BY_FEATURE = {
    "is_new": "new",
    "failure_recency": "failed_lately",
    "log_failure_streak": "streak",
    "log_onset_count": "relapses",
    "just_fixed": "just_mended",
    "log_run_count": "experience",
    "staleness": "stale_pass",
    "staleness_times_rate": "stale_suspect",
    "current_cofailure_rate": "failed_in_crowd",
    "past_cofailure_rate": "once_failed_in_crowd",
    "log_relative_duration": "slowness",
    "relative_duration": "heaviness",
}
_STORED_NAMES = [_STORED_NAME_BY_FEATURE.get(name, name) for name in Features._fields]

# The initial weights, found by policy search over public CI histories; see docs/replay.md.
PRIOR = Features(
    is_new=1.55,
    failed_last=1.32,
    recent_rate=1.9,
    lifetime_rate=1.05,
    ever_failed=0.1,
    failure_recency=0.55,
    log_failure_streak=0.79,
    log_onset_count=0.1,
    just_fixed=0.41,
    log_run_count=-0.18,
    just_passed=-0.95,
    staleness=0.1,
    staleness_times_rate=0.35,
    current_cofailure_rate=-0.43,
    past_cofailure_rate=-0.74,
    log_relative_duration=0.14,
    relative_duration=-0.55,
)


def compute_scores(
    history: History, seconds: Mapping[str, float | None], seed: int
) -> dict[str, float]:
    """Return a score from 0 to 1 for each test in ``seconds``. A higher score runs earlier.

    The duration is None for a test that has never run. ``seed`` determines the jitter.
    """
    weights, mean_seconds = _load_weights(history), _compute_mean_seconds(seconds)
    salt = Random(f"{seed} {history.run_count}").getrandbits(32) | 1
    # Most tests have the same statistics and recent outcomes as many others.
    base_priorities: dict[tuple[OutcomeStatistics, str], float] = {}
    scores_by_test = {}
    for test_id, duration in seconds.items():
        test_hash = hash_test_id(test_id)
        statistics = history.statistics.get(test_hash, NEVER_RAN)
        state = (statistics, history.recent_outcomes.get(test_id, ""))
        if state not in base_priorities:
            features = _compute_features(*state, history.run_count)
            base_priorities[state] = _compute_dot_product(weights, features) - PRIORITY_MIDPOINT
        jitter = JITTER * ((test_hash ^ salt) * salt & 0xFFFFFFFF) / 0xFFFFFFFF
        log_duration, relative_duration = _compute_duration_features(duration, mean_seconds)
        priority = (
            base_priorities[state]
            + (weights.log_relative_duration - DURATION_PENALTY) * log_duration
            + weights.relative_duration * relative_duration
            + jitter
        )
        scores_by_test[test_id] = (1 + tanh(priority / 2)) / 2
    return scores_by_test


def update_weights(
    history: History, failures: Mapping[str, bool], seconds: Mapping[str, float | None]
) -> None:
    """Add a run to ``history``, and update the weights in it.

    ``failures`` says whether each test that ran failed. ``seconds`` has the durations that were
    known before the run.
    """
    if 0 < sum(failures.values()) < len(failures):
        weights = _load_weights(history)
        gradient = _compute_gradient(weights, *_count_examples(history, failures, seconds))
        terms = zip(_STORED_NAMES, weights, gradient, PRIOR, strict=True)
        history.learner["weights"] = {
            name: round(weight + LEARNING_RATE * slope - WEIGHT_DECAY * (weight - prior), 5)
            for name, weight, slope, prior in terms
        }
    history.add_outcomes(failures)


def _count_examples(
    history: History, failures: Mapping[str, bool], seconds: Mapping[str, float | None]
) -> tuple[dict[Features, int], dict[Features, int]]:
    """Return the number of failed tests, and of passed tests, for each feature vector."""
    mean_seconds = _compute_mean_seconds(seconds)
    state_counts = Counter(
        (
            has_failed,
            history.get_statistics(test_id),
            history.recent_outcomes.get(test_id, ""),
            _compute_duration_features(seconds.get(test_id), mean_seconds, digit_count=1),
        )
        for test_id, has_failed in failures.items()
    )
    failure_counts: Counter[Features] = Counter()
    pass_counts: Counter[Features] = Counter()
    for (has_failed, statistics, outcomes, duration_features), count in state_counts.items():
        log_duration, relative_duration = duration_features
        features = _compute_features(statistics, outcomes, history.run_count)._replace(
            log_relative_duration=log_duration, relative_duration=relative_duration
        )
        counts = failure_counts if has_failed else pass_counts
        counts[features] += count
    return failure_counts, pass_counts


def _compute_gradient(
    weights: Features, failure_counts: Mapping[Features, int], pass_counts: Mapping[Features, int]
) -> list[float]:
    def compute_odds(features: Features) -> float:
        return exp(_compute_dot_product(weights, features))

    pass_odds = [count * compute_odds(features) for features, count in pass_counts.items()]
    total_pass_odds, failure_count = sum(pass_odds), sum(failure_counts.values())
    # The probability that a passing test would have run first. A predicted failure adds nothing.
    regrets = [
        count / failure_count * total_pass_odds / (total_pass_odds + compute_odds(features))
        for features, count in failure_counts.items()
    ]
    failure_columns = zip(*failure_counts, strict=True)
    pass_columns = zip(*pass_counts, strict=True)
    return [
        _compute_dot_product(regrets, failure_column)
        - sum(regrets) * _compute_dot_product(pass_odds, pass_column) / total_pass_odds
        for failure_column, pass_column in zip(failure_columns, pass_columns, strict=True)
    ]


def _compute_features(
    statistics: OutcomeStatistics, outcomes: str, suite_run_count: int
) -> Features:
    """Return a test's features, except those of its duration. ``outcomes`` are its recent ones."""
    if not statistics.run_count and not outcomes:
        return Features(is_new=1.0)
    lifetime_rate = statistics.failure_count / (statistics.run_count + 2)
    recency = 1 / sqrt(1 + statistics.passes_since_failure) if statistics.failure_count else 0.0
    features = Features(
        recent_rate=compute_decayed_rate(outcomes),
        lifetime_rate=lifetime_rate,
        ever_failed=statistics.failure_count > 0,
        failure_recency=recency,
        log_failure_streak=log1p(len(outcomes) - len(outcomes.rstrip("F"))),
        just_fixed=statistics.passes_since_failure == 1,
        log_run_count=log1p(min(statistics.run_count, MAX_RUN_COUNT)),
    )
    cofailure_rate = statistics.failed_percent / 100
    if outcomes.endswith("F"):
        return features._replace(failed_last=1.0, current_cofailure_rate=cofailure_rate)
    staleness = log1p(suite_run_count - statistics.last_run)
    return features._replace(
        log_onset_count=log1p(statistics.onset_count),
        just_passed=not staleness,
        staleness=staleness,
        staleness_times_rate=staleness * lifetime_rate,
        past_cofailure_rate=cofailure_rate,
    )


def _compute_duration_features(
    seconds: float | None, mean_seconds: float, digit_count: int = 6
) -> tuple[float, float]:
    """Return ``log_relative_duration`` and ``relative_duration``.

    With a lower ``digit_count``, more tests have equal features.
    """
    ratio = 1.0 if seconds is None else round(seconds / mean_seconds, digit_count)
    return log1p(ratio), min(ratio, MAX_RELATIVE_DURATION)


def _load_weights(history: History) -> Features:
    stored_weights = history.learner.get("weights", {})
    return Features._make(map(stored_weights.get, _STORED_NAMES, PRIOR, strict=True))


def _compute_mean_seconds(seconds: Mapping[str, float | None]) -> float:
    known = [duration for duration in seconds.values() if duration is not None]
    return sum(known) / len(known) if any(known) else 1.0


def _compute_dot_product(left: Iterable[float], right: Iterable[float]) -> float:
    return float(sum(map(mul, left, right, strict=True)))
