"""Tell the recorder which test, fixture or file pytest is working on."""

import time
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pytest

from shortlist.languages.python.recording.observer import Dependencies
from shortlist.languages.python.recording.record_builder import RecordBuilder
from shortlist.languages.python.recording.recorder import Recorder, RecordingContext
from shortlist.languages.python.runners.collection import CollectionFilter
from shortlist.languages.python.runners.error_boundary import ErrorBoundary
from shortlist.languages.python.runners.implicit_dependencies import (
    get_collection_dependencies,
    get_session_dependencies,
)
from shortlist.model import keys
from shortlist.model.record import COLLECTION_LABEL_PREFIX, Record, Row
from shortlist.planning.shared_setup import MIN_SETUP_SECONDS
from shortlist.runners.depends import list_declared_keys
from shortlist.workspace.path_events import PathEvent
from shortlist.workspace.stability import ChangeMonitor

# Distinguishes the scopes of a fixture that is set up once per module, class or parameter.
FIXTURE_INSTANCE_TAG = keys.TAG + "instance:"


@dataclass
class ProcessRecords:
    """What one process recorded. The rows of the tests have no outcome or duration yet."""

    tests: dict[str, Record] = field(default_factory=dict)
    file_dependencies: dict[str, Dependencies] = field(
        default_factory=dict
    )  # Of collection, by path.
    shared_records: list[Record] = field(default_factory=list)
    session_dependencies: Dependencies = field(default_factory=dict)
    path_events: list[PathEvent] = field(default_factory=list)
    # By test id, the part of pytest's durations that shared fixtures took.
    fixture_seconds: dict[str, float] = field(default_factory=dict)


