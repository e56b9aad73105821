"""A store that is corrupt, too new or unreachable never skips a test, and loses no new record."""

import random
import re
import sqlite3
import time
from contextlib import closing, suppress

import pytest

from shortlist.model.errors import StoreError
from shortlist.model.record import Record, Row
from shortlist.store import codec, mongo, open_store, uri
from shortlist.store.mongo import MongoStore
from tests.store.servers import reserve_port, start_mongod
from tests.store.simulated_checkout import (
    ALL_TESTS,
    TEST_FILE,
    TESTS,
    SimulatedCheckout,
    finish_run,
    get_dependents,
    make_record,
    start_python,
)

SQLITE_HEADER_BYTES = 100
SHORT_TIMEOUT = "serverSelectionTimeoutMS=200"

# Exits at the Nth statement or command that it sends, after earlier ones have taken effect.
CRASHING_WRITER = """
import os, sqlite3, sys
from pathlib import Path
from pymongo import monitoring
from tests.store.simulated_checkout import SimulatedCheckout, finish_run
remaining_count = float("inf")
def count_statement(*_):
    global remaining_count
    remaining_count -= 1
    if remaining_count < 0:
        os._exit(9)
class Listener(monitoring.CommandListener):
    started = count_statement
    succeeded = failed = lambda *_: None
monitoring.register(Listener())
def connect(*arguments, original_connect=sqlite3.connect, **options):
    db = original_connect(*arguments, **options)
    db.execute("PRAGMA cache_size = 1")
    db.set_trace_callback(count_statement)
    return db
sqlite3.connect = connect
for line in sys.stdin:
    if not os.fork():
        with SimulatedCheckout(Path(sys.argv[1]), sys.argv[2]).start_run() as run:
            run.select_tests()
            remaining_count = int(line)
            finish_run(run, failing=["t0"])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def corrupt_blob(checkout: SimulatedCheckout, get_blob_id) -> None:
    with checkout.open_partition() as partition:
        [(entry, manifest)] = partition.read_manifests(partition.baseline_entries)
        columns = codec.read_baseline(partition.store, manifest).column_blob_ids
        partition.store.write_batch({get_blob_id(entry, manifest, columns): b"not zlib"}, [])


@pytest.mark.parametrize(
    "get_blob_id",
    [
        lambda entry, manifest, columns: entry.data["blob"],
        lambda entry, manifest, columns: manifest.pages[0],
        lambda entry, manifest, columns: manifest.fields["outcome"],
        lambda entry, manifest, columns: manifest.columns,
        lambda entry, manifest, columns: columns["code:f0.txt"],
    ],
    ids=["manifest", "page", "field", "list of columns", "column"],
)
def test_corrupt_blob_causes_one_full_run(checkout, get_blob_id):
    checkout.run_tests()
    corrupt_blob(checkout, get_blob_id)
    checkout.edit_file(0, "edited")
    assert checkout.run_tests() == ALL_TESTS
    assert checkout.run_tests() == set()


def test_corruption_detected_while_saving_loses_no_new_record(checkout):
    checkout.run_tests()
    corrupt_blob(checkout, lambda entry, manifest, columns: columns["code:f1.txt"])
    checkout.edit_file(0, "edited")
    assert checkout.run_tests() == get_dependents(0)
    assert checkout.run_tests() == ALL_TESTS - get_dependents(0)
    assert checkout.select_tests() == set()


def test_corrupt_file_is_renamed(tmp_path):
    checkout = SimulatedCheckout.create(tmp_path / "project")
    checkout.run_tests()
    (checkout.root / ".shortlist/store.db").write_bytes(b"garbage" * 1000)
    assert checkout.run_tests() == ALL_TESTS
    assert checkout.select_tests() == set()
    assert [path.read_bytes()[:7] for path in checkout.root.glob(".shortlist/*.damaged-*")] == [
        b"garbage"
    ]


def test_corrupt_baseline_is_dropped_without_a_save(checkout):
    checkout.run_tests()
    corrupt_blob(checkout, lambda entry, manifest, columns: columns["code:f1.txt"])
    for read_only, remaining_count in ((True, 1), (False, 0)):
        with checkout.start_run(read_only=read_only) as run, pytest.raises(codec.CorruptBlobError):
            run.comparison.impact.baseline.get_column("code:f1.txt")
        with checkout.open_partition() as partition:
            assert len(partition.baseline_entries) == remaining_count


def test_entries_without_manifest_or_required_fields_are_dropped(checkout):
    checkout.run_tests()
    with checkout.open_partition() as partition:
        [entry] = partition.baseline_entries
        invalid_entries = [
            entry._replace(id="a", data=entry.data | {"blob": "gone"}),
            entry._replace(id="b", data={"blob": ""}),
        ]
        partition.store.write_batch({}, invalid_entries)
        assert checkout.run_tests() == set()
        assert partition.store.list_entries([entry.partition]) == [entry]


def test_corruption_at_any_offset_skips_no_test_and_is_recovered_from(tmp_path):
    checkout, rng = SimulatedCheckout.create(tmp_path / "project"), random.Random(0)
    checkout.run_tests(failing=["t0"])
    checkout.edit_file(3, "edited")
    file = checkout.root / ".shortlist/store.db"
    original = file.read_bytes()
    for offset in rng.sample(
        [offset for offset, byte in enumerate(original) if byte and offset >= SQLITE_HEADER_BYTES],
        40,
    ):
        garbage = rng.choice([bytes([original[offset] ^ 1]), rng.randbytes(40), bytes(300)])
        is_truncated = rng.random() >= 0.8
        tail = b"" if is_truncated else garbage + original[offset + len(garbage) :]
        file.write_bytes(original[:offset] + tail)
        assert checkout.select_tests(read_only=True) >= get_dependents(3) | {"t0"}
        for _ in range(6):
            with suppress(StoreError):
                if not checkout.run_tests():
                    break
        else:
            pytest.fail(f"corruption at offset {offset} persists after five runs")


@pytest.mark.parametrize("version", [0, 1])
def test_foreign_database_is_not_modified(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as db:
        db.executescript(f"CREATE TABLE orders (id); PRAGMA user_version = {version}")
    before = (tmp_path / "theirs.db").read_bytes()
    checkout = SimulatedCheckout.create(tmp_path / "project", str(tmp_path / "theirs.db"))
    assert checkout.run_tests() == ALL_TESTS
    assert (tmp_path / "theirs.db").read_bytes() == before
    assert checkout.with_local_store().select_tests() == set()


def test_newer_store_is_not_modified(checkout, capsys):
    checkout.run_tests()
    with checkout.open_partition() as partition:
        before = partition.store.list_entries()

    def set_version(version):
        with closing(open_store(checkout.location)) as store:
            if isinstance(store, MongoStore):
                store.connection.database[mongo.METADATA_COLLECTION].update_one(
                    {}, {"$set": {"version": version}}
                )
            else:
                with closing(sqlite3.connect(store.path)) as db:
                    db.execute(f"PRAGMA user_version = {version}")

    set_version(99)
    with checkout.start_run() as run:
        assert run.select_tests().is_selected("t0")
        assert "newer release" in run.selection.store_error + capsys.readouterr().err
    with (
        closing(open_store(checkout.location)) as store,
        pytest.raises(StoreError, match="upgrade shortlist"),
    ):
        store.write_batch({}, [], [entry.id for entry in before])
    set_version(1)
    with checkout.open_partition() as partition:
        assert partition.store.list_entries() == before


def test_a_writer_killed_at_any_step_leaves_all_of_its_records_or_none(checkout):
    checkout.run_tests()
    with start_python(CRASHING_WRITER, checkout.root, checkout.location) as writer:
        for step_count in range(200):
            checkout.edit_file(0, f"edit {step_count}")
            writer.stdin.write(f"{step_count}\n".encode())
            writer.stdin.flush()
            status = int(writer.stdout.readline())
            with checkout.start_run(read_only=True) as run:
                assert set(filter(run.select_tests().is_selected, TESTS)) in (
                    get_dependents(0),
                    {"t0"},
                )
                assert run.selection.store_error is None
            if status != 9:
                break
    assert (status, step_count > 3, checkout.select_tests()) == (0, True, {"t0"})


@pytest.mark.parametrize("silent", [False, True], ids=["refusing", "silent"])
def test_with_the_server_down_the_tests_run_and_their_records_can_be_copied_later(
    tmp_path, server, silent, capsys
):
    with reserve_port() as port:
        if silent:
            port.listen()
        unreachable_uri = (
            f"mongodb://ci:hunter2@127.0.0.1:{port.getsockname()[1]}/db?{SHORT_TIMEOUT}"
        )
        checkout = SimulatedCheckout.create(tmp_path / "project", unreachable_uri)
        with checkout.start_run() as run:
            run.select_tests()
            [line] = capsys.readouterr().err.splitlines()
            assert (
                line.startswith("shortlist: can't reach the store mongodb://127.0.0.1:")
                and "hunter2" not in line
            )
            assert finish_run(run) == ALL_TESTS
            assert capsys.readouterr().err == ""
    assert not any(
        b"hunter2" in path.read_bytes() for path in checkout.root.rglob("*") if path.is_file()
    )
    assert (checkout.root / ".shortlist/.gitignore").exists()
    checkout.location = server.create_store_uri()
    checkout.push_local_records()
    assert checkout.select_tests() == set()


def test_authentication_and_server_crash_during_run(tmp_path, capsys):
    with start_mongod(tmp_path / "mongod", "--auth") as server:
        server.run_command("createUser", "root", pwd="p@ss:hunter2", roles=["root"])
        with server.create_client(username="root", password="p@ss:hunter2") as client:
            client.team.command("createUser", "reader", pwd="hunter2", roles=["read"])
            client.team.command("createUser", "writer", pwd="p@ss:hunter2", roles=["readWrite"])
        writer, reader, wrong_password, anonymous = (
            f"mongodb://{login}{server.host}/team?{SHORT_TIMEOUT}0"
            for login in ("writer:p%40ss%3Ahunter2@", "reader:hunter2@", "writer:hunter2@", "")
        )
        checkout = SimulatedCheckout.create(tmp_path / "project", writer)
        checkout.run_tests()
        assert checkout.run_tests(store=reader, read_only=True) == set()
        with closing(open_store(reader)) as store:
            assert store.get_size() > 0
        for refused, expected_text in (
            (wrong_password, "refused the login"),
            (anonymous, "refused access"),
        ):
            with checkout.start_run(store=refused, read_only=True) as run:
                assert finish_run(run) == ALL_TESTS
            [line] = capsys.readouterr().err.splitlines()
            assert expected_text in line and "hunter2" not in line

        checkout.edit_file(0, "edited")
        checkout.run_tests(store=reader)
        assert re.search("refused access.*--read-only.*store copy", capsys.readouterr().err)
        assert checkout.with_local_store().select_tests() == ALL_TESTS - get_dependents(0)

        checkout.edit_file(4, "edited")
        with checkout.start_run() as run:
            run.select_tests()
            server.process.kill()
            run.save_records(
                [*map(make_record, get_dependents(4)), Record(Row(TEST_FILE, "listing"), {})]
            )
        assert re.search("can't reach.*store copy", capsys.readouterr().err)
    with checkout.with_local_store().start_run() as run:
        assert {test.id for test in run.build_plan().tests} & (
            ALL_TESTS - get_dependents(0)
        ) == ALL_TESTS - get_dependents(0) - get_dependents(4)


def test_unreachable_server_times_out_within_seconds():
    with (
        reserve_port() as port,
        closing(open_store(f"mongodb://127.0.0.1:{port.getsockname()[1]}")) as store,
    ):
        started = time.monotonic()
        with pytest.raises(StoreError, match="can't reach"):
            store.list_entries()
        assert time.monotonic() - started < mongo.ELECTION_TIMEOUT_SECONDS / 2


@pytest.mark.parametrize(
    "template",
    [
        "mongodb://ci:hun@ter2@{}/db",
        "mongodb://ci:hun/ter2@{}/db",
        "mongodb://ci:1234/ter2@{}/db",
        "mongodb://ci:1234?hun=ter2@{}/db",
        "mongodb://ci:hun:ter2@{}/db",
        "mongodb://ci:hun%ter2@{}/db",
        "mongodb://ci:hun#ter2@{}/db?w",
        "mongodb://ci:hunter2@{}/d b",
        "mongodb://{}/db?tlsCertificateKeyFilePassword=hunter2&w=hunter2&wrong=hunter2&"
        + SHORT_TIMEOUT,
        "mongodb://ci:hunter2@{}/db?authMechanism=hunter2&" + SHORT_TIMEOUT,
        " mongodb://ci:hunter2@{}/db?" + SHORT_TIMEOUT + "\n",
        "MongoDB://ci:hunter2@{}/db",
        "mongodb:/ci:hunter2@{}/db",
        "postgres://ci:hunter2@{}/db",
    ],
)
def test_no_part_of_a_password_is_shown_however_the_address_is_mistyped(template, recwarn):
    with reserve_port() as port:
        location = template.format(f"127.0.0.1:{port.getsockname()[1]}")
        with pytest.raises(StoreError) as caught, closing(open_store(location)) as store:
            store.list_entries()
    output = " ".join(
        [
            str(caught.value),
            uri.redact_uri(location),
            *(str(warning.message) for warning in recwarn),
        ]
    )
    assert not any(fragment in output for fragment in ("hun", "ter2", "ci:"))
