"""Emit a suite as a JUnit 5 class."""

import re

from shortlist.extract import naming
from shortlist.extract.java import source_file
from shortlist.extract.java.grammar import format_block
from shortlist.extract.java.statements import MethodScope, find_field_variables
from shortlist.extract.model import (
    AnalyzedStep,
    ExtractionJob,
    GeneratedSuite,
    GeneratedTest,
    StepKind,
    TestGroup,
    collect_bindings,
)
from shortlist.extract.naming import NameAllocator

_API_PACKAGE = "org.junit.jupiter.api"
_RESERVED_METHOD_NAMES = {
    *("assert", "default", "for", "if", "new", "switch", "class", "while", "do", "try", "return"),
    *("this", "int", "long", "double", "float", "char", "boolean", "byte", "short"),
    *("toString", "hashCode", "getClass", "clone", "finalize", "notify", "notifyAll", "wait"),
    *("setUp", "restoreSettings", "fail", "assertEquals"),
}


def collect_identifiers(suite: GeneratedSuite) -> frozenset[str]:
    """Return the identifiers that the steps of ``suite`` use, which generated names must avoid."""
    texts = {analyzed.step.code for analyzed in suite.list_steps()}
    texts |= {analyzed.step.result_name or "" for analyzed in suite.root.iter_steps()}
    return frozenset(re.findall(r"\w+", "\n".join(texts)))


def allocate_method_name(test: GeneratedTest, names: NameAllocator, suite: GeneratedSuite) -> str:
    """Return a name from ``names`` for ``test`` that hides no method that ``suite`` uses."""
    parts = ["throws" if part == "raises" else part for part in test.method_names]
    name = naming.to_camel_case(parts)
    call = re.compile(rf"(?<![\w.]){name}\s*\(")
    is_called = any(call.search(each.step.code) for each in [*suite.top_level, *test.body])
    bound_names = collect_bindings(suite.root.iter_steps())
    is_declared = any(signature.startswith(f"{name}(") for signature in bound_names)
    if is_called or is_declared or name in _RESERVED_METHOD_NAMES or not name.isidentifier():
        name = f"test{naming.to_pascal_case([name])}"
    return names.allocate_name(name)


def emit_suite(suite: GeneratedSuite, job: ExtractionJob) -> str:
    """Return ``suite`` as the text of the JUnit 5 class of ``job``."""
    class_name, identifiers = source_file.get_class_name(job), collect_identifiers(suite)
    emitter = _ClassEmitter(suite, NameAllocator([class_name, *identifiers], separator=""))
    scope = MethodScope(is_junit4=False, identifiers=identifiers)
    members = emitter.emit_group(suite.root, scope, [])
    if settings := source_file.find_changed_settings(each.step for each in suite.root.iter_steps()):
        fields = "\n".join(f"private final {setting.save}" for setting in settings)
        heading = f"@{_API_PACKAGE}.AfterEach\nvoid restoreSettings()"
        members[:0] = [fields, format_block(heading, [setting.restore for setting in settings])]
    assertion_class = f"{_API_PACKAGE}.Assertions"
    return source_file.assemble_file(f"class {class_name}", members, assertion_class, suite, job)


class _ClassEmitter:
    def __init__(self, suite: GeneratedSuite, class_names: NameAllocator) -> None:
        self._suite, self._class_names = suite, class_names

    def emit_group(self, group: TestGroup, outer: MethodScope, path: list[str]) -> list[str]:
        """Return the members of the class for ``group``, nested in the classes ``path``."""
        field_names = find_field_variables(group.setup)
        for analyzed in group.iter_nested_steps():
            field_names |= analyzed.used_names | analyzed.step.deferred_reads | analyzed.step.binds
        scope = outer.create_inner_scope(group.setup, field_names)
        lines = scope.emit_steps([(each, each.setup_assertion) for each in group.setup])
        scope.variables = {name: each for name, each in scope.variables.items() if each.is_field}
        members = scope.members
        if lines:
            heading = f"@{_API_PACKAGE}.BeforeEach\nvoid setUp() throws Exception"
            members.append(format_block(heading, lines))
        method_names = NameAllocator(separator="")
        members += [self._emit_test(test, scope, path, method_names) for test in group.tests]
        for child in group.children:
            title = naming.to_pascal_case(child.title_parts)
            needs_prefix = child.setup or not title.isidentifier()
            name = self._class_names.allocate_name(
                f"With{title}" if needs_prefix else f"{title}Tests"
            )
            members.append(_format_nested_class(name, self.emit_group(child, scope, [*path, name])))
        return members

    def _emit_test(
        self, test: GeneratedTest, outer: MethodScope, path: list[str], names: NameAllocator
    ) -> str:
        """Return the method for ``test``, in its own class if it needs fields or methods."""
        scope = outer.create_inner_scope(test.body, find_field_variables(test.body))
        lines = scope.emit_steps([(each, test.get_assertion(each)) for each in test.body])
        name = allocate_method_name(test, NameAllocator() if scope.members else names, self._suite)
        method = format_block(f"@{_API_PACKAGE}.Test\nvoid {name}() throws Exception", lines)
        if not scope.members:
            test.name = "/".join([*path, name])
            return method
        class_name = self._class_names.allocate_name(f"With{_format_subject(test.body, scope)}")
        test.name = "/".join([*path, class_name, name])
        return _format_nested_class(class_name, [*scope.members, method])


def _format_subject(analyzed_steps: list[AnalyzedStep], scope: MethodScope) -> str:
    defined_names = [
        name.partition("(")[0]
        for analyzed in analyzed_steps
        if analyzed.step.kind is StepKind.DEFINITION
        for name in analyzed.step.binds
    ]
    return naming.to_pascal_case((defined_names or sorted(scope.field_names))[:1])


def _format_nested_class(name: str, members: list[str]) -> str:
    return format_block(f"@{_API_PACKAGE}.Nested\nclass {name}", members, "\n\n")
