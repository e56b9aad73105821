"""List what a test uses when it runs alone, but its record from a normal run lacks.

    python benchmarks/oracle.py [--every N] [PYTEST_ARGUMENT...]

Run it in a project's directory, with the Python of an environment that has shortlist and the
project. After collection, each test runs in a fork of its own, where no other test has filled a
cache for it. Then all tests run as usual. A dependency that only the fork has is *hidden*: an edit
to it could break the test and leave it skipped. The exit status is 1 if there is any.

A test that takes another path on each run, or that uses what an earlier test has left behind, has
hidden dependencies too. The surplus is the price of finding the others: the lines in a record that
the test did not run alone.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter

import pytest

from shortlist.languages.python.recording.observer import Dependencies
from shortlist.languages.python.recording.recorder import Recorder, RecordingContext
from shortlist.model import keys

COMPARED_KINDS = (keys.CODE, keys.FILE, keys.DIR, keys.ENV, keys.LOOKUP)
MAX_LISTED_COUNT = 25


def list_dependencies(context: RecordingContext) -> set[str]:
    """Return the dependencies of ``context`` and of its shared work, one for each line or input."""
    contexts = [context]
    for each in contexts:
        contexts += [other for other in each.shared_contexts if other not in contexts]
    return {name for each in contexts for name in expand_dependencies(each.dependencies)}


def expand_dependencies(dependencies: Dependencies) -> set[str]:
    """Return a name for each line and input of the project in ``dependencies``."""
    names = set()
    for key, lines in dependencies.items():
        if key.startswith(COMPARED_KINDS) and not os.path.isabs(keys.split_key(key)[1]):
            if not key.startswith(keys.CODE):
                names.add(key)
            bits = enumerate(reversed(f"{lines:b}"))
            names.update(f"{key}:{line}" for line, bit in bits if bit == "1")
    return names


def is_covered_lookup(name: str, recorded: set[str]) -> bool:
    """Return True if ``name`` is a lookup that a pattern in ``recorded`` includes."""
    owner, _, attribute = name.partition("\t")
    patterns = ["?", *(attribute[:length] + "*" for length in range(len(attribute) + 1))]
    return name.startswith(keys.LOOKUP) and any(f"{owner}\t{each}" in recorded for each in patterns)


class OraclePlugin:
    """Runs every ``interval``-th test alone, before the normal run."""

    def __init__(self, interval: int) -> None:
        self.isolated_dependencies: dict[str, set[str]] = {}
        self.contexts: dict[str, RecordingContext] = {}
        self._interval = interval

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        plugin = session.config.pluginmanager.get_plugin("shortlist-session")
        self._recorder = next(each for each in vars(plugin).values() if type(each) is Recorder)
        for item in session.items[:: self._interval]:
            with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
                self._recorder.is_recording = False  # So that the fork is not a test's child.
                process_id = os.fork()
                self._recorder.is_recording = True
                if not process_id:
                    try:
                        json.dump(self._run_isolated_test(item), file)
                        file.flush()
                    finally:
                        os._exit(0)
                os.waitpid(process_id, 0)
                file.seek(0)
                self.isolated_dependencies[item.nodeid] = set(json.loads(file.read() or "[]"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.contexts[item.nodeid] = self._recorder.current_context

    def _run_isolated_test(self, item: pytest.Item) -> list[str]:
        item.config.pluginmanager.unregister(name="terminalreporter")
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        dependencies = list_dependencies(self.contexts[item.nodeid])
        # The analysis follows an import by name, whichever test was the first to make it.
        for row, imported in self._recorder.build_import_records(()):
            if row.kind == "import":
                dependencies -= expand_dependencies(imported)
        return sorted(dependencies)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="check every Nth test")
    options, pytest_arguments = parser.parse_known_args()
    sys.path[0] = os.getcwd()  # As under ``python -m pytest``.
    plugin = OraclePlugin(options.every)
    pytest.main(["--shortlist", "--shortlist-all", "-q", *pytest_arguments], plugins=[plugin])

    hidden_counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    used_count = surplus_count = 0
    for test_id, isolated in plugin.isolated_dependencies.items():
        recorded = list_dependencies(plugin.contexts[test_id])
        hidden = {name for name in isolated - recorded if not is_covered_lookup(name, recorded)}
        hidden_counts.update(hidden)
        examples |= dict.fromkeys(hidden, test_id)
        used_count += len(isolated)
        surplus_count += len(recorded - isolated)
    for name, count in hidden_counts.most_common(MAX_LISTED_COUNT):
        print(f"{count:6} {name}  ({examples[name]})")
    print(
        f"{len(plugin.isolated_dependencies)} tests used {used_count} dependencies alone: "
        f"{hidden_counts.total()} hidden, and a surplus of {surplus_count}"
    )
    return 1 if hidden_counts or not plugin.isolated_dependencies else 0


if __name__ == "__main__":
    sys.exit(main())
