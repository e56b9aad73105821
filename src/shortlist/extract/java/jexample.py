"""Emit a suite as a JExample class: a tree of tests, each of which returns the next's fixture."""

from dataclasses import dataclass, field

from shortlist.extract import naming
from shortlist.extract.java import assertions, source_file
from shortlist.extract.java.grammar import PRIMITIVE_DEFAULTS, format_block
from shortlist.extract.java.junit import allocate_method_name, collect_identifiers
from shortlist.extract.java.statements import (
    AssertedStep,
    MethodScope,
    Variable,
    find_field_variables,
)
from shortlist.extract.model import (
    AnalyzedStep,
    Assertion,
    AssertionKind,
    ExtractionJob,
    GeneratedSuite,
    GeneratedTest,
    StepKind,
    TestGroup,
    build_bitmap,
)
from shortlist.extract.naming import NameAllocator

PACKAGE = "ch.unibe.jexample"
MAX_CHAIN_LENGTH = 8  # Each method of a chain reruns all the methods before it.


@dataclass(frozen=True)
class _Producer:
    chain: list[str] = field(default_factory=list)  # The names of its producers, and its own.
    variables: dict[str, Variable] = field(default_factory=dict)  # What it returns.
    record_name: str | None = None  # The record type for the variables, if there are several.


def emit_suite(suite: GeneratedSuite, job: ExtractionJob) -> str:
    """Return ``suite`` as the text of the JExample class of ``job``."""
    emitter = _ClassEmitter(suite)
    emitter.emit_group(suite.root, _Producer(), [])
    heading = (
        f"@org.junit.runner.RunWith({PACKAGE}.JExample.class)\n"
        f"@{PACKAGE}.Injection({PACKAGE}.InjectionPolicy.RERUN)\n"
        f"public class {source_file.get_class_name(job)}"
    )
    members = [*emitter.records, *emitter.methods]
    return source_file.assemble_file(heading, members, "org.junit.Assert", suite, job)


def _requires_standalone(analyzed_steps: list[AnalyzedStep]) -> bool:
    """Return True for fields, methods, settings or anonymous types, which cannot be passed on."""
    steps = [analyzed.step for analyzed in analyzed_steps]
    has_anonymous_type = any(
        not Variable(name, type_name).is_declarable
        for step in steps
        for name, type_name in step.declared_types.items()
        if name in step.binds
    )
    return bool(
        has_anonymous_type
        or any(step.kind is StepKind.DEFINITION for step in steps)
        or source_file.find_changed_settings(steps)
        or find_field_variables(analyzed_steps)
    )


