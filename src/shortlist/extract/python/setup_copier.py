"""Copy from a test's file what a new file beside it needs. Fixtures in conftest files are shared.

The test's own statements become the start of the transcript, so extracted tests share its set-up.
"""

import ast
import inspect
import unittest
from collections.abc import Iterator
from importlib.util import resolve_name
from typing import Any, TypeGuard

import pytest

from shortlist.extract.python import source
from shortlist.extract.python.scopes import NameUsage
from shortlist.extract.python.source import INSTANCE_NAME, DefinitionNode, FunctionNode
from shortlist.extract.python.value_serializer import ValueSerializer
from shortlist.extract.transcript import OriginTest, TranscriptEntry
from shortlist.model.errors import ShortlistError

RESULT_NAME = "result"  # The variable for the test's return value.
# These apply to the test itself, and not to its set-up.
_UNCOPIED_MARKS = {"parametrize", "xfail", "skip", "skipif", "asyncio"}


class SetupCopier:
    def __init__(self, item: pytest.Function) -> None:
        self._item = item
        text = item.path.read_text(encoding="utf-8-sig")
        self._text, self._module = source.SourceText(text), source.parse_module(text)
        self._class_members: list[ast.stmt] = []  # Of the classes that enclose the test.
        self._parameters = getattr(getattr(item, "callspec", None), "params", {})
        body = self._module.body
        for name in item.nodeid.partition("[")[0].split("::")[1:]:
            nodes = [
                node for node in body if isinstance(node, DefinitionNode) and node.name == name
            ]
            if not nodes:
                raise ShortlistError(
                    f"{name} is inherited or generated: name a test defined in {item.path.name}"
                )
            self._test_node: Any = nodes[-1]
            body = self._test_node.body
            if isinstance(self._test_node, ast.ClassDef):
                self._class_members += body

    def copy_setup(self, last_line: int) -> tuple[OriginTest, list[TranscriptEntry]]:
        """Return the test's description, and entries for its statements up to ``last_line``."""
        item, serializer = self._item, self._create_serializer()
        direct_names = set(filter(self._is_direct_parameter, self._parameters))
        values = {}
        for name in sorted(direct_names):
            if code := serializer.try_serialize(self._parameters[name]):
                values[name] = code
        fixtures = [
            argument.arg
            for argument in self._test_node.args.args
            if argument.arg in item.funcargs and argument.arg not in values
        ]
        if item.cls:
            fixtures.append(INSTANCE_NAME)
        statements = [
            *(self._get_code(node) for node in self._module.body if _is_reusable(node)),
            *serializer.imports,
            *(f"{name} = {code}" for name, code in values.items()),
            *self._copy_body(last_line),
        ]
        support = self._copy_support(self._parameters.keys() - direct_names)
        origin = OriginTest(f"{item.path}::{item.nodeid.partition('::')[2]}", fixtures, support)
        return origin, [TranscriptEntry(statement) for statement in statements]

    def _create_serializer(self) -> ValueSerializer:
        return ValueSerializer(vars(self._item.module), rebuilds_objects=True)

    def _is_direct_parameter(self, name: str) -> bool:
        for mark in self._item.iter_markers("parametrize"):
            names = mark.args[0] if mark.args else mark.kwargs["argnames"]
            if name in (names.replace(",", " ").split() if isinstance(names, str) else names):
                indirect = mark.kwargs.get("indirect") or ()
                return indirect is not True and name not in indirect
        return False

    def _get_code(self, node: ast.stmt) -> str:
        """Return the code of ``node``, with an absolute import, because replay has no package."""
        if isinstance(node, ast.ImportFrom) and node.level:
            relative_name = "." * node.level + (node.module or "")
            module = resolve_name(relative_name, self._item.module.__package__)
            return ast.unparse(ast.ImportFrom(module, node.names, 0))
        return self._text.get_statement(node)

    def _copy_support(self, fixture_parameters: set[str]) -> list[str]:
        """Return the test's fixtures and marks, and the module's definitions that they refer to."""
        candidates = [*self._module.body, *self._class_members]
        fixtures = {node.name: node for node in candidates if _is_fixture(node)}
        nodes: list[ast.stmt] = [
            node for name, node in fixtures.items() if name in self._item.fixturenames
        ]
        serializer = self._create_serializer()
        marks = [*self._copy_marks(serializer), *self._pin_fixtures(serializer, fixture_parameters)]
        pending_reads = [NameUsage(node).all_reads for node in nodes] + [set(serializer.names)]
        while pending_reads:
            reads = pending_reads.pop()
            for node in self._module.body:
                usage = NameUsage(node)
                if node not in nodes and usage.binds & reads:
                    nodes.append(node)
                    pending_reads.append(usage.all_reads)
        support = [
            self._convert_method(node) if node in self._class_members else self._get_code(node)
            for node in sorted(nodes, key=lambda node: node.lineno)
        ]
        support += [*serializer.imports, *self._build_instance_fixture()]
        if marks:
            support.append(f"pytestmark = [{', '.join(marks)}]")
        return list(dict.fromkeys(support))

    def _convert_method(self, method: ast.stmt) -> str:
        """Return ``method`` as a function, which requests the instance fixture if it uses self."""
        code = self._get_code(method)
        if any(isinstance(node, ast.Name) and node.id == "self" for node in ast.walk(method)):
            code = source.rename_variables(code, {"self": INSTANCE_NAME})
            return code.replace("(self", f"({INSTANCE_NAME}", 1)
        return code.replace("(self, ", "(", 1).replace("(self)", "()", 1)

    def _build_instance_fixture(self) -> list[str]:
        """Return an import and a fixture that instantiate the test's class.

        The class is accessed through its module, or pytest would collect its tests again.
        """
        cls = self._item.cls
        if cls is None:
            return []
        package, _, module = self._item.module.__name__.rpartition(".")
        lines = [f"case = {module}.{cls.__qualname__}()"]
        lines += self._format_hook_calls("setUpClass", "setup_class", "setUp", "setup_method")
        teardown = list(self._format_hook_calls("tearDown", "teardown_method"))
        if issubclass(cls, unittest.TestCase):
            teardown.append("case.doCleanups()")
        teardown += self._format_hook_calls("tearDownClass", "teardown_class")
        lines += ["yield case", *teardown] if teardown else ["return case"]
        return [
            f"from {package} import {module}" if package else f"import {module}",
            f"@pytest.fixture\n{source.format_function(INSTANCE_NAME, [], lines)}",
        ]

    def _format_hook_calls(self, *method_names: str) -> Iterator[str]:
        for name in method_names:
            method = inspect.getattr_static(self._item.cls, name, None)
            if method and method is not vars(unittest.TestCase).get(name):
                parameters = inspect.signature(getattr(self._item.instance, name)).parameters
                yield f"case.{name}(None)" if parameters else f"case.{name}()"

    def _copy_marks(self, serializer: ValueSerializer) -> Iterator[str]:
        def format_value(value: object) -> str:
            return serializer.try_serialize(value) or repr(value)

        for mark in self._item.iter_markers():
            if mark.name not in _UNCOPIED_MARKS:
                arguments = [format_value(value) for value in mark.args]
                arguments += [f"{key}={format_value(value)}" for key, value in mark.kwargs.items()]
                yield f"pytest.mark.{mark.name}({', '.join(arguments)})"

    def _pin_fixtures(self, serializer: ValueSerializer, names: set[str]) -> Iterator[str]:
        """Yield marks that restrict the fixtures ``names`` to the parameters that were observed.

        If a parameter cannot be serialized, the new tests must pass with all of them.
        """
        for name in sorted(names):
            if code := serializer.try_serialize(self._parameters[name]):
                yield f"pytest.mark.usefixtures({name!r})"
                yield f"pytest.mark.parametrize({name!r}, [{code}], indirect=True)"

    def _copy_body(self, last_line: int) -> Iterator[str]:
        for node in self._test_node.body:
            if node.lineno > last_line:
                break
            if isinstance(node, ast.Return):
                code = f"{RESULT_NAME} = {self._text.get_segment(node.value)}" if node.value else ""
            elif isinstance(node, ast.Expr) and ast.unparse(node).startswith("self.assert"):
                arguments = getattr(node.value, "args", [])
                calls = [argument for argument in arguments if isinstance(argument, ast.Call)]
                code = "\n".join(map(self._text.get_segment, calls))
            else:
                code = self._get_code(node)
            if code:
                yield source.rename_variables(code, {"self": INSTANCE_NAME})


def _is_fixture(node: ast.stmt) -> TypeGuard[FunctionNode]:
    return isinstance(node, FunctionNode) and any(
        "fixture" in ast.unparse(decorator) for decorator in node.decorator_list
    )


def _is_test(node: ast.stmt) -> bool:
    if isinstance(node, ast.ClassDef):
        return any(map(_is_test, node.body))
    return isinstance(node, FunctionNode) and node.name.startswith("test")


def _is_reusable(node: ast.stmt) -> bool:
    if _is_fixture(node) or _is_test(node):
        return False
    return source.is_star_import(node) or bool(NameUsage(node).binds - {"pytestmark"})
