"""Report the SQLite databases that a process opens. ``ATTACH`` raises no audit event."""

import sys
from types import FrameType

from shortlist.system.interception import BuiltinWrapper, InterceptorSet
from shortlist.system.runtime_types import Any, Callable
from shortlist.system.unpatched_os import UnpatchedOS, read_link, read_path_state

SQLITE_OK = 0
SQLITE_ATTACH = 24
DESCRIPTOR_DIRECTORY = "/proc/self/fd"
CONNECT_MODULES = ("_sqlite3", "sqlite3.dbapi2", "sqlite3")


class DatabaseListener:
    """Gives each connection an authorizer, which SQLite calls as it compiles a statement.

    ``report_database`` receives the calling frame and a path, or None for an unknown database.
    ``is_recorded`` returns True for a frame whose connections belong to a test.
    """

    def __init__(
        self,
        report_database: Callable[[FrameType, str | None], None],
        is_recorded: Callable[[FrameType], bool],
    ) -> None:
        self.report_database = report_database
        self.is_recorded = is_recorded
        # The frame and the open descriptors at an ``ATTACH`` whose file name is computed.
        self.pending_attach: tuple[FrameType, set[tuple[str, str]]] | None = None
        self._interceptors = InterceptorSet()

    def intercept_connect(self) -> None:
        """Wrap ``sqlite3.connect``. Call this once ``sqlite3`` is loaded, or while it loads."""
        import _sqlite3

        original = _sqlite3.connect
        wrapper = _ConnectWrapper(original, self)
        for module in filter(None, map(sys.modules.get, CONNECT_MODULES)):
            if vars(module).get("connect") is original:
                self._interceptors.replace_attribute(module, "connect", wrapper)

    def stop_listening(self) -> None:
        self._interceptors.restore_attributes()

    def handle_connect(self, frame: FrameType, database: Any) -> None:
        """Handle the audit event of a connection that bypasses the wrapper, and the authorizer."""
        if self.is_recorded(frame):
            self.report_name(frame, database)
            self.report_database(frame, None)

    def report_name(self, frame: FrameType, database: Any) -> None:
        """Report the file that ``database``, a path or a URI, names."""
        try:
            path = _parse_database_name(UnpatchedOS.fsdecode(database))
        except TypeError, ValueError:
            return  # SQLite is about to refuse it.
        if path:
            self.report_database(frame, path)

    def handle_attach(self, frame: FrameType, database: str | None) -> None:
        """Handle an ``ATTACH`` of ``database``, which is None for a parameter or an expression."""
        if database is None:
            self.pending_attach = frame, _list_descriptors()
        else:
            self.report_name(frame, database)

    def flush_pending_attach(self) -> None:
        """Report the files that were opened since ``pending_attach``."""
        pending_attach, self.pending_attach = self.pending_attach, None
        if pending_attach is None:
            return
        frame, descriptors = pending_attach
        paths = {
            path
            for _, path in _list_descriptors() - descriptors
            if path.startswith("/") and not path.endswith(("-wal", "-shm", "-journal"))
        }
        if not paths:
            self.report_database(frame, None)
        # A descriptor has the real path, and the statement may have named a symbolic link.
        inodes = {read_path_state(path)[1] for path in paths} - {0}
        paths.update(
            each for each in _list_path_values(frame) if read_path_state(each)[1] in inodes
        )
        for path in paths:
            self.report_database(frame, path)


class _ConnectWrapper(BuiltinWrapper):
    def __init__(self, connect: Callable[..., Any], listener: DatabaseListener) -> None:
        super().__init__("_sqlite3", connect)
        self._listener = listener

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        listener, frame = self._listener, sys._getframe().f_back
        if not frame or not listener.is_recorded(frame):
            return self.__wrapped__(*arguments, **options)
        listener.flush_pending_attach()
        listener.report_name(frame, arguments[0] if arguments else options.get("database"))
        connection = self.__wrapped__(*arguments, **options)
        try:
            connection.set_authorizer(_Authorizer(listener).authorize_action)
        except Exception:  # A factory may return any object.
            listener.report_database(frame, None)
        return connection


class _Authorizer:
    """Permits everything. Only the connection refers to it, so a replacement finalizes it."""

    def __init__(self, listener: DatabaseListener) -> None:
        self._listener = listener

    def authorize_action(self, action: int, name: str | None, *_: object) -> int:
        if self._listener.pending_attach:
            self._listener.flush_pending_attach()
        if action == SQLITE_ATTACH:
            self._listener.handle_attach(sys._getframe().f_back or sys._getframe(), name)
        return SQLITE_OK

    def __del__(self, get_frame: Callable[[], FrameType] = sys._getframe) -> None:
        frame = get_frame().f_back
        if (
            frame
            and "set_authorizer" in frame.f_code.co_names
            and self._listener.is_recorded(frame)
        ):
            self._listener.report_database(frame, None)


def _parse_database_name(name: str) -> str:
    """Return the path in the file name or URI ``name``, or "" for a database in memory."""
    if name.startswith("file:"):
        name, _, query = name.removeprefix("file:").partition("#")[0].partition("?")
        if not {"mode=memory", "vfs=memdb"}.isdisjoint(query.split("&")):
            return ""
        if name.startswith("//"):
            name = "/" + name[2:].partition("/")[2]  # The host is empty or "localhost".
        name = _decode_percent_escapes(name)
    return "" if name == ":memory:" else name


def _decode_percent_escapes(text: str) -> str:
    """Return ``text`` as ``urllib.parse.unquote`` would, without importing that."""
    decoded, *parts = UnpatchedOS.fsencode(text).split(b"%")
    for part in parts:
        try:
            decoded += bytes.fromhex(part[:2]) + part[2:]
        except ValueError:
            decoded += b"%" + part
    return UnpatchedOS.fsdecode(decoded)


def _list_descriptors() -> set[tuple[str, str]]:
    """Return the number and the path of each open descriptor, where the system shows them."""
    try:
        numbers = UnpatchedOS.listdir(DESCRIPTOR_DIRECTORY)
    except OSError:
        return set()
    return {(number, read_link(f"{DESCRIPTOR_DIRECTORY}/{number}")) for number in numbers}


def _list_path_values(frame: FrameType) -> list[str]:
    """Return the strings and ``pathlib`` paths that the code in ``frame`` may have passed."""
    values = [*frame.f_code.co_consts, *frame.f_locals.values()]
    values += map(frame.f_globals.get, frame.f_code.co_names)
    values += [item for value in values if type(value) is tuple for item in value]
    return [
        str(value) for value in values if type(value) is str or type(value).__module__ == "pathlib"
    ]
