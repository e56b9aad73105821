"""Build a plan from a selection, once the suite has listed its tests."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from shortlist.config.plan_options import PlanOptions, parse_shard
from shortlist.model.plan import NEW, UNAFFECTED, Plan, Reason, SelectedTest, SharedSetup
from shortlist.model.record import Row
from shortlist.planning.budget import DEFAULT_TEST_SECONDS, estimate_seconds, get_typical_seconds
from shortlist.planning.order import (
    apply_limits,
    get_recorded_seconds,
    score_unrecorded_test,
    sort_tests,
)
from shortlist.planning.shard import ShardingSnapshot, assign_by_duration, assign_round_robin
from shortlist.planning.shared_setup import (
    NO_SETUPS,
    SetupSet,
    filter_needed_setups,
    map_tests_to_setups,
    sum_setup_seconds,
)
from shortlist.system.formatting import format_duration

UNAFFECTED_SCORE = -2.0  # Below that of every affected test.


@dataclass
class SelectionResult:
    """All that a plan needs, as plain data that can be sent to xdist workers."""

    suite: str
    options: PlanOptions
    tests: dict[str, Row] = field(default_factory=dict)  # Every known test.
    selected_tests: dict[str, SelectedTest] = field(default_factory=dict)
    collection_records: dict[str, Row] = field(default_factory=dict)
    unrecorded_reason: Reason = NEW  # Why a test without a record runs.
    diagnostics: list[str] = field(default_factory=list)
    sharding_snapshot: ShardingSnapshot | None = None  # Without one, sharding is round-robin.
    shared_setups: list[SharedSetup] = field(default_factory=list)

    def is_selected(self, test_id: str) -> bool:
        """Return True if ``test_id`` is affected or has no record."""
        return test_id in self.selected_tests or test_id not in self.tests


class TestListing(NamedTuple):
    """The tests that a runner has found."""

    test_files: Mapping[str, str]  # The file of each test, by id, in the suite's own order.
    unlisted_tests: Collection[str] = ()  # Known tests that only count in the total.


def build_plan(selection: SelectionResult, listing: TestListing | None = None) -> Plan:
    """Return the plan for the tests in ``listing``; by default, for all known tests."""
    options, rows = selection.options, selection.tests
    listing = listing or TestListing({test_id: row.path for test_id, row in rows.items()})
    test_ids = [*listing.test_files, *listing.unlisted_tests]
    if options.requested_tests is not None:
        requested_tests = [
            selection.selected_tests[test_id]._replace(test_file=test_file)
            for test_id, test_file in listing.test_files.items()
            if test_id in selection.selected_tests
        ]
        return Plan(selection.suite, len(test_ids), requested_tests)

    durations = [get_recorded_seconds(rows[t]) if t in rows else None for t in test_ids]
    typical_seconds = get_typical_seconds(durations)
    candidates = [
        selection.selected_tests.get(test_id)
        or _score_unselected_test(selection, test_id, test_file, typical_seconds)
        for test_id, test_file in listing.test_files.items()
        if options.all or test_id in selection.selected_tests or test_id not in rows
    ]
    setups = filter_needed_setups(selection.shared_setups, test_ids)
    if options.shard and selection.sharding_snapshot:
        tests, omitted_tests = _select_shard_by_snapshot(
            candidates, selection.sharding_snapshot, listing, options
        )
    else:
        limit_tests = _bind_limits(options, durations, typical_seconds, setups)
        tests, omitted_tests = limit_tests(candidates)
        if options.shard:
            shard_index, shard_count = parse_shard(options.shard)
            shard_by_test = assign_round_robin(listing.test_files.items(), shard_count)
            tests = [test for test in tests if shard_by_test[test.id] == shard_index]
            omitted_tests = [t for t in omitted_tests if shard_by_test[t.id] == shard_index]

    # Tests that are omitted or in other shards still have to run, so they save nothing.
    needed_setups = filter_needed_setups(setups, (test.id for test in candidates))
    saved_seconds = sum(filter(None, durations)) - sum(test.seconds or 0.0 for test in candidates)
    saved_seconds += sum_setup_seconds(setups) - sum_setup_seconds(needed_setups)
    diagnostics = list(selection.diagnostics)
    if options.budget and candidates and not any(durations):
        diagnostics.append(_describe_missing_durations(typical_seconds))
    return Plan(
        selection.suite,
        len(test_ids),
        tests,
        omitted_tests,
        max(saved_seconds, 0.0),
        diagnostics,
        other_shard_count=len(candidates) - len(tests) - len(omitted_tests),
        shared_setups=needed_setups,
    )


def take_sharding_snapshot(selection: SelectionResult) -> ShardingSnapshot:
    """Return what the shards of a run must agree on, from the first shard's ``selection``."""
    scores = {
        test_id: (test.weight, test.score, test.value)
        for test_id, test in selection.selected_tests.items()
    }
    if selection.options.all:
        scores = dict.fromkeys(selection.tests, (0, 0.0, 0.0)) | scores
    seconds = {test_id: get_recorded_seconds(row) for test_id, row in selection.tests.items()}
    setups = [(setup.seconds, sorted(setup.tests)) for setup in selection.shared_setups]
    return ShardingSnapshot(seconds, scores, sorted(selection.collection_records), setups)


