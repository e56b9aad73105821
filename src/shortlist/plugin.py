"""The pytest entry point. Every pytest run loads it, so it imports almost nothing until enabled.

The imports inside functions cannot be lazy: pytest reads every attribute of a plugin's module.
"""

import sys
import warnings
from collections.abc import Generator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from time import time_ns

import pytest

from shortlist.config.options import PLAN_OPTIONS

HIDDEN_HELP = "==SUPPRESS=="  # argparse's marker for an option that --help omits.
# These imply --shortlist. The others, such as the store's location, only configure it.
ENABLING_OPTIONS = ("since", "patch", "top", "budget", "shard", "all")
# Set by shortlist for the pytest processes that it starts.
INTERNAL_OPTIONS = ("suite", "result-file", "request-file", "coverage-file")


class OwnModuleFinder:
    """Finds our modules before pytest's assertion rewriter, which costs more than a small run."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("shortlist.") else None


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shortlist", "run only the tests that a change can break")
    group.addoption(
        "--shortlist", action="store_true", help="Run the affected tests, and record them."
    )
    for name, value_type, metavar, help_text in PLAN_OPTIONS:
        option = f"--shortlist-{name}"
        if value_type is bool:
            group.addoption(option, action="store_true", default=None, help=help_text)
        elif isinstance(value_type, tuple):
            group.addoption(option, choices=value_type, help=help_text)
        else:
            group.addoption(option, type=value_type, metavar=metavar, help=help_text)
    for name in INTERNAL_OPTIONS:
        group.addoption(f"--shortlist-{name}", help=HIDDEN_HELP)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    options = vars(early_config.known_args_namespace)
    is_implied = any(options[f"shortlist_{name}"] is not None for name in ENABLING_OPTIONS)
    if not (options["shortlist"] or is_implied):
        return (yield)
    with warnings.catch_warnings(action="ignore"):
        early_config.pluginmanager.register(_create_plugin(early_config), "shortlist-session")
    try:
        return (yield)
    except SystemExit as request:
        if request.code or options["help"]:
            raise
        raise SystemExit("shortlist: the run has failed, because a conftest exited") from request


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "always: under --shortlist, run this test whatever has changed."
    )


def _create_plugin(config: pytest.Config) -> object:
    start_time_ns = time_ns()
    sys.meta_path.insert(0, OwnModuleFinder)
    if total_path := config.known_args_namespace.shortlist_coverage_file:
        from shortlist.languages.python.runners.coverage_threshold import CoverageTotalWriter

        return CoverageTotalWriter(Path(total_path))
    from shortlist.languages.python.runners.pytest_plugin import ShortlistPlugin

    return ShortlistPlugin(config, start_time_ns)
