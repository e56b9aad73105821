"""Tell the objects that tests share from those that one test has made for itself."""

import gc
import sys
from _weakref import ref
from collections.abc import Callable, Iterable
from itertools import repeat
from operator import is_
from types import CodeType, FrameType, ModuleType

from shortlist.languages.python.recording.operands import get_address

MAX_FIXTURE_OBJECT_COUNT = 20_000
MAX_RESULT_OBJECT_COUNT = 200

HEAP_TYPE_FLAG = 1 << 9
_OPAQUE_TYPES = (ModuleType, type, CodeType, FrameType)

type Reference = Callable[[], object]


class SharedObjects:
    """The objects that existed before the first test, and those that shared ones have gained.

    They are known by their *signature*, a hash of the addresses of the object and its type.
    """

    def __init__(self) -> None:
        self.has_snapshot = False
        self._snapshot = _list_signatures()  # ``gc.freeze`` is about to hide these objects.
        # Each is valid while its referent lives: the object itself, or one that holds it.
        self._known: dict[int, Reference | None] = {}
        self._signatures_by_scope: dict[object, list[int]] = {}
        self._ownerless: dict[int, object] = {}  # Held, so that their addresses are not reused.

    def take_snapshot(self) -> None:
        """Count every object that exists now as shared."""
        if gc.isenabled():
            gc.collect()  # From now on, an object in a young generation is a new one.
        self._snapshot |= _list_signatures()
        self.has_snapshot = True

    def is_shared(self, value: object) -> bool:
        """Return True if ``value`` is known to outlive the current test."""
        signature = hash((get_address(value), get_address(type(value))))
        if signature in self._known and self._is_known(signature):
            return True
        if signature not in self._snapshot:
            return False
        is_builtin = _is_builtin(value)
        if not self.has_snapshot:
            return not is_builtin
        self._snapshot.discard(signature)
        for generation in (0, 1) if is_builtin and gc.isenabled() else ():
            if any(map(is_, reversed(gc.get_objects(generation)), repeat(value))):
                return False
        self._known[signature] = create_reference(value)
        return True

    def add_scoped_value(self, scope: object, value: object) -> None:
        """Count what ``value`` holds as shared, until ``remove_scope`` is called with ``scope``."""
        signatures = self._signatures_by_scope.setdefault(scope, [])
        for signature, each, _ in self._list_new_objects([value], MAX_FIXTURE_OBJECT_COUNT):
            self._known[signature] = create_reference(each)
            signatures.append(signature)

    def remove_scope(self, scope: object) -> None:
        """Undo ``add_scoped_value`` for ``scope``."""
        for signature in self._signatures_by_scope.pop(scope, ()):
            self._known.pop(signature, None)

    def add_cached_values(self, values: Iterable[object]) -> None:
        """Count what ``values`` hold as shared, since a shared cache holds them."""
        for signature, each, owner in self._list_new_objects(values, MAX_RESULT_OBJECT_COUNT):
            is_empty = (type(each) is dict or type(each) is list) and not each
            if owner:
                # An owner outlives most of its built-in containers. A path through it finds them.
                if not _is_builtin(each) or owner() is each or (is_empty and type(each) is dict):
                    self._known[signature] = owner
            elif is_empty:
                self._known[signature] = None
                self._ownerless[signature] = each

    def release_unused_objects(self) -> None:
        """Release the objects that nothing else refers to."""
        for signature in list(self._ownerless):
            if sys.getrefcount(self._ownerless[signature]) <= _UNUSED_REFERENCE_COUNT:
                del self._ownerless[signature]
                self._known.pop(signature, None)

    def _is_known(self, signature: int) -> bool:
        reference = self._known.get(signature)
        if reference is None or reference() is not None:
            return True
        self._known.pop(signature, None)
        return False

    def _list_new_objects(
        self, roots: Iterable[object], max_count: int
    ) -> list[tuple[int, object, Reference | None]]:
        """Return the unshared objects under ``roots``.

        Each comes with its signature, and a weak reference to it or to an object that holds it.
        """
        found: dict[int, tuple[int, object, Reference | None]] = {}
        pending: list[tuple[Iterable[object], Reference | None]] = [(roots, None)]
        for values, parent in pending if self.has_snapshot else ():
            for value in filter(gc.is_tracked, values):
                signature = hash((get_address(value), get_address(type(value))))
                if signature in found or issubclass(type(value), _OPAQUE_TYPES):
                    continue
                if signature in self._known and self._is_known(signature):
                    continue
                # A root is checked with care, since all that it holds is at stake.
                if signature in self._snapshot and (values is not roots or self.is_shared(value)):
                    continue
                owner = create_reference(value) or parent
                found[signature] = signature, value, owner
                if len(found) >= max_count:
                    return list(found.values())
                pending.append((gc.get_referents(value), owner))
        return list(found.values())


def _is_builtin(value: object) -> bool:
    """Return True if the type of ``value`` is built in, for which addresses are soon reused."""
    return not _get_flags(type(value)) & HEAP_TYPE_FLAG


def _list_signatures() -> set[int]:
    objects = gc.get_objects()
    type_addresses = map(get_address, map(type, objects))
    return set(map(hash, zip(map(get_address, objects), type_addresses, strict=True)))


def create_reference(value: object) -> Reference | None:
    """Return a weak reference to ``value``, or None if its type allows none."""
    return ref(value) if _get_weak_reference_offset(type(value)) else None


_get_flags = vars(type)["__flags__"].__get__
_get_weak_reference_offset = vars(type)["__weakrefoffset__"].__get__
_UNUSED_REFERENCE_COUNT = 2  # The dictionary's, and the argument's.
