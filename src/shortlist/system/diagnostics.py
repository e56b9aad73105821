"""The logger for diagnostics, which go to standard error with the prefix "shortlist: "."""

import logging
import os
import sys


class _StandardErrorHandler(logging.Handler):
    """Look ``sys.stderr`` up for each record, because test runners replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"shortlist: {record.getMessage()}", file=sys.stderr, flush=True)


# It has a manager of its own, so that the logging configuration of the project under test, such as
# logging.disable() or dictConfig(), neither silences nor captures it.
logger = logging.Manager(logging.RootLogger(logging.INFO)).getLogger("shortlist")
logger.addHandler(_StandardErrorHandler())


def is_debugging() -> bool:
    """Return True if internal errors must be raised, instead of making every test run."""
    return bool(os.environ.get("SHORTLIST_DEBUG"))
