"""Collect only the test files that need it, and keep only the tests in the plan."""

import json
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from shortlist.config.plan_options import has_test_limit
from shortlist.languages.python.recording.path_classifier import PathClassifier
from shortlist.languages.python.recording.record_builder import iter_loaded_files
from shortlist.languages.python.runners.error_boundary import ErrorBoundary
from shortlist.model.errors import ShortlistError
from shortlist.model.plan import Plan, Reason, SelectedTest
from shortlist.model.rule import Rule
from shortlist.planning.plan_builder import SelectionResult, TestListing
from shortlist.runners.lifecycle import PlanBuilder


@dataclass(frozen=True)
class CollectionRequest:
    """What a process needs in order to collect and plan. xdist workers receive a copy."""

    plan_builder: PlanBuilder
    search_name: str
    unverified_modules: dict[str, Reason]  # By path, the modules whose import may now fail.
    may_skip_files: bool

    @property
    def selection(self) -> SelectionResult:
        return self.plan_builder.selection_result


@dataclass
class CollectionResult:
    """What one process collected. Paths are spelled as in keys."""

    plan: Plan | None = None
    test_files: list[str] = field(default_factory=list)  # All that pytest found.
    directories: list[str] = field(default_factory=list)
    skipped_files: set[str] = field(default_factory=set)
    failed_files: set[str] = field(default_factory=set)
    partial_files: set[str] = field(default_factory=set)  # Only some of their tests are known.
    collected_tests: dict[str, str] = field(default_factory=dict)  # The file of each, by id.
    matching_tests: set[str] = field(default_factory=set)  # Those that -k, -m and plugins kept.
    unmeasured_tests: set[str] = field(default_factory=set)  # Those that pytest-cov leaves out.
    test_filter: str = ""  # The values of -k, -m and --deselect.
    matching_file: str = ""  # If any of those is given: a file with a test that matches.


