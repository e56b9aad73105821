"""The paths that tools create as by-products. None of them is a test's input."""

import re

_EXCLUDED_PATH = re.compile(
    r"(^|/)(\.git|\.shortlist|\.shortlist-\w+\.tmp|__pycache__|\.(pytest|mypy|ruff)_cache"
    r"|pytest-cache-files-[^/]*|\.hypothesis|\.tox|\.nox|\.coverage(\.[^/]*)?|\.testmondata[^/]*"
    r"|\.DS_Store|[^/]*\.(pyc|gcda))(/|$)"
)


def is_excluded_path(path: str) -> bool:
    """Return True if ``path`` is a tool's by-product, or lies inside one."""
    return _EXCLUDED_PATH.search(path) is not None
