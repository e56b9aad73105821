"""Fingerprint every global and class member in the process, and what pytest has collected."""

import contextvars
import logging
import re
import sys
import types
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pytest

from shortlist.languages.python.import_state import objects
from shortlist.languages.python.import_state.calls import CallLog
from shortlist.languages.python.import_state.fingerprints import (
    COUNTER_ATTRIBUTES,
    Fingerprinter,
    is_process_id,
    read_named_globals,
)
from shortlist.languages.python.import_state.objects import (
    RUNNER_PACKAGES,
    ProjectFiles,
    describe_class,
    get_class_members,
    get_class_module,
    get_class_mro,
    get_identity,
    is_third_party,
)
from shortlist.languages.python.import_state.snapshot import (
    CLASS_SEPARATOR,
    SUBCLASSES,
    Entry,
    EntryKey,
    Namespace,
    State,
)

# The interpreter's bookkeeping, in modules and in classes.
_IGNORED_NAMES = COUNTER_ATTRIBUTES | {
    *("__builtins__", "__spec__", "__loader__", "__cached__", "__file__", "__warningregistry__"),
    *("__conditional_annotations__", "__firstlineno__", "__static_attributes__", "__dict__"),
    *("__weakref__", "_abc_impl", "__annotations_cache__", "__slotnames__"),
}
_DESCRIPTIVE_NAMES = ("__doc__", "__module__", "__name__", "__package__", "__all__", "__slots__")
# State of the standard library that no test can depend on, or that the call log covers. A name
# that is missing here costs precision only.
_IGNORED_LIBRARY_STATE = re.compile(
    r"\S+ .*([cC]ache|_value2member_map_).*"
    r"|sys (modules|_*std(in|out|err)_*|_\w+|last_\w+|(orig_)?argv)"
    r"|logging (Logger\.manager|_handler\w+|_startTime)|(threading|tempfile|random) .*|gc .*"
    r"|typing (_cleanups|_overload_registry)|(os|posix|nt) environb?|multiprocessing\.process .*"
    r"|_*(frozen_)?importlib\S* _(module_locks|blocking_on)|weakref finalize\..*"
)
# Bases that read no member of a subclass, other than special ones.
_INERT_BASES = re.compile(r"builtins:(object|type|\w*(Error|Exception|Warning))|typing:\w+|abc:\w+")
_INSPECTING_MODULES = ("cmd", "xmlrpc.server")  # Their classes read the docstrings of subclasses.
_TYPE_HOOKS = ("__protocol_attrs__", "__subclasshook__", "__instancecheck__", "__subclasscheck__")


