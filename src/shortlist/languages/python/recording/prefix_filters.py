"""Recognize a loop that ignores every name without a certain prefix."""

from opcode import opname
from types import FrameType

from shortlist.languages.python.recording.operands import (
    GLOBAL,
    LOCAL,
    UNKNOWN,
    read_variable,
)

# What follows the argument of ``name.startswith(...)`` if a false result continues the loop.
_FILTER_END = ["CALL", "TO_BOOL", "POP_JUMP_IF_TRUE", "NOT_TAKEN", "JUMP_BACKWARD"]
MAX_INSTRUCTION_BYTES = 120


def find_loop_prefixes(frame: FrameType) -> list[str] | None:
    """Return the prefixes, if ``frame`` is at a loop whose body starts with a filter on them.

    The filter is ``if name.startswith(prefix)`` with no ``else``, on the loop's first variable.
    """
    steps = _decode_instructions(frame)
    if len(steps) < 2 or steps.pop(0)[0] != "FOR_ITER":
        return None
    if steps[0][0] == "UNPACK_SEQUENCE":
        steps.pop(0)
    variables = []
    while steps and steps[0][0] == "STORE":
        variables.append(steps.pop(0)[1])
    if not variables or steps[:2] != [("LOAD", variables[0]), ("LOAD_ATTR", "startswith")]:
        return None
    if [name for name, _ in steps[3 : 3 + len(_FILTER_END)]] != _FILTER_END:
        return None
    kind, argument = steps[2]
    if kind == "LOAD":
        argument = read_variable(frame, (LOCAL, argument))
    elif kind == "LOAD_GLOBAL":
        argument = read_variable(frame, (GLOBAL, argument))
    elif kind != "LOAD_CONST":
        argument = UNKNOWN
    prefixes = list(argument) if type(argument) is tuple else [argument]
    is_literal = all(type(each) is str and each.isidentifier() for each in prefixes)
    return list(map(str, prefixes)) if is_literal else None


def _decode_instructions(frame: FrameType) -> list[tuple[str, object]]:
    """Return the instructions from the current one on. Variables have a LOAD or a STORE each."""
    code = frame.f_code
    bytecode = code.co_code[frame.f_lasti : frame.f_lasti + MAX_INSTRUCTION_BYTES]
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    variables = code.co_varnames + cells + code.co_freevars
    steps: list[tuple[str, object]] = []
    extension = 0
    for opcode, low_byte in zip(bytecode[::2], bytecode[1::2], strict=True):
        name, argument, extension = opname[opcode], low_byte | extension, 0
        actions = [word for word in name.split("_") if word in ("LOAD", "STORE")]
        if name == "EXTENDED_ARG":
            extension = argument << 8
        elif "_FAST" in name or name.endswith("_DEREF"):
            indexes = divmod(argument, 16) if len(actions) == 2 else (argument,)
            steps += zip(actions, (variables[index] for index in indexes), strict=False)
        elif name in ("LOAD_NAME", "STORE_NAME"):
            steps.append((actions[0], code.co_names[argument]))
        elif name in ("LOAD_ATTR", "LOAD_GLOBAL"):
            steps.append((name, code.co_names[argument >> 1]))
        elif name != "CACHE":
            steps.append((name, code.co_consts[argument] if name == "LOAD_CONST" else None))
    return steps