class _ClassEmitter:
    def __init__(self, suite: GeneratedSuite) -> None:
        self.methods: list[str] = []
        self.records: list[str] = []
        self._suite, self._identifiers = suite, collect_identifiers(suite)
        self._method_names = NameAllocator(separator="")
        self._class_names = NameAllocator(self._identifiers, separator="")

    def emit_group(
        self, group: TestGroup, producer: _Producer, outer_setup: list[AnalyzedStep]
    ) -> None:
        setup = [*outer_setup, *group.setup]
        if group.setup and not _requires_standalone(setup):
            title = naming.to_pascal_case(group.title_parts)
            name = self._method_names.allocate_name(f"given{title}")
            steps = [(analyzed, analyzed.assertion) for analyzed in group.setup]
            producer = self._emit_producer(name, steps, producer, group.find_nested_uses())
        for test in group.tests:
            if test.is_standalone or _requires_standalone([*setup, *test.body]):
                self._emit_standalone(test, [*setup, *test.body])
            else:
                self._emit_chain(test, producer)
        for child in group.children:
            self.emit_group(child, producer, setup)

    def _emit_chain(self, test: GeneratedTest, producer: _Producer) -> None:
        segments = _split_at_mutations(test)
        for next_index, segment in enumerate(segments, 1):
            part = GeneratedTest(test.asserted_steps, test.dependencies, test.burst, body=segment)
            naming.assign_test_name(part)
            name = allocate_method_name(part, self._method_names, self._suite)
            later_steps = [analyzed for later in segments[next_index:] for analyzed in later]
            used_later = {each for analyzed in later_steps for each in analyzed.used_names}
            steps = [(analyzed, test.get_assertion(analyzed)) for analyzed in segment]
            producer = self._emit_producer(name, steps, producer, used_later)
        test.name = "/".join(producer.chain)

    def _emit_producer(
        self, name: str, steps: list[AssertedStep], producer: _Producer, used_later: set[str]
    ) -> _Producer:
        """Emit the method ``name``, which consumes ``producer`` and returns ``used_later``."""
        analyzed_steps = [analyzed for analyzed, _ in steps]
        outer = MethodScope(
            is_junit4=True, identifiers=self._identifiers, variables=producer.variables
        )
        scope = outer.create_inner_scope(analyzed_steps, set())
        parameter, lines = "".join(map(str, producer.variables.values())), []
        if producer.record_name:
            fixture = scope.find_unused_name("fixture")
            used_names = used_later.union(*(analyzed.used_names for analyzed in analyzed_steps))
            scope.variables = _select_variables(scope, used_names)
            parameter = f"{producer.record_name} {fixture}"
            lines = [f"{each} = {fixture}.{each.name}();" for each in scope.variables.values()]
        lines += scope.emit_steps(steps)
        returned = _select_variables(scope, used_later) or _find_subject(analyzed_steps, scope)
        if not any(assertion for _, assertion in steps):
            lines += _emit_existence_assertions(returned, analyzed_steps)
        return_type, record_name = "void", None
        value = ", ".join(variable.name for variable in returned.values())
        if len(returned) > 1:
            return_type = record_name = self._emit_record(name, returned)
            lines.append(f"return new {record_name}({value});")
        elif returned:
            return_type = next(iter(returned.values())).type
            lines.append(f"return {value};")
        self._emit_method(f"{return_type} {name}({parameter})", producer, lines)
        return _Producer([*producer.chain, name], returned, record_name)

    def _emit_record(self, method_name: str, variables: dict[str, Variable]) -> str:
        title = naming.to_pascal_case([method_name.removeprefix("given")])
        name = self._class_names.allocate_name(f"{title}Fixture")
        self.records.append(f"public record {name}({', '.join(map(str, variables.values()))}) {{}}")
        return name

    def _emit_standalone(self, test: GeneratedTest, analyzed_steps: list[AnalyzedStep]) -> None:
        outer = MethodScope(is_junit4=True, identifiers=self._identifiers)
        scope = outer.create_inner_scope(analyzed_steps, find_field_variables(analyzed_steps))
        lines = scope.emit_steps([(each, test.get_assertion(each)) for each in analyzed_steps])
        if settings := source_file.find_changed_settings(each.step for each in analyzed_steps):
            restore = format_block("finally", [setting.restore for setting in settings])
            saves = [setting.save for setting in settings]
            lines = [*saves, f"{format_block('try', lines)} {restore}"]
        if scope.members:
            method = format_block("void example() throws Exception", lines)
            lines = [format_block("new Object()", [*scope.members, method], "\n\n") + ".example();"]
        test.name = allocate_method_name(test, self._method_names, self._suite)
        self._emit_method(f"void {test.name}()", _Producer(), lines)

    def _emit_method(self, signature: str, producer: _Producer, lines: list[str]) -> None:
        annotations = "@org.junit.Test\n"
        if producer.chain:
            annotations += f'@{PACKAGE}.Given("#{producer.chain[-1]}")\n'
        self.methods.append(
            format_block(f"{annotations}public {signature} throws Exception", lines)
        )


def _split_at_mutations(test: GeneratedTest) -> list[list[AnalyzedStep]]:
    """Split the body of ``test`` at each mutation that lies between two assertions."""
    segments: list[list[AnalyzedStep]] = [[]]
    for analyzed in test.body:
        follows_assertion = test.asserted_steps & build_bitmap(segments[-1])
        precedes_assertion = test.asserted_steps >> analyzed.index
        is_boundary = analyzed.mutated_names and follows_assertion and precedes_assertion
        if is_boundary and len(segments) < MAX_CHAIN_LENGTH:
            segments.append([])
        segments[-1].append(analyzed)
    return segments


def _select_variables(scope: MethodScope, names: set[str]) -> dict[str, Variable]:
    return {name: variable for name, variable in scope.variables.items() if name in names}


def _find_subject(analyzed_steps: list[AnalyzedStep], scope: MethodScope) -> dict[str, Variable]:
    """Return the variable that ``analyzed_steps`` touched last, for ``--from`` to start from."""
    names = [
        name
        for analyzed in analyzed_steps
        for name in (*sorted(analyzed.used_names), *sorted(analyzed.written_names))
        if name in scope.variables
    ]
    return _select_variables(scope, set(names[-1:]))


def _emit_existence_assertions(
    variables: dict[str, Variable], analyzed_steps: list[AnalyzedStep]
) -> list[str]:
    """Return minimal assertions about ``variables``, because a producer is a test too."""
    last_bindings = {analyzed.step.result_name: analyzed for analyzed in analyzed_steps}
    lines = []
    for name, variable in variables.items():
        binding = last_bindings.get(name)
        is_null = binding is not None and binding.observation.value == "null"
        if variable.type not in PRIMITIVE_DEFAULTS and not is_null:
            lines.append(f"assertNotNull({variable.name});")
        elif binding and binding.observation.value_code and binding.step.is_literal:
            later_steps = (each for each in analyzed_steps if each.index > binding.index)
            if not any(name in analyzed.written_names for analyzed in later_steps):
                equality = Assertion(AssertionKind.EQUAL)
                lines.append(
                    assertions.format_value_assertion(
                        variable.name, binding, equality, is_junit4=True
                    )
                )
    return lines
