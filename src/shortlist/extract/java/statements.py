"""Emit steps as the statements of a method.

jshell stores each variable in a field, so a variable may be declared twice, be shadowed by a loop
variable, or change after a lambda captures it. A method's local variables may not, so some are
renamed and some become fields.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from shortlist.extract import patterns, syntax
from shortlist.extract.java import assertions, grammar, source_file
from shortlist.extract.java.compiler import VALUE_KEY
from shortlist.extract.java.grammar import PRIMITIVE_DEFAULTS, Binding, format_block, quote_string
from shortlist.extract.model import AnalyzedStep, Assertion, Step, StepKind, collect_bindings
from shortlist.extract.naming import NameAllocator

type AssertedStep = tuple[AnalyzedStep, Assertion | None]


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    is_field: bool = False

    @property
    def is_declarable(self) -> bool:
        """False for an anonymous class, an intersection or a capture, which have no name."""
        return not re.search(r"^<|&|capture", self.type)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def _declares_type(step: Step) -> bool:
    if step.kind is not StepKind.DEFINITION:
        return False
    return grammar.parse_statement(step.code).type in grammar.TYPE_DECLARATIONS


def _find_reassigned_names(analyzed_steps: list[AnalyzedStep]) -> set[str]:
    counts = Counter(name for analyzed in analyzed_steps for name in analyzed.step.binds)
    return {name for name, count in counts.items() if count > 1}


def find_field_variables(analyzed_steps: list[AnalyzedStep]) -> set[str]:
    """Return the variables of ``analyzed_steps`` that cannot be local."""
    reassigned_names, names = _find_reassigned_names(analyzed_steps), set()
    steps = [analyzed.step for analyzed in analyzed_steps]
    for step in steps:
        if step.kind is StepKind.DEFINITION:
            names |= step.deferred_reads
            continue
        node = grammar.parse_statement(step.code)
        names.update(grammar.find_inner_variables(node))
        for variable in filter(grammar.is_in_closure, grammar.iter_variables(node)):
            name = syntax.get_text(variable)
            if name in reassigned_names or grammar.is_assigned(variable):
                names.add(name)
    return names & {name for step in steps for name in step.declared_types}


@dataclass
class MethodScope:
    """The variables that are visible at one point of a method, and the members that it needs."""

    is_junit4: bool
    identifiers: frozenset[str]  # Those of the transcript, which generated names must avoid.
    variables: dict[str, Variable] = field(default_factory=dict)  # By name in the transcript.
    field_names: set[str] = field(default_factory=set)  # The variables to declare as fields.
    reassigned_names: set[str] = field(default_factory=set)
    field_declarations: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    instance_names: frozenset[str] = frozenset()  # What a static class cannot access.

    def create_inner_scope(
        self, analyzed_steps: list[AnalyzedStep], field_names: set[str]
    ) -> MethodScope:
        """Return the scope of a method for ``analyzed_steps``, with fields for ``field_names``."""
        rebound_names = collect_bindings(analyzed_steps) & self.variables.keys()
        instance_steps = (each for each in analyzed_steps if not _declares_type(each.step))
        return MethodScope(
            is_junit4=self.is_junit4,
            identifiers=self.identifiers,
            variables=dict(self.variables),
            field_names=field_names,
            reassigned_names=_find_reassigned_names(analyzed_steps) | rebound_names,
            instance_names=self.instance_names | collect_bindings(instance_steps),
        )

    @property
    def members(self) -> list[str]:
        return list(filter(None, ["\n".join(self.field_declarations), *self.definitions]))

    def emit_steps(self, steps: list[AssertedStep]) -> list[str]:
        """Return the statements for ``steps``, and add their variables and members to the scope."""
        lines = [line for analyzed, check in steps for line in self._emit_step(analyzed, check)]
        return syntax.remove_repeated_assertions(lines, r"assert\w+\((?:.*, )?\w+\);")

    def find_unused_name(self, base_name: str) -> str:
        """Return ``base_name``, with a numeric suffix if it is in use."""
        used_names = self.identifiers | {variable.name for variable in self.variables.values()}
        return NameAllocator(used_names, separator="").allocate_name(base_name)

    def _emit_step(self, analyzed: AnalyzedStep, assertion: Assertion | None) -> list[str]:
        step, assertion = analyzed.step, assertion or Assertion()
        new_names = {name: each.name for name, each in self.variables.items() if name != each.name}
        code = grammar.rename_variables(step.code, new_names)
        if step.kind is StepKind.DEFINITION:
            self._add_definition(step, code)
            return []
        binding = grammar.parse_binding(grammar.parse_statement(code))
        if step.result_name and step.kind is StepKind.EXPRESSION:
            binding = Binding(step.result_name, code, step.declared_types.get(step.result_name))
        declarations: list[str] = []
        lines: list[str] = []
        if assertion.expects_error:
            action = binding.value if binding and binding.value else code
            lines = self._emit_expected_error(action, analyzed, assertion)
        elif binding and step.result_name:
            binding = replace(binding, name=step.result_name)
            declarations, lines = self._emit_binding(binding, step, bool(assertion.stdout))
        elif step.result_name or not assertion.kind:
            lines = [self._emit_statement(code, step)]
        if assertion.kind and not assertion.expects_error:
            variable = self.variables.get(step.result_name or "")
            actual = variable.name if variable else code
            lines.append(
                assertions.format_value_assertion(actual, analyzed, assertion, self.is_junit4)
            )
        if assertion.stdout:
            output = self.find_unused_name("output")
            lines.append(assertions.format_string_assertion(f"{output}.text()", assertion.stdout))
            resource = f"var {output} = new {source_file.OUTPUT_CLASS_NAME}()"
            lines = [format_block(f"try ({resource})", lines)]
        return declarations + lines

    def _add_definition(self, step: Step, code: str) -> None:
        is_static = _declares_type(step) and not step.deferred_reads & self.instance_names
        if not is_static:
            self.instance_names |= step.binds
        self.definitions.append(source_file.format_definition(code, is_static))

    def _emit_binding(
        self, binding: Binding, step: Step, is_in_block: bool
    ) -> tuple[list[str], list[str]]:
        """Return any separate declaration, which ``is_in_block`` requires, and the assignment."""
        static_type = step.declared_types.get(binding.name, "var")
        value = binding.value or PRIMITIVE_DEFAULTS.get(static_type, "null")
        expression = f"new {static_type} {value}" if value.startswith("{") else value
        existing = self.variables.get(binding.name)
        if existing and existing.type == static_type:
            return [], [f"{existing.name} = {expression};"]
        name = self.find_unused_name(binding.name) if existing else binding.name
        variable = Variable(name, static_type, binding.name in self.field_names)
        self.identifiers |= {name}
        self.variables[binding.name] = variable
        if variable.is_field:
            self.field_declarations.append(f"{variable};")
            return [], [f"{name} = {expression};"]
        if is_in_block:
            return [f"{variable};"], [f"{name} = {expression};"]
        declared_type = (binding.declared_type or static_type) if variable.is_declarable else "var"
        return [], [f"{declared_type} {name} = {value};"]

    def _emit_statement(self, code: str, step: Step) -> str:
        node = grammar.parse_statement(code)
        is_unparsed = node.type == "program" and not code.endswith(("}", ";"))
        if is_unparsed or node.type in grammar.STATEMENT_EXPRESSIONS:
            return f"{code};"
        is_expression = grammar.is_expression(node)
        if node.type == "switch_expression":
            is_expression = VALUE_KEY in step.declared_types
        if not is_expression:
            return code
        name = self.find_unused_name("unused")
        self.identifiers |= {name}
        return f"Object {name} = {code};"

    def _emit_expected_error(
        self, code: str, analyzed: AnalyzedStep, assertion: Assertion
    ) -> list[str]:
        statement = self._emit_statement(code, analyzed.step)
        error_type = analyzed.observation.type_code or "Throwable"
        error, message = self.find_unused_name("error"), patterns.get_exact_text(assertion.pattern)
        checks = (
            [f"assertEquals({quote_string(message)}, {error}.getMessage());"] if message else []
        )
        local_names = {name for name, variable in self.variables.items() if not variable.is_field}
        if local_names & self.reassigned_names & analyzed.used_names:
            # A lambda cannot capture a variable that is assigned twice.
            lines = [statement]
            if not code.startswith("throw"):
                lines.append(f"fail({quote_string(f'expected {error_type}')});")
            handler = format_block(f"catch ({error_type} {error})", checks or ["// As expected."])
            return [f"{format_block('try', lines)} {handler}"]
        is_one_expression = statement == f"{code};" and "\n" not in code
        body = code if is_one_expression else format_block("", [statement]).lstrip()
        call = f"assertThrows({error_type}.class, () -> {body});"
        if not checks:
            return [call]
        self.identifiers |= {error}
        return [f"var {error} = {call}", *checks]
