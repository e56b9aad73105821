"""Follow ``functools.lru_cache``, whose hits run no Python code and are only counted."""

import functools
import gc
from _weakref import ref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from shortlist.languages.python.recording.fill_graph import CacheFamily
from shortlist.languages.python.recording.operands import find_class_attribute, read_attribute

LRU_WRAPPER_TYPE: Any = type(functools.cache(len))
UPDATE_WRAPPER_CODE = functools.update_wrapper.__code__  # It returns each new wrapper.


class _Counter:
    __slots__ = ("family", "hit_count", "size", "wrapper")

    def __init__(self, wrapper: Callable[[], object], family: CacheFamily) -> None:
        self.wrapper = wrapper
        self.family = family
        self.hit_count = self.size = 0


class LruCachePoller:
    """Tells which of the wrappers that were added have had a hit."""

    def __init__(self) -> None:
        self._counters: list[_Counter] = []

    def add_wrapper(self, wrapper: Callable[[], object], family: CacheFamily) -> None:
        """Report the hits of the weakly referenced ``wrapper`` as reads of ``family``."""
        self._counters.append(_Counter(wrapper, family))

    def poll_hits(self) -> list[CacheFamily]:
        """Return the families that may have been read since the last call."""
        families = []
        get_statistics = LRU_WRAPPER_TYPE.cache_info
        for counter in self._counters:
            wrapper = counter.wrapper()
            if wrapper is None:
                self._counters = [each for each in self._counters if each is not counter]
            else:
                hit_count, _, _, size = get_statistics(wrapper)
                if hit_count == counter.hit_count and size >= counter.size:
                    counter.size = size
                    continue
                # ``cache_clear`` resets the count, and so hides the hits before it.
                counter.hit_count, counter.size = hit_count, size
            families.append(counter.family)
        return families


def list_existing_wrappers() -> list[object]:
    """Return the ``lru_cache`` wrappers that exist now."""
    return [each for each in gc.get_objects() if type(each) is LRU_WRAPPER_TYPE]


def create_wrapper_reference(wrapper: object) -> Callable[[], object]:
    """Return a weak reference to ``wrapper``."""
    return ref(wrapper)


def list_called_code(function: Any, depth: int = 4) -> list[CodeType]:
    """Return the code objects with which a call of ``function`` starts."""
    cls = type(function)
    if cls is FunctionType:
        return [function.__code__]
    if cls is LRU_WRAPPER_TYPE:
        inner = [read_attribute(function, "__wrapped__")]
    elif cls is MethodType or cls is staticmethod or cls is classmethod:
        inner = [function.__func__]
    elif cls is functools.partial:
        inner = [function.func]
    else:
        inner = [find_class_attribute(cls, "__call__")]
        if issubclass(cls, type):
            inner += [find_class_attribute(function, name) for name in ("__new__", "__init__")]
    return [code for each in inner if depth for code in list_called_code(each, depth - 1)]
