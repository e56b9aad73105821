"""Report the files, directories, modules and programs that a process uses."""

import os
import sys
from types import CodeType, FrameType, ModuleType

from shortlist.languages.python.recording.databases import DatabaseListener
from shortlist.languages.python.recording.observer import INSTALLED, Observer
from shortlist.languages.python.recording.path_classifier import (
    GENERATED,
    LIBRARY,
    SOURCE,
    STANDARD,
    PathClassifier,
    find_site_entry,
)
from shortlist.model import keys
from shortlist.system.interception import CallListener, InterceptorSet
from shortlist.system.runtime_types import Any, Callable
from shortlist.system.unpatched_os import (
    DIRECTORY_PATH,
    LINK_ARROW,
    MISSING_PATH,
    PathState,
    UnpatchedOS,
    read_path_state,
)
from shortlist.system.variables import CHILD_RECORDING_VARIABLE

OVERWRITE_FLAGS = os.O_TRUNC | os.O_EXCL
WRITE_ONLY_FLAG = os.O_WRONLY
READ_WRITE_FLAG = os.O_RDWR
SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/", "/run/", "/var/run/")
METADATA_MODULES = ("importlib.metadata", "importlib_metadata")
# These call stat() only for a path's type. Any other caller may need its size or its times.
EXISTENCE_CHECKS = frozenset(
    "exists lexists isfile isdir islink ismount is_file is_dir is_symlink realpath resolve "  # noqa: SIM905
    "samefile _samefile _access_check checkcache makedirs mkdir".split()
)


