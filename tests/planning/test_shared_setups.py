"""Shared set-up time in savings, budgets, shards and reports, on synthetic records."""

import json
from contextlib import closing
from dataclasses import replace
from random import Random

import pytest

from shortlist.config.plan_options import PlanOptions, parse_budget
from shortlist.model import keys
from shortlist.model.errors import ShortlistError
from shortlist.model.record import Record, Row
from shortlist.planning.budget import solve_knapsack
from shortlist.planning.plan_builder import (
    build_plan,
    divide_limits_among_plans,
    take_sharding_snapshot,
)
from shortlist.planning.shard import ShardingSnapshot, assign_by_duration
from shortlist.planning.shared_setup import SharedSetup, map_tests_to_setups, sum_setup_seconds
from shortlist.report.content import find_slow_tests
from tests.planning.helpers import (
    list_test_ids,
    open_simulated_run,
    simulate_plan,
    simulate_run,
    write_files,
)

TEST_IDS = ["a1", "a2", "a3", "a4", "b1", "b2", "b3", "b4"]


def make_scope(name, seconds, *scopes, label=None):
    row = Row(name, "scope", seconds=seconds, label=label or f"the fixture {name}")
    return Record(row, {keys.SCOPE + scope: 0 for scope in scopes})


def make_test(test_id, *scopes):
    """Return the record of a test of 1 s that reads the file named `test_id`."""
    dependencies = {keys.FILE + test_id: 0} | {keys.SCOPE + scope: 0 for scope in scopes}
    return Record(Row(test_id, seconds=1.0, path=f"test_{test_id[0]}.py"), dependencies)


def make_records(a_seconds=10.0):
    """Return four tests for each of the set-ups "a" and "b". By default a full run takes 28 s."""
    tests = [make_test(test_id, test_id[0]) for test_id in TEST_IDS]
    return [make_scope("a", a_seconds), make_scope("b", 10.0), *tests]


def record_and_edit(root, records, edited_ids):
    write_files(root, dict.fromkeys(TEST_IDS, "old"))
    simulate_run(root, records)
    write_files(root, dict.fromkeys(edited_ids, "new"))


@pytest.mark.parametrize(
    ("edited_ids", "expected_seconds"),
    [([], 28), (["a2"], 17), (["a1", "a2"], 16), (["a4", "b4"], 6)],
)
def test_setup_is_saved_only_if_none_of_its_tests_runs(tmp_path, edited_ids, expected_seconds):
    record_and_edit(tmp_path, make_records(), edited_ids)
    assert simulate_plan(tmp_path).saved_seconds == expected_seconds


def test_setup_that_only_another_setup_needs_is_counted(tmp_path):
    scopes = [make_scope("inner", 10), make_scope("outer", 0, "inner")]
    record_and_edit(tmp_path, [*scopes, make_test("a1", "outer"), make_test("b1")], ["b1"])
    assert simulate_plan(tmp_path).saved_seconds == 11


@pytest.mark.parametrize(
    ("scopes_by_test", "expected_seconds"),
    [
        ({"a1": ["old", "new"], "b1": ["new"]}, 12),
        ({"a1": ["old"], "a2": ["new"]}, 12),
        ({"a1": ["old"], "b1": ["new"]}, 22),  # Two files may each define a fixture of that name.
    ],
)
def test_fixture_recorded_twice_is_counted_once(tmp_path, scopes_by_test, expected_seconds):
    scopes = [make_scope(name, 10, label="the fixture server") for name in ("old", "new")]
    tests = [make_test(test_id, *names) for test_id, names in scopes_by_test.items()]
    record_and_edit(tmp_path, [*scopes, *tests], [])
    assert simulate_plan(tmp_path).saved_seconds == expected_seconds


@pytest.mark.parametrize("order", ["auto", "suite"])
@pytest.mark.parametrize(
    ("budget", "test_count", "setup_count"),
    [("11s", 1, 1), ("14s", 4, 1), ("24s", 4, 1), ("26s", 6, 2), ("50%", 4, 1), ("100%", 8, 2)],
)
def test_budget_pays_for_each_setup_once(tmp_path, order, budget, test_count, setup_count):
    record_and_edit(tmp_path, make_records(), TEST_IDS)
    selected_ids = list_test_ids(simulate_plan(tmp_path, budget=budget, order=order))
    assert len(selected_ids) == test_count
    assert len({test_id[0] for test_id in selected_ids}) == setup_count


def test_budget_below_every_setup_is_rejected(tmp_path):
    record_and_edit(tmp_path, make_records(), TEST_IDS)
    with pytest.raises(ShortlistError, match=r"takes 11\.0 s with its shared set-up"):
        simulate_plan(tmp_path, budget="10s")


