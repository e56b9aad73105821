"""Relate pytest's root directory to the project that is tested, and to the suite's name."""

import json
import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from shortlist.config.project import Project, find_root
from shortlist.languages.python.pytest_settings import read_sections
from shortlist.languages.python.runners.arguments import PytestArguments


class PytestRoot(NamedTuple):
    root_directory: Path
    ini_directory: Path | None


def predict_root(arguments: PytestArguments, extra_targets: Sequence[str] = ()) -> PytestRoot:
    """Return the result of pytest's documented search, for ``arguments`` and ``extra_targets``.

    On the command line, a wrong prediction only costs a collection.
    """
    directory, values = arguments.directory, arguments.values
    if ini_path := values.get("-c") or values.get("--config-file"):
        ini_directory = _make_absolute(ini_path, directory).parent
        root = PytestRoot(ini_directory, ini_directory)
    else:
        targets = _list_target_directories([*arguments.targets, *extra_targets], directory)
        root = _search_root(targets or [directory], directory)
    if explicit_root := values.get("--rootdir"):
        root_directory = _make_absolute(os.path.expandvars(explicit_root), directory)
        return root._replace(root_directory=root_directory)
    return root


def read_ini_addopts(ini_directory: Path | None) -> list[str]:
    """Return the ``addopts`` setting in ``ini_directory``. pytest reports an invalid one."""
    for section in read_sections(str(ini_directory), _read_file) if ini_directory else ():
        _, settings = json.loads(section)
        if isinstance(settings, dict):
            addopts = settings.get("ini_options", settings).get("addopts")
            if isinstance(addopts, list):
                return list(map(str, addopts))
            if isinstance(addopts, str):
                try:
                    return shlex.split(addopts)
                except ValueError:
                    break
    return []


def find_misparsed_option(arguments: PytestArguments, actual_root: PytestRoot) -> str | None:
    """Return the option of ours, if any, whose separate value has led pytest to ``actual_root``.

    pytest chooses its root before it loads plugins, so it takes such a value for a test path.
    """
    for name, value in arguments.separate_values.items():
        if name.startswith("--shortlist-") and os.path.exists(arguments.directory / value):
            expected_root = predict_root(arguments)
            if expected_root not in (actual_root, predict_root(arguments, [value])):
                return name
    return None


def find_tested_root(root_directory: Path, arguments: PytestArguments) -> Path:
    """Return the root of the project whose tests ``arguments`` name.

    That is the project around pytest's ``root_directory``, unless an option such as ``--rootdir``
    or ``-c`` has moved that to another checkout.
    """
    project_root, directory = find_root(root_directory), arguments.directory
    targets = _list_target_directories(arguments.targets, directory) or [directory]
    if any(target.resolve().is_relative_to(project_root) for target in targets):
        return project_root
    target_root = find_root(targets[0])
    if (target_root / ".git").exists():
        return target_root
    # Tests outside every checkout, such as installed ones, test the project they are run from.
    return project_root if directory.resolve().is_relative_to(project_root) else target_root


def get_suite_name(project: Project, root_directory: Path, configured_name: str | None) -> str:
    """Return ``configured_name``, or else the name of the suite at pytest's ``root_directory``.

    Test ids are relative to that directory, so each one in a project has its own records.
    """
    if configured_name:
        return configured_name
    names = [name for name, table in project.suites.items() if table.get("kind") == "pytest"]
    if len(names) == 1:
        return names[0]
    relative_path = Path(os.path.relpath(root_directory.resolve(), project.root)).as_posix()
    if relative_path == "." or relative_path.startswith(".."):
        return "pytest"
    return f"pytest:{relative_path}"


def _search_root(targets: Sequence[Path], invocation_directory: Path) -> PytestRoot:
    ancestor = Path(os.path.commonpath(targets))
    if ini_directory := _find_ini_directory([ancestor]):
        return PytestRoot(ini_directory, ini_directory)
    for directory in (ancestor, *ancestor.parents):
        if (directory / "setup.py").is_file():
            return PytestRoot(directory, None)
    if ini_directory := _find_ini_directory(targets):
        return PytestRoot(ini_directory, ini_directory)
    common_directory = Path(os.path.commonpath([ancestor, invocation_directory]))
    is_file_system_root = common_directory == common_directory.parent
    return PytestRoot(ancestor if is_file_system_root else common_directory, None)


def _find_ini_directory(starts: Iterable[Path]) -> Path | None:
    directories = dict.fromkeys(path for start in starts for path in (start, *start.parents))
    for directory in directories:
        if read_sections(str(directory), _read_file):
            return directory
    return next((path for path in directories if (path / "pyproject.toml").is_file()), None)


def _list_target_directories(targets: Iterable[str], directory: Path) -> list[Path]:
    """Return the directory of each of ``targets`` that exists, relative to ``directory``."""
    file_names = dict.fromkeys(target.partition("::")[0] for target in targets)
    paths = (_make_absolute(file_name, directory) for file_name in file_names)
    return [path if path.is_dir() else path.parent for path in paths if os.path.exists(path)]


def _make_absolute(path: str, directory: Path) -> Path:
    return Path(os.path.normpath(directory / path))


def _read_file(path: str) -> bytes | None:
    return Path(path).read_bytes() if os.path.isfile(path) else None
