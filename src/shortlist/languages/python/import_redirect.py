"""Make editable installs, which point at the checkout, import from its temporary copy instead.

Every Python process of a patch check loads this module at start-up, so it imports very little.
Setting PYTHONPATH instead would miss installs that use an import hook, and would count as a change
to every test.
"""

import os
import sys
from importlib.machinery import ModuleSpec
lazy from collections.abc import Sequence
lazy from types import ModuleType

from shortlist.system.variables import CHECKOUT_COPY_VARIABLE

LIBRARY_DIRECTORY_NAMES = {"site-packages", "dist-packages"}


class RedirectingFinder:
    """A meta path finder that relocates the results of the finders after it."""

    def __init__(self, original_root: str, copy_root: str) -> None:
        self._original_prefix = original_root + os.sep
        self._copy_root = copy_root
        self._relocated_paths: dict[str, str] = {}
        # Prevents recursion, because another finder may also delegate to all the others.
        self._names_in_progress: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # On each import, because entries may be added to sys.path after this finder is installed.
        sys.path[:] = [
            self._relocate_path(entry) if isinstance(entry, str) else entry for entry in sys.path
        ]
        if name in self._names_in_progress or self not in sys.meta_path:
            return None
        self._names_in_progress.add(name)
        try:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    return self._relocate_spec(spec)
            return None
        finally:
            self._names_in_progress.discard(name)

    def _relocate_path(self, path: str) -> str:
        """Return the copy's equivalent of ``path`` if it is in the project, or else ``path``."""
        if path not in self._relocated_paths:
            real_path = os.path.realpath(path) + os.sep
            relative_path = real_path.removeprefix(self._original_prefix)
            is_project_path = (
                os.path.isabs(path)
                and real_path.startswith(self._original_prefix)
                and not real_path.startswith(self._copy_root + os.sep)
                and LIBRARY_DIRECTORY_NAMES.isdisjoint(relative_path.split(os.sep))
            )
            copied_path = os.path.normpath(os.path.join(self._copy_root, relative_path))
            self._relocated_paths[path] = copied_path if is_project_path else path
        return self._relocated_paths[path]

    def _relocate_spec(self, spec: ModuleSpec) -> ModuleSpec:
        origin = self._relocate_path(spec.origin) if spec.has_location and spec.origin else None
        if origin and origin != spec.origin:
            # Not a lazy import: this runs inside the import system, while tests run.
            from importlib.util import spec_from_file_location

            relocated_spec = spec_from_file_location(spec.name, origin)
            if relocated_spec is None or not os.path.exists(origin):
                raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
            return relocated_spec
        directories = list(spec.submodule_search_locations or ())
        relocated_directories = [self._relocate_path(directory) for directory in directories]
        if relocated_directories != directories:
            spec.submodule_search_locations = relocated_directories
        return spec


def install_finder() -> None:
    """Install a ``RedirectingFinder`` for the roots in the environment, unless there is one."""
    if not any(type(finder).__module__ == __name__ for finder in sys.meta_path):
        original_root, copy_root = os.environ[CHECKOUT_COPY_VARIABLE].split("\n")
        sys.meta_path.insert(0, RedirectingFinder(original_root, copy_root))
