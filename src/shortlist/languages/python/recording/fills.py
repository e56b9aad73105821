"""Observe cache fills, so that a test which reads a cached value depends on its computation."""

import sys
from collections.abc import Callable, Collection
from types import CodeType, FrameType
from typing import Any

from shortlist.languages.python.recording.fill_graph import (
    CacheFamily,
    ExternalDependencies,
    credit_readers,
)
from shortlist.languages.python.recording.fill_log import Entry, FillLog
from shortlist.languages.python.recording.functions import (
    CO_OPTIMIZED,
    Function,
    FunctionIndex,
    get_package_name,
)
from shortlist.languages.python.recording.guard_finder import GuardFinder
from shortlist.languages.python.recording.guards import GuardTracker
from shortlist.languages.python.recording.lifetimes import SharedObjects
from shortlist.languages.python.recording.local_events import DISABLE, EVENTS, LocalEventTool
from shortlist.languages.python.recording.lru_caches import (
    LRU_WRAPPER_TYPE,
    UPDATE_WRAPPER_CODE,
    list_existing_wrappers,
)
from shortlist.languages.python.recording.observer import Dependencies
from shortlist.languages.python.recording.operands import (
    UNKNOWN,
    get_address,
)
from shortlist.languages.python.recording.path_classifier import (
    GENERATED,
    RUNNER,
    PathClassifier,
)

# A function's caller is inspected at this many starts, and then at the first start of each batch.
INSPECTED_START_COUNT = 8
INSPECTED_RESUME_COUNT = 1  # Per batch.


