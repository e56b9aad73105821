"""Read objects without running any code that the project or a library defines."""

import collections
import copyreg
import gc
import marshal
import os
import re
import sys
import types
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from typing import Any, NamedTuple

get_class_members: Callable[[type], Any] = vars(type)["__dict__"].__get__
get_class_mro: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
get_class_qualname: Callable[[type], str] = vars(type)["__qualname__"].__get__
get_module_globals: Callable[[Any], dict[str, Any]] = vars(types.ModuleType)["__dict__"].__get__
get_identity: Callable[[Any], int] = object.__hash__  # Unlike id(), it raises no audit event.
_get_class_flags: Callable[[type], int] = vars(type)["__flags__"].__get__

SCALAR_TYPES = (str, int, bool, types.NoneType, float, bytes, complex, types.EllipsisType, range)
SCALAR_TYPE_IDS = frozenset(map(get_identity, SCALAR_TYPES))  # A metaclass may define __hash__.
RUNNER_PACKAGES = ("_pytest", "pytest", "pluggy", "py", "xdist", "shortlist", "__main__")
_MARSHAL_VERSION = 2  # Later versions also encode reference counts and interning.
_HEAP_TYPE_FLAG, _IMMUTABLE_TYPE_FLAG = 1 << 9, 1 << 8

# The C types that have no state, and those whose state the garbage collector can list completely.
_STATELESS_TYPES = re.compile(
    r"object|lock|RLock|\w+_descriptor|_abc_data|_tuplegetter|Generic|NoDefaultType"
    r"|NotImplementedType|frame|traceback|_ThreadHandle|_lru_list_elem"
)
_TRAVERSABLE_TYPES = re.compile(
    r"mappingproxy|dict_(keys|values|items)|partial|cell|method(-wrapper)?|TypeVar(Tuple)?"
    r"|ParamSpec(Args|Kwargs)?|TypeAliasType|GenericAlias|SimpleNamespace|property|classmethod"
    r"|staticmethod|_lru_cache_wrapper|frozendict|slice|\w*(Error|Exception|Warning)"
)
_IMMUTABLE_TYPES = re.compile(
    r"tuple|frozen\w+|str|int|Pattern|Union|GenericAlias|builtin_\w+|method"
)
# Objects of pytest and of the probe that lead to the entire session.
_RUNNER_HUBS = re.compile(
    r"__main__:|pluggy\.|_pytest\.(config|nodes|main|python|unittest|doctest|capture|logging|terminal"
    r"|assertion|cacheprovider|tmpdir|fixtures(?!:FixtureFunction))\b"
)


class ProjectFiles:
    """Tells the project's files from those of libraries."""

    def __init__(self, root: str, recorded_paths: Collection[str]) -> None:
        self._prefix = root + os.sep
        self._recorded_paths = recorded_paths
        self.get_path = cache(self._compute_path)

    def _compute_path(self, filename: str) -> str | None:
        """Return the path of ``filename`` as records spell it, or None for a library's."""
        if filename.startswith("<") or "-packages" + os.sep in filename:
            return None
        absolute_path = os.path.abspath(filename)
        if not absolute_path.startswith(self._prefix):
            absolute_path = os.path.realpath(absolute_path)
        path = absolute_path.removeprefix(self._prefix).replace(os.sep, "/")
        is_inside = absolute_path.startswith(self._prefix)
        return path if is_inside or path in self._recorded_paths else None


class Layout(NamedTuple):
    """Where the instances of a class store their state."""

    native_base: type
    native_name: str
    slots: list[tuple[str, Any]]
    get_attributes: Callable[[Any], Any] | None
    is_runner_hub: bool
    is_mutable: bool
    is_third_party: bool


def compute_layout(cls: type) -> Layout:
    """Return the layout of the instances of ``cls``."""
    slots, native_bases, getters = [], [], []
    for ancestor in get_class_mro(cls):
        members = get_class_members(ancestor)
        if is_python_class(ancestor):
            slots += [
                pair for pair in members.items() if type(pair[1]) is types.MemberDescriptorType
            ]
        else:
            native_bases.append(ancestor)
        if type(members.get("__dict__")) in (
            types.GetSetDescriptorType,
            types.MemberDescriptorType,
        ):
            getters.append(members["__dict__"].__get__)
    native_base = next(
        (base for base in native_bases if get_class_qualname(base) != "Generic"), object
    )
    native_name, module_name = get_class_qualname(native_base), get_class_module(cls)
    return Layout(
        native_base,
        native_name,
        slots,
        getters[0] if getters else None,
        bool(_RUNNER_HUBS.match(describe_class(cls))),
        not _IMMUTABLE_TYPES.fullmatch(native_name) and module_name != "typing",
        native_base is not cls and is_third_party(module_name),
    )


def is_third_party(module_name: object) -> bool:
    """Return True if ``module_name`` is part of neither the standard library nor pytest."""
    package = str(module_name).partition(".")[0]
    is_standard = package in sys.stdlib_module_names or package == "typing_extensions"
    return not is_standard and package not in RUNNER_PACKAGES


