"""The time of a fixture that tests share belongs to the fixture's scope."""

from contextlib import closing

from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import load_project
from shortlist.selection.repository import RecordRepository
from shortlist.workspace.tree import WorkingTree
from tests.python.helpers import ForkedProject

# A simulated clock, which the fixtures advance. pytest and the observer both read it.
CONFTEST = """
    import time, _pytest.timing, pytest
    now = [0.0]
    time.perf_counter = _pytest.timing.perf_counter = lambda: now[0]

    @pytest.fixture
    def advance_clock():
        now[0] += 1

    @pytest.fixture(scope='session')
    def database():
        now[0] += 100
        yield
        now[0] += 200

    @pytest.fixture(scope='module')
    def server(request):
        now[0] += 10
        request.getfixturevalue('database')
        yield
        now[0] += 20

    def pytest_configure(config):
        config.pluginmanager.get_plugin('shortlist-session')._observer._read_clock = lambda: now[0]
"""
TEST_SOURCE = "def test_it(server, advance_clock):\n    pass"


def test_set_up_and_teardown_count_once_for_each_instance(tmp_path):
    files = {"conftest.py": CONFTEST, "test_a.py": TEST_SOURCE, "test_b.py": TEST_SOURCE}
    files["test_c.py"] = TEST_SOURCE
    project = ForkedProject(tmp_path, files)
    assert project.run_with_shortlist().status == 0

    tree, options = WorkingTree(load_project(project.root)), PlanOptions(read_only=True)
    with closing(RecordRepository(tree, "pytest", options)) as repository:
        rows = repository.load_baselines().compare_with(tree, options).impact.baseline.rows
    assert [row.seconds for row in rows if row.kind == "test"] == [1, 1, 1]
    assert sorted(
        (row.seconds, row.label) for row in rows if row.kind == "scope" and row.seconds
    ) == [
        *[(30, "the module fixture server")] * 3,
        (300, "the session fixture database"),
    ]
