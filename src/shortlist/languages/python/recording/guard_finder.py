"""Find the functions that fill a cache, by their bytecode and by the frames that call them."""

from collections import defaultdict
from collections.abc import Callable
from opcode import opmap
from types import CodeType, FrameType

from shortlist.languages.python.recording.cache_sites import (
    FALLBACK_METHODS,
    MAX_HIT_COUNT,
    MAX_SHARED_STORE_COUNT,
    PendingStore,
)
from shortlist.languages.python.recording.code_summary import (
    ATTRIBUTE,
    ITEM,
    VARIABLE_PREFIX,
    StoreSite,
    find_loaded_name,
    get_tested_name,
)
from shortlist.languages.python.recording.fill_graph import (
    CacheFamily,
)
from shortlist.languages.python.recording.fill_log import FillLog
from shortlist.languages.python.recording.functions import (
    ALL_LINES,
    ANY_PACKAGE,
    CO_OPTIMIZED,
    CO_SUSPENDABLE,
    Function,
    FunctionIndex,
)
from shortlist.languages.python.recording.guards import GuardTracker
from shortlist.languages.python.recording.lifetimes import SharedObjects
from shortlist.languages.python.recording.local_events import EVENTS, LocalEventTool
from shortlist.languages.python.recording.lru_caches import (
    UPDATE_WRAPPER_CODE,
    create_wrapper_reference,
    list_called_code,
)
from shortlist.languages.python.recording.operands import (
    GLOBAL,
    LOCAL,
    UNKNOWN,
    evaluate_operand,
    get_address,
    is_path,
)
from shortlist.languages.python.recording.path_classifier import (
    RUNNER,
    STANDARD,
    PathClassifier,
)

MAX_GUARD_DISTANCE = 3  # In frames, from a store to the function whose condition can skip it.
MAX_FACTORY_ARGUMENT_COUNT = 3  # They are bound, or have defaults.

_BINARY_OP = opmap["BINARY_OP"]
_SUBSCRIPT_INSTRUCTION = bytes([_BINARY_OP, 26])
_SUBSCRIPT_METHODS = frozenset(
    ("__getitem__", "__class_getitem__", "__missing__", "__hash__", "__eq__", "__index__")
)
# The attributes through which Python evaluates a deferred expression once, and keeps the result.
_DEFERRED_ANNOTATIONS = ("__annotations__",)
_DEFERRED_TYPE_EXPRESSIONS = ("__value__", "__bound__", "__constraints__", "__default__")


