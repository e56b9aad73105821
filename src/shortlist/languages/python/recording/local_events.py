"""A second ``sys.monitoring`` tool, for events on chosen code objects.

The line monitor's tool can't serve: once its global start event has returned ``DISABLE`` for a
code object, a local start event of the same tool stays disabled too.
"""

import sys
from types import CodeType

from shortlist.languages.python.recording.operands import get_address
from shortlist.languages.python.recording.tool_ids import ToolIdReservation
from shortlist.system.runtime_types import Any, Callable

DISABLE = sys.monitoring.DISABLE
EVENTS = sys.monitoring.events


class LocalEventTool:
    """Enables events per code object. ``loss_listener`` is called if the tool loses its id."""

    def __init__(self, loss_listener: Callable[[], None]) -> None:
        self._loss_listener = loss_listener
        self._reservation = ToolIdReservation(self._move_to_id)
        self._monitoring = self._reservation.functions
        self._tool_id: int | None = None
        self._callbacks: dict[int, Callable[..., Any]] = {}
        self._enabled: dict[int, tuple[CodeType, int]] = {}  # By the code object's address.

    def start_tool(self) -> bool:
        """Take a tool id, and return False if there is none."""
        self._tool_id = self._reservation.reserve_id()
        self._move_to_id(self._tool_id)
        return self._tool_id is not None

    def protect_id(self) -> None:
        """Keep other code from freeing the id, since nothing will call ``stop_tool``."""
        self._reservation.can_detect_loss = False

    def stop_tool(self) -> None:
        """Disable every event, and report the loss of the id if other code has freed it."""
        if not self._reservation.is_held():
            self._loss_listener()
        for event in list(self._callbacks):
            self.remove_callback(event)
        self._enabled.clear()
        self._tool_id = None

    def register_callback(self, event: int, callback: Callable[..., Any]) -> None:
        """Call ``callback`` wherever ``event`` is enabled."""
        self._callbacks[event] = callback
        if self._tool_id is not None:
            self._monitoring.register_callback(self._tool_id, event, callback)

    def remove_callback(self, event: int) -> None:
        """Ignore ``event`` from now on."""
        self._callbacks.pop(event, None)
        if self._tool_id is not None and self._reservation.is_held():
            self._monitoring.register_callback(self._tool_id, event, None)

    def enable_events(self, code: CodeType, events: int) -> None:
        """Add ``events`` to those that ``code`` fires."""
        address = get_address(code)
        enabled = self._enabled[address][1] if address in self._enabled else 0
        if events & ~enabled:
            self._enabled[address] = code, enabled | events
            self._set_events(code, enabled | events)

    def restart_events(self, code: CodeType, events: int) -> None:
        """Undo ``DISABLE`` for ``events`` in ``code``. Its other events stay as they are."""
        if entry := self._enabled.get(get_address(code)):
            self._set_events(code, entry[1] & ~events)
            self._set_events(code, entry[1])

    def _set_events(self, code: CodeType, events: int) -> None:
        if self._tool_id is not None:
            try:
                self._monitoring.set_local_events(self._tool_id, code, events)
            except ValueError:  # The code under test has freed the id.
                self._move_to_id(None)

    def _move_to_id(self, tool_id: int | None) -> None:
        if self._tool_id is None:
            return
        self._tool_id = tool_id
        if tool_id is None:
            self._loss_listener()
            return
        for event, callback in self._callbacks.items():
            self._monitoring.register_callback(tool_id, event, callback)
        for code, events in list(self._enabled.values()):
            self._set_events(code, events)
