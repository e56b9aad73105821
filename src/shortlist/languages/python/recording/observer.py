"""The receiver of what a process does. The line monitor and the listeners report to it."""

from types import CodeType, FrameType

from shortlist.system.unpatched_os import PathState

# An entry of a site directory. It becomes a ``dist:`` key once the tests are over.
INSTALLED = "installed:"

Dependencies = dict[str, int]  # The lines that ran, by key. Keys other than ``code:`` map to 0.


class Observer:
    """Ignores every event. The test process and child processes each have a subclass."""

    def add_code(self, code: CodeType, key: str, frame: FrameType) -> None:
        """Handle the first start of ``code``, in ``frame``. Only the project's has a ``key``."""

    def enter_top_level(self, path: str, frame: FrameType) -> None:
        """Handle the start of the module at ``path``, or of the body of one of its classes."""

    def record_top_level_line(self, frame: FrameType, line: int) -> None:
        """Handle the module or class body in ``frame`` reaching ``line``."""

    def exit_top_level(self, frame: FrameType) -> None:
        """Handle the end of the module or class body in ``frame``, even by an exception."""

    def record_read(self, key: str, frame: FrameType | None) -> None:
        """Handle a read of the input ``key`` by the code in ``frame``."""

    def record_lookup(self, lookup_keys: frozenset[str], frame: FrameType) -> None:
        """Handle a lookup by computed name, which the code in ``frame`` makes."""

    def record_environment_walk(self, frame: FrameType) -> None:
        """Handle an iteration over the whole environment by the code in ``frame``."""

    def record_environment_transfer(self, environment: object) -> None:
        """Handle the imminent start of a process with ``environment``, a copy of this one's."""

    def record_shared_read(self, key: str) -> None:
        """Handle a read of ``key`` whose result any later test may use."""

    def record_write(self, subject: str) -> None:
        """Handle the creation or overwriting of the file that keys name as ``subject``."""

    def record_path_state(self, kind: str, path: str, state: PathState) -> None:
        """Handle a use of the absolute ``path``, which has ``state``, as a key of ``kind``."""

    def record_path_change(self, path: str) -> None:
        """Handle the imminent creation, modification or removal of the absolute ``path``."""

    def record_metadata_change(self, path: str) -> None:
        """Handle an imminent change to the times or the mode of the absolute ``path``."""

    def record_launch(self, command: list[str], directory: str) -> None:
        """Handle the imminent start of ``command`` in ``directory``."""

    def mark_incomplete(self, reason: str) -> None:
        """Handle a loss of events, which ``reason`` describes."""
