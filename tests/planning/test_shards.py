"""Shards are disjoint, and every affected test is in one of them."""

import shutil
from random import Random

import pytest

from tests.planning.helpers import (
    list_test_ids,
    make_reader_record,
    simulate_plan,
    simulate_run,
    write_files,
)

SHARDS = ("1/3", "2/3", "3/3")


def make_records(seed=0, test_count=24):
    """Return `test_count` records whose durations depend on `seed`."""
    rng = Random(seed)
    return [
        make_reader_record(f"t{n:02}", rng.uniform(1, 9), f"{n % 2}.txt") for n in range(test_count)
    ]


ODD_TESTS = [f"t{n:02}" for n in range(1, 24, 2)]


@pytest.fixture
def root(tmp_path):
    """A recorded project in which the odd tests are affected."""
    root = tmp_path / "project"
    write_files(root, {"0.txt": "1", "1.txt": "1", "code.py": ""})
    simulate_run(root, make_records())
    write_files(root, {"1.txt": "2"})
    return root


def merge_shards(shards):
    return sorted(test for shard in shards for test in shard)


def test_shards_are_balanced_by_duration(root):
    plans = [simulate_plan(root, shard=shard) for shard in SHARDS]
    loads = [sum(test.seconds for test in shard_plan.tests) for shard_plan in plans]
    assert merge_shards(map(list_test_ids, plans)) == ODD_TESTS
    assert max(loads) - min(loads) < 0.15 * max(loads)
    assert [shard_plan.other_shard_count + len(shard_plan.tests) for shard_plan in plans] == [
        len(ODD_TESTS)
    ] * 3


@pytest.mark.parametrize(
    "options",
    [{}, {"top": 7}, {"budget": "20%"}, {"all": True}, {"order": "learned", "top": 5}],
    ids=str,
)
def test_sequential_shards_add_up_to_the_plan(root, options):
    extended_records = make_records(seed=1, test_count=28)
    expected = list_test_ids(
        simulate_plan(root, [record.row.name for record in extended_records], **options)
    )
    assert merge_shards(
        simulate_run(root, extended_records, shard=shard, **options) for shard in SHARDS
    ) == sorted(expected)


def test_a_first_run_is_split_evenly(tmp_path):
    write_files(tmp_path, {"0.txt": "1", "1.txt": "1"})
    shards = [simulate_run(tmp_path, make_records(), shard=shard) for shard in SHARDS]
    assert list(map(len, shards)) == [8, 8, 8]
    assert list_test_ids(simulate_plan(tmp_path)) == []


@pytest.mark.parametrize("read_only", [False, True])
def test_another_writer_between_two_shards_loses_no_test(root, tmp_path, read_only):
    store = str(shutil.move(root / ".shortlist", tmp_path / "team"))
    first = simulate_run(root, make_records(), shard=SHARDS[0], store=store, read_only=read_only)
    between = simulate_run(root, make_records(seed=2), top=3, store=store)
    later = [
        simulate_run(root, make_records(), shard=shard, store=store, read_only=read_only)
        for shard in SHARDS[1:]
    ]
    assert set(merge_shards([first, between, *later])) == set(ODD_TESTS)
    assert len(merge_shards([first, *later])) == len(set(merge_shards([first, *later])))


def test_a_retried_shard_keeps_its_failing_test(root):
    failing = [
        make_reader_record(r.row.name, 5, "1.txt", outcome="failed") if r.row.name == "t07" else r
        for r in make_records(seed=3)
    ]
    failing_shard = next(
        shard
        for shard, ran in [(shard, simulate_run(root, failing, shard=shard)) for shard in SHARDS]
        if "t07" in ran
    )
    assert simulate_run(root, failing, shard=failing_shard) == ["t07"]


@pytest.mark.parametrize("has_records", [True, False])
def test_shards_with_separate_stores_lose_no_test(root, tmp_path, has_records):
    if not has_records:
        shutil.rmtree(root / ".shortlist")
    copies = [shutil.copytree(root, tmp_path / f"job{job_index}") for job_index in range(3)]
    for run_index in range(4):
        records, ran = make_records(seed=run_index + 5), []
        for job_index, (copy, shard) in enumerate(zip(copies, SHARDS, strict=True)):
            write_files(copy, {"1.txt": f"turn {run_index}", "code.py": f"# {run_index}"})
            # In each run, one job's store is not saved.
            ran.append(simulate_run(copy, records, shard=shard, read_only=job_index == run_index))
        assert set(merge_shards(ran)) >= set(ODD_TESTS)
        assert len(merge_shards(ran)) == len(set(merge_shards(ran)))


def test_shards_with_different_environments_agree_on_the_assignment(root, tmp_path, monkeypatch):
    records = [
        r._replace(dependencies={**r.dependencies, "env:NODE": 0}) if r.row.name < "t08" else r
        for r in make_records()
    ]
    monkeypatch.setenv("NODE", "0")
    simulate_run(root, records, all=True)
    write_files(root, {"1.txt": "3"})
    ran = []
    for job_index, shard in enumerate(SHARDS):
        monkeypatch.setenv("NODE", str(job_index))
        ran.append(
            simulate_run(shutil.copytree(root, tmp_path / f"job{job_index}"), records, shard=shard)
        )
    assert [test for test in merge_shards(ran) if test in ODD_TESTS] == ODD_TESTS


def test_a_shard_that_cannot_read_the_store_runs_everything(root):
    write_files(root, {".shortlist/store.db": "not a database" * 100})
    shard_plan = simulate_plan(root, ODD_TESTS, shard="1/3")
    assert sorted(list_test_ids(shard_plan)) == ODD_TESTS
    assert "whole plan" in shard_plan.diagnostics[0]
