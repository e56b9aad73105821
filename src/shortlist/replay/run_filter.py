"""Which tests a reference run, the run without selection, must still execute."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass
class RunFilter:
    """Accepts every test by default. Its fields are plain data, which a worker receives as JSON."""

    # These have run already, or their outcome does not count.
    excluded_tests: Sequence[str] = ()
    # These run only if they could be the first failure in one of ``queues``.
    optional_tests: Sequence[str] = ()
    queues: Sequence[Sequence[str]] = ()
    failed_tests: list[str] = field(default_factory=list)  # In earlier processes.

    def should_run(self, test_id: str) -> bool:
        """Return True if the outcome of ``test_id`` is still needed."""
        if test_id in self._excluded_set:
            return False
        if test_id not in self._optional_set:
            return True
        return any(
            test_id in indexes and indexes[test_id] < first_failure
            for indexes, first_failure in zip(
                self._queue_indexes, self._first_failures, strict=True
            )
        )

    def record_failure(self, test_id: str) -> None:
        """Skip the optional tests that follow ``test_id`` in the queues."""
        self._first_failures[:] = [
            min(first_failure, indexes.get(test_id, first_failure))
            for indexes, first_failure in zip(
                self._queue_indexes, self._first_failures, strict=True
            )
        ]

    @cached_property
    def _excluded_set(self) -> set[str]:
        return set(self.excluded_tests)

    @cached_property
    def _optional_set(self) -> set[str]:
        return set(self.optional_tests)

    @cached_property
    def _queue_indexes(self) -> list[dict[str, int]]:
        return [{test_id: index for index, test_id in enumerate(queue)} for queue in self.queues]

    @cached_property
    def _first_failures(self) -> list[int]:
        """The index of each queue's first known failure, or else the queue's length."""
        first_failures = []
        for indexes in self._queue_indexes:
            failures = (indexes[test_id] for test_id in self.failed_tests if test_id in indexes)
            first_failures.append(min(failures, default=len(indexes)))
        return first_failures
