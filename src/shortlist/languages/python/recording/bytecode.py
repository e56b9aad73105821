"""Find the stores, conditions and computed lookups of a code object, in one pass over its bytecode.

The pass keeps a symbolic stack of operands (see ``operands``). It also tracks which names each
condition depends on, since a cache is a store that a test of the same name can skip.
"""

from opcode import _nb_ops, opmap, opname, stack_effect  # type: ignore[attr-defined]
from types import CodeType

from shortlist.languages.python.recording.code_summary import (
    ATTRIBUTE,
    CELL,
    CONTAINER_CLASSES,
    GLOBAL_VARIABLE,
    ITEM,
    MUTATING_METHODS,
    QUERY_METHODS,
    REMOVING_METHODS,
    VARIABLE_PREFIX,
    CodeSummary,
    StoreSite,
    get_tested_name,
    is_standard_module,
)
from shortlist.languages.python.recording.control_flow import ControlFlow
from shortlist.languages.python.recording.operands import (
    ARITHMETIC_RESULT,
    CALL_STEP,
    CONCATENATION,
    CONSTANT,
    GLOBAL,
    ITEM_STEP,
    LOCAL,
    NEW_CONTAINER,
    STRING_STEPS,
    TUPLE,
    TYPE_STEP,
    Operand,
    is_path,
)
from shortlist.system.runtime_types import Callable

_OPERATORS = [name for name, _ in _nb_ops]
_NO_RESULT_PREFIXES = (
    *("POP_", "STORE_", "DELETE_", "END_FOR", "MAKE_CELL", "COPY_FREE"),
    *("LIST_", "SET_ADD", "MAP_ADD", "DICT_"),
)
_HAS_RESULT = [not name.startswith(_NO_RESULT_PREFIXES) for name in opname]
_EXTENDED_ARG, _COPY = opmap["EXTENDED_ARG"], opmap["COPY"]


def summarize_code(code: CodeType) -> CodeSummary:
    """Return the stores, conditions and call arguments of ``code``."""
    return _Scanner(code).scan_instructions()


