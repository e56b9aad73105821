"""The reasons for dropping a statement that several languages report."""

from shortlist.extract.model import SIDE_EFFECTS

INSPECTION = "inspection, not behaviour"


def describe_typo(detail: str) -> str:
    """Return the reason for a statement that failed with ``detail``, such as "NameError"."""
    return f"a typo ({detail})"


def describe_blocked_effect(effect: str) -> str:
    """Return the reason for a statement that attempted ``effect``, a key of ``SIDE_EFFECTS``."""
    return f"held back: it would {SIDE_EFFECTS[effect]} (see --allow {effect})"


def describe_environment_read(name: str) -> str:
    """Return the reason for a statement that depends on the environment variable ``name``."""
    return f"it depends on the value of the environment variable {name}"


def describe_excess_depth(max_depth: int) -> str:
    """Return the reason for a statement whose syntax tree is deeper than ``max_depth``."""
    return f"it is nested more than {max_depth} levels deep"
