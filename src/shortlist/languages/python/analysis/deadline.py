"""The limit on the CPU time that comparing import state may take."""

import os
import time
from typing import Self
from weakref import WeakKeyDictionary

from shortlist.model.baseline import Baseline
from shortlist.model.errors import ShortlistError
from shortlist.model.tree import Tree

SUITE_TIME_FRACTION = 0.25
MIN_DEADLINE_SECONDS = 3.0  # Starting pytest and reading the libraries' state takes about one.
# A quarter of a short suite is less than its collection takes. Up to this limit, the deadline is
# therefore the recorded time of the tests that the comparison may save.
MAX_EXTENDED_SECONDS = 10.0
DEADLINE_VARIABLE = "SHORTLIST_PLANNING_SECONDS"  # Replaces the computed limit.

_spent_seconds_by_tree: WeakKeyDictionary[Tree, float] = WeakKeyDictionary()


class DeadlineError(Exception):
    """The planning deadline has passed."""


class Deadline:
    """A context that counts CPU time, so that the load on a machine changes no selection.

    All baselines that are compared with one tree share the limit.
    """

    def __init__(self, baseline: Baseline, tree: Tree, savable_seconds: float) -> None:
        """Never allow more time than ``savable_seconds``, unless that is below the minimum."""
        suite_seconds = sum(row.seconds for row in baseline.rows if row.kind in ("test", "scope"))
        max_seconds = max(suite_seconds * SUITE_TIME_FRACTION, MAX_EXTENDED_SECONDS)
        self.limit_seconds = max(min(savable_seconds, max_seconds), MIN_DEADLINE_SECONDS)
        if override := os.environ.get(DEADLINE_VARIABLE):
            try:
                self.limit_seconds = float(override)
            except ValueError:
                message = f"{DEADLINE_VARIABLE} must be a number of seconds, not {override!r}"
                raise ShortlistError(message) from None
        self._tree = tree
        self._start_time = time.process_time() - _spent_seconds_by_tree.get(tree, 0.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _spent_seconds_by_tree[self._tree] = time.process_time() - self._start_time

    def add_child_time(self, cpu_seconds: float) -> None:
        """Count ``cpu_seconds`` that another process used."""
        self._start_time -= cpu_seconds

    def check_remaining_time(self) -> float:
        """Return the seconds that remain, or raise ``DeadlineError`` if none do."""
        remaining_seconds = self.limit_seconds - (time.process_time() - self._start_time)
        if remaining_seconds <= 0:
            raise DeadlineError
        return remaining_seconds
