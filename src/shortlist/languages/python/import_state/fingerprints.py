"""Compute a digest of a value that is equal in two processes if the value is."""

import gc
import inspect
import logging
import os
import re
import sys
import time
import types
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from shortlist.languages.python.import_state import objects
from shortlist.languages.python.import_state.objects import (
    SCALAR_TYPE_IDS,
    Layout,
    ProjectFiles,
    describe_class,
    get_class_members,
    get_class_module,
    get_class_qualname,
    get_identity,
    get_module_globals,
    is_module,
    is_third_party,
)
from shortlist.languages.python.import_state.snapshot import CLASS_SEPARATOR, Entry, EntryKind

# Libraries number some objects to sort them later. Only the order matters, and that is compared.
COUNTER_ATTRIBUTES = frozenset({"creation_counter", "_creation_order", "_creation_counter"})
_ADDRESS = re.compile(r"[0-9](?:x[0-9a-f]{8,}|[0-9]{12,14}\b)")
_ADDRESS_RANGE = (1 << 33, (1 << 48) - 1)
_CLASS_BODY_CELLS = ("__classdict__", "__conditional_annotations__", "__class__")
_CALLING_CONVENTION_FLAGS = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
) | inspect.CO_ASYNC_GENERATOR
_METHOD_WRAPPERS = (property, classmethod, staticmethod)
_MIN_TABLE_LENGTH = 32
_TABLE_TYPE_IDS = SCALAR_TYPE_IDS - {get_identity(range)} | {get_identity(tuple)}
# Other values cannot be, or hold, an address or a temporary path.
_MIN_MASKED_LENGTH, _MAX_MASKED_LENGTH, _MIN_MASKED_NUMBER = 13, 400, _ADDRESS_RANGE[0]
_RECENT_SECONDS = 3600


class Fingerprint(NamedTuple):
    entry: Entry
    mutable_ids: list[int]


@dataclass(slots=True)
class _Traversal:
    root: object
    is_library_value: bool
    tokens: list[object] = field(default_factory=list)
    visit_numbers: dict[int, int] = field(default_factory=dict)
    annotations: list[object] = field(default_factory=list)  # Visited last.
    docstrings: list[object] = field(default_factory=list)
    namespaces: set[str] = field(default_factory=set)
    definitions: list[tuple[str, str, int]] = field(default_factory=list)
    opaque_ids: list[int] = field(default_factory=list)
    mutable_ids: list[int] = field(default_factory=list)
    has_third_party_code: bool = False


