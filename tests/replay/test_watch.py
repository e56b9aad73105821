import signal
import subprocess
import sys
from contextlib import contextmanager
from threading import Timer

import pytest
from click.testing import CliRunner

from shortlist.cli import main
from shortlist.commands.watch import MAX_CONSECUTIVE_RUNS, MidRunEditFilter
from shortlist.config.project import Project
from shortlist.workspace.tree import WorkingTree
from tests.planning.helpers import write_files
from tests.replay.helpers import COMMAND, FEE


@contextmanager
def start_watcher(root):
    """Yield the process, and a function that returns the output up to the end of the next run."""
    process = subprocess.Popen(
        [*COMMAND, "run", "--watch"],
        cwd=root,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )

    def read_next_run():
        output = ""
        while "watching for changes" not in output:
            line = process.stdout.readline()
            output += line
            assert line, output
        return output

    watchdog = Timer(120, process.kill)
    watchdog.start()
    with process:
        try:
            yield process, read_next_run
        finally:
            watchdog.cancel()
            process.kill()


def test_each_save_runs_what_it_affects(shop):
    test = "def test_log():\n    with open('out.log', 'a') as log:\n        log.write('x')\n"
    write_files(shop, {"tests/test_log.py": test})
    with start_watcher(shop) as (process, read_next_run):
        assert "5 passed" in read_next_run()
        write_files(shop, {"shortlist.toml": "oops"})
        assert "isn't valid TOML" in read_next_run()
        write_files(shop, {"shortlist.toml": None, "shop/fee.py": FEE.replace("= 3", "= 40")})
        output = read_next_run()
        assert "shop/fee.py changed" in output
        assert "FAILED tests/test_fee.py::test_flat" in output
        assert "test_motto" not in output
        process.send_signal(signal.SIGINT)
        assert process.wait() == 1


def test_a_save_during_a_run_is_not_lost(shop):
    editing_test = (
        "from pathlib import Path\n\n"
        "def test_save():\n"
        "    if not Path('saved').exists():\n"
        "        Path('saved').touch()\n"
        f"        Path('shop/fee.py').write_text({FEE.replace('3', '40')!r})\n"
    )
    write_files(shop, {"tests/test_save.py": editing_test})
    with start_watcher(shop) as (_, read_next_run):
        assert "5 passed" in read_next_run()
        assert "FAILED tests/test_fee.py::test_flat" in read_next_run()


def test_files_written_by_tests_cannot_start_endless_runs(shop):
    edit_filter = MidRunEditFilter(WorkingTree(Project(shop)))
    user_edits = [
        edit_filter.select_user_edits({"motto.txt", "out.log", "gone.py"})
        for _ in range(MAX_CONSECUTIVE_RUNS + 1)
    ]
    assert user_edits == [{"motto.txt"}] * (MAX_CONSECUTIVE_RUNS - 1) + [set(), set()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "'watch' extra"),
        (["--patch=x.diff"], "drop one"),
        (["--top=0"], "--top 0"),
        (["--suite=x"], "no suite"),
    ],
)
def test_invalid_usage_is_rejected(shop, monkeypatch, arguments, message):
    monkeypatch.chdir(shop)
    monkeypatch.setitem(sys.modules, "watchfiles", None)
    result = CliRunner().invoke(main, ["run", "--watch", *arguments])
    assert result.exit_code == 2
    assert message in result.output
