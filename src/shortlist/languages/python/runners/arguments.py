"""Classify pytest's arguments by what they can change.

This module does not import pytest, so that ``shortlist select`` starts quickly.
"""

import json
import os
import re
import shlex
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shortlist.config.options import PLAN_OPTIONS
from shortlist.config.project import Project

# An option that is not listed here may change an outcome, so it is an input of every test.
_NEUTRAL_FLAG = re.compile(
    r"-[qvxsl]+|-r\w+|--(quiet|verbose|exitfirst|showlocals|no-showlocals|no-header|no-summary"
    r"|no-fold-skipped|force-short-summary|full-trace|xfail-tb|disable-(pytest-)?warnings"
    r"|collect-only|collectonly|co|pdb|trace|ff|failed-first|nf|new-first|cache-clear"
    r"|continue-on-collection-errors|setup-(only|show|plan)|pyargs|no-cov"
    r"|cov-(branch|append|reset)|no-cov-on-fail|self-contained-html|instafail|json-report"
    r"|reuse-db|create-db|shortlist(-all|-read-only)?)"
)
_NEUTRAL_OPTION = re.compile(
    r"-[nr]|--(tb|color|code-highlight|capture|show-capture|maxfail|durations|durations-min"
    r"|verbosity|junit-?xml|junit-prefix|basetemp|rootdir|pdbcls|numprocesses|maxprocesses|dist"
    r"|max-worker-restart|html|report-log|json-report-file|alluredir|log-file[\w-]*"
    r"|cov-(report|config|fail-under|context)|randomly-seed|shortlist-[\w-]+)"
)
_NEUTRAL_PLUGIN = re.compile(
    r"(no:)?(cacheprovider|randomly|xdist|cov|pytest_cov|sugar|shortlist|pytest-testmon)"
)
_FILTER_FLAG = re.compile(r"--(lf|last-failed|sw|stepwise|sw-skip|stepwise-skip)")
_FILTER_OPTION = re.compile(r"-[km]|--(deselect|ignore|ignore-glob|lfnf|last-failed-no-failures)")
_ARGUMENT_FILE_PREFIX = "@"


@dataclass
class PytestArguments:
    directory: Path  # Where pytest is invoked.
    settings: list[str] = field(default_factory=list)  # Options that may change an outcome.
    filters: list[str] = field(default_factory=list)  # Options that only deselect tests.
    targets: list[str] = field(default_factory=list)  # Paths and test ids.
    # The last value of each option that has one, by name; and those passed as separate arguments.
    values: dict[str, str] = field(default_factory=dict)
    separate_values: dict[str, str] = field(default_factory=dict)
    addopts_files: list[Path] = field(default_factory=list)  # Argument files in the ini file.

    def format_input_value(self, project: Project) -> str:
        """Return the value of ``ARGUMENTS_INPUT``, independent of where ``project`` is located."""
        value = json.dumps([self.settings, project.ignore, project.ignore_env, project.depends])
        return value.replace(str(project.root), ".")

    def format_search_name(self, project: Project) -> str:
        """Return the name of the record of the search for test files that these arguments start."""
        paths = [
            os.path.relpath(os.path.join(self.directory, target), project.root)
            for target in (".", *self.targets)
        ]
        return json.dumps(paths + self.filters)


def classify_arguments(
    command_line: Sequence[str], directory: Path | None = None, ini_addopts: Sequence[str] = ()
) -> PytestArguments:
    """Classify PYTEST_ADDOPTS and ``command_line``, for a pytest invoked in ``directory``.

    ``ini_addopts`` count only if they name an argument file, since the ini file is itself an input.
    """
    arguments = PytestArguments(directory or Path.cwd())
    pending: deque[str] = deque()
    if any(argument.startswith(_ARGUMENT_FILE_PREFIX) for argument in ini_addopts):
        pending += _expand_argument_files(ini_addopts, arguments.directory, arguments.addopts_files)
    environment_addopts = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    pending += _expand_argument_files(
        [*environment_addopts, *command_line], arguments.directory, []
    )
    while pending:
        argument = pending.popleft()
        if not argument.startswith("-"):
            arguments.targets.append(argument)
        elif _FILTER_FLAG.fullmatch(argument):
            arguments.filters.append(argument)
        elif argument != "--" and not _NEUTRAL_FLAG.fullmatch(argument):
            _add_option(arguments, argument, pending)
    return arguments


def format_plugin_arguments(values: dict[str, object]) -> list[str]:
    """Return the plugin's arguments for the plan options in ``values``.

    The store is omitted, because its URI may contain a password.
    """
    arguments = []
    for name, *_ in PLAN_OPTIONS:
        value = values[name.replace("-", "_")]
        if value is True:
            arguments.append(f"--shortlist-{name}")
        elif name != "store" and value is not None and value is not False and value != "":
            arguments.append(f"--shortlist-{name}={value}")
    return arguments


def _expand_argument_files(
    arguments: Iterable[str],
    directory: Path,
    read_paths: list[Path],
    parent_paths: tuple[Path, ...] = (),
) -> Iterator[str]:
    """Yield ``arguments`` with each ``@file`` replaced by its lines, as argparse does.

    The files are appended to ``read_paths``. pytest itself reports a missing or recursive one.
    """
    for argument in arguments:
        if not argument.startswith(_ARGUMENT_FILE_PREFIX):
            yield argument
            continue
        path = directory / argument.removeprefix(_ARGUMENT_FILE_PREFIX)
        if path in parent_paths or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            yield argument
            continue
        read_paths.append(path)
        lines = os.fsdecode(path.read_bytes()).splitlines()
        yield from _expand_argument_files(lines, directory, read_paths, (*parent_paths, path))


def _add_option(arguments: PytestArguments, argument: str, pending: deque[str]) -> None:
    """Add the option ``argument`` to ``arguments``, and take its value from ``pending``."""
    if argument.startswith("--"):
        name, separator, value = argument.partition("=")
        has_value = bool(separator)
    else:
        name, value = argument[:2], argument[2:]
        has_value = bool(value)
    is_filter, is_neutral = _FILTER_OPTION.fullmatch(name), _NEUTRAL_OPTION.fullmatch(name)
    option = [argument]
    if not has_value and pending and not pending[0].startswith("-"):
        takes_value = is_filter or is_neutral or name in ("-c", "-p")
        # An unknown flag may be followed by a test path, which is not its value.
        if takes_value or not _is_test_path(pending[0], arguments.directory):
            value = arguments.separate_values[name] = pending.popleft()
            option.append(value)
    arguments.values[name] = value
    if is_filter:
        arguments.filters += option
    elif not (is_neutral or name == "--cov" or (name == "-p" and _NEUTRAL_PLUGIN.fullmatch(value))):
        arguments.settings += option


def _is_test_path(argument: str, directory: Path) -> bool:
    path = Path(argument.partition("::")[0])
    has_test_name = path.suffix == ".py" or path.name in ("test", "tests", "testing", "")
    return has_test_name and os.path.exists(directory / path)
