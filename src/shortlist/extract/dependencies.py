"""Find each step's dependencies: variables, mutation, aliases, deferred reads, implicit state."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from shortlist.extract.model import (
    AnalyzedStep,
    AssertionKind,
    Step,
    StepKind,
    build_bitmap,
    collect_bindings,
    iter_indexes,
)


def iter_used_names(steps: list[Step]) -> Iterator[set[str]]:
    """Yield for each of ``steps`` the names that it, or a function that it may call, reads."""
    deferred_by_name: dict[str, set[str]] = {}
    for step in steps:
        used_names: set[str] = set()
        deferred_names = set(step.deferred_reads)
        pending = list(step.reads)
        while pending:
            name = pending.pop()
            if name not in used_names:
                used_names.add(name)
                deferred_names |= deferred_by_name.get(name, set())
                pending += deferred_by_name.get(name, ())
        yield used_names
        if not step.skip_reason:
            deferred_by_name.update(dict.fromkeys(step.binds, deferred_names))
            for name in step.receivers:
                deferred_by_name[name] = deferred_by_name.get(name, set()) | deferred_names


def resolve_dependencies(analyzed_steps: list[AnalyzedStep]) -> None:
    """Set the dependencies of ``analyzed_steps``, and drop the dependents of broken steps."""
    resolver = _DependencyResolver(analyzed_steps)
    all_used_names = iter_used_names([analyzed.step for analyzed in analyzed_steps])
    for analyzed, used_names in zip(analyzed_steps, all_used_names, strict=True):
        if analyzed.is_broken or not analyzed.drop_reason:
            resolver.add_step(analyzed, used_names)
    _assign_positions(analyzed_steps)


class _DependencyResolver:
    def __init__(self, analyzed_steps: list[AnalyzedStep]) -> None:
        self._steps = analyzed_steps
        self._producers: dict[str, int] = defaultdict(int)  # The steps behind each current value.
        self._accessors: dict[str, int] = defaultdict(int)  # The steps that touched each name.
        self._broken_steps = self._volatile_steps = 0

    def add_step(self, analyzed: AnalyzedStep, used_names: set[str]) -> None:
        _collect_accesses(analyzed, used_names)
        analyzed.dependencies = analyzed.bit
        for name in analyzed.used_names:
            analyzed.dependencies |= self._producers[name]
        self._propagate_failure(analyzed)
        if analyzed.assertion and self._echoes_literal(analyzed):
            analyzed.assertion, analyzed.diagnostic = None, "it only shows a literal again"
        if analyzed.step.is_volatile:
            self._volatile_steps |= analyzed.bit
        if analyzed.dependencies & self._volatile_steps:
            _assert_type_only(analyzed)
        analyzed.predecessors = analyzed.dependencies
        for name in analyzed.written_names:
            analyzed.predecessors |= self._accessors[name]
        for name in analyzed.written_names | analyzed.used_names:
            self._accessors[name] |= analyzed.bit
        self._record_writes(analyzed)

    def _propagate_failure(self, analyzed: AnalyzedStep) -> None:
        broken_dependencies = analyzed.dependencies & self._broken_steps
        has_own_reason = analyzed.observation.blocked_effect or analyzed.step.skip_reason
        if broken_dependencies and not has_own_reason:
            cause = self._steps[next(iter_indexes(broken_dependencies))].step.entry
            analyzed.drop_reason = f"it depends on {cause.location}, which was left out"
            analyzed.assertion = None
        elif analyzed.is_broken:
            self._broken_steps |= analyzed.bit

    def _echoes_literal(self, analyzed: AnalyzedStep) -> bool:
        name = analyzed.step.code
        if not name.isidentifier() or analyzed.dependencies.bit_count() != 2:
            return False
        producer = self._steps[next(iter_indexes(analyzed.dependencies))].step
        return producer.is_literal and name in producer.binds

    def _record_writes(self, analyzed: AnalyzedStep) -> None:
        step = analyzed.step
        if analyzed.drop_reason:
            # If it changed implicit state that matters, the comparison of results detects that.
            analyzed.mutated_names = analyzed.mutated_names - _find_implicit(analyzed.mutated_names)
            step.binds = step.binds - _find_implicit(step.binds)
        for name in analyzed.mutated_names:
            self._producers[name] |= analyzed.dependencies
        if analyzed.drop_reason or not analyzed.observation.error:
            for name in step.binds:
                earlier = self._producers[name] if step.kind is StepKind.IMPORT else 0
                self._producers[name] = analyzed.dependencies | (earlier & ~self._broken_steps)


def _find_implicit(names: set[str]) -> set[str]:
    return {name for name in names if name.startswith("<")}


def _collect_accesses(analyzed: AnalyzedStep, used_names: set[str]) -> None:
    step, observation = analyzed.step, analyzed.observation
    step.binds |= set(observation.bound_names)
    # An operation without a value counts as a mutation even if it changed nothing, because that
    # may be the behaviour under test, as in discarding an absent element.
    has_result = observation.value is not None or observation.stdout or observation.error
    receivers = set() if has_result else step.receivers
    if observation.returns_none:  # A module's function returned its result.
        receivers = receivers - _find_implicit(receivers)
    analyzed.mutated_names = (set(observation.changed_names) | receivers) - step.binds
    analyzed.used_names = (
        used_names | set(observation.required_names) | _find_implicit(analyzed.mutated_names)
    )


def _assert_type_only(analyzed: AnalyzedStep) -> None:
    assertion = analyzed.assertion
    if assertion is None or assertion.expects_error:
        return
    assertion.stdout = ()
    if assertion.kind and analyzed.observation.type_code:
        assertion.kind = AssertionKind.TYPE
    else:
        analyzed.assertion = None
        analyzed.diagnostic = "its result depends on the clock or on random numbers"


def _assign_positions(analyzed_steps: list[AnalyzedStep]) -> None:
    """Decide which of ``analyzed_steps`` are top-level, and which are pinned to their tests."""
    retained = [analyzed for analyzed in analyzed_steps if not analyzed.drop_reason]
    binding_counts = Counter(
        name
        for analyzed in retained
        if analyzed.step.kind is not StepKind.IMPORT
        for name in analyzed.step.binds
    )
    changing_names = {name for name, count in binding_counts.items() if count > 1}
    changing_names.update(*(analyzed.mutated_names for analyzed in retained))
    local_names = _mark_top_level(retained, changing_names)
    first_binders = {name: each for each in reversed(retained) for name in each.step.binds}
    for analyzed in retained:
        captured_names = analyzed.step.deferred_reads & (local_names - analyzed.step.binds)
        analyzed.is_pinned = any(
            name in changing_names or first_binders[name].index > analyzed.index
            for name in captured_names
        )
        if captured_names and not analyzed.is_pinned:
            for name in captured_names:
                analyzed.dependencies |= first_binders[name].dependencies
            analyzed.predecessors |= analyzed.dependencies
        # Plugins that shuffle tests reseed the generator after the set-up.
        analyzed.is_pinned |= "<random>" in analyzed.mutated_names


def _mark_top_level(retained: list[AnalyzedStep], changing_names: set[str]) -> set[str]:
    """Mark the top-level steps in ``retained``, and return the names that the others bind.

    Imports are top-level. So are definitions, and the constants that they read, unless they bind
    one of ``changing_names`` or depend on a step that is not top-level.
    """
    definitions = (each.step for each in retained if each.step.kind is StepKind.DEFINITION)
    deferred_names = {name for step in definitions for name in step.deferred_reads}
    for analyzed in retained:
        step = analyzed.step
        is_constant = step.is_literal and bool(step.binds) and step.binds <= deferred_names
        is_stable = not (
            step.binds & changing_names or analyzed.mutated_names or analyzed.observation.error
        )
        analyzed.is_top_level = step.kind is StepKind.IMPORT or (
            (step.kind is StepKind.DEFINITION or is_constant) and is_stable
        )
    while True:
        local_steps = [analyzed for analyzed in retained if not analyzed.is_top_level]
        local_names, local_bitmap = collect_bindings(local_steps), build_bitmap(local_steps)
        demoted = [
            analyzed
            for analyzed in retained
            if analyzed.is_top_level and analyzed.step.kind is not StepKind.IMPORT
            if analyzed.dependencies & local_bitmap or analyzed.step.deferred_reads & local_names
        ]
        if not demoted:
            return local_names
        for analyzed in demoted:
            analyzed.is_top_level = False
