"""Group asserted steps into tests, and tests into a tree: by burst, then by shared set-up."""

from collections import defaultdict
from functools import reduce
from operator import and_
from typing import NamedTuple

from shortlist.extract.model import (
    AnalyzedStep,
    GeneratedTest,
    StepKind,
    TestGroup,
    build_bitmap,
    iter_indexes,
    merge_bitmaps,
    select_steps,
)

MAX_ASSERTIONS = 12  # In a test that only repeats one call with other arguments.
MAX_NESTING_DEPTH = 3  # Of groups within groups, and of variables derived from inspected ones.
# A longer scenario continues in the same test when a burst ends, so that output stays linear.
MAX_REPEATED_STEPS = 25


def assign_bursts(times: list[float | None], gap_seconds: float) -> list[int]:
    """Return the burst number for each of ``times``.

    In one dimension, single-linkage hierarchical clustering cut at ``gap_seconds`` splits exactly
    at the pauses longer than ``gap_seconds``.
    """
    bursts, burst, previous_time = [], 0, None
    for time in times:
        if time is not None:
            if previous_time is not None and abs(time - previous_time) > gap_seconds:
                burst += 1
            previous_time = time
        bursts.append(burst)
    return bursts


def build_tests(analyzed_steps: list[AnalyzedStep], gap_seconds: float) -> list[GeneratedTest]:
    """Partition the assertions of ``analyzed_steps`` into tests.

    A *scenario* is everything that depends on a change to a variable that was already inspected.
    It becomes one sequential test. Any other assertion gets its own test, or joins the previous
    one if it makes the same calls on the same state.
    """
    builder = _TestBuilder(analyzed_steps)
    bursts = assign_bursts([analyzed.step.entry.time for analyzed in analyzed_steps], gap_seconds)
    for analyzed, burst in zip(analyzed_steps, bursts, strict=True):
        builder.set_burst(burst)
        if not analyzed.drop_reason and not analyzed.is_top_level:
            builder.add_step(analyzed)
    return sort_tests([test for test in builder.list_tests() if test.asserted_steps])


def sort_tests(tests: list[GeneratedTest]) -> list[GeneratedTest]:
    """Return ``tests`` sorted by burst, and then by their first asserted step."""
    return sorted(tests, key=lambda test: (test.burst, test.asserted_steps & -test.asserted_steps))


class _Scenario(NamedTuple):
    steps: int
    test: GeneratedTest


class _TestBuilder:
    def __init__(self, analyzed_steps: list[AnalyzedStep]) -> None:
        self._steps = analyzed_steps
        self._asserted_steps = _find_asserted_steps(analyzed_steps)
        self._top_level = _find_top_level_steps(analyzed_steps)
        self._tests: list[GeneratedTest] = []
        self._scenarios: list[_Scenario] = []
        self._inspected_names: set[str] = set()
        # The number of assignments between each variable and an inspected one.
        self._derivation_depths: dict[str, int] = {}
        self._previous_signature: tuple[object, ...] = ()
        self._burst = 0

    def list_tests(self) -> list[GeneratedTest]:
        return self._tests + [scenario.test for scenario in self._scenarios]

    def set_burst(self, burst: int) -> None:
        """End the short scenarios if ``burst`` is a new one."""
        if burst == self._burst:
            return
        scenarios, self._scenarios, self._burst = self._scenarios, [], burst
        for scenario in scenarios:
            if scenario.test.dependencies.bit_count() <= MAX_REPEATED_STEPS:
                self._tests.append(scenario.test)
            else:
                self._scenarios.append(scenario)

    def add_step(self, analyzed: AnalyzedStep) -> None:
        binds, used_names = analyzed.step.binds, analyzed.used_names
        is_asserted = bool(self._asserted_steps & analyzed.bit)
        depth = max(map(self._get_derivation_depth, used_names), default=0)
        changes_inspected = (analyzed.mutated_names | (binds & used_names)) & self._inspected_names
        starts_scenario = (
            changes_inspected
            or (binds and depth > MAX_NESTING_DEPTH)
            or (is_asserted and analyzed.written_names)
        )
        if starts_scenario or any(each.steps & analyzed.dependencies for each in self._scenarios):
            self._extend_scenario(analyzed, is_asserted)
        elif is_asserted:
            self._add_independent_assertion(analyzed)
        self._inspected_names -= binds
        self._derivation_depths.update(dict.fromkeys(binds, depth))
        if is_asserted:
            self._inspected_names |= used_names | binds

    def _get_derivation_depth(self, name: str) -> int:
        if name not in self._derivation_depths:
            return 0
        depth = self._derivation_depths[name]
        return depth + 1 if name in self._inspected_names else depth

    def _extend_scenario(self, analyzed: AnalyzedStep, is_asserted: bool) -> None:
        """Merge ``analyzed`` and the scenarios that it depends on into one scenario."""
        steps, test = analyzed.bit, GeneratedTest(0, 0, self._burst)
        if is_asserted:
            test.asserted_steps, test.dependencies = analyzed.bit, analyzed.dependencies
        unrelated = []
        for scenario in self._scenarios:
            if scenario.steps & analyzed.dependencies:
                steps |= scenario.steps
                test.asserted_steps |= scenario.test.asserted_steps
                test.dependencies |= scenario.test.dependencies
                test.burst = min(test.burst, scenario.test.burst)
            else:
                unrelated.append(scenario)
        self._scenarios = [*unrelated, _Scenario(steps, test)]
        self._previous_signature = ()

    def _add_independent_assertion(self, analyzed: AnalyzedStep) -> None:
        assert analyzed.assertion is not None
        state = analyzed.dependencies & ~analyzed.bit & ~self._top_level
        signature = (self._burst, state, _get_subject(analyzed), analyzed.assertion.expects_error)
        previous = self._tests[-1] if signature == self._previous_signature else None
        self._previous_signature = signature
        if previous and _is_repeat(analyzed, self._steps[previous.asserted_steps.bit_length() - 1]):
            analyzed.diagnostic = "it repeats the statement before it"
        elif previous and previous.asserted_steps.bit_count() < MAX_ASSERTIONS:
            previous.asserted_steps |= analyzed.bit
            previous.dependencies |= analyzed.dependencies
        else:
            self._tests.append(GeneratedTest(analyzed.bit, analyzed.dependencies, self._burst))


