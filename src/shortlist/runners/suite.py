"""A suite, as commands see it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar
lazy import subprocess
lazy import time

from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import Project
from shortlist.config.run_options import RunOptions
from shortlist.config.settings import NONEMPTY_STRING, SettingType, validate_settings
from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model.errors import ShortlistError
from shortlist.model.plan import Plan
from shortlist.runners.lifecycle import load_selection
from shortlist.selection.baselines import StoredBaselines
from shortlist.selection.repository import RecordRepository
from shortlist.selection.selector import Selection
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.workspace.stability import CLOCK_LAG_NANOSECONDS

BUILD_SETTING_TYPES = {"build-dir": NONEMPTY_STRING, "build": NONEMPTY_STRING}


@dataclass
class RunResult:
    status: int  # 0 if green, 1 after a failed test, 2 after invalid usage or input.
    outcomes: dict[str, str] = field(default_factory=dict)  # By test id, in the order of the run.
    seconds: dict[str, float] = field(default_factory=dict)
    junit_report: bytes | None = None  # Only if ``RunOptions.junit`` is set.
    is_interrupted: bool = False


class Suite(ABC):
    setting_types: ClassVar[Mapping[str, SettingType]] = {}  # Besides ``kind``.
    required_settings: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        project: Project,
        name: str,
        table: dict[str, Any],
        options: PlanOptions,
        run_options: RunOptions,
    ) -> None:
        setting_types = {"kind": NONEMPTY_STRING, **self.setting_types}
        validate_settings(f"suite {name!r}", table, setting_types, self.required_settings)
        self.project = project
        self.name = name
        self.table = table
        self.options = options
        self.run_options = run_options

    @classmethod
    def find_test_files(cls, tree: WorkingTree) -> set[str] | None:
        """Return the suite's test files in ``tree``, or None if it needs configuration."""
        return None

    @abstractmethod
    def build_plan(self) -> Plan:
        """Return the plan. This runs no test, and writes no record."""

    @abstractmethod
    def run_plan(self) -> RunResult:
        """Build, run and record the plan, and end with the summary line."""

    def build_plan_for_test(self, test_id: str) -> Plan:
        """Return a plan that says correctly whether the test ``test_id`` runs."""
        return self.build_plan()

    def get_input_values(self) -> dict[str, str]:
        """Return the suite's own inputs, by the subject of their ``value:`` key."""
        return {}

    @cached_property
    def tree(self) -> WorkingTree:
        """The checkout. It is created on first use, so that a run sees it after the build."""
        return create_suite_tree(self.project, self.table, self.options, self.get_input_values())

    @cached_property
    def repository(self) -> RecordRepository:
        return RecordRepository(self.tree, self.name, self.options)

    @property
    def comparison(self) -> BaselineComparison:
        """The suite's records against the checkout."""
        return self.load_baselines().compare_with(self.tree, self.options)

    def load_baselines(self) -> StoredBaselines:
        return self.repository.load_baselines()

    def load_selection(self) -> Selection:
        return load_selection(self.repository, self.load_baselines())

    def run_build_command(self) -> None:
        """Run the ``build`` setting, if any, with its output on standard error."""
        if command := self.table.get("build"):
            sys.stderr.flush()
            build = subprocess.run(
                command, shell=True, cwd=self.project.root, stdout=sys.__stderr__
            )
            if build.returncode:
                raise self.make_error(f"the build failed, so no test ran: {command}")
            time.sleep(CLOCK_LAG_NANOSECONDS / 1e9)  # Or its last output would count as mid-run.

    def make_error(self, message: str) -> ShortlistError:
        return ShortlistError(f"suite {self.name!r}: {message}")

    def close(self) -> None:
        if "repository" in vars(self):
            self.repository.close()


def create_suite_tree(
    project: Project, table: Mapping[str, Any], options: PlanOptions, values: Mapping[str, str]
) -> WorkingTree:
    """Return the working tree for a suite with the settings ``table`` and inputs ``values``."""
    tree = WorkingTree(project, is_read_only=options.read_only)
    tree.build_directory = str(table.get("build-dir", "."))
    tree.values.update(values)
    return tree
