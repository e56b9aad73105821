"""Copying the records that were saved locally during an outage hides no valid shared record."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

from shortlist.model.errors import StoreError
from shortlist.selection import baselines
from shortlist.store.mongo import MongoStore
from shortlist.store.sqlite import SqliteStore
from tests.store.simulated_checkout import ALL_TESTS, FILE_COUNT, TESTS, get_dependents


@contextmanager
def fail_shared_store(*method_names: str):
    """Make `method_names` fail on every store but the checkout's own."""

    def wrap_method(method):
        def call_or_fail(store, *arguments):
            if isinstance(store, MongoStore) or store.path.parent.name != ".shortlist":
                raise StoreError("simulated outage")
            return method(store, *arguments)

        return call_or_fail

    def patch_class(cls):
        methods = {name: wrap_method(getattr(cls, name)) for name in method_names}
        return patch.multiple(cls, **methods)

    with patch_class(SqliteStore), patch_class(MongoStore):
        yield


def fail_writes():
    return fail_shared_store("write_batch")


def fail_reads_and_writes():
    return fail_shared_store("list_entries", "read_blobs", "write_batch")


@pytest.mark.parametrize(
    ("run_count", "edited_file_count"),
    [(1, 1), (3, 3), (12, 1), (20, 3)],
)
def test_copy_after_failed_writes_hides_no_record(
    checkout, run_count, edited_file_count, monkeypatch
):
    monkeypatch.setattr(baselines, "MAX_UNMERGED_BASELINES", 16)
    checkout.run_tests()
    with fail_writes():
        for number in range(run_count):
            checkout.edit_file(number % edited_file_count, f"edit {number}")
            assert checkout.run_tests() < ALL_TESTS
    checkout.push_local_records()
    assert checkout.run_tests() == set()
    checkout.edit_file(5, "edited")
    assert checkout.run_tests() == get_dependents(5)
    assert checkout.select_tests() == set()


@pytest.mark.parametrize("run_count", [1, 12])
def test_copy_after_partial_runs_without_the_store_hides_no_record(checkout, run_count):
    checkout.run_tests()
    with fail_reads_and_writes():
        for number in range(run_count):
            checkout.edit_file(0, f"edit {number}")
            assert checkout.run_tests(get_dependents(0)) == get_dependents(0)
    checkout.push_local_records()
    assert checkout.run_tests() == set()
    assert checkout.select_tests() == set()


@pytest.mark.parametrize("fail_store", [fail_writes, fail_reads_and_writes])
def test_copy_hides_no_record_that_others_wrote_after_the_outage(checkout, fail_store):
    checkout.run_tests()
    checkout.edit_file(0, "edited")
    with fail_store():
        checkout.run_tests(get_dependents(0))
    for file_index in range(2, FILE_COUNT - 2):
        checkout.edit_file(file_index, "edited")
        checkout.run_tests(ALL_TESTS - get_dependents(0))
    checkout.push_local_records()
    assert checkout.run_tests() == set()


def test_failure_during_an_outage_is_selected_after_the_copy(checkout):
    checkout.run_tests()
    with fail_writes():
        checkout.run_tests(TESTS[:2], failing=["t1"], all=True)
    checkout.push_local_records()
    assert checkout.select_tests() == {"t1"}
