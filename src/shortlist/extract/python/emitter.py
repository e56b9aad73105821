"""Emit a suite as a pytest module."""

import ast
import builtins
import keyword
import re
from dataclasses import dataclass, field, replace

from shortlist.extract.model import (
    AnalyzedStep,
    ExtractionJob,
    GeneratedSuite,
    GeneratedTest,
    StepKind,
    TestGroup,
    build_bitmap,
    collect_bindings,
    merge_bitmaps,
)
from shortlist.extract.naming import NameAllocator, to_pascal_case, to_snake_case
from shortlist.extract.python import assertions, fixtures, source
from shortlist.extract.python.fixtures import Fixture
from shortlist.extract.python.formatting import format_module
from shortlist.extract.python.scopes import NameUsage

# The imports that generated code may need, by the name that each binds.
_GENERATED_IMPORTS = {
    name: f"import {name}"
    for name in ("copy", "decimal", "os", "pytest", "random", "re", "shutil", "sys")
} | {"mock": "from unittest import mock"}
_RESERVED_NAMES = {
    *("request", "self", "capsys", "monkeypatch", "tmp_path", "pytestconfig", "setup", "teardown"),
    *_GENERATED_IMPORTS,
}
_COLLECTED_NAME = re.compile("test|Test")  # Names that pytest collects as tests.


def emit_suite(suite: GeneratedSuite, job: ExtractionJob) -> str:
    """Return ``suite`` as a pytest module, formatted by the settings of the project of ``job``."""
    return format_module(_ModuleEmitter(suite).emit_module(), job.options)


@dataclass
class _Scope:
    """What is visible at one point of a module or a class."""

    reserved_names: set[str]
    class_path: list[str] = field(default_factory=list)
    fixtures: list[Fixture] = field(default_factory=list)
    providers: dict[str, Fixture] = field(default_factory=dict)  # By variable name.


