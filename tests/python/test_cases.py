"""Each case in ``cases/`` is a tiny project and one edit. ``cases/README.md`` gives the keys."""

from pathlib import Path

import pytest

from tests.python.case_runner import check_case, load_cases


@pytest.mark.parametrize("case", load_cases(Path(__file__).with_name("cases")))
def test_case(case, tmp_path):
    check_case(case, tmp_path)
