"""``shortlist import``. Every report is read first, so that an invalid one changes nothing."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import Project
from shortlist.coverage_io.formats.paths import MAP_HINT, PathResolver
from shortlist.coverage_io.formats.reading import read_reports
from shortlist.coverage_io.formats.report import NO_TEST, CaseResult, Report, merge_coverage
from shortlist.coverage_io.formats.timestamps import SECOND_NS, get_report_time
from shortlist.coverage_io.importing.buffered_store import BufferedStore
from shortlist.coverage_io.importing.converter import ReportConverter, describe_incomplete_tests
from shortlist.coverage_io.importing.freshness import FreshnessChecker
from shortlist.coverage_io.importing.matching import TestMatcher
from shortlist.coverage_io.language import list_report_supports
from shortlist.impact.baseline_comparison import BaselineComparison, merge_baselines
from shortlist.model import keys
from shortlist.model.errors import ShortlistError, StoreError
from shortlist.model.labels import Labels
from shortlist.runners.discovery import IMPORTED
from shortlist.selection.repository import RecordRepository
from shortlist.selection.results import RecordedRun
from shortlist.store import open_store
from shortlist.store.partition import list_labels
from shortlist.system.git import GitError, run_git
from shortlist.workspace.overlay import Overlay
from shortlist.workspace.revisions import load_revision
from shortlist.workspace.stability import CLOCK_LAG_NANOSECONDS, ChangeMonitor
from shortlist.workspace.tree import WorkingTree


@dataclass(frozen=True)
class ImportRequest:
    paths: Sequence[Path]
    test_id: str | None = None  # {stem} and {folder} are replaced for each report.
    revision: str | None = None
    suite: str | None = None
    prefix_maps: Sequence[tuple[str, str]] = ()
    replaces_records: bool = False  # The reports cover the whole suite.


@dataclass(frozen=True)
class ImportSummary:
    suite: str
    test_count: int
    failed_count: int
    file_count: int
    labels: list[Labels]
    diagnostics: list[str]


@dataclass
class _LoadedReports:
    by_labels: dict[Labels, Report] = field(default_factory=dict)
    times_ns: dict[Path, int] = field(default_factory=dict)  # By report file.
    mentioned_paths: set[str] = field(default_factory=set)
    diagnostics: list[str] = field(default_factory=list)


def import_reports(project: Project, request: ImportRequest, options: PlanOptions) -> ImportSummary:
    """Store the reports in ``request`` as records of ``project``, and return a summary."""
    tree, commit = _load_tree(project, request.revision)
    # No test runs here, so a file that was written a moment ago has not changed during a run.
    monitor = ChangeMonitor(tree, time.time_ns() + CLOCK_LAG_NANOSECONDS)
    loaded = _load_reports(request, tree, Labels(options.platform, options.product))
    freshness = FreshnessChecker(tree, commit, loaded.times_ns, loaded.mentioned_paths)
    reports, all_labels = loaded.by_labels, sorted(loaded.by_labels)
    has_own_labels = all_labels != [(options.platform, options.product)]
    test_ids: set[str] = set()
    failed_ids: set[str] = set()
    incomplete_reasons: list[str] = []
    with closing(open_store(project.resolve_store_location(options.store))) as store:
        stored_suites = {suite for suite, _, _ in list_labels(store)}
        suite = _choose_suite(request.suite, tree, reports.values(), stored_suites, has_own_labels)
        buffer = BufferedStore(store) if len(reports) > 1 else None
        while reports:
            labels, report = reports.popitem()
            label_options = replace(options, platform=labels.platform, product=labels.product)
            repository = RecordRepository(tree, suite, label_options, buffer or store, commit)
            comparison = _compare_baselines(repository, request.replaces_records)
            freshness.add_deleted_paths(_list_deleted_paths(comparison))
            baseline, baseline_time_ns = merge_baselines(comparison), _get_write_time(repository)
            converter = ReportConverter(report, baseline, baseline_time_ns, tree, freshness)
            test_ids.update(converter.test_ids)
            records = converter.build_records(loaded.mentioned_paths)
            results = RecordedRun(records, monitor, converter.superseded_ids)
            repository.save_records(comparison, results)
            failed_ids.update(row.name for row, _ in records if row.outcome == "failed")
            incomplete_reasons += converter.incomplete_reasons
        if buffer:
            buffer.flush_writes()
    tree.close()
    diagnostics = [
        *dict.fromkeys(loaded.diagnostics),
        *describe_incomplete_tests(incomplete_reasons),
    ]
    if has_own_labels and IMPORTED not in (suite, project.suites.get(suite, {}).get("kind")):
        diagnostics.append(
            "the documents have labels, so give the same --platform and --product to select and run"
        )
    return ImportSummary(
        suite, len(test_ids), len(failed_ids), len(loaded.mentioned_paths), all_labels, diagnostics
    )


def _load_tree(project: Project, revision: str | None) -> tuple[WorkingTree, str | None]:
    """Return the checkout, or the tree at ``revision`` with its commit id."""
    checkout = WorkingTree(project)
    if revision is None:
        return checkout, None
    try:
        arguments = ("rev-parse", "--verify", "--end-of-options", revision + "^{commit}")
        commit = run_git(project.root, *arguments).decode().strip()
    except GitError as error:
        raise ShortlistError(
            f"--at: git knows no revision {revision!r} in {project.root}: "
            "check its spelling, or fetch it"
        ) from error
    content = load_revision(project.root, commit)
    return Overlay(checkout, content.files, content.links), commit


def _compare_baselines(repository: RecordRepository, discards_records: bool) -> BaselineComparison:
    if discards_records:
        repository.discard_baselines()
    baselines = repository.load_baselines()
    if baselines.store_error:
        raise StoreError(baselines.store_error)
    return baselines.compare_with(repository.tree, repository.options)


def _get_write_time(repository: RecordRepository) -> int:
    """Return the time of the newest baseline in ``repository`` in ns, or 0 if it has none."""
    times = (entry.time for entry in repository.load_baselines().entries)
    return int(max(times, default=0) * SECOND_NS)


def _list_deleted_paths(comparison: BaselineComparison) -> list[str]:
    return [
        keys.split_key(key)[1]
        for key, digest in comparison.impact.changed_digests.items()
        if digest == keys.ABSENT and key.startswith((keys.CODE, keys.FILE))
    ]


def _load_reports(request: ImportRequest, tree: WorkingTree, defaults: Labels) -> _LoadedReports:
    """Return the reports in ``request``, merged by their labels or else by ``defaults``."""
    loaded, resolver = _LoadedReports(), PathResolver(tree, request.prefix_maps)
    unresolved_paths: set[str] = set()
    for path in request.paths:
        resolver.unresolved_paths = set()
        for file, report in _read_attributed_reports(path, resolver, request.test_id):
            time_ns = get_report_time(report, file)
            loaded.times_ns[file] = min(time_ns, loaded.times_ns.get(file, time_ns))
            report.coverage_times_ns = dict.fromkeys(report.coverage, time_ns)
            report.cases = [case._replace(time_ns=time_ns) for case in report.cases]
            loaded.diagnostics += report.diagnostics
            loaded.mentioned_paths.update(
                name for name, source in report.sources.items() if source.executable_lines
            )
            labels = Labels(
                report.labels.platform or defaults.platform,
                report.labels.product or defaults.product,
            )
            if labels in loaded.by_labels:
                loaded.by_labels[labels].merge_from(report)
            else:
                loaded.by_labels[labels] = report
        unresolved_paths |= resolver.unresolved_paths
    if unresolved_paths:
        loaded.diagnostics.append(
            f"left out {len(unresolved_paths)} of the files named, such as "
            f"{min(unresolved_paths)}: if they are the project's, {MAP_HINT}"
        )
    return loaded


def _read_attributed_reports(
    path: Path, resolver: PathResolver, id_template: str | None
) -> Iterator[tuple[Path, Report]]:
    """Yield the reports at ``path``, with every line attributed to a test or to shared work."""
    has_content = False
    for file, report in read_reports(path, resolver):
        if id_template is not None:
            directory = path if path.is_dir() else file.parent
            test_id = id_template.replace("{stem}", file.name.lstrip(".").partition(".")[0])
            _attribute_to_test(report, test_id.replace("{folder}", directory.absolute().name))
        elif report.coverage.keys() == {NO_TEST}:
            if any(report.coverage[NO_TEST].values()):
                raise ShortlistError(f"{file} names no test: give its test's id with --test ID")
            report.coverage.clear()  # As from lcov --initial, which only lists executable lines.
        else:
            for support in list_report_supports():
                support.normalize_report(report, resolver.tree)
        has_content |= bool(report.sources) or report.kind == "results"
        yield file, report
    if not has_content and resolver.unresolved_paths:
        raise ShortlistError(
            f"{path} names no file of the project, only such as "
            f"{min(resolver.unresolved_paths)}: {MAP_HINT}"
        )
    if not has_content:
        raise ShortlistError(
            f"{path} has no result and no line of the project: "
            "if it is an index page, import the directory of pages"
        )


def _attribute_to_test(report: Report, test_id: str) -> None:
    """Assign everything in ``report`` to the one test ``test_id``."""
    if report.coverage:
        coverage = merge_coverage(report.coverage.values())
        report.coverage.clear()
        report.coverage[test_id] = coverage
    if report.incomplete_reasons:
        report.incomplete_reasons = {test_id: min(report.incomplete_reasons.values())}
    if report.seconds:
        report.seconds = {test_id: sum(report.seconds.values())}
    report.cases = [case._replace(name=test_id, class_name="") for case in report.cases]
    if report.group_failures:
        report.cases.append(CaseResult(test_id, "", "failed"))
        report.group_failures.clear()
    report.missed_spans.clear()


def _choose_suite(
    requested: str | None,
    tree: WorkingTree,
    reports: Collection[Report],
    stored_suites: set[str],
    has_own_labels: bool,
) -> str:
    """Return ``requested``, or the only configured suite, or the one that the test ids fit."""
    supports = [support for support in list_report_supports() if support.suite_kind]
    suites = list(tree.project.suites) or [IMPORTED, *(each.suite_kind for each in supports)]
    if requested is not None and requested not in suites:
        raise ShortlistError(
            f"there is no suite named {requested!r}; the suites are {', '.join(suites)}"
        )
    if requested is not None or len(suites) == 1:
        return requested or suites[0]
    if tree.project.suites:
        raise ShortlistError(
            f"the project has several suites: choose among {', '.join(suites)} with --suite"
        )
    test_ids = {test_id for report in reports for test_id in report.coverage} - {NO_TEST}
    if not test_ids:
        if len(existing_suites := stored_suites.intersection(suites)) == 1:
            return existing_suites.pop()
        matcher = TestMatcher((), tree)
        for report in reports:
            test_ids.update(map(matcher.build_test_id, report.cases))
            group_names = (failure.names[0].split(".") for failure in report.group_failures)
            test_ids.update(filter(None, map(matcher.resolve_name, group_names)))
    if test_ids and not has_own_labels:
        for support in supports:
            if all(support.is_own_test(test_id, tree) for test_id in test_ids):
                return support.suite_kind
    return IMPORTED
