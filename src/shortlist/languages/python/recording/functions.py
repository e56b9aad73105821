"""What the fill observer knows about each function, and which functions read a name."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from opcode import opmap
from types import CodeType, FrameType

from shortlist.languages.python.recording.bytecode import summarize_code
from shortlist.languages.python.recording.code_summary import (
    MUTATING_METHODS,
    NO_NAMES,
    REMOVING_METHODS,
    CodeSummary,
    StoreSite,
)
from shortlist.languages.python.recording.fill_graph import Cache, CacheFamily
from shortlist.languages.python.recording.local_events import EVENTS, LocalEventTool
from shortlist.languages.python.recording.operands import get_address

# Per function and batch. A function that starts more often counts for every later fill.
MAX_START_COUNT = 8
ALL_LINES = -1
ANY_PACKAGE = "*"
CONDITION_CALL_DEPTH = 2
CO_OPTIMIZED = 0x1  # Set on functions, and not on modules and class bodies.
CO_GENERATOR = 0x20
CO_SUSPENDABLE = CO_GENERATOR | 0x80 | 0x200  # Also coroutines and asynchronous generators.

_STORE_OPCODES = frozenset(
    opmap[name]
    for name in (
        "STORE_ATTR",
        "STORE_SUBSCR",
        "STORE_SLICE",
        "STORE_GLOBAL",
        "STORE_DEREF",
        "DELETE_SUBSCR",
    )
)
_BRANCH_OPCODES = frozenset(opcode for name, opcode in opmap.items() if "POP_JUMP_IF" in name)
_DISCARDED_CALL = bytes([opmap["CALL"], 0, 0, 0, opmap["POP_TOP"]])
_FORMAT_FIELD = re.compile(r"\{[\w.\[\]]+[!:}]")
_ATTRIBUTE = re.compile(r"\.(\w+)")
_CONDITION_OPCODES = _BRANCH_OPCODES | {opmap["PUSH_EXC_INFO"]}
_REWRITTEN_ASSERTION_NAME = "@pytest_ar"
_STORING_NAMES = MUTATING_METHODS | REMOVING_METHODS | {"setattr", "__setattr__"}


@dataclass(eq=False, slots=True)
class Function:
    """A code object. ``key`` is the ``code:`` key of its file, or "" if it is not the project's."""

    code: CodeType
    key: str = ""
    lines: int = 0
    summary: CodeSummary | None = None
    is_analyzed: bool = False

    batch: int = -1  # To which the counts refer.
    start_count: int = 0
    resume_count: int = 0
    hit_count: int = 0
    max_start_count: int = MAX_START_COUNT
    max_hit_count: int = 1
    capped_batch: int = -1  # The last in which ``max_hit_count`` was exceeded.
    idle_batch_count: int = 0  # Since it last used a shared cache.
    is_dormant: bool = False  # Its hits are not observed.
    inspected_count: int = 0
    period: int = -1  # To which the log positions refer.
    first_start: int = 0
    needs_frame: bool = False  # Each start is inspected, and noted in ``starts``.
    starts: dict[int, int] = field(default_factory=dict)  # Log positions, by frame address.

    guarded_sites: list[StoreSite] = field(default_factory=list)
    sites_by_line: dict[int, list[StoreSite]] = field(default_factory=dict)
    unguarded_sites: list[StoreSite] = field(default_factory=list)  # A caller may be their guard.
    unguarded_names: frozenset[str] = frozenset()
    tested_names: dict[int, frozenset[str]] = field(default_factory=dict)  # By offset.
    passes_tested_object: dict[int, bool] = field(default_factory=dict)  # By offset.
    may_be_factory: bool = False
    single_use_caches: list[Cache] = field(default_factory=list)  # Shared unless it runs again.
    generator_family: CacheFamily | None = None  # What its shared generators have run.
    is_generator: bool = False  # Or a coroutine.
    is_simple: bool = False  # At its start, only a caller in a library is of interest.
    has_inferred_sites: bool = False
    is_deferred: bool = False  # It evaluates annotations, a type alias or a type parameter.

    read_families: dict[CacheFamily, int] = field(default_factory=dict)  # With the reading lines.
    families: list[CacheFamily] = field(default_factory=list)  # Every call fills these.
    overflow: dict[CacheFamily, None] = field(default_factory=dict)  # A capped call may fill these.
    wrappers: list[Callable[[], object]] = field(default_factory=list)  # Those of ``lru_cache``.

    def get_summary(self) -> CodeSummary:
        """Return the result of scanning the bytecode."""
        if self.summary is None:
            self.summary = summarize_code(self.code)
        return self.summary

    def get_lines(self) -> int:
        """Return the bit mask of the function's lines."""
        if not self.lines:
            self.lines = 1 << self.code.co_firstlineno
            for line in {line for _, _, line in self.code.co_lines() if line}:
                self.lines |= 1 << line
        return self.lines

    def may_store(self) -> bool:
        """Return False if a scan of the bytecode would find no store."""
        opcodes, names = self.code.co_code[::2], self.code.co_names
        if not _STORE_OPCODES.isdisjoint(opcodes):
            return True
        if _REWRITTEN_ASSERTION_NAME in names:  # It appends and branches, and is long to scan.
            return not _STORING_NAMES.isdisjoint(name for name in names if name != "append")
        return not _STORING_NAMES.isdisjoint(names) or _may_query_and_store(opcodes)

    def may_skip(self, offset: int) -> bool:
        """Return False if a scan of the bytecode would find no condition before ``offset``."""
        opcodes = self.code.co_code[:offset:2]
        return not _CONDITION_OPCODES.isdisjoint(opcodes)


