"""A simulated suite over real files, for testing the stores without a test runner.

Test ``tN`` depends on the file ``N % FILE_COUNT`` and on the next one.
"""

import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shortlist.model import keys
from shortlist.model.record import Record, Row
from shortlist.store import maintenance, open_store
from shortlist.store.partition import StorePartition
from tests.simulated_run import SimulatedRun

FILE_COUNT = 8
TESTS = [f"t{number}" for number in range(24)]
ALL_TESTS = set(TESTS)
TEST_FILE = "test_file"


def get_dependents(file_index: int) -> set[str]:
    """Return the tests that depend on the file `file_index`."""
    return {test for test in TESTS if (file_index - int(test[1:])) % FILE_COUNT in (0, 1)}


def make_record(test: str, outcome: str = "passed") -> Record:
    number = int(test[1:])
    dependencies = {
        f"{keys.CODE}f{(number + offset) % FILE_COUNT}.txt": 2 << offset for offset in (0, 1)
    }
    return Record(Row(test, outcome=outcome, seconds=0.5, path=TEST_FILE), dependencies)


@dataclass
class SimulatedCheckout:
    root: Path
    location: str  # Of its store.

    @classmethod
    def create(cls, root: Path, location: str | None = None) -> Self:
        """Create the files in `root`. By default, `location` is the checkout's own store."""
        root.mkdir()
        checkout = cls(root, location or str(root / ".shortlist"))
        for file_index in range(FILE_COUNT):
            checkout.edit_file(file_index, "first")
        return checkout

    def with_local_store(self) -> Self:
        return type(self)(self.root, str(self.root / ".shortlist"))

    def edit_file(self, file_index: int, text: str) -> None:
        path = self.root / f"f{file_index}.txt"
        path.write_text(f"file {file_index}\n{text}\n", encoding="utf-8")

    def start_run(self, commit: str = "", **options) -> closing[SimulatedRun]:
        options = {"store": self.location, **options}
        return closing(SimulatedRun(self.root, "suite", commit, **options))

    def select_tests(self, tests: Collection[str] = TESTS, **options) -> set[str]:
        with self.start_run(**options) as run:
            return set(filter(run.select_tests().is_selected, tests))

    def run_tests(
        self, tests: Collection[str] = TESTS, failing: Collection[str] = (), **options
    ) -> set[str]:
        with self.start_run(**options) as run:
            return finish_run(run, tests, failing)

    def push_local_records(self) -> None:
        """Copy the checkout's own store to the one at `location`."""
        with self.with_local_store().open_partition() as source, self.open_partition() as target:
            maintenance.copy_store(source.store, target.store)

    @contextmanager
    def open_partition(self) -> Iterator[StorePartition]:
        with closing(open_store(self.location)) as store:
            yield StorePartition(store, "suite")


def finish_run(
    run: SimulatedRun, tests: Collection[str] = TESTS, failing: Collection[str] = ()
) -> set[str]:
    """Save a record for each of `tests` that `run` selects, and return those tests."""
    plan = run.build_plan(dict.fromkeys(tests, TEST_FILE))
    test_ids = [test.id for test in plan.tests]
    records = [make_record(test, "failed" if test in failing else "passed") for test in test_ids]
    run.save_records(records, plan)
    return set(test_ids)


def start_python(code: str, *arguments: object) -> subprocess.Popen:
    """Start a process that runs `code`, which may import this module."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
