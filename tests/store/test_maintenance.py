"""Copying, pruning and inspecting stores."""

import json
import random
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from shortlist.cli import main
from shortlist.store import maintenance
from shortlist.store.partition import find_merged_ids
from tests.store.simulated_checkout import (
    ALL_TESTS,
    FILE_COUNT,
    TESTS,
    SimulatedCheckout,
    finish_run,
    get_dependents,
)


@pytest.fixture
def run_store_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        result = CliRunner().invoke(main, ["store", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run_command


def record_commits(checkout: SimulatedCheckout, commit_count: int) -> None:
    for number in range(commit_count):
        checkout.edit_file(number % FILE_COUNT, f"commit {number}")
        checkout.run_tests(commit=f"c{number}")


def prune_records(checkout: SimulatedCheckout, **policy) -> maintenance.PruneCounts:
    with checkout.open_partition() as partition:
        return maintenance.prune_store(
            partition.store, maintenance.RetentionPolicy(**policy), max_write_seconds=0
        )


def test_copy_merges_in_either_direction(checkout, tmp_path, run_store_command):
    other = SimulatedCheckout(checkout.root, str(tmp_path / "other.db"))
    checkout.run_tests(TESTS[:12], failing=["t1"])
    other.run_tests(TESTS[12:])
    assert "copied 3 entries" in run_store_command("copy", other.location, checkout.location)
    assert "copied 3 entries, 3 there already" in run_store_command(
        "copy", checkout.location, "--store", other.location
    )
    assert "copied 0 entries" in run_store_command("copy", checkout.location, other.location)
    assert checkout.select_tests() == other.select_tests() == {"t1"}
    checkout.edit_file(5, "edited")
    assert checkout.run_tests() == get_dependents(5) | {"t1"}
    run_store_command("copy", checkout.location, other.location)
    checkout.edit_file(2, "edited")
    assert other.select_tests() - {"t1"} == get_dependents(2) - {"t1"}


def test_copy_merges_several_sources_into_a_git_ignored_directory(tmp_path, run_store_command):
    checkout = SimulatedCheckout.create(tmp_path / "project", str(tmp_path / ".shortlist"))
    for shard in range(3):
        checkout.run_tests(TESTS[shard::3], store=str(tmp_path / f"shard{shard}"))
    run_store_command("copy", "shard0", "shard1", "shard2/store.db", ".shortlist")
    assert checkout.select_tests() == set()
    assert (tmp_path / ".shortlist/.gitignore").exists()


def test_copy_omits_a_corrupt_baseline(checkout, tmp_path, run_store_command):
    checkout.run_tests()
    with checkout.open_partition() as partition:
        partition.store.write_batch(
            {partition.read_manifests(partition.baseline_entries)[0][1].columns: b"garbage"}, []
        )
    assert "1 damaged and left out" in run_store_command("copy", checkout.location, "target")
    with checkout.start_run(store=str(tmp_path / "target")) as run:
        assert (run.comparison.tests, run.selection.store_error) == ({}, None)


def test_bad_usage_creates_nothing(tmp_path, run_store_command):
    assert "no store at typo" in run_store_command("copy", "typo", "target", status=2)
    assert "name a source and a target" in run_store_command("copy", "alone", status=2)
    assert "hunter2" not in run_store_command(
        "info", "--store", "redis://me:hunter2@127.0.0.1", status=2
    )
    assert "no records yet" in run_store_command("info", "--store", "empty")
    assert "dropped 0 baselines" in run_store_command("prune", "--store", "empty")
    assert list(tmp_path.iterdir()) == []


def test_file_named_by_mistake_is_not_modified(tmp_path, run_store_command):
    (tmp_path / "notes.txt").write_text("not a store\n" * 50, encoding="utf-8")
    assert "not a database" in run_store_command("prune", "notes.txt", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_usage_error_quotes_no_password(run_store_command):
    output = run_store_command("info", "one", "mongodb://me:hunter2@127.0.0.1/db", status=2)
    assert "(mongodb://127.0.0.1/db)" in output and "hunter2" not in output


def test_info_counts_stored_records(checkout, run_store_command):
    record_commits(checkout, 3)
    checkout.run_tests(TESTS[:2], platform="arm")
    assert "suite, platform arm: 2 tests over 3 inputs, 1 baseline, 1 run" in run_store_command(
        "info", "--store", checkout.location
    )
    info = json.loads(run_store_command("info", "--store", checkout.location, "--format", "json"))
    assert info["bytes"] > 0
    assert [(s["tests"], s["baselines"], s["runs"], s["commit"]) for s in info["suites"]] == [
        (24, 3, 3, "c2"),
        (2, 1, 1, ""),
    ]


def test_prune_keeps_the_latest_commits_and_the_failures(checkout, run_store_command):
    record_commits(checkout, 6)
    checkout.run_tests(failing=["t3"], all=True, commit="c5")
    assert "would drop 4 baselines" in run_store_command(
        "prune", "--store", checkout.location, "--keep", 2, "--dry-run"
    )
    pruned = prune_records(checkout, commits=2, run_count=3)
    assert (pruned.baselines, pruned.runs) == (4, 4) and pruned.blobs > 0
    assert prune_records(checkout, commits=2, run_count=3) == (0, 0, 0)
    assert checkout.select_tests() == {"t3"}
    checkout.edit_file(5, "first")
    assert checkout.select_tests() == {"t3"}
    checkout.edit_file(1, "edited")
    assert checkout.select_tests() == get_dependents(1) | {"t3"}
    assert "dropped 2 baselines and 3 runs" in run_store_command(
        "prune", "--store", checkout.location, "--older-than", 0
    )
    assert checkout.select_tests() == ALL_TESTS


def test_prune_keeps_shards_that_are_not_merged_yet(checkout):
    with checkout.start_run() as first, checkout.start_run() as second:
        first.select_tests(), second.select_tests()
        finish_run(first, TESTS[:12]), finish_run(second, TESTS[12:])
    prune_records(checkout, commits=1)
    assert checkout.select_tests() == set()


def test_a_baseline_whose_child_is_pruned_stays_merged(checkout):
    for number in range(5):
        checkout.edit_file(0, f"edit {number}")
        checkout.run_tests(commit="same")
    assert prune_records(checkout, commits=1).baselines == 3
    with checkout.open_partition() as partition:
        assert {entry.id for entry in partition.baseline_entries} - find_merged_ids(
            partition.baseline_entries
        ) == {partition.baseline_entries[0].id}


def test_writer_whose_parent_is_pruned_retains_its_records(checkout):
    checkout.run_tests()
    checkout.edit_file(0, "edited")
    with checkout.start_run() as slow_run:
        slow_run.select_tests()
        slow_run.comparison.impact.baseline.prefetch_columns(["code:f1.txt", "code:f7.txt"])
        prune_records(checkout, since=time.time())
        assert finish_run(slow_run) == get_dependents(0)
    checkout.edit_file(4, "edited")
    with checkout.start_run() as run:
        assert set(filter(run.select_tests().is_selected, TESTS)) == ALL_TESTS - get_dependents(0)
        assert run.selection.store_error is None


def test_prune_in_progress_retains_blobs_of_an_unlisted_writer(checkout):
    checkout.run_tests()
    checkout.edit_file(0, "edited")
    with checkout.start_run() as slow_run, checkout.open_partition() as pruner:
        slow_run.select_tests()
        started = time.time()
        pruner.store.write_batch({}, [], [entry.id for entry in pruner.baseline_entries])
        finish_run(slow_run)
        pruner.store.delete_unreferenced_blobs([], started)
    checkout.edit_file(4, "edited")
    assert checkout.select_tests() == get_dependents(4)


def test_sqlite_store_prunes_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "PRUNE_GROWTH_BYTES", 0)
    prune_results, original_prune = [], maintenance.prune_store
    monkeypatch.setattr(
        maintenance,
        "prune_store",
        lambda *arguments: prune_results.append(original_prune(*arguments)),
    )
    checkout = SimulatedCheckout.create(tmp_path / "project")
    rng, sizes = random.Random(0), []
    checkout.run_tests()
    for number in range(120):
        checkout.edit_file(0, rng.randbytes(20_000).hex())
        assert checkout.run_tests(commit=f"c{number}") == get_dependents(0)
        sizes.append(Path(checkout.location, "store.db").stat().st_size)
    assert max(sizes) < 2.2 * sizes[20]
    assert len(prune_results) < 20
