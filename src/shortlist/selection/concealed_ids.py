"""The stored form of a test id that contains a secret."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from shortlist.planning.plan_builder import SelectionResult
lazy from shortlist.system.secret_key import compute_keyed_digest

_MARKER = "[secret-"
_CONCEALED_ID = re.compile(r"\[secret-[0-9a-f]{24}\]$")


def conceal_test_id(test_id: str, environ: Mapping[str, str], is_writing: bool = False) -> str:
    """Return ``test_id`` with a keyed digest in place of its parameters, or of all of it."""
    prefix = test_id.partition("[")[0] if "[" in test_id else ""
    return f"{prefix}{_MARKER}{compute_keyed_digest(test_id, environ, is_writing)}]"


def is_concealed(test_id: str) -> bool:
    """Return True if ``test_id`` is a result of ``conceal_test_id``, and so names no test."""
    return _MARKER in test_id and _CONCEALED_ID.search(test_id) is not None


def reveal_test_ids(
    selection: SelectionResult, test_ids: Iterable[str], environ: Mapping[str, str] = os.environ
) -> SelectionResult:
    """Return ``selection`` with its concealed ids replaced by their originals in ``test_ids``.

    Shards may have different keys, and must agree, so there such tests stay new.
    """
    unknown_ids = [test_id for test_id in test_ids if test_id not in selection.tests]
    if not unknown_ids or selection.options.shard or not any(map(is_concealed, selection.tests)):
        return selection
    originals = {conceal_test_id(test_id, environ): test_id for test_id in unknown_ids}
    tests, selected_tests = dict(selection.tests), dict(selection.selected_tests)
    for concealed_id in originals.keys() & selection.tests.keys():
        test_id = originals[concealed_id]
        tests[test_id] = tests.pop(concealed_id)._replace(name=test_id)
        if concealed_id in selected_tests:
            selected_tests[test_id] = selected_tests.pop(concealed_id)._replace(id=test_id)
    return replace(selection, tests=tests, selected_tests=selected_tests)
