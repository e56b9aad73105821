"""Take a ``sys.monitoring`` tool id without denying any id to the code under test."""

import sys
from types import SimpleNamespace

from shortlist.system.interception import BuiltinWrapper, InterceptorSet
from shortlist.system.runtime_types import Any, Callable

TOOL_NAME = "shortlist"
PREFERRED_TOOL_IDS = (4, 3, 5, 2)  # The debugger's and coverage's are left to them.
LAST_RESORT_TOOL_IDS = (1, 0)


class ToolIdReservation:
    """Holds one id, which appears free to other code, and moves to another when that uses it.

    ``move_listener`` receives each new id, or None if there is none left. To hold several ids,
    create all the reservations before any of them reserves one.
    """

    def __init__(self, move_listener: Callable[[int | None], None]) -> None:
        self.functions = SimpleNamespace(**vars(sys.monitoring))  # Without our wrappers.
        self.tool_id: int | None = None
        self.can_detect_loss = True  # If False, nothing will call ``is_held``.
        self._move_listener = move_listener
        self._release_interceptors = InterceptorSet()

    def reserve_id(self) -> int | None:
        """Take a free id and return it, or return None if there is none."""
        self.tool_id = self._take_free_id(PREFERRED_TOOL_IDS)
        if self.tool_id is not None:
            interceptors = InterceptorSet()
            for owner, name, handler in (
                (interceptors, "get_tool", self._get_tool),
                (interceptors, "use_tool_id", self._use_tool_id),
                (self._release_interceptors, "free_tool_id", self._release_other_id),
                (self._release_interceptors, "clear_tool_id", self._release_other_id),
            ):
                wrapper = _DelegatingWrapper(getattr(sys.monitoring, name), handler)
                owner.replace_attribute(sys.monitoring, name, wrapper)
        return self.tool_id

    def is_held(self) -> bool:
        """Return True if the id is still ours."""
        return self.tool_id is not None and self.functions.get_tool(self.tool_id) == TOOL_NAME

    def _take_free_id(self, candidates: tuple[int, ...]) -> int | None:
        for tool_id in candidates:
            if self.functions.get_tool(tool_id) is None:
                self.functions.use_tool_id(tool_id, TOOL_NAME)
                return tool_id
        return None

    def _get_tool(self, function: Callable[..., Any], tool_id: Any) -> Any:
        return None if tool_id == self.tool_id and self.is_held() else function(tool_id)

    def _release_other_id(self, function: Callable[..., Any], tool_id: Any) -> None:
        if tool_id != self.tool_id:
            function(tool_id)

    def _use_tool_id(self, function: Callable[..., Any], tool_id: Any, name: Any) -> None:
        if tool_id == self.tool_id:
            candidates = PREFERRED_TOOL_IDS + LAST_RESORT_TOOL_IDS if self.is_held() else ()
            self.tool_id = self._take_free_id(candidates)
            self._move_listener(self.tool_id)
            if candidates:
                self.functions.free_tool_id(tool_id)
            self.functions.restart_events()  # Or the caller would inherit our disabled events.
        if self.can_detect_loss:
            # The caller's callbacks would see the frames of these wrappers.
            self._release_interceptors.restore_attributes()
        function(tool_id, name)


class _DelegatingWrapper(BuiltinWrapper):
    """Calls ``handler`` with ``function`` and the arguments."""

    def __init__(self, function: Callable[..., Any], handler: Callable[..., Any]) -> None:
        super().__init__("sys.monitoring", function)
        self._handler = handler

    def __call__(self, *arguments: Any) -> Any:
        return self._handler(self.__wrapped__, *arguments)
