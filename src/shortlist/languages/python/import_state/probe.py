"""The process that collects the tests, writes a snapshot and exits, without running a test.

Its one argument is a private directory, which holds the request and receives the snapshot.
"""

import gc
import marshal
import os
import random
import signal
import sys
import types
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any, NoReturn

import pytest

from shortlist.languages.python.import_state.calls import CallLog
from shortlist.languages.python.import_state.capture import StateCapture
from shortlist.languages.python.import_state.library_code import list_library_identifiers
from shortlist.languages.python.import_state.objects import (
    ProjectFiles,
    get_module_globals,
    is_module,
)
from shortlist.languages.python.import_state.snapshot import (
    ProbeRequest,
    Snapshot,
    State,
    encode_snapshot,
)
from shortlist.model import keys

MAX_DESELECTED_TESTS = 5000  # Beyond this, those tests get no fingerprint, and count as changed.


class BlockedEffectError(BaseException):
    """Aborts a late import before it has an effect outside the process."""


class SourceOverlay:
    """Makes imports see ``sources`` in place of the checkout's files. None is a missing file."""

    def __init__(self, files: ProjectFiles, sources: Mapping[str, bytes | None]) -> None:
        self._files = files
        self._sources = sources

    def install_hooks(self) -> None:
        """Hook the loader, which every way to import a file uses, and the search for files."""
        get_stored_code = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> types.CodeType | None:
            path = self._files.get_path(loader.path) or ""
            if path not in self._sources:
                return get_stored_code(loader, name)
            if (source := self._sources[path]) is None:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            return compile(source, loader.path, "exec", dont_inherit=True)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, search_path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        """Return the spec of the module ``name`` if only the overlay has its file."""
        for directory in search_path or sys.path:
            for suffix in ("/__init__.py", ".py"):
                filename = os.path.join(directory, name.rpartition(".")[2] + suffix)
                is_overlaid = self._sources.get(self._files.get_path(filename) or "") is not None
                if is_overlaid and not os.path.exists(filename):
                    return spec_from_file_location(name, filename)
        return None


