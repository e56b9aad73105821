"""``--order history``: tests that failed recently come first."""

from collections.abc import Iterable

from shortlist.model.history import History

SMOOTHING_FACTOR = 0.3  # The weight of the latest outcome.
PRIOR_FAILURE_RATE = 0.5  # The rate of a test that has never run.


def get_failure_rate(history: History, test_id: str) -> float:
    """Return the decayed failure rate of ``test_id``, or 0 if it has not failed recently."""
    return compute_decayed_rate(history.recent_outcomes.get(test_id, ""))


def compute_scores(history: History, test_ids: Iterable[str]) -> dict[str, float]:
    """Return the failure rate of each of ``test_ids``.

    Rates start from ``PRIOR_FAILURE_RATE``, so that a test with few runs keeps a high score.
    """
    retention = 1 - SMOOTHING_FACTOR
    rates = {}
    for test_id in test_ids:
        statistics = history.get_statistics(test_id)
        rate = get_failure_rate(history, test_id)
        if not rate and statistics.failure_count:  # The failure is older than the recent outcomes.
            rate = SMOOTHING_FACTOR * retention**statistics.passes_since_failure
        rates[test_id] = rate + PRIOR_FAILURE_RATE * retention**statistics.run_count
    return rates


def compute_decayed_rate(outcomes: str) -> float:
    """Return the exponential moving average of the failures in ``outcomes``, oldest first."""
    rate = 0.0
    for outcome in outcomes:
        sample = 1.0 if outcome == "F" else 0.0
        rate += SMOOTHING_FACTOR * (sample - rate)
    return rate
