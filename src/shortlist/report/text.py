"""Format percentages and user-supplied text, for both HTML and Markdown."""

import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: str) -> str:
    """Return ``text`` as one line, in which no control character can hide or reorder others."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def format_percent(fraction: float | None) -> str:
    """Return ``fraction`` as a percentage, which is never rounded to 0% or 100%."""
    if fraction is None:
        return "n/a"
    percent = round(100 * fraction, 1)
    if fraction and not percent:
        return "<0.1%"
    if percent == 100 and fraction < 1:
        return ">99.9%"
    return f"{percent:g}%"
