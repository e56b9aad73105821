"""Stop replayed code from changing outside files, starting processes or using the network.

This prevents accidents by means of Python's audit events. It is no sandbox: native code raises no
audit events.
"""

import _posixsubprocess
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# For each event that changes a file: the argument indexes of each path and of its `dir_fd`.
_FILE_EVENTS: dict[str, list[tuple[int, int | None]]] = {
    **{event: [(0, 1)] for event in ("os.remove", "os.rmdir", "shutil.rmtree")},
    **{event: [(0, 2)] for event in ("os.mkdir", "os.chmod")},
    **{event: [(0, 3)] for event in ("os.chown", "os.utime")},
    **{f"os.{name}": [(0, None)] for name in ("truncate", "setxattr", "removexattr", "chflags")},
    **{event: [(0, 2), (1, 3)] for event in ("os.rename", "os.link")},
    "os.symlink": [(1, 2)],
}
_PROCESS_EVENTS = {
    *("subprocess.Popen", "os.system", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn"),
    *("os.spawn", "os.kill", "os.killpg", "os.startfile", "pty.spawn", "webbrowser.open"),
}
_NETWORK_EVENTS = {
    *("socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"),
    *("socket.getnameinfo", "socket.gethostbyname", "socket.gethostbyaddr", "syslog.syslog"),
}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_NATIVE_DATABASE_DRIVERS = ("psycopg2", "psycopg", "MySQLdb", "pyodbc")
MAX_INPUT_BYTES = 100_000_000  # Of a project file that is copied into the working directory.
MAX_LISTED_FILES = 100  # Of a project directory whose files are copied when it is listed.


class BlockedSideEffectError(PermissionError):
    """Replayed code attempted a side effect that --allow does not include."""


class SideEffectGuard:
    """While ``is_active``, blocks side effects, and records the others in ``observation``."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.is_active = False
        self.observation: dict[str, Any] = {}  # The fields of an Observation.
        self._project_root, self._results_path = plan["project"], plan["results"]
        self._allowed_effects = set(plan["allowed_effects"])
        self._working_directory = os.path.join(plan["run_directory"], "work")
        self._temporary_directory = os.path.join(plan["run_directory"], "tmp")
        self._copied_paths: set[str] = set()
        # Copied or changed, so that such a file is not copied again after it is removed.
        self._touched_paths: set[str] = set()
        sys.addaudithook(self._handle_audit_event)
        # multiprocessing starts processes through this function, which raises no audit event.
        self._wrap_function(_posixsubprocess, "fork_exec", "processes")
        self._patch_stat()

    def record_item(self, field_name: str, item: str) -> None:
        """Append ``item`` to the list ``field_name`` of the observation."""
        self.observation.setdefault(field_name, []).append(item)

    def wrap_database_drivers(self) -> None:
        """Guard the loaded database drivers that connect from C. Call this after any import."""
        for name in _NATIVE_DATABASE_DRIVERS:
            if name in sys.modules and not hasattr(sys.modules[name].connect, "is_guarded"):
                self._wrap_function(sys.modules[name], "connect", "network")

    def _patch_stat(self) -> None:
        original_stat = os.stat

        def stat_input_copy(path: Any, *arguments: Any, **keywords: Any) -> os.stat_result:
            is_path = isinstance(path, str | os.PathLike) and keywords.get("dir_fd") is None
            if self.is_active and is_path:
                self._copy_input_file(os.fsdecode(path))
            return original_stat(path, *arguments, **keywords)

        os.stat = stat_input_copy
        for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            functions.add(stat_input_copy)

    def _wrap_function(self, module: object, name: str, effect: str) -> None:
        function = getattr(module, name)

        def call_guarded(*arguments: Any, **keywords: Any) -> Any:
            if self.is_active:
                self._check_effect(effect)
            return function(*arguments, **keywords)

        call_guarded.is_guarded = True  # type: ignore[attr-defined]
        setattr(module, name, call_guarded)

    def _handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.is_active:
            return
        if event == "open":
            path, _, flags = arguments[:3]
            self._handle_open(path, bool(flags & _WRITE_FLAGS), bool(flags & os.O_TRUNC))
        elif event == "sqlite3.connect":
            name = os.fsdecode(arguments[0])
            if name and ":memory:" not in name and "mode=memory" not in name:
                path = name.removeprefix("file:").partition("?")[0]
                self._handle_open(path, writes="mode=ro" not in name, truncates=False)
        elif event in ("os.listdir", "os.scandir") and isinstance(arguments[0], str | os.PathLike):
            self._copy_input_directory(os.fsdecode(arguments[0]))
        elif event in _FILE_EVENTS:
            for path_index, descriptor_index in _FILE_EVENTS[event]:
                descriptor = None if descriptor_index is None else arguments[descriptor_index]
                self._handle_file_change(arguments[path_index], descriptor)
        elif event in _PROCESS_EVENTS:
            self._check_effect("processes")
        elif event in _NETWORK_EVENTS:
            self._check_effect("network")
        elif event == "os.chdir":
            self._record_state_change("files")
        elif event in ("os.putenv", "os.unsetenv"):
            self._record_state_change("environment")

    def _check_effect(self, effect: str) -> None:
        if effect not in self._allowed_effects:
            self.observation.setdefault("blocked_effect", effect)
            raise BlockedSideEffectError(f"shortlist blocked this: see --allow {effect}")

    def _record_state_change(self, restore_key: str) -> None:
        self.record_item("changed_names", f"<{restore_key}>")
        self.record_item("restore_keys", restore_key)

    def _handle_open(self, path: Any, writes: bool, truncates: bool) -> None:
        if isinstance(path, int):
            return
        if not truncates:
            self._copy_input_file(os.fsdecode(path))
        if writes:
            self._create_output_directory(os.path.dirname(os.path.normpath(os.fsdecode(path))))
            self._handle_file_change(path, None)

    def _create_output_directory(self, path: str) -> None:
        """Create ``path``, empty, if the project has such a directory."""
        if not path or not self._is_project_relative(path):
            return
        with self._suspend_guard():
            original = os.path.join(self._project_root, path)
            if os.path.isdir(original) and path not in self._touched_paths:
                os.makedirs(path, exist_ok=True)
                self.record_item("input_paths", f"{path}/")

    def _copy_input_file(self, path: str) -> None:
        """Copy the project file that a relative ``path`` referred to when it was typed."""
        path = os.path.normpath(path)
        if not self._is_project_relative(path):
            return
        original = os.path.join(self._project_root, path)
        with self._suspend_guard():
            is_new = path not in self._touched_paths and not os.path.exists(path)
            if is_new and os.path.isfile(original) and os.path.getsize(original) <= MAX_INPUT_BYTES:
                os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
                shutil.copyfile(original, path)
                self._copied_paths.add(path)
                self._touched_paths.add(path)
        if path in self._copied_paths:
            self.record_item("input_paths", path)

    def _copy_input_directory(self, path: str) -> None:
        """Copy the files of a small directory. The project root's listing is not worth a test."""
        path = os.path.normpath(path)
        if path == os.curdir or not self._is_project_relative(path):
            return
        with self._suspend_guard():
            original = os.path.join(self._project_root, path)
            names = os.listdir(original) if os.path.isdir(original) else []
        if len(names) <= MAX_LISTED_FILES:
            for name in names:
                self._copy_input_file(os.path.join(path, name))

    def _is_project_relative(self, path: str) -> bool:
        is_relative = not os.path.isabs(path) and not path.startswith(os.pardir)
        return is_relative and os.getcwd() == self._working_directory

    @contextmanager
    def _suspend_guard(self) -> Iterator[None]:
        self.is_active = False
        try:
            yield
        finally:
            self.is_active = True

    def _handle_file_change(self, path: Any, directory_descriptor: int | None) -> None:
        if isinstance(path, int):
            return
        directory = self._resolve_directory(directory_descriptor)
        real_path = os.path.realpath(os.path.join(directory, os.fsdecode(path)))
        if _is_within(real_path, self._working_directory):
            self._touched_paths.add(os.path.relpath(real_path, self._working_directory))
            self._record_state_change("files")
        elif real_path != os.devnull:
            is_temporary = _is_within(real_path, self._temporary_directory)
            if not is_temporary and real_path != self._results_path:
                self._check_effect("files")
            self.record_item("changed_names", "<files>")

    def _resolve_directory(self, descriptor: int | None) -> str:
        current_directory = os.getcwd()
        if descriptor is None or descriptor < 0:
            return current_directory
        with self._suspend_guard():
            try:
                os.fchdir(descriptor)
                return os.getcwd()
            finally:
                os.chdir(current_directory)


def _is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory + os.sep)
