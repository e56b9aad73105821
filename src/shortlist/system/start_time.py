"""When this interpreter started."""

import os
import sys
import time

_START_TICKS_INDEX = 19  # In /proc/self/stat, among the fields after the command's name.


def get_interpreter_start_time_ns() -> int:
    """Return the time at which this interpreter started, or was forked.

    The kernel's time alone is too early after an ``exec``, as in ``sh -c "git pull && pytest"``.
    The time from ``shortlist.startup`` alone is too early after a fork.
    """
    hook_time_ns: int = getattr(sys, "_shortlist_start_time_ns", 0)
    start_time_ns = max(hook_time_ns, _read_process_start_time_ns())
    return start_time_ns or time.time_ns() - time.process_time_ns()


def _read_process_start_time_ns() -> int:
    """Return the end of the clock tick in which this process was created, or 0 if unknown."""
    if sys.platform != "linux":
        return 0
    try:
        with open("/proc/self/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[_START_TICKS_INDEX])
    except OSError, ValueError, IndexError:
        return 0
    boot_time_ns = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return boot_time_ns + (ticks + 1) * 1_000_000_000 // os.sysconf("SC_CLK_TCK")
