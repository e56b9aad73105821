"""Turn what was observed into records, once the tests are over and nothing is mocked."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from types import ModuleType

from shortlist.languages.python.digests import get_installation
from shortlist.languages.python.recording.observer import INSTALLED, Dependencies
from shortlist.languages.python.recording.path_classifier import (
    LIBRARY,
    OWN_PACKAGE_DIRECTORY,
    RUNNER,
    SOURCE,
    PathClassifier,
    find_site_entry,
)
from shortlist.languages.python.recording.recorder import RecordingContext
from shortlist.model import keys
from shortlist.model.record import Record, Row
from shortlist.workspace.exclusions import is_excluded_path
from shortlist.workspace.stability import ChangeMonitor

# Read by the interpreter or the C library, where no hook sees it.
UNTRACED_VARIABLES = ("PYTHONPATH", "PYTHONUTF8", "PYTHONIOENCODING", "TZ")
# Entries of a site directory that belong to the virtual environment, and to no distribution.
ENVIRONMENT_ENTRY_PREFIXES = ("_virtualenv", "__pycache__", "sitecustomize")


class RecordBuilder:
    """Builds the dependencies to store, and the records of the scopes that they name."""

    def __init__(self, monitor: ChangeMonitor, classifier: PathClassifier) -> None:
        self.scope_records: dict[str, Record] = {}
        self._monitor = monitor
        self._tree = monitor.tree
        self._classifier = classifier
        temporary_path = classifier.make_absolute(os.path.join(tempfile.gettempdir(), "_"))
        self._temporary_prefix = temporary_path.removesuffix("_")
        self._get_stored_keys = cache(self._list_stored_keys)
        self._unchanged_keys: set[str] = set()
        self._scope_keys: dict[RecordingContext, str] = {}

    def build_dependencies(self, context: RecordingContext) -> Dependencies:
        """Return the dependencies to store for ``context``, with a key for each of its scopes."""
        dependencies = self._normalize_keys(context.dependencies)
        for shared_context in context.shared_contexts:
            dependencies[self._get_scope_key(shared_context)] = 0
        return dependencies

    def normalize_records(self, records: Iterable[Record]) -> list[Record]:
        """Return ``records`` with the keys to store, except those that are left without any."""
        normalized = (Record(row, self._normalize_keys(dict(used))) for row, used in records)
        return [
            record
            for record in normalized
            if keys.CODE + record.row.path in record.dependencies
            and (record.row.kind != "site" or len(record.dependencies) > 1)
        ]

    def _normalize_keys(self, dependencies: Dependencies) -> Dependencies:
        """Drop the keys that are no inputs, and name installed files by distribution, in place."""
        for key in dependencies.keys() - self._unchanged_keys:
            stored_keys = self._get_stored_keys(key)
            if stored_keys == (key,):
                self._unchanged_keys.add(key)
            else:
                del dependencies[key]
                dependencies.update(dict.fromkeys(stored_keys, 0))
        return dependencies

    def _get_scope_key(self, context: RecordingContext) -> str:
        """Return a key named by content, so that tests recorded with an older scope keep it."""
        if context not in self._scope_keys:
            dependencies = self.build_dependencies(context)
            entries = (f"{key} {lines:x}" for key, lines in sorted(dependencies.items()))
            name = keys.hash_bytes(os.fsencode(" ".join([context.label, *entries])))
            row = Row(name, "scope", seconds=context.seconds, label=context.label)
            self.scope_records[name] = Record(row, dependencies)
            self._scope_keys[context] = keys.SCOPE + name
        return self._scope_keys[context]

    def _list_stored_keys(self, key: str) -> tuple[str, ...]:
        kind, subject = keys.split_key(key)
        if kind == INSTALLED:
            return self._list_distribution_keys(subject)
        if key.startswith((keys.LOADED, keys.IMPORTED)):
            kind, subject = keys.CODE, subject.partition(":")[2]
        is_path = kind in (keys.CODE, keys.FILE, keys.STAT, keys.DIR)
        if self._tree.is_ignored(key) or (is_path and not self._is_input(kind, subject)):
            return ()
        return (key,)

    def _list_distribution_keys(self, site_entry: str) -> tuple[str, ...]:
        if site_entry.endswith("/"):
            return (keys.DIST + "*",)
        owners = get_installation(self._tree).find_owners(site_entry.replace("/", os.sep))
        directory, name = os.path.split(site_entry)
        # An entry that no distribution lists stands for itself, also if it has just been removed.
        if (
            not owners
            and not name.startswith(ENVIRONMENT_ENTRY_PREFIXES)
            and (os.path.exists(site_entry) or self._monitor.has_changed(directory))
        ):
            owners = [name]
        return tuple(keys.DIST + owner for owner in owners)

    def _is_input(self, kind: str, path: str) -> bool:
        """Return False for a by-product, and for a path outside the project that tests wrote."""
        if is_excluded_path(path):
            return False
        if not os.path.isabs(path):
            return True
        is_link = kind == keys.STAT and os.path.islink(path)
        if kind != keys.DIR and os.path.isdir(path) and not is_link:
            return False
        observed_time_ns = self._classifier.input_change_times.get(path)
        if not (path + "/").startswith(self._temporary_prefix):
            is_observed = observed_time_ns is not None
            return is_observed or kind == keys.CODE or not self._monitor.has_changed(path)
        # In the temporary directory, only what existed before the run counts.
        existing_path = path if os.path.exists(path) else os.path.dirname(path)
        if path + "/" == self._temporary_prefix:
            return False
        if observed_time_ns and not self._monitor.is_during_run(observed_time_ns):
            return True
        return (
            existing_path + "/" != self._temporary_prefix
            and os.path.exists(existing_path)
            and not self._monitor.has_changed(existing_path)
        )


def find_implicit_dependencies(classifier: PathClassifier) -> Dependencies:
    """Return what every test of a session depends on, as far as is known when recording starts."""
    used = [keys.PYTHON, keys.STARTUP, *(keys.ENV + name for name in UNTRACED_VARIABLES)]
    is_own_checkout = OWN_PACKAGE_DIRECTORY.startswith(classifier.root + "/")
    if is_own_checkout and not find_site_entry(OWN_PACKAGE_DIRECTORY):
        used.append(keys.TREE + classifier.get_subject(OWN_PACKAGE_DIRECTORY) + "*")
    for filename in iter_loaded_files():
        category, path = classifier.classify_filename(filename), classifier.make_absolute(filename)
        if category in (LIBRARY, RUNNER) and (site_entry := find_site_entry(path)):
            used.append(INSTALLED + site_entry)
        elif category == SOURCE and not path.endswith("sitecustomize.py"):
            # Its import was not recorded, so any part of it may have run.
            used.append(keys.FILE + classifier.get_subject(path))
    return dict.fromkeys(used, 0)


def iter_loaded_files() -> Iterator[str]:
    """Yield the ``__file__`` of each loaded module."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Ordinary attribute access would load a lazy module.
            filename = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(filename, str):
                yield filename
