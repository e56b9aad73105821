"""The result of a test that ran as a process."""

from typing import NamedTuple

from shortlist.model.record import Outcome


class ProcessOutcome(NamedTuple):
    outcome: Outcome
    cause: str = ""  # Why the test failed, in one line.
    seconds: float = 0.0
    output: str = ""  # The tail of a failed test's output. Empty for other outcomes.