@pytest.mark.parametrize("seed", range(40))
def test_knapsack_with_setups_fits_and_is_maximal(seed):
    rng = Random(seed)
    values, costs = ([rng.randrange(low, 9) for _ in range(12)] for low in (0, 1))
    all_setups = [SharedSetup(rng.randrange(1, 15), frozenset()) for _ in range(4)]
    setups = [frozenset(rng.sample(all_setups, rng.randrange(3))) for _ in costs]
    capacity = rng.randrange(1, 70)

    def compute_cost(indexes):
        needed_setups = {setup for index in indexes for setup in setups[index]}
        return sum(costs[index] for index in indexes) + sum_setup_seconds(needed_setups)

    chosen = solve_knapsack(values, costs, capacity, setups=setups)
    assert compute_cost(chosen) <= capacity
    assert all(compute_cost([*chosen, i]) > capacity for i in range(12) if i not in chosen)


def test_budget_across_suites_pays_for_the_setups_of_each(tmp_path):
    record_and_edit(tmp_path, make_records(), ["a1", "a2"])
    plans = [simulate_plan(tmp_path), simulate_plan(tmp_path)]
    shares = divide_limits_among_plans(plans, PlanOptions(budget="13s"))
    [share] = filter(None, shares)
    assert (share.top, parse_budget(share.budget).amount) == (2, pytest.approx(12))
    assert list_test_ids(simulate_plan(tmp_path, top=share.top, budget=share.budget)) == [
        "a1",
        "a2",
    ]


def test_shards_keep_the_tests_of_a_setup_together(tmp_path):
    record_and_edit(tmp_path, make_records(), TEST_IDS)
    shards = [
        sorted(list_test_ids(simulate_plan(tmp_path, shard=shard))) for shard in ("1/2", "2/2")
    ]
    assert sorted(shards) == [TEST_IDS[:4], TEST_IDS[4:]]


@pytest.mark.parametrize(
    ("setup_tests", "expected_counts"), [(TEST_IDS, [4, 4]), (TEST_IDS[:1], [1, 7])]
)
def test_shards_are_balanced_with_the_setups_that_each_pays(setup_tests, expected_counts):
    setups_by_test = map_tests_to_setups([SharedSetup(10, frozenset(setup_tests))])
    assignment = assign_by_duration(dict.fromkeys(TEST_IDS, 1.0), 2, 1.0, setups_by_test)
    assert sorted(map(list(assignment.values()).count, (0, 1))) == expected_counts


@pytest.mark.parametrize("options", [{}, {"budget": "26s"}], ids=str)
def test_shards_agree_after_a_setup_duration_changes(tmp_path, options):
    record_and_edit(tmp_path, make_records(), TEST_IDS)
    expected_ids = sorted(list_test_ids(simulate_plan(tmp_path, **options)))
    records = make_records(a_seconds=0.1)
    shards = [
        simulate_run(tmp_path, records, shard=f"{number}/3", **options) for number in (1, 2, 3)
    ]
    assert sorted(test_id for shard in shards for test_id in shard) == expected_ids


def test_setups_recorded_by_parallel_shards_are_all_counted(tmp_path):
    write_files(tmp_path, dict.fromkeys(TEST_IDS, "old"))
    simulated_runs = [open_simulated_run(tmp_path) for _ in "ab"]
    plans = [simulated_run.build_plan() for simulated_run in simulated_runs]
    for simulated_run, empty_plan, name in zip(simulated_runs, plans, "ab", strict=True):
        with closing(simulated_run):
            records = [record for record in make_records() if record.row.name[0] == name]
            simulated_run.save_records(records, empty_plan)
    assert simulate_plan(tmp_path).saved_seconds == 28


def test_snapshot_without_setups_from_release_0_1_0_loads(tmp_path):
    record_and_edit(tmp_path, make_records(), TEST_IDS)
    with closing(open_simulated_run(tmp_path)) as simulated_run:
        selection = simulated_run.select_tests()
    snapshot = ShardingSnapshot(*json.loads(json.dumps(take_sharding_snapshot(selection)[:3])))
    selection = replace(selection, sharding_snapshot=snapshot, options=PlanOptions(shard="1/2"))
    assert len(build_plan(selection).tests) == 4


def test_report_counts_setups_in_the_full_run(tmp_path):
    record_and_edit(tmp_path, make_records(), [])
    with closing(open_simulated_run(tmp_path)) as simulated_run:
        assert find_slow_tests(simulated_run.comparison)[0].fraction == 1 / 28