class FillObserver:
    """Receives the events of functions, and logs them. ``fail`` receives internal errors."""

    def __init__(
        self,
        classifier: PathClassifier,
        tool: LocalEventTool,
        shared_objects: SharedObjects,
        fail: Callable[[str], None],
    ) -> None:
        self._classifier = classifier
        self._tool = tool
        self._fail = fail
        self._index = FunctionIndex(tool)
        self._functions = self._index.functions
        self.log = FillLog(self._index)
        self._entries = self.log.entries
        self._project_globals = self._index.project_globals
        self.guards = GuardTracker(self.log, self._index, tool, shared_objects)
        self._shared_objects = shared_objects
        self.finder = GuardFinder(
            classifier, tool, self._index, self.log, self.guards, shared_objects
        )
        self._callbacks: dict[int, Callable[..., Any]] = {
            EVENTS.PY_START: self._handle_start,
            EVENTS.PY_RESUME: self._handle_resume,
            EVENTS.LINE: self._handle_line,
            EVENTS.PY_RETURN: self._handle_return,
            EVENTS.PY_YIELD: self._handle_return,
            EVENTS.PY_UNWIND: self._handle_unwind,
        }
        for wrapper in list_existing_wrappers():  # Before ``gc.freeze`` hides them.
            self.finder.add_lru_wrapper(wrapper)

    def start_observing(self) -> None:
        """Register the callbacks."""
        for event, callback in self._callbacks.items():
            self._tool.register_callback(event, callback)
        self._tool.enable_events(UPDATE_WRAPPER_CODE, EVENTS.PY_RETURN)

    def stop_observing(self) -> None:
        """Remove the callbacks."""
        for event in self._callbacks:
            self._tool.remove_callback(event)

    def add_code(self, code: CodeType, key: str, frame: FrameType) -> None:
        """Handle the first start of ``code``, in ``frame``. Only the project's has a ``key``."""
        try:
            if not code.co_flags & CO_OPTIMIZED:
                if key and code.co_name == "<module>":
                    self._index.add_module(code)
                    self._index.project_globals.add(get_address(frame.f_globals))
            elif key:
                self.finder.add_project_function(code, key, frame)
            elif self._classifier.classify_filename(code.co_filename) != GENERATED:
                self._index.add_library_code(code, get_package_name(frame))
                if (function := self._functions.get(get_address(code))) and function.read_families:
                    self._entries.append(function)
        except Exception as error:
            self._report_error(error)

    def add_launch(self, dependencies: Dependencies) -> None:
        """Log the start of a program, whose inputs will be among ``dependencies``."""
        frame: FrameType | None = sys._getframe()
        while frame and self._classifier.classify_filename(frame.f_code.co_filename) == RUNNER:
            frame = frame.f_back
        self.add_entry(ExternalDependencies(dependencies, includes_python_lines=False), frame)

    def add_entry(self, entry: Entry, frame: FrameType | None) -> None:
        """Log ``entry``. Any library code in and above ``frame`` may cache the result."""
        if frame is not None:
            try:
                self.finder.analyze_library_frames(frame)
            except Exception as error:
                self._report_error(error)
        self._entries.append(entry)

    def add_top_level_line(self, code: CodeType, line: int) -> None:
        """Log the caches that ``line`` of the module or class body ``code`` reads by name."""
        for name, family in self._index.list_project_families(code):
            if self._index.get_function(code).get_summary().loaded_names.get(name, 0) >> line & 1:
                self._entries.append(family)

    def list_unobserved_families(self) -> list[CacheFamily]:
        """Return the families that any test may have read without running Python code."""
        return [self.guards.unobserved_family, *self._index.list_implicit_families()]

    def end_batch(
        self, lines: Dependencies, list_sinks: Callable[[], Collection[Dependencies]]
    ) -> None:
        """End the batch in which ``lines`` ran. ``list_sinks`` returns what it counts for."""
        try:
            self._entries += self.guards.lru_poller.poll_hits()
            if lines or self.log.has_new_entries():
                self.log.end_batch(lines, list_sinks())
            self.guards.restart_events()
        except Exception as error:  # The caller may be an import in the code under test.
            self._report_error(error)

    def end_period(self, children: Collection[ExternalDependencies] = ()) -> None:
        """End the period, during which the child processes ``children`` were alive."""
        self.guards.close_open_calls()
        self.log.end_period(children)
        self.guards.remove_dead_caches()
        self._shared_objects.release_unused_objects()
        self.finder.clear_starts()

    def credit_readers(self) -> None:
        """Add the dependencies of the fills to those of their readers."""
        credit_readers(self.log.build_history())

    def _handle_start(self, code: CodeType, offset: int) -> object:
        function = self._functions[get_address(code)]
        try:
            if function.batch != self.log.batch:
                self.log.begin_counting(function)
                function.start_count = 1
                if function.is_simple and not function.needs_frame:
                    caller = sys._getframe(1).f_back
                    if caller and get_address(caller.f_globals) not in self._project_globals:
                        self.finder.analyze_library_frames(caller)
                else:
                    self.finder.inspect_start(function, sys._getframe(1))
            else:
                function.start_count += 1
                if function.start_count > function.max_start_count:
                    return self._cap_starts(function)
                if function.needs_frame or function.inspected_count < INSPECTED_START_COUNT:
                    function.inspected_count += 1
                    self.finder.inspect_start(function, sys._getframe(1))
        except Exception as error:
            self._report_error(error)
        self._entries.append(function)
        return None

    def _handle_resume(self, code: CodeType, offset: int) -> object:
        function = self._functions[get_address(code)]
        if function.batch != self.log.batch:
            self.log.begin_counting(function)
        function.resume_count += 1
        if function.resume_count > function.max_start_count:
            self.log.capped.append(function)
            return self.guards.disable_event(function, EVENTS.PY_RESUME)
        if function.resume_count <= INSPECTED_RESUME_COUNT or function.generator_family:
            try:
                self.finder.inspect_generator(function, sys._getframe(1))
            except Exception as error:
                self._report_error(error)
        self._entries.append(function)
        return None

    def _cap_starts(self, function: Function) -> object:
        log = self.log
        log.capped.append(function)
        if function.overflow and function.start_count == function.max_start_count + 1:
            fill = log.create_shared_fill(list(function.overflow))
            log.add_batch_window(fill, function.first_start)
        return self.guards.disable_event(function, EVENTS.PY_START)

    def _handle_line(self, code: CodeType, line: int) -> object:
        function = self._functions[get_address(code)]
        sites = function.sites_by_line.get(line)
        if sites is None:
            return DISABLE
        guards, is_observed = self.guards, False
        try:
            frame = sys._getframe(1)
            for site in sites:
                if guards.count_event(function, frame, site):
                    is_observed = True
                    if site.miss_line == line:
                        guards.handle_miss(function, frame, site)
                    if site.line == line:
                        guards.handle_store(function, frame, site)
        except Exception as error:
            self._report_error(error)
            return None
        return None if is_observed else guards.disable_event(function, EVENTS.LINE)

    def _handle_return(self, code: CodeType, offset: int, result: object) -> object:
        try:
            if code is UPDATE_WRAPPER_CODE:
                if type(result) is LRU_WRAPPER_TYPE:
                    self.finder.add_lru_wrapper(result)
                return None
            return self._handle_exit(code, sys._getframe(1), result)
        except Exception as error:
            self._report_error(error)
            return None

    def _handle_unwind(self, code: CodeType, offset: int, exception: object) -> None:
        try:
            self._handle_exit(code, sys._getframe(1), UNKNOWN)
        except Exception as error:
            self._report_error(error)

    def _handle_exit(self, code: CodeType, frame: FrameType, result: object) -> object:
        function = self._functions[get_address(code)]
        if function.batch != self.log.batch:
            self.log.begin_counting(function)
        # Python fires no line event for the line on which a lambda starts.
        for site in function.sites_by_line.get(code.co_firstlineno, ()):
            if self.guards.count_event(function, frame, site):
                self.guards.handle_store(function, frame, site)
        if not function.key and not function.hit_count and frame.f_back:
            self.finder.analyze_library_frames(frame.f_back)
        return self.guards.handle_exit(function, frame, result)

    def _report_error(self, error: Exception) -> None:
        # The frames near the recursion limit repeat those that were observed.
        if not isinstance(error, RecursionError):
            self._fail(f"observing caches failed: {error!r}")
