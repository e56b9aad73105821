"""Serialize the variables and calls of a running program as transcript entries."""

import ast
import inspect
import keyword
import sys
import textwrap
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shortlist.extract.naming import NameAllocator, to_snake_case
from shortlist.extract.python import source
from shortlist.extract.python.scopes import NameUsage
from shortlist.extract.python.value_serializer import SerializationError, ValueSerializer
from shortlist.extract.transcript import TranscriptEntry

_RESUMABLE_FLAGS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def build_import_path_entries(script: Path, project_root: Path) -> list[TranscriptEntry]:
    """Return the set-up that lets a test in ``project_root`` import ``script`` and its siblings."""
    directory = script.resolve().parent
    if directory == project_root:
        return []
    if directory.is_relative_to(project_root):
        directory = directory.relative_to(project_root)
    return [TranscriptEntry(f"import sys\nsys.path.insert(0, {str(directory)!r})", is_setup=True)]


def is_importable(script: Path, tree: ast.Module) -> bool:
    """Return True if ``script``, parsed as ``tree``, can be imported without running it."""
    return script.stem.isidentifier() and any(map(source.is_main_guard, tree.body))


class StateSerializer:
    """Accumulates set-up in ``entries``. Any method may raise ``SerializationError``."""

    def __init__(self, project_root: Path, defined_names: Iterable[str] = ()) -> None:
        self._project_root = project_root
        self.entries: list[TranscriptEntry] = []
        self.defined_names = set(defined_names)  # Names that the transcript already binds.

    def define_name(self, name: str, namespace: Mapping[str, Any]) -> None:
        """Add the entries that bind ``name`` to its value in ``namespace``, if it needs any."""
        if name in self.defined_names or name not in namespace:
            return
        self.defined_names.add(name)
        try:
            code = self._serialize_binding(name, namespace[name])
        except SerializationError:
            self.defined_names.discard(name)
            raise
        if code:
            self.entries.append(TranscriptEntry(code, is_setup=True))

    def serialize_call(self, frame: types.FrameType) -> str:
        """Return a call of the function of ``frame``, with its parameters' current values."""
        qualified_name = frame.f_code.co_qualname
        owner, function = _resolve_function(frame)
        names, varargs, keywords, values = inspect.getargvalues(frame)
        positional_names = names[: frame.f_code.co_argcount]
        keyword_only_names = names[frame.f_code.co_argcount :]
        variables = NameAllocator(
            [*names, *keyword.kwlist, *sys.modules, *frame.f_globals.keys() & self.defined_names]
        )
        callee = qualified_name.removesuffix(".__init__")
        if owner is not None and not isinstance(function, staticmethod):
            receiver_name = positional_names.pop(0)
            if callee == qualified_name:
                variable = variables.allocate_name(to_snake_case([owner.__name__]))
                receiver = self._serialize_value(receiver_name, values[receiver_name], variable)
                callee = f"{receiver}.{qualified_name.rpartition('.')[2]}"
        extra_values = values[varargs] if varargs else ()
        defaults = {} if extra_values else _get_defaults(function)
        arguments = [
            self._serialize_value(name, values[name])
            for name in positional_names
            if name not in defaults
        ]
        if varargs:
            for value in extra_values:
                variable = variables.allocate_name(varargs)
                arguments.append(self._serialize_value(varargs, value, variable))
        keyword_names = [name for name in positional_names if name in defaults] + keyword_only_names
        keyword_values = {
            name: values[name]
            for name in keyword_names
            if name not in defaults or values[name] is not defaults[name]
        }
        if keywords:
            keyword_values |= values[keywords]
        for name, value in keyword_values.items():
            arguments.append(f"{name}={self._serialize_value(name, value)}")
        global_name = qualified_name.partition(".")[0]
        if callee.startswith(global_name):
            self.define_name(global_name, frame.f_globals)
        return callee if isinstance(function, property) else f"{callee}({', '.join(arguments)})"

    def _serialize_binding(self, name: str, value: Any) -> str | None:
        if inspect.ismodule(value):
            return f"import {_format_alias(value.__name__, name)}"
        is_definition = inspect.isclass(value) or inspect.isroutine(value)
        if is_definition and getattr(value, "__module__", None):
            return self._serialize_definition(name, value)
        expression = self._serialize_value(name, value)
        return None if expression == name else f"{name} = {expression}"

    def _serialize_value(self, name: str, value: object, variable: str = "") -> str:
        """Return an expression for ``value``, which the program calls ``name``.

        An object that takes several statements is assigned to ``variable``, by default ``name``.
        """
        definitions = {
            key: item
            for key, item in vars(sys.modules["__main__"]).items()
            if getattr(item, "__module__", None) == "__main__"
        }
        serializer = ValueSerializer(definitions, rebuilds_objects=True)
        code = serializer.try_serialize(value)
        variable = variable or name
        statements = None if code else serializer.try_serialize_as_statements(variable, value)
        if not code and not statements:
            type_name = type(value).__name__
            raise SerializationError(f"{name} (of type {type_name}) can't be written as code")
        for required_name in serializer.names:
            self.define_name(required_name, definitions)
        for line in dict.fromkeys(serializer.imports):
            self.entries.append(TranscriptEntry(line, is_setup=True))
        if statements:
            self.entries.append(TranscriptEntry(statements, is_setup=True, ignores_stdout=True))
        return code or variable

    def _serialize_definition(self, name: str, definition: Any) -> str:
        module, own_name = definition.__module__, definition.__qualname__
        if getattr(sys.modules.get(module), own_name, None) is not definition:
            raise SerializationError(f"{name} is not a function or class that a test can import")
        if module == "__main__":
            script = Path(vars(sys.modules["__main__"]).get("__file__", ""))
            text = script.read_text(encoding="utf-8-sig") if script.is_file() else ""
            tree = source.try_parse(text)
            if not tree or not is_importable(script, tree):
                return self._copy_definition(name, definition)
            self.entries += build_import_path_entries(script, self._project_root)
            module = script.stem
        return f"from {module} import {_format_alias(own_name, name)}"

    def _copy_definition(self, name: str, definition: Any) -> str:
        """Return the source of ``definition``, from a script that an import would run."""
        try:
            code = textwrap.dedent(inspect.getsource(definition))
        except (OSError, TypeError) as error:
            raise SerializationError(f"the source of {name} is not available") from error
        tree = source.parse_module(code)
        for required_name in sorted(NameUsage(tree).all_reads):
            self.define_name(required_name, vars(sys.modules["__main__"]))
        statements = (node for node in ast.walk(tree) if isinstance(node, ast.Expr))
        edits = [(node, "pass") for node in statements if _is_breakpoint(node)]
        code = source.SourceText(code).apply_edits(edits)
        own_name = definition.__qualname__
        return code if name == own_name else f"{code}\n{name} = {own_name}"


