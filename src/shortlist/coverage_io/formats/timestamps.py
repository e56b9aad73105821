"""Determine when a report was made."""

import re
from datetime import UTC, datetime
from pathlib import Path

from shortlist.coverage_io.formats.report import Report, Timestamp

SECOND_NS = 1_000_000_000
MILLISECOND_NS = 1_000_000
# The year 2000. Tools write earlier times, such as 0, as placeholders.
MIN_EPOCH_SECONDS = 946_684_800
MIN_EPOCH_MILLISECONDS = MIN_EPOCH_SECONDS * 1000
_TIME_OF_DAY = re.compile(r"\d:\d\d:\d\d([.,]\d*[1-9])?")


def add_timestamp(report: Report, text: str | None) -> None:
    """Add ``text`` to ``report`` if it is an ISO 8601 time, or epoch seconds or milliseconds."""
    text = (text or "").strip()
    time_of_day = _TIME_OF_DAY.search(text)
    candidates_ns: list[int] = []
    try:
        if text.isdecimal():
            unit_ns = MILLISECOND_NS if int(text) >= MIN_EPOCH_MILLISECONDS else SECOND_NS
            candidates_ns = [(int(text) + 1) * unit_ns]
        elif time_of_day:
            moment = datetime.fromisoformat(text)
            unit_ns = MILLISECOND_NS if time_of_day[1] else SECOND_NS
            moments = [moment] if moment.tzinfo else [moment, moment.replace(tzinfo=UTC)]
            candidates_ns = [int(each.timestamp() * SECOND_NS) + unit_ns for each in moments]
    except ValueError, OverflowError, OSError:
        return
    if candidates_ns and min(candidates_ns) > MIN_EPOCH_SECONDS * SECOND_NS:
        report.timestamps.add(Timestamp(tuple(candidates_ns)))


def get_report_time(report: Report, file: Path) -> int:
    """Return the earliest of the times of ``file`` and the timestamps in its ``report``, in ns.

    Copying or downloading a report renews the times of the file, but not the timestamps.
    """
    status = file.stat()
    file_time_ns = min(status.st_mtime_ns, status.st_ctime_ns)
    times_ns = [file_time_ns]
    for timestamp in report.timestamps:
        # An interpretation that postdates the file has the wrong time zone.
        plausible = [each for each in timestamp.candidates_ns if each <= file_time_ns + SECOND_NS]
        times_ns.append(max(plausible, default=file_time_ns))
    return min(times_ns)
