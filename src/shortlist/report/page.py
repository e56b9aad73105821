"""The HTML page. It has no script and loads nothing, so it works as an attachment or artifact."""

import time

from shortlist.model.errors import require_extra
from shortlist.report.charts import build_bar_chart, build_dots
from shortlist.report.content import ReportContent
from shortlist.report.text import escape_unprintable, format_percent
from shortlist.system.formatting import format_count, format_duration

TEMPLATE_LIMITS = {
    "MAX_TABLE_ROW_COUNT": 2000,
    "MAX_EXPANDED_ROW_COUNT": 12,
    "MAX_LIST_ITEM_COUNT": 20,
}


def render_page(content: ReportContent) -> str:
    """Return ``content`` as an HTML document."""
    with require_extra("html"):
        from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("shortlist.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_unprintable(value) if type(value) is str else value,
    )
    environment.filters.update(
        build_bar_chart=build_bar_chart,
        build_dots=build_dots,
        format_count=format_count,
        format_duration=format_duration,
        format_number="{:,}".format,
        format_percent=format_percent,
        format_timestamp=_format_timestamp,
    )
    environment.globals.update(TEMPLATE_LIMITS)
    return environment.get_template("page.html").render(report=content, now=time.time())


def _format_timestamp(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(timestamp))
