"""The values of the plan options, and their validation."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from shortlist.config.options import LEVELS, ORDERS
from shortlist.model.errors import ShortlistError

MAX_SHARD_COUNT = 10_000
MAX_BUDGET_SECONDS = 1e12
_NUMBER_PATTERN = r"(\d+\.?\d*|\.\d+)"
_SECONDS_BY_UNIT_PATTERN = {
    "h(?:rs?|ours?)?": 3600.0,
    "m(?:in(?:ute)?s?)?": 60.0,
    "s(?:ec(?:ond)?s?)?": 1.0,
    "ms": 0.001,
}
_DURATION_PATTERN = "".join(f"(?:{_NUMBER_PATTERN}{unit})?" for unit in _SECONDS_BY_UNIT_PATTERN)


@dataclass(frozen=True)
class PlanOptions:
    """The plan options, as the user wrote them."""

    since: str | None = None
    patch: str | None = None
    level: str | None = None
    order: str = "auto"
    top: int | None = None
    budget: str | None = None
    callers: int = 0
    shard: str | None = None
    all: bool = False
    platform: str = ""
    product: str = ""
    store: str | None = None
    read_only: bool = False
    seed: int = 0
    # Set by commands, never by users: exactly these tests run, in the suite's order.
    requested_tests: tuple[str, ...] | None = None


class Budget(NamedTuple):
    amount: float
    is_share: bool  # ``amount`` is a fraction of the full run, not a number of seconds.

    def to_seconds(self, full_run_seconds: float) -> float:
        return self.amount * full_run_seconds if self.is_share else self.amount


class Shard(NamedTuple):
    shard_index: int  # From 0.
    shard_count: int


def parse_budget(text: str) -> Budget:
    """Parse a value of ``--budget``. A number without a unit is a number of seconds."""
    compact = re.sub(r"(?<!\d) +| +(?!\d)", "", text.lower())
    if match := re.fullmatch(_NUMBER_PATTERN + "%", compact):
        budget = Budget(float(match[1]) / 100, is_share=True)
    elif re.fullmatch(_NUMBER_PATTERN, compact):
        budget = Budget(float(compact), is_share=False)
    elif match := re.fullmatch(_DURATION_PATTERN, compact):
        terms = zip(match.groups("0"), _SECONDS_BY_UNIT_PATTERN.values(), strict=True)
        budget = Budget(sum(float(number) * seconds for number, seconds in terms), is_share=False)
    else:
        budget = Budget(0, is_share=False)
    if not 0 < budget.amount <= (1 if budget.is_share else MAX_BUDGET_SECONDS):
        raise ShortlistError(
            f"--budget {text!r} isn't a time above zero or a share up to 100%: "
            "write it like 90s, 5m, 1h30m or 20%"
        )
    return budget


def parse_shard(text: str) -> Shard:
    """Parse a value of ``--shard``, such as "1/4"."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARD_COUNT:
        raise ShortlistError(
            f"--shard {text!r} isn't I/N with I from 1 to N, and N up to {MAX_SHARD_COUNT}: "
            "the first of four is 1/4"
        )
    return Shard(int(match[1]) - 1, int(match[2]))


def has_test_limit(options: PlanOptions) -> bool:
    """Return True if ``--top`` or ``--budget`` may omit affected tests."""
    return options.top is not None or options.budget is not None


def get_match_level(options: PlanOptions) -> str | None:
    """Return the level at which edits are matched. ``--order cover`` needs whole functions."""
    return "function" if options.order == "cover" and options.level != "file" else options.level


def validate_options(options: PlanOptions) -> None:
    """Raise an error that names the first invalid option in ``options``."""
    for name, value, choices in (
        ("order", options.order, ORDERS),
        ("level", options.level or LEVELS[0], LEVELS),
    ):
        if value not in choices:
            raise ShortlistError(f"--{name} {value!r} is unknown: use one of {', '.join(choices)}")
    if options.top is not None and options.top < 1:
        raise ShortlistError(f"--top {options.top} would run no test: give 1 or more")
    if options.callers < 0:
        raise ShortlistError(
            f"--callers {options.callers} is below zero: give the number of calls to follow upwards"
        )
    for name, text, expected in (
        ("since", options.since, "a revision"),
        ("patch", options.patch, "a file"),
    ):
        if text is not None and not text.strip():
            raise ShortlistError(
                f"--{name} is empty, as from a variable that isn't set: name {expected}"
            )
    if options.all and has_test_limit(options):
        raise ShortlistError(
            "--all runs every test, while --top and --budget leave some out: drop one of them"
        )
    if options.budget is not None:
        parse_budget(options.budget)
    if options.shard is not None:
        parse_shard(options.shard)
