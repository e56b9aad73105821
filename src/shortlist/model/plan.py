"""Which tests to run, in what order, and why."""

from dataclasses import dataclass, field
from typing import NamedTuple

from shortlist.model.rule import Rule


class Reason(NamedTuple):
    """One link in the chain from an edit to a test."""

    rule: Rule
    text: str
    path: str = ""
    line: int = 0
    name: str = ""
    cause: Reason | None = None

    @property
    def chain(self) -> list[Reason]:
        """The links in order, starting at the edit."""
        links = [self]
        while links[-1].cause:
            links.append(links[-1].cause)
        return links[::-1]

    def __str__(self) -> str:
        location = f"{self.path}:{self.line}" if self.line else self.path
        return f"{location}: {self.text}" if location else self.text


NEW = Reason(Rule.NEW, "no record yet")
FAILED = Reason(Rule.FAILED, "failed last time")
ALWAYS = Reason(Rule.ALWAYS, "marked to run always")
UNAFFECTED = Reason(Rule.ALL, "not affected, but --all was given")


class SelectedTest(NamedTuple):
    id: str
    reasons: tuple[Reason, ...]
    seconds: float | None = None  # None until it has run once.
    test_file: str = ""
    weight: int = 0  # Its summed cover weight, under ``--order cover``.
    score: float = 0.0  # Higher runs earlier.
    value: float = 0.0  # The benefit of running it, whatever it costs. ``--budget`` maximizes this.


@dataclass(frozen=True, eq=False)  # Two set-ups may have the same duration and the same tests.
class SharedSetup:
    """Set-up that costs ``seconds`` once per process, if any of ``tests`` runs."""

    seconds: float
    tests: frozenset[str]


@dataclass
class Plan:
    suite: str
    total_count: int
    tests: list[SelectedTest]
    omitted_tests: list[SelectedTest] = field(default_factory=list)  # Cut by --top or --budget.
    saved_seconds: float = 0.0
    diagnostics: list[str] = field(default_factory=list)
    other_shard_count: int = 0  # Affected tests that belong to other shards.
    # Those that the affected tests need, for a budget across several suites.
    shared_setups: list[SharedSetup] = field(default_factory=list, compare=False)