class AuditHookListener:
    """Turns audit events, and the calls that raise none, into calls of ``observer``."""

    def __init__(self, classifier: PathClassifier, observer: Observer) -> None:
        self.observer = observer
        self._classifier = classifier
        self._interceptors = InterceptorSet()
        self._handlers: dict[str, Callable[..., None]] = {}
        self._observed_library_paths: set[str] = set()
        self._listings: dict[str, tuple[PathState, PathState]] = {}  # With their directory's state.
        self.databases = DatabaseListener(
            lambda frame, path: self._call_handler(self._handle_database, frame, (path,)),
            lambda frame: bool(self._handlers and classifier.find_caller(frame)),
        )

    def start_listening(self) -> None:
        handlers = self._handlers
        handlers |= {
            "open": self._handle_open,
            "os.listdir": self._handle_listing,
            "os.scandir": self._handle_listing,
            "os.chdir": self._handle_chdir,
            "os.mkdir": self._handle_mkdir,
            "os.link": self._handle_link,
            "os.symlink": self._handle_link,
            "os.rename": self._handle_rename,
            "os.remove": self._handle_removal,
            "os.rmdir": self._handle_removal,
            "shutil.rmtree": self._handle_tree_removal,
            "os.utime": self._handle_metadata_change,
            "os.chmod": self._handle_metadata_change,
            "sqlite3.connect": self.databases.handle_connect,
            "ctypes.dlopen": self._handle_dlopen,
            "import": self._handle_import,
            "exec": self._handle_exec,
            "subprocess.Popen": self._handle_launch,
            "os.posix_spawn": self._handle_spawn,
            "os.exec": self._handle_spawn,
            "os.system": self._handle_system,
        }
        call_handler, get_frame = self._call_handler, sys._getframe

        def dispatch_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                call_handler(handlers[event], get_frame().f_back or get_frame(), arguments)

        sys.addaudithook(dispatch_event)
        for name in ("stat", "lstat", "access"):
            self._interceptors.intercept_function(os, name, self._make_listener(self._handle_stat))
        readlink_listener = self._make_listener(self._handle_readlink)
        self._interceptors.intercept_function(os, "readlink", readlink_listener)
        if "sqlite3.dbapi2" in sys.modules:
            self.databases.intercept_connect()
        sys.meta_path.append(self)

    def intercept_linecache(self, linecache: ModuleType) -> None:
        """Wrap ``linecache``, which opens a file once for all the tests that inspect its lines."""
        listener = self._make_listener(self._handle_source_lines)
        self._interceptors.intercept_function(linecache, "getlines", listener)

    def observe_site_directories(self) -> None:
        """Report what is installed now, so that a removal during the run can be detected."""
        for entry in sys.path:
            if isinstance(entry, str) and entry.endswith("-packages"):
                self._observe_path(keys.DIR, self._classifier.make_absolute(entry + "/_")[:-2])

    def stop_listening(self) -> None:
        """Stop. An audit hook cannot be removed, so it is left without handlers."""
        self._handlers.clear()
        self._interceptors.restore_attributes()
        self.databases.stop_listening()
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Report the module ``name``. This is the last finder, so no other has found it."""
        if self._handlers and self._classifier.find_caller(sys._getframe(1)):
            self.observer.record_read(keys.MODULE + name, sys._getframe(1))

    def _make_listener(self, handler: Callable[[FrameType, Any], None]) -> CallListener:
        return lambda frame, arguments: self._call_handler(handler, frame, arguments[:1])

    def _call_handler(
        self, handler: Callable[..., None], frame: FrameType, arguments: tuple[Any, ...]
    ) -> None:
        """Call ``handler``. No exception reaches the code under test."""
        try:
            if self._handlers:
                handler(frame, *arguments)
        except OSError, TypeError, ValueError:
            pass  # The call itself is about to refuse its arguments.
        except Exception as error:
            self.observer.mark_incomplete(f"watching inputs failed: {error!r}")

    def _resolve_argument(self, argument: Any) -> tuple[str, list[str]]:
        path = "." if argument is None else UnpatchedOS.fsdecode(argument)
        return self._classifier.resolve_path(path)

    def _report_read(self, kind: str, argument: Any, frame: FrameType | None) -> None:
        self._report_path(kind, *self._resolve_argument(argument), frame)

    def _report_path(self, kind: str, path: str, links: list[str], frame: FrameType | None) -> None:
        """Report a use of the absolute ``path``, which was reached through ``links``."""
        category = self._classifier.classify_path(path)
        if category == LIBRARY:
            self.observer.record_read(INSTALLED + find_site_entry(path), frame)
            if kind == keys.FILE and path not in self._observed_library_paths:
                self._observed_library_paths.add(path)
                self._observe_path(kind, path)
        elif category == SOURCE and (
            not path.startswith(SYSTEM_DIRECTORIES) or self._classifier.is_in_project(path)
        ):
            subject = self._classifier.get_subject(path)
            self.observer.record_read(kind + subject, frame)
            if LINK_ARROW in self._observe_path(kind, path) and kind == keys.FILE:
                self.observer.record_read(keys.STAT + subject, frame)
            self._report_links(links, frame)

    def _report_links(self, links: list[str], frame: FrameType | None) -> None:
        for link in links:
            self._report_path(keys.STAT, link, [], frame)

    def _observe_path(self, kind: str, path: str) -> str:
        """Report the current state of ``path``, and return its description."""
        state = reported_state = read_path_state(path)
        if kind == keys.DIR:
            listing = self._listings.get(path)
            if listing is None or listing[0] != state:
                listing = self._listings[path] = state, _read_listing(path, state)
            reported_state = listing[1]
        self.observer.record_path_state(kind, path, reported_state)
        return state[0]

    def _report_creation(self, path: str) -> None:
        if read_path_state(path)[0] == MISSING_PATH:
            self.observer.record_path_change(path)

    def _handle_open(self, frame: FrameType, argument: Any, mode: str | None, flags: int) -> None:
        if self.databases.pending_attach:
            self.databases.flush_pending_attach()  # Before there is another new descriptor.
        if isinstance(argument, int) or _is_called_from(frame, "linecache"):
            return
        path, links = self._resolve_argument(argument)
        if path.endswith(".pyc"):
            is_read = not flags & (WRITE_ONLY_FLAG | OVERWRITE_FLAGS)
            if is_read and self._classifier.classify_path(path) == SOURCE:
                _remove_stale_bytecode(path)
            return
        is_write = flags & (OVERWRITE_FLAGS | WRITE_ONLY_FLAG | READ_WRITE_FLAG)
        if is_write and read_path_state(path)[0].startswith(DIRECTORY_PATH):
            return  # This is how ``tempfile`` names the directory of a new file.
        if flags & OVERWRITE_FLAGS:
            self.observer.record_write(self._classifier.get_subject(path))
        elif (
            not flags & WRITE_ONLY_FLAG
            and self._classifier.find_caller(frame)
            and not (_is_import(frame) and path.endswith(".py"))
            and not (".dist-info/" in path and self._report_entry_point_lookup(frame, path))
        ):
            self._report_path(keys.FILE, path, links, frame)
        if is_write:
            self.observer.record_path_change(path)

    def _handle_rename(self, frame: FrameType, source: Any, target: Any, *_: object) -> None:
        target_path = self._resolve_argument(target)[0]
        self.observer.record_write(self._classifier.get_subject(target_path))
        self.observer.record_path_change(target_path)
        self.observer.record_path_change(self._resolve_argument(source)[0])
        if LINK_ARROW in read_path_state(UnpatchedOS.fsdecode(source))[0]:
            self._classifier.forget_links()

    def _handle_mkdir(self, frame: FrameType, argument: Any, mode: int, descriptor: int) -> None:
        if descriptor < 0:
            self._report_creation(self._resolve_argument(argument)[0])

    def _handle_link(self, frame: FrameType, source: Any, link: Any, *_: object) -> None:
        self._report_creation(self._resolve_argument(link)[0])
        self._classifier.forget_links()

    def _handle_removal(self, frame: FrameType, argument: Any, descriptor: int | None) -> None:
        if descriptor is None or descriptor < 0:
            path = self._resolve_argument(argument)[0]
            description = read_path_state(path)[0]
            will_fail = description == DIRECTORY_PATH and UnpatchedOS.listdir(path)
            if description != MISSING_PATH and not will_fail:
                self.observer.record_path_change(path)

    def _handle_tree_removal(self, frame: FrameType, argument: Any, descriptor: int | None) -> None:
        path = self._resolve_argument(argument)[0]
        if descriptor is None and read_path_state(path)[0] == DIRECTORY_PATH:
            self.observer.record_path_change(path)

    def _handle_metadata_change(self, frame: FrameType, argument: Any, *_: object) -> None:
        if not isinstance(argument, int):
            self.observer.record_metadata_change(self._resolve_argument(argument)[0])

    def _handle_chdir(self, frame: FrameType, argument: Any) -> None:
        """Report the links in ``argument``. Relative paths will start from its real path."""
        if not isinstance(argument, int):
            path, links = self._resolve_argument(argument)
            self._report_links(links + self._classifier.follow_links(path)[1], frame)

    def _handle_source_lines(self, frame: FrameType, filename: str) -> None:
        if (
            self._classifier.classify_filename(filename) == SOURCE
            and self._classifier.find_caller(frame)
            and not _is_called_from(frame, "warnings", "_py_warnings")
        ):
            self._report_read(keys.FILE, filename, None)

    def _handle_listing(self, frame: FrameType, argument: Any) -> None:
        if (
            not isinstance(argument, int)
            and self._classifier.find_caller(frame)
            and not _is_import(frame)
            and not self._report_metadata_search(frame)
        ):
            self._report_read(keys.DIR, argument, frame)

    def _handle_stat(self, frame: FrameType, argument: Any) -> None:
        caller = None if isinstance(argument, int) else self._classifier.find_caller(frame)
        if not caller or self._report_metadata_search(frame) or _is_called_from(frame, "linecache"):
            return
        is_existence_check = "access" in frame.f_code.co_names
        inner: FrameType | None = frame
        while inner and inner is not caller and not is_existence_check:
            is_existence_check = inner.f_code.co_name in EXISTENCE_CHECKS
            inner = inner.f_back
        self._report_read(keys.STAT if is_existence_check else keys.FILE, argument, frame)

    def _handle_readlink(self, frame: FrameType, argument: Any) -> None:
        if self._classifier.find_caller(frame):
            self._report_read(keys.STAT, argument, frame)

    def _report_metadata_search(self, frame: FrameType) -> bool:
        """Report what ``importlib.metadata`` is searching for, and return True if it is.

        It searches every directory on ``sys.path``, and those are not the inputs.
        """
        if not _is_metadata_frame(frame):
            return False
        self.observer.record_read(self._find_metadata_key(frame), frame)
        return True

    def _report_entry_point_lookup(self, frame: FrameType, path: str) -> bool:
        """Report the group and return True, if ``entry_points`` reads the installed ``path``."""
        key = self._find_metadata_key(frame)
        if not key.startswith(keys.ENTRY_POINTS) or not find_site_entry(path):
            return False
        self.observer.record_read(key, frame)
        return True

    def _find_metadata_key(self, frame: FrameType | None) -> str:
        """Return the key for the query to ``importlib.metadata`` that has led to ``frame``."""
        key = keys.DIST + "*"
        while frame and self._classifier.classify_filename(frame.f_code.co_filename) != SOURCE:
            if frame.f_code.co_name == "from_name":
                name = str(frame.f_locals.get("name"))
                key = keys.DIST + name.lower().replace("_", "-").replace(".", "-")
            elif frame.f_code.co_qualname == "entry_points" and _is_metadata_frame(frame):
                return keys.ENTRY_POINTS + str(frame.f_locals.get("params", {}).get("group", "*"))
            frame = frame.f_back
        return key

    def _handle_database(self, frame: FrameType, name: str | None) -> None:
        if name is None:
            self.observer.record_read(keys.TREE, frame)
            return
        path, links = self._resolve_argument(name)
        self._report_path(keys.FILE, path, links, frame)
        self._report_creation(path)

    def _handle_dlopen(self, frame: FrameType, name: Any) -> None:
        if name and UnpatchedOS.sep in UnpatchedOS.fsdecode(name):
            self._report_read(keys.FILE, name, frame)

    def _handle_import(
        self, frame: FrameType, module_name: str, extension_path: str | None, *_: object
    ) -> None:
        if extension_path:
            self._report_read(keys.FILE, extension_path, None)

    def _handle_exec(self, frame: FrameType, code: object) -> None:
        if not isinstance(code, CodeType):
            return
        filename = code.co_filename
        category = self._classifier.classify_filename(filename)
        if category == LIBRARY:
            self._report_read(keys.FILE, filename, None)
        elif category == STANDARD and filename.endswith("dbapi2.py"):
            self._intercept_sqlite()
        elif category == SOURCE and filename.endswith((".py", ".pyw")) and _is_module(code):
            self._observe_module(filename)  # Its lines are recorded by the line monitor.
        elif category in (GENERATED, SOURCE):
            self._report_identifiers(frame, code)

    def _intercept_sqlite(self) -> None:
        try:
            self.databases.intercept_connect()
        except ImportError:
            return  # This interpreter has no SQLite, as the module is about to report.

    def _observe_module(self, filename: str) -> None:
        path, links = self._resolve_argument(filename)
        self._observe_path(keys.FILE, path)
        for link in links:
            self.observer.record_shared_read(keys.STAT + self._classifier.get_subject(link))
            self._observe_path(keys.STAT, link)

    def _report_identifiers(self, frame: FrameType, code: CodeType) -> None:
        """Report the names in ``code``, which was compiled at run time."""
        is_doctest = code.co_filename.startswith("<doctest ")
        if is_doctest:
            self.observer.record_read(keys.DOCTEST, None)
        if (
            is_doctest
            or frame.f_globals.get("__name__") in ("typing", "_pytest.skipping")
            or self._classifier.find_source_path(frame)
        ):
            for identifier in _list_identifiers(code):
                self.observer.record_read(keys.IDENTIFIER + identifier, None)

    def _handle_launch(
        self, frame: FrameType, program: Any, arguments: Any, directory: Any, environment: Any
    ) -> None:
        if not self._classifier.find_caller(frame):
            return
        if not isinstance(arguments, (list, tuple)):
            arguments = [arguments]
        command = [UnpatchedOS.fsdecode(each) for each in (program or arguments[0], *arguments[1:])]
        if directory is not None:
            self._handle_chdir(frame, directory)
        if type(environment) is dict and CHILD_RECORDING_VARIABLE in environment:
            self.observer.record_environment_transfer(environment)
        self.observer.record_launch(command, self._resolve_argument(directory)[0])

    def _handle_spawn(
        self, frame: FrameType, program: Any, arguments: Any, environment: Any
    ) -> None:
        if not _is_called_from(frame, "subprocess"):  # Popen has reported it.
            self._handle_launch(frame, program, arguments, None, environment)

    def _handle_system(self, frame: FrameType, command: Any) -> None:
        self._handle_launch(frame, None, ["sh", "-c", command], None, None)


def _is_called_from(frame: FrameType, *module_names: str) -> bool:
    """Return True if ``frame`` or its caller belongs to one of ``module_names``."""
    frames = (frame, frame.f_back)
    return any(each and each.f_globals.get("__name__") in module_names for each in frames)


def _is_import(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib._bootstrap")


def _is_metadata_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(METADATA_MODULES)


def _is_module(code: CodeType) -> bool:
    return code.co_name == "<module>"


def _list_identifiers(code: CodeType) -> set[str]:
    identifiers = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            identifiers |= _list_identifiers(constant)
    return identifiers


def _read_listing(directory: str, state: PathState) -> PathState:
    """Return ``state`` with the names in ``directory`` as its description."""
    try:
        names = UnpatchedOS.listdir(directory)
    except OSError:
        return "", 0, 0
    return "".join(name + "/" for name in names), state[1], state[2]


def _remove_stale_bytecode(bytecode_path: str) -> None:
    """Remove ``bytecode_path`` if its source is newer, so that the recorded content is what runs.

    Python trusts bytecode whose source has the same size, and the same mtime to the second.
    """
    directory, found, name = bytecode_path.rpartition("/__pycache__/")
    if found:
        source_status = UnpatchedOS.stat(f"{directory}/{name.partition('.')[0]}.py")
        if source_status.st_ctime_ns > UnpatchedOS.stat(bytecode_path).st_mtime_ns:
            UnpatchedOS.unlink(bytecode_path)
