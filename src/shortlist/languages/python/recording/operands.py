"""Operands decoded from bytecode, and their values in a frame. No Python code runs to get them.

An operand is a tuple whose first item is its kind. A *path* is a ``LOCAL`` or ``GLOBAL`` operand:
the variable's name follows the kind, and then the steps, which are attribute names or the
``*_STEP`` constants. None is an operand about which nothing is known.
"""

from types import FrameType, FunctionType, GetSetDescriptorType, MemberDescriptorType

from shortlist.system.runtime_types import Any

type Operand = tuple[Any, ...]

LOCAL = "local"
GLOBAL = "global"
CONSTANT = "constant"  # The value follows.
CONCATENATION = "concatenation"  # The operands of the parts follow.
TUPLE = "tuple"  # The operands of the items follow.
NEW_CONTAINER = ("new container",)
ARITHMETIC_RESULT = ("arithmetic result",)

ITEM_STEP = "[]"
CALL_STEP = "()"
TYPE_STEP = "type()"
STRING_STEPS = {"lower()": str.lower, "upper()": str.upper}

UNKNOWN: Any = object()
WILDCARD = "*"

get_address = object.__hash__  # Unlike id(), it raises no audit event.
get_mro = vars(type)["__mro__"].__get__
get_class_namespace = vars(type)["__dict__"].__get__
_get_attribute = object.__getattribute__
_C_DESCRIPTORS = (MemberDescriptorType, GetSetDescriptorType)
# These getters are written in C, but they evaluate deferred expressions.
_GETTER_BYTECODE = (lambda self: self.attribute).__code__.co_code
_DEFERRED_ATTRIBUTES = frozenset({"__annotations__", "__value__", "__bound__", "__default__"})
_VALUE_TYPES = frozenset(map(get_address, (str, int, bytes, bool, float, type(None))))


def is_path(operand: Operand | None) -> bool:
    """Return True if ``operand`` starts at a variable."""
    return operand is not None and operand[0] in (LOCAL, GLOBAL)


def find_class_attribute(cls: type, name: str) -> Any:
    """Return the entry ``name`` of the first class in the MRO of ``cls`` with one, or UNKNOWN."""
    for base in get_mro(cls):
        namespace = get_class_namespace(base)
        if name in namespace:
            return namespace[name]
    return UNKNOWN


def read_attribute(owner: Any, name: str) -> Any:
    """Return the attribute ``name`` of ``owner``, or UNKNOWN if it is missing or computed."""
    cls = type(owner)
    found = find_class_attribute(cls, name)
    try:
        if found is UNKNOWN or not _is_descriptor(found):
            if not issubclass(cls, type):
                return _get_attribute(owner, name)
        elif issubclass(type(found), _C_DESCRIPTORS):
            return UNKNOWN if name in _DEFERRED_ATTRIBUTES else found.__get__(owner, cls)
        elif find_class_attribute(type(found), "__set__") is not UNKNOWN:
            return _read_property(owner, found)
        elif not issubclass(cls, type):
            namespace = read_attribute(owner, "__dict__")
            return namespace.get(name, UNKNOWN) if type(namespace) is dict else UNKNOWN
    except AttributeError, ValueError:
        return UNKNOWN
    found = find_class_attribute(owner, name)
    return UNKNOWN if _is_descriptor(found) else found


def _read_property(owner: object, descriptor: object) -> Any:
    """Return the value of a property that only returns a plain attribute, or else UNKNOWN."""
    getter = descriptor.fget if type(descriptor) is property else None
    if type(getter) is not FunctionType or getter.__code__.co_code != _GETTER_BYTECODE:
        return UNKNOWN
    name = getter.__code__.co_names[0]
    is_chained = type(find_class_attribute(type(owner), name)) is property
    return UNKNOWN if is_chained or issubclass(type(owner), type) else read_attribute(owner, name)


def read_variable(frame: FrameType, path: Operand) -> Any:
    """Return the value in ``frame`` of the variable at which ``path`` starts, or UNKNOWN."""
    variables = frame.f_locals if path[0] == LOCAL else frame.f_globals
    return variables.get(path[1], UNKNOWN)


def evaluate_operand(frame: FrameType, operand: Operand | None) -> Any:
    """Return the value of a constant or a path in ``frame``, or UNKNOWN."""
    if operand is None:
        return UNKNOWN
    if operand[0] == CONSTANT:
        return operand[1]
    if operand[0] not in (LOCAL, GLOBAL):
        return UNKNOWN
    value = read_variable(frame, operand)
    for step in operand[2:]:
        if value is UNKNOWN:
            break
        if step == TYPE_STEP:
            value = type(value)
        elif step in STRING_STEPS and type(value) is str:
            value = STRING_STEPS[step](value)
        else:
            value = read_attribute(value, step)
    return value


def evaluate_name(frame: FrameType, operand: Operand | None) -> str:
    """Return the string value of ``operand``, with WILDCARD in place of an unknown remainder."""
    if operand is not None and operand[0] == CONCATENATION:
        name = ""
        for part in operand[1:]:
            name += evaluate_name(frame, part)
            if name.endswith(WILDCARD):
                break
        return name
    value = evaluate_operand(frame, operand)
    return value if type(value) is str else WILDCARD


def evaluate_cache_key(frame: FrameType, operand: Operand | None) -> object:
    """Return a hashable summary of ``operand`` that is equal for equal keys, or UNKNOWN."""
    if operand is not None and operand[0] in (TUPLE, CONCATENATION):
        return tuple([evaluate_cache_key(frame, item) for item in operand[1:]])
    return _summarize_value(evaluate_operand(frame, operand), depth=3)


def _summarize_value(value: Any, depth: int) -> object:
    cls = type(value)
    if get_address(cls) in _VALUE_TYPES:
        return value
    if cls is tuple and depth:
        return tuple([_summarize_value(item, depth - 1) for item in value[:32]])
    if issubclass(cls, type):
        return (type, get_address(value))
    return UNKNOWN


def _is_descriptor(value: object) -> bool:
    return find_class_attribute(type(value), "__get__") is not UNKNOWN
