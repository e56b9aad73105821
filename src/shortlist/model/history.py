"""The outcomes of past runs, independent of the content that they ran on."""

import struct
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self
from zlib import crc32

from shortlist.model.order_dependency import OrderDependency

MAX_RECENT_OUTCOMES = 30
MAX_STATISTICS_COUNT = 250_000  # Beyond this, the tests that ran longest ago are dropped.


class OutcomeStatistics(NamedTuple):
    """The counts of one test's past outcomes."""

    last_run: int = 0  # The number of the suite's latest run that included the test.
    run_count: int = 0
    failure_count: int = 0
    onset_count: int = 0  # Failures that did not follow a failure.
    passes_since_failure: int = 0
    failed_percent: int = 0  # The percentage of tests that failed when this one last did.

    def add_outcome(self, run_number: int, has_failed: bool, failed_percent: int) -> Self:
        """Return the statistics after one more run."""
        counted = self._replace(last_run=run_number, run_count=self.run_count + 1)
        if has_failed:
            is_onset = self.passes_since_failure > 0 or not self.failure_count
            return counted._replace(
                failure_count=self.failure_count + 1,
                onset_count=self.onset_count + 1 if is_onset else self.onset_count,
                passes_since_failure=0,
                failed_percent=failed_percent,
            )
        if self.failure_count:
            return counted._replace(passes_since_failure=self.passes_since_failure + 1)
        return counted


NEVER_RAN = OutcomeStatistics()


def hash_test_id(test_id: str) -> int:
    """Return four bytes that identify ``test_id``. A collision can only affect the test order."""
    return crc32(test_id.encode("utf-8", "surrogatepass"))


@dataclass
class History:
    # Only for tests that failed recently. Oldest first: "F" is a failure and "." is a pass.
    recent_outcomes: dict[str, str] = field(default_factory=dict)
    # The state of the learned order, as plain data: ``runs``, ``weights`` and packed ``tallies``.
    learner: dict[str, Any] = field(default_factory=dict)
    order_dependencies: dict[str, OrderDependency] = field(default_factory=dict)  # By test id.

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the history that ``to_dict`` serialized as ``data``."""
        order_dependencies = {
            test_id: OrderDependency(tuple(test_files), checked_level)
            for test_id, (test_files, checked_level) in data.get("order", {}).items()
        }
        return cls(data["verdicts"], data["learner"], order_dependencies)

    @property
    def failing_tests(self) -> set[str]:
        return {test for test, outcomes in self.recent_outcomes.items() if outcomes.endswith("F")}

    @property
    def run_count(self) -> int:
        return int(self.learner.get("runs", 0))

    def get_statistics(self, test_id: str) -> OutcomeStatistics:
        return self.statistics.get(hash_test_id(test_id), NEVER_RAN)

    @cached_property
    def statistics(self) -> dict[int, OutcomeStatistics]:
        """By ``hash_test_id``. Unpacked on first use, since most plans do not need it."""
        statistics: dict[int, OutcomeStatistics] = {}
        for *counts, packed_hashes in self.learner.get("tallies", ()):
            content = b64decode(packed_hashes)
            hashes = struct.unpack(f"<{len(content) // 4}I", content)
            statistics.update(dict.fromkeys(hashes, OutcomeStatistics(*counts)))
        return statistics

    def add_outcomes(self, failures: Mapping[str, bool]) -> None:
        """Add one run. ``failures`` maps each test that ran to whether it failed."""
        run_number = self.learner["runs"] = self.run_count + 1
        failed_percent = round(100 * sum(failures.values()) / max(len(failures), 1))
        statistics = self.statistics
        transitions: dict[tuple[OutcomeStatistics, bool], OutcomeStatistics] = {}
        for test_id, has_failed in failures.items():
            test_hash = hash_test_id(test_id)
            previous = statistics.get(test_hash, NEVER_RAN)
            transition = (previous, has_failed)
            if transition not in transitions:  # Most tests share theirs with many others.
                transitions[transition] = previous.add_outcome(
                    run_number, has_failed, failed_percent
                )
            statistics[test_hash] = transitions[transition]
            if has_failed or test_id in self.recent_outcomes:
                outcomes = self.recent_outcomes.pop(test_id, "") + ("F" if has_failed else ".")
                if "F" in outcomes[-MAX_RECENT_OUTCOMES:]:
                    self.recent_outcomes[test_id] = outcomes[-MAX_RECENT_OUTCOMES:]

    def to_dict(self) -> dict[str, Any]:
        """Return JSON data in the store's format. Equal statistics are written once."""
        hashes_by_statistics = defaultdict(list)
        for test_hash, statistics in self.statistics.items():
            hashes_by_statistics[statistics].append(test_hash)
        packed, capacity = [], MAX_STATISTICS_COUNT
        for statistics in sorted(hashes_by_statistics, reverse=True):
            if hashes := hashes_by_statistics[statistics][:capacity]:
                content = struct.pack(f"<{len(hashes)}I", *hashes)
                packed.append([*statistics, b64encode(content).decode()])
                capacity -= len(hashes)
        data: dict[str, Any] = {
            "verdicts": self.recent_outcomes,
            "learner": self.learner | {"tallies": packed},
        }
        return data | {"order": self.order_dependencies} if self.order_dependencies else data


@dataclass
class RunSummary:
    """The summary of one run. The field names are those of the store's format."""

    suite: str
    time: float
    total: int
    ran: int
    seconds: float
    saved_seconds: float
    failed: list[str]
    flaky: list[str]  # Their outcome flipped although none of their dependencies had changed.
    missed: list[str]  # Under --all: failures that selection would have skipped.
