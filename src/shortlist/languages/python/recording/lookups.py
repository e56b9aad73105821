"""Observe lookups by computed name on the project's modules and classes, in libraries too."""

import sys
from _weakref import ref
from types import CodeType, FrameType, ModuleType

from shortlist.languages.python.recording.bytecode import summarize_code
from shortlist.languages.python.recording.code_summary import CodeSummary
from shortlist.languages.python.recording.local_events import DISABLE, EVENTS, LocalEventTool
from shortlist.languages.python.recording.operands import (
    CONCATENATION,
    CONSTANT,
    UNKNOWN,
    WILDCARD,
    Operand,
    evaluate_name,
    find_class_attribute,
    get_address,
    get_class_namespace,
    get_mro,
    read_attribute,
)
from shortlist.languages.python.recording.path_classifier import SOURCE, STANDARD, PathClassifier
from shortlist.model import keys
from shortlist.system.runtime_types import Any, Callable

EXISTING_NAME = "?"
# Per site and batch. Later lookups are reported as a pattern, which needs no access to the frame.
MAX_EXACT_COUNT = 24
# The calls on other objects after which a site that has never seen a project object is
# disabled until the next test. The module ``ast`` alone can make millions of them.
MAX_STANDARD_FOREIGN_CALLS = 200
MAX_FOREIGN_CALLS = 5000

_LOOKUP_FUNCTIONS = (getattr, hasattr, setattr, delattr, vars, dir)
_SPECIAL_METHODS = (object.__getattribute__, type.__getattribute__, object.__setattr__)
_FUNCTION_NAMES = frozenset(each.__name__ for each in _LOOKUP_FUNCTIONS + _SPECIAL_METHODS)
_FUNCTION_ADDRESSES = frozenset(map(get_address, _LOOKUP_FUNCTIONS + _SPECIAL_METHODS))

type LookupListener = Callable[[frozenset[str], FrameType], None]


class _Receiver:
    """A class or a module, with the project classes or the module that a lookup on it searches."""

    __slots__ = ("has_fallback", "keys_by_name", "owners", "reference")

    def __init__(self, owners: list[str], has_fallback: bool, reference: object) -> None:
        self.owners = owners
        self.has_fallback = has_fallback  # It has ``__getattr__``, which finds missing names too.
        self.reference = reference  # Its callback removes this object from the index.
        self.keys_by_name: dict[str, frozenset[str]] = {}


class _LookupSite:
    __slots__ = (
        *("count", "existing_pattern", "foreign_count", "is_required", "max_foreign_count"),
        *("name", "pattern"),
    )

    def __init__(self, name: Operand | None, is_required: bool, max_foreign_count: int) -> None:
        self.name = name
        self.is_required = is_required  # A missing name raises AttributeError.
        self.max_foreign_count = max_foreign_count
        self.count = self.foreign_count = 0
        # What covers every name: in general, and on a receiver without ``__getattr__``.
        prefix = name[1] if name and name[0] == CONCATENATION else None
        is_known = prefix and prefix[0] == CONSTANT and type(prefix[1]) is str
        self.pattern = (prefix[1] if prefix and is_known else "") + WILDCARD
        is_existing = is_required and self.pattern == WILDCARD
        self.existing_pattern = EXISTING_NAME if is_existing else self.pattern