def _may_query_and_store(opcodes: bytes) -> bool:
    """Return True if there is a branch and, later, a call whose result is discarded."""
    call_index = opcodes.rfind(_DISCARDED_CALL)
    return call_index > 0 and not _BRANCH_OPCODES.isdisjoint(opcodes[:call_index])


class FunctionIndex:
    """The functions that have started, and the cache families that each reads by name."""

    def __init__(self, tool: LocalEventTool) -> None:
        self.functions: dict[int, Function] = {}  # By the address of the code object.
        self.project_globals: set[int] = set()  # The addresses of the modules' dictionaries.
        self.uses_defaultdict = False
        self._tool = tool
        self._project_functions: list[Function] = []
        self._library_code: dict[str, list[CodeType]] = {}  # By top-level package.
        self._implicit_names: set[str] = set()
        self._functions_by_name: dict[str, list[Function]] = {}
        self._function_counts: dict[str, int] = {}
        self._names_by_function_name: dict[str, set[str]] = {}
        # By scope and name. A scope is "" for the project, a package, a file or ANY_PACKAGE.
        self._families: dict[str, dict[str, CacheFamily]] = {"": {}, ANY_PACKAGE: {}}

    def get_function(self, code: CodeType) -> Function:
        """Return the function of ``code``, which is not the project's unless it was added so."""
        function = self.functions.get(get_address(code))
        if function is None:
            function = self.functions[get_address(code)] = Function(code)
        return function

    def add_project_function(self, function: Function) -> None:
        """Add ``function``, which has started and belongs to the project."""
        self._project_functions.append(function)
        self._functions_by_name.setdefault(function.code.co_name, []).append(function)
        self._link_families(function.code, self._families[""])
        self._link_families(function.code, self._families[ANY_PACKAGE])

    def add_library_code(self, code: CodeType, package: str) -> None:
        """Add ``code``, which has started and belongs to the top-level ``package``."""
        self._library_code.setdefault(package, []).append(code)
        for scope in (package, code.co_filename, ANY_PACKAGE):
            if families := self._families.get(scope):
                self._link_families(code, families)

    def add_module(self, code: CodeType) -> None:
        """Note the names that each function in the project module ``code`` uses."""
        pending = [code]
        for each in pending:
            pending += [inner for inner in each.co_consts if type(inner) is CodeType]
            if "defaultdict" in each.co_names and not self.uses_defaultdict:
                self.uses_defaultdict = True
                for function in self._project_functions:
                    function.is_simple = function.is_simple and not function.may_be_factory
            self._implicit_names.update(_list_implicit_names(each))
            if each.co_flags & CO_OPTIMIZED:
                self._function_counts[each.co_name] = self._function_counts.get(each.co_name, 0) + 1
                self._names_by_function_name.setdefault(each.co_name, set()).update(each.co_names)

    def find_tested_names(self, function: Function, offset: int) -> frozenset[str]:
        """Return the names on which it depends whether ``function`` reaches ``offset``.

        They include the names in the project functions that its conditions may call, if those are
        global, or methods of the object that the instruction at ``offset`` uses.
        """
        names = function.tested_names.get(offset)
        if names is None:
            may_skip = function.summary or function.may_skip(offset)
            names = function.get_summary().get_tested_names(offset) if may_skip else NO_NAMES
            if names and function.key:
                summary = function.get_summary()
                receiver = summary.receivers.get(offset)
                owners = {None, receiver and receiver[:2], receiver}
                callees = frozenset(
                    name
                    for name in names
                    if not owners.isdisjoint(summary.owner_paths.get(name, ()))
                )
                names |= self._list_callee_names(
                    callees | (names & {"__contains__"}), CONDITION_CALL_DEPTH
                )
            function.tested_names[offset] = names
        return names

    def list_tested_functions(self, function: Function, offset: int, period: int) -> list[Function]:
        """Return what the conditions before ``offset`` of ``function`` may call in ``period``."""
        names = self._functions_by_name.keys() & self.find_tested_names(function, offset)
        return [
            callee
            for name in names
            for callee in self._functions_by_name[name]
            if callee.period == period
        ]

    def _list_callee_names(self, function_names: frozenset[str], depth: int) -> frozenset[str]:
        names = frozenset[str]().union(
            *(self._names_by_function_name.get(name, ()) for name in function_names)
        )
        if depth == 1:
            return names
        # A name that many functions have would lead to most of the project.
        distinct_names = frozenset(name for name in names if self._function_counts.get(name) == 1)
        return names | self._list_callee_names(distinct_names, depth - 1)

    def list_implicit_families(self) -> list[CacheFamily]:
        """Return the families whose names C code may read, for a format string or a getter."""
        families = self._families[""]
        named = (families[name] for name in families.keys() & self._implicit_names)
        return [family for family in named if family.counts_every_load]

    def find_family(self, scope: str, name: str) -> CacheFamily | None:
        """Return the family that the functions in ``scope`` read as ``name``, if there is one."""
        return self._families[scope].get(name) if scope in self._families else None

    def list_project_families(self, code: CodeType) -> list[tuple[str, CacheFamily]]:
        """Return the families that the project's ``code`` may read, with their names."""
        families = self._families[""]
        if not families:
            return []
        return [(name, families[name]) for name in families.keys() & code.co_names]

    def get_family(
        self, scope: str, name: str, package: str = "", *, counts_every_load: bool = True
    ) -> CacheFamily:
        """Return the family that the functions in ``scope`` read by loading ``name``.

        If ``scope`` is a file, ``package`` is the top-level package that contains it. Unless
        ``counts_every_load`` is true, only a function that tests ``name`` can cause a fill.
        """
        families = self._families.setdefault(scope, {})
        family = families.get(name)
        if family is None or (counts_every_load and not family.counts_every_load):
            families.setdefault(name, CacheFamily()).counts_every_load = counts_every_load
            codes: list[CodeType] = []
            if scope in ("", ANY_PACKAGE):
                codes += [function.code for function in self._project_functions]
            for library, library_codes in list(self._library_code.items()):
                if scope in (library, ANY_PACKAGE):
                    codes += library_codes
                elif library == package:
                    codes += [code for code in library_codes if code.co_filename == scope]
            for code in codes:
                if name in code.co_names or name in _list_strings(code):
                    self._link_family(code, name, families[name])
        return families[name]

    def _link_families(self, code: CodeType, families: dict[str, CacheFamily]) -> None:
        if families:
            for name in families.keys() & (*code.co_names, *_list_strings(code)):
                self._link_family(code, name, families[name])

    def _link_family(self, code: CodeType, name: str, family: CacheFamily) -> None:
        function = self.get_function(code)
        if function.summary is None and _REWRITTEN_ASSERTION_NAME in code.co_names:
            if family.counts_every_load:  # It has no guard, and would be long to scan.
                function.read_families[family] = ALL_LINES
            return
        summary = function.get_summary()
        lines = summary.loaded_names.get(name)
        # The hits of a guard are observed, so it is known which cache they read.
        if any(site.name == name for site in function.guarded_sites):
            return
        is_tested = any(name in names for _, _, names in summary.conditions)
        if lines and (is_tested or family.counts_every_load):
            function.read_families[family] = lines | function.read_families.get(family, 0)
            self._tool.enable_events(code, EVENTS.PY_START)


def get_package_name(frame: FrameType) -> str:
    """Return the top-level package of the module that runs in ``frame``."""
    module_name = frame.f_globals.get("__name__")
    return module_name.partition(".")[0] if type(module_name) is str else "?"


def _list_implicit_names(code: CodeType) -> list[str]:
    """Return the attributes that the format strings and ``attrgetter`` calls in ``code`` name."""
    has_getter = "attrgetter" in code.co_names
    names = []
    for text in _list_strings(code):
        if has_getter:
            names += text.split(".")
        elif "{" in text and "." in text:
            for field_text in _FORMAT_FIELD.findall(text):
                names += _ATTRIBUTE.findall(field_text)
    return names


def _list_strings(code: CodeType) -> list[str]:
    return [constant for constant in code.co_consts if type(constant) is str]
