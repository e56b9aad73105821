"""Capture what a live statement prints, while the output still reaches the user."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

MAX_CAPTURED_LENGTH = 20_000  # In characters: twice the length that is ever asserted.


class _TeeStream:
    def __init__(self, stream: Any, capture: OutputCapture) -> None:
        self._stream, self._capture = stream, capture

    def write(self, text: str) -> Any:
        if len(self._capture.text) < MAX_CAPTURED_LENGTH and not self._capture.is_paused:
            self._capture.text += text[:MAX_CAPTURED_LENGTH]
        return self._stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class OutputCapture:
    def __init__(self) -> None:
        self.text = ""
        self.is_paused = False

    @contextmanager
    def tee_stdout(self, owner: Any) -> Iterator[None]:
        """Copy ``owner.stdout`` to ``text``. A stream that the block installs is left in place."""
        original = owner.stdout
        owner.stdout = tee = _TeeStream(original, self)
        try:
            yield
        finally:
            if owner.stdout is tee:
                owner.stdout = original


def format_safely(formatter: Callable[[object], str], value: object) -> str:
    """Return ``formatter(value)`` truncated, or the type's name if ``value`` raises an error."""
    try:
        return str(formatter(value))[:MAX_CAPTURED_LENGTH]
    except Exception:
        return f"<{type(value).__name__}>"
