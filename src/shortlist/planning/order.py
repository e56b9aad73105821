"""Score and sort the selected tests, and apply ``--top`` and ``--budget``."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf

from shortlist.config.plan_options import PlanOptions, has_test_limit, parse_budget
from shortlist.diff_coverage.coverage_index import CoverageIndex, RecordedFunction
from shortlist.model.errors import ShortlistError
from shortlist.model.history import History
from shortlist.model.plan import Reason, SelectedTest
from shortlist.model.record import Row
from shortlist.planning import budget, cover, likelihood
from shortlist.planning.history import PRIOR_FAILURE_RATE, get_failure_rate
from shortlist.planning.shared_setup import SetupSet, sum_setup_seconds
from shortlist.planning.similarity import EditSite
from shortlist.system.formatting import format_duration
lazy from shortlist.planning import learned

# Under --order cover, the score of a test that enters no changed function.
NON_COVERING_SCORE = -1.0


def get_recorded_seconds(row: Row) -> float | None:
    """Return the duration in ``row``, or None if the test has never run."""
    return row.seconds if row.has_run else None


def score_tests(
    reasons: Mapping[str, tuple[Reason, ...]],
    index: CoverageIndex,
    functions: Iterable[RecordedFunction],
    sites: Iterable[EditSite],
    history: History,
    options: PlanOptions,
) -> dict[str, SelectedTest]:
    """Score the known tests in ``reasons``. This runs once, before the suite lists its tests.

    Only ``--order cover`` reads ``functions``, and only ``auto`` reads ``sites``, so both may be
    generators.
    """
    rows = index.tests
    seconds = {test: get_recorded_seconds(rows[test]) for test in reasons}
    weights: dict[str, int] = {}
    values: Mapping[str, float]
    scores: Mapping[str, float]
    match options.order:
        case "cover":
            # A function whose tests are not all selected was only reformatted.
            coverage = map(index.find_entering_tests, functions)
            weights = cover.compute_weights(
                (tests for tests in coverage if tests.keys() <= reasons.keys()), rows
            )
            values = dict.fromkeys(reasons, 0) | weights
            scores = dict.fromkeys(reasons, NON_COVERING_SCORE) | weights
        case "history":
            scores = values = {
                test: PRIOR_FAILURE_RATE if duration is None else get_failure_rate(history, test)
                for test, duration in seconds.items()
            }
        case "learned":
            scores = values = learned.compute_scores(history, seconds, options.seed)
        case "suite":
            scores = values = dict.fromkeys(reasons, 0.0)
        case _:
            values = likelihood.compute_values(reasons, index, sites, history)
            typical_seconds = budget.get_typical_seconds(seconds.values())
            scores = {
                test: likelihood.compute_priority(
                    values[test], typical_seconds if duration is None else duration
                )
                for test, duration in seconds.items()
            }
    return {
        test: SelectedTest(
            test,
            test_reasons,
            seconds[test],
            rows[test].path,
            weights.get(test, 0),
            scores[test],
            values[test],
        )
        for test, test_reasons in reasons.items()
    }


def score_unrecorded_test(
    test_id: str, test_file: str, reason: Reason, order: str, typical_seconds: float
) -> SelectedTest:
    """Score under ``order`` a test that has no record, and so was not given to ``score_tests``."""
    match order:
        case "auto":
            value = likelihood.UNRECORDED_TEST_VALUE
            score = likelihood.compute_priority(value, typical_seconds)
        case "history" | "learned":
            value = score = PRIOR_FAILURE_RATE
        case "cover":
            value, score = 0.0, NON_COVERING_SCORE
        case _:
            value = score = 0.0
    return SelectedTest(test_id, (reason,), None, test_file, 0, score, value)


def sort_tests(tests: Sequence[SelectedTest], options: PlanOptions) -> list[SelectedTest]:
    """Return ``tests``, which come in the suite's order, in the order of ``options``.

    The result is deterministic, since every xdist worker must compute the same.
    """
    if options.order == "suite":
        return list(tests)
    if options.order == "cover":
        return sorted(
            tests, key=lambda t: (-t.score, inf if t.seconds is None else t.seconds, t.id)
        )
    if options.order != "auto" or has_test_limit(options):
        return sorted(tests, key=lambda test: (-test.score, test.seconds or 0.0, test.id))
    # A file's tests keep their order and are sorted as one, so that shared fixtures are built once.
    best_scores: dict[str, float] = {}
    for test in tests:
        group = test.test_file or test.id
        if test.score >= best_scores.get(group, -inf):
            best_scores[group] = test.score
    return sorted(tests, key=lambda test: -best_scores[test.test_file or test.id])


def apply_limits(
    tests: Sequence[SelectedTest],
    options: PlanOptions,
    full_run_seconds: float,
    typical_seconds: float,
    get_setups: Callable[[SelectedTest], SetupSet],
) -> tuple[list[SelectedTest], list[SelectedTest]]:
    """Return those of ``tests`` that run, in order, and those that ``--top`` or ``--budget`` omits.

    A percentage is of ``full_run_seconds``. A test without a duration costs ``typical_seconds``.
    Raise ``ShortlistError`` if the budget fits no test.
    """
    ordered = sort_tests(tests, options)
    if options.budget is None or not ordered:
        count = options.top or len(ordered)
        return ordered[:count], ordered[count:]
    capacity = parse_budget(options.budget).to_seconds(full_run_seconds)
    values = [test.value for test in ordered]
    costs = [budget.estimate_seconds(test.seconds, typical_seconds) for test in ordered]
    setups = list(map(get_setups, ordered))
    chosen_indexes = set(budget.solve_knapsack(values, costs, capacity, options.top, setups))
    if not chosen_indexes:
        raise _make_budget_error(options.budget, ordered, costs, setups)
    return (
        [test for index, test in enumerate(ordered) if index in chosen_indexes],
        [test for index, test in enumerate(ordered) if index not in chosen_indexes],
    )


def _make_budget_error(
    budget_text: str,
    tests: Sequence[SelectedTest],
    costs: Sequence[float],
    setups: Sequence[SetupSet],
) -> ShortlistError:
    totals = [cost + sum_setup_seconds(needed) for cost, needed in zip(costs, setups, strict=True)]
    index = totals.index(min(totals))
    verb = "has never run, and is estimated at" if tests[index].seconds is None else "takes"
    suffix = " with its shared set-up" if setups[index] else ""
    return ShortlistError(
        f"--budget {budget_text} fits none of the {len(tests)} affected tests: the shortest, "
        f"{tests[index].id}, {verb} {format_duration(totals[index])}{suffix}; "
        "raise the budget, or use --top"
    )
