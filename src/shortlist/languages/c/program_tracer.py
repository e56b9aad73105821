"""The component ``program_tracer``: trace the C and C++ programs that other tests start."""

from shortlist.languages.c.recording.launches import LaunchInterceptor
from shortlist.model.record import Record
from shortlist.runners.program_tracer import ProgramTracer
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.languages.c.runners.launch_dependencies import add_launch_dependencies


class _NativeProgramTracer(LaunchInterceptor):
    def finalize_records(self, tree: WorkingTree) -> list[Record]:
        try:
            return add_launch_dependencies(self, tree) if self.launches else []
        finally:
            self.delete_traces()


def create_tracer() -> ProgramTracer:
    """Return a tracer that has no effect until a test starts an instrumented program."""
    return _NativeProgramTracer()
