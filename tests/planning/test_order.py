"""Cover weights, budgets and the validation of plan options."""

import pickle
from itertools import combinations
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.config.plan_options import PlanOptions, parse_budget, validate_options
from shortlist.model.errors import ShortlistError
from shortlist.model.lines import make_lines
from shortlist.model.plan import NEW, SelectedTest
from shortlist.model.record import Row
from shortlist.planning import cover
from shortlist.planning.budget import solve_knapsack
from shortlist.planning.order import sort_tests
from shortlist.planning.plan_builder import build_plan
from shortlist.planning.summary import format_summary
from tests.planning.helpers import (
    list_test_ids,
    make_reader_record,
    open_simulated_run,
    simulate_plan,
    simulate_run,
    write_files,
)

TESTS = "abcdefgh"


def compute_reference_weights(functions, seconds):
    total = {}
    for covered in functions:
        total |= {test: total.get(test, 0) for test in covered}
        uncovered = set().union(*covered.values())
        while uncovered:
            best = min(
                (-len(lines & uncovered), seconds[test], test) for test, lines in covered.items()
            )[2]
            total[best] += len(covered[best] & uncovered)
            uncovered -= covered[best]
    return total


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(
        st.dictionaries(st.sampled_from(TESTS), st.sets(st.integers(1, 12), min_size=1)), max_size=4
    ),
    st.fixed_dictionaries(dict.fromkeys(TESTS, st.sampled_from([0.0, 1.0, 2.0]))),
)
def test_cover_weights_equal_a_set_based_reference(functions, seconds):
    bitmaps = [
        {test: make_lines(lines) for test, lines in covered.items()} for covered in functions
    ]
    rows = {test: Row(test, seconds=duration) for test, duration in seconds.items()}
    assert cover.compute_weights(bitmaps, rows) == compute_reference_weights(functions, seconds)


@pytest.mark.parametrize("seed", range(40))
def test_knapsack_finds_the_optimal_value(seed):
    rng = Random(seed)
    values, costs = ([rng.randrange(low, 20) for _ in range(9)] for low in (0, 1))
    capacity = rng.randrange(1, 60)
    subsets = (subset for size in range(10) for subset in combinations(range(9), size))
    best = max(
        sum(values[i] for i in subset)
        for subset in subsets
        if sum(costs[i] for i in subset) <= capacity
    )
    chosen_indexes = solve_knapsack(values, costs, capacity)
    remaining_capacity = capacity - sum(costs[i] for i in chosen_indexes)
    assert sum(values[i] for i in chosen_indexes) == best
    assert remaining_capacity >= 0
    assert all(costs[i] > remaining_capacity for i in range(9) if i not in chosen_indexes)
    assert len(solve_knapsack(values, costs, capacity, max_count=2)) <= 2


@pytest.fixture
def records(tmp_path):
    """Record five tests, and change a file that four of them read."""
    records = [
        *(make_reader_record(f"t{s}", s, "a.txt") for s in (1, 2, 3, 4)),
        make_reader_record("other", 10, "b.txt"),
    ]
    write_files(tmp_path, {"a.txt": "1", "b.txt": "1"})
    simulate_run(tmp_path, records)
    write_files(tmp_path, {"a.txt": "2"})
    return records


def test_tests_omitted_by_top_are_counted_and_stay_selected(tmp_path, records):
    assert "1 affected left out" in format_summary(simulate_plan(tmp_path, top=3))
    assert simulate_run(tmp_path, records, top=3) == ["t1", "t2", "t3"]
    assert list_test_ids(simulate_plan(tmp_path)) == ["t4"]


@pytest.mark.parametrize(
    ("budget", "expected"), [("3s", 2), ("0.1m", 3), ("30%", 3), ("100%", 4), ("1h", 4)]
)
def test_budget_is_a_duration_or_a_percentage_of_the_full_run(tmp_path, records, budget, expected):
    result = simulate_plan(tmp_path, budget=budget)
    assert list_test_ids(result) == ["t1", "t2", "t3", "t4"][:expected]
    assert len(result.omitted_tests) == 4 - expected


def test_budget_that_fits_no_test_is_rejected(tmp_path, records):
    with pytest.raises(
        ShortlistError, match=r"fits none of the 4 affected tests: the shortest, t1, takes 1\.0 s"
    ):
        simulate_plan(tmp_path, budget="500ms")


@pytest.mark.parametrize("order", ["auto", "history", "learned"])
def test_recent_failure_ranks_first(tmp_path, records, order):
    simulate_run(
        tmp_path,
        [*records[:2], make_reader_record("t3", 3, "a.txt", outcome="failed"), *records[3:]],
    )
    write_files(tmp_path, {"a.txt": "3"})
    assert list_test_ids(simulate_plan(tmp_path, order=order, top=1)) == ["t3"]


def test_pickled_selection_gives_the_same_plan(tmp_path, records):
    simulated_run = open_simulated_run(tmp_path, shard="1/2", budget="50%")
    selection = simulated_run.select_tests()
    simulated_run.close()
    assert build_plan(pickle.loads(pickle.dumps(selection))) == build_plan(selection)


def test_default_order_sorts_files_and_keeps_the_order_within_each():
    scores = {"a.py::x": 1, "a.py::y": 2, "b.py::x": 0, "b.py::y": 3}
    tests = [
        SelectedTest(test, (NEW,), 1.0, test[:4], score=score) for test, score in scores.items()
    ]
    assert [test.id for test in sort_tests(tests, PlanOptions())] == [
        "b.py::x",
        "b.py::y",
        "a.py::x",
        "a.py::y",
    ]
    assert [test.id for test in sort_tests(tests, PlanOptions(top=4))] == [
        "b.py::y",
        "a.py::y",
        "a.py::x",
        "b.py::x",
    ]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("5m", 300), ("1h 30m", 5400), ("2 MIN", 120), ("250ms", 0.25)],
)
def test_budget_durations_are_parsed(text, seconds):
    assert parse_budget(text).to_seconds(0) == seconds


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"budget": text}
            for text in ("", "0", "0%", "101%", "-5s", "soon", "5d", "nan", "1,5s", "1 5s")
        ),
        *({"shard": text} for text in ("", "0/2", "3/2", "1/0", "1", "a/b", "1/99999")),
        {"top": 0},
        {"callers": -1},
        {"since": ""},
        {"patch": ""},
        {"order": "random"},
        {"level": "line"},
        {"all": True, "top": 5},
    ],
    ids=str,
)
def test_error_names_the_invalid_option(options):
    with pytest.raises(ShortlistError, match=f"^--{next(iter(options))}"):
        validate_options(PlanOptions(**options))
