"""A refactoring that preserves behaviour leaves a hazard caught.

By default a fixed sample runs. Set ``SHORTLIST_ALL_REFACTORINGS`` to run every combination.
"""

import os
import random
from pathlib import Path

import pytest

from tests.hazards.refactorings import REFACTORINGS, refactor_case
from tests.python.case_runner import apply_change, load_cases
from tests.python.helpers import ForkedProject

SAMPLE_SIZE = 12
CASE_DIRECTORIES = [Path(__file__).with_name("cases"), Path(__file__).parents[1] / "python/cases"]
SUPPORTED_KEYS = {"name", "files", "edit", "write", "breaks", "spares"}


def list_combinations():
    combinations = [
        pytest.param(refactored, id=f"{refactoring.__name__}: {case.id}")
        for directory in CASE_DIRECTORIES
        for case in load_cases(directory)
        if case.values[0].get("breaks") and case.values[0].keys() <= SUPPORTED_KEYS
        if not case.id.startswith("libraries:")
        for refactoring in REFACTORINGS
        if (refactored := refactor_case(case.values[0], refactoring))
    ]
    if os.environ.get("SHORTLIST_ALL_REFACTORINGS"):
        return combinations
    return random.Random(0).sample(combinations, SAMPLE_SIZE)


@pytest.mark.parametrize("case", list_combinations())
def test_refactored_hazard_is_caught(case, tmp_path):
    project = ForkedProject(tmp_path, case["files"])
    first = project.run_with_shortlist()
    if first.status != 0:
        pytest.skip("the case observes the structure that the refactoring changes")
    apply_change(project, case)

    selected = project.run_with_shortlist()

    if missed := set(case["breaks"]) - selected.failed_tests:
        assert not missed & project.run_pytest().failed_tests, selected.output
