"""Read one suite's baselines from a store, and write what a run recorded."""

import time
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
lazy from copy import deepcopy

from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import STATE_DIRECTORY
from shortlist.impact.baseline_comparison import BaselineComparison, make_empty_comparison
from shortlist.model.baseline import Baseline
from shortlist.model.errors import ShortlistError, StoreError
from shortlist.model.history import History, RunSummary
from shortlist.model.plan import Plan
from shortlist.selection import store_location
from shortlist.selection.baselines import StoredBaselines
from shortlist.selection.selector import Selection
from shortlist.store import codec, open_store
from shortlist.store.partition import UNCOMMITTED_FIELD, StorePartition, find_merged_ids
from shortlist.store.protocol import Store
from shortlist.system.diagnostics import logger
from shortlist.system.git import get_head_commit
from shortlist.system.uri import is_uri
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.planning.learned import update_weights
lazy from shortlist.selection.baseline_export import (
    BaselineExport,
    ParentBaseline,
    export_baseline,
    format_text_cache_name,
)
lazy from shortlist.selection.private_files import FileClassifier
lazy from shortlist.selection.redaction import Redactor
lazy from shortlist.selection.results import (
    RecordedRun,
    add_prerequisite_dependencies,
    add_unrun_placeholders,
    build_next_baseline,
    summarize_run,
    update_order_dependencies,
)
lazy from shortlist.store.maintenance import prune_if_grown


