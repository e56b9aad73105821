"""Isolate shortlist's own code, so that an error in it neither crashes pytest nor skips a test."""

import warnings
from types import TracebackType
from warnings import catch_warnings

from shortlist.model.errors import ShortlistError
from shortlist.system.diagnostics import is_debugging


class ErrorBoundary:
    """A re-entrant context manager that suppresses exceptions and ignores warnings.

    The project's warning filters would otherwise turn a warning in our code into an exception.
    """

    def __init__(self) -> None:
        self.error_message: str | None = None  # That of the first exception.
        self._warning_contexts: list[catch_warnings[None]] = []

    def __enter__(self) -> None:
        context = catch_warnings(module=warnings, action="ignore")
        context.__enter__()
        self._warning_contexts.append(context)

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        self._warning_contexts.pop().__exit__(None, None, None)
        if not isinstance(error, Exception) or is_debugging():
            return False
        if self.error_message is None:
            is_expected = isinstance(error, ShortlistError | OSError)
            self.error_message = str(error) if is_expected else f"internal error: {error!r}"
        return True
