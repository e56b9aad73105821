"""Make Python run the code in a copy of the checkout. This implements ``CopySupport``."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
lazy from importlib.metadata import distributions

from shortlist.languages.python import import_redirect
from shortlist.model.errors import ShortlistError
from shortlist.system.diagnostics import logger
from shortlist.workspace.checkout_copy import CheckoutCopy

BYTECODE_DIRECTORY = "__pycache__"
MAX_PACKAGE_DEPTH = 4
# These would move or disable bytecode, or describe an enclosing pytest run.
_REMOVED_VARIABLES = re.compile(r"PYTHON(PYCACHEPREFIX|DONTWRITEBYTECODE)|PYTEST_(CURRENT|XDIST).*")
_REDIRECT_PROBE = f"import sys; sys.exit({import_redirect.__name__!r} not in str(sys.meta_path))"


def verify_installations(original_root: Path) -> None:
    """Check that distributions installed from ``original_root`` are imported from the copy.

    Otherwise, tests would pass whatever the patch does.
    """
    for distribution in distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        is_from_project = f"{origin.get('url')}/".startswith(f"{original_root.as_uri()}/")
        if "dir_info" not in origin or not is_from_project:
            continue
        if not origin["dir_info"].get("editable"):
            logger.warning(
                f"{distribution.name} is not an editable install, so tests that import it run "
                "without the patch: install it with pip install -e"
            )
        elif subprocess.run([sys.executable, "-c", _REDIRECT_PROBE]).returncode:
            raise ShortlistError(
                f"{distribution.name} would be imported from {original_root}, without the patch, "
                "because shortlist's start-up hook isn't installed: install shortlist with pip, "
                "in this environment"
            )


def build_replay_environment(copy: CheckoutCopy, environment: Mapping[str, str]) -> dict[str, str]:
    """Return ``environment`` with ``copy`` ahead of any install of the project, editable or not."""
    result = {
        name: value for name, value in environment.items() if not _REMOVED_VARIABLES.fullmatch(name)
    }
    entries = [*map(str, _find_import_roots(copy)), *result.get("PYTHONPATH", "").split(os.pathsep)]
    if any(entries):
        result["PYTHONPATH"] = os.pathsep.join(entry for entry in dict.fromkeys(entries) if entry)
    return result


def is_cache_directory(name: str) -> bool:
    """Return True if ``name`` is that of the directories for bytecode."""
    return name == BYTECODE_DIRECTORY


def invalidate_caches(root: Path, paths: Iterable[str]) -> None:
    """Delete the bytecode of ``paths`` in ``root``.

    Python considers bytecode current if the source has the same size and was written in the same
    second.
    """
    files = [root / path for path in paths]
    for file in files:
        if file.suffix in (".py", ".pyw"):
            for bytecode_file in file.parent.glob(f"{BYTECODE_DIRECTORY}/*"):
                if bytecode_file.name.startswith(f"{file.stem}."):
                    bytecode_file.unlink()
    # A directory with nothing but bytecode would still import, as a namespace package.
    for directory in {file.parent for file in files} - {root}:
        is_real_directory = directory.is_dir() and directory.resolve() == directory
        if is_real_directory and os.listdir(directory) == [BYTECODE_DIRECTORY]:
            shutil.rmtree(directory)


def _find_import_roots(copy: CheckoutCopy) -> Iterator[Path]:
    """Yield the directories of ``copy`` that must precede an install of the project."""
    for entry in filter(None, sys.path):
        original_directory = Path(entry).resolve()
        if original_directory.is_relative_to(copy.original_root):
            directory = copy.get_copied_path(original_directory)
            if directory.resolve() == directory:  # Not in a linked virtual environment.
                yield directory
    for directory, name in _find_top_level_modules(copy.root, MAX_PACKAGE_DEPTH):
        original_directory = copy.original_root / directory.relative_to(copy.root)
        is_conventional_layout = directory.name == "src" or (
            directory == copy.root and (directory / name).is_dir()
        )
        for location in _find_installed_locations(name):
            if is_conventional_layout or Path(location).resolve().parent == original_directory:
                yield directory


def _find_installed_locations(module_name: str) -> list[str]:
    """Return the file or directories from which this process would import ``module_name``."""
    if module_name in sys.stdlib_module_names:
        return []
    try:
        spec = find_spec(module_name)
    except ImportError, ValueError:
        return []
    return list(spec.submodule_search_locations or [spec.origin or ""]) if spec else []


def _find_top_level_modules(directory: Path, max_depth: int) -> Iterator[tuple[Path, str]]:
    """Yield the directory and name of each module or package that is not inside a package."""
    for path in directory.iterdir():
        if path.is_symlink() or path.name.startswith("."):
            continue
        is_importable = path.suffix == ".py" or (path.is_dir() and not path.suffix)
        if is_importable and path.stem.isidentifier():
            yield directory, path.stem
        if max_depth and path.is_dir() and not (path / "__init__.py").exists():
            yield from _find_top_level_modules(path, max_depth - 1)