class GuardFinder:
    """Analyzes functions as they start, and hands their stores to ``guards``."""

    def __init__(
        self,
        classifier: PathClassifier,
        tool: LocalEventTool,
        index: FunctionIndex,
        log: FillLog,
        guards: GuardTracker,
        shared_objects: SharedObjects,
    ) -> None:
        self._classifier = classifier
        self._tool = tool
        self._index = index
        self._functions = index.functions
        self._project_globals = index.project_globals
        self._log = log
        self._entries = log.entries
        self._guards = guards
        self._shared_objects = shared_objects
        self._framed_functions: list[Function] = []
        self._subscript_sites: dict[tuple[Function, int], StoreSite] = {}

    def clear_starts(self) -> None:
        """Discard the log positions of the calls, because their period has ended."""
        while self._framed_functions:
            self._framed_functions.pop().starts.clear()

    def add_project_function(self, code: CodeType, key: str, frame: FrameType) -> None:
        """Analyze ``code``, from the file of ``key``, which first starts in ``frame``."""
        if (known := self._functions.get(get_address(code))) and known.key:
            return
        function = self._index.get_function(code)
        function.key = key
        self._analyze_function(function)
        self._index.add_project_function(function)
        is_suspendable = function.is_generator = bool(code.co_flags & CO_SUSPENDABLE)
        self._tool.enable_events(
            code, EVENTS.PY_START | (EVENTS.PY_RESUME if is_suspendable else 0)
        )
        function.is_simple = not (
            function.unguarded_sites
            or is_suspendable
            or (function.may_be_factory and self._index.uses_defaultdict)
        )
        self._log.begin_counting(function)
        function.start_count = 1
        self.inspect_start(function, frame)
        is_in_test = self._shared_objects.has_snapshot
        if function.unguarded_sites and is_in_test and not self._is_runner_call(frame):
            self._guards.add_single_use_stores(function, frame)
        self._entries.append(function)

    def add_module_load(self, frame: FrameType, key: str) -> None:
        """Log ``key`` for the module that starts in ``frame``.

        If the use of a lazily imported name has loaded it, later uses of that name depend on it.
        """
        importer = frame.f_back
        while importer and importer.f_code.co_filename.startswith("<frozen importlib"):
            importer = importer.f_back
        if importer and (name := find_loaded_name(importer)):
            function = self._index.get_function(frame.f_code)
            function.families = [self._index.get_family("", name)]
            self._guards.watch_exit(function)
            self._log.begin_counting(function)
            self._note_start(function, frame)
        self._entries.append(key)

    def inspect_start(self, function: Function, frame: FrameType) -> None:
        """Find the guards on the stack that make the call in ``frame`` part of a fill."""
        caller = frame.f_back
        if caller is not None and function.key:
            if get_address(caller.f_globals) not in self._project_globals:
                self.analyze_library_frames(caller)
            if function.unguarded_sites:
                self._find_calling_guard(function, frame)
            if function.may_be_factory and self._index.uses_defaultdict:
                offset = caller.f_lasti
                if caller.f_code.co_code[offset : offset + 2] == _SUBSCRIPT_INSTRUCTION:
                    self._add_factory_call(function, frame, caller)
        if function.is_generator:
            self.inspect_generator(function, frame)
        if function.needs_frame:
            self._note_start(function, frame)

    def inspect_generator(self, function: Function, frame: FrameType) -> None:
        """Treat a step of a shared generator as a fill, since its variables keep the result."""
        generator = frame.f_generator
        if not self._shared_objects.has_snapshot or not self._shared_objects.is_shared(generator):
            return
        family = function.generator_family = function.generator_family or CacheFamily()
        function.read_families[family] = ALL_LINES
        function.overflow[family] = None
        function.max_start_count = MAX_SHARED_STORE_COUNT
        self._guards.watch_exit(function)
        self._guards.begin_fill()
        self._note_start(function, frame)
        self._guards.add_store(function, frame, PendingStore(None, None, [family]))

    def _note_start(self, function: Function, frame: FrameType) -> None:
        if not function.starts:
            self._framed_functions.append(function)
        if function.families or function.code.co_name in FALLBACK_METHODS:
            self._guards.begin_fill(MAX_SHARED_STORE_COUNT if function.families else MAX_HIT_COUNT)
        # An expression that an import evaluates is part of the state of its module. Its own entry
        # comes next.
        is_import_state = function.is_deferred and not self._shared_objects.has_snapshot
        function.starts[get_address(frame)] = len(self._entries) + (1 if is_import_state else 0)
        if function.families and not (function.is_deferred and self._is_runner_call(frame)):
            families = [*function.families, self._guards.universal_family]
            self._guards.add_store(function, frame, PendingStore(None, None, families))

    def _analyze_function(self, function: Function) -> None:
        """Find the stores of ``function``, and enable the events that they need."""
        function.is_analyzed = True
        code = function.code
        function.may_be_factory = (
            code.co_argcount <= MAX_FACTORY_ARGUMENT_COUNT
            and code.co_name not in _SUBSCRIPT_METHODS
        )
        if function.key and code.co_varnames[:1] == (".format",):
            self._add_deferred_expression(function, _DEFERRED_TYPE_EXPRESSIONS)
        elif function.key and code.co_name == "__annotate__":
            self._add_deferred_expression(function, _DEFERRED_ANNOTATIONS)
        elif function.may_store():
            self._classify_stores(function)
        for wrapper in function.wrappers:
            self._poll_lru_wrapper(function, wrapper)
        if function.guarded_sites:
            self._guards.watch_exit(function)
            self._tool.enable_events(code, EVENTS.LINE)

    def _classify_stores(self, function: Function) -> None:
        code = function.code
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for site in function.get_summary().stores:
            path = site.alias or site.target
            is_own_attribute = path[:2] == (LOCAL, *parameters[:1])
            site.is_guarded = (
                site.is_guarded
                or code.co_name in FALLBACK_METHODS
                # Later calls then reach other code, so the dispatch is the guard.
                or (site.name in ("__class__", code.co_name) and site.kind != ITEM)
                or site.name in self._index.find_tested_names(function, site.offset)
            )
            if site.name == "__dict__" and site.kind == ATTRIBUTE and not site.key:
                self._guards.may_share_dictionaries = True
            function.has_inferred_sites = function.has_inferred_sites or bool(site.tested_path)
            if site.is_guarded:
                function.guarded_sites.append(site)
                for line in {site.line, site.miss_line or site.line}:
                    function.sites_by_line.setdefault(line, []).append(site)
            is_bound_at_start = path[0] == GLOBAL or path[1] in parameters + code.co_freevars
            is_construction = is_own_attribute and code.co_name in ("__init__", "__post_init__")
            is_fallible = not site.is_guarded or site.stores_parameter
            if is_fallible and is_bound_at_start and not is_construction:
                function.unguarded_sites.append(site)
        names = (site.name for site in function.unguarded_sites)
        function.unguarded_names = frozenset(name for name in names if name[0] != VARIABLE_PREFIX)

    def _add_deferred_expression(self, function: Function, names: tuple[str, ...]) -> None:
        function.is_deferred = True
        function.families = [self._index.get_family(ANY_PACKAGE, name) for name in names]
        self._guards.watch_exit(function)

    def _is_runner_call(self, frame: FrameType) -> bool:
        """Return True if pytest made the call in ``frame``, as it does to read a signature."""
        caller = frame.f_back
        while caller is not None:
            category = self._classifier.classify_filename(caller.f_code.co_filename)
            if category != STANDARD:
                return category == RUNNER
            caller = caller.f_back
        return False

    def add_lru_wrapper(self, wrapper: object) -> None:
        """Treat each call that the ``lru_cache`` object ``wrapper`` makes as a fill."""
        for code in list_called_code(wrapper):
            function = self._index.get_function(code)
            if function.is_analyzed:
                self._poll_lru_wrapper(function, create_wrapper_reference(wrapper))
            else:
                function.wrappers.append(create_wrapper_reference(wrapper))

    def _poll_lru_wrapper(self, function: Function, wrapper: Callable[[], object]) -> None:
        if not function.families:
            function.families = [CacheFamily()]
            function.overflow[function.families[0]] = None
            function.max_start_count = MAX_SHARED_STORE_COUNT
            self._guards.watch_exit(function)
        self._guards.lru_poller.add_wrapper(wrapper, function.families[0])

    def analyze_library_frames(self, first_frame: FrameType) -> None:
        """Find the guards from ``first_frame`` up to the project's code."""
        frame: FrameType | None = first_frame
        callees = []
        while frame is not None:
            code = frame.f_code
            function = self._functions.get(get_address(code))
            if function is None or not function.is_analyzed:
                if not self._is_library_function(code):
                    break
                function = self._index.get_function(code)
                self._analyze_running_function(function, frame)
            if function.key:
                break
            if function.unguarded_sites:
                callees.append((function, frame))
            frame = frame.f_back
        for callee in callees:
            self._find_calling_guard(*callee)

    def _is_library_function(self, code: CodeType) -> bool:
        return (
            bool(code.co_flags & CO_OPTIMIZED)
            and code is not UPDATE_WRAPPER_CODE
            and not code.co_filename.startswith("<frozen importlib")
            and self._classifier.classify_filename(code.co_filename) != RUNNER
        )

    def _analyze_running_function(self, function: Function, frame: FrameType) -> None:
        """Analyze the library function in ``frame``, whose events so far were not enabled."""
        self._analyze_function(function)
        self._log.begin_counting(function)
        if function.guarded_sites or function.families:
            self._note_start(function, frame)
        for site in function.guarded_sites:
            if site.offset < frame.f_lasti or site.line == frame.f_lineno:
                self._guards.handle_store(function, frame, site)

    def _find_calling_guard(self, function: Function, frame: FrameType) -> None:
        """Find the nearest caller that tests what the call of ``function`` in ``frame`` stores."""
        guard_frame: FrameType | None = frame
        for distance in range(MAX_GUARD_DISTANCE):
            guard_frame = guard_frame.f_back if guard_frame else None
            guard = guard_frame and self._functions.get(get_address(guard_frame.f_code))
            if not guard_frame or not guard or not guard.is_analyzed:
                return
            offset = guard_frame.f_lasti
            tested_names = guard.tested_names.get(offset)
            if tested_names is None:
                tested_names = self._index.find_tested_names(guard, offset)
            if tested_names:
                is_passed = not distance and _passes_tested_object(guard, offset)
                if is_passed or not tested_names.isdisjoint(function.unguarded_names):
                    sites = [
                        site
                        for site in function.unguarded_sites
                        if (site.name in tested_names and site.name in function.unguarded_names)
                        or (is_passed and _targets_parameter(function, site))
                    ]
                    if sites:
                        self._add_guarded_call(function, frame, sites, guard, guard_frame)
                        return

    def _add_guarded_call(
        self,
        function: Function,
        frame: FrameType,
        sites: list[StoreSite],
        guard: Function,
        guard_frame: FrameType,
    ) -> None:
        for site in sites:
            store = self._guards.create_store(function, frame, site, (guard, guard_frame))
            if store is None:
                continue
            store.required_line = (function.key, site.line) if function.key else None
            guard.read_families[store.families[0]] = ALL_LINES
            self._guards.add_store(guard, guard_frame, store)
            self._guards.watch_exit(guard)
            guard.needs_frame = guard.needs_frame or store.target is None or store.target.is_shared
            if not guard.key:
                self._entries.append(guard)
            is_shared = store.target is None or store.target.is_shared
            if is_shared and self._shared_objects.has_snapshot:
                function.needs_frame = True
                function.max_start_count = MAX_SHARED_STORE_COUNT
                function.overflow |= dict.fromkeys(store.families)

    def _add_factory_call(self, function: Function, frame: FrameType, caller: FrameType) -> None:
        """Handle a call by a subscript in C code, as ``defaultdict`` makes for a missing key."""
        reader = self._index.get_function(caller.f_code)
        site = self._subscript_sites.get((reader, caller.f_lasti))
        if site is None:
            path = reader.get_summary().subscripts.get(caller.f_lasti, (GLOBAL, "?"))
            site = StoreSite(ITEM, path, get_tested_name(path), caller.f_lasti, caller.f_lineno)
            site.is_guarded = True
            self._subscript_sites[reader, caller.f_lasti] = site
        container = evaluate_operand(caller, site.target)
        if container is UNKNOWN:
            is_factory = function.code.co_argcount == (function.code.co_name == "__init__")
        else:
            is_factory = issubclass(type(container), defaultdict)
        store = (
            self._guards.create_store(reader, caller, site, (reader, caller))
            if is_factory
            else None
        )
        if store is None:
            return
        store.families.append(self._guards.unobserved_family)
        if store.target is None or store.target.is_shared:
            function.overflow[self._guards.unobserved_family] = None
        self._guards.watch_exit(function)
        self._guards.begin_fill()
        self._note_start(function, frame)
        self._guards.add_store(function, frame, store)


def _passes_tested_object(guard: Function, offset: int) -> bool:
    """Return True if the call at ``offset`` gets an argument that a condition before it tests."""
    result = guard.passes_tested_object.get(offset)
    if result is None:
        summary = guard.get_summary()
        tested_names = summary.get_tested_names(offset)
        result = guard.passes_tested_object[offset] = any(
            argument and is_path(argument) and get_tested_name(argument) in tested_names
            for argument in summary.call_arguments.get(offset, ())
        )
    return result


def _targets_parameter(function: Function, site: StoreSite) -> bool:
    """Return True if ``site`` stores in an argument of ``function`` other than ``self``."""
    code = function.code
    path = site.alias or site.target
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return path[0] == LOCAL and path[1] in parameters and path[1] not in ("self", "cls")
