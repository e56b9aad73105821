"""What changes during a run is not recorded as tested, unless the tests themselves change it."""

import pytest

from tests.python.helpers import ForkedProject, Project
from tests.recording.helpers import (
    EXTERNAL_MODULE,
    assert_failure_is_detected,
    install_distribution,
    record_tests,
    run_shell,
)

FILES = {
    "external.py": EXTERNAL_MODULE,
    "lib.py": "def get_rate():\n    return 5\n",
    "data/eu/rate.txt": "5",
    "next/eu/rate.txt": "6",
    "../outside/rate.txt": "5",
}
HEADER = """
import os, shutil, subprocess, sys, tempfile, warnings
from pathlib import Path
from external import change_externally
import lib

def run_python(source):
    subprocess.run([sys.executable, '-c', source], check=True)

"""
READ = "assert Path('data/eu/rate.txt').read_text() == '5'"
SWAP = "mv data previous && mv next data"
READ_IN_CHILD = f"run_python({'from pathlib import Path; ' + READ!r})"
# What the test asserts, and the command that then makes it false.
CHANGES = {
    "module deleted": ("assert lib.get_rate() == 5", "rm lib.py"),
    "module renamed": ("assert lib.get_rate() == 5", "mv lib.py other.py"),
    "file deleted": (READ, "rm data/eu/rate.txt"),
    "ancestor swapped": (READ, SWAP),
    "ancestor swapped, then modified": (READ, f"{SWAP} && touch data/new"),
    "directory link retargeted": (READ.replace("data", "link"), "ln -sfn next link"),
    "checked file deleted": ("assert os.path.exists('data/eu/rate.txt')", "rm data/eu/rate.txt"),
    "file appeared": ("assert not os.path.exists('lock')", "touch lock"),
    "directory appeared": ("assert not os.path.exists('lock')", "mkdir lock"),
    "old file moved in": ("assert not os.path.exists('new/eu/rate.txt')", "mv next new"),
    "listed file deleted": ("assert os.listdir('data/eu')", "rm data/eu/rate.txt"),
    "listed beside a temporary file": (
        "tempfile.NamedTemporaryFile(dir='data').close(); assert os.listdir('data') == ['eu']",
        "mkdir data/us",
    ),
    "listed directory added": ("assert os.listdir('data') == ['eu']", "mkdir data/us"),
    "outside file edited": (
        "assert Path('../outside/rate.txt').read_text() == '5'",
        "echo 6 > ../outside/rate.txt",
    ),
    "outside file deleted": ("Path('../outside/rate.txt').read_text()", "rm ../outside/rate.txt"),
    "settings edited": ("warnings.warn('old')", "echo filterwarnings=error >> pytest.ini"),
    "module shadowed": ("assert lib.get_rate() == 5", "mkdir lib && touch lib/__init__.py"),
    "read by a Python child": (READ_IN_CHILD, SWAP),
    "deleted under an untraced child": (
        "subprocess.run('grep -q 5 data/*/*', shell=True, check=True)",
        "rm data/eu/rate.txt",
    ),
    "swapped under an untraced child": (
        "subprocess.run('grep -q 5 data/*/*', shell=True, check=True)",
        SWAP,
    ),
}
# Tests that create and remove files.
OWN_CHANGES = {
    "directory created": "os.makedirs('out/deep', exist_ok=True); assert os.path.isdir('out')",
    "temporary directory": (
        "d = tempfile.mkdtemp(dir='.'); Path(d, 'a').touch(); os.listdir(d); os.listdir('.'); "
        "Path(d, 'a').read_text(); shutil.rmtree(d)"
    ),
    "file renamed and removed": (
        "assert not os.path.exists('b'); Path('a').touch(); os.rename('a', 'b'); os.remove('b')"
    ),
    "created by a Python child": (
        "run_python('import os; os.makedirs(\"out\", exist_ok=True)'); os.listdir('out')"
    ),
    "created by an untraced child": (
        "os.system('touch made'); Path('made').read_text(); os.system('rm made')"
    ),
    "directory mode set": f"os.chmod('data', 0o700); {READ}",
    "database created and removed": (
        "import sqlite3; c = sqlite3.connect('a.db'); c.execute('CREATE TABLE t (a)'); c.close(); "
        "sqlite3.connect('a.db').close(); os.remove('a.db')"
    ),
}


def create_project(parent, body, project_class=ForkedProject):
    project = project_class(parent, FILES | {"test_it.py": f"{HEADER}def test_it():\n    {body}\n"})
    (project.root / "link").symlink_to("data")
    return project


def record_with_change(project, command, *arguments, env=None):
    result = project.run_with_shortlist(
        *arguments, env={"SHORTLIST_CHANGE": command, **(env or {})}
    )
    assert (result.status, result.executed_tests) == (0, {"test_it"}), result.output


