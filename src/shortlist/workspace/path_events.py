"""What a recorder saw of the file system while tests ran. Paths are absolute.

Times that order events are from the monotonic clock, which processes share and tests rarely mock.
"""

from collections.abc import Mapping
from typing import NamedTuple


class PathObservation(NamedTuple):
    """The state of a path as a test used it."""

    kind: str  # ``keys.FILE``, ``keys.STAT`` or ``keys.DIR``.
    path: str
    description: str  # As in ``PathState``. For ``keys.DIR``, the names, each followed by "/".
    inode: int
    change_time_ns: int
    test_end_time_ns: int
    has_subprocess: bool  # The test started a process, which may have written the path untraced.


class PathChange(NamedTuple):
    """The first time that a test created, overwrote, renamed or removed a path."""

    path: str
    time_ns: int


class MetadataChange(NamedTuple):
    """The state of a path just before a test set its times or its mode."""

    path: str
    change_time_ns: int
    digest: str  # Empty for a directory.


type PathEvent = PathObservation | PathChange | MetadataChange


def find_change_time(change_times: Mapping[str, int], path: str) -> int | None:
    """Return the earliest of the ``change_times`` of ``path`` and its ancestors, if any."""
    times = []
    while path and change_times:
        if path in change_times:
            times.append(change_times[path])
        path = path.rpartition("/")[0]
    return min(times, default=None)
