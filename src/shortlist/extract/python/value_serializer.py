"""Serialize a value as code that evaluates to an equal value."""

import ast
import builtins
import inspect
import math
import re
import sys
from collections.abc import Mapping
from enum import Enum
from typing import Any

MAX_DEPTH = 20
MAX_NODES = 2_000
_NUMPY_SCALAR = re.compile(r"bool_?|u?int\d+|float(16|32|64)")
# The standard packages whose classes have no state besides their instance attributes.
_ATTRIBUTE_ONLY_PACKAGES = {"__main__", "types", "argparse", "abc", "typing"}


class SerializationError(Exception):
    """No code is known that evaluates to the value."""


class ValueSerializer:
    """Collects the ``imports`` that its code needs, and the ``names`` taken from the namespace."""

    def __init__(self, namespace: Mapping[str, Any], rebuilds_objects: bool = False) -> None:
        """Serialize values for evaluation in ``namespace``.

        With ``rebuilds_objects``, an object without equality becomes a constructor call that gives
        the same attributes.
        """
        self._namespace, self._rebuilds_objects = namespace, rebuilds_objects
        self.imports: list[str] = []
        self.names: list[str] = []
        self.has_unordered = self.has_set = False
        self._node_count = 0

    def try_serialize(self, value: object) -> str | None:
        """Return an expression that equals ``value``, or None if none is known."""
        self._node_count = 0
        try:
            return self._serialize_value(value)
        except Exception:  # The value's own __repr__ and __eq__ can raise anything.
            return None

    def try_serialize_sorted(self, value: object) -> str | None:
        """Return an expression for ``sorted(value)``, or for a dict with its items sorted."""
        try:
            if isinstance(value, dict):
                return "{" + ", ".join(sorted(self._serialize_items(value, 0))) + "}"
            return self._serialize_value(sorted(value)) if isinstance(value, list | tuple) else None
        except Exception:
            return None

    def try_serialize_as_statements(self, variable: str, value: object) -> str | None:
        """Return statements that construct ``value`` in ``variable`` and set other attributes."""
        self._node_count = 0
        try:
            return self._serialize_as_statements(variable, value)
        except Exception:
            return None

    def _serialize_value(self, value: Any, depth: int = 0) -> str:
        self._node_count += 1
        cls = type(value)
        if depth > MAX_DEPTH or self._node_count > MAX_NODES:
            raise SerializationError
        if value is None or cls in (bool, int, str, bytes, range):
            return repr(value)
        if cls is float:
            if math.isnan(value) and not self._rebuilds_objects:
                raise SerializationError
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if cls.__module__ == "numpy" and _NUMPY_SCALAR.fullmatch(cls.__name__):
            return self._serialize_value(value.item(), depth)
        if cls in (list, tuple, set, frozenset):
            elements = [self._serialize_value(element, depth + 1) for element in value]
            return self._format_collection(cls, elements)
        if cls is dict:
            self.has_unordered = True
            return "{" + ", ".join(self._serialize_items(value, depth)) + "}"
        if isinstance(value, type) or (self._rebuilds_objects and inspect.isfunction(value)):
            return self._serialize_reference(value)
        if isinstance(value, Enum) and value.name in cls.__members__:
            return f"{self._serialize_reference(cls)}.{value.name}"
        try:
            return self._serialize_from_repr(value)
        except Exception:
            if not self._rebuilds_objects:
                raise
        return self._serialize_from_attributes(value, depth)

    def _serialize_items(self, mapping: dict[Any, Any], depth: int) -> list[str]:
        return [
            f"{self._serialize_value(key, depth + 1)}: {self._serialize_value(value, depth + 1)}"
            for key, value in mapping.items()
        ]

    def _format_collection(self, cls: type, elements: list[str]) -> str:
        if cls is list:
            return f"[{', '.join(elements)}]"
        if cls is tuple:
            return f"({elements[0]},)" if len(elements) == 1 else f"({', '.join(elements)})"
        self.has_unordered = self.has_set = True
        if not elements:
            return f"{cls.__name__}()"
        # Sorting by length first puts integers in numeric order.
        elements = sorted(elements, key=lambda code: (len(code) if code.isdigit() else 0, code))
        literal = "{" + ", ".join(elements) + "}"
        return literal if cls is set else f"frozenset({literal})"

    def _serialize_reference(self, definition: Any) -> str:
        """Return an expression for ``definition``, a class or a function."""
        qualified_name = str(definition.__qualname__)
        outer_name, _, inner_path = qualified_name.partition(".")
        if _resolve_attribute(self._namespace.get(outer_name), inner_path) is definition:
            self.names.append(outer_name)
            return qualified_name
        if getattr(builtins, outer_name, None) is definition and outer_name not in self._namespace:
            return outer_name
        if reference := self._serialize_through_module(definition):
            return reference
        for name, value in self._namespace.items():
            if value is definition and not name.startswith("_"):
                self.names.append(name)
                return name
        raise SerializationError

    def _serialize_through_module(self, definition: Any) -> str | None:
        """Return a reference to ``definition`` through the most public module that exports it."""
        qualified_name = str(definition.__qualname__)
        outer_name = qualified_name.partition(".")[0]
        is_name_taken = outer_name in self._namespace or hasattr(builtins, outer_name)
        public_module = re.sub(r"^_|\._.*", "", definition.__module__)
        for module_name in (public_module.partition(".")[0], public_module, definition.__module__):
            module = sys.modules.get(module_name)
            is_exported = _resolve_attribute(module, qualified_name) is definition
            if module_name == "__main__" or not is_exported:
                continue
            for alias, value in self._namespace.items():
                if value is module:
                    self.names.append(alias)
                    return f"{alias}.{qualified_name}"
            if not is_name_taken and not outer_name.startswith("_"):
                self.imports.append(f"from {module_name} import {outer_name}")
                return qualified_name
        return None

    def _serialize_from_repr(self, value: object) -> str:
        """Return the repr of ``value``, if evaluating it gives an equal value."""
        cls = type(value)
        if cls.__eq__ is object.__eq__:
            raise SerializationError
        tree = ast.parse(repr(value), mode="eval")
        prefixes = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        referents = _resolve_repr_names(tree, prefixes, cls)
        namespace = {node.id: referent for node, referent in referents.items()}
        copy = eval(compile(tree, "<value>", "eval"), namespace)
        if type(copy) is not cls or (copy == value) is not True:
            raise SerializationError
        self.has_unordered |= isinstance(value, dict)
        for node, referent in list(referents.items()):
            if node in prefixes and inspect.ismodule(referent):
                tree = self._replace_module_prefix(tree, node, referents.pop(node))
        for node, referent in referents.items():
            node.id = self._serialize_reference(referent)
        return ast.unparse(tree)

    def _replace_module_prefix(
        self, tree: ast.Expression, prefix: ast.Name, module: object
    ) -> ast.Expression:
        """Return ``tree`` with a name such as ``datetime.date`` as the namespace can resolve it."""
        serialize_reference = self._serialize_reference

        class PrefixReplacer(ast.NodeTransformer):
            def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
                if node.value is not prefix:
                    return self.generic_visit(node)
                return ast.Name(serialize_reference(getattr(module, node.attr)), ast.Load())

        return PrefixReplacer().visit(tree)  # type: ignore[no-any-return]

    def _serialize_from_attributes(self, value: object, depth: int) -> str:
        attributes = {name.lstrip("_"): item for name, item in _get_attributes(value).items()}
        parameters = inspect.signature(type(value)).parameters
        # The constructor is not called to check this, because it may have side effects.
        if not attributes.keys() <= parameters.keys():
            raise SerializationError
        class_code = self._serialize_reference(type(value))
        arguments = [
            f"{name}={self._serialize_value(attributes[name], depth + 1)}"
            for name in parameters
            if name in attributes
        ]
        return f"{class_code}({', '.join(arguments)})"

    def _serialize_as_statements(self, variable: str, value: object) -> str:
        class_code, attributes = self._serialize_reference(type(value)), _get_attributes(value)
        attribute_names = {name.lstrip("_"): name for name in attributes}  # By parameter name.
        parameters = inspect.signature(type(value)).parameters
        required_names = {name for name, each in parameters.items() if each.default is each.empty}
        if required_names <= attribute_names.keys():
            arguments = [
                f"{name}={self._serialize_value(attributes.pop(attribute_names[name]))}"
                for name in parameters
                if name in attribute_names
            ]
            lines = [f"{variable} = {class_code}({', '.join(arguments)})"]
        else:
            lines = [f"{variable} = {class_code}.__new__({class_code})"]
        for name, item in attributes.items():
            lines.append(f"{variable}.{name} = {self._serialize_value(item)}")
        return "\n".join(lines)


def _resolve_repr_names(
    tree: ast.Expression, prefixes: set[ast.expr], cls: type
) -> dict[ast.Name, object]:
    """Return the class or module for each name in ``tree``, the repr of an instance of ``cls``."""
    module = sys.modules[cls.__module__]
    scope = {**sys.modules, **vars(builtins), **vars(module), cls.__name__: cls}
    scope[cls.__module__] = module
    referents = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            prefix_module = sys.modules.get(node.id) if node in prefixes else None
            referent = referents[node] = prefix_module or scope[node.id]
            if not isinstance(referent, type) and not inspect.ismodule(referent):
                raise SerializationError
    return referents


def _get_attributes(value: object) -> dict[str, Any]:
    """Return the attributes of ``value``. Raise SerializationError if it may have other state."""
    packages = {cls.__module__.partition(".")[0] for cls in type(value).__mro__[:-1]}
    if packages & (sys.stdlib_module_names - _ATTRIBUTE_ONLY_PACKAGES):
        raise SerializationError
    return dict(vars(value))


def _resolve_attribute(owner: object, dotted_path: str) -> object:
    for name in filter(None, dotted_path.split(".")):
        owner = getattr(owner, name, None)
    return owner