class ProbePlugin:
    def __init__(self, request: ProbeRequest, directory: str, files: ProjectFiles) -> None:
        self._request = request
        self._directory = directory
        self._files = files
        self._call_log = CallLog(files, directory, self._block_effect)
        self._items: list[pytest.Item] = []  # Including those that a filter deselects.
        self._failed_paths: set[str] = set()
        self._has_collected = False

    def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
        """Switch off selection and coverage, which the project's ``addopts`` may ask for."""

        def clear_options(hook_name: str, _: object, arguments: Mapping[str, Any]) -> None:
            if hook_name == "pytest_load_initial_conftests":  # Before any of its implementations.
                options = vars(arguments["early_config"].known_args_namespace)
                names = [name for name in options if name.startswith(("shortlist", "cov_source"))]
                options.update(dict.fromkeys(names))
                stop_monitoring()

        stop_monitoring = pluginmanager.add_hookcall_monitoring(clear_options, lambda *_: None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Generator[None]:
        random.seed(0)
        gc.freeze()
        self._call_log.set_active(True)
        return (yield)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_exception_interact(self, node: pytest.Collector) -> None:
        self._failed_paths.add(self._files.get_path(str(node.path)) or "")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._has_collected = True
        gc.unfreeze()
        module_names = frozenset(sys.modules)
        if len(self._items) > len(session.items) + MAX_DESELECTED_TESTS:
            self._items = session.items
        self._import_libraries(are_standard=True)
        states = [self._capture_state(session, module_names)]
        module_count = len(sys.modules)
        self._call_log.set_active(True)
        has_resolved_imports = self._import_late_modules()
        self._import_libraries(are_standard=False)
        if has_resolved_imports or len(sys.modules) != module_count:
            states.append(self._capture_state(session, frozenset(sys.modules)))
        self._call_log.set_active(False)
        file_digests = {}
        loaded_paths = {namespace.path for namespace in states[-1].namespaces.values()}
        for path in (loaded_paths | self._call_log.read_paths) - self._request.sources.keys():
            with suppress(OSError):
                if not path.endswith(".pyc"):
                    file_digests[path] = keys.hash_file(os.path.join(self._request.root, path))
        identifiers = list_library_identifiers(self._files)
        failed_paths = frozenset(self._failed_paths)
        self.exit_with(Snapshot(states, failed_paths, identifiers, file_digests))

    def exit_with(self, snapshot: Snapshot) -> NoReturn:
        """Write ``snapshot``, and exit without running the hooks that end a session."""
        self._call_log.set_active(False)
        Path(self._directory, "snapshot").write_bytes(marshal.dumps(encode_snapshot(snapshot)))
        os._exit(0)

    def _block_effect(self, message: str) -> None:
        if self._has_collected:
            raise BlockedEffectError(message)
        self.exit_with(Snapshot([], error=message))

    def _capture_state(self, session: pytest.Session, module_names: frozenset[str]) -> State:
        self._call_log.set_active(False)
        gc.collect()  # Classes that are garbage still appear among their bases' subclasses.
        capture = StateCapture(self._files, self._directory)
        return capture.capture_state(session, self._items, self._call_log, module_names)

    def _import_libraries(self, are_standard: bool) -> None:
        for name in self._request.library_modules:
            if (name.partition(".")[0] in sys.stdlib_module_names) == are_standard:
                with suppress(Exception):
                    import_module(name)

    def _import_late_modules(self) -> bool:
        """Import what tests import as they run. Return True if a lazy import was resolved."""
        loaded_paths = {path for path, _ in self._list_project_modules()}
        for path in self._request.late_paths:
            if path not in loaded_paths and (name := self._find_module_name(path)):
                try:
                    import_module(name)
                except BaseException:
                    self._failed_paths.add(path)
        has_resolved_imports = False
        for path, namespace in self._list_project_modules():
            for name, value in list(namespace.items()):
                is_lazy = type(value) is types.LazyImportType  # type: ignore[attr-defined,unused-ignore]
                if is_lazy and self._is_project_import(repr(value).split("'")[1]):
                    has_resolved_imports = True
                    try:
                        namespace[name] = value.resolve()
                    except BaseException:
                        self._failed_paths.add(path)
        return has_resolved_imports

    def _is_project_import(self, dotted_name: str) -> bool:
        package = sys.modules.get(dotted_name.partition(".")[0])
        members = get_module_globals(package) if is_module(package) else {}
        filename = members.get("__file__") or next(iter(members.get("__path__", ())), "<none>")
        return bool(self._files.get_path(filename))

    def _list_project_modules(self) -> list[tuple[str, dict[str, Any]]]:
        namespaces = map(get_module_globals, filter(is_module, list(sys.modules.values())))
        return [
            (path, namespace)
            for namespace in namespaces
            if (path := self._files.get_path(str(namespace.get("__file__") or "<none>")))
        ]

    def _find_module_name(self, path: str) -> str | None:
        """Return the name that imports ``path``, or None if no name does."""
        module = Path(self._request.root, path).with_suffix("")
        module = module.parent if module.name == "__init__" else module
        directories = [Path(os.path.realpath(entry)) for entry in sys.path]
        names = [
            ".".join(module.relative_to(directory).parts)
            for directory in directories
            if module.parent.is_relative_to(directory) and not (directory / "__init__.py").exists()
        ]
        return min(names, key=len, default=None)


def _fix_random_values() -> None:
    """Make random values repeat in every probe, so that they compare equal."""
    seed_generator = random.Random.seed

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        seed_generator(generator, 0 if a is None else a, version)

    os.urandom = random._urandom = random.Random(0).randbytes  # type: ignore[attr-defined]
    random.Random.seed = seed  # type: ignore[assignment]


def run_probe(directory: str) -> NoReturn:
    """Serve the request in ``directory``."""
    request = ProbeRequest._make(marshal.loads(Path(directory, "request").read_bytes()))
    signal.setitimer(signal.ITIMER_PROF, request.cpu_limit_seconds)  # Its signal ends the process.
    gc.disable()
    sys.dont_write_bytecode = True
    _fix_random_values()
    sys.argv = ["pytest", *request.pytest_arguments]
    files = ProjectFiles(request.root, request.project_paths)
    SourceOverlay(files, request.sources).install_hooks()
    plugin = ProbePlugin(request, directory, files)
    options = ["--collect-only", "-qq", "--assert=plain", f"--override-ini=log_file={os.devnull}"]
    status = pytest.main([*options, *request.pytest_arguments], [plugin])
    plugin.exit_with(
        Snapshot([], error=f"pytest exits with status {int(status)} before collection")
    )


if __name__ == "__main__":
    run_probe(sys.argv[1])
