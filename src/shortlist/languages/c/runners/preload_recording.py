"""Record tests through the preloaded library and their programs' instrumentation."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import override

from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.impact.compare import Impact
from shortlist.languages.c import naming
from shortlist.languages.c.analysis.cache import load_functions
from shortlist.languages.c.digests import get_build
from shortlist.languages.c.recording.recorder import Recorder
from shortlist.languages.c.recording.trace import TraceDirectoryPool
from shortlist.model import keys
from shortlist.model.record import Record
from shortlist.runners.observation import Observation
from shortlist.runners.process.recording import Recording
from shortlist.workspace.tree import WorkingTree


class PreloadRecording(Recording):
    def __init__(self, tree: WorkingTree) -> None:
        self._traces = TraceDirectoryPool()
        self._recorder = create_recorder(tree, self._traces)
        self._running_tests: dict[str, tuple[str, int]] = {}  # Trace directory and start time.

    @override
    def start_test(self, test_id: str, environment: Mapping[str, str]) -> Mapping[str, str]:
        trace_directory = self._traces.acquire_directory()
        self._running_tests[test_id] = trace_directory, time.time_ns()
        return self._traces.make_tracing_variables(trace_directory, environment)

    @override
    def finish_test(self, test_id: str, pid: int) -> Observation:
        trace_directory, start_time_ns = self._running_tests.pop(test_id)
        return self._recorder.consume_trace(trace_directory, pid, start_time_ns)

    @override
    def finalize_records(
        self, comparison: BaselineComparison, run_test_ids: Collection[str]
    ) -> list[Record]:
        records = self._recorder.finalize_records()
        if comparison.tests.keys() <= set(run_test_ids):
            return records
        return list(_merge_stored_calls(records, comparison.impact))

    @override
    def list_diagnostics(self) -> Iterable[str]:
        return self._recorder.diagnostics

    @override
    def close(self) -> None:
        self._traces.close()


def create_recorder(tree: WorkingTree, traces: TraceDirectoryPool) -> Recorder:
    """Return a recorder that reads ``traces`` of the programs that are built from ``tree``."""
    return Recorder(get_build(tree), traces, partial(load_functions, tree))


def _merge_stored_calls(records: list[Record], impact: Impact) -> Iterator[Record]:
    """Yield ``records``, with the calls in the baseline of ``impact`` added to the call graph.

    The tests that did not run still make the calls that were recorded for them.
    """
    baseline, shared_indexes = impact.baseline, impact.baseline.shared_indexes
    stored_records = baseline.get_records(
        shared_indexes["site", row.name]
        for row, _ in records
        if row.name.startswith(naming.CALLS_PREFIX) and ("site", row.name) in shared_indexes
    )
    stored_calls = {row.name: dependencies for row, dependencies in stored_records}
    for row, dependencies in records:
        merged = dict(dependencies)
        for key, lines in stored_calls.get(row.name, {}).items():
            line_map = impact.line_maps.get(keys.split_key(key)[1])
            merged[key] = merged.get(key, 0) | (line_map(lines) if line_map else lines)
        yield Record(row, merged)
