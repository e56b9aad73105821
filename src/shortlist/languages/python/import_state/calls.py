"""Log the calls at import whose effects no fingerprint shows, and block effects on the outside."""

import inspect
import os
import re
import sys
import types
from collections.abc import Callable
from opcode import opmap
from typing import Any

from shortlist.languages.python.import_state import objects
from shortlist.languages.python.import_state.objects import ProjectFiles
from shortlist.languages.python.import_state.snapshot import OutsideCall

# C functions whose only effects are on their operands and results, as ``module.name``. A function
# that is missing here costs precision only.
_PURE_FUNCTIONS = re.compile(
    r"(builtins|c?math|_operator|operator|itertools|_?functools|_?collections|_?typing|_struct"
    r"|binascii|_sre|re|_?weakref|_contextvars|_json|unicodedata|_?datetime|_?decimal|_warnings|_?io"
    r"|_string|_heapq|_bisect|array|zlib|_hashlib|_md5|_sha\d|_blake2|_?types|_?ast|_opcode|_imp|marshal"
    r"|_stat|_tokenize|_?pickle|_thread|zoneinfo|_uuid|_math_integer|math\.integer)\.(?!start_)\w+"
    r"|_abc\.(?!_abc_register)\w+|_codecs\.(\w*(en|de)cod\w+|lookup\w*|charmap_build)"
    r"|time\.(?!tzset|clock_settime)\w+|sys\.(intern|exc_info|exception|audit|_?get\w+|_?is_\w+)"
    r"|(posix|nt)\.([lf]?stat|fspath|listdir|scandir|_path_\w+|urandom|readlink|uname|access"
    r"|cpu_count|isatty|_?get\w+|is_\w+|sysconf|confstr|close|__\w+)|_locale\.(get\w+|nl_langinfo)"
)
_OTHER_NATIVE_FUNCTION_TYPES = ("cython_function_or_method", "nb_func", "nb_method")
_OUTSIDE_EFFECTS = frozenset(
    "os.remove os.rename os.mkdir os.rmdir os.link os.symlink os.truncate os.chmod os.chown "  # noqa: SIM905
    "os.utime os.system os.exec os.spawn os.posix_spawn os.fork os.forkpty os.kill os.killpg "
    "subprocess.Popen socket.connect socket.bind socket.sendto sqlite3.connect open "
    "shutil.rmtree".split()
)
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_TOOL_ID = 4