@pytest.mark.parametrize("name", CHANGES)
def test_external_change_is_not_recorded_as_tested(name, tmp_path):
    assertion, command = CHANGES[name]
    project = create_project(tmp_path, f"{assertion}; change_externally()")
    record_with_change(project, command)
    assert_failure_is_detected(project)


@pytest.mark.parametrize("is_recorded_earlier", [False, True])
def test_directory_swapped_and_swapped_back(is_recorded_earlier, tmp_path):
    read_other = READ.replace("'5'", "'6'")
    project = create_project(tmp_path, READ)
    if is_recorded_earlier:
        record_tests(project)
    project.edit_file("test_it.py", READ, f"change_externally(); {read_other}; change_externally()")
    record_with_change(project, "mv data t && mv next data && mv t next && touch data/x next/x")
    assert_failure_is_detected(project)


def test_file_that_appears_and_disappears(tmp_path):
    project = create_project(
        tmp_path, "change_externally(); open('x').close(); change_externally()"
    )
    record_with_change(project, "rm x 2>/dev/null || touch x")
    assert_failure_is_detected(project)


def test_file_that_appears_and_disappears_under_a_child(tmp_path):
    body = "change_externally(); run_python('open(\"x\")'); change_externally()"
    project = create_project(tmp_path, body)
    record_with_change(project, "rm x 2>/dev/null || touch x")
    assert_failure_is_detected(project)


def test_plugin_edited_before_recording_starts(tmp_path):
    project = create_project(tmp_path, "import early; assert early.RATE == 5", Project)
    project.write_files({"early.py": "import external\nRATE = 5\nexternal.change_externally()\n"})
    record_with_change(project, "echo RATE = 6 >> early.py && sleep 0.05", "-p", "early")
    assert_failure_is_detected(project, "-p", "early")


def test_change_under_xdist(tmp_path):
    project = create_project(tmp_path, f"{READ}; change_externally()", Project)
    record_with_change(project, f"{SWAP} && touch data/new", "-p", "xdist.plugin", "-n1")
    assert_failure_is_detected(project)


def test_input_that_the_test_deletes(tmp_path):
    project = create_project(tmp_path, f"{READ}; os.remove('data/eu/rate.txt')")
    assert project.run_with_shortlist().status == 0
    assert_failure_is_detected(project)


@pytest.mark.parametrize("command", ["echo filterwarnings=error >> pytest.ini", "rm pytest.toml"])
def test_settings_changed_before_the_plugin_starts(command, tmp_path):
    project = create_project(tmp_path, "warnings.warn('old')", Project)
    project.write_files({"early.py": "import external\nexternal.change_externally()\n"})
    if command.startswith("rm"):
        project.write_files({"pytest.toml": "", "pytest.ini": "[pytest]\nfilterwarnings = error\n"})
        run_shell(project, "git add pytest.toml")
    record_with_change(project, command, "-p", "early")
    assert_failure_is_detected(project, "-p", "early")


@pytest.mark.parametrize(
    "command",
    [
        "echo RATE = 6 > fees/__init__.py",
        "echo RATE = 6 > fees/__init__.py && mv fees-1.0.dist-info fees-2.0.dist-info",
        "rm fees/__init__.py",
        "rm -r fees fees-1.0.dist-info",
    ],
)
def test_distribution_changed(command, tmp_path):
    project = create_project(tmp_path, "import fees; assert fees.RATE == 5; change_externally()")
    install_distribution(tmp_path / "site-packages", "fees", {"fees/__init__.py": "RATE = 5\n"})
    run_shell(project, "sleep 0.05")
    env = {"PYTHONPATH": str(tmp_path / "site-packages")}
    record_with_change(project, f"cd ../site-packages && {command}", env=env)
    assert_failure_is_detected(project, env=env)


@pytest.mark.parametrize("name", OWN_CHANGES)
def test_own_change_causes_no_rerun(name, tmp_path):
    record_tests(create_project(tmp_path, OWN_CHANGES[name]))


@pytest.mark.parametrize("arguments", [(), ("-p", "xdist.plugin", "-n2")])
def test_files_of_a_conftest_cause_no_rerun(arguments, tmp_path):
    conftest = """
        import os, pytest
        os.makedirs('out/logs', exist_ok=True)

        @pytest.fixture(scope='session')
        def path():
            path = f'out/{os.getpid()}'
            open(path, 'w').close()
            yield path
            os.remove(path)
    """
    test = "def test_{}(path):\n    assert os.path.isdir('out/logs') and not open(path).read()\n"
    files = {
        "a/b/conftest.py": conftest,
        "a/b/test_it.py": "import os\n" + test.format(1) + test.format(2),
    }
    record_tests(Project(tmp_path, files), *arguments)
