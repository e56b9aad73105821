"""Match the names in a JUnit report to test ids.

One test has several names: its runner's id, a JUnit class and name, a coverage context and an LCOV
``TN:`` value.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from shortlist.coverage_io.formats.report import CaseResult
from shortlist.coverage_io.language import list_report_supports
from shortlist.workspace.tree import WorkingTree

_PUNCTUATION = re.compile(r"[\W_]+", re.ASCII)
_SEPARATOR = re.compile(r"::|[./#$]")


class TestMatcher:
    def __init__(self, test_ids: Iterable[str], tree: WorkingTree) -> None:
        self.test_ids = set(test_ids)
        resolvers = (support.create_id_resolver(tree) for support in list_report_supports())
        self._id_resolvers = [resolver for resolver in resolvers if resolver]

    def find_tests(self, case: CaseResult) -> list[str]:
        """Return the ids that ``case`` belongs to: several if ambiguous, and none if it is new."""
        separators = (".", "::", "#") if case.class_name else ()
        candidates = [
            self.build_test_id(case),
            *(f"{case.class_name}{separator}{case.name}" for separator in separators),
            case.name,
            # Coverage is often recorded per class, which then represents all of its cases.
            case.class_name,
            case.class_name.rpartition(".")[2],
        ]
        for candidate in filter(None, candidates):
            if candidate in self.test_ids:
                return [candidate]
            if test_ids := self._ids_by_normalized_name.get(_normalize_name(candidate)):
                return test_ids
        return []

    def find_members(self, group_name: str) -> list[str]:
        """Return the ids of the tests in the class, file or directory ``group_name``."""
        if not group_name:
            return []
        if test_ids := self.find_by_qualifier(group_name):
            return test_ids
        prefix = _normalize_name(group_name) + "_"
        test_ids = [
            test_id
            for name, same_named_ids in self._ids_by_normalized_name.items()
            for test_id in same_named_ids
            if f"{name}_".startswith(prefix)
        ]
        # Coverage may name a class without its package.
        simple_prefix = _normalize_name(group_name.rpartition(".")[2]) + "_"
        return test_ids or [
            test_id
            for test_id in self.test_ids
            if f"{_normalize_name(test_id)}_".startswith(simple_prefix)
        ]

    def build_test_id(self, case: CaseResult) -> str:
        """Return the id for ``case`` if it is a new test."""
        if case.class_name in ("", case.name):
            return case.name
        name_parts = [*case.class_name.split("."), case.name]
        return self.resolve_name(name_parts) or f"{case.class_name}.{case.name}"

    def resolve_name(self, name_parts: Sequence[str]) -> str | None:
        """Return the id that a language's runner uses for the dotted name ``name_parts``."""
        test_ids = (resolver.find_test_id(name_parts) for resolver in self._id_resolvers)
        return next(filter(None, test_ids), None)

    def find_by_qualifier(self, group_name: str) -> list[str]:
        """Return the ids that contain every component of ``group_name``, in sequence."""
        qualifier = _convert_to_segments(group_name)
        return [test_id for test_id, name in self._segmented_names.items() if qualifier in name]

    @cached_property
    def _segmented_names(self) -> dict[str, str]:
        return {test_id: _convert_to_segments(test_id) for test_id in sorted(self.test_ids)}

    @cached_property
    def _ids_by_normalized_name(self) -> dict[str, list[str]]:
        test_ids = defaultdict(list)
        for test_id in sorted(self.test_ids):
            test_ids[_normalize_name(test_id)].append(test_id)
        return test_ids


def is_qualified(test_id: str) -> bool:
    """Return True if ``test_id`` includes the name of a class, file or package."""
    # A slash alone does not count, since it also separates a test from its subtests.
    return _SEPARATOR.search(test_id.replace("/", "")) is not None


def _convert_to_dotted_name(name: str) -> str:
    for support in list_report_supports():
        name = support.convert_to_dotted_name(name)
    return name


def _convert_to_segments(name: str) -> str:
    """Return ``name`` with a dot before, between and after its components."""
    return f".{_SEPARATOR.sub('.', _convert_to_dotted_name(name))}."


def _normalize_name(name: str) -> str:
    """Return ``name`` as lcov allows it, without the parentheses that JUnit 5 gives a method."""
    return _PUNCTUATION.sub("_", _convert_to_dotted_name(name.removesuffix("()")))
