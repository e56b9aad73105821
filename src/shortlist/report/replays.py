"""Read what a report shows of the output of ``shortlist replay commits|mutants --format json``."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from shortlist.model.errors import ShortlistError

MAX_FILE_BYTES = 256 << 20
MAX_TOTAL_RATIO = 1e9
FORMAT_HINT = "write it with shortlist replay commits|mutants --format json"


class ReplayedChange(NamedTuple):
    title: str
    selected_fraction: float  # Of all tests.
    inclusiveness: float | None  # The fraction of its failures that were selected; None if none.
    failure_count: int
    missed_tests: list[str]


class ReplayResult(NamedTuple):
    name: str
    kind: str  # "commits" or "mutants".
    changes: list[ReplayedChange]
    inclusiveness: float | None
    selected_fraction: float | None
    time_ratio: float | None


def read_replay(path: Path) -> ReplayResult:
    """Return the result in the file at ``path``. Raise ``ShortlistError`` if it is invalid."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ShortlistError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB: replay fewer changes")
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ShortlistError(f"{path} isn't valid JSON ({error}): {FORMAT_HINT}") from error
    try:
        changes = [
            ReplayedChange(
                f"{change['id']} {change['title']}",
                _parse_ratio(change["share"], 1) or 0.0,
                _parse_ratio(change["inclusiveness"], 1),
                int(change["failing"]),
                list(map(str, change["missed"])),
            )
            for change in data["changes"]
        ]
        totals = (
            _parse_ratio(data["total"][key], MAX_TOTAL_RATIO)
            for key in ("inclusiveness", "share", "time_ratio")
        )
        return ReplayResult(path.name, str(data["replay"]), changes, *totals)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ShortlistError(
            f"{path} isn't the result of replaying commits or mutants: {FORMAT_HINT}"
        ) from error


def _parse_ratio(value: Any, maximum: float) -> float | None:
    if value is None:
        return None
    if not 0 <= value <= maximum:
        raise ValueError(f"{value!r} is not between 0 and {maximum:g}")
    return float(value)
