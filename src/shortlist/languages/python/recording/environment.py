"""Report the environment variables that a process reads."""

import os
import sys
from types import CodeType, FrameType

from shortlist.languages.python.recording.observer import Observer
from shortlist.languages.python.recording.path_classifier import SOURCE, PathClassifier
from shortlist.languages.python.recording.prefix_filters import find_loop_prefixes
from shortlist.model import keys
from shortlist.system.interception import InterceptorSet
from shortlist.system.runtime_types import Any
from shortlist.system.unpatched_os import UnpatchedOS

# The runner's and the shell's own variables, which differ from run to run.
IGNORED_VARIABLE_PREFIXES = (
    "PYTEST_CURRENT_TEST",
    "PYTEST_XDIST_",
    "PYTEST_VERSION",
    "SHORTLIST_",
    "COV_CORE_",
    "OLDPWD",
    "SHLVL",
)

# By module and function. Most only restore the variables or hand them to a child process.
_STANDARD_WALKS: dict[tuple[object, str], list[str]] = {
    ("urllib.request", "getproxies_environment"): ["*_[pP][rR][oO][xX][yY]"],
    ("unittest.mock", "_patch_dict"): [],
    ("unittest.mock", "_unpatch_dict"): [],
    ("subprocess", "_execute_child"): [],
    ("collections.abc", "clear"): [],
    ("_collections_abc", "clear"): [],
}

type _CodeLocation = tuple[str, int, int]


class EnvironmentListener:
    """Wraps the methods of ``os.environ``, which raise no audit event."""

    def __init__(self, classifier: PathClassifier, observer: Observer) -> None:
        self.observer = observer
        self._classifier = classifier
        self._interceptors = InterceptorSet()
        self._initial_variables = dict(os.environ)
        self._last_iteration: _CodeLocation | None = None

    def start_listening(self) -> None:
        environ_class: Any = type(os.environ)
        get_item, iter_names = environ_class.__getitem__, environ_class.__iter__

        def __getitem__(environ: Any, name: Any) -> Any:
            value = None
            try:
                value = get_item(environ, name)
                return value
            finally:
                if isinstance(name, (str, bytes)):
                    self._handle_read(UnpatchedOS.fsdecode(name), value, sys._getframe().f_back)

        def __iter__(environ: Any) -> Any:
            self._handle_iteration(sys._getframe().f_back)
            yield from iter_names(environ)

        self._interceptors.replace_attribute(environ_class, "__getitem__", __getitem__)
        self._interceptors.replace_attribute(environ_class, "__iter__", __iter__)

    def stop_listening(self) -> None:
        self._interceptors.restore_attributes()

    def _handle_read(self, name: str, value: str | bytes | None, frame: FrameType | None) -> None:
        if name.startswith(IGNORED_VARIABLE_PREFIXES) or name == "_":
            return
        if value is not None and UnpatchedOS.fsdecode(value) != self._initial_variables.get(name):
            return  # The run has set it.
        caller = self._classifier.find_caller(frame)
        if caller and _get_location(caller) != self._last_iteration:
            self.observer.record_read(keys.ENV + name, frame)

    def _handle_iteration(self, frame: FrameType | None) -> None:
        """Report the walk, and the names and prefixes that the caller spells out."""
        caller = self._classifier.find_caller(frame)
        if not caller:
            return
        self._last_iteration = _get_location(caller)
        patterns = _find_standard_walk_patterns(frame, caller)
        if patterns is None and (prefixes := find_loop_prefixes(caller)):
            patterns = [prefix + "*" for prefix in prefixes]
        if patterns is not None:
            for pattern in patterns:
                self.observer.record_read(keys.ENV + pattern, frame)
            return
        self.observer.record_environment_walk(caller)
        is_anonymous = caller.f_code.co_name.startswith("<")
        for reader in filter(None, (caller, caller.f_back if is_anonymous else None)):
            names = _list_prefixes(reader)
            if self._classifier.classify_filename(reader.f_code.co_filename) == SOURCE:
                names += list_literal_names(reader.f_code)
            for name in names:
                pattern = name + "*" if name.endswith("_") else name
                self.observer.record_read(keys.ENV + pattern, frame)


def _get_location(frame: FrameType) -> _CodeLocation:
    return frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_lineno


def _find_standard_walk_patterns(frame: FrameType | None, caller: FrameType) -> list[str] | None:
    """Return the variables that a walk depends on, if a known standard function makes it."""
    while frame and frame is not caller:
        patterns = _STANDARD_WALKS.get((frame.f_globals.get("__name__"), frame.f_code.co_name))
        if patterns is not None:
            return patterns
        frame = frame.f_back
    return None


def _list_prefixes(frame: FrameType) -> list[str]:
    """Return the variable prefixes in those locals of ``frame`` whose names contain "prefix"."""
    return [
        value.upper().rstrip("_") + "_"
        for name, value in frame.f_locals.items()
        if type(value) is str and "prefix" in name.lower() and value.isidentifier()
    ]


def list_literal_names(code: CodeType) -> list[str]:
    """Return the string constants in ``code`` that look like the names of variables."""
    names = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += list_literal_names(constant)
        elif type(constant) is str and constant.isupper() and constant.isidentifier():
            names.append(constant)
    return [name for name in names if not name.startswith(IGNORED_VARIABLE_PREFIXES)]
