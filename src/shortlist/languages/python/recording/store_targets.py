"""Identify the object that a store writes to, and what it lives as long as."""

import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any

from shortlist.languages.python.recording.code_summary import (
    ATTRIBUTE,
    CELL,
    GLOBAL_VARIABLE,
    ITEM,
    CodeSummary,
    StoreSite,
)
from shortlist.languages.python.recording.lifetimes import SharedObjects, create_reference
from shortlist.languages.python.recording.operands import (
    GLOBAL,
    ITEM_STEP,
    TYPE_STEP,
    UNKNOWN,
    Operand,
    evaluate_operand,
    find_class_attribute,
    get_address,
    read_attribute,
    read_variable,
)

_CONTAINER_TYPES = (dict, list, set, deque)


class StoreTarget:
    """A container, an attribute or a variable. It holds no strong reference to any of them."""

    __slots__ = ("attribute", "identity", "is_class", "is_empty", "is_shared", "is_void", "owner")

    def __init__(self, identity: object, *, is_shared: bool, attribute: str = "") -> None:
        self.identity = identity
        self.is_shared = is_shared
        self.attribute = attribute
        self.owner: Callable[[], object] | None = None
        self.is_class = self.is_empty = False
        self.is_void: Callable[[], bool] | None = None  # Tells whether it is empty by then.


UNSHARED_TARGET = StoreTarget(None, is_shared=False)


def locate_target(
    frame: FrameType, site: StoreSite, shared_objects: SharedObjects, *, needs_owner: bool
) -> StoreTarget | None:
    """Return the target of ``site`` in ``frame``, or None if only Python code could tell.

    Unless ``needs_owner`` is true, an unshared target is UNSHARED_TARGET.
    """
    if site.kind == GLOBAL_VARIABLE:
        return StoreTarget((get_address(frame.f_globals), site.name), is_shared=True)
    if site.kind == CELL:
        return StoreTarget(_identify_cell(frame, site), is_shared=True)
    alias, target = site.alias, None
    if alias and (site.kind == ITEM or ITEM_STEP not in alias):
        target = _follow_path(frame, site, alias, shared_objects, needs_owner)
    return target or _follow_path(frame, site, site.target, shared_objects, needs_owner)


def locate_shared_dictionary(frame: FrameType, site: StoreSite) -> StoreTarget | None:
    """Return the target of the attribute store ``site``, if its owner shares its ``__dict__``."""
    value = read_attribute(evaluate_operand(frame, site.target), "__dict__")
    if type(value) is not dict or sys.getrefcount(value) <= _OWNED_REFERENCE_COUNT:
        return None
    attribute = _find_attribute_name(frame, site)
    return StoreTarget((get_address(value), attribute), is_shared=True, attribute=attribute)


def is_tested_object(
    guard: CodeSummary, frame: FrameType, site: StoreSite, target: StoreTarget
) -> bool:
    """Return False if ``guard``, in ``frame``, loads the name of ``site`` only from others."""
    if site.kind != ATTRIBUTE or site.key or target.is_class:
        return True
    for path in guard.owner_paths.get(site.name, (None,)):
        if site.target == path and site in guard.stores:
            return True
        owner = UNKNOWN if path == (GLOBAL,) else evaluate_operand(frame, path)
        if owner is UNKNOWN or target.identity == (get_address(owner), site.name):
            return True
    return False


def read_tested_state(frame: FrameType, site: StoreSite) -> tuple[int, int]:
    """Return the address of the value that guards the inferred ``site``, and its length if any."""
    value = evaluate_operand(frame, site.tested_path)
    for container_type in _CONTAINER_TYPES:
        if issubclass(type(value), container_type):
            return get_address(value), container_type.__len__(value)
    return get_address(value), 0


def read_stored_value(frame: FrameType, site: StoreSite) -> object:
    """Return the value that ``site`` has stored in ``frame``, or UNKNOWN."""
    value = evaluate_operand(frame, site.target)
    if site.kind == ATTRIBUTE:
        return read_attribute(value, _find_attribute_name(frame, site))
    if site.kind != ITEM:
        return value
    if type(value) is dict and value:
        return next(reversed(value.values()))
    return value[-1] if type(value) is list and value else UNKNOWN


def _identify_cell(frame: FrameType, site: StoreSite) -> object:
    """Return what tells closures apart. A frame has no access to the cells themselves."""
    variables = frame.f_locals
    values = [variables.get(name) for name in frame.f_code.co_freevars if name != site.target[1]]
    return site, *(get_address(each) for each in values if type(each) is FunctionType)


def _follow_path(
    frame: FrameType,
    site: StoreSite,
    path: Operand,
    shared_objects: SharedObjects,
    needs_owner: bool,
) -> StoreTarget | None:
    value, parent, step = read_variable(frame, path), UNKNOWN, ""
    if value is UNKNOWN:
        return None
    is_attribute = site.kind == ATTRIBUTE
    is_shared = path[0] == GLOBAL or shared_objects.is_shared(value)
    for next_step in path[2:]:
        if next_step == ITEM_STEP or next_step == "__dict__":
            is_attribute = next_step == "__dict__"
            break
        child = type(value) if next_step == TYPE_STEP else read_attribute(value, next_step)
        if child is UNKNOWN:
            if site.is_guarded:
                return None
            break
        parent, value, step = value, child, next_step
        is_shared = is_shared or shared_objects.is_shared(value)
    if not is_shared and not needs_owner:
        return UNSHARED_TARGET
    attribute = _find_attribute_name(frame, site) if is_attribute else ""
    target = StoreTarget((get_address(value), attribute), is_shared=is_shared, attribute=attribute)
    can_be_void = not is_attribute and not site.is_removal
    target.is_empty = can_be_void and _is_empty(value)
    target.is_class = issubclass(type(value), type)
    target.owner = create_reference(value)
    if target.owner is None and (parent_reference := create_reference(parent)):
        target.owner = None if is_shared else parent_reference
        if can_be_void:
            target.is_void = partial(_is_attribute_empty, parent_reference, step)
    if path[0] == GLOBAL and can_be_void:
        target.is_void = partial(_is_global_empty, frame.f_globals, path)
    return target


def _find_attribute_name(frame: FrameType, site: StoreSite) -> str:
    name = evaluate_operand(frame, site.key) if site.key else site.name
    return name if type(name) is str else "__dict__"


def _is_empty(value: Any) -> bool:
    for container_type in _CONTAINER_TYPES:
        if issubclass(type(value), container_type):
            # A subclass may keep its items elsewhere.
            length = find_class_attribute(type(value), "__len__")
            return length is container_type.__len__ and not length(value)
    return False


def _is_global_empty(module_globals: dict[str, Any], path: Operand) -> bool:
    value = module_globals.get(path[1], UNKNOWN)
    for step in path[2:]:
        if step == ITEM_STEP:
            break
        value = read_attribute(value, step)
    return _is_empty(value)


def _is_attribute_empty(owner: Callable[[], object], name: str) -> bool:
    return _is_empty(read_attribute(owner(), name))


def _count_owned_references() -> int:
    """Return the reference count of a local variable's value that one attribute holds too."""
    parent = SimpleNamespace(container=[])
    value = read_attribute(parent, "container")
    return sys.getrefcount(value)


_OWNED_REFERENCE_COUNT = _count_owned_references()
