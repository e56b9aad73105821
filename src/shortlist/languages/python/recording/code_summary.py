"""What a scan of a code object finds: its stores, its conditions and the names that it loads."""

import sys
from opcode import opmap, opname
from types import FrameType

from shortlist.languages.python.recording.operands import (
    GLOBAL,
    Operand,
)

# The kinds of store.
ATTRIBUTE, ITEM, GLOBAL_VARIABLE, CELL = "attribute", "item", "global variable", "cell"

# Any other method counts as a store only if it gets a key that its receiver was queried for.
MUTATING_METHODS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "set", "put", "setdefault"}
    | {"set_many", "register", "store", "execute", "executemany", "executescript", "__setitem__"}
)
REMOVING_METHODS = frozenset({"pop", "popleft", "popitem", "remove", "discard", "clear"})
CONTAINER_CLASSES = frozenset(
    (GLOBAL, name) for name in ("dict", "list", "set", "defaultdict", "deque", "OrderedDict")
)
QUERY_METHODS = frozenset({"get", "has", "has_key", "contains", "__contains__", "__getitem__"})
VARIABLE_PREFIX = "$"  # Among tested names, it tells a local variable from an attribute.
NO_NAMES: frozenset[str] = frozenset()


_EXTENDED_ARG = opmap["EXTENDED_ARG"]


class StoreSite:
    """An instruction that stores a value in a variable, an attribute or a container."""

    def __init__(self, kind: str, target: Operand, name: str, offset: int, line: int) -> None:
        self.kind = kind
        self.target = target  # The path of the container, the attribute's owner or the variable.
        self.alias: Operand | None = None  # The same, with its local variable's definition.
        self.name = name  # The attribute or variable that holds the value or its container.
        self.key: Operand | None = None  # The item's key, or the attribute's computed name.
        self.offset = offset
        self.line = line
        self.is_guarded = False  # A test of the stored state can skip the computation.
        self.value_variable = ""  # The local variable that holds the value, if any.
        self.stores_parameter = False
        self.is_removal = False  # What it leaves empty still stands for a computed result.
        # For a store that is only inferred: the tested state, whose change confirms it.
        self.tested_path: Operand | None = None
        self.miss_line = 0  # The first line that a hit skips, if the computation follows it.
        self.may_also_hit = False  # A call that stores may have read an earlier value too.


class CodeSummary:
    """What ``summarize_code`` found. Offsets are those of ``frame.f_lasti``."""

    def __init__(self) -> None:
        self.stores: list[StoreSite] = []
        self.call_arguments: dict[int, list[Operand | None]] = {}
        self.receivers: dict[int, Operand] = {}  # The object that each store or method call uses.
        self.subscripts: dict[int, Operand] = {}  # The path of the container that each one reads.
        # From which each name is loaded. ``(GLOBAL,)`` is the module, for a name that isn't called.
        self.owner_paths: dict[str, set[Operand | None]] = {}
        self.loaded_names: dict[str, int] = {}  # A bit mask of the lines that load each name.
        # The names that a condition tests, with the offsets between which it can skip code.
        self.conditions: list[tuple[int, int, frozenset[str]]] = []

    def get_tested_names(self, offset: int) -> frozenset[str]:
        """Return the names in the conditions that can skip the instruction at ``offset``."""
        return NO_NAMES.union(
            *(names for start, end, names in self.conditions if start < offset < end)
        )


def is_standard_module(path: Operand) -> bool:
    """Return True if ``path`` is a global that has the name of a standard module."""
    return len(path) == 2 and path[0] == GLOBAL and path[1] in sys.stdlib_module_names


def get_tested_name(path: Operand) -> str:
    """Return the last variable or attribute in ``path``, as it appears among tested names."""
    steps = [step for step in path[2:] if step[-1] not in ")]"]
    if steps:
        return str(steps[-1])
    return str(path[1] if path[0] == GLOBAL else VARIABLE_PREFIX + path[1])


def find_loaded_name(frame: FrameType) -> str | None:
    """Return the global or attribute that ``frame`` is loading now, if it is."""
    code, offset = frame.f_code, frame.f_lasti
    opcode, argument = code.co_code[offset : offset + 2]
    if offset and code.co_code[offset - 2] == _EXTENDED_ARG:
        argument |= code.co_code[offset - 1] << 8
    if opname[opcode] in ("LOAD_GLOBAL", "LOAD_ATTR"):
        return code.co_names[argument >> 1]
    return code.co_names[argument] if opname[opcode] in ("LOAD_NAME", "IMPORT_FROM") else None
