"""Run pytest for a replay. This implements ``InProcessRunner``.

The timed process loads this module, so it imports lazily.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

lazy import pytest

lazy from shortlist.config.plan_options import PlanOptions
lazy from shortlist.languages.python.replay_plugin import TestEventPlugin, TestFilter
lazy from shortlist.languages.python.runners.arguments import format_plugin_arguments


def supports_suite(table: Mapping[str, Any]) -> bool:
    """Return True if ``table`` has the settings of a pytest suite."""
    return bool(table["kind"] == "pytest")


def get_configured_arguments(table: Mapping[str, Any]) -> list[str]:
    """Return the arguments for pytest in the suite settings ``table``."""
    return list(table.get("args", []))


def build_selection_arguments(options: PlanOptions, suite_name: str | None) -> list[str]:
    """Return the arguments that make pytest select and record ``suite_name`` with ``options``."""
    arguments = ["--shortlist", f"--shortlist-store={options.store}"]
    arguments += format_plugin_arguments(asdict(options))
    if suite_name:
        arguments.append(f"--shortlist-suite={suite_name}")
    return arguments


def run_tests(
    arguments: Sequence[str],
    test_filter: TestFilter,
    original_root: str,
    emit_event: Callable[..., None],
) -> int:
    """Run pytest with ``arguments`` and a ``TestEventPlugin``, and return its exit status."""
    sys.argv[1:] = arguments
    plugin = TestEventPlugin(test_filter, original_root, emit_event)
    return pytest.main(list(arguments), plugins=[plugin])
