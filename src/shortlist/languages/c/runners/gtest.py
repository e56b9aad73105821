"""A GoogleTest suite.

Each case runs in its own process. In a shared process, code that initializes static state would be
recorded only for the first case that uses it.
"""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import override

from shortlist.config.settings import STRING_LIST
from shortlist.languages.c import naming
from shortlist.languages.c.runners.suite import NativeSuite
from shortlist.model.record import Outcome
from shortlist.runners.process.model import ProcessTest, evaluate_exit_status
from shortlist.runners.process.suite import PROCESS_SETTING_TYPES

_FILTER_OPTION = "--gtest_filter="
_RUN_DISABLED_OPTION = "--gtest_also_run_disabled_tests"
# If these were inherited, most processes would skip their only case as part of another shard.
_UNSET_SHARDING_VARIABLES = {"GTEST_TOTAL_SHARDS": None, "GTEST_SHARD_INDEX": None}
_SUITE_LINE = re.compile(r"([\w/.]+\.)(  #.*)?")
_CASE_LINE = re.compile(r"  ([\w/]+)(  #.*)?")
_DISABLED_NAME = re.compile(r"(^|[./])DISABLED_")


class GoogleTestSuite(NativeSuite):
    setting_types = PROCESS_SETTING_TYPES | {"binaries": STRING_LIST}
    required_settings = ("binaries",)

    @property
    @override
    def is_filtered(self) -> bool:
        has_filter_option = len(self.test_arguments) < len(self.run_options.arguments)
        return has_filter_option or "GTEST_FILTER" in os.environ

    @property
    @override
    def test_arguments(self) -> Sequence[str]:
        arguments = self.run_options.arguments
        return [argument for argument in arguments if not argument.startswith(_FILTER_OPTION)]

    @override
    def discover_tests(self) -> list[ProcessTest]:
        binaries = dict.fromkeys(
            binary for pattern in self.table["binaries"] for binary in self._find_binaries(pattern)
        )
        cases = [(binary, name) for binary in binaries for name in self._iter_case_names(binary)]
        name_counts = Counter(name for _, name in cases)
        return [
            ProcessTest(
                name if name_counts[name] == 1 else f"{self._get_relative_path(binary)}:{name}",
                [binary, *self.test_arguments, _FILTER_OPTION + name],
                self.tree.root,
                _UNSET_SHARDING_VARIABLES,
                evaluate_result=_evaluate_gtest_result,
                dependencies=[naming.SINGLE_CASE_TAG],
            )
            for binary, name in cases
        ]

    def _find_binaries(self, pattern: str) -> list[str]:
        """Return the executables that match ``pattern`` in the root, or else in ``build-dir``."""
        build_directory = os.path.join(self.tree.root, self.table.get("build-dir", "."))
        for directory in (self.tree.root, build_directory):
            matches = [pattern, *sorted(glob.glob(pattern, root_dir=directory, recursive=True))]
            paths = [os.path.normpath(os.path.join(directory, match)) for match in matches]
            binaries = [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]
            if binaries:
                return binaries
        raise self.make_error(
            f"no executable matches {pattern!r}; build it first, or correct `binaries`"
        )

    def _iter_case_names(self, binary: str) -> Iterator[str]:
        """Yield the name ``Suite.Case`` of each case that ``binary`` would run."""
        arguments = self.run_options.arguments
        description = f"{self._get_relative_path(binary)} --gtest_list_tests"
        output = self.run_listing_command([binary, *arguments, "--gtest_list_tests"], description)
        suite_prefix = ""
        for line in output.splitlines():
            if suite_match := _SUITE_LINE.fullmatch(line):
                suite_prefix = suite_match[1]
            elif suite_prefix and (case_match := _CASE_LINE.fullmatch(line)):
                name = suite_prefix + case_match[1]
                if _RUN_DISABLED_OPTION in arguments or not _DISABLED_NAME.search(name):
                    yield name
        if not suite_prefix and not self.is_filtered:
            raise self.make_error(
                f"{description} lists no tests; `binaries` must name GoogleTest programs"
            )

    def _get_relative_path(self, binary: str) -> str:
        return os.path.relpath(binary, self.tree.root)


def _evaluate_gtest_result(status: int, output: bytes) -> tuple[Outcome, str]:
    if status == 0 and b"[  SKIPPED ]" in output:
        return "skipped", ""
    return evaluate_exit_status(status, output)