class Fingerprinter:
    """Valid for one moment: it caches by identity, and retains every object that it visits."""

    def __init__(self, files: ProjectFiles, temporary_directory: str) -> None:
        self._files = files
        self._temporary_directory = temporary_directory
        self.project_globals: dict[str, dict[str, Any]] = {}  # By path.
        self.library_globals: dict[str, dict[str, Any]] = {}  # By module name.
        self.library_classes: dict[int, type] = {}
        self.project_classes: list[tuple[str, type]] = []  # In the order of their discovery.
        self._paths_by_module_name: dict[str, str] = {}
        self._paths_by_globals_id: dict[int, str] = {}
        self._library_names: dict[int, str] = {}  # These objects have a digest of their own.
        self._class_names: dict[int, str] = {}
        self._class_name_counts: Counter[str] = Counter()
        self._layouts: dict[int, Layout] = {}
        self._fingerprints: dict[tuple[int, bool], Fingerprint] = {}
        self._retained: list[object] = []
        self._index_modules()

    def compute_fingerprint(self, value: object, is_library_value: bool = False) -> Fingerprint:
        """Return the fingerprint of ``value``; for a library's, without clock readings."""
        key = get_identity(value), is_library_value
        if key not in self._fingerprints:
            self._retained.append(value)
            self._fingerprints[key] = self._traverse_value(value, is_library_value)
        return self._fingerprints[key]

    def get_class_name(self, cls: type) -> str:
        """Return the name of the namespace of ``cls``, or an empty string for a library's."""
        identity = get_identity(cls)
        if identity not in self._class_names:
            path = self._paths_by_module_name.get(get_class_module(cls))
            name = ""
            # A class that a library creates on request is named by none of the library's globals.
            if path or (objects.is_python_class(cls) and identity not in self.library_classes):
                name = f"{path or ''}{CLASS_SEPARATOR}{get_class_qualname(cls)}"
                self._class_name_counts[name] += 1
                if (count := self._class_name_counts[name]) > 1:
                    name += f"#{count}"
                self.project_classes.append((name, cls))
            self._class_names[identity] = name
        return self._class_names[identity]

    def _index_modules(self) -> None:
        for name, module in list(sys.modules.items()):
            if is_module(module):
                namespace = get_module_globals(module)
                filename = namespace.get("__file__")
                is_source = type(filename) is str and filename.endswith((".py", ".pyw"))
                path = self._files.get_path(filename) if is_source else None
                if path and not name.startswith(f"{__package__}."):
                    self.project_globals.setdefault(path, namespace)
                    self._paths_by_module_name[str(namespace.get("__name__"))] = path
                    self._paths_by_globals_id[get_identity(namespace)] = path
                else:
                    self.library_globals[name] = namespace
        for name, namespace in self.library_globals.items():
            self._library_names[get_identity(namespace)] = name
            self._index_library_namespace(name, namespace)

    def _index_library_namespace(self, prefix: str, namespace: Any) -> None:
        for name, value in list(namespace.items()):
            cls, identity = type(value), get_identity(value)
            if issubclass(cls, type):
                is_project_class = get_class_module(value) in self._paths_by_module_name
                if not is_project_class and identity not in self.library_classes:
                    self.library_classes[identity] = value
                    if objects.is_python_class(value):
                        self._index_library_namespace(
                            describe_class(value), get_class_members(value)
                        )
            elif get_identity(cls) not in SCALAR_TYPE_IDS and cls is not tuple:
                self._library_names.setdefault(identity, f"{prefix}.{name}")

    def _traverse_value(self, value: object, is_library_value: bool) -> Fingerprint:
        traversal = _Traversal(value, is_library_value)
        digest = self._visit_all([value], traversal)
        held_namespaces, definitions = frozenset(traversal.namespaces), tuple(traversal.definitions)
        mutable_ids, opaque_ids = traversal.mutable_ids[:], frozenset(traversal.opaque_ids)
        has_third_party_code = traversal.has_third_party_code
        docstring_digest = (
            objects.hash_tokens(traversal.docstrings) if traversal.docstrings else b""
        )
        annotation_digest = b""
        while traversal.annotations:
            pending, traversal.annotations = traversal.annotations, []
            traversal.tokens = [annotation_digest]
            annotation_digest = self._visit_all(pending, traversal)
        if has_third_party_code:  # It may read annotations and docstrings on each call.
            digest += docstring_digest + annotation_digest
            held_namespaces = frozenset(traversal.namespaces)
        kind = "data" if is_library_value else self._classify_value(value)
        entry = Entry(
            digest,
            docstring_digest,
            annotation_digest,
            kind,
            min(held_namespaces, default="") if kind in ("module", "class") else "",
            held_namespaces,
            frozenset(traversal.namespaces - held_namespaces),
            definitions,
            opaque_ids,
        )
        return Fingerprint(entry, mutable_ids)

    def _classify_value(self, value: Any) -> EntryKind:
        cls = type(value)
        if issubclass(cls, types.ModuleType | type):
            return "module" if is_module(value) else "class"
        if any(cls is wrapper for wrapper in _METHOD_WRAPPERS):
            value = value.fget if cls is property else value.__func__
        code = value.__code__ if type(value) is types.FunctionType else None
        if code and code.co_name != "<lambda>" and self._files.get_path(code.co_filename):
            return "property" if cls is property else "function"
        members = map(get_class_members, objects.get_class_mro(cls))
        is_callable = callable(value) or any("__get__" in each for each in members)
        return "callable" if is_callable else "data"

    def _visit_all(self, pending: list[Any], traversal: _Traversal) -> bytes:
        add_token, visit_numbers = traversal.tokens.append, traversal.visit_numbers
        while pending:
            value = pending.pop()
            cls = type(value)
            if cls is str:
                is_plain = len(value) < _MIN_MASKED_LENGTH or value.isidentifier()
                add_token(value if is_plain else self._mask_text(value))
            elif value is None or (cls is int and value < _MIN_MASKED_NUMBER):
                add_token(value)
            elif cls is tuple:  # Whether equal tuples are one object is the compiler's choice.
                add_token(len(value))
                add_token(...)
                pending += value if len(value) < _MIN_TABLE_LENGTH else _hash_table(value)
            elif get_identity(cls) in SCALAR_TYPE_IDS:
                add_token((self._describe_number(value, traversal.is_library_value),))
            elif (identity := get_identity(value)) in visit_numbers:
                add_token([visit_numbers[identity]])
            else:
                visit_numbers[identity] = len(visit_numbers)
                self._retained.append(value)
                children = self._visit_object(value, traversal)
                add_token((len(children),))
                pending += children if len(children) < _MIN_TABLE_LENGTH else _hash_table(children)
        return objects.hash_tokens(traversal.tokens)

    def _describe_number(self, value: Any, is_library_value: bool) -> str:
        if is_library_value and type(value) in (int, float) and _is_process_specific(value):
            return "<process>"
        if type(value) is int:
            return "<id>" if value > _ADDRESS_RANGE[0] and value in self._live_ids else hex(value)
        return repr(value)

    def _mask_text(self, text: str) -> str:
        text = text.replace(self._temporary_directory, "<temporary>")
        return _ADDRESS.sub(self._mask_address, text) if len(text) < _MAX_MASKED_LENGTH else text

    def _mask_address(self, match: re.Match[str]) -> str:
        number = int(match[0]) if match[0].isdigit() else int(match[0][2:], 16)
        return "<id>" if number in self._live_ids else match[0]

    @cached_property
    def _live_ids(self) -> set[int]:
        # An identity is the address, rotated right by four bits.
        return {get_identity(value) << 4 for value in (None, *gc.get_objects())}

    def _visit_object(self, value: Any, traversal: _Traversal) -> list[Any]:
        """Add the tokens of ``value`` to ``traversal``, and return the objects that it holds."""
        cls, identity = type(value), get_identity(value)
        if issubclass(cls, type):
            name = self.get_class_name(value)
            traversal.namespaces.update([name] if name else ())
            traversal.tokens.append(name or self._describe_class(identity, value))
            return []
        if issubclass(cls, types.ModuleType) or identity in self._paths_by_globals_id:
            namespace = get_module_globals(value) if is_module(value) else value
            path = self._paths_by_globals_id.get(get_identity(namespace))
            traversal.namespaces.update([path] if path else ())
            return ["module", namespace.get("__name__")]
        if cls is types.FunctionType:
            return self._visit_function(value, traversal)
        if cls is types.LazyImportType:  # type: ignore[attr-defined,unused-ignore]
            return [repr(value)]
        if issubclass(cls, logging.Logger) and getattr(value, "parent", None):
            return ["logger", value.name]  # The settings of every logger are a library's state.
        if identity in self._library_names and not self._is_library_root(value, traversal):
            return [
                describe_class(cls) if traversal.is_library_value else self._library_names[identity]
            ]
        return self._visit_instance(value, traversal)

    @staticmethod
    def _is_library_root(value: object, traversal: _Traversal) -> bool:
        return traversal.is_library_value and value is traversal.root

    def _describe_class(self, identity: int, cls: type) -> str:
        if identity not in self._library_names:
            self._library_names[identity] = describe_class(cls)
        return self._library_names[identity]

    def _visit_function(self, function: types.FunctionType, traversal: _Traversal) -> list[Any]:
        code = function.__code__
        path = self._files.get_path(code.co_filename)
        traversal.tokens.append(
            f"{path} {code.co_qualname} {function.__qualname__} {function.__name__}"
        )
        if not path:
            traversal.tokens.append(str(function.__globals__.get("__name__")))
            traversal.has_third_party_code |= is_third_party(function.__globals__.get("__name__"))
            is_named = get_identity(function) in self._library_names
            if is_named and not self._is_library_root(function, traversal):
                return []
        children: list[Any] = [function.__defaults__, function.__kwdefaults__]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name not in _CLASS_BODY_CELLS:
                children += (name, *gc.get_referents(cell))
        children += (pair for pair in vars(function).items() if pair[0] != "pytestmark")
        is_generated = objects.is_generated_code(code)
        is_deferred = code.co_name == "__annotate__" or code.co_varnames[:1] == (".format",)
        if is_generated or (path and (is_deferred or code.co_name == "<lambda>")):
            children.append(objects.hash_code(code))
        elif path:
            traversal.definitions.append((path, code.co_name, code.co_firstlineno))
        if path and is_deferred:
            children += read_named_globals([*code.co_names, *code.co_consts], function.__globals__)
        elif path:
            count = code.co_argcount + code.co_kwonlyargcount
            flags = code.co_flags & _CALLING_CONVENTION_FLAGS
            children += (code.co_varnames[:count], code.co_argcount, code.co_posonlyargcount, flags)
            annotations = function.__annotate__ or function.__annotations__ or None
            traversal.annotations += filter(None, (annotations, function.__type_params__))
            traversal.docstrings.append(function.__doc__ if type(function.__doc__) is str else None)
        return children

    def _visit_instance(self, value: Any, traversal: _Traversal) -> list[Any]:
        cls = type(value)
        layout = self._layouts.get(get_identity(cls))
        if layout is None:
            layout = self._layouts[get_identity(cls)] = objects.compute_layout(cls)
        if layout.is_runner_hub:
            return []
        if layout.native_name == "_lru_cache_wrapper" and not self._is_project_value(
            value.__wrapped__
        ):
            return [value.__wrapped__]
        state = objects.read_native_state(value, layout.native_base)
        if state is None:
            traversal.opaque_ids.append(get_identity(value))
            state = gc.get_referents(value)
        if layout.is_mutable:
            traversal.mutable_ids.append(get_identity(value))
        attributes = layout.get_attributes(value) if layout.get_attributes else {}
        children = [cls, *(child for child in state if child is not attributes)]
        for name, slot in layout.slots:
            with suppress(AttributeError):
                children += (name, slot.__get__(value))
        for name, child in list(attributes.items()):
            if name == "__doc__" and (child is None or type(child) is str):
                traversal.docstrings.append(child)
            elif name == "__annotate__":
                traversal.annotations.append(child)
            elif name not in COUNTER_ATTRIBUTES and not is_process_id(name, child):
                children += (name, child)
        if layout.is_third_party and not self.get_class_name(cls):
            traversal.has_third_party_code = True
        return children

    def _is_project_value(self, function: object) -> bool:
        is_function = type(function) is types.FunctionType
        return not is_function or bool(self._files.get_path(function.__code__.co_filename))  # type: ignore[attr-defined]


