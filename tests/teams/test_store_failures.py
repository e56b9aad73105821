"""If the store fails, pytest runs the tests, exits with their status, and prints one diagnostic."""

import os
import resource
import sqlite3
from contextlib import closing

import pytest

from shortlist.store import codec, open_store
from shortlist.store.partition import StorePartition
from tests.store.servers import require_program, reserve_port
from tests.teams.team import ALL_TESTS, BREAK_FEE, ScriptResult

RUN_COMMAND = "pytest --shortlist"
AFFECTED_TESTS = ["test_fee", "test_total"]


@pytest.fixture
def broken_team(team):
    """Return a recorded project, after an edit that breaks two tests."""
    team.check_script(RUN_COMMAND)
    team.edit_file(*BREAK_FEE)
    return team


def assert_failed_with_message(outcome: ScriptResult, tests: list[str], message: str) -> None:
    assert (outcome.status, outcome.executed_tests) == (1, tests), outcome.output
    assert any(message in line for line in outcome.find_lines("shortlist:")), outcome.output
    assert "Traceback" not in outcome.output


def test_read_only_directory_full_disk_and_newer_store(broken_team):
    file = broken_team.root / ".shortlist/store.db"
    before = file.read_bytes()

    # Root ignores file permissions unless it drops this capability.
    unprivileged_prefix = (
        f"{require_program('setpriv')} --bounding-set=-dac_override --inh-caps=-dac_override"
        if os.getuid() == 0
        else ""
    )
    broken_team.check_script("chmod -R a-w .")
    try:
        assert_failed_with_message(
            broken_team.run_script(f"{unprivileged_prefix} {RUN_COMMAND}"),
            AFFECTED_TESTS,
            "nothing was recorded",
        )
    finally:
        broken_team.check_script("chmod -R u+w .")

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))

    assert_failed_with_message(
        broken_team.run_script(RUN_COMMAND, preexec_fn=fill_disk),
        AFFECTED_TESTS,
        "nothing was recorded",
    )
    assert file.read_bytes() == before

    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 99")
    newer = file.read_bytes()
    assert_failed_with_message(broken_team.run_script(RUN_COMMAND), ALL_TESTS, "upgrade shortlist")
    assert file.read_bytes() == newer


def test_corrupt_store_causes_one_full_run(broken_team):
    with closing(open_store(str(broken_team.root / ".shortlist"))) as store:
        partition = StorePartition(store, "pytest")
        [(_, manifest)] = partition.read_manifests(partition.baseline_entries)
        store.write_batch(
            {codec.read_baseline(store, manifest).column_blob_ids["code:shop.py"]: b"garbage"}, []
        )
    assert_failed_with_message(broken_team.run_script(RUN_COMMAND), ALL_TESTS, "damaged")
    assert broken_team.run_script(RUN_COMMAND).executed_tests == AFFECTED_TESTS

    (broken_team.root / ".shortlist/store.db").write_bytes(b"garbage" * 1000)
    assert_failed_with_message(broken_team.run_script(RUN_COMMAND), ALL_TESTS, "set aside")


def test_outage_is_reported_once_and_records_are_saved_locally(team, server):
    with reserve_port() as port:
        address = f"mongodb://ci:hunter2@127.0.0.1:{port.getsockname()[1]}/db?serverSelectionTimeoutMS=100"
        outage_result = team.check_script(f"shortlist run --store '{address}'")
    assert outage_result.executed_tests == ALL_TESTS
    assert (
        outage_result.output.count("can't reach the store") == 1
        and "hunter2" not in outage_result.output
    )
    assert not any(
        b"hunter2" in path.read_bytes() for path in team.root.rglob("*") if path.is_file()
    )
    store = server.create_store_uri()
    copy_result = team.check_script(
        f"shortlist store copy .shortlist {store} && shortlist select --store {store}"
    )
    assert "selected 0 of 4" in copy_result.output


def test_store_contains_no_secret_that_tests_read(team):
    test = """
        import os, local_settings

        def test_secrets():
            print(os.environ["TOKEN"], open("key.txt").read(), local_settings.KEY)
            assert os.environ["TOKEN"] == local_settings.KEY
    """
    team.write_files(
        {
            ".gitignore": "local_settings.py",
            "local_settings.py": "KEY = 'hunter1'",
            "key.txt": "hunter2",
        }
    )
    team.write_files({"test_secrets.py": test})
    assert team.run_script(f"TOKEN=hunter3 {RUN_COMMAND} -o cache_dir=hunter4").status == 1
    with closing(sqlite3.connect(team.root / ".shortlist/store.db")) as db:
        stored_bytes = b"".join(
            codec.decompress_blob(*blob) for blob in db.execute("SELECT id, content FROM blob")
        )
        stored_bytes += repr(db.execute("SELECT * FROM entry").fetchall()).encode()
    assert (
        b"def test_secrets" in stored_bytes
        and b"env:TOKEN" in stored_bytes
        and b"file:key.txt" in stored_bytes
    )
    assert b"hunter" not in stored_bytes


def test_a_plan_from_sqlite_imports_nothing_heavy(broken_team):
    result = broken_team.check_script("PYTHONPROFILEIMPORTTIME=1 shortlist select --format list")
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0]
        for line in result.find_lines("import time:")
    }
    assert "sqlite3" in imported and len(result.find_lines("test_shop.py::")) == 2
    assert not imported & {"pymongo", "bson", "pytest", "rich", "jinja2", "tree_sitter", "coverage"}
