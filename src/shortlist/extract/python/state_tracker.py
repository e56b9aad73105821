"""Track what a step changes: variables, and implicit state such as a module's globals."""

import ast
import linecache
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from types import LazyImportType, ModuleType
from typing import Any

from shortlist.extract.python.mutation import MutationDetector, ObjectSnapshot
from shortlist.extract.python.runtime_patches import is_extraction_module, is_project_file

MAX_WATCHED_ATTRIBUTES = 2_000  # Globals and class attributes of the project.
_MAX_OBJECTS_PER_ATTRIBUTE = 200
_SET_CONSTRUCTION = re.compile(
    r"\b(?:frozen)?set\(|[=(] ?\{[^{}:\n]+(?:,| for )[^{}:\n]+\}|return \{[^{}:\n]+\}"
)


def _read_decimal_state(decimal: Any) -> object:
    context = decimal.getcontext()
    return context.prec, context.rounding, context.Emin, context.Emax, dict(context.traps)


def _read_numpy_random_state(random: Any) -> object:
    algorithm, keys, *rest = random.get_state()
    return algorithm, keys.tobytes(), rest


# For each module, a function that returns its global state as a comparable value.
_STATE_READERS: dict[str, Callable[[Any], object]] = {
    "decimal": _read_decimal_state,
    "random": lambda random: random.getstate(),
    "numpy.random": _read_numpy_random_state,
    "sys": lambda sys: sys.getrecursionlimit(),
}