class LookupObserver:
    """Reports the ``keys.LOOKUP`` keys of each lookup to ``listener``."""

    def __init__(
        self, classifier: PathClassifier, tool: LocalEventTool, listener: LookupListener
    ) -> None:
        self.listener = listener
        # It gets the keys that have been reported since the last restart.
        self.repeat_listener: Callable[[Any], object] = len
        self._last_summary: tuple[CodeType, CodeSummary] | None = None
        self._counted: list[_LookupSite] = []
        self._classifier = classifier
        self._tool = tool
        self._receivers: dict[int, _Receiver] = {}
        self._sites: dict[int, dict[int, _LookupSite | None]] = {}  # By code address and offset.
        self._reported: set[frozenset[str]] = set()
        self._disabled: list[tuple[CodeType, _LookupSite]] = []
        tool.register_callback(EVENTS.CALL, self._handle_call)
        tool.register_callback(EVENTS.C_RAISE, self._handle_failed_call)

    def instrument_code(self, code: CodeType) -> None:
        """Observe the calls in ``code`` if it names a lookup function."""
        if not _FUNCTION_NAMES.isdisjoint(code.co_names):
            self._tool.enable_events(code, EVENTS.CALL)

    def restart_sites(self) -> None:
        """Enable the disabled sites again, because another test or statement begins."""
        self._reported.clear()
        while self._counted:
            self._counted.pop().count = 0
        while self._disabled:
            code, site = self._disabled.pop()
            site.foreign_count = 0
            self._tool.restart_events(code, EVENTS.CALL)

    def _handle_call(self, code: CodeType, offset: int, function: object, target: Any) -> object:
        if get_address(function) not in _FUNCTION_ADDRESSES:
            return DISABLE
        try:
            try:
                site = self._sites[get_address(code)][offset]
            except KeyError:
                site = self._add_site(code, offset, function)
            if site is None:
                return DISABLE
            receiver = self._receivers.get(get_address(type(target))) or self._find_receiver(target)
            if receiver.owners:
                site.count += 1
                if site.count <= MAX_EXACT_COUNT:
                    self._report_exact_lookup(site, receiver, sys._getframe(1))
                    return None
                name = site.pattern if receiver.has_fallback else site.existing_pattern
                lookup_keys = receiver.keys_by_name.get(name)
                if lookup_keys in self._reported:
                    self.repeat_listener(lookup_keys)
                else:
                    self._report_lookup(receiver, name, sys._getframe(1))
                return None
        except RecursionError:
            return None  # The frames near the limit repeat those that were observed.
        site.foreign_count += 1
        if site.foreign_count <= site.max_foreign_count:
            return None
        self._disabled.append((code, site))
        return DISABLE

    def _report_exact_lookup(
        self, site: _LookupSite, receiver: _Receiver, frame: FrameType
    ) -> None:
        if site.count == 1:
            self._counted.append(site)
            site.max_foreign_count = sys.maxsize
        name = evaluate_name(frame, site.name)
        if name == WILDCARD and not receiver.has_fallback:
            name = site.existing_pattern
        self._report_lookup(receiver, name, frame)

    def _handle_failed_call(
        self, code: CodeType, offset: int, function: object, target: Any
    ) -> None:
        """Report the lookup again, since ``_handle_call`` assumed that its name exists."""
        site = self._sites.get(get_address(code), {}).get(offset)
        if site is None or function is not getattr or not site.is_required:
            return
        try:
            receiver = self._find_receiver(target)
            if receiver.owners:
                frame = sys._getframe(1)
                self._report_lookup(receiver, evaluate_name(frame, site.name), frame)
        except RecursionError:
            return

    def _report_lookup(self, receiver: _Receiver, name: str, frame: FrameType) -> None:
        lookup_keys = receiver.keys_by_name.get(name)
        if lookup_keys is None:
            # A key can't hold every character, and no source defines such a name.
            safe_name = name if name.isprintable() and len(name) < 200 else EXISTING_NAME
            lookup_keys = receiver.keys_by_name[name] = frozenset(
                f"{keys.LOOKUP}{owner}\t{safe_name}" for owner in receiver.owners
            )
        if lookup_keys in self._reported:
            self.repeat_listener(lookup_keys)
        else:
            self._reported.add(lookup_keys)
            self.listener(lookup_keys, frame)

    def _add_site(self, code: CodeType, offset: int, function: object) -> _LookupSite | None:
        """Return the site at ``offset``, or None if its name is a constant."""
        if self._last_summary is None or self._last_summary[0] is not code:
            self._last_summary = code, summarize_code(code)
        arguments = self._last_summary[1].call_arguments.get(offset, [])
        name = arguments[1] if len(arguments) > 1 else None
        site = None
        if name is None or name[0] != CONSTANT:
            is_standard = self._classifier.classify_filename(code.co_filename) == STANDARD
            site = _LookupSite(
                name,
                is_required=function is getattr and len(arguments) == 2,
                max_foreign_count=MAX_STANDARD_FOREIGN_CALLS if is_standard else MAX_FOREIGN_CALLS,
            )
        self._sites.setdefault(get_address(code), {})[offset] = site
        return site

    def _find_receiver(self, target: Any) -> _Receiver:
        """Return the description of ``target``, or of its class if it is an ordinary instance."""
        cls = type(target)
        if cls is super:
            return self._find_receiver(read_attribute(target, "__self__"))
        if not issubclass(cls, (type, ModuleType)):
            return self._describe_object(cls, get_address(cls), list(get_mro(cls)))
        # The odd number keeps a metaclass as a target apart from the classes that it creates.
        address = get_address(target)
        bases = get_mro(target) if issubclass(cls, type) else ()
        return self._describe_object(target, ~address, [*bases, *get_mro(cls)])

    def _describe_object(self, target: Any, address: int, classes: list[type]) -> _Receiver:
        if address in self._receivers:
            return self._receivers[address]
        owners: list[str] = []
        has_fallback = any("__getattr__" in get_class_namespace(cls) for cls in classes)
        if issubclass(type(target), ModuleType):
            has_fallback = has_fallback or read_attribute(target, "__getattr__") is not UNKNOWN
            owners += filter(None, [self._find_module_path(target)])
        for cls in classes:
            if path := self._find_class_path(cls):
                owners.append(f"{path}::{find_class_attribute(type, '__qualname__').__get__(cls)}")
        remove_receiver = self._receivers.pop
        reference = ref(target, lambda _: remove_receiver(address, None))
        receiver = self._receivers[address] = _Receiver(owners, has_fallback, reference)
        return receiver

    def _find_class_path(self, cls: type) -> str | None:
        """Return the project file that defines ``cls``, if any."""
        namespace = get_class_namespace(cls)
        # A package can change ``__module__`` to its public name, and a method knows better.
        for member in list(namespace.values()):
            if type(member) is type(_has_own_method) and _has_own_method(cls, member):
                return self._find_source_path(member.__globals__.get("__file__"))
        module_name = namespace.get("__module__")
        module = sys.modules.get(module_name) if type(module_name) is str else None
        return self._find_module_path(module)

    def _find_module_path(self, module: object) -> str | None:
        return self._find_source_path(read_attribute(module, "__file__"))

    def _find_source_path(self, filename: object) -> str | None:
        classifier = self._classifier
        if type(filename) is str and classifier.classify_filename(filename) == SOURCE:
            return classifier.get_subject(classifier.make_absolute(filename))
        return None


def _has_own_method(cls: type, function: Any) -> bool:
    """Return True if ``function`` was compiled in the body of ``cls``."""
    class_name = find_class_attribute(type, "__qualname__").__get__(cls)
    code: CodeType = function.__code__
    return code.co_qualname == f"{class_name}.{code.co_name}" and code.co_filename[:1] != "<"
