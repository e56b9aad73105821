"""A CTest suite. CTest lists the tests and their properties, and shortlist starts them."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, override

from shortlist.languages.c import naming
from shortlist.languages.c.recording.inputs import find_shell_variable_keys
from shortlist.languages.c.runners.ctest_properties import (
    Properties,
    add_ordering_constraints,
    build_environment_changes,
    evaluate_ctest_result,
)
from shortlist.languages.c.runners.suite import NativeSuite
from shortlist.model import keys
from shortlist.runners.process.model import ProcessTest

_SINGLE_CASE_FILTER = re.compile(r"--gtest_filter=[^*?:-]+")
# These cannot change a test's outcome, so they are not part of its recorded definition.
_IGNORED_PROPERTIES = ("COST", "LABELS", "DEF_SOURCE_LINE", "_BACKTRACE_TRIPLES")


class CTestSuite(NativeSuite):
    required_settings = ("build-dir",)

    @property
    @override
    def is_filtered(self) -> bool:
        return bool(self.run_options.arguments)

    @property
    @override
    def test_arguments(self) -> Sequence[str]:
        # The arguments filter the tests. Any other effect appears in each test's definition.
        return ()

    @override
    def discover_tests(self) -> list[ProcessTest]:
        build_directory = os.path.join(self.tree.root, self.table["build-dir"])
        name_counts: Counter[str] = Counter()
        tests_with_properties = []
        for entry in self._load_listing(build_directory):
            properties = {item["name"]: item["value"] for item in entry.get("properties", ())}
            if properties.get("DISABLED"):
                continue
            name = entry["name"]
            name_counts[name] += 1  # Tests in different directories may have the same name.
            test_id = name if name_counts[name] == 1 else f"{name} #{name_counts[name]}"
            test = self._create_test(test_id, entry.get("command", []), properties, build_directory)
            tests_with_properties.append((test, properties))
        add_ordering_constraints(tests_with_properties)
        return [test for test, _ in tests_with_properties]

    def _load_listing(self, build_directory: str) -> list[dict[str, Any]]:
        """Return CTest's JSON description of each test in ``build_directory``."""
        if not os.path.exists(os.path.join(build_directory, "CTestTestfile.cmake")):
            raise self.make_error(
                f"{self.table['build-dir']} has no CTestTestfile.cmake; "
                "run cmake there first, with enable_testing() in CMakeLists.txt"
            )
        command = ["ctest", "--show-only=json-v1", *self.run_options.arguments]
        output = self.run_listing_command(command, "ctest", build_directory)
        try:
            return list(json.loads(output[output.index("{") :])["tests"])
        except (ValueError, KeyError) as error:
            raise self.make_error(
                "ctest --show-only=json-v1 printed no list of tests; use version 3.14 or newer"
            ) from error

    def _create_test(
        self, test_id: str, command: list[str], properties: Properties, build_directory: str
    ) -> ProcessTest:
        """Return the test ``test_id``, and add its definition to the tree's values."""
        relevant = {name: properties[name] for name in properties.keys() - _IGNORED_PROPERTIES}
        definition = json.dumps([command, relevant], sort_keys=True, ensure_ascii=False)
        subject = naming.TEST_DEFINITION_PREFIX + test_id
        self.tree.values[subject] = definition.replace(self.tree.root, ".")
        dependencies = [keys.VALUE + subject, *find_shell_variable_keys(" ".join(command))]
        if any(map(_SINGLE_CASE_FILTER.fullmatch, command)):
            dependencies.append(naming.SINGLE_CASE_TAG)
        return ProcessTest(
            test_id,
            command,
            directory=properties.get("WORKING_DIRECTORY", build_directory),
            environment=build_environment_changes(properties),
            timeout=properties.get("TIMEOUT"),
            evaluate_result=partial(evaluate_ctest_result, properties),
            dependencies=dependencies,
            required_files=properties.get("REQUIRED_FILES", ()),
            resource_locks=set(properties.get("RESOURCE_LOCK", ())),
            is_exclusive=bool(properties.get("RUN_SERIAL")),
            processor_count=properties.get("PROCESSORS", 1),
        )
