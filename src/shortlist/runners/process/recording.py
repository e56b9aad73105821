"""The interface through which a process suite records the dependencies of its tests."""

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol, override

from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model.record import Record
from shortlist.runners.observation import Observation


class Recording(Protocol):
    """The recording of one run."""

    def start_test(self, test_id: str, environment: Mapping[str, str]) -> Mapping[str, str]:
        """Return the variables to add to ``environment`` for the process of ``test_id``."""

    def finish_test(self, test_id: str, pid: int) -> Observation:
        """Return the dependencies of ``test_id``, whose process ``pid`` has exited.

        They are complete only after ``finalize_records``.
        """

    def finalize_records(
        self, comparison: BaselineComparison, run_test_ids: Collection[str]
    ) -> list[Record]:
        """Complete the observations, and return the records that the tests share.

        ``comparison`` has the earlier records, which remain for tests not in ``run_test_ids``.
        """

    def list_diagnostics(self) -> Iterable[str]:
        """Return the messages to print after the run."""
        return ()

    def close(self) -> None:
        """Release the recording's resources."""
        return


class NullRecording(Recording):
    """Runs tests without recording them, so that they stay selected for ``incomplete_reason``."""

    def __init__(self, incomplete_reason: str) -> None:
        self._incomplete_reason = incomplete_reason

    @override
    def start_test(self, test_id: str, environment: Mapping[str, str]) -> Mapping[str, str]:
        return {}

    @override
    def finish_test(self, test_id: str, pid: int) -> Observation:
        return Observation(incomplete_reason=self._incomplete_reason)

    @override
    def finalize_records(
        self, comparison: BaselineComparison, run_test_ids: Collection[str]
    ) -> list[Record]:
        return []
