"""Whatever goes wrong, no test that didn't pass is marked as passed."""

import os
import resource
import signal
import time

import pytest

from tests.python.helpers import BREAK_FEE, SHOP_FILES, Project

# test_fee creates the directory that SHORTLIST_BARRIER names, and blocks until it is removed.
BLOCKING_FILES = {
    **SHOP_FILES,
    "test_lib.py": """
        import os, time, lib

        def test_tax():
            assert lib.tax(10) == 2

        def test_fee():
            fee = lib.fee(2)
            barrier = os.environ.get('SHORTLIST_BARRIER', '')
            if barrier:
                os.mkdir(barrier)
                while os.path.exists(barrier):
                    time.sleep(0.01)
            assert fee == 4
    """,
}


def start_blocked_run(project, name="barrier"):
    """Return a pytest process and a directory. test_fee blocks until that is removed."""
    barrier = project.root.parent / name
    process = project.start_pytest("--shortlist", env={"SHORTLIST_BARRIER": str(barrier)})
    while not barrier.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    return process, barrier


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_the_test_selected(signal_number, tmp_path):
    project = Project(tmp_path, BLOCKING_FILES)
    project.run_with_shortlist()
    project.edit_file(*BREAK_FEE)
    process, _ = start_blocked_run(project)
    process.send_signal(signal_number)
    process.communicate(timeout=60)

    later = project.run_with_shortlist()
    assert later.executed_tests == later.failed_tests == {"test_fee"}


def test_ctrl_c_keeps_what_had_passed(tmp_path):
    project = Project(tmp_path, BLOCKING_FILES)
    process, _ = start_blocked_run(project)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert project.run_with_shortlist().executed_tests == {"test_fee"}


def test_a_kill_at_any_statement_of_a_save(tmp_path):
    conftest = """
        import os, sqlite3
        connect = sqlite3.connect
        remaining_count = int(os.environ.get('SHORTLIST_STATEMENT_COUNT', -1))

        def count_statement(sql):
            global remaining_count
            remaining_count -= not sql.startswith(('SELECT', 'PRAGMA'))
            if remaining_count == 0:
                os.kill(os.getpid(), 9)

        def connect_with_trace(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_trace_callback(count_statement)
            return connection

        sqlite3.connect = connect_with_trace
    """
    project = Project(tmp_path, {**SHOP_FILES, "conftest.py": conftest})
    project.run_with_shortlist()
    project.edit_file(*BREAK_FEE)
    statuses = [
        project.run_with_shortlist(env={"SHORTLIST_STATEMENT_COUNT": str(statement_count)}).status
        for statement_count in (1, 3, 6, 9)
    ]
    assert -signal.SIGKILL in statuses and set(statuses) <= {-signal.SIGKILL, 1}

    later = project.run_with_shortlist()
    assert later.executed_tests == later.failed_tests == {"test_fee"}


@pytest.mark.parametrize("is_reverted", [False, True])
def test_a_file_edited_during_the_run_is_not_taken_as_tested(is_reverted, tmp_path):
    project = Project(tmp_path, BLOCKING_FILES)
    process, barrier = start_blocked_run(project)
    project.edit_file(*BREAK_FEE)
    if is_reverted:
        project.edit_file("lib.py", "n * 3", "n * 2")
    barrier.rmdir()
    process.communicate(timeout=60)
    assert process.returncode == 0

    later = project.run_with_shortlist()
    assert "test_fee" in later.executed_tests and later.failed_tests == (
        set() if is_reverted else {"test_fee"}
    )


def test_two_runs_at_once(tmp_path):
    project = Project(tmp_path, BLOCKING_FILES)
    runs = [start_blocked_run(project, name) for name in ("first", "second")]
    for _, barrier in runs:
        barrier.rmdir()
    for process, _ in runs:
        assert "2 passed" in process.communicate(timeout=60)[0]
        assert process.returncode == 0

    project.edit_file(*BREAK_FEE)
    later = project.run_with_shortlist()
    assert later.executed_tests == later.failed_tests == {"test_fee"}


def test_a_full_disk(tmp_path):
    project = Project(tmp_path, SHOP_FILES)
    project.run_with_shortlist()
    project.edit_file(*BREAK_FEE)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    full = project.run_with_shortlist(
        "--tb=no", env={"SHORTLIST_DEBUG": ""}, preexec_fn=limit_file_size
    )
    assert full.status == 1 and "shortlist:" in full.last_line and "Traceback" not in full.output
    assert project.run_with_shortlist().failed_tests == {"test_fee"}


def test_an_internal_error_runs_every_test(tmp_path):
    conftest = """
        import os
        if 'SHORTLIST_INJECT_ERROR' in os.environ:
            from shortlist.planning import plan_builder
            plan_builder.apply_limits = None
    """
    project = Project(tmp_path, {**SHOP_FILES, "conftest.py": conftest})
    project.run_with_shortlist()
    later = project.run_with_shortlist(env={"SHORTLIST_DEBUG": "", "SHORTLIST_INJECT_ERROR": "1"})
    assert (later.status, len(later.executed_tests)) == (0, 2), later.output
    assert "internal error" in later.last_line


def test_a_damaged_store_is_replaced(tmp_path):
    project = Project(tmp_path, SHOP_FILES)
    project.run_with_shortlist()
    store = project.root / ".shortlist/store.db"
    store.write_bytes(os.urandom(5000))

    later = project.run_with_shortlist()
    assert (later.status, len(later.executed_tests)) == (0, 2)
    assert "damaged" in later.output
    assert not project.run_with_shortlist().executed_tests


def test_without_git(tmp_path):
    project = Project(tmp_path, SHOP_FILES, git=False)
    project.run_with_shortlist(env={"PATH": ""})
    project.edit_file(*BREAK_FEE)
    later = project.run_with_shortlist(env={"PATH": ""})
    assert later.executed_tests == later.failed_tests == {"test_fee"}


def test_a_warning_in_our_code_does_not_stop_recording(tmp_path):
    conftest = """
        import warnings
        from shortlist.planning import plan_builder
        from shortlist.selection.repository import RecordRepository

        def add_warning(owner, name):
            function = getattr(owner, name)
            def warn_and_call(*arguments):
                warnings.warn('from shortlist')
                return function(*arguments)
            setattr(owner, name, warn_and_call)

        add_warning(plan_builder, 'apply_limits')
        add_warning(RecordRepository, 'load_baselines')
    """
    project = Project(tmp_path, {**SHOP_FILES, "conftest.py": conftest})
    first, second = (
        project.run_with_shortlist("-W", "error", env={"PYTHONWARNINGS": "error"}) for _ in range(2)
    )
    assert (first.status, second.status, second.executed_tests) == (0, 0, set()), second.output