def _is_repeat(analyzed: AnalyzedStep, earlier: AnalyzedStep) -> bool:
    return (
        analyzed.step.code == earlier.step.code
        and analyzed.observation.value == earlier.observation.value
        and analyzed.assertion == earlier.assertion
    )


def _get_subject(analyzed: AnalyzedStep) -> list[str]:
    """Return a key that is equal for expressions about one method, and distinct for blocks."""
    step = analyzed.step
    if step.kind is not StepKind.EXPRESSION:
        return [step.code]
    return step.method_names[-1:] or step.class_names[:1]


def _find_top_level_steps(analyzed_steps: list[AnalyzedStep]) -> int:
    return build_bitmap(analyzed for analyzed in analyzed_steps if analyzed.is_top_level)


def _find_asserted_steps(analyzed_steps: list[AnalyzedStep]) -> int:
    """Return the steps that need a test: not those incidental ones that another test runs."""
    asserted_steps = covered_steps = 0
    for analyzed in reversed(analyzed_steps):
        if analyzed.assertion and not analyzed.drop_reason and not analyzed.is_top_level:
            if not (analyzed.assertion.is_incidental and covered_steps & analyzed.bit):
                asserted_steps |= analyzed.bit
            covered_steps |= analyzed.dependencies
    return asserted_steps


def build_group_tree(tests: list[GeneratedTest], analyzed_steps: list[AnalyzedStep]) -> TestGroup:
    """Return the root of the tree of groups for ``tests``, and set the body of each test."""
    emitted = _find_top_level_steps(analyzed_steps)
    tests_by_burst = defaultdict(list)
    for test in tests:
        tests_by_burst[test.burst].append(test)
    if len(tests_by_burst) == 1:
        return _build_group(tests, analyzed_steps, emitted, depth=0)
    setup = _find_shared_setup(tests, analyzed_steps, emitted)
    children = [
        _build_group(burst_tests, analyzed_steps, emitted | setup, depth=1)
        for burst_tests in tests_by_burst.values()
    ]
    return TestGroup(select_steps(analyzed_steps, setup), [], children)


def _build_group(
    tests: list[GeneratedTest], analyzed_steps: list[AnalyzedStep], emitted: int, depth: int
) -> TestGroup:
    """Return a group for ``tests``, inside groups that already contain the ``emitted`` steps."""
    setup = _find_shared_setup(tests, analyzed_steps, emitted)
    emitted |= setup
    group = TestGroup(select_steps(analyzed_steps, setup))
    dependents: dict[int, int] = defaultdict(int)  # For each step index, a bitmap of tests.
    for test_index, test in enumerate(tests):
        if not test.is_standalone:
            for step_index in iter_indexes(test.dependencies & ~emitted & ~test.asserted_steps):
                dependents[step_index] |= 1 << test_index
    pending = (1 << len(tests)) - 1
    for test_index, test in enumerate(tests):
        test_bit, body = 1 << test_index, test.dependencies & ~emitted
        if not pending & test_bit:
            continue
        subsets = [dependents[step_index] & pending for step_index in iter_indexes(body)]
        largest = max((each for each in subsets if each & test_bit), key=int.bit_count, default=0)
        members = [tests[index] for index in iter_indexes(largest)]
        if depth < MAX_NESTING_DEPTH and _find_shared_setup(members, analyzed_steps, emitted):
            group.children.append(_build_group(members, analyzed_steps, emitted, depth + 1))
            pending &= ~largest
        else:
            test.body = select_steps(analyzed_steps, body)
            group.tests.append(test)
            pending &= ~test_bit
    return group


def _find_shared_setup(
    tests: list[GeneratedTest], analyzed_steps: list[AnalyzedStep], emitted: int
) -> int:
    """Return the steps that all ``tests`` need, and that can run before their other steps."""
    if len(tests) < 2 or any(test.is_standalone for test in tests):
        return 0
    common = reduce(and_, (test.dependencies & ~test.asserted_steps for test in tests)) & ~emitted
    required = merge_bitmaps(test.dependencies for test in tests) & ~emitted
    setup = 0
    for analyzed in select_steps(analyzed_steps, common):
        unshared_predecessors = analyzed.predecessors & required & ~setup & ~analyzed.bit
        if not analyzed.is_pinned and not unshared_predecessors:
            setup |= analyzed.bit
    return setup