def _resolve_function(frame: types.FrameType) -> tuple[Any, Any]:
    """Return the class, or None, and the function that ``frame`` runs."""
    qualified_name = frame.f_code.co_qualname
    global_name, *attribute_names = qualified_name.split(".")
    if "<" in qualified_name or global_name not in frame.f_globals:
        raise SerializationError(f"{qualified_name} is not a function that a test can import")
    if frame.f_code.co_flags & _RESUMABLE_FLAGS:
        raise SerializationError(
            f"{qualified_name} is a generator or a coroutine, so one call doesn't give its result"
        )
    owner, function = None, frame.f_globals[global_name]
    for name in attribute_names:
        owner, function = function, inspect.getattr_static(function, name)
    return owner, function


def _format_alias(own_name: str, bound_name: str) -> str:
    return own_name if own_name == bound_name else f"{own_name} as {bound_name}"


def _get_defaults(function: Any) -> dict[str, object]:
    """Return the defaults of those parameters of ``function`` that can be passed by keyword."""
    try:
        parameters = inspect.signature(getattr(function, "__func__", function)).parameters.values()
    except TypeError, ValueError:
        return {}
    return {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.kind is not parameter.POSITIONAL_ONLY
        if parameter.default is not parameter.empty
    }


def _is_breakpoint(node: ast.Expr) -> bool:
    return ast.unparse(node).endswith(("breakpoint()", "set_trace()"))
