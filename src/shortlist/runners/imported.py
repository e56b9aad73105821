"""The suite of tests that are known only from imported reports. It can plan, but not run."""

from functools import cached_property
from typing import override

from shortlist.model.errors import ShortlistError, StoreError
from shortlist.model.plan import Plan
from shortlist.planning.plan_builder import build_plan
from shortlist.runners.suite import RunResult, Suite
from shortlist.selection.baselines import StoredBaselines
from shortlist.selection.merged_labels import NoRecordsError, load_baselines_by_labels, merge_labels
from shortlist.store import open_store
from shortlist.store.protocol import Store
from shortlist.system.diagnostics import logger
from shortlist.system.formatting import format_count

RUN_HINT = (
    "give the output of 'shortlist select --format list' to their own runner, "
    'or configure a suite of kind "command" and import again'
)


class ImportedSuite(Suite):
    @override
    def load_baselines(self) -> StoredBaselines:
        return self._baselines

    @override
    def build_plan(self) -> Plan:
        try:
            selection = self.load_selection()
        except NoRecordsError as error:
            if not self.run_options.has_other_suites:
                raise
            return Plan(self.name, 0, [], diagnostics=[str(error)])
        if selection.store_error:
            raise ShortlistError(
                f"imported tests can't be listed without their store: {selection.store_error}"
            )
        return build_plan(selection.result)

    @override
    def run_plan(self) -> RunResult:
        if not self.run_options.has_other_suites:
            raise ShortlistError(f"shortlist can't run imported tests: {RUN_HINT}")
        if test_count := len(self.build_plan().tests):
            tests = format_count(test_count, "selected imported test")
            logger.info(f"did not run {tests}: {RUN_HINT}")
        return RunResult(0)

    @override
    def close(self) -> None:
        super().close()
        if "_store" in vars(self):
            self._store.close()

    @cached_property
    def _store(self) -> Store:
        return open_store(self.repository.location, self.options.read_only)

    @cached_property
    def _baselines(self) -> StoredBaselines:
        try:
            members = load_baselines_by_labels(self._store, self.tree, self.name, self.options)
        except StoreError as error:
            return StoredBaselines(self.name, store_error=str(error))
        return merge_labels(list(members.values()))