def divide_limits_among_plans(
    plans: Sequence[Plan], options: PlanOptions
) -> list[PlanOptions | None]:
    """Return, for each of the unlimited ``plans``, ``options`` with its share of the limits.

    The item is None for a plan that gets no test.
    """
    # Two suites may use the same id, so ``test_file`` carries the index of the plan.
    tests = [
        test._replace(test_file=str(index))
        for index, plan in enumerate(plans)
        for test in plan.tests
    ]
    setups = [plan.shared_setups for plan in plans]
    setup_maps = list(map(map_tests_to_setups, setups))

    def get_setups(test: SelectedTest) -> SetupSet:
        return setup_maps[int(test.test_file)].get(test.id, NO_SETUPS)

    typical_seconds = get_typical_seconds(test.seconds for test in tests)
    full_run_seconds = (
        sum(plan.saved_seconds for plan in plans)
        + _estimate_total_seconds((test.seconds for test in tests), typical_seconds)
        + sum(map(sum_setup_seconds, setups))
    )
    chosen_tests, _ = apply_limits(tests, options, full_run_seconds, typical_seconds, get_setups)
    shares = [[t for t in chosen_tests if t.test_file == str(index)] for index in range(len(plans))]
    return [
        _limit_options_to(share, plan_setups, options) if share else None
        for share, plan_setups in zip(shares, setups, strict=True)
    ]


def _limit_options_to(
    tests: Sequence[SelectedTest], setups: Collection[SharedSetup], options: PlanOptions
) -> PlanOptions:
    """Return ``options`` with limits that just fit ``tests`` and the ``setups`` that they need."""
    # Each suite estimates a new test's duration itself, so then only a count can be given.
    if options.budget is None or any(test.seconds is None for test in tests):
        return replace(options, top=len(tests), budget=None)
    seconds = _estimate_total_seconds((test.seconds for test in tests), 0.0)
    seconds += sum_setup_seconds(filter_needed_setups(setups, (test.id for test in tests)))
    return replace(options, top=len(tests), budget=f"{seconds + 1e-9:.9f}s")


def _score_unselected_test(
    selection: SelectionResult, test_id: str, test_file: str, typical_seconds: float
) -> SelectedTest:
    """Score a test that has no record, or that runs only because of ``--all``."""
    if row := selection.tests.get(test_id):
        return SelectedTest(test_id, (UNAFFECTED,), row.seconds, test_file, score=UNAFFECTED_SCORE)
    return score_unrecorded_test(
        test_id, test_file, selection.unrecorded_reason, selection.options.order, typical_seconds
    )


def _bind_limits(
    options: PlanOptions,
    durations: Iterable[float | None],
    typical_seconds: float,
    setups: Collection[SharedSetup],
) -> Callable[[Sequence[SelectedTest]], tuple[list[SelectedTest], list[SelectedTest]]]:
    """Return ``apply_limits`` for a suite whose full run has ``durations`` and ``setups``."""
    full_run_seconds, setups_by_test = 0.0, {}
    if options.budget:
        full_run_seconds = _estimate_total_seconds(durations, typical_seconds)
        full_run_seconds += sum_setup_seconds(setups)
        setups_by_test = map_tests_to_setups(setups)
    return lambda tests: apply_limits(
        tests,
        options,
        full_run_seconds,
        typical_seconds,
        lambda test: setups_by_test.get(test.id, NO_SETUPS),
    )


def _select_shard_by_snapshot(
    candidates: Sequence[SelectedTest],
    snapshot: ShardingSnapshot,
    listing: TestListing,
    options: PlanOptions,
) -> tuple[list[SelectedTest], list[SelectedTest]]:
    """Return this shard's ``candidates``: those that run, and those that a limit omits.

    The limits and the assignment come from the plan that the first shard made from ``snapshot``.
    """
    shard_index, shard_count = parse_shard(options.shard or "")
    test_ids = [*listing.test_files, *listing.unlisted_tests]
    seconds, scores = snapshot.seconds, snapshot.scores
    typical_seconds = get_typical_seconds(seconds.values())
    setups = [SharedSetup(duration, frozenset(tests)) for duration, tests in snapshot.shared_setups]
    limit_tests = _bind_limits(
        options, map(seconds.get, test_ids), typical_seconds, filter_needed_setups(setups, test_ids)
    )
    assign_shards = partial(
        assign_by_duration,
        shard_count=shard_count,
        typical_seconds=typical_seconds,
        setups_by_test=map_tests_to_setups(setups),
    )

    original_candidates = [
        SelectedTest(test_id, (), seconds[test_id], test_file, *scores[test_id])
        if test_id in scores
        else score_unrecorded_test(test_id, test_file, NEW, options.order, typical_seconds)
        for test_id, test_file in listing.test_files.items()
        if test_id in scores or test_id not in seconds
    ]
    planned_tests, omitted_tests = limit_tests(original_candidates)
    shard_by_test = assign_shards({test.id: test.seconds for test in planned_tests})
    shard_by_test |= assign_shards({test.id: test.seconds for test in omitted_tests})
    # This shard may select tests that the first did not.
    if extra_candidates := [test for test in candidates if test.id not in shard_by_test]:
        shard_by_test |= assign_shards({t: seconds[t] for t in seconds.keys() - scores.keys()})
        omitted_tests += limit_tests(extra_candidates)[1]

    omitted_ids = {test.id for test in omitted_tests}
    tests = sort_tests([t for t in candidates if shard_by_test[t.id] == shard_index], options)
    return (
        [test for test in tests if test.id not in omitted_ids],
        [test for test in tests if test.id in omitted_ids],
    )


def _estimate_total_seconds(durations: Iterable[float | None], typical_seconds: float) -> float:
    return sum(estimate_seconds(seconds, typical_seconds) for seconds in durations)


def _describe_missing_durations(typical_seconds: float) -> str:
    if typical_seconds:
        effect = f"is estimated at {format_duration(DEFAULT_TEST_SECONDS)}"
    else:
        effect = "has the same cost, and all fit in any duration"
    return f"no durations are recorded, so under --budget each test {effect}"