class CallLog:
    """Attributes calls to the project's top-level statement that is running."""

    def __init__(
        self, files: ProjectFiles, temporary_directory: str, block_effect: Callable[[str], None]
    ) -> None:
        """``block_effect`` is called before an outside effect, and must not return."""
        self.calls: list[OutsideCall] = []
        self.configured_libraries: set[str] = set()
        self.read_paths: set[str] = set()  # Of the project's files.
        self._files = files
        self._temporary_directory = temporary_directory
        self._block_effect = block_effect
        self._is_active = False
        sys.addaudithook(self._handle_audit_event)
        sys.monitoring.use_tool_id(_TOOL_ID, "shortlist")
        sys.monitoring.register_callback(_TOOL_ID, sys.monitoring.events.CALL, self._handle_call)

    def set_active(self, is_active: bool) -> None:
        """Start or stop logging."""
        self._is_active = is_active
        sys.monitoring.set_events(_TOOL_ID, sys.monitoring.events.CALL if is_active else 0)

    def _handle_call(self, code: types.CodeType, offset: int, callee: Any, first: Any) -> object:
        cls = type(callee)
        if cls is types.MethodType:
            callee = callee.__func__
            cls = type(callee)
        if cls is types.FunctionType:
            if self._files.get_path(code.co_filename) and _is_result_discarded(code, offset):
                self.configured_libraries.add(str(callee.__globals__.get("__name__")))
            return sys.monitoring.DISABLE
        name = _name_native_function(callee)
        if (
            not name
            or _PURE_FUNCTIONS.fullmatch(name)
            or code.co_filename.startswith("<frozen imp")
        ):
            return sys.monitoring.DISABLE
        package = name.partition(".")[0]
        if package not in sys.stdlib_module_names and not _is_result_discarded(code, offset):
            is_direct = self._files.get_path(code.co_filename) and package != "numpy"
            if not is_direct:
                return sys.monitoring.DISABLE
        is_function = objects.is_module(getattr(callee, "__self__", None))
        self._log_call(name + "()" if is_function else name, sys._getframe(1))
        return None

    def _log_call(self, callee: str, frame: types.FrameType | None) -> None:
        while frame:
            code = frame.f_code
            if code.co_filename.startswith("<frozen importlib"):
                return  # An extension module is being imported.
            if not code.co_flags & inspect.CO_OPTIMIZED and code.co_filename != "<string>":
                if path := self._files.get_path(code.co_filename):
                    self.calls.append(OutsideCall(callee, path, frame.f_lineno or 0))
                    return
                if code.co_name == "<module>":
                    return
            frame = frame.f_back

    def _handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _OUTSIDE_EFFECTS or not self._is_active:
            return
        target = arguments[0] if arguments else None
        target = os.fsdecode(target) if isinstance(target, str | bytes | os.PathLike) else ""
        if event == "open" and not (target and arguments[2] & _WRITE_FLAGS):
            if path := target and self._files.get_path(target):
                self.read_paths.add(path)
        elif target.startswith(self._temporary_directory) or _is_in_tempfile(sys._getframe(1)):
            self._log_call(event, sys._getframe(1))
        elif target not in (os.devnull, ":memory:"):
            is_redundant = event == "os.mkdir" and os.path.isdir(target)
            if not is_redundant and (path := self._find_project_caller(sys._getframe(1))):
                self._block_effect(f"{path} has an effect outside the process ({event})")

    def _find_project_caller(self, frame: types.FrameType | None) -> str | None:
        """Return the nearest project file on the stack, unless a library is being imported."""
        while frame:
            path = self._files.get_path(frame.f_code.co_filename)
            if path or frame.f_code.co_name == "<module>":
                return path
            frame = frame.f_back
        return None


def _name_native_function(callee: Any) -> str | None:
    """Return ``module.name`` if ``callee`` is a function or a method that is written in C."""
    cls = type(callee)
    if cls is types.MethodDescriptorType:
        return f"{objects.get_class_module(callee.__objclass__)}.{callee.__name__}"
    if issubclass(cls, types.BuiltinFunctionType):
        receiver = callee.__self__
        if receiver is None or objects.is_module(receiver):
            return f"{callee.__module__ or 'builtins'}.{callee.__name__}"
        is_class = issubclass(type(receiver), type)
        owners = (
            objects.get_class_mro(receiver) if is_class else objects.get_class_mro(type(receiver))
        )
        for owner in (*owners, type):
            if callee.__name__ in objects.get_class_members(owner) and not objects.is_python_class(
                owner
            ):
                return f"{objects.get_class_module(owner)}.{callee.__name__}"
        return f"{callee.__module__ or 'builtins'}.{callee.__name__}"
    if objects.get_class_qualname(cls) in _OTHER_NATIVE_FUNCTION_TYPES:
        return f"{callee.__module__}.{callee.__name__}"
    if any(objects.get_class_qualname(each) == "CFuncPtr" for each in objects.get_class_mro(cls)):
        return "ctypes.call"
    return None


def _is_in_tempfile(frame: types.FrameType | None) -> bool:
    """Return True if ``tempfile`` is on the stack. It removes files by relative paths."""
    while frame and frame.f_globals.get("__name__") in ("os", "shutil"):
        frame = frame.f_back
    return bool(frame and frame.f_globals.get("__name__") == "tempfile")


def _is_result_discarded(code: types.CodeType, call_offset: int) -> bool:
    following_opcodes = code.co_code[call_offset + 2 : call_offset + 16 : 2]
    return next(filter(None, following_opcodes), None) == opmap["POP_TOP"]  # Caches are zero.
