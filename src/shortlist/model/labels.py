"""The labels that keep records apart within a store."""

from typing import NamedTuple


class Labels(NamedTuple):
    platform: str = ""
    product: str = ""

    def __str__(self) -> str:
        options = [f"--{name} {label!r}" for name, label in self._asdict().items() if label]
        return " ".join(options) or "no label"