class CollectionFilter:
    """A plugin for each process that collects tests. Without a ``request``, it changes nothing."""

    def __init__(
        self, config: pytest.Config, classifier: PathClassifier, boundary: ErrorBoundary
    ) -> None:
        self.request: CollectionRequest | None = None
        self.result = CollectionResult()
        self._config = config
        self._classifier = classifier
        self._boundary = boundary
        self._required_files: set[str] = set()
        self._unverified_modules: dict[str, Reason] = {}
        # By path. With --doctest-modules, a file has two collectors.
        self._skipped_collectors: dict[str, list[pytest.File]] = {}
        self._key_paths: dict[Path, str] = {}
        self._paths_by_node_id: dict[str, Path] = {}
        self._is_filtering_late_items = False

    def get_key_path(self, path: Path) -> str:
        """Return ``path`` as keys spell it."""
        if path not in self._key_paths:
            self._key_paths[path] = self._classifier.get_subject(
                self._classifier.make_absolute(str(path))
            )
        return self._key_paths[path]

    def list_loaded_paths(self) -> set[str]:
        """Return the paths of the modules that this process has imported."""
        classifier = self._classifier
        return {
            classifier.get_subject(classifier.make_absolute(name)) for name in iter_loaded_files()
        }

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        directory = self._config.invocation_params.dir
        self.result.test_filter = json.dumps(self._get_filter_values())
        self.result.partial_files = {
            self.get_key_path(directory / target.partition("::")[0])
            for target in self._config.args
            if "::" in target
        }
        if self.request:
            selection = self.request.selection
            self._unverified_modules = self.request.unverified_modules
            self._required_files = {
                selection.tests[test_id].path
                for test_id in selection.selected_tests
                if test_id in selection.tests
            }

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        result = self.result
        self._paths_by_node_id[collector.nodeid] = collector.path
        if isinstance(collector, pytest.Directory):
            result.directories.append(self.get_key_path(collector.path))
        elif isinstance(collector, pytest.File):
            path = self.get_key_path(collector.path)
            result.test_files.append(path)
            if self._can_skip_file(path):
                result.skipped_files.add(path)
                self._skipped_collectors.setdefault(path, []).append(collector)
                return pytest.CollectReport(collector.nodeid, "passed", None, [])
            may_be_target = self._config.getoption("pyargs") and result.partial_files
            if may_be_target or self._config.getoption("lf", False):
                result.partial_files.add(path)
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            # The id of a file outside pytest's root directory is not relative to that directory.
            default_path = self._config.rootpath / report.nodeid.partition("::")[0]
            path = self._paths_by_node_id.get(report.nodeid, default_path)
            self.result.failed_files.add(self.get_key_path(path))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        if self._is_filtering_late_items:
            return (yield)
        items += self._collect_required_files(session)
        collected_items = list(items)
        yield
        if any(self._get_filter_values()):
            self._find_matching_test(session, collected_items, items)
        usage_error = None
        with self._boundary:
            try:
                self._plan_items(collected_items, items)
            except ShortlistError as error:
                usage_error = error
        if self._boundary.error_message and self._skipped_collectors:
            items += self._filter_late_items(session, list(self._collect_required_files(session)))
        if usage_error:
            raise pytest.UsageError(f"shortlist: {usage_error}")
        return None

    def _get_filter_values(self) -> list[object]:
        option = self._config.option
        return [option.keyword, option.markexpr, option.deselect]

    def _can_skip_file(self, path: str) -> bool:
        if not (self.request and self.request.may_skip_files):
            return False
        if path in self._required_files or path in self.result.partial_files:
            return False
        record = self.request.selection.collection_records.get(path)
        # Another filter may match tests that the record's own filter kept from being recorded.
        return record is not None and record.test_filter in ("", self.result.test_filter)

    def _collect_next_skipped_file(self, session: pytest.Session) -> list[pytest.Item]:
        path = next(iter(self._skipped_collectors))
        collectors = self._skipped_collectors.pop(path)
        self._required_files.add(path)
        self.result.skipped_files.discard(path)
        return [item for collector in collectors for item in session.genitems(collector)]

    def _collect_required_files(self, session: pytest.Session) -> Iterator[pytest.Item]:
        """Yield the items of skipped files: after an error, or while an import in one may fail."""
        while self._skipped_collectors and (
            self._boundary.error_message
            or self._find_unimported_modules()
            or self._has_known_file_failed()
        ):
            yield from self._collect_next_skipped_file(session)

    def _filter_late_items(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> list[pytest.Item]:
        """Return those of ``items`` that pytest's filters and the other plugins keep."""
        matching_items = list(items)
        self._is_filtering_late_items = True
        try:
            self._config.hook.pytest_collection_modifyitems(
                session=session, config=self._config, items=matching_items
            )
        finally:
            self._is_filtering_late_items = False
        return matching_items

    def _find_matching_test(
        self, session: pytest.Session, collected_items: list[pytest.Item], items: list[pytest.Item]
    ) -> None:
        """Set ``result.matching_file``, extending both lists from skipped files if necessary.

        A filter that matches no test must give exit status 5, and one that matches only unaffected
        tests status 0. The search record caches the answer.
        """
        result, request = self.result, self.request
        if request and not items:
            search = request.selection.collection_records.get(request.search_name)
            is_same_filter = search is not None and search.test_filter == result.test_filter
            if search and is_same_filter and search.path in result.skipped_files:
                result.matching_file = search.path
                return
        while self._skipped_collectors and not items:
            late_items = self._collect_next_skipped_file(session)
            collected_items += late_items
            items += self._filter_late_items(session, late_items)
        if items:
            result.matching_file = self.get_key_path(items[0].path)

    def _find_unimported_modules(self) -> dict[str, Reason]:
        if self._unverified_modules:
            loaded_paths = self.list_loaded_paths()
            self._unverified_modules = {
                path: reason
                for path, reason in self._unverified_modules.items()
                if path not in loaded_paths
            }
        return self._unverified_modules

    def _has_known_file_failed(self) -> bool:
        failed_files = self.result.failed_files
        if not (failed_files and self.request):
            return False
        return any(row.path in failed_files for row in self.request.selection.tests.values())

    def _plan_items(self, collected_items: list[pytest.Item], items: list[pytest.Item]) -> None:
        """Build ``result.plan`` for ``items``, and reduce ``items`` to the planned tests."""
        result = self.result
        test_files = self._list_tests(collected_items, items)
        if not self.request:
            return
        selection = self._drop_foreign_records(self.request.selection, items)
        selection = self._select_for_failed_imports(selection)
        selection = _preserve_plugin_order(selection, collected_items, test_files)
        unlisted_tests = [
            test_id for test_id, row in selection.tests.items() if row.path in result.skipped_files
        ]
        plan = self.request.plan_builder.build_plan(
            TestListing(test_files, unlisted_tests), selection
        )
        self._apply_plan(plan, items)

    def _list_tests(
        self, collected_items: list[pytest.Item], items: list[pytest.Item]
    ) -> dict[str, str]:
        """Add the tests to ``result``, and return the file of each of ``items`` by test id."""
        result = self.result
        for item in (*collected_items, *items):
            path = self.get_key_path(item.path)
            first_path = result.collected_tests.setdefault(item.nodeid, path)
            if first_path != path:  # Ids are not unique outside pytest's root directory.
                result.partial_files |= {first_path, path}
        test_files = {item.nodeid: result.collected_tests[item.nodeid] for item in items}
        result.matching_tests = set(test_files)
        if self.request and not self.request.may_skip_files:
            result.unmeasured_tests = {item.nodeid for item in items if _is_unmeasured(item)}
        return test_files

    def _drop_foreign_records(
        self, selection: SelectionResult, items: list[pytest.Item]
    ) -> SelectionResult:
        """Return ``selection`` without the records of ``items`` that belong to another file."""
        known_tests = selection.tests
        foreign_ids = {
            item.nodeid
            for item in items
            if item.nodeid in known_tests
            and known_tests[item.nodeid].path != self.get_key_path(item.path)
        }
        if not foreign_ids:
            return selection
        own_tests = {name: row for name, row in known_tests.items() if name not in foreign_ids}
        return replace(selection, tests=own_tests)

    def _select_for_failed_imports(self, selection: SelectionResult) -> SelectionResult:
        """Return ``selection`` with every test selected, if a changed module fails to import.

        Tests that import it as they run would fail too, and only its first importer is recorded.
        """
        if not self.result.failed_files:
            return selection
        for path, cause in self._find_unimported_modules().items():
            reasons = (Reason(Rule.IMPORT, "it fails to import", path, cause=cause),)
            all_tests = {
                test_id: SelectedTest(test_id, reasons, row.seconds, row.path)
                for test_id, row in selection.tests.items()
            }
            return replace(selection, selected_tests=all_tests | selection.selected_tests)
        return selection

    def _apply_plan(self, plan: Plan, items: list[pytest.Item]) -> None:
        indexes = {test.id: index for index, test in enumerate(plan.tests)}
        deselected_items = [item for item in items if item.nodeid not in indexes]
        planned_items = (item for item in items if item.nodeid in indexes)
        items[:] = sorted(planned_items, key=lambda item: indexes[item.nodeid])
        self.result.plan = plan
        if deselected_items:
            self._config.hook.pytest_deselected(items=deselected_items)


def _preserve_plugin_order(
    selection: SelectionResult, collected_items: list[pytest.Item], test_files: dict[str, str]
) -> SelectionResult:
    """Return ``selection`` with the order "suite" if a plugin has reordered ``collected_items``."""
    options = selection.options
    if options.order != "auto" or has_test_limit(options):
        return selection
    original_order = dict.fromkeys(
        item.nodeid for item in collected_items if item.nodeid in test_files
    )
    if list(original_order) == list(test_files):
        return selection
    return replace(selection, options=replace(options, order="suite"))


def _is_unmeasured(item: pytest.Item) -> bool:
    has_marker = item.get_closest_marker("no_cover") is not None
    return has_marker or "no_cover" in getattr(item, "fixturenames", ())
