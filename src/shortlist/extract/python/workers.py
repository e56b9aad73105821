"""Start the processes that run user code: ``runner``, ``script_tracer`` and ``verifier``."""

import json
import os
import sys
from typing import Any


def build_worker_command(module_name: str) -> list[str]:
    """Return the command that calls ``main`` in this package's module ``module_name``."""
    return [sys.executable, "-P", "-c", f"from {__package__}.{module_name} import main; main()"]


def initialize_worker() -> dict[str, Any]:
    """Return the plan, and make the project importable as in the REPL, but without bytecode."""
    with open(sys.argv.pop(), encoding="utf-8") as file:
        plan: dict[str, Any] = json.load(file)
    sys.path[:0] = [plan["project"], *plan["paths"]]
    sys.dont_write_bytecode = True
    # No user is present to continue from a breakpoint, or to close a plot's window.
    os.environ.update(PYTHONBREAKPOINT="0", MPLBACKEND="agg")
    return plan