class StateCapture:
    """Builds one ``State``."""

    def __init__(self, files: ProjectFiles, temporary_directory: str) -> None:
        self._files = files
        self._fingerprinter = Fingerprinter(files, temporary_directory)
        self._holders_by_mutable_id: dict[int, list[EntryKey]] = defaultdict(list)
        self._library_held_namespaces: set[str] = set()

    def capture_state(
        self, session: Any, items: Sequence[Any], call_log: CallLog, module_names: frozenset[str]
    ) -> State:
        """Return the state of the process, with the tests ``items`` of pytest's ``session``."""
        fingerprinter = self._fingerprinter
        namespaces = {}
        for path, members in sorted(fingerprinter.project_globals.items()):
            module = sys.modules.get(str(members.get("__name__")))
            members = {"__class__": type(module), **members}
            namespaces[path] = Namespace(path, self._capture_entries(path, members, members))
        tests = dict(map(self._capture_test, items))
        fixtures, hooks = self._capture_fixtures(session), self._capture_hooks(session.config)
        self._capture_new_classes(namespaces)
        library_digests = self._capture_libraries()
        self._capture_new_classes(namespaces)
        holder_lists = self._holders_by_mutable_id.values()
        return State(
            namespaces,
            tests,
            fixtures,
            hooks,
            frozenset(frozenset(holders) for holders in holder_lists if len(holders) > 1),
            module_names,
            library_digests,
            frozenset(self._library_held_namespaces),
            list(call_log.calls),
            frozenset(call_log.configured_libraries),
        )

    def _capture_entries(
        self, namespace: str, members: Mapping[Any, Any], module_globals: dict[str, Any]
    ) -> dict[str, Entry]:
        entries = {}
        for name, value in list(members.items()):
            if type(name) is not str or name in _IGNORED_NAMES:
                continue
            if name == "__annotations__" and type(value) is dict:
                value = (value, *read_named_globals(list(value.values()), module_globals))
            entries[name], mutable_ids = self._fingerprinter.compute_fingerprint(value)
            for identity in mutable_ids:
                self._holders_by_mutable_id[identity].append((namespace, name))
        return entries

    def _capture_new_classes(self, namespaces: dict[str, Namespace]) -> None:
        for name, cls in self._fingerprinter.project_classes:  # The list grows meanwhile.
            if name not in namespaces:
                namespaces[name] = self._capture_class(name, cls)

    def _capture_class(self, name: str, cls: type) -> Namespace:
        get_class_name = self._fingerprinter.get_class_name
        path = name.partition(CLASS_SEPARATOR)[0]
        related_classes = [*get_class_mro(cls)[1:], *get_class_mro(type(cls))]
        library_bases = [
            base
            for base in related_classes
            if not get_class_name(base) and not _INERT_BASES.fullmatch(describe_class(base))
        ]
        if any(map(_lists_subclasses, library_bases)):
            self._library_held_namespaces.add(name)
        members = {**get_class_members(cls), SUBCLASSES: tuple(type.__subclasses__(cls))}
        base_modules = list(map(get_class_module, library_bases))
        module_globals = self._fingerprinter.project_globals.get(path, {})
        project_bases = list(filter(get_class_name, related_classes))
        return Namespace(
            path,
            self._capture_entries(name, members, module_globals),
            tuple(get_class_name(base) or describe_class(base) for base in related_classes),
            tuple(map(get_class_name, project_bases)),
            bool(library_bases) or not path,
            not path
            or any(is_third_party(each) or each in _INSPECTING_MODULES for each in base_modules),
            any(
                hook in get_class_members(c) for c in (cls, *project_bases) for hook in _TYPE_HOOKS
            ),
        )

    def _capture_test(self, item: Any) -> tuple[EntryKey, Entry]:
        marks = [(m.name, m.args, m.kwargs) for m in item.iter_markers() if m.name != "parametrize"]
        examples = getattr(getattr(item, "dtest", None), "examples", ())
        function = getattr(item, "function", None)
        value = (
            tuple(marks),
            tuple(getattr(item, "fixturenames", ())),
            getattr(getattr(item, "callspec", None), "params", None),
            getattr(function, "__func__", function),
            getattr(item, "cls", None),
            tuple((example.source, example.want) for example in examples),
        )
        key = self._files.get_path(str(item.path)) or "", item.nodeid.partition("::")[2]
        return key, self._fingerprinter.compute_fingerprint(value).entry

    def _capture_fixtures(self, session: Any) -> dict[EntryKey, Entry]:
        definitions = defaultdict(list)
        # The layout of pytest's table of fixtures is private, and differs between its versions.
        pending: list[Any] = [vars(session._fixturemanager)]
        fixtures = {}
        for value in pending:
            if isinstance(value, dict | list):
                pending += value.values() if isinstance(value, dict) else value
            elif isinstance(value, pytest.FixtureDef):
                fixtures[value] = getattr(value.func, "__func__", value.func)
        for fixture, function in fixtures.items():
            # Its parameters are part of each test that it parametrizes.
            definitions[fixture.baseid, fixture.argname].append((function, fixture.scope))
        return self._capture_table(definitions)

    def _capture_hooks(self, config: Any) -> dict[EntryKey, Entry]:
        implementations = defaultdict(list)
        for name, caller in vars(config.hook).items():
            for hook in caller.get_hookimpls():
                code = getattr(hook.function, "__code__", None)
                if path := code and self._files.get_path(code.co_filename):
                    implementations[name, path].append((hook.function, hook.opts))
        for name, plugin in config.pluginmanager.list_name_plugin():
            if objects.is_module(plugin) and not name.endswith(".py"):
                implementations["pytest_plugins", name] = []
        return self._capture_table(implementations)

    def _capture_table(self, values: Mapping[EntryKey, object]) -> dict[EntryKey, Entry]:
        compute_fingerprint = self._fingerprinter.compute_fingerprint
        return {key: compute_fingerprint(value).entry for key, value in values.items()}

    def _capture_libraries(self) -> dict[str, dict[str, bytes | None]]:
        values: dict[str, list[tuple[str, Any]]] = {
            name: self._list_assigned_values(name, "", members)
            for name, members in self._fingerprinter.library_globals.items()
            if name.partition(".")[0] not in RUNNER_PACKAGES
        }
        for cls in self._fingerprinter.library_classes.values():
            if (name := get_class_module(cls)) in values and objects.is_python_class(cls):
                prefix = objects.get_class_qualname(cls) + "."
                values[name] += self._list_assigned_values(name, prefix, get_class_members(cls))
        values["contextvars"] += (
            (f"value of {variable.name}", value)
            for variable, value in contextvars.copy_context().items()
            if variable.name != "current_context" or not _is_default_decimal_context(value)
        )
        values["logging"] += _list_logger_settings()
        values["sys"] += (
            (f"modules[{name}]", module)
            for name, module in list(sys.modules.items())
            if module is None or self._is_project_alias(name, module)
        )
        return {name: self._hash_library_values(name, pairs) for name, pairs in values.items()}

    def _is_project_alias(self, name: str, module: object) -> bool:
        if not objects.is_module(module):
            return bool(self._fingerprinter.get_class_name(type(module)))
        members = objects.get_module_globals(module)
        is_project_module = name not in self._fingerprinter.library_globals
        return is_project_module and members.get("__name__") != name

    def _list_assigned_values(
        self, module_name: str, prefix: str, members: Any
    ) -> list[tuple[str, Any]]:
        """Return ``members`` without stateless functions and submodules under their own name."""
        values = []
        for name, value in list(members.items()):
            function = value.fget if type(value) is property else value
            if type(value) is classmethod or type(value) is staticmethod:
                function = value.__func__
            if type(function) is types.FunctionType:
                code = function.__code__
                is_stateless = code.co_freevars in ((), ("__class__",), ("__classdict__",))
                is_original = code.co_name in (name, "__annotate__") and name != "__getattr__"
                if is_stateless and is_original and not self._files.get_path(code.co_filename):
                    continue
            elif objects.is_module(value) and sys.modules.get(f"{module_name}.{name}") is value:
                continue
            is_slot = type(value) is types.MemberDescriptorType
            if (
                type(name) is str
                and not is_slot
                and name not in _IGNORED_NAMES
                and name not in _DESCRIPTIVE_NAMES
            ):
                values.append((prefix + name, value))
        return values

    def _hash_library_values(
        self, module_name: str, values: Iterable[tuple[str, Any]]
    ) -> dict[str, bytes | None]:
        is_standard = module_name.partition(".")[0] in sys.stdlib_module_names
        digests: dict[str, bytes | None] = {}
        for name, value in values:
            cls = type(value)
            if is_standard and _IGNORED_LIBRARY_STATE.fullmatch(f"{module_name} {name}"):
                continue
            if is_process_id(name, value):
                continue
            if cls is types.LazyImportType:  # type: ignore[attr-defined,unused-ignore]
                digests[name] = None
            elif cls is types.BuiltinFunctionType:
                digests[name] = value.__name__.encode()
            elif value is None or cls is bool or (cls is int and -1024 < value < 1024):
                digests[name] = b"%r" % (value,)
            elif cls is str and value.isidentifier():
                digests[name] = b"'" + value.encode()
            elif get_identity(value) in self._fingerprinter.library_classes:
                digests[name] = describe_class(value).encode()
            else:
                entry = self._fingerprinter.compute_fingerprint(value, is_library_value=True).entry
                digests[name] = entry.digest + entry.docstring_digest + entry.annotation_digest
                self._library_held_namespaces |= entry.held_namespaces
        return digests


def _lists_subclasses(cls: type) -> bool:
    members = list(get_class_members(cls).values())
    functions = [each.__func__ if type(each) is classmethod else each for each in members]
    codes = [each.__code__ for each in functions if type(each) is types.FunctionType]
    return any("__subclasses__" in code.co_names for code in codes)


def _is_default_decimal_context(context: Any) -> bool:
    """The first use of ``decimal`` creates the context, and that changes nothing."""
    default = getattr(sys.modules.get("_decimal"), "DefaultContext", None)
    fields = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps")
    return type(context) is type(default) and all(
        getattr(context, name) == getattr(default, name) for name in fields
    )


def _list_logger_settings() -> list[tuple[str, Any]]:
    settings = [("manager.disable", logging.root.manager.disable)]
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger):
            values = (logger.level, logger.disabled, not logger.propagate)
            attachments = (*logger.handlers, *logger.filters)
            if any(values) or attachments or type(logger) is not logging.Logger:
                settings.append((f"logger {name}", (type(logger), values, attachments)))  # type: ignore[arg-type]
    return settings