def is_python_class(cls: type) -> bool:
    """Return True if ``cls`` adds no C fields to those of its bases."""
    flags = _get_class_flags(cls) & (_HEAP_TYPE_FLAG | _IMMUTABLE_TYPE_FLAG)
    has_native_constructor = (
        type(get_class_members(cls).get("__new__")) is types.BuiltinFunctionType
    )
    return flags == _HEAP_TYPE_FLAG and not has_native_constructor


def is_generated_code(code: types.CodeType) -> bool:
    """Return True if ``code`` was compiled from a string, as a dataclass's methods are."""
    return code.co_filename.startswith("<") and not code.co_filename.startswith("<frozen")


def is_module(value: object) -> bool:
    """Return True if ``value`` is a module. ``isinstance`` would read its ``__class__``."""
    return issubclass(type(value), types.ModuleType)


def get_class_module(cls: type) -> str:
    """Return the ``__module__`` of ``cls``, or an empty string."""
    with suppress(AttributeError):
        if type(name := vars(type)["__module__"].__get__(cls)) is str:
            return name
    return ""


def describe_class(cls: type) -> str:
    """Return ``module:qualified name`` for ``cls``."""
    return f"{get_class_module(cls)}:{get_class_qualname(cls)}"


def hash_tokens(tokens: Sequence[object]) -> bytes:
    """Return a short digest of ``tokens``."""
    return blake2b(marshal.dumps(tokens, _MARSHAL_VERSION), digest_size=8).digest()  # type: ignore[arg-type]


def hash_code(code: types.CodeType) -> str:
    """Return a digest of the instructions of ``code``, which is independent of its position."""
    tokens = [code.co_code.hex(), *code.co_names]
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            tokens.append(hash_code(constant))
        else:
            tokens += (
                sorted(map(repr, constant)) if type(constant) is frozenset else [repr(constant)]
            )
    return hash_tokens(tokens).hex()


def read_native_state(value: Any, base: Any) -> list[object] | None:
    """Return the state of ``value`` in the fields of the C type ``base``, or None if unreadable."""
    if base in (dict, collections.OrderedDict, collections.defaultdict):
        factory = get_class_members(base).get("default_factory")
        parts = [part for item in list(base.items(value)) for part in item]
        return [*parts, factory and factory.__get__(value)]
    if base in (list, tuple):
        return list(base.__iter__(value))
    if base in (set, frozenset):
        return sorted(base.__iter__(value), key=_get_sort_key)
    if base is collections.deque:
        return [base.maxlen.__get__(value), *base.__iter__(value)]
    if get_identity(base) in SCALAR_TYPE_IDS:
        return [base.__repr__(value)]
    name = get_class_qualname(base)
    if _STATELESS_TYPES.fullmatch(name):
        return []
    if _TRAVERSABLE_TYPES.fullmatch(name):
        return gc.get_referents(value)
    with suppress(Exception):
        return _read_through_native_methods(value, base, name)
    return None


def _read_through_native_methods(value: Any, base: Any, name: str) -> list[object] | None:
    match name:
        case "ReferenceType":
            return [base.__call__(value)]
        case "builtin_function_or_method" | "builtin_method":
            return [value.__qualname__, value.__self__]
        case "code":
            return [hash_code(value)]
        case "Union":
            return list(value.__args__)
        case "Pattern":
            return [value.pattern, value.flags]
        case "ContextVar":
            return [value.name, value.get(None), *gc.get_referents(value)]
        case "_local":
            return [base.__getattribute__(value, "__dict__")]
        case "sentinel" | "Struct" | "count" | "Context" if type(value) is base:
            return [repr(value)]
        case "Random":
            return [hash(base.getstate(value))]
        case "BytesIO" | "StringIO":
            return [base.getvalue(value), base.tell(value)]
        case "TextIOWrapper" | "BufferedReader" | "FileIO":
            return [] if base.closed.__get__(value) else None
    with suppress(TypeError, ValueError):
        if type(value) is base and (view := memoryview(value)).format != "O":
            return [view.format, view.shape, view.readonly, blake2b(view.tobytes()).digest()]
    reducers = [get_class_members(each).get("__reduce__") for each in get_class_mro(base)[:-1]]
    reducer = copyreg.dispatch_table.get(base) or next(filter(None, reducers), None)
    state = reducer(value) if reducer else None
    if state is None:
        return None
    return [state] if isinstance(state, str) else list(state[1:3])


def _get_sort_key(member: Any) -> str:
    """Return a key that orders the members of a set in the same way in every process."""
    cls = type(member)
    if get_identity(cls) in SCALAR_TYPE_IDS:
        return repr(member)
    if issubclass(cls, type):
        return describe_class(member)
    if cls is types.FunctionType:
        return f"{member.__module__} {member.__qualname__}"
    layout = compute_layout(cls)
    if layout.native_base is tuple or get_class_qualname(layout.native_base) == "ReferenceType":
        return " ".join(map(_get_sort_key, read_native_state(member, layout.native_base) or ()))
    attributes = layout.get_attributes(member) if layout.get_attributes else {}
    return describe_class(cls) + repr([each for each in attributes.values() if type(each) is str])