class _Scanner:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._bytecode = code.co_code
        variables = code.co_varnames
        cells = tuple(name for name in code.co_cellvars if name not in variables)
        self._variables = variables + cells + code.co_freevars
        self._parameters = variables[: code.co_argcount + code.co_kwonlyargcount]
        self._summary = CodeSummary()
        self._flow = ControlFlow(code, self._summary)
        self._stack: list[Operand | None] = []
        self._stacks_by_target: dict[int, list[Operand | None]] = {}
        self._is_new_variable = False  # The last one loaded was not yet among the tested names.
        self._is_reachable = True  # From the previous instruction.
        self._offset = self._line = self._previous_opcode = self._condition_line = 0
        self._expression_names: set[str] = set()
        self._tested_names: set[str] = set()
        self._queries: set[tuple[Operand, Operand]] = set()  # Containers, with keys looked up.
        self._last_handler_offset = 0

    def scan_instructions(self) -> CodeSummary:
        bytecode, stacks_by_target = self._bytecode, self._stacks_by_target
        extension = 0
        for start, end, line in self._code.co_lines():
            self._line = line or 0
            for offset in range(start, end, 2):
                opcode = bytecode[offset]
                if not opcode:  # An inline cache entry.
                    continue
                if offset in stacks_by_target:
                    self._merge_stack(stacks_by_target[offset])
                argument = bytecode[offset + 1] | extension
                if opcode == _EXTENDED_ARG:
                    extension = argument << 8
                    continue
                extension = 0
                self._offset, self._is_reachable = offset, True
                if handler := _HANDLERS[opcode]:
                    handler(self, argument)
                else:
                    self._apply_stack_effect(opcode, argument)
                self._previous_opcode = opcode
        self._flow.complete_summary()
        return self._summary

    def _pop_operand(self) -> Operand | None:
        return self._stack.pop() if self._stack else None

    def _pop_operands(self, count: int) -> list[Operand | None]:
        return [self._pop_operand() for _ in range(count)][::-1]

    def _merge_stack(self, other: list[Operand | None]) -> None:
        if self._is_reachable:
            pairs = zip(reversed(self._stack), reversed(other), strict=False)
            other = [first if first == second else None for first, second in pairs][::-1]
        self._stack = other

    def _apply_stack_effect(self, opcode: int, argument: int) -> None:
        stack = self._stack
        effect = stack_effect(opcode, argument, jump=False)
        if effect < 0:
            del stack[effect:]
        elif effect:
            stack += [None] * effect
        if stack and _HAS_RESULT[opcode]:
            stack[-1] = None

    def _add_loaded_name(self, name: str, owner: Operand | None = None) -> None:
        self._summary.owner_paths.setdefault(name, set()).add(owner)
        self._expression_names.add(name)
        self._flow.loads.append((self._offset, name))
        loaded_names = self._summary.loaded_names
        loaded_names[name] = loaded_names.get(name, 0) | 1 << self._line

    def _add_jump(self, target: int) -> None:
        stack, other = self._stack[:], self._stacks_by_target.get(target)
        if other is not None:
            self._merge_stack(other)
        self._stacks_by_target[target], self._stack = self._stack, stack

    def _add_store(
        self,
        kind: str,
        target: Operand | None,
        value: Operand | None,
        *,
        name: str = "",
        key: Operand | None = None,
    ) -> StoreSite | None:
        self._expression_names = set()
        if not target or not is_path(target):
            return None
        if value is ARITHMETIC_RESULT and kind != ITEM:
            return None
        site = StoreSite(kind, target, name or get_tested_name(target), self._offset, self._line)
        site.key = key
        variable = value[1] if value and value[0] == LOCAL else ""
        site.stores_parameter = variable in self._parameters
        site.value_variable = variable if value and len(value) == 2 else ""
        # As in ``cache = cache or compute()``, which stores on a hit too.
        site.is_guarded = site.may_also_hit = site.name in self._tested_names and (
            self._condition_line == self._line
            or site.name in self._flow.origins.get(variable, ())
            or (value is None and self._offset - 2 in self._stacks_by_target)
            or (value is None and self._offset in self._stacks_by_target)
        )
        self._summary.stores.append(site)
        if kind != GLOBAL_VARIABLE:
            self._summary.receivers.setdefault(self._offset, target)
        return site

    def load_local(self, index: int) -> None:
        name = self._variables[index]
        self._is_new_variable = VARIABLE_PREFIX + name not in self._expression_names
        self._expression_names.add(VARIABLE_PREFIX + name)
        self._flow.loads.append((self._offset, VARIABLE_PREFIX + name))
        if name in self._flow.origins:
            self._expression_names |= self._flow.origins[name]
        self._stack.append((LOCAL, name))

    def load_two_locals(self, indexes: int) -> None:
        self.load_local(indexes >> 4)
        self.load_local(indexes & 15)

    def store_local(self, index: int) -> None:
        name, value = self._variables[index], self._pop_operand()
        if name in self._code.co_freevars:
            self._add_store(CELL, (LOCAL, name), value)
            return
        is_unique = (
            name not in self._parameters and self._flow.definitions.get(name, value) == value
        )
        self._flow.definitions[name] = value if is_unique else None
        self._flow.assignment_offsets[name] = self._offset
        self._flow.origins[name] = self._expression_names.union(self._flow.origins.get(name, ()))
        if self._previous_opcode != _COPY:  # After an assignment expression, its test follows.
            self._expression_names = set()

    def store_and_load_local(self, indexes: int) -> None:
        self.store_local(indexes >> 4)
        self.load_local(indexes & 15)

    def store_two_locals(self, indexes: int) -> None:
        names = self._expression_names
        self.store_local(indexes >> 4)
        self._expression_names = names
        self.store_local(indexes & 15)

    def load_global(self, argument: int) -> None:
        name = self._code.co_names[argument >> 1]
        self._add_loaded_name(name, None if argument & 1 else (GLOBAL,))
        self._stack.append((GLOBAL, name))
        if argument & 1:
            self._stack.append(None)

    def load_name(self, index: int) -> None:
        """Handle a load at the top level of a module or a class, whose value isn't evaluated."""
        self._add_loaded_name(self._code.co_names[index])
        is_module = self._code.co_name == "<module>"
        self._stack.append((GLOBAL, self._code.co_names[index]) if is_module else None)

    def import_name(self, index: int) -> None:
        self._add_loaded_name(self._code.co_names[index])
        self._stack.append(None)

    def load_constant(self, index: int) -> None:
        value = self._code.co_consts[index]
        if type(value) is str:
            self._add_loaded_name(value)
        self._stack.append((CONSTANT, value))

    def load_integer(self, value: int) -> None:
        self._stack.append((CONSTANT, value))

    def push_unknown(self, _: int) -> None:
        self._stack.append(None)

    def load_attribute(self, argument: int) -> None:
        owner, name = self._pop_operand(), self._code.co_names[argument >> 1]
        self._add_loaded_name(name, owner if is_path(owner) else None)
        if argument & 1:
            self._flow.method_names.add(name)
        if owner and owner[0] in (LOCAL, GLOBAL):
            is_variable = len(owner) == 2 and self._is_new_variable
            if is_variable and (not argument & 1 or owner[1] in ("self", "cls")):
                # The attribute is what is tested, and not the variable.
                self._expression_names.discard(VARIABLE_PREFIX + owner[1])
            self._stack.append((*owner, name))
        elif owner and owner[0] == CONSTANT and name == "format" and type(owner[1]) is str:
            self._stack.append((CONCATENATION, (CONSTANT, owner[1].partition("{")[0]), None))
        else:
            self._stack.append(None)
        if argument & 1:
            self._stack.append(None)

    def load_super_attribute(self, argument: int) -> None:
        instance, name = self._pop_operands(3)[2], self._code.co_names[argument >> 2]
        self._add_loaded_name(name)
        self._stack.append((*instance, name) if instance and is_path(instance) else None)
        if argument & 1:
            self._stack.append(None)

    def copy_operand(self, depth: int) -> None:
        self._stack.append(self._stack[-depth] if len(self._stack) >= depth else None)

    def swap_operands(self, depth: int) -> None:
        stack = self._stack
        stack[:0] = [None] * (depth - len(stack))
        stack[-1], stack[-depth] = stack[-depth], stack[-1]

    def discard_operand(self, _: int) -> None:
        self._pop_operand()
        self._expression_names = set()

    def keep_operand(self, _: int) -> None:
        """Handle an instruction that changes no string."""

    def apply_operator(self, operator_index: int) -> None:
        right, left = self._pop_operand(), self._pop_operand()
        operator = _OPERATORS[operator_index]
        result: Operand | None = None
        if operator == "NB_SUBSCR":
            if left and is_path(left):
                self._summary.subscripts[self._offset] = left
                self._add_loaded_name("__getitem__")
                result = (*left, ITEM_STEP)
        elif operator == "NB_ADD":
            result = (CONCATENATION, left, right)
        elif operator == "NB_REMAINDER" and left and left[0] == CONSTANT and type(left[1]) is str:
            prefix, _, remainder = left[1].partition("%")
            result = (CONCATENATION, (CONSTANT, prefix), right if remainder == "s" else None)
        elif "INPLACE" in operator and right and right[0] == CONSTANT:
            result = ARITHMETIC_RESULT
        elif operator in ("NB_INPLACE_ADD", "NB_INPLACE_OR") and left and left[0] == LOCAL:
            definition = self._flow.definitions.get(left[1]) if len(left) == 2 else None
            if definition and definition[0] == GLOBAL and CALL_STEP not in definition:
                self._add_store(ITEM, definition, right)
        self._stack.append(result)

    def check_membership(self, _: int) -> None:
        container, key = self._pop_operand(), self._pop_operand()
        if container and key:
            self._queries.add((container, key))
        if container and container[0] == GLOBAL:
            self._flow.searched_globals.add(container[1])
        self._expression_names.add("__contains__")
        self._stack.append(None)

    def build_string(self, count: int) -> None:
        self._stack.append((CONCATENATION, *self._pop_operands(count)))

    def build_tuple(self, count: int) -> None:
        self._stack.append((TUPLE, *self._pop_operands(count)))

    def build_collection(self, count: int) -> None:
        self._pop_operands(count)
        self._stack.append(NEW_CONTAINER)

    def build_dictionary(self, count: int) -> None:
        self.build_collection(2 * count)

    def store_attribute(self, index: int) -> None:
        owner, value = self._pop_operand(), self._pop_operand()
        self._add_store(ATTRIBUTE, owner, value, name=self._code.co_names[index])

    def store_item(self, _: int) -> None:
        key, container, value = self._pop_operand(), self._pop_operand(), self._pop_operand()
        if value is not ARITHMETIC_RESULT:
            self._add_store(ITEM, container, value, key=key)

    def delete_item(self, _: int) -> None:
        container, _key = self._pop_operands(2)
        self._add_removal(container)

    def _add_removal(self, container: Operand | None) -> None:
        is_lasting = container and (
            container[0] == GLOBAL or container[1:2] in (("self",), ("cls",))
        )
        if is_lasting and (site := self._add_store(ITEM, container, NEW_CONTAINER)):
            site.is_removal = True

    def store_slice(self, _: int) -> None:
        value, container, _start, _stop = self._pop_operands(4)
        self._add_store(ITEM, container, value)

    def store_global(self, index: int) -> None:
        self._add_store(GLOBAL_VARIABLE, (GLOBAL, self._code.co_names[index]), self._pop_operand())

    def call_with_keywords(self, count: int) -> None:
        self._pop_operand()
        self.call_function(count)

    def call_function(self, count: int) -> None:
        arguments = self._pop_operands(count)
        self._pop_operand()
        callee = self._pop_operand()
        self._summary.call_arguments[self._offset] = arguments
        if callee and is_path(callee):
            if len(callee) > 2:
                self._summary.receivers[self._offset] = callee[:-1]
            names = self._expression_names
            self._add_call_store(callee, arguments)
            self._expression_names = names  # The result may be tested.
            self._stack.append(_describe_call_result(callee, arguments))
        else:  # Only the method ``format`` of a constant is a concatenation.
            self._stack.append(callee if callee and callee[0] == CONCATENATION else None)

    def _add_call_store(self, callee: Operand, arguments: list[Operand | None]) -> None:
        if callee[:-1] in CONTAINER_CLASSES and arguments:  # As in ``dict.pop(self, key)``.
            instance, *arguments = arguments
            if not (instance and is_path(instance)):
                return
            callee = (*instance, callee[-1])
        method, receiver = callee[-1], callee[:-1]
        is_discarded = opname[self._bytecode[self._offset + 8]] == "POP_TOP"
        if is_discarded:
            self._flow.discarded_calls.append((self._offset, self._line, callee))
        if method in ("setattr", "__setattr__") and len(arguments) >= 2:
            owner, key, value = [receiver, *arguments][-3:]
            if key and key[0] == CONSTANT and type(key[1]) is str:
                self._add_store(ATTRIBUTE, owner, value, name=key[1])
            else:
                self._add_store(ATTRIBUTE, owner, value, name="__dict__", key=key or NEW_CONTAINER)
        elif len(callee) <= 2 or is_standard_module(receiver):
            return
        elif method in REMOVING_METHODS:
            self._add_removal(receiver)
        elif not arguments:
            # As in ``event.set()``, which changes what ``event.is_set()`` has tested.
            if is_discarded and (method == "set" or receiver == (GLOBAL, receiver[1])):
                self._add_removal(receiver)
        else:
            key = arguments[0] if len(arguments) > 1 else None
            was_queried = key is not None and (receiver, key) in self._queries
            if method in MUTATING_METHODS or (was_queried and is_discarded):
                is_keyed = was_queried or method in ("set", "put", "setdefault", "__setitem__")
                self._add_store(ITEM, receiver, arguments[-1], key=key if is_keyed else None)
            elif arguments[0] and not is_discarded:
                if method in QUERY_METHODS:
                    self._expression_names.add(get_tested_name(receiver))
                self._queries.add((receiver, arguments[0]))

    def jump_conditionally(self, distance: int) -> None:
        self._pop_operand()
        target = self._offset + 4 + 2 * distance
        self._condition_line = self._line
        self._flow.branches.append((self._offset, target, frozenset(self._expression_names)))
        self._tested_names |= self._expression_names
        self._expression_names = set()
        self._add_jump(target)

    def jump_forward(self, distance: int) -> None:
        target = self._offset + 2 + 2 * distance
        self._flow.exits.append((self._offset, target))
        self._add_jump(target)
        self._end_block()

    def jump_backward(self, distance: int) -> None:
        self._flow.loops.append((self._offset + 4 - 2 * distance, self._offset))
        self.return_value(0)  # A ``continue`` skips the rest of the loop's body.

    def return_value(self, _: int) -> None:
        self._flow.exits.append((self._offset, len(self._bytecode)))
        self._end_block()

    def enter_handler(self, _: int) -> None:
        self._last_handler_offset = self._offset
        self._end_block()
        if opname[self._bytecode[self._offset + 2]] == "POP_TOP":  # A bare ``except``.
            self._flow.handler_offsets.add(self._offset)

    def match_exception(self, _: int) -> None:
        self._flow.handler_offsets.add(self._last_handler_offset)

    def suppress_exception(self, _: int) -> None:
        if "suppress" in self._code.co_names:
            self._flow.handler_offsets.add(self._last_handler_offset)

    def _end_block(self, _: int = 0) -> None:
        self._stack, self._is_reachable = [], False
        self._expression_names = set()


