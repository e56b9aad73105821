"""Format counts, durations and sizes for messages."""


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return ``count`` followed by ``noun``, or by ``plural`` (default: ``noun`` + "s")."""
    return f"{count:,} {select_plural(count, noun, plural)}"


def select_plural(count: int, singular: str, plural: str | None = None) -> str:
    """Return ``singular`` if ``count`` is 1, and otherwise ``plural`` or ``singular`` + "s"."""
    return singular if count == 1 else plural or f"{singular}s"


def format_duration(seconds: float) -> str:
    """Return ``seconds`` in the unit that suits its magnitude, such as "7 ms" or "1.5 min"."""
    if 0 < seconds < 0.01:
        return f"{seconds * 1000:.2g} ms" if seconds < 0.00995 else "10 ms"
    if seconds < 1:
        return f"{seconds:.2f} s"
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def format_size(byte_count: int) -> str:
    """Return ``byte_count`` in kB or MB."""
    return f"{byte_count / 1e6:,.1f} MB" if byte_count >= 1e6 else f"{byte_count / 1e3:.0f} kB"
