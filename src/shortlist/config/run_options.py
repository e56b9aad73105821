"""The options that say how tests run, as opposed to which."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class RunOptions:
    arguments: Sequence[str] = ()  # What followed ``--``.
    jobs: int | None = None
    timeout: float | None = None
    junit: str | None = None  # The path of the JUnit report to write.
    has_other_suites: bool = False  # The same command runs other suites too.
