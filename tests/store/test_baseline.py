"""Compare ``Baseline`` and its encoding with a dictionary of records."""

import random

import pytest

from shortlist.model import keys
from shortlist.model.baseline import Baseline
from shortlist.model.lines import LineMap, make_line_range
from shortlist.model.plan import Reason
from shortlist.model.record import Record, Row
from shortlist.store import codec, open_store

PATHS = ["a.py", "b/é.py", "c\udcff.py"]
KEYS = [*(keys.CODE + path for path in PATHS), keys.FILE + "data", keys.ENV + "HOME"]
SCOPES = ["s0", "s1", "s2"]


def make_random_record(rng: random.Random) -> Record:
    kind = rng.choice(["test", "test", "test", "scope", "listing"])
    name = rng.choice(SCOPES if kind == "scope" else ["t0", "t1", 't["$\n"]', "t\udc80"])
    used_keys = rng.sample([*KEYS, *(keys.SCOPE + scope for scope in SCOPES)], rng.randrange(5))
    dependencies = {
        key: rng.getrandbits(rng.choice([2, 300])) << 1 if key.startswith(keys.CODE) else 0
        for key in used_keys
    }
    return Record(
        Row(name, kind, rng.choice(["passed", "failed", "skipped"]), rng.random(), "test_file"),
        dependencies,
    )


def filter_reachable(records: dict) -> dict:
    retained = {name: record for name, record in records.items() if name[0] != "scope"}
    for _ in SCOPES:
        required_scopes = {
            ("scope", key.removeprefix(keys.SCOPE))
            for record in retained.values()
            for key in record.dependencies
        }
        retained |= {name: record for name, record in records.items() if name in required_scopes}
    return retained


def get_row_indexes(baseline: Baseline) -> dict:
    return {
        ("test", name): row_index for name, row_index in baseline.test_indexes.items()
    } | baseline.shared_indexes


def round_trip_baseline(store, baseline: Baseline) -> Baseline:
    batch = codec.BlobBatch()
    manifest_id = codec.write_baseline(batch, baseline)
    store.write_batch(batch, [])
    return codec.read_baseline(store, codec.read_manifests(store, [manifest_id])[manifest_id])


@pytest.mark.parametrize("seed", range(20))
def test_baseline_matches_a_dictionary_model(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(codec, "KEYS_PER_PAGE", 3)
    rng, store = random.Random(seed), open_store(str(tmp_path))
    baseline, records, stale_reasons, digests = Baseline(), {}, {}, {}
    for step in range(60):
        action = rng.choice(["add", "add", "advance", "retire", "compact", "store", "check"])
        if action == "add":
            added = [make_random_record(rng) for _ in range(rng.randrange(4))]
            used_keys = {
                key: digests.setdefault(key, "first")
                for record in added
                for key in record.dependencies
            }
            baseline.add_records(added, used_keys)
            for record in added:
                records[record.row.kind, record.row.name] = record
                stale_reasons.pop((record.row.kind, record.row.name), None)
        elif action == "advance" and (
            code_keys := [key for key in baseline.digests if key.startswith(keys.CODE)]
        ):
            key, shift, line_map = rng.choice(code_keys), rng.randrange(1, 4), LineMap()
            line_map.add_shift(make_line_range(1, 1000), shift)
            reason = Reason(
                "scope", f"step {step}", cause=Reason("statement", "changed", "a.py", step, "f")
            )
            affected = rng.sample(sorted(records), len(records) // 3)
            digests[key] = str(step)
            baseline.advance_to(
                {key: str(step)},
                {keys.split_key(key)[1]: line_map},
                {get_row_indexes(baseline)[n]: reason for n in affected},
            )
            stale_reasons |= {name: reason for name in affected if name[0] != "scope"}
            for name, (row, dependencies) in records.items():
                if key in dependencies:
                    records[name] = Record(row, dependencies | {key: dependencies[key] << shift})
        elif action == "retire" and records:
            name = rng.choice(sorted(records))
            baseline.retire_row(get_row_indexes(baseline)[name])
            del records[name]
            stale_reasons.pop(name, None)
        elif action == "compact":
            baseline, records = baseline.copy_compacted(), filter_reachable(records)
            assert len(baseline.rows) == len(records)
        elif action == "store":
            baseline = round_trip_baseline(store, baseline)
        # Not at every step, since reading loads the lazy columns.
        if action == "check" or step == 59:
            row_indexes = get_row_indexes(baseline)
            actual_records = dict(
                zip(row_indexes, baseline.get_records(row_indexes.values()), strict=True)
            )
            assert {
                name: Record(row._replace(is_nondeterministic=False), dependencies)
                for name, (row, dependencies) in actual_records.items()
            } == records
            assert {
                name: baseline.stale_reasons[row_index]
                for name, row_index in row_indexes.items()
                if row_index in baseline.stale_reasons
            } == stale_reasons
            assert all(
                baseline.dependency_counts[row_indexes[name]] == len(dependencies)
                for name, (_, dependencies) in records.items()
            )
            assert all(
                baseline.digests[key] == digests[key]
                for _, dependencies in records.values()
                for key in dependencies
            )
    store.close()
