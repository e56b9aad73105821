"""``ReportSupport`` for C and C++."""

from typing import override

from shortlist.coverage_io.language import ReportSupport
from shortlist.languages.c import naming
from shortlist.model.record import Row


class CReportSupport(ReportSupport):
    counts_whole_functions = True  # Function hooks give no list of executable lines.

    @override
    def is_startup_row(self, row: Row) -> bool:
        return row.name.startswith(naming.STARTUP_PREFIX)


REPORT_SUPPORT = CReportSupport()