class StateTracker:
    def __init__(self, project_root: str, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._mutations = MutationDetector(namespace)
        self._implicit_state = _ImplicitStateTracker(project_root, namespace)

    @contextmanager
    def track_step(
        self, step: dict[str, Any], statement: ast.stmt, observation: dict[str, Any]
    ) -> Iterator[None]:
        """Add to ``observation`` what the block changes, which runs ``step`` as ``statement``."""
        namespace, used_names = self._namespace, step["used_names"]
        previous_ids = {name: id(namespace[name]) for name in step["binds"] if name in namespace}
        unbound_names = [name for name in used_names if name not in namespace]
        self._mutations.take_snapshots(used_names)
        self._implicit_state.take_snapshots([] if step["is_import"] else used_names)
        yield
        # A function can bind names through `global`.
        bound_names = [name for name in unbound_names if name in namespace]
        observation["bound_names"] = bound_names
        changed_names = self._mutations.collect_changes(step["binds"] + bound_names)
        observation.setdefault("changed_names", []).extend(changed_names)
        if not step["is_import"]:
            self._implicit_state.record_changes(statement, step["code"], observation)
        if isinstance(statement, ast.If | ast.Try | ast.For | ast.While | ast.Match):
            # A name that a branch did not rebind still depends on its previous binding.
            observation.setdefault("required_names", []).extend(
                name for name in previous_ids if id(namespace.get(name)) == previous_ids[name]
            )


class _ImplicitStateTracker:
    """Reports ``changed_names`` for dependencies, and ``restore_keys`` for what a test undoes."""

    def __init__(self, project_root: str, namespace: dict[str, Any]) -> None:
        self._project_root, self._namespace = project_root, namespace
        self._is_seeded = self._uses_project = False
        self._module_states: dict[str, object] = {}
        self._attribute_snapshots: list[tuple[object, str, object, ObjectSnapshot]] = []
        self._project_modules: list[ModuleType] = []
        self._loaded_module_count = 0

    def take_snapshots(self, used_names: list[str]) -> None:
        self._module_states = _read_module_states()
        self._uses_project = "<project>" in used_names
        limit = MAX_WATCHED_ATTRIBUTES if self._uses_project else 0
        self._attribute_snapshots = [
            (owner, name, value, ObjectSnapshot(value, _MAX_OBJECTS_PER_ATTRIBUTE))
            for owner, name, value in islice(self._iter_project_attributes(), limit)
        ]

    def record_changes(self, statement: ast.stmt, code: str, observation: dict[str, Any]) -> None:
        observation.setdefault("changed_names", [])
        observation.setdefault("restore_keys", [])
        self._record_module_changes(code, observation)
        for owner, name, value, snapshot in self._attribute_snapshots:
            if change_kind := _classify_change(vars(owner).get(name), value, snapshot):
                observation["changed_names"].append("<project>")
                observation["restore_keys"].append(_format_restore_key(change_kind, owner, name))
        self._attribute_snapshots = []
        paths = (module.__file__ for module in self._project_modules)
        if self._uses_project and any(map(_constructs_sets, paths)):
            # A few replays may all put a small set in the same order.
            observation["is_nondeterministic"] = True
        observation["restore_keys"] += self._find_monkeypatches(statement)

    def _record_module_changes(self, code: str, observation: dict[str, Any]) -> None:
        current_states = _read_module_states()
        for module, state in self._module_states.items():
            if current_states.get(module) == state:
                continue
            if module.endswith("random"):
                self._is_seeded |= "seed" in code or "setstate" in code
                observation["is_nondeterministic"] = True
                if not self._is_seeded:
                    if module == "random":
                        observation["restore_keys"].append("random_seed")
                    continue
            observation["changed_names"].append(f"<{module.rpartition('.')[2]}>")
            observation["restore_keys"].append(module)

    def _find_monkeypatches(self, statement: ast.stmt) -> Iterator[str]:
        """Yield restore keys for ``module.name = ...`` and ``Class.name = ...``, in any module."""
        if not isinstance(statement, ast.Assign):
            return
        for target in statement.targets:
            if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
                owner = self._namespace.get(target.value.id)
                is_imported_class = isinstance(owner, type) and owner.__module__ != "__main__"
                if is_imported_class or isinstance(owner, ModuleType):
                    yield _format_restore_key("rebound", owner, target.attr)

    def _iter_project_attributes(self) -> Iterator[tuple[object, str, object]]:
        if self._loaded_module_count != len(sys.modules):
            self._loaded_module_count = len(sys.modules)
            self._project_modules = list(
                filter(self._is_project_module, list(sys.modules.values()))
            )
        for module in self._project_modules:
            classes = [
                value
                for value in list(vars(module).values())
                if issubclass(type(value), type) and value.__module__ == module.__name__
            ]
            for owner in (module, *classes):
                for name, value in list(vars(owner).items()):
                    # Resolving a lazy import rebinds its name, which is no change of state.
                    is_import = type(value) in (ModuleType, LazyImportType)
                    if not (is_import or name.startswith(("__", "@")) or callable(value)):
                        yield owner, name, value

    def _is_project_module(self, module: ModuleType) -> bool:
        return (
            type(module) is ModuleType
            and is_project_file(vars(module).get("__file__"), self._project_root)
            and not is_extraction_module(module.__name__)
        )


def _classify_change(current: object, previous: object, snapshot: ObjectSnapshot) -> str | None:
    """Return how an attribute changed from ``previous`` to ``current``, or None if it did not."""
    if current is not previous:
        return "rebound"
    if not snapshot.find_changed_ids():
        return None
    return next((cls.__name__ for cls in (dict, list, set) if isinstance(previous, cls)), "object")


@cache
def _constructs_sets(path: str) -> bool:
    return any(map(_SET_CONSTRUCTION.search, linecache.getlines(path)))


def _read_module_states() -> dict[str, object]:
    return {
        name: read_state(sys.modules[name])
        for name, read_state in _STATE_READERS.items()
        if name in sys.modules
    }


def _format_restore_key(change_kind: str, owner: Any, name: str) -> str:
    """Return "KIND MODULE OWNER NAME", from which ``fixtures.py`` builds a clean-up fixture."""
    if isinstance(owner, ModuleType):
        return f"{change_kind} {owner.__name__} {owner.__name__} {name}"
    return f"{change_kind} {owner.__module__} {owner.__module__}.{owner.__qualname__} {name}"
