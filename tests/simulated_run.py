"""One run of a suite whose records are made up, through the real selection and store."""

import time
from functools import cached_property

from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import Project
from shortlist.planning.plan_builder import TestListing, build_plan
from shortlist.runners.lifecycle import load_selection
from shortlist.selection.repository import RecordRepository
from shortlist.selection.results import RecordedRun
from shortlist.workspace.stability import ChangeMonitor
from shortlist.workspace.tree import WorkingTree


class SimulatedRun:
    def __init__(self, root, suite, commit=None, **options):
        plan_options = PlanOptions(**options)
        self.tree = WorkingTree(Project(root), is_read_only=plan_options.read_only)
        self.repository = RecordRepository(self.tree, suite, plan_options, commit=commit)

    @cached_property
    def selection(self):
        return load_selection(self.repository, self.repository.load_baselines())

    @property
    def comparison(self):
        return self.repository.load_baselines().compare_with(self.tree, self.repository.options)

    def select_tests(self):
        return self.selection.result

    def build_plan(self, test_files=None):
        """Return the plan for `test_files`, by test id; by default, for all known tests."""
        return build_plan(self.selection.result, test_files and TestListing(test_files))

    def save_records(self, records, plan=None):
        # The run starts in the future, so that files written a moment ago are not mid-run edits.
        results = RecordedRun(records, ChangeMonitor(self.tree, time.time_ns() + 10**10))
        if plan:
            self.repository.save_run(self.selection, plan, results)
        else:
            self.repository.save_records(self.comparison, results)

    def close(self):
        self.repository.close()
