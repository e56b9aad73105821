"""Recording resumes after any corruption of a SQLite header. Other files are not modified."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from shortlist.model.errors import StoreError
from shortlist.store import open_store
from shortlist.store.sqlite import MAX_PLAUSIBLE_FORMAT
from tests.store.simulated_checkout import ALL_TESTS, SimulatedCheckout, get_dependents

HEADER_BYTES = 100
FORMAT_OFFSET = 63  # The least significant byte of ``user_version``.


@pytest.fixture(params=["project/.shortlist/store.db", "team.db"], ids=["local", "shared"])
def recorded_checkout(request, tmp_path) -> SimulatedCheckout:
    """Return a checkout with records, in which file 0 has since been edited."""
    checkout = SimulatedCheckout.create(tmp_path / "project", str(tmp_path / request.param))
    checkout.run_tests()
    checkout.edit_file(0, "edited")
    return checkout


def replace_byte(content: bytes, offset: int, value: int) -> bytes:
    return content[:offset] + bytes([value]) + content[offset + 1 :]


def assert_recording_resumes(checkout: SimulatedCheckout, content: bytes, case: str) -> None:
    """With `content` as its store, one run may detect corruption, and the next must record."""
    path = Path(checkout.location)
    path.write_bytes(content)
    assert checkout.select_tests(read_only=True) >= get_dependents(0), case
    with suppress(StoreError):
        checkout.run_tests()
    if checkout.run_tests():
        assert checkout.select_tests() == set(), case
    for renamed_path in path.parent.glob("*.damaged-*"):
        renamed_path.unlink()


def test_recording_resumes_after_corruption_of_any_header_byte(recorded_checkout):
    original = Path(recorded_checkout.location).read_bytes()
    for offset in range(HEADER_BYTES):
        for value in {0, 3, 0xFF, original[offset] ^ 1} - {original[offset]}:
            if offset == FORMAT_OFFSET and 1 < value <= MAX_PLAUSIBLE_FORMAT:
                continue
            content = replace_byte(original, offset, value)
            assert_recording_resumes(recorded_checkout, content, f"byte {offset} = {value}")


def test_recording_resumes_after_truncation(recorded_checkout):
    original = Path(recorded_checkout.location).read_bytes()
    for size in (0, 1, 15, 16, 50, 99, 100, 101, 4095, 4096, 8192, len(original) - 1):
        assert_recording_resumes(recorded_checkout, original[:size], f"{size} bytes")


@pytest.mark.parametrize("version", [2, MAX_PLAUSIBLE_FORMAT])
def test_plausible_newer_format_is_not_modified(recorded_checkout, version):
    path = Path(recorded_checkout.location)
    content = replace_byte(path.read_bytes(), FORMAT_OFFSET, version)
    path.write_bytes(content)
    assert recorded_checkout.select_tests() == ALL_TESTS
    with closing(open_store(str(path))) as store, pytest.raises(StoreError, match="newer release"):
        store.write_batch({"id": b"content"}, [])
    assert path.read_bytes() == content


def test_foreign_database_is_not_modified_even_if_its_header_is_corrupt(tmp_path):
    path = tmp_path / "orders.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE orders (id)")
    original = path.read_bytes()
    for offset in range(HEADER_BYTES):
        content = replace_byte(original, offset, 0xFF)
        path.write_bytes(content)
        with closing(open_store(str(path))) as store, pytest.raises(StoreError):
            store.write_batch({"id": b"content"}, [])
        assert path.read_bytes() == content, offset
