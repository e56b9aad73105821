"""Wrappers for the calls that raise no audit event."""

import os
import sys
from types import FrameType, ModuleType

from shortlist.system.runtime_types import Any, Callable

type CallListener = Callable[[FrameType, tuple[Any, ...]], None]


class BuiltinWrapper:
    """Resembles a built-in function. Like one, it is not bound when it is stored in a class."""

    def __init__(self, module_name: str, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self.__module__ = module_name
        self.__name__ = self.__qualname__ = function.__name__
        self.__doc__ = function.__doc__

    def __reduce__(self) -> str:
        return self.__qualname__

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


class CallInterceptor(BuiltinWrapper):
    """Passes the caller's frame and the arguments to ``listener`` before each call."""

    def __init__(
        self, module_name: str, function: Callable[..., Any], listener: CallListener
    ) -> None:
        super().__init__(module_name, function)
        self._listener = listener

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            caller = sys._getframe().f_back or sys._getframe()
            self._listener(caller, arguments or tuple(options.values()))
        return self.__wrapped__(*arguments, **options)


class InterceptorSet:
    """Attributes that are replaced, and restored together."""

    def __init__(self) -> None:
        self._replaced: list[tuple[object, str, object, object]] = []

    def intercept_function(self, module: ModuleType, name: str, listener: CallListener) -> None:
        """Make the function ``name`` of ``module`` report its calls to ``listener``."""
        function = getattr(module, name)
        interceptor = CallInterceptor(module.__name__, function, listener)
        for capable_functions in (
            os.supports_dir_fd,
            os.supports_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            if function in capable_functions:
                capable_functions.add(interceptor)
        self.replace_attribute(module, name, interceptor)

    def replace_attribute(self, owner: object, name: str, replacement: object) -> None:
        """Set the attribute ``name`` of ``owner`` to ``replacement``."""
        self._replaced.append((owner, name, getattr(owner, name), replacement))
        setattr(owner, name, replacement)

    def restore_attributes(self) -> None:
        """Restore the original attributes, except those that other code has replaced since."""
        while self._replaced:
            owner, name, original, replacement = self._replaced.pop()
            if getattr(owner, name) is replacement:
                setattr(owner, name, original)
