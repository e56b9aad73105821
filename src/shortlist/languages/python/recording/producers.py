"""Treat a file that one test creates and a later one reads as a cache."""

from shortlist.languages.python.recording.fill_graph import FillGroup
from shortlist.languages.python.recording.fill_log import FillLog
from shortlist.model import keys
from shortlist.system.unpatched_os import DIRECTORY_PATH, MISSING_PATH, read_path_state


class _Producer:
    __slots__ = ("missing_paths", "paths", "start")

    def __init__(self, start: int) -> None:
        self.start = start
        self.paths: set[str] = set()
        self.missing_paths: set[str] = set()


class ProducerTracker:
    """A path's producer is the test or fixture that last changed it, or found it missing.

    All that a producer has used counts for those that read the path later.
    """

    def __init__(self, log: FillLog) -> None:
        self._log = log
        self._active: list[_Producer] = []
        self._groups_by_path: dict[str, FillGroup] = {}
        self._once_missing_paths: set[str] = set()

    def enter_context(self) -> None:
        """Handle the start of a test, a fixture or the collection of a file."""
        self._active.append(_Producer(len(self._log.entries)))

    def exit_context(self) -> None:
        """Handle the end of the innermost context."""
        producer = self._active.pop()
        paths = [
            path
            for path in list(producer.paths | producer.missing_paths)
            if read_path_state(path)[0] != MISSING_PATH
        ]
        if paths:
            fill = self._log.create_shared_fill([])
            self._log.add_window(fill, producer.start)
            self._groups_by_path |= dict.fromkeys(paths, fill.cache.group)
            self._once_missing_paths |= producer.missing_paths.intersection(paths)

    def add_change(self, path: str) -> None:
        """Make the innermost context the producer of ``path``."""
        if self._active:
            self._active[-1].paths.add(path)

    def add_use(self, kind: str, path: str, description: str) -> None:
        """Handle a use of ``path`` as a key of ``kind``. ``description`` is its state."""
        if description == MISSING_PATH and kind != keys.DIR:
            if self._active:
                self._active[-1].missing_paths.add(path)
        elif group := self._groups_by_path.get(path):
            # pytest creates its base directory during whichever test needs it first.
            is_file = kind == keys.FILE and not description.startswith(DIRECTORY_PATH)
            if is_file or path in self._once_missing_paths:
                self._log.entries.append(group)
