"""Credit what a process runs and reads to the test, fixture or import that it belongs to."""

import linecache
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import override

from shortlist.languages.python.recording.audit_hooks import AuditHookListener
from shortlist.languages.python.recording.child_log import ChildLog
from shortlist.languages.python.recording.environment import EnvironmentListener
from shortlist.languages.python.recording.environment_walks import EnvironmentWalkTracker
from shortlist.languages.python.recording.fill_graph import ExternalDependencies
from shortlist.languages.python.recording.fills import FillObserver
from shortlist.languages.python.recording.lifetimes import SharedObjects
from shortlist.languages.python.recording.local_events import LocalEventTool
from shortlist.languages.python.recording.lookups import LookupObserver
from shortlist.languages.python.recording.monitor import TOOL_ID_LOST_MESSAGE, LineMonitor
from shortlist.languages.python.recording.observer import INSTALLED, Dependencies, Observer
from shortlist.languages.python.recording.path_classifier import (
    LIBRARY,
    RUNNER,
    SOURCE,
    STANDARD,
    PathClassifier,
)
from shortlist.languages.python.recording.path_history import PathHistory
from shortlist.languages.python.recording.producers import ProducerTracker
from shortlist.languages.python.recording.subprocesses import SubprocessTracker
from shortlist.model import keys
from shortlist.model.lines import Lines
from shortlist.model.record import Outcome, Record, Row
from shortlist.runners.program_tracer import ProgramTracer
from shortlist.system.unpatched_os import PathState
from shortlist.workspace.path_events import PathEvent

_IMPORTERS_BY_CATEGORY = {LIBRARY: "library", RUNNER: "pytest"}


@dataclass(eq=False, slots=True)
class RecordingContext:
    """A test, or work that tests share, as it is being recorded."""

    label: str
    owns_imports: bool = True  # False during collection, where imports are followed by name.
    dependencies: Dependencies = field(default_factory=dict)
    shared_contexts: list[RecordingContext] = field(
        default_factory=list
    )  # The shared work that it depends on.
    incomplete_reason: str = ""
    seconds: float = 0.0  # For shared work: the time that it took.


@dataclass(slots=True)
class _Module:
    importer: str  # What imported it by name, if not an import statement of the project.
    lines: Lines = 0
    statements: dict[int, Dependencies] = field(
        default_factory=dict
    )  # What each line called or read.


@dataclass(slots=True)
class _TopLevelFrame:
    frame: FrameType
    code: CodeType
    module: _Module
    line: int = 0


