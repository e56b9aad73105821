"""A test that needs its predecessors does not keep a selected run red."""

import pytest

from tests.python.helpers import Project

FEES = {"fees.py": "def compute_fee():\n    return 5\n"}
REFACTOR_FEE = ("fees.py", "return 5", "return 2 + 3")
BREAK_FEE = ("fees.py", "return 5", "return 6")
SAME_FILE = FEES | {
    "test_orders.py": """
        from fees import compute_fee

        orders = []

        def test_create():
            orders.append(10)

        def test_total():
            assert sum(orders) + compute_fee() == 15

        def test_later():
            pass
    """,
    "test_other.py": "def test_other():\n    pass\n",
}
OTHER_FILE = FEES | {
    "state.py": "orders = []\n",
    "test_a.py": "import state\n\ndef test_create():\n    state.orders.append(10)\n",
    "test_b.py": "def test_other():\n    pass\n",
    "test_c.py": """
        import state
        from fees import compute_fee

        def test_total():
            assert sum(state.orders) + compute_fee() == 15
    """,
}


@pytest.fixture(params=[SAME_FILE, OTHER_FILE], ids=["same file", "other file"])
def project(request, tmp_path):
    project = Project(tmp_path, request.param)
    assert project.run_with_shortlist().status == 0
    return project


def test_dependency_is_found_and_remembered(project):
    project.edit_file(*REFACTOR_FEE)
    assert project.run_with_shortlist().failed_tests == {"test_total"}

    checked = project.run_with_shortlist()
    assert (checked.status, checked.failed_tests) == (0, set())
    assert "test_total passes after the tests before it" in checked.output

    assert project.run_with_shortlist().executed_tests == {"test_create", "test_total"}
    assert not project.run_with_shortlist().executed_tests
    project.edit_file("fees.py", "2 + 3", "1 + 4")
    planned_ids = project.run_command("select", "--format=list").stdout.split()
    assert [test_id.partition("::")[2] for test_id in planned_ids] == ["test_create", "test_total"]
    assert project.run_with_shortlist().status == 0


def test_read_only_run_checks_at_once(project):
    project.edit_file(*REFACTOR_FEE)
    assert project.run_command("run", "--read-only").returncode == 0


def test_real_failure_stays_red_and_is_checked_once(project):
    project.edit_file(*BREAK_FEE)
    runs = [project.run_with_shortlist() for _ in range(3)]
    assert [(run.status, run.failed_tests) for run in runs] == [(1, {"test_total"})] * 3
    assert ["checking whether" in run.output for run in runs] == [False, True, False]
