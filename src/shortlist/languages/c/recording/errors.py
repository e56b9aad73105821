"""The error that makes a test's record incomplete."""

from shortlist.model.errors import ShortlistError


class CoverageDataError(ShortlistError):
    """Counters, hook data or debug information are missing, corrupt or from another build."""
