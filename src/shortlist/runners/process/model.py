"""The definition of a test that runs as one process."""

import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from shortlist.model.record import Outcome

# The subject of the ``value:`` key on which every such test depends. Stores contain it.
SETTINGS_INPUT = "the suite's settings"

# Maps the exit status and the output to the outcome and the cause of a failure.
type ResultEvaluator = Callable[[int, bytes], tuple[Outcome, str]]


def evaluate_exit_status(status: int, output: bytes) -> tuple[Outcome, str]:
    """Return a pass if ``status`` is 0, and otherwise a failure with its cause."""
    if status < 0:
        return "failed", f"killed by signal {-status} ({signal.strsignal(-status)})"
    return ("failed", f"exit status {status}") if status else ("passed", "")


@dataclass
class ProcessTest:
    id: str
    command: Sequence[str]  # Empty if the test's program has not been built.
    directory: str
    # Changes to the inherited environment. None removes a variable.
    environment: Mapping[str, str | None] = field(default_factory=dict)
    timeout: float | None = None
    evaluate_result: ResultEvaluator = evaluate_exit_status
    dependencies: Sequence[str] = ()  # The keys on which its definition depends.
    required_files: Sequence[str] = ()

    # The tests that must finish before it starts, if they are in the same run.
    predecessor_ids: set[str] = field(default_factory=set)
    # The predecessors that always run with it, and whose dependencies it inherits.
    prerequisite_ids: set[str] = field(default_factory=set)
    setup_ids: set[str] = field(default_factory=set)  # The prerequisites that must pass.
    cleanup_ids: set[str] = field(default_factory=set)  # The tests that always run after it.

    resource_locks: set[str] = field(default_factory=set)  # Each is held by one test at a time.
    is_exclusive: bool = False  # No other test runs concurrently with it.
    processor_count: int = 1
