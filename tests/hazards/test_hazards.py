"""Edits that reach a test through shared state, import state, computed names or libraries."""

from pathlib import Path

import pytest

from tests.python.case_runner import check_case, load_cases

CASES = load_cases(Path(__file__).with_name("cases"))
MAX_OVER_SELECTED_CASES = 5


@pytest.mark.parametrize("case", CASES)
def test_hazard(case, tmp_path):
    arguments = list(case.get("args", []))
    if "DJANGO_SETTINGS_MODULE" in case["files"].get("pytest.ini", ""):
        arguments += ["-p", "pytest_django.plugin"]
    if any(path.endswith(".ambr") for path in case["files"]):
        arguments += ["-p", "syrupy"]
    check_case(case | {"args": arguments}, tmp_path)


def test_few_cases_are_over_selected():
    over_selected = [case.id for case in CASES if "over_selected" in case.values[0]]
    outside_libraries = [name for name in over_selected if not name.startswith("libraries:")]
    assert len(outside_libraries) <= MAX_OVER_SELECTED_CASES
