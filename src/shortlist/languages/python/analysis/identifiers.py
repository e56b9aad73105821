"""The identifiers that each line's instructions use, read from compiled code."""

import inspect
import re
import warnings
from collections import defaultdict
from itertools import pairwise, zip_longest
from opcode import opmap, opname
from types import CodeType
from typing import Any, Literal, NamedTuple

from shortlist.languages.python.import_state.snapshot import VARIABLE_INDEX_MASKS
from shortlist.model.lines import Lines, make_line_range

INDEX_VERSION = 4
SELF = "<self>"  # As a receiver: the first parameter of a method, if that is named ``self``.
LOOKUP_FUNCTIONS = ("getattr", "hasattr", "vars", "dir")

type Access = Literal["global", "attribute", "store", "import", "string"]
# "value": the object is stored or passed on. "type-test": it is only matched, as by ``isinstance``.
# "lookup": it is the first argument of ``getattr`` or the like, or a string has its name.
type Role = Literal["value", "call", "receiver", "type-test", "lookup"]

_GLOBAL_OPERATIONS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_GLOBAL")
_ATTRIBUTE_OPERATIONS = ("LOAD_ATTR", "LOAD_SUPER_ATTR", "DELETE_ATTR")
_FLAG_BIT_COUNTS = {"LOAD_GLOBAL": 1, "LOAD_ATTR": 1, "LOAD_SUPER_ATTR": 2}
_COMPILER_NAMES = ("__doc__", "__qualname__", "__static_attributes__")
_DOTTED_NAME_OR_TYPE = re.compile(r"[\w.:]+(?:(?:[\[\]()]+|[,|] ?| \| )[\w.]*)*+")


class Use(NamedTuple):
    access: Access
    role: Role
    receiver: str  # For an attribute: the dotted name, from a global, of the object. Else empty.
    is_annotation: bool
    lines: Lines


class IdentifierIndex(NamedTuple):
    uses: dict[str, list[tuple[Any, ...]]]  # By identifier: the fields of each ``Use``.
    function_lines: dict[tuple[str, int], Lines]  # By name and first line, with nested functions.
    outer_function_lines: list[Lines]
    annotation_lines: Lines

    def list_uses(self, identifier: str) -> list[Use]:
        """Return the uses of ``identifier``."""
        return list(map(Use._make, self.uses.get(identifier, ())))


class _Instruction(NamedTuple):
    operation: str
    argument: int
    lines: Lines


def build_index(text: bytes) -> IdentifierIndex:
    """Return the index of the source ``text``, which is empty if that does not compile."""
    builder = _IndexBuilder()
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(text, "<index>", "exec", dont_inherit=True, optimize=0)
    except SyntaxError, ValueError:
        return IdentifierIndex({}, {}, [], 0)
    builder.add_code(module, is_in_function=False)
    uses: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    for (identifier, *details), lines in builder.lines_by_use.items():
        uses[identifier].append((*details, lines))
    return IdentifierIndex(
        dict(uses), builder.function_lines, builder.outer_function_lines, builder.annotation_lines
    )


