"""Print a run's progress bar on a terminal, each failure as it occurs, and the outcome counts."""

import sys
from collections import Counter
from collections.abc import Mapping
from typing import Self

lazy from rich import console, progress

from shortlist.runners.outcome import ProcessOutcome


class ProgressDisplay:
    def __init__(self, suite_name: str, test_count: int) -> None:
        self._failure_count = 0
        self._bar = _create_progress_bar() if test_count and sys.stderr.isatty() else None
        if self._bar:
            self._task_id = self._bar.add_task(suite_name, total=test_count, failures="")

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def show_result(self, test_id: str, result: ProcessOutcome) -> None:
        """Advance the progress bar, and print ``result`` if the test ``test_id`` failed."""
        if result.outcome == "failed":
            self._failure_count += 1
            self._print_failure(test_id, result)
        if self._bar:
            failures = f"{self._failure_count} failed" if self._failure_count else ""
            self._bar.update(self._task_id, advance=1, failures=failures)

    def _print_failure(self, test_id: str, result: ProcessOutcome) -> None:
        text = f"FAILED {test_id}: {result.cause}\n{result.output}".rstrip()
        if self._bar:
            self._bar.stop()
        _print_escaped(f"{text}\n" if result.output else text)
        if self._bar:
            self._bar.start()


def print_outcome_counts(suite_name: str, results: Mapping[str, ProcessOutcome]) -> None:
    """Print a line such as "unit: 1 failed, 2 passed", unless ``results`` is empty."""
    if results:
        counts = Counter(result.outcome for result in results.values())
        summary = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
        _print_escaped(f"{suite_name}: {summary}")


def _print_escaped(text: str) -> None:
    """Print ``text``, escaping the characters that standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _create_progress_bar() -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[failures]}", "red"),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
