"""Errors that reach the user as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class ShortlistError(Exception):
    """Invalid usage or input. The message names the input, the cause and the remedy."""


class StoreError(ShortlistError):
    """The store cannot be read or written. Tests run without it."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import inside the block into an error that names the missing ``extra``."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ShortlistError(
            f"this needs {error.name}, which comes with the '{extra}' extra: "
            f"run pip install '.[{extra}]' in shortlist's source directory"
        ) from error