class RecordRepository:
    """The records of one suite, under the labels in ``options``."""

    def __init__(
        self,
        tree: WorkingTree,
        suite: str,
        options: PlanOptions,
        store: Store | None = None,
        commit: str | None = None,
    ) -> None:
        """Use the open ``store`` if given. ``commit`` is that of ``tree``, if it is not HEAD."""
        self.tree = tree
        self.suite = suite
        self.options = options
        self.location = tree.project.resolve_store_location(options.store)
        self._store = store
        self._get_commit = cache(
            partial(get_head_commit, tree.project.root) if commit is None else lambda: commit
        )
        self._baselines: StoredBaselines | None = None

    def load_baselines(self) -> StoredBaselines:
        """Return the suite's baselines. If the store fails, they have a ``store_error``."""
        if self._baselines is None:
            try:
                self._baselines = self._read_baselines(self._open_partition(self._store))
            except ShortlistError as error:
                message = str(error)
                if is_uri(self.location):
                    self._report_outage(message)
                    message = "no records could be read"
                self._baselines = StoredBaselines(self.suite, store_error=message)
        return self._baselines

    def discard_baselines(self) -> None:
        """Treat the suite as having no baselines, and drop them from the store at the next save."""
        baselines = self.load_baselines()
        if baselines.partition:
            baselines.partition.drop_entries(baselines.entries)
            self._baselines = replace(baselines, entries=[])

    def save_run(self, selection: Selection, plan: Plan, results: RecordedRun) -> RunSummary:
        """Store ``results``, which running ``plan`` gave, and return the run's summary."""
        results = add_prerequisite_dependencies(results, selection.order_dependencies)
        results = self._redact_results(selection.comparison, results)
        summary = summarize_run(selection.comparison, plan, results)
        self._save_redacted(selection.comparison, results, summary, selection.shard_run_id)
        return summary

    def save_records(self, comparison: BaselineComparison, results: RecordedRun) -> None:
        """Store ``results``, which no run of a plan gave, on top of ``comparison``."""
        self._save_redacted(comparison, self._redact_results(comparison, results), None, "")

    def _redact_results(self, comparison: BaselineComparison, results: RecordedRun) -> RecordedRun:
        if not results.records:
            return results
        input_keys = {key for record in results.records for key in record.dependencies}
        return Redactor(self.tree, self._classifier, input_keys).redact_results(results, comparison)

    @cached_property
    def _classifier(self) -> FileClassifier:
        return FileClassifier(self.tree)

    def _save_redacted(
        self,
        comparison: BaselineComparison,
        results: RecordedRun,
        summary: RunSummary | None,
        shard_run_id: str,
    ) -> None:
        """Store ``results`` on top of the baselines in ``comparison``.

        If a shared store fails, they go to the checkout's own. If that fails, raise ``StoreError``.
        """
        if self.options.read_only:
            return
        project, baselines = self.tree.project, self.load_baselines()
        default_location = store_location.get_default_location(project)
        is_default = store_location.is_default_location(project, self.location)
        write_run = partial(self._write_run, summary=summary, shard_run_id=shard_run_id)

        def write_without_parents(location: str) -> None:
            standalone_results = add_unrun_placeholders(results, comparison.tests.values())
            with closing(store_location.open_for_writing(project, location)) as store:
                partition = self._open_partition(store)
                write_run(location, partition, make_empty_comparison(), standalone_results)

        if is_default:
            project.create_state_directory()
        if baselines.partition is None and is_uri(self.location):
            write_without_parents(default_location)
            return
        try:
            try:
                partition = baselines.partition or self._open_partition()
                write_run(self.location, partition, comparison, results)
            except codec.CorruptBlobError as error:
                baselines.corrupt_blob_ids.update(error.ids)
                write_without_parents(self.location)
        except StoreError as error:
            if is_default:
                raise
            write_without_parents(default_location)
            self._report_outage(str(error))

    def disconnect(self) -> None:
        """Close the connection, since tests may fork or count sockets. It reopens on demand."""
        if self._baselines and self._baselines.partition:
            self._baselines.partition.store.close()

    def close(self) -> None:
        """Drop the baselines that were found corrupt and that no save dropped, and disconnect."""
        self.tree.close()
        baselines = self._baselines
        if baselines and baselines.partition and baselines.corrupt_blob_ids:  # noqa: SIM102
            if not self.options.read_only:
                with suppress(StoreError):
                    baselines.partition.drop_baselines_using(baselines.corrupt_blob_ids)
                    baselines.partition.commit_changes()
        self.disconnect()

    def _open_partition(self, store: Store | None = None) -> StorePartition:
        store = store or open_store(self.location, self.options.read_only)
        try:
            return StorePartition(store, self.suite, self.options.platform, self.options.product)
        except StoreError:
            store.close()
            raise

    def _read_baselines(self, partition: StorePartition) -> StoredBaselines:
        try:
            history = partition.read_history()
        except StoreError:
            partition.store.close()
            raise
        entries = partition.baseline_entries
        return StoredBaselines(
            self.suite,
            partition,
            entries,
            history,
            self._get_commit,
            environ=self.tree.environ,
            read_cached_text=lambda digest: self.tree.cache.read_value(
                format_text_cache_name(digest)
            ),
        )

    def _report_outage(self, message: str) -> None:
        """Say at once, and not after the tests, that a shared store has failed."""
        if not self.options.read_only:
            message += f"; the records go to {STATE_DIRECTORY}/, for 'shortlist store copy' later"
        logger.warning(message)

    def _write_run(
        self,
        location: str,
        partition: StorePartition,
        comparison: BaselineComparison,
        results: RecordedRun,
        summary: RunSummary | None,
        shard_run_id: str,
    ) -> None:
        baselines, now = self.load_baselines(), time.time()
        if baseline := build_next_baseline(comparison, results):
            export = self._export_baseline(location, comparison, baseline)
            baseline.digests = export.digests
            self._add_baseline(partition, comparison, baseline, export, now, shard_run_id)
        if baselines.corrupt_blob_ids:
            partition.drop_baselines_using(baselines.corrupt_blob_ids)
        if results.map_tests_to_failure():
            is_loaded = partition is baselines.partition
            history = baselines.history if is_loaded else partition.read_history()
            partition.add_history(_build_next_history(history, comparison, results), now)
        if summary:
            partition.add_run(summary)
        partition.commit_changes()
        baselines.corrupt_blob_ids.clear()
        with suppress(StoreError):  # The records are safe, and the next run tries again.
            prune_if_grown(partition.store)

    def _add_baseline(
        self,
        partition: StorePartition,
        comparison: BaselineComparison,
        baseline: Baseline,
        export: BaselineExport,
        now: float,
        shard_run_id: str,
    ) -> None:
        """Add ``baseline``. It replaces its nearest parent if both describe the same content."""
        entries, parent_ids = partition.baseline_entries, comparison.baseline_ids
        replaced = []
        if not (comparison.impact.changed_digests or self.options.shard):
            replaced = [entry for entry in entries if entry.id in parent_ids[:1]]
        inherited_ids = find_merged_ids(replaced) & {entry.id for entry in entries}
        partition.add_baseline(
            baseline,
            export.texts,
            now,
            parents=[*parent_ids, *sorted(inherited_ids.difference(parent_ids))],
            commit=self._get_commit(),
            shard=self.options.shard,
            round=shard_run_id,
            **{UNCOMMITTED_FIELD: export.uncommitted_paths},
        )
        partition.drop_entries(replaced)

    def _export_baseline(
        self, location: str, comparison: BaselineComparison, baseline: Baseline
    ) -> BaselineExport:
        baselines = self.load_baselines()
        parent_entries = (e for e in baselines.entries if e.id in comparison.baseline_ids[:1])
        parent = ParentBaseline(
            next(parent_entries, None), comparison.impact.baseline.digests, baselines.keyed_keys
        )
        return export_baseline(
            baseline.digests,
            parent,
            self.tree,
            self._classifier,
            self._get_commit(),
            store_location.may_hold_uncommitted_source(self.tree.project, location),
        )


def _build_next_history(
    history: History, comparison: BaselineComparison, results: RecordedRun
) -> History:
    """Return a copy of ``history`` that includes ``results``."""
    history = History(
        dict(history.recent_outcomes),
        deepcopy(history.learner),
        update_order_dependencies(history.order_dependencies, comparison, results),
    )
    failures = results.map_tests_to_failure()
    rows = (comparison.tests[test] for test in failures if test in comparison.tests)
    update_weights(history, failures, {row.name: row.seconds for row in rows if row.has_run})
    return history
