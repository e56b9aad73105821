"""Interpret the properties of CTest tests as CTest does."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from shortlist.model.record import Outcome
from shortlist.runners.process.model import ProcessTest, evaluate_exit_status

type Properties = Mapping[str, Any]

_SETUP, _REQUIRED, _CLEANUP = "FIXTURES_SETUP", "FIXTURES_REQUIRED", "FIXTURES_CLEANUP"
_LIST_SEPARATORS = {"path_list": os.pathsep, "cmake_list": ";"}


def add_ordering_constraints(tests: Sequence[tuple[ProcessTest, Properties]]) -> None:
    """Set the predecessors, prerequisites and fixtures of ``tests`` from their properties."""
    ids_by_role: dict[tuple[str, str], set[str]] = defaultdict(set)
    for test, properties in tests:
        for role in (_SETUP, _REQUIRED, _CLEANUP):
            for fixture in properties.get(role, ()):
                ids_by_role[role, fixture].add(test.id)

    def find_test_ids(role: str, fixtures: Sequence[str], excluded_id: str) -> set[str]:
        """Return the tests that have ``role`` in any of ``fixtures``, except ``excluded_id``."""
        return set().union(*(ids_by_role[role, fixture] for fixture in fixtures)) - {excluded_id}

    listed_ids = {test.id for test, _ in tests}
    for test, properties in tests:
        required, cleaned_up = properties.get(_REQUIRED, ()), properties.get(_CLEANUP, ())
        test.setup_ids = find_test_ids(_SETUP, required, test.id)
        used = [*required, *properties.get(_SETUP, ())]
        test.cleanup_ids = find_test_ids(_CLEANUP, used, test.id)
        depends_ids = listed_ids.intersection(properties.get("DEPENDS", ())) - {test.id}
        # A clean-up test waits for the users of its fixture, but requires only the set-up tests.
        user_ids = find_test_ids(_REQUIRED, cleaned_up, test.id)
        matching_setup_ids = find_test_ids(_SETUP, cleaned_up, test.id)
        test.prerequisite_ids = ((depends_ids | test.setup_ids) - user_ids) | matching_setup_ids
        test.predecessor_ids = test.prerequisite_ids | user_ids


def build_environment_changes(properties: Properties) -> dict[str, str | None]:
    """Return the variables that ``properties`` set, with None for those that they unset."""
    changes: dict[str, str | None] = {}
    for entry in properties.get("ENVIRONMENT", ()):
        name, equals_sign, value = entry.partition("=")
        changes[name] = value if equals_sign else None
    unmodified = dict(changes)
    for entry in properties.get("ENVIRONMENT_MODIFICATION", ()):
        name, _, modification = entry.partition("=")
        operation, _, value = modification.partition(":")
        current = changes.get(name, os.environ.get(name)) or ""
        separator = _LIST_SEPARATORS.get(operation.rpartition("_")[0], "") if current else ""
        if operation.endswith("_append"):
            changes[name] = current + separator + value
        elif operation.endswith("_prepend"):
            changes[name] = value + separator + current
        elif operation == "set":
            changes[name] = value
        elif operation == "unset":
            changes[name] = None
        else:  # The operation "reset".
            changes[name] = unmodified.get(name, os.environ.get(name))
    return changes


def evaluate_ctest_result(
    properties: Properties, status: int, output: bytes
) -> tuple[Outcome, str]:
    """Return the outcome that ``properties`` give ``status`` and ``output``, and its cause."""
    if status < 0:
        return evaluate_exit_status(status, output)
    skip_patterns = properties.get("SKIP_REGULAR_EXPRESSION", ())
    if status == properties.get("SKIP_RETURN_CODE") or _find_matching_regex(skip_patterns, output):
        return "skipped", ""
    pass_patterns = properties.get("PASS_REGULAR_EXPRESSION", ())
    if pattern := _find_matching_regex(properties.get("FAIL_REGULAR_EXPRESSION", ()), output):
        cause = f"the output matches {pattern}"
    elif not pass_patterns:
        _, cause = evaluate_exit_status(status, output)
    elif _find_matching_regex(pass_patterns, output):
        cause = ""
    else:
        cause = f"the output does not match {' or '.join(pass_patterns)}"
    if properties.get("WILL_FAIL"):
        cause = "" if cause else "it passed, but WILL_FAIL is set"
    return ("failed", cause) if cause else ("passed", "")


def _find_matching_regex(patterns: Sequence[str], output: bytes) -> str | None:
    return next((text for text in patterns if _compile_cmake_regex(text).search(output)), None)


def _compile_cmake_regex(pattern: str) -> re.Pattern[bytes]:
    """Compile ``pattern`` in CMake's syntax.

    There a backslash only escapes, braces are literal, and $ matches only at the end of the text.
    """

    def translate_token(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith("["):
            return "[" + re.sub(r"[\\\[&~|]", r"\\\g<0>", token[1:-1]) + "]"
        return r"\Z" if token == "$" else re.escape(token[-1])

    translated = re.sub(r"(?s)\\.|\[\^?\]?[^\]]*\]|[{}$]", translate_token, pattern)
    try:
        return re.compile(os.fsencode(translated), re.DOTALL)
    except re.error:
        return re.compile(b"(?!)")  # In CTest, too, an invalid expression matches nothing.
