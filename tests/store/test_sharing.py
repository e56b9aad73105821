"""Several checkouts and writers on one store."""

import random
import shutil
from contextlib import ExitStack

import pytest

from shortlist.store.partition import find_merged_ids
from tests.store.simulated_checkout import (
    ALL_TESTS,
    FILE_COUNT,
    TESTS,
    SimulatedCheckout,
    finish_run,
    get_dependents,
    start_python,
)

WRITER = """
import sys
from pathlib import Path
from tests.store.simulated_checkout import SimulatedCheckout
checkout, first = SimulatedCheckout(Path(sys.argv[1]), sys.argv[2]), int(sys.argv[3])
print(flush=True)
input()
for number in range(first, first + 5):
    checkout.run_tests([f"t{number}"])
"""


def test_a_checkout_at_another_path_gets_the_same_plans(checkout, tmp_path):
    assert checkout.run_tests() == ALL_TESTS
    clone = SimulatedCheckout(
        shutil.copytree(checkout.root, tmp_path / "elsewhere"), checkout.location
    )
    assert clone.select_tests() == set()
    clone.edit_file(3, "edited")
    assert clone.select_tests() == get_dependents(3)


def test_eight_writers_at_once_lose_no_record(checkout):
    with ExitStack() as stack:
        writers = [
            stack.enter_context(start_python(WRITER, checkout.root, checkout.location, 5 * i))
            for i in range(8)
        ]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.write(b"\n")
            writer.stdin.flush()
    assert [writer.returncode for writer in writers] == [0] * 8
    assert checkout.select_tests([f"t{number}" for number in range(41)]) == {"t40"}
    with checkout.open_partition() as partition:
        assert len(partition.read_runs()) == 40


@pytest.mark.parametrize("after_an_edit", [False, True])
def test_shards_that_overlap_in_time_are_merged(checkout, after_an_edit):
    if after_an_edit:
        checkout.run_tests()
        for file_index in range(FILE_COUNT):
            checkout.edit_file(file_index, "edited")
    with ExitStack() as stack:
        shards = [stack.enter_context(checkout.start_run()) for _ in range(4)]
        for shard in shards:
            shard.select_tests()
        for number, shard in enumerate(shards):
            finish_run(shard, TESTS[number::4], failing=["t5"])
    assert checkout.select_tests() == {"t5"}
    checkout.edit_file(2, "again")
    assert checkout.run_tests() == get_dependents(2) | {"t5"}
    assert checkout.select_tests() == set()


def test_merged_siblings_are_not_read_again(checkout):
    with checkout.start_run() as first, checkout.start_run() as second:
        first.select_tests(), second.select_tests()
        finish_run(first, TESTS[:8]), finish_run(second, TESTS[8:16])
    for test in TESTS[16:20]:
        checkout.run_tests([test])
        with checkout.open_partition() as partition:
            assert (
                len(
                    {entry.id for entry in partition.baseline_entries}
                    - find_merged_ids(partition.baseline_entries)
                )
                == 1
            )


def test_failure_from_one_writer_overrides_pass_from_another(checkout):
    with checkout.start_run() as first, checkout.start_run() as second:
        first.select_tests(), second.select_tests()
        finish_run(first, failing=["t1"]), finish_run(second)
    assert checkout.select_tests() == {"t1"}


def test_labels_separate_records(checkout):
    checkout.run_tests(platform="linux")
    assert checkout.select_tests(platform="linux") == set()
    assert (
        checkout.select_tests(platform='{"$ne": ""}')
        == checkout.select_tests(platform="linux", product="pro")
        == ALL_TESTS
    )


def test_read_only_writes_nothing(checkout):
    checkout.run_tests()
    with checkout.open_partition() as partition:
        before = partition.store.list_entries()
        checkout.edit_file(0, "edited")
        assert (
            checkout.run_tests(read_only=True)
            == checkout.run_tests(read_only=True)
            == get_dependents(0)
        )
        assert partition.store.list_entries() == before


@pytest.mark.parametrize("seed", range(12))
def test_no_interleaving_of_writers_skips_a_test_that_never_passed_on_its_files(seed, tmp_path):
    rng = random.Random(seed)
    checkouts = [
        SimulatedCheckout.create(tmp_path / name, str(tmp_path / "store")) for name in "abc"
    ]
    passed, running = set(), {}

    def get_test_inputs(checkout, test):
        return test, *(
            (checkout.root / f"f{f}.txt").read_text(encoding="utf-8")
            for f in range(FILE_COUNT)
            if test in get_dependents(f)
        )

    with ExitStack() as stack:
        for _ in range(50):
            checkout = rng.choice(checkouts)
            if checkout.root in running:
                test_ids = finish_run(
                    running.pop(checkout.root), rng.sample(TESTS, rng.choice([6, 24]))
                )
                passed |= {get_test_inputs(checkout, test) for test in test_ids}
                continue
            if rng.random() < 0.6:
                checkout.edit_file(rng.randrange(3), rng.choice(["first", "second"]))
            running[checkout.root] = run = stack.enter_context(checkout.start_run())
            selection = run.select_tests()
            assert run.selection.store_error is None
            assert {
                get_test_inputs(checkout, test) for test in TESTS if not selection.is_selected(test)
            } <= passed
