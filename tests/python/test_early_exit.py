"""A run that ends without its result is never green."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.python.helpers import SHOP_FILES, ForkedProject, Project

XDIST_ARGUMENTS = ("-p", "xdist.plugin", "-n1")
EXIT_STATEMENTS = {
    "os._exit": "os._exit(0)",
    "exec": "os.execlp('true', 'true')",
    "pytest.exit": "pytest.exit('done', returncode=0)",
}


def create_project(directory, statement, project_class=ForkedProject):
    """Return a project whose first test executes ``statement``."""
    source = f"import os, pytest\ndef test_exit():\n    {statement}\ndef test_last():\n    pass"
    return project_class(directory, {"test_it.py": source})


@pytest.mark.parametrize("name", EXIT_STATEMENTS)
def test_an_exit_with_status_0_fails_the_run(name, tmp_path):
    project = create_project(tmp_path, EXIT_STATEMENTS[name])
    outcome = project.run_with_shortlist()
    assert outcome.status == 1 and "before it had a result" in outcome.output
    assert project.run_command("run").returncode == 1


def test_the_command_detects_an_exit_that_the_plugin_cannot_intercept(tmp_path):
    result = create_project(tmp_path, "import posix; posix._exit(0)").run_command("run")
    assert result.returncode == 1 and "no result" in result.stderr


def test_a_forked_child_keeps_its_exit_status(tmp_path):
    statement = "assert os.waitpid(os.fork() or os._exit(0), 0)[1] == 0"
    assert create_project(tmp_path, statement).run_with_shortlist().status == 0


def test_an_exit_in_a_conftest_import_fails_the_run(tmp_path):
    project = ForkedProject(tmp_path, {**SHOP_FILES, "conftest.py": "raise SystemExit(0)"})
    assert project.run_with_shortlist().status == 1


@pytest.mark.parametrize("hook", ["pytest_sessionfinish", "pytest_unconfigure"])
@pytest.mark.parametrize("name", ["os._exit", "exec"])
def test_an_exit_after_the_tests_keeps_their_result(hook, name, tmp_path):
    conftest = f"import os\ndef {hook}():\n    {EXIT_STATEMENTS[name]}"
    project = ForkedProject(tmp_path, {**SHOP_FILES, "conftest.py": conftest})
    assert project.run_command("run").returncode == 0
    project.edit_file("lib.py", "n * 2", "n * 3")
    assert project.run_with_shortlist().status == 1


def test_pytest_exit_after_the_last_test_hides_no_failure(tmp_path):
    conftest = f"import pytest\ndef pytest_sessionfinish():\n    {EXIT_STATEMENTS['pytest.exit']}"
    project = create_project(tmp_path, "assert False")
    project.write_files({"conftest.py": conftest})
    assert project.run_with_shortlist().status == 1


def test_a_worker_that_exits_fails_the_run(tmp_path):
    project = create_project(tmp_path, "os._exit(0)", Project)
    assert project.run_with_shortlist(*XDIST_ARGUMENTS, "--max-worker-restart=0").status == 1
    project.write_files({"test_it.py": "import os\nos._exit(0)"})
    assert project.run_with_shortlist(*XDIST_ARGUMENTS, "--max-worker-restart=0").status == 1


@pytest.mark.parametrize(
    "option", ["--help", "--version", "--co", "--setup-only", "--fixtures", "--markers"]
)
def test_options_that_run_no_test_are_green(option, tmp_path):
    project = ForkedProject(tmp_path, SHOP_FILES)
    assert project.run_command("run", "--", option).returncode == 0
    assert project.run_with_shortlist().executed_tests == {"test_fee", "test_tax"}


def test_ctrl_c_writes_the_junit_report(tmp_path):
    tests = """
        import os, time
        def test_first():
            pass
        def test_blocking():
            os.mkdir('../started')
            time.sleep(60)
    """
    project = Project(tmp_path, {"test_it.py": tests})
    command = [sys.executable, "-m", "shortlist", "run", "--order=suite", "--junit=../report.xml"]
    with subprocess.Popen(
        command,
        cwd=project.root,
        env=project.get_environment(),
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (tmp_path / "started").exists():
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode != 0
    assert b"test_first" in (tmp_path / "report.xml").read_bytes()