class _ModuleEmitter:
    def __init__(self, suite: GeneratedSuite) -> None:
        self._suite = suite
        self._steps = suite.list_steps()
        self._origin_fixtures = set(suite.origin.fixtures if suite.origin else ())
        self._support = suite.origin.support if suite.origin else []
        self._support_names = NameUsage(source.parse_module("\n".join(self._support))).binds
        self._global_names = collect_bindings(suite.top_level) | self._support_names

    def emit_module(self) -> str:
        reserved_names = {*self._global_names, *self._origin_fixtures, *_RESERVED_NAMES}
        reserved_names.update(dir(builtins))
        blocks = self._emit_definitions()
        tests = self._emit_group(self._suite.root, _Scope(reserved_names))
        blocks += _prune_support([code for code in self._support if not _is_import(code)], tests)
        cleanups = fixtures.build_cleanup_fixtures(self._steps)
        names = NameAllocator(reserved_names | collect_bindings(self._suite.root.iter_steps()))
        for cleanup in cleanups:
            lines = [*self._find_shadowed_imports(cleanup.body), cleanup.body]
            name = names.allocate_name(cleanup.name)
            function = source.format_function(name, cleanup.parameters, lines)
            blocks.append(f"@pytest.fixture(autouse=True)\n{function}")
        body = "\n\n\n".join(filter(None, blocks + tests))
        cleanup_imports = [f"import {cleanup.module}" for cleanup in cleanups if cleanup.module]
        imports = "\n".join(self._emit_imports(body, cleanup_imports))
        return _join_imports_and_body(imports, body, self._support_names)

    def _emit_definitions(self) -> list[str]:
        blocks, markers = [], []
        for analyzed in self._suite.top_level:
            step, code = analyzed.step, assertions.format_statement(analyzed)
            if step.kind is not StepKind.IMPORT and code not in self._support:
                blocks.append(code)
            if step.kind is StepKind.DEFINITION:
                collected_names = filter(_COLLECTED_NAME.match, sorted(step.binds))
                markers += [f"{name}.__test__ = False" for name in collected_names]
        return [*blocks, "\n".join(markers)]

    def _find_shadowed_imports(self, body: str) -> list[str]:
        """Return the imports that ``body`` must repeat, as after ``from random import random``."""
        used_names = _GENERATED_IMPORTS.keys() & set(re.findall(r"(?<![\w.])(\w+)\.", body))
        shadowed_names = {
            name
            for analyzed in self._suite.top_level
            for name in analyzed.step.binds & used_names
            if not analyzed.step.code.startswith(_GENERATED_IMPORTS[name])
        }
        return [_GENERATED_IMPORTS[name] for name in sorted(shadowed_names)]

    def _emit_imports(self, body: str, cleanup_imports: list[str]) -> list[str]:
        nodes = ast.walk(source.parse_module(body))
        used_names = {node.id for node in nodes if isinstance(node, ast.Name)}
        generated_names = (used_names & _GENERATED_IMPORTS.keys()) - self._global_names
        lines = [_GENERATED_IMPORTS[name] for name in sorted(generated_names)]
        for step in (each.step for each in self._suite.top_level):
            if step.kind is not StepKind.IMPORT:
                continue
            if not step.code.endswith("*"):
                lines.append(step.code)
            elif step.binds & used_names:
                lines.append(step.code[:-1] + ", ".join(sorted(step.binds & used_names)))
        lines += filter(_is_import, self._support)
        for analyzed in self._steps:
            value_imports = analyzed.observation.imports
            lines += [line for line in value_imports if line.split()[-1] in used_names]
        unique_lines = dict.fromkeys(lines + cleanup_imports)
        return sorted(unique_lines, key=lambda line: not line.startswith("from __future__"))

    def _emit_group(self, group: TestGroup, outer: _Scope) -> list[str]:
        scope = replace(outer, fixtures=list(outer.fixtures), providers=dict(outer.providers))
        names, blocks = NameAllocator(scope.reserved_names), []
        own_fixtures = fixtures.partition_setup(group.setup, group.find_nested_uses())
        for fixture in own_fixtures:
            fixture.name = names.allocate_name(_choose_fixture_name(fixture, group, scope))
            body = _emit_fixture_body(fixture)
            function = self._emit_function(fixture.name, fixture.steps, body, scope, fixture)
            blocks.append(f"@pytest.fixture\n{function}")
            scope.providers |= dict.fromkeys(fixture.variables, fixture)
            scope.fixtures.append(fixture)
        for test in group.tests:
            parts = [name for name in test.class_names if name not in "".join(scope.class_path)]
            name = names.allocate_name(f"test_{to_snake_case(parts + test.method_names)}")
            test.name = "::".join([*scope.class_path, name])
            blocks.append(self._emit_function(name, test.body, self._emit_test_body(test), scope))
        scope.reserved_names = scope.reserved_names | {fixture.name for fixture in own_fixtures}
        for child in group.children:
            name = names.allocate_name(f"Test{to_pascal_case(child.title_parts)}").replace("_", "")
            members = self._emit_group(child, replace(scope, class_path=[*scope.class_path, name]))
            blocks.append(f"class {name}:\n" + "\n\n".join(map(source.indent_code, members)))
        return blocks

    def _emit_test_body(self, test: GeneratedTest) -> list[str]:
        body: list[str] = []
        setup = test.dependencies & ~build_bitmap(test.body)
        has_unread_output = any(
            each.observation.stdout and setup & each.bit for each in self._steps
        )
        for analyzed in test.body:
            assertion = test.get_assertion(analyzed)
            if assertion and assertion.stdout:
                if has_unread_output:
                    body.append("capsys.readouterr()")
                has_unread_output = False
            elif analyzed.observation.stdout:
                has_unread_output = True
            body += assertions.format_step(analyzed, assertion)
        return body

    def _emit_function(
        self,
        name: str,
        analyzed_steps: list[AnalyzedStep],
        body: list[str],
        scope: _Scope,
        fixture: Fixture | None = None,
    ) -> str:
        """Return a test, or ``fixture``, that requests every fixture that it depends on."""
        free_names = _find_free_names(analyzed_steps)
        providers = [
            candidate
            for candidate in scope.fixtures
            if any(scope.providers.get(variable) is candidate for variable in free_names)
        ]
        prerequisites = _find_prerequisites(analyzed_steps, providers, scope)
        parameters = ["self"] if scope.class_path else []
        parameters += sorted((free_names & self._origin_fixtures) - scope.providers.keys())
        parameters += [provider.name for provider in providers]
        decorator = ""
        if fixture:
            fixture.requests = providers + prerequisites
            parameters += [prerequisite.name for prerequisite in prerequisites]
        elif prerequisites:
            arguments = ", ".join(repr(each.name) for each in reversed(prerequisites))
            decorator = f"@pytest.mark.usefixtures({arguments})\n"
        reads_stdout = any(re.match(r"(assert .*)?capsys\.readouterr", line) for line in body)
        if reads_stdout and "capsys" not in parameters:
            parameters.append("capsys")
        unpacking = [
            _emit_unpacking(provider, free_names, scope)
            for provider in providers
            if provider.variables != [provider.name]
        ]
        return decorator + source.format_function(name, parameters, unpacking + body)


