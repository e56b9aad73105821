"""Collect the evidence from which ``ChangeMonitor`` finds the paths that changed during a run."""

from stat import S_ISREG

from shortlist.model import keys
from shortlist.system.unpatched_os import (
    DIRECTORY_PATH,
    FILE_PATH,
    PathState,
    UnpatchedOS,
    read_path_state,
)
from shortlist.workspace.path_events import (
    MetadataChange,
    PathChange,
    PathEvent,
    PathObservation,
    find_change_time,
)

type _ObservedState = tuple[str, str, PathState]  # With the kind of key, and the path.


class PathHistory:
    """The states in which tests found paths, and the changes that they made. Paths are absolute."""

    def __init__(self) -> None:
        self.has_subprocess = False  # The current test started one that logs no path events.
        self._pending_states: list[_ObservedState] = []
        self._observations: dict[_ObservedState, PathObservation] = {}
        self._change_times: dict[str, int] = {}
        self._metadata_changes: dict[str, MetadataChange] = {}

    def add_state(self, kind: str, path: str, state: PathState) -> None:
        """Note that the current test used ``path`` in ``state``, as a key of ``kind``."""
        if path not in self._change_times and (kind, path, state) not in self._observations:
            self._pending_states.append((kind, path, state))

    def add_change(self, path: str) -> None:
        """Note that the current test changes ``path``."""
        self._change_times.setdefault(path, UnpatchedOS.monotonic_ns())

    def add_metadata_change(self, path: str) -> None:
        """Note the content of ``path`` before a test first sets its times or its mode."""
        if path in self._metadata_changes:
            return
        description, _, change_time_ns = read_path_state(path)
        if description.startswith(FILE_PATH) and _is_regular_file(path):
            with UnpatchedOS.file(path) as file:
                digest = keys.hash_bytes(file.readall())
            self._metadata_changes[path] = MetadataChange(path, change_time_ns, digest)
        elif description == DIRECTORY_PATH:
            self._metadata_changes[path] = MetadataChange(path, change_time_ns, "")

    def end_test(self) -> None:
        """End the current test. A later change is no longer its own."""
        if self._pending_states:
            end_time_ns = UnpatchedOS.monotonic_ns()
            pending_states, self._pending_states = self._pending_states, []
            for kind, path, state in set(pending_states):
                observation = PathObservation(kind, path, *state, end_time_ns, self.has_subprocess)
                self._observations.setdefault((kind, path, state), observation)
        self.has_subprocess = False

    def list_events(self) -> list[PathEvent]:
        """Return all the evidence."""
        changes = (PathChange(path, time_ns) for path, time_ns in self._change_times.items())
        return [*self._observations.values(), *changes, *self._metadata_changes.values()]

    def map_inputs_to_change_time(self) -> dict[str, int]:
        """Return the first observed ctime of each path that tests used and did not change."""
        return {
            each.path: each.change_time_ns
            for each in reversed(self._observations.values())
            if find_change_time(self._change_times, each.path) is None
        }


def _is_regular_file(path: str) -> bool:
    return S_ISREG(UnpatchedOS.stat(path).st_mode)
