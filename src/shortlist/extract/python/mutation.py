"""Detect which variables' objects a statement mutates, through any alias."""

import gc
import operator
import re
import sys
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from enum import Enum
from functools import cache
from typing import Any

# The objects that an object refers to, or the content of its buffer.
type _State = list[Any] | bytes

MAX_OBJECTS = 3_000  # A larger value is not traversed, and any use of it counts as a mutation.
# Type flags. A class written in Python has only the second.
_IMMUTABLE_TYPE = 1 << 8
_HEAP_TYPE = 1 << 9
_ATOMIC_TYPES = frozenset(
    {int, float, str, bytes, bool, complex, range, type(None), types.CodeType, re.Match}
)
_CONTAINER_TYPES = (list, tuple, set, frozenset, deque, dict, defaultdict, OrderedDict)
# Their state consists only of references to other objects.
_WRAPPER_TYPES: tuple[type, ...] = (
    *(types.MethodType, types.BuiltinMethodType, types.CellType, types.MappingProxyType),
    *(property, classmethod, staticmethod, type({}.keys()), type({}.values()), type({}.items())),
)
_IGNORED_PACKAGES = ("logging", "typing", "_abc", "dataclasses")
_IGNORED_TYPE_NAMES = ("ufunc", "_ArrayFunctionDispatcher", "_tuplegetter")


class ObjectSnapshot:
    """The current state of every mutable object that is reachable from a value."""

    def __init__(self, value: object, max_objects: int = MAX_OBJECTS) -> None:
        self.states: dict[int, tuple[object, _State]] = {}  # By object id.
        self.opaque_ids: set[int] = set()  # Objects with unreadable state, such as iterators.
        pending, remaining_budget = [value], max_objects
        while pending:
            item = pending.pop()
            if id(item) in self.states or _is_constant(item):
                continue
            state = _read_state(item)
            if state is None:
                self.opaque_ids.add(id(item))
                state = []
                pending += gc.get_referents(item)
            remaining_budget -= (1 + len(state) // 10) if isinstance(state, list) else 1
            self.states[id(item)] = item, state
            if remaining_budget < 0:
                self.opaque_ids.add(id(value))
                break
            if isinstance(state, list):
                pending += [referent for referent in state if type(referent) not in _ATOMIC_TYPES]
            elif isinstance(item, memoryview):  # A view shares its memory with another object.
                pending.append(item.obj)
            else:
                pending.append(getattr(item, "base", None))

    def find_changed_ids(self) -> set[int]:
        """Return the ids of the objects whose state has changed since the snapshot."""
        return {
            object_id
            for object_id, (item, state) in self.states.items()
            if not _is_same_state(state, _read_state(item) or [])
        }


def _is_same_state(before: _State, after: _State) -> bool:
    if isinstance(before, bytes):
        return before == (after or b"")
    return len(before) == len(after) and all(map(operator.is_, before, after, strict=False))


def _is_constant(item: object) -> bool:
    cls: Any = type(item)
    if cls is types.FunctionType or issubclass(cls, type):
        return item.__module__ != "__main__" and not getattr(item, "__closure__", None)
    return _is_constant_type(cls)


@cache
def _is_constant_type(cls: type) -> bool:
    if cls in _ATOMIC_TYPES or issubclass(cls, types.ModuleType | Enum):
        return True
    if issubclass(cls, (*_CONTAINER_TYPES, *_WRAPPER_TYPES, memoryview)):
        return False
    package = str(cls.__module__).partition(".")[0]
    is_hashed_by_value = cls.__hash__ not in (None, object.__hash__)
    return (
        (package in sys.stdlib_module_names and is_hashed_by_value)
        or package in _IGNORED_PACKAGES
        or "descriptor" in cls.__name__
        or cls.__name__ in _IGNORED_TYPE_NAMES
    )


@cache
def _find_slots(cls: type) -> list[types.MemberDescriptorType] | None:
    """Return the ``__slots__`` descriptors of ``cls``, or None if part of its state is in C."""
    readable_bases = (*_CONTAINER_TYPES, types.SimpleNamespace, int, str, float)
    bases = [base for base in cls.__mro__[:-1] if base not in readable_bases]
    if any(map(_is_native_class, bases)):
        return None
    attributes = (attribute for base in bases for attribute in vars(base).values())
    return [each for each in attributes if isinstance(each, types.MemberDescriptorType)]


def _is_native_class(cls: type) -> bool:
    has_native_constructor = isinstance(vars(cls).get("__new__"), types.BuiltinMethodType)
    return has_native_constructor or cls.__flags__ & (_IMMUTABLE_TYPE | _HEAP_TYPE) != _HEAP_TYPE


def _read_state(item: Any) -> _State | None:
    """Return the state of ``item`` without calling its methods, or None if it is unreadable."""
    cls: Any = type(item)
    if cls is types.FunctionType:
        return [*(item.__closure__ or ()), *(item.__defaults__ or ()), *vars(item).values()]
    if issubclass(cls, type):
        attributes = (value for name, value in vars(item).items() if not name.startswith("__"))
        return [*item.__bases__, *attributes]
    if issubclass(cls, _WRAPPER_TYPES):
        return gc.get_referents(item)
    slots = _find_slots(cls)
    if slots is None:
        try:
            return memoryview(item).tobytes()
        except TypeError, ValueError, BufferError:
            return None
    referents = [cls, *(getattr(item, descriptor.__name__, None) for descriptor in slots)]
    if cls.__dictoffset__:
        referents += object.__getattribute__(item, "__dict__").values()
    if issubclass(cls, dict):
        mapping_type = OrderedDict if issubclass(cls, OrderedDict) else dict
        return [*referents, *mapping_type.keys(item), *dict.values(item)]
    container = next((base for base in _CONTAINER_TYPES if issubclass(cls, base)), None)
    return referents if container is None else [*referents, *container.__iter__(item)]


class MutationDetector:
    """Indexes the variables that reach each object, so that a step costs only what it uses."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._ids_by_name: dict[str, set[int]] = {}
        self._names_by_id: dict[int, set[str]] = defaultdict(set)
        self._snapshots: dict[str, tuple[object, ObjectSnapshot]] = {}
        self._index_variables(namespace.keys() - {"__builtins__"})

    def take_snapshots(self, names: Iterable[str]) -> None:
        """Save the state of the variables ``names``, before a step that uses them."""
        values = {name: self._namespace[name] for name in names if name in self._namespace}
        self._snapshots = {name: (value, ObjectSnapshot(value)) for name, value in values.items()}

    def collect_changes(self, bound_names: Iterable[str]) -> list[str]:
        """Return the variables that changed since the snapshots, and index ``bound_names``."""
        changed_names = set()
        for name, (value, snapshot) in self._snapshots.items():
            if self._namespace.get(name) is not value:
                changed_names.add(name)
            for object_id in snapshot.find_changed_ids() | snapshot.opaque_ids:
                changed_names |= self._names_by_id[object_id]
        self._snapshots = {}
        self._index_variables({*changed_names, *bound_names})
        return sorted(changed_names)

    def _index_variables(self, names: Iterable[str]) -> None:
        for name in names:
            for object_id in self._ids_by_name.pop(name, ()):
                self._names_by_id[object_id].discard(name)
            if name in self._namespace:
                self._ids_by_name[name] = set(ObjectSnapshot(self._namespace[name]).states)
                for object_id in self._ids_by_name[name]:
                    self._names_by_id[object_id].add(name)
