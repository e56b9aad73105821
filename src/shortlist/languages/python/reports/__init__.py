"""Python's part in the import and export of reports."""

from shortlist.languages.python.reports.support import REPORT_SUPPORT

__all__ = ["REPORT_SUPPORT"]