def _is_import(code: str) -> bool:
    return code.startswith(("import ", "from "))


def _choose_fixture_name(fixture: Fixture, group: TestGroup, scope: _Scope) -> str:
    name = "_".join(fixture.variables[:3]) or to_snake_case(["after", *group.title_parts])
    if len(fixture.variables) > 1:
        name = name.lower()
    is_unusable = name.startswith("test") or keyword.iskeyword(name) or name in scope.reserved_names
    return f"given_{name}" if is_unusable else name


def _find_free_names(analyzed_steps: list[AnalyzedStep]) -> set[str]:
    """Return the names that ``analyzed_steps`` read before they bind them."""
    free_names: set[str] = set()
    bound_names: set[str] = set()
    for analyzed in analyzed_steps:
        step = analyzed.step
        reads = {*step.reads, *step.deferred_reads, *analyzed.observation.required_names}
        free_names |= reads - bound_names
        bound_names |= step.binds
    return free_names


def _find_prerequisites(
    analyzed_steps: list[AnalyzedStep], providers: list[Fixture], scope: _Scope
) -> list[Fixture]:
    """Return the fixtures that ``analyzed_steps`` need, and ``providers`` don't already request."""
    dependencies = merge_bitmaps(analyzed.dependencies for analyzed in analyzed_steps)
    requested_names = {name for provider in providers for name in provider.find_closure()}
    prerequisites = []
    for fixture in reversed(scope.fixtures):
        if fixture.name not in requested_names and dependencies & build_bitmap(fixture.steps):
            prerequisites.append(fixture)
            requested_names |= fixture.find_closure()
    return prerequisites


def _prune_support(support: list[str], tests: list[str]) -> list[str]:
    """Return ``support`` without the fixture for a test class's instance, if it is unused."""
    others = [code for code in support if f"def {source.INSTANCE_NAME}(" not in code]
    is_used = any(re.search(rf"\b{source.INSTANCE_NAME}\b", code) for code in others + tests)
    return support if is_used else others


def _join_imports_and_body(imports: str, body: str, safe_names: set[str]) -> str:
    """Return the module, aliasing each import that pytest would collect, except ``safe_names``."""
    tree = source.parse_module(imports)
    new_names = {}
    for node in tree.body:
        if not isinstance(node, ast.ImportFrom):
            continue
        for alias in node.names:
            name = alias.asname or alias.name
            if alias.name not in safe_names and _COLLECTED_NAME.match(name):
                alias.asname = new_names[name] = f"_{name}"
    if new_names:
        imports, body = ast.unparse(tree), source.rename_variables(body, new_names)
    return f"{imports}\n\n\n{body}\n"


def _emit_fixture_body(fixture: Fixture) -> list[str]:
    body = [assertions.format_setup_step(analyzed) for analyzed in fixture.steps]
    returned = ", ".join(fixture.variables)
    if body[-1].startswith(f"{returned} = ") and not fixture.steps[-1].step.deferred_reads:
        direct_return = "return " + body[-1].removeprefix(f"{returned} = ")
        if source.try_parse(direct_return):
            return [*body[:-1], direct_return]
    return [*body, f"return {returned}"] if returned else body


def _emit_unpacking(fixture: Fixture, free_names: set[str], scope: _Scope) -> str:
    targets = [
        name if name in free_names and scope.providers[name] is fixture else "_"
        for name in fixture.variables
    ]
    return f"{', '.join(targets)} = {fixture.name}"
