"""Run one job of a replay, in a process of its own inside the copy of the project.

The project may itself be click or rich, so this module imports neither. Imports are lazy, because
the process is timed and an in-process runner needs none of them.
"""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from json import dumps  # Bound now, because tests may mock ``json.dumps``.
from math import ceil
from pathlib import Path
from time import monotonic
from typing import Any, cast

from shortlist.model.errors import ShortlistError
from shortlist.replay.run_filter import RunFilter
lazy from shortlist.config.plan_options import PlanOptions
lazy from shortlist.config.project import load_project
lazy from shortlist.config.run_options import RunOptions
lazy from shortlist.model import keys
lazy from shortlist.model.lines import merge_lines
lazy from shortlist.planning.plan_builder import SelectionResult, TestListing, build_plan
lazy from shortlist.replay.in_process_runner import EventEmitter, InProcessRunner
lazy from shortlist.runners.discovery import load_suites
lazy from shortlist.runners.suite import Suite
lazy from shortlist.selection.selector import select_tests


def run_job(job: Mapping[str, Any], descriptor: int) -> int:
    """Run ``job``, write its events to ``descriptor``, and return the exit status."""
    os.set_inheritable(descriptor, False)
    with open(descriptor, "w", buffering=1, encoding="utf-8") as events:

        def emit_event(*event: object) -> None:
            events.write(dumps(event) + "\n")

        if job["task"] == "run_in_process":
            runner = cast("InProcessRunner", import_module(job["runner"]))
            test_filter = RunFilter(**job["filter"])
            return runner.run_tests(job["arguments"], test_filter, job["original_root"], emit_event)
        try:
            options, run_options = PlanOptions(**job["options"]), RunOptions(**job["run_options"])
            suite = load_suites(load_project(), options, run_options, [job["suite"]])[0]
            match job["task"]:
                case "run_suite":
                    _run_suite(suite, emit_event)
                case "plan":
                    _report_plans(suite, job["tests"], job["orders"], emit_event)
                case "coverage":
                    _report_coverage(suite, emit_event)
        except ShortlistError as error:
            print(error)
            return 2
        suite.close()
        return 0


def _run_suite(suite: Suite, emit_event: EventEmitter) -> None:
    result = suite.run_plan()
    emit_event("listed", list(result.outcomes))
    for test_id, outcome in result.outcomes.items():
        emit_event("finished", test_id, outcome == "failed", result.seconds.get(test_id, 0.0))


def _report_plans(
    suite: Suite, test_ids: list[str], orders: list[str], emit_event: EventEmitter
) -> None:
    """Emit the selection, then the plans for ``test_ids`` by file and under each of ``orders``."""
    emit_event("selected", [test.id for test in suite.build_plan().tests], monotonic())
    rows = suite.comparison.tests
    test_files = {test_id: rows[test_id].path if test_id in rows else "" for test_id in test_ids}

    def select_with_options(**overrides: Any) -> SelectionResult:
        options = replace(suite.options, **overrides)
        return select_tests(suite.load_baselines(), suite.tree, None, options).result

    def build_queue(selection: SelectionResult, top: int | None) -> list[str]:
        limited_selection = replace(selection, options=replace(selection.options, top=top))
        return [test.id for test in build_plan(limited_selection, TestListing(test_files)).tests]

    emit_event("selected_by_file", build_queue(select_with_options(level="file"), None))
    one_percent = max(ceil(len(test_files) / 100), 1)
    for order in orders:
        selection = select_with_options(order=order)
        queues = [build_queue(selection, top) for top in (None, 1, 5, one_percent)]
        emit_event("order", order, queues)


def _report_coverage(suite: Suite, emit_event: EventEmitter) -> None:
    """Emit the executed lines, the files that were read and the test files in the records."""
    baseline = suite.comparison.impact.baseline
    source_paths = baseline.list_subjects(keys.CODE)
    baseline.prefetch_columns(keys.CODE + path for path in source_paths)
    # These rows list the lines that could run, not lines that did.
    executable_rows = {
        index for (kind, _), index in baseline.shared_indexes.items() if kind == "executable"
    }
    executed_lines = {}
    for path in source_paths:
        column = baseline.get_column(keys.CODE + path).items()
        lines = merge_lines(lines for index, lines in column if index not in executable_rows)
        executed_lines[path] = hex(lines)  # The decimal conversion of integers has a size limit.
    test_files = {baseline.rows[index].path for index in baseline.test_indexes.values()}
    emit_event("coverage", executed_lines, baseline.list_subjects(keys.FILE), sorted(test_files))


if __name__ == "__main__":
    sys.exit(run_job(json.loads(Path(sys.argv[1]).read_bytes()), int(sys.argv[2])))
