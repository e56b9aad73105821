"""The result that the plugin returns, through a temporary file, to the command that started it."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path

from shortlist.model.plan import Plan
from shortlist.system.files import write_atomically


@dataclass(frozen=True)
class SessionResult:
    exit_status: int  # One of pytest's.
    plan: Plan | None = None
    outcomes: dict[str, str] = field(default_factory=dict)  # By test id, in the order of the run.
    seconds: dict[str, float] = field(default_factory=dict)
    failed_files: list[str] = field(default_factory=list)  # Those that fail to collect.
    error_message: str | None = None  # An error in shortlist, after which every test ran.


def write_session_result(path: Path, result: SessionResult) -> None:
    """Write ``result`` to ``path``."""
    write_atomically(path, pickle.dumps(result))


def read_session_result(path: Path) -> SessionResult | None:
    """Return the result at ``path``, or None if pytest ended without writing one."""
    return pickle.loads(path.read_bytes()) if path.exists() else None
