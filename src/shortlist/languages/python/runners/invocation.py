"""Start another pytest process that imports and configures as the current one does."""

import sys
from collections.abc import Iterable, Mapping

import pytest

lazy from shortlist.system.processes import ProcessResult, run_process


class PytestLauncher:
    """Create it before any conftest is imported, since that may extend ``sys.path``."""

    def __init__(self, config: pytest.Config, environment: Mapping[str, str]) -> None:
        self._directory = config.invocation_params.dir
        self._environment = dict(environment)
        # ``python -m pytest`` puts the working directory on the path, and ``pytest`` does not.
        self._has_directory_on_path = not {"", str(self._directory)}.isdisjoint(sys.path)

    def run_pytest(self, arguments: Iterable[str], **variables: str) -> ProcessResult:
        """Run pytest with ``arguments``, adding ``variables`` to the initial environment."""
        command = [sys.executable, *([] if self._has_directory_on_path else ["-P"]), "-m", "pytest"]
        return run_process([*command, *arguments], self._directory, self._environment | variables)
