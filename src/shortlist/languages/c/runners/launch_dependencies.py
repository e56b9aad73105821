"""Add the dependencies of traced C and C++ programs to the tests that started them."""

from contextlib import closing

from shortlist.languages.c.recording.launches import LaunchInterceptor
from shortlist.languages.c.runners.preload_recording import create_recorder
from shortlist.model import keys
from shortlist.model.record import Record
from shortlist.runners.observation import Observation
from shortlist.workspace.tree import WorkingTree


def add_launch_dependencies(launches: LaunchInterceptor, tree: WorkingTree) -> list[Record]:
    """Add the dependencies of each of ``launches`` to its sinks, and return the shared records."""
    if not launches.launches or launches.traces is None:
        return []
    with closing(launches.traces):
        recorder = create_recorder(tree, launches.traces)
        observations = [
            recorder.consume_trace(launch.trace_directory, launch.pid, launch.start_time_ns)
            if launch.pid
            else Observation({keys.TREE: 0})  # It was not traced, so it may read any file.
            for launch in launches.launches
        ]
        records = recorder.finalize_records()
    for launch, observation in zip(launches.launches, observations, strict=True):
        if keys.TREE in observation.dependencies:
            observation.add_keys(launch.untraced_keys)
        for sink in launch.sinks:
            sink.incomplete_reason = sink.incomplete_reason or observation.incomplete_reason
            for key, lines in observation.dependencies.items():
                sink.dependencies[key] = sink.dependencies.get(key, 0) | lines
    incomplete_messages = (
        f"some tests will run again: {observation.incomplete_reason}"
        for observation in observations
        if observation.incomplete_reason
    )
    launches.diagnostics += dict.fromkeys([*recorder.diagnostics, *incomplete_messages])
    return records