def _describe_call_result(callee: Operand, arguments: list[Operand | None]) -> Operand | None:
    name = callee[-1]
    if len(callee) > 2:
        if name in ("get", "setdefault"):
            return (*callee[:-1], ITEM_STEP)
        if not arguments and name + CALL_STEP in STRING_STEPS:
            return (*callee[:-1], name + CALL_STEP)
    elif callee[0] == GLOBAL:
        if callee in CONTAINER_CLASSES or name == "sorted":
            return NEW_CONTAINER
        argument = arguments[0] if len(arguments) == 1 else None
        if name in ("type", "vars") and argument and is_path(argument):
            return (*argument, TYPE_STEP if name == "type" else "__dict__")
    return (*callee, CALL_STEP)


def _build_handler_table() -> list[Callable[[_Scanner, int], None] | None]:
    instructions_by_handler: dict[Callable[[_Scanner, int], None], str] = {
        _Scanner.load_local: "LOAD_FAST LOAD_FAST_BORROW LOAD_FAST_CHECK LOAD_DEREF",
        _Scanner.load_two_locals: "LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW",
        _Scanner.store_local: "STORE_FAST STORE_DEREF",
        _Scanner.store_and_load_local: "STORE_FAST_LOAD_FAST",
        _Scanner.store_two_locals: "STORE_FAST_STORE_FAST",
        _Scanner.load_global: "LOAD_GLOBAL",
        _Scanner.load_name: "LOAD_NAME",
        _Scanner.import_name: "IMPORT_FROM",
        _Scanner.load_constant: "LOAD_CONST",
        _Scanner.load_integer: "LOAD_SMALL_INT",
        _Scanner.push_unknown: "PUSH_NULL LOAD_COMMON_CONSTANT LOAD_FAST_AND_CLEAR "
        "LOAD_BUILD_CLASS LOAD_LOCALS",
        _Scanner.load_attribute: "LOAD_ATTR",
        _Scanner.load_super_attribute: "LOAD_SUPER_ATTR",
        _Scanner.copy_operand: "COPY",
        _Scanner.swap_operands: "SWAP",
        _Scanner.discard_operand: "POP_TOP",
        _Scanner.keep_operand: "FORMAT_SIMPLE NOT_TAKEN NOP RESUME",
        _Scanner.apply_operator: "BINARY_OP",
        _Scanner.check_membership: "CONTAINS_OP",
        _Scanner.build_string: "BUILD_STRING",
        _Scanner.build_tuple: "BUILD_TUPLE",
        _Scanner.build_collection: "BUILD_LIST BUILD_SET",
        _Scanner.build_dictionary: "BUILD_MAP",
        _Scanner.store_attribute: "STORE_ATTR",
        _Scanner.store_item: "STORE_SUBSCR",
        _Scanner.delete_item: "DELETE_SUBSCR",
        _Scanner.store_slice: "STORE_SLICE",
        _Scanner.store_global: "STORE_GLOBAL",
        _Scanner.call_function: "CALL",
        _Scanner.call_with_keywords: "CALL_KW",
        _Scanner.jump_conditionally: "POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_IF_NONE "
        "POP_JUMP_IF_NOT_NONE",
        _Scanner.jump_forward: "JUMP_FORWARD",
        _Scanner.jump_backward: "JUMP_BACKWARD",
        _Scanner.return_value: "RETURN_VALUE",
        _Scanner.enter_handler: "PUSH_EXC_INFO",
        _Scanner.match_exception: "CHECK_EXC_MATCH",
        _Scanner.suppress_exception: "WITH_EXCEPT_START",
        _Scanner._end_block: "RAISE_VARARGS RERAISE JUMP_BACKWARD_NO_INTERRUPT",
    }
    table: list[Callable[[_Scanner, int], None] | None] = [None] * 256
    for handler, instructions in instructions_by_handler.items():
        for instruction in instructions.split():
            table[opmap[instruction]] = handler
    return table


_HANDLERS = _build_handler_table()
