"""Run pytest in a fork of a process that has imported it, which is three times as fast."""

import multiprocessing
import os
import sys

import pytest
from _pytest.config import default_plugins

FORK_SERVER = multiprocessing.get_context("forkserver")
PRELOADED_MODULES = [
    "shortlist.languages.python.runners.pytest_plugin",
    "shortlist.languages.python.analysis.edits",
    "shortlist.languages.python.analysis.import_time",
]
FORK_SERVER.set_forkserver_preload(
    ["pytest", "pdb", *(f"_pytest.{name}" for name in default_plugins), *PRELOADED_MODULES]
)


def run_pytest(arguments, directory, environment, log_path):
    """Run pytest in ``directory``, write its output to ``log_path``, and return its exit status."""
    process = FORK_SERVER.Process(
        target=_run_in_fork, args=(arguments, str(directory), environment, str(log_path))
    )
    process.start()
    process.join(120)
    process.kill()
    return process.exitcode


def _run_in_fork(arguments, directory, environment, log_path):
    """Give this process the state of ``python -m pytest``, and run pytest."""
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.dont_write_bytecode = True
    checkout = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    sys.path[:] = [
        directory,
        environment["PYTHONPATH"],
        *(entry for entry in sys.path if entry not in ("", checkout)),
    ]
    for name in [name for name in sys.modules if name.partition(".")[0] == "tests"]:
        del sys.modules[name]
    with open(log_path, "wb") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    multiprocessing.set_start_method(None, force=True)
    sys.exit(int(pytest.main(arguments)))