class TestObserver:
    """A plugin for each process that records. A shared fixture has a scope above "function"."""

    __test__ = False

    def __init__(
        self, recorder: Recorder, collection_filter: CollectionFilter, boundary: ErrorBoundary
    ) -> None:
        self._recorder = recorder
        self._collection_filter = collection_filter
        self._boundary = boundary
        self._tests: dict[str, tuple[RecordingContext, Row]] = {}
        self._file_contexts: dict[str, RecordingContext] = {}
        self._shared_fixtures: dict[str, dict[object, RecordingContext]] = defaultdict(
            dict
        )  # Active ones.
        self._teardowns: dict[object, Generator[None]] = {}
        self._current_item: pytest.Item | None = None
        self._fixture_seconds: dict[str, float] = defaultdict(float)
        self._total_fixture_seconds = 0.0
        self._read_clock = time.perf_counter  # Libraries that freeze time patch only modules.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if isinstance(collector, pytest.Session | pytest.Directory):
            return (yield)
        path = self._collection_filter.get_key_path(collector.path)
        return (yield from self._record_context(self._get_file_context(path)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        if item.nodeid not in self._tests:
            with self._boundary:
                self._tests[item.nodeid] = self._describe_test(item)
        if self._boundary.error_message:
            return (yield)
        self._current_item = item
        try:
            return (yield from self._record_context(self._tests[item.nodeid][0]))
        finally:
            self._current_item = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: Any, request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        context = RecordingContext(f"the {fixturedef.scope} fixture {fixturedef.argname}")
        instance_name = f"{request.node.nodeid} {getattr(request, 'param_index', 0)}"
        try:
            value = yield from self._record_fixture(context, instance_name)
            with self._boundary:
                self._recorder.shared_objects.add_scoped_value(fixturedef, value)
            return value
        finally:
            with self._boundary:
                # Later tests do not name the fixtures that this one requested as it ran.
                declared_names = getattr(self._current_item, "fixturenames", ())
                self._add_fixtures(context, set(request.fixturenames).difference(declared_names))
                self._shared_fixtures[fixturedef.argname][fixturedef] = context
                # The last finalizer to be added runs first.
                fixturedef.addfinalizer(
                    partial(self._begin_teardown, fixturedef, context, instance_name)
                )

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if fixturedef.scope != "function":
            self._shared_fixtures[fixturedef.argname].pop(fixturedef, None)
            self._recorder.shared_objects.remove_scope(fixturedef)
            if teardown := self._teardowns.pop(fixturedef, None):
                teardown.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if item.nodeid not in self._tests:
            return
        with self._boundary:
            # Only the request knows of getfixturevalue() calls. Without it, the test may have used
            # any active fixture.
            request = getattr(item, "_request", None)
            requested_names = getattr(request, "fixturenames", self._shared_fixtures)
            fixture_names = {*requested_names, *getattr(item, "fixturenames", ())}
            self._add_fixtures(self._tests[item.nodeid][0], fixture_names)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        try:
            return (yield)
        finally:
            self._recorder.has_finished_tests = True

    def finalize_records(self, monitor: ChangeMonitor, config: pytest.Config) -> ProcessRecords:
        """Stop the recorder, and return the records of this process."""
        recorder, session = self._recorder, self._recorder.session
        recorder.stop_recording()
        program_records = recorder.program_tracer.finalize_records(monitor.tree)
        recorder.credit_cache_readers()
        session.dependencies.update(
            get_session_dependencies(config, recorder.classifier, recorder.module_paths)
        )
        builder = RecordBuilder(monitor, recorder.classifier)
        records = ProcessRecords(
            session_dependencies=builder.build_dependencies(
                RecordingContext("", shared_contexts=[session])
            ),
            path_events=recorder.path_events,
            file_dependencies=self._build_file_dependencies(builder),
            tests=self._build_test_records(builder, monitor.tree.project.depends),
            fixture_seconds=dict(self._fixture_seconds),
        )
        failed_modules: set[str] = set()
        if self._collection_filter.result.failed_files:
            loaded_paths = self._collection_filter.list_loaded_paths()
            failed_modules = set(recorder.module_paths) - loaded_paths
        records.shared_records = [
            *builder.normalize_records(recorder.build_import_records(failed_modules)),
            *builder.scope_records.values(),
            *program_records,
        ]
        return records

    def _build_file_dependencies(self, builder: RecordBuilder) -> dict[str, Dependencies]:
        dependencies_by_path = {}
        for path, context in self._file_contexts.items():
            if path in self._collection_filter.result.skipped_files:
                continue
            # The imports belong to the collection record, and not to the scope that tests share.
            import_keys = [key for key in context.dependencies if key.startswith(keys.IMPORTED)]
            imports = {key: context.dependencies.pop(key) for key in import_keys}
            is_module = path in self._recorder.module_paths
            context.dependencies.update(get_collection_dependencies(path, is_module))
            collection_context = RecordingContext(
                "", dependencies=imports, shared_contexts=[context]
            )
            dependencies_by_path[path] = builder.build_dependencies(collection_context)
        return dependencies_by_path

    def _build_test_records(
        self, builder: RecordBuilder, declared_inputs: dict[str, list[str]]
    ) -> dict[str, Record]:
        records = {}
        for test_id, (context, row) in self._tests.items():
            declared_keys = list_declared_keys(test_id, declared_inputs)
            context.dependencies.update(dict.fromkeys(declared_keys, 0))
            for source in (context, self._recorder.session, *context.shared_contexts):
                if source.incomplete_reason:
                    row = row._replace(incomplete_reason=source.incomplete_reason)
                    break
            records[test_id] = Record(row, builder.build_dependencies(context))
        return records

    def _record_context(self, context: RecordingContext) -> Generator[None, Any, Any]:
        """Attribute to ``context`` whatever runs while this generator is suspended."""
        if self._boundary.error_message or not self._recorder.is_recording:
            return (yield)
        with self._boundary:
            self._recorder.enter_context(context)
        try:
            return (yield)
        finally:
            with self._boundary:
                if self._recorder.is_recording:  # False in a forked child.
                    self._recorder.exit_context()

    def _record_fixture(
        self, context: RecordingContext, instance_name: str
    ) -> Generator[None, Any, Any]:
        """Extend ``_record_context`` by moving the elapsed time from the test to ``context``."""
        start_time, earlier_fixture_seconds = self._read_clock(), self._total_fixture_seconds
        try:
            return (yield from self._record_context(context))
        finally:
            nested_seconds = self._total_fixture_seconds - earlier_fixture_seconds
            seconds = max(self._read_clock() - start_time - nested_seconds, 0.0)
            self._total_fixture_seconds += seconds
            context.seconds = round(context.seconds + seconds, 4)
            if self._current_item:
                self._fixture_seconds[self._current_item.nodeid] += seconds
            if context.seconds >= MIN_SETUP_SECONDS:
                # Scopes are named by content. Equal ones would merge, and count their time once.
                instance_id = keys.hash_bytes(instance_name.encode(errors="replace"))
                context.dependencies[FIXTURE_INSTANCE_TAG + instance_id] = 0

    def _begin_teardown(
        self, fixturedef: Any, context: RecordingContext, instance_name: str
    ) -> None:
        """Attribute the remaining finalizers of ``fixturedef`` to it, instead of the last test."""
        self._teardowns[fixturedef] = self._record_fixture(context, instance_name)
        next(self._teardowns[fixturedef])

    def _get_file_context(self, path: str) -> RecordingContext:
        if path not in self._file_contexts:
            self._file_contexts[path] = RecordingContext(
                COLLECTION_LABEL_PREFIX + path,
                owns_imports=False,
                shared_contexts=[self._recorder.session],
            )
        return self._file_contexts[path]

    def _describe_test(self, item: pytest.Item) -> tuple[RecordingContext, Row]:
        path = self._collection_filter.get_key_path(item.path)
        context = RecordingContext(item.nodeid, shared_contexts=[self._get_file_context(path)])
        function, name = getattr(item, "function", None), getattr(item, "originalname", "")
        if isinstance(item.parent, pytest.Class) and name not in vars(item.parent.obj):
            # The test is inherited, so its id does not say where it is defined.
            context.dependencies[keys.IDENTIFIER + name] = 0
        if isinstance(item, pytest.DoctestItem):
            context.dependencies[keys.DOCTEST] = 0
        return context, Row(
            item.nodeid,
            path=path,
            is_nondeterministic=bool(getattr(function, "is_hypothesis_test", False)),
            always_runs="always" in item.keywords and item.get_closest_marker("always") is not None,
        )

    def _add_fixtures(self, context: RecordingContext, fixture_names: set[str]) -> None:
        """Make ``context`` depend on the fixtures ``fixture_names``."""
        for name in fixture_names:
            context.dependencies[keys.FIXTURE + name] = 0
            if name in self._shared_fixtures:
                context.shared_contexts += self._shared_fixtures[name].values()
