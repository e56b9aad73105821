"""Collect the results and observations of a run's tests, and convert them to records."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import override

from shortlist.model import keys
from shortlist.model.record import Record, Row
from shortlist.runners.depends import list_declared_keys
from shortlist.runners.observation import Observation
from shortlist.runners.outcome import ProcessOutcome
from shortlist.runners.process.display import ProgressDisplay
from shortlist.runners.process.model import SETTINGS_INPUT, ProcessTest
from shortlist.runners.process.recording import Recording
from shortlist.runners.process.scheduler import SchedulerListener
from shortlist.system.formatting import format_count

MAX_INCOMPLETE_REASONS_SHOWN = 3


class ProcessResultCollector(SchedulerListener):
    def __init__(self, recording: Recording, display: ProgressDisplay) -> None:
        self.results: dict[str, ProcessOutcome] = {}  # By test id, in order of completion.
        self._recording = recording
        self._display = display
        self._observations: dict[str, Observation] = {}

    @override
    def prepare_test(self, test: ProcessTest, environment: Mapping[str, str]) -> Mapping[str, str]:
        return self._recording.start_test(test.id, environment)

    @override
    def handle_result(self, test: ProcessTest, result: ProcessOutcome, pid: int | None) -> None:
        self._display.show_result(test.id, result)
        self._observations[test.id] = (
            self._recording.finish_test(test.id, pid) if pid else Observation()
        )
        self.results[test.id] = result

    def build_records(
        self, tests: Mapping[str, ProcessTest], depends: Mapping[str, Sequence[str]]
    ) -> list[Record]:
        """Return a record for each of ``tests``, with the inputs that ``depends`` declares.

        A test without a result gets an "unrun" record. Finalize the recording first.
        """
        records = []
        for test_id, result in self.results.items():
            observation, test = self._observations[test_id], tests[test_id]
            observation.add_keys([keys.VALUE + SETTINGS_INPUT, *test.dependencies])
            observation.add_keys(list_declared_keys(test_id, depends))
            for prerequisite_id in test.prerequisite_ids & self.results.keys():
                observation.inherit_dependencies(self._observations[prerequisite_id])
            row = Row(test_id, "test", result.outcome, result.seconds)
            if incomplete_reason := self._get_incomplete_reason(test_id):
                row = row._replace(outcome="partial", incomplete_reason=incomplete_reason)
            records.append(Record(row, observation.dependencies))
        unrun_ids = (test_id for test_id in tests if test_id not in self.results)
        return records + [Record(Row(test_id, outcome="unrun"), {}) for test_id in unrun_ids]

    def list_written_paths(self) -> set[str]:
        """Return the paths that any test wrote."""
        return {path for each in self._observations.values() for path in each.written_paths}

    def iter_diagnostics(self) -> Iterator[str]:
        """Yield a message for each of the most common reasons for a partial record."""
        counts = Counter(filter(None, map(self._get_incomplete_reason, self.results))).most_common()
        for reason, test_count in counts[:MAX_INCOMPLETE_REASONS_SHOWN]:
            yield f"{format_count(test_count, 'test')} will run again: {reason}"
        if other_count := sum(count for _, count in counts[MAX_INCOMPLETE_REASONS_SHOWN:]):
            yield f"{other_count:,} more will run again for other reasons; see `shortlist select`"

    def _get_incomplete_reason(self, test_id: str) -> str:
        """Return why the record of ``test_id`` is partial. A failure is never partial."""
        is_failed = self.results[test_id].outcome == "failed"
        return "" if is_failed else self._observations[test_id].incomplete_reason
