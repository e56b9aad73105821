"""How one language's recorder traces the compiled programs that its tests start."""

from collections.abc import Callable, Iterable
from typing import Protocol

from shortlist.impact.language import get_languages
from shortlist.model.lines import Lines
from shortlist.model.record import Record
from shortlist.workspace.tree import WorkingTree


class DependencySink(Protocol):
    """A test, or work that tests share."""

    dependencies: dict[str, Lines]
    incomplete_reason: str


class ProgramTracer(Protocol):
    diagnostics: list[str]

    def expect_launch(
        self,
        command: list[str],
        paths: Iterable[str],
        sink: DependencySink,
        list_untraced_keys: Callable[[], list[str]],
    ) -> bool:
        """Return True if ``command``, which is about to start, will be traced for ``sink``.

        It is traced if one of ``paths``, the files that it names, is instrumented.
        """

    def share_running_programs(
        self, sink: DependencySink, is_running: Callable[[int], bool]
    ) -> None:
        """Credit ``sink`` too with the programs still running, such as an earlier test's server."""

    def stop_tracing(self) -> None:
        """Remove the hooks from this process."""

    def finalize_records(self, tree: WorkingTree) -> list[Record]:
        """Fill in the sinks' dependencies, and return the records that they share."""


def create_program_tracer() -> ProgramTracer:
    """Return the tracer of the language that has the component ``program_tracer``."""
    components = (language.import_component("program_tracer") for language in get_languages())
    tracer: ProgramTracer = next(filter(None, components)).create_tracer()
    return tracer
