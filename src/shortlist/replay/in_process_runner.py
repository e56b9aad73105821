"""The test runners that a worker runs in its own process, with an event for each test."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, cast

from shortlist.replay.run_filter import RunFilter
lazy from shortlist.config.plan_options import PlanOptions
lazy from shortlist.impact.language import get_languages

type EventEmitter = Callable[..., None]


class InProcessRunner(Protocol):
    """A language's optional ``replay`` module. Other suites run through ``Suite.run_plan``."""

    __name__: str  # By which a worker imports the module.

    def supports_suite(self, table: Mapping[str, Any]) -> bool:
        """Return True if this module runs the suite with the settings ``table``."""

    def get_configured_arguments(self, table: Mapping[str, Any]) -> list[str]:
        """Return the runner's arguments in ``table``. Their paths start at the project root."""

    def build_selection_arguments(self, options: PlanOptions, suite_name: str | None) -> list[str]:
        """Return the arguments that make the runner select and record with ``options``."""

    def run_tests(
        self,
        arguments: Sequence[str],
        test_filter: RunFilter,
        original_root: str,
        emit_event: EventEmitter,
    ) -> int:
        """Run the tests that ``test_filter`` accepts, and return the exit status.

        The arguments of each call of ``emit_event`` are one of:

        - "collection_error", the file's id or ""
        - "listed", all test ids
        - "started", a test id
        - "finished", a test id, whether it failed, its seconds
        - "imported_from_original", a module's name, its path inside ``original_root``
        """


def find_in_process_runner(table: Mapping[str, Any]) -> InProcessRunner | None:
    """Return the module that runs the suite with the settings ``table``, if there is one."""
    for language in get_languages():
        runner = cast(InProcessRunner | None, language.import_component("replay"))
        if runner and runner.supports_suite(table):
            return runner
    return None