class _IndexBuilder:
    def __init__(self) -> None:
        self.lines_by_use: dict[tuple[str, Access, Role, str, bool], Lines] = defaultdict(int)
        self.function_lines: dict[tuple[str, int], Lines] = {}
        self.outer_function_lines: list[Lines] = []
        self.annotation_lines: Lines = 0

    def add_code(
        self, code: CodeType, is_in_function: bool, next_code: CodeType | None = None
    ) -> Lines:
        """Index ``code`` and the code nested in it, and return their lines.

        If ``code`` computes the annotations of a function, ``next_code`` is that function.
        """
        is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
        instructions = _decode_instructions(code)
        is_signature = code.co_name == "__annotate__" and next_code
        self._add_uses(
            code, instructions, next_code.co_varnames if is_signature and next_code else ()
        )
        lines = 0
        for instruction in instructions:
            lines |= instruction.lines
        nested_codes = [constant for constant in code.co_consts if type(constant) is CodeType]
        for nested_code, following_code in zip_longest(nested_codes, nested_codes[1:]):
            lines |= self.add_code(nested_code, is_in_function or is_function, following_code)
        if code.co_name == "__annotate__":
            self.annotation_lines |= lines
        elif is_function:
            self.function_lines[code.co_name, code.co_firstlineno] = lines
            if not is_in_function:
                self.outer_function_lines.append(lines)
        return lines

    def _add_uses(
        self, code: CodeType, instructions: list[_Instruction], parameter_names: tuple[str, ...]
    ) -> None:
        is_annotation = code.co_name == "__annotate__"
        string_role: Role = "value" if is_annotation else "lookup"
        receiver, is_in_type_test, is_in_lookup = "", False, False
        for instruction, following in pairwise(instructions):
            operation, argument, lines = instruction
            previous_receiver, receiver = receiver, ""
            if operation == "LOAD_CONST":
                if following.operation not in ("CALL_KW", "IMPORT_NAME") and not (
                    following.operation == "STORE_NAME"
                    and code.co_names[following.argument] in _COMPILER_NAMES
                ):
                    for identifier in set(_list_identifiers(code.co_consts[argument])).difference(
                        parameter_names
                    ):
                        self.lines_by_use[identifier, "string", string_role, "", is_annotation] |= (
                            lines
                        )
            elif operation in ("STORE_ATTR", "STORE_GLOBAL", "IMPORT_FROM"):
                access: Access = "import" if operation == "IMPORT_FROM" else "store"
                name = code.co_names[argument]
                self.lines_by_use[name, access, "value", previous_receiver, False] |= lines
            elif operation in _GLOBAL_OPERATIONS or operation in _ATTRIBUTE_OPERATIONS:
                name = _get_name(code, instruction)
                role = _find_role(code, instruction, following, is_in_type_test)
                is_chain = operation in _GLOBAL_OPERATIONS or previous_receiver
                if is_in_lookup and is_chain and role == "value":
                    role = "lookup"
                if operation in _GLOBAL_OPERATIONS:
                    self.lines_by_use[name, "global", role, "", is_annotation] |= lines
                    receiver = name
                else:
                    key = name, "attribute", role, previous_receiver, is_annotation
                    self.lines_by_use[key] |= lines  # type: ignore[index]
                    receiver = previous_receiver and f"{previous_receiver}.{name}"
                is_in_lookup &= role == "receiver"
                if role == "call":
                    is_in_lookup = receiver in LOOKUP_FUNCTIONS
                    is_in_type_test = receiver in ("isinstance", "issubclass")
                    receiver = ""
            else:
                index = argument & VARIABLE_INDEX_MASKS.get(operation, 0)
                if operation in VARIABLE_INDEX_MASKS and code.co_varnames[index : index + 1] == (
                    "self",
                ):
                    receiver = SELF
                is_in_lookup = False
                is_in_type_test &= not operation.startswith("CALL")


def _find_role(
    code: CodeType, instruction: _Instruction, following: _Instruction, is_in_type_test: bool
) -> Role:
    loads_callee = instruction.operation in _FLAG_BIT_COUNTS and instruction.argument & 1
    if loads_callee or following.operation in ("PUSH_NULL", "RAISE_VARARGS"):
        return "call"
    if following.operation in ("LOAD_ATTR", "STORE_ATTR"):
        return "value" if _get_name(code, following).startswith("__") else "receiver"
    # Only the last operand is the type. The first is the object.
    is_last_operand = is_in_type_test and following.operation == "CALL" and following.argument == 2
    return "type-test" if is_last_operand or following.operation == "CHECK_EXC_MATCH" else "value"


def _get_name(code: CodeType, instruction: _Instruction) -> str:
    return code.co_names[instruction.argument >> _FLAG_BIT_COUNTS.get(instruction.operation, 0)]


def _decode_instructions(code: CodeType) -> list[_Instruction]:
    """Return the instructions of ``code``. This is ten times as fast as ``dis``."""
    bytecode, instructions, extension = code.co_code, [], 0
    assertions = []
    for start, end, line in code.co_lines():
        lines = 1 << line if line else 0
        for offset in range(start, end, 2):
            if operation := bytecode[offset]:  # Zero is an inline cache entry.
                argument, extension = extension | bytecode[offset + 1], 0
                if operation == opmap["EXTENDED_ARG"]:
                    extension = argument << 8
                    continue
                if operation == opmap["LOAD_COMMON_CONSTANT"] and not argument:
                    assertions.append(offset // 2)
                instructions.append(_Instruction(opname[operation], argument, lines))
    # pytest rewrites an assertion, and may move its instructions to any of its lines.
    positions = list(code.co_positions()) if assertions else []
    for first_line, last_line, _, _ in (positions[index] for index in assertions):
        if first_line and last_line and first_line != last_line:
            span = make_line_range(first_line, last_line)
            instructions = [i._replace(lines=span) if i.lines & span else i for i in instructions]
    return instructions


def _list_identifiers(constant: object) -> list[str]:
    """Return what may name an attribute or a global, in a dotted name, a type or a template."""
    if type(constant) in (tuple, frozenset):
        return [name for item in constant for name in _list_identifiers(item)]  # type: ignore[attr-defined]
    if type(constant) is not str:
        return []
    is_name = len(constant) < 200 and _DOTTED_NAME_OR_TYPE.fullmatch(constant)
    return re.findall(r"\w+" if is_name else r"(?<=\.)[^\W\d]\w*", constant)
