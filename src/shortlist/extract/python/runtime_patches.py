"""Patch the interpreter that runs user code: its clock, environment, warnings and debugger."""

import datetime
import gc
import os
import string
import sys
import time
import types
import warnings
from collections.abc import Callable
from typing import Any
lazy import pdb

TRANSCRIPT_FILE_NAME = "<transcript>"
_ALPHABETS = string.ascii_lowercase, string.ascii_uppercase, string.digits
_SCRAMBLE_TABLE = str.maketrans(
    "".join(_ALPHABETS), "".join(alphabet[1:] + alphabet[0] for alphabet in _ALPHABETS)
)
# These read environment variables on behalf of their callers.
_INTERMEDIARY_MODULES = {"os", "collections.abc", "posixpath", "pathlib", "getpass"}


def is_project_file(path: str | None, project_root: str) -> bool:
    """Return True if ``path`` is in ``project_root`` and is not part of an installed package."""
    if path is None:
        return False
    return path.startswith(os.path.join(project_root, "")) and "site-packages" not in path


def is_user_code(path: str, project_root: str) -> bool:
    """Return True if ``path`` is the transcript or a file in ``project_root``."""
    return path == TRANSCRIPT_FILE_NAME or is_project_file(path, project_root)


def is_extraction_module(module_name: object) -> bool:
    """Return True if ``module_name`` is in this package, which may lie inside the project."""
    return str(module_name).startswith("shortlist.extract")


def replace_main_module() -> dict[str, Any]:
    """Return the namespace of a new ``__main__``, where pickle and dataclasses find definitions."""
    sys.modules["__main__"] = types.ModuleType("__main__")
    return vars(sys.modules["__main__"])


def disable_set_trace() -> None:
    """Make ``pdb.set_trace`` do nothing, because code that is being debugged still calls it."""
    pdb.set_trace = lambda *arguments, **keywords: None


def shift_clock(seconds: float) -> None:
    """Add ``seconds`` to the current time of the ``time`` and ``datetime`` modules."""
    real_time, real_time_ns = time.time, time.time_ns
    localtime, strftime = time.localtime, time.strftime

    def get_time() -> float:
        return real_time() + seconds

    def shift_default(function: Callable[[float], object]) -> Callable[..., object]:
        return lambda timestamp=None: function(get_time() if timestamp is None else timestamp)

    def format_time(layout: str, value: time.struct_time | None = None) -> str:
        return strftime(layout, localtime(get_time()) if value is None else value)

    vars(time).update(
        {name: shift_default(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
        time=get_time,
        time_ns=lambda: real_time_ns() + int(seconds * 1e9),
        strftime=format_time,
    )
    # These classes are written in C and reject setattr, but gc exposes their dictionaries.
    gc.get_referents(vars(datetime.date))[0].update(
        today=classmethod(lambda cls: cls.fromtimestamp(get_time()))
    )
    gc.get_referents(vars(datetime.datetime))[0].update(
        now=classmethod(lambda cls, tz=None: cls.fromtimestamp(get_time(), tz)),
        utcnow=classmethod(
            lambda cls: cls.fromtimestamp(get_time(), datetime.UTC).replace(tzinfo=None)
        ),
    )
    sys._clear_internal_caches()


def watch_warnings(project_root: str, on_warning: Callable[[type], None]) -> None:
    """Call ``on_warning`` with the category of each warning from user code in ``project_root``.

    Warnings from libraries are ignored, because they change between versions.
    """
    original_warn = warnings.warn

    def report_warning(
        message: Any, category: Any = None, stacklevel: int = 1, *rest: Any, **keywords: Any
    ) -> None:
        if is_user_code(sys._getframe(1).f_code.co_filename, project_root):
            on_warning(type(message) if isinstance(message, Warning) else category or UserWarning)
        original_warn(message, category, stacklevel + 1, *rest, **keywords)

    warnings.warn = report_warning


def watch_environment(
    project_root: str, input_source: str, scramble: bool, on_read: Callable[[str, bool], None]
) -> None:
    """Call ``on_read(name, is_direct)`` for each environment variable that user code reads.

    ``is_direct`` is True for a read by the transcript itself. A value that ``input_source`` set is
    not reported. If ``scramble`` is true, each reported read returns an altered value.
    """
    environ_type: Any = type(os.environ)
    original_getitem = environ_type.__getitem__
    initial_values = dict(os.environ)

    def read_variable(self: object, name: Any) -> Any:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in _INTERMEDIARY_MODULES:
            frame = frame.f_back
        path = frame.f_code.co_filename
        is_direct = path == TRANSCRIPT_FILE_NAME
        try:
            value = original_getitem(self, name)
        except KeyError:
            if is_direct and name not in initial_values:  # It may be set where the test runs.
                on_read(name, True)
            raise
        is_internal = is_extraction_module(frame.f_globals.get("__name__"))
        if is_internal or not is_user_code(path, project_root) or not isinstance(value, str):
            return value
        if value != initial_values.get(name) and value in input_source:
            return value
        on_read(name, is_direct)
        return value.translate(_SCRAMBLE_TABLE) if scramble else value

    environ_type.__getitem__ = read_variable
