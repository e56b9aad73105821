"""The geometry of each chart, in fractions of its width and height. The template draws it."""

from collections import defaultdict
from collections.abc import Sequence
from math import floor, log10, sqrt
from typing import NamedTuple

from shortlist.model.history import RunSummary
from shortlist.report.replays import ReplayedChange

MAX_BAR_COUNT = 60
MIN_COLUMN_COUNT = 12  # So that the bars of a few runs are not too wide.
GRID_SIZE = 200  # Changes in the same cell of this grid share a dot.
MAX_DOT_RADIUS = 14


class Bar(NamedTuple):
    run: RunSummary
    left: float
    width: float
    spent_height: float
    saved_height: float


class BarChart(NamedTuple):
    bars: list[Bar]
    max_seconds: float


class Dot(NamedTuple):
    """Changes that would be drawn at the same position."""

    x: float
    y: float
    changes: list[ReplayedChange]

    @property
    def radius(self) -> float:
        return min(3 + 2 * sqrt(len(self.changes)), MAX_DOT_RADIUS)

    @property
    def has_misses(self) -> bool:
        return any(change.missed_tests for change in self.changes)


def build_bar_chart(runs: Sequence[RunSummary]) -> BarChart:
    """Return a bar for each of the latest ``runs``, oldest first. ``runs`` come newest first."""
    runs = runs[:MAX_BAR_COUNT][::-1]
    max_seconds = _round_up_seconds(max(run.seconds + run.saved_seconds for run in runs))
    column_width = 1 / max(len(runs), MIN_COLUMN_COUNT)
    bars = [
        Bar(
            run,
            left=(index + 0.15) * column_width,
            width=0.7 * column_width,
            spent_height=run.seconds / max_seconds,
            saved_height=run.saved_seconds / max_seconds,
        )
        for index, run in enumerate(runs)
    ]
    return BarChart(bars, max_seconds)


def build_dots(changes: Sequence[ReplayedChange]) -> list[Dot]:
    """Return the dots for those of ``changes`` that made a test fail.

    Dots with misses come last, so that they are drawn on top.
    """
    changes_by_cell = defaultdict(list)
    for change in changes:
        if change.inclusiveness is not None:
            x = round(change.selected_fraction * GRID_SIZE) / GRID_SIZE
            y = floor(change.inclusiveness * GRID_SIZE) / GRID_SIZE
            changes_by_cell[x, y].append(change)
    dots = (Dot(x, y, cell_changes) for (x, y), cell_changes in changes_by_cell.items())
    return sorted(dots, key=lambda dot: (dot.has_misses, -dot.radius))


def _round_up_seconds(seconds: float) -> float:
    """Return a round upper bound for ``seconds``, in the unit that ``format_duration`` uses."""
    if seconds >= 5400:
        unit = 3600
    elif seconds >= 90:
        unit = 60
    else:
        unit = 1
    magnitude = unit * 10.0 ** floor(log10(max(seconds, 0.001) / unit))
    bounds = (magnitude * factor for factor in (1, 2, 3, 4, 6, 8, 10, 20))
    return next(bound for bound in bounds if bound >= seconds)
