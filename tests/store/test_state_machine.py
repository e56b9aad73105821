"""After any sequence of operations, both stores match a model made of two dictionaries."""

import time
from uuid import uuid4

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from shortlist.store import mongo, open_store
from shortlist.store.protocol import StoreEntry

SPECIAL_NAMES = [
    "a",
    "b",
    "$where",
    "a.b",
    '{"$ne": 1}',
    "'; DROP TABLE blob; --",
    "é😀",
    "%",
    "1",
    "1.0",
    "",
]
names = st.sampled_from(SPECIAL_NAMES)
name_lists = st.lists(names, max_size=6)
texts = st.one_of(names, st.text(st.characters(exclude_categories=()), max_size=3))
data = st.dictionaries(
    texts, st.one_of(st.none(), st.integers(), texts, st.lists(texts, max_size=2)), max_size=2
)
entries = st.builds(
    StoreEntry, names, names, st.sampled_from([0.0, 1.5, 1.8e9, 1.8e9 + 1e-6]), data
)


def test_both_stores_match_the_model(server, tmp_path, monkeypatch):
    monkeypatch.setattr(mongo, "MAX_PART_BYTES", 5)
    monkeypatch.setattr(mongo, "IDS_PER_QUERY", 3)
    mongo_uri = server.create_store_uri()

    class StoreMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            with server.create_client() as client:
                for collection in (mongo.BLOB_COLLECTION, mongo.ENTRY_COLLECTION):
                    client[mongo_uri.rpartition("/")[2]][collection].delete_many({})
            self.locations = [str(tmp_path / uuid4().hex), mongo_uri]
            self.stores = list(map(open_store, self.locations))
            self.blobs, self.entries, self.old_blob_ids, self.cutoff_time = {}, {}, set(), 0.0

        @rule(
            blobs=st.dictionaries(names, st.binary(max_size=17), max_size=4),
            added=st.lists(entries, max_size=3),
            dropped_ids=st.lists(names, max_size=2),
            repeat_count=st.integers(1, 2),
        )
        def write_batch(self, blobs, added, dropped_ids, repeat_count):
            for store in self.stores * repeat_count:
                store.write_batch(blobs, added, dropped_ids)
            self.blobs |= blobs
            self.old_blob_ids -= blobs.keys()
            self.entries |= {entry.id: entry for entry in added}
            self.entries = {
                id: entry for id, entry in self.entries.items() if id not in dropped_ids
            }

        @rule()
        def advance_time(self):
            time.sleep(0.001)
            self.old_blob_ids, self.cutoff_time = set(self.blobs), time.time()

        @rule(referenced_ids=name_lists)
        def delete_unreferenced_blobs(self, referenced_ids):
            deleted_ids = self.old_blob_ids - set(referenced_ids)
            assert [
                store.delete_unreferenced_blobs(referenced_ids, self.cutoff_time)
                for store in self.stores
            ] == [len(deleted_ids)] * 2
            self.blobs = {id: blob for id, blob in self.blobs.items() if id not in deleted_ids}
            self.old_blob_ids -= deleted_ids

        @rule()
        def reopen_stores(self):
            self.teardown()
            self.stores = list(map(open_store, self.locations))

        @rule(requested_names=name_lists)
        def read_subset(self, requested_names):
            for store in self.stores:
                assert store.read_blobs(requested_names) == {
                    id: blob for id, blob in self.blobs.items() if id in requested_names
                }
                assert store.list_entries(requested_names) == [
                    entry
                    for entry in self.get_sorted_entries()
                    if entry.partition in requested_names
                ]

        @invariant()
        def check_stores_match_model(self):
            for store in self.stores:
                assert store.read_blobs(SPECIAL_NAMES) == self.blobs
                assert store.list_entries() == self.get_sorted_entries()

        def get_sorted_entries(self):
            return sorted(self.entries.values(), key=lambda entry: (-entry.time, entry.id))

        def teardown(self):
            for store in self.stores:
                store.close()

    machine_settings = settings(
        max_examples=15,
        stateful_step_count=20,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(StoreMachine, settings=machine_settings)