class Recorder(Observer):
    """Records this process. Once it is started, each context is entered and exited in turn."""

    def __init__(self, root: str) -> None:
        self.classifier = PathClassifier(root)
        self.session = RecordingContext("the test session", owns_imports=False)
        self.is_recording = False
        self.has_finished_tests = False
        self._contexts = [self.session]
        self._top_level_frames: list[_TopLevelFrame] = []
        self._modules: dict[str, _Module] = {}
        self._read_sites: dict[tuple[str, str], Lines] = {}  # By source path and key.
        self._written_subjects: set[str] = set()
        self._has_forked = False
        self._interned_lines: dict[Lines, Lines] = {}
        self._child_contexts: dict[str, RecordingContext] = {}
        self._period_children: dict[str, ExternalDependencies] = {}
        self._path_history = PathHistory()
        self._line_monitor = LineMonitor(self.classifier, self)
        self._tool = LocalEventTool(self._handle_tool_id_loss)
        self._lookups = LookupObserver(self.classifier, self._tool, self.record_lookup)
        self.shared_objects = SharedObjects()
        self._fills = FillObserver(
            self.classifier, self._tool, self.shared_objects, self.mark_incomplete
        )
        self._lookups.repeat_listener = self._fills.log.entries.append
        self._producers = ProducerTracker(self._fills.log)
        self._walks = EnvironmentWalkTracker(self._fills.log)
        self._audit_listener = AuditHookListener(self.classifier, self)
        self._environment_listener = EnvironmentListener(self.classifier, self)

    @property
    def current_context(self) -> RecordingContext:
        return self._contexts[-1]

    @property
    def module_paths(self) -> Collection[str]:
        return self._modules

    @property
    def path_events(self) -> list[PathEvent]:
        """The evidence for ``ChangeMonitor``, complete once recording has stopped."""
        return self._path_history.list_events()

    @property
    def program_tracer(self) -> ProgramTracer:
        return self._subprocesses.program_tracer

    def start_recording(self) -> str | None:
        """Start recording, or return the reason why that is impossible."""
        self._subprocesses = SubprocessTracker(self.classifier, self._path_history)
        if error_message := self._line_monitor.start_monitoring():
            self._subprocesses.close()
            return error_message
        if not self._tool.start_tool():
            self._handle_tool_id_loss()
        self._fills.start_observing()
        self._environment_listener.start_listening()
        self._audit_listener.observe_site_directories()
        self._audit_listener.start_listening()
        self._audit_listener.intercept_linecache(linecache)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._handle_fork, after_in_child=self._switch_to_child_log)
        self.is_recording = True
        return None

    def stop_recording(self) -> None:
        """Stop recording. ``credit_cache_readers`` then completes the contexts."""
        if not self.is_recording:
            return
        self.is_recording = False
        self._flush_events()
        self._fills.end_period()
        self._line_monitor.stop_monitoring()
        self._tool.stop_tool()
        if self._line_monitor.has_lost_tool_id:
            self._handle_tool_id_loss()
        self._audit_listener.stop_listening()
        self._environment_listener.stop_listening()
        self._subprocesses.finalize_dependencies()
        self._path_history.end_test()
        self.classifier.input_change_times = self._path_history.map_inputs_to_change_time()

    def credit_cache_readers(self) -> None:
        """Add what each cache fill used to its readers. Call it once ``programs`` is finalized."""
        self._walks.credit_walkers()
        self._fills.credit_readers()

    def enter_context(self, context: RecordingContext) -> None:
        """Credit what follows to ``context``."""
        self._flush_events()
        if len(self._contexts) == 1:
            self._written_subjects.clear()
            self._path_history.end_test()
            self._fills.end_period()
        if context.owns_imports and not self.shared_objects.has_snapshot:
            self.shared_objects.take_snapshot()
        self._contexts.append(context)
        self._producers.enter_context()

    def exit_context(self) -> None:
        """Return to the enclosing context."""
        self._flush_events()
        context = self._contexts[-1]
        self._subprocesses.share_running_programs(context)
        guards, log = self._fills.guards, self._fills.log
        log.add_read([context.dependencies], self._fills.list_unobserved_families())
        for child in self._subprocesses.poll_children():
            self._period_children[child.log_path] = ExternalDependencies(child.dependencies, True)
            if child.log_path not in self._child_contexts:
                child_context = RecordingContext("a child process", dependencies=child.dependencies)
                self._child_contexts[child.log_path] = child_context
                if self._has_forked:  # A fork inherits the caches, and its hits are not observed.
                    log.add_read([child.dependencies], [guards.universal_family])
            context.shared_contexts.append(self._child_contexts[child.log_path])
        self._producers.exit_context()
        self._contexts.pop()
        if len(self._contexts) == 1:
            self._fills.end_period(list(self._period_children.values()))
            self._period_children.clear()

    @contextmanager
    def discard_inputs(self) -> Iterator[None]:
        """Discard the block's inputs, except the libraries it loads: tests find them loaded."""
        dependencies = self.session.dependencies
        earlier_keys = set(dependencies)
        yield
        for key in dependencies.keys() - earlier_keys:
            if not key.startswith((INSTALLED, keys.CODE, keys.TAG)):
                del dependencies[key]

    def build_import_records(self, failed_paths: Collection[str]) -> list[Record]:
        """Return the records of what imports did, and of the lines that read each input.

        The modules at ``failed_paths`` failed to import. No test depends on these records: impact
        analysis follows them by name.
        """
        records = []
        for path, module in self._modules.items():
            code_key = keys.CODE + path
            outcome: Outcome = "failed" if path in failed_paths else "passed"
            row = Row(path, "module", outcome, path=path, importer=module.importer)
            records.append(Record(row, {code_key: module.lines}))
            for index, (line, dependencies) in enumerate(module.statements.items()):
                code_keys = (key for key in dependencies if key.startswith(keys.CODE))
                called_paths = tuple(key.removeprefix(keys.CODE) for key in code_keys)
                dependencies[code_key] = dependencies.get(code_key, 0) | 1 << line
                row = Row(f"{path} {index}", "import", path=path, called_paths=called_paths)
                records.append(Record(row, dependencies))
        for (path, key), lines in self._read_sites.items():
            row = Row(f"{path} {key}", "site", path=path)
            records.append(Record(row, {keys.CODE + path: lines, key: 0}))
        return records

    @override
    def add_code(self, code: CodeType, key: str, frame: FrameType) -> None:
        self._lookups.instrument_code(code)
        self._fills.add_code(code, key, frame)

    @override
    def enter_top_level(self, path: str, frame: FrameType) -> None:
        self._flush_events()
        if frame.f_code.co_name == "<module>":
            if path not in self._modules:
                self._modules[path] = _Module(self._find_importer(frame))
            context = self._contexts[-1]
            tag = keys.LOADED if context.owns_imports else keys.IMPORTED
            context.dependencies[tag + path] = 0
            if context.owns_imports:
                self._fills.finder.add_module_load(frame, tag + path)
        self._top_level_frames.append(_TopLevelFrame(frame, frame.f_code, self._modules[path]))

    @override
    def record_top_level_line(self, frame: FrameType, line: int) -> None:
        self._flush_events()
        for top_level in reversed(self._top_level_frames):
            if top_level.frame is frame:
                top_level.line = line
                top_level.module.lines |= 1 << line
                self._fills.add_top_level_line(top_level.code, line)
                return

    @override
    def exit_top_level(self, frame: FrameType) -> None:
        self._flush_events()
        if self.shared_objects.has_snapshot and frame.f_code.co_name == "<module>":
            self.shared_objects.add_scoped_value(None, frame.f_globals)
        self._top_level_frames = [
            each for each in self._top_level_frames if each.frame is not frame
        ]

    @override
    def record_read(self, key: str, frame: FrameType | None) -> None:
        if self._written_subjects and key.partition(":")[2] in self._written_subjects:
            return
        if self.has_finished_tests and self._is_plugin_report(key, frame):
            return
        self._add_dependencies({key: 0})
        self._fills.add_entry(key, frame)
        while frame:
            category = self.classifier.classify_filename(frame.f_code.co_filename)
            if category == RUNNER:
                return
            if category == SOURCE:
                self._add_read_site(key, frame)
                return
            if category == LIBRARY and frame.f_code.co_name == "<module>":
                self.record_shared_read(key)  # Later tests find the library loaded.
                return
            frame = frame.f_back

    @override
    def record_lookup(self, lookup_keys: frozenset[str], frame: FrameType) -> None:
        # Only installed code is searched for caches of lookups. The standard library has none.
        is_library = self.classifier.classify_filename(frame.f_code.co_filename) == LIBRARY
        self._fills.add_entry(lookup_keys, frame if is_library else None)

    @override
    def record_environment_walk(self, frame: FrameType) -> None:
        self._fills.add_entry(self._walks.add_walk(frame, self._list_sinks()), frame)

    @override
    def record_environment_transfer(self, environment: object) -> None:
        self._walks.add_transfer(environment)

    @override
    def record_shared_read(self, key: str) -> None:
        self.session.dependencies[key] = 0

    @override
    def record_write(self, subject: str) -> None:
        self._written_subjects.add(subject)
        self._contexts[-1].dependencies.pop(keys.STAT + subject, None)

    @override
    def record_path_state(self, kind: str, path: str, state: PathState) -> None:
        self._path_history.add_state(kind, path, state)
        self._producers.add_use(kind, path, state[0])

    @override
    def record_path_change(self, path: str) -> None:
        self._path_history.add_change(path)
        self._producers.add_change(path)

    @override
    def record_metadata_change(self, path: str) -> None:
        if self.classifier.is_in_project(path):
            self._path_history.add_metadata_change(path)

    @override
    def record_launch(self, command: list[str], directory: str) -> None:
        subprocesses, context = self._subprocesses, self._contexts[-1]
        self._fills.add_launch(self._list_sinks()[-1])
        if self._top_level_frames or not subprocesses.trace_program(command, directory, context):
            for dependencies in self._list_sinks():
                subprocesses.add_launch(command, directory, dependencies)

    @override
    def mark_incomplete(self, reason: str) -> None:
        self._contexts[-1].incomplete_reason = reason

    def _flush_events(self) -> None:
        if self._audit_listener.databases.pending_attach:
            self._audit_listener.databases.flush_pending_attach()
        if lines := self._line_monitor.collect_lines():
            self._add_dependencies(lines)
        self._walks.end_batch()
        self._fills.end_batch(lines, self._list_sinks)
        self._lookups.restart_sites()

    def _handle_tool_id_loss(self) -> None:
        self.session.incomplete_reason = TOOL_ID_LOST_MESSAGE

    def _handle_fork(self) -> None:
        self._has_forked = self._has_forked or self.is_recording

    def _add_dependencies(self, used: Dependencies) -> None:
        intern_lines = self._interned_lines.setdefault
        for dependencies in self._list_sinks():
            for key, lines in used.items():
                lines |= dependencies.get(key, 0)
                dependencies[key] = intern_lines(lines, lines)

    def _list_sinks(self) -> list[Dependencies]:
        """Return the dependencies to which an event counts now."""
        context = self._contexts[-1]
        if not self._top_level_frames:
            return [context.dependencies]
        top_level = self._top_level_frames[-1]
        statement = top_level.module.statements.setdefault(top_level.line, {})
        return [statement, context.dependencies] if context.owns_imports else [statement]

    def _is_plugin_report(self, key: str, frame: FrameType | None) -> bool:
        """Return True if only installed code reads the path of ``key``, outside any fixture.

        Once the tests are over, that can't affect them. A snapshot plugin does it for its summary.
        """
        if len(self._contexts) > 1 or not key.startswith((keys.FILE, keys.STAT, keys.DIR)):
            return False
        while frame and self.classifier.classify_filename(frame.f_code.co_filename) != SOURCE:
            if self.classifier.classify_filename(frame.f_code.co_filename) == RUNNER:
                return True
            frame = frame.f_back
        return False

    def _add_read_site(self, key: str, frame: FrameType) -> None:
        if frame.f_code.co_name != "<module>" and (path := self.classifier.find_source_path(frame)):
            line = frame.f_lineno or 0
            self._read_sites[path, key] = self._read_sites.get((path, key), 0) | 1 << line

    def _find_importer(self, module_frame: FrameType) -> str:
        """Return the ``Row.importer`` of the module that runs in ``module_frame``."""
        is_by_name = False
        frame = module_frame.f_back
        while frame:
            code = frame.f_code
            category = self.classifier.classify_filename(code.co_filename)
            if category != STANDARD and code.co_name != "exec_module":
                is_by_name = is_by_name or "__import__" in code.co_names
                return _IMPORTERS_BY_CATEGORY.get(category, "name" if is_by_name else "")
            is_by_name = is_by_name or code.co_name in ("import_module", "_run_code")
            frame = frame.f_back
        return "name"

    def _switch_to_child_log(self) -> None:
        """Report to a log from now on, because this process is a fork of the recorded one."""
        if self.is_recording:
            self.is_recording = False
            log = ChildLog(self._subprocesses.log_directory, [])
            os.register_at_fork(after_in_child=log.reopen_after_fork)
            self._audit_listener.observer = self._environment_listener.observer = log
            self._fills.stop_observing()
            self._tool.protect_id()
            self._lookups.listener, log.lookups = log.record_lookup, self._lookups
            self._lookups.repeat_listener = len
            self._lookups.restart_sites()
            self._line_monitor.stream_lines(log, log.write_entry)