def _hash_table(values: Sequence[Any]) -> Sequence[Any]:
    """Return one digest in place of ``values`` if they are only scalars and tuples of them."""
    items = values
    while items:
        if not _TABLE_TYPE_IDS.issuperset(map(get_identity, map(type, items))):
            return values
        items = [part for item in items if type(item) is tuple for part in item]
    return [objects.hash_tokens(values)]


def read_named_globals(texts: list[object], namespace: dict[str, Any]) -> list[object]:
    """Return what the identifiers in ``texts`` denote in ``namespace``, and in modules there."""
    names = [name for text in texts if type(text) is str for name in re.findall(r"\w+", text)]
    values: list[object] = []
    namespaces = {get_identity(namespace): namespace}
    for name in [*names, *names]:  # An attribute's name may precede that of its module.
        for each in list(namespaces.values()):
            # A subscript leaves a lazy import unresolved.
            if is_module(value := each.get(name, values)):
                namespaces.setdefault(
                    get_identity(get_module_globals(value)), get_module_globals(value)
                )
            elif value is not values:
                values.append((name, value))
    return [*values, *(each.get("__name__") for each in namespaces.values())]


def is_process_id(name: object, value: object) -> bool:
    """Return True if the attribute ``name`` holds the id of this process, or of its parent.

    ``value`` alone does not show that, since any table of numbers may contain the id by chance.
    """
    is_named_so = type(value) is int and type(name) is str and "pid" in name.lower()
    return is_named_so and value in (os.getpid(), os.getppid())


def _is_process_specific(number: float) -> bool:
    """Return True if ``number`` looks like an address or a clock reading."""
    if type(number) is int:
        return _ADDRESS_RANGE[0] < number < _ADDRESS_RANGE[1]
    return any(
        0 <= clock() - number < _RECENT_SECONDS < number for clock in (time.time, time.monotonic)
    )
