"""Distinguish a call whose result is ``None`` from one without a result. A REPL shows neither."""

import dis
import inspect
import types
from itertools import pairwise

from shortlist.extract.python.runtime_patches import is_user_code

_BUILTIN_LOOKUPS = {"get", "getattr", "next", "match", "fullmatch", "search", "find", "fetchone"}


def is_none_significant(function: object, project_root: str) -> bool:
    """Return True if a ``None`` that ``function`` returned is worth asserting.

    It is for any function in ``project_root``: a validator that accepts a value deserves a test.
    """
    if not inspect.isroutine(function):
        return False
    code = getattr(inspect.unwrap(function), "__code__", None)
    if not isinstance(code, types.CodeType):
        return inspect.isbuiltin(function) and function.__name__ in _BUILTIN_LOOKUPS
    if is_user_code(code.co_filename, project_root):
        return True
    # The `show` function of a plotting library returns its backend's result.
    return _can_return_value(code) and code.co_name != "show"


def _can_return_value(code: types.CodeType) -> bool:
    return any(
        instruction.opname == "RETURN_VALUE" and not _loads_none(previous)
        for previous, instruction in pairwise(dis.get_instructions(code))
    )


def _loads_none(instruction: dis.Instruction) -> bool:
    is_constant = instruction.opname in ("LOAD_CONST", "LOAD_COMMON_CONSTANT")
    return is_constant and instruction.argrepr == "None"
