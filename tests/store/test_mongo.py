"""Behaviour that is specific to MongoDB."""

import random
import threading
from contextlib import closing
from pathlib import Path

import bson
from pymongo import MongoClient, monitoring

from shortlist.store import mongo, open_store
from shortlist.store.protocol import StoreEntry
from tests.store.servers import (
    find_primary,
    require_program,
    start_replica_set,
    start_server,
    wait_until,
)
from tests.store.simulated_checkout import (
    ALL_TESTS,
    FILE_COUNT,
    SimulatedCheckout,
    get_dependents,
)


class CommandRecorder(monitoring.CommandListener):
    def __init__(self):
        self.sent = []

    def started(self, event):
        self.sent.append(event.command)

    def succeeded(self, event):
        pass

    failed = succeeded


def test_a_blob_larger_than_a_document_is_split(server):
    blob = random.Random(0).randbytes(17 * 2**20)
    with closing(open_store(server.create_store_uri())) as store:
        store.write_batch({"large": blob}, [])
        assert store.read_blobs(["large"]) == {"large": blob}
        documents = store.connection.database[mongo.BLOB_COLLECTION]
        assert max(len(bson.encode(document)) for document in documents.find()) < 5 * 2**20
        documents.delete_one({"of": "large"})
        assert store.read_blobs(["large"]) == {}


def test_a_plan_takes_a_few_indexed_queries_however_much_changed(server, tmp_path, monkeypatch):
    checkout, commands = (
        SimulatedCheckout.create(tmp_path / "project", server.create_store_uri()),
        CommandRecorder(),
    )
    checkout.run_tests()
    monkeypatch.setattr(
        mongo, "MongoClient", lambda *a, **k: MongoClient(*a, **k, event_listeners=[commands])
    )
    query_counts, blob_counts = [], []
    for file_index in range(FILE_COUNT):
        checkout.edit_file(file_index, "edited")
        commands.sent.clear()
        assert checkout.select_tests() >= get_dependents(file_index)
        queries = [command for command in commands.sent if "endSessions" not in command]
        query_counts.append(len(queries))
        blob_counts.append(
            sum(
                len(q["filter"]["_id"]["$in"])
                for q in queries
                if q["find"] == mongo.BLOB_COLLECTION
            )
        )
    assert len(set(query_counts)) == 1 and query_counts[0] <= 9
    # Each edited file_index adds a column and a text.
    assert blob_counts == list(range(blob_counts[0], blob_counts[0] + 2 * FILE_COUNT, 2))
    with server.create_client() as client:
        for query in queries:
            plan = (
                client[query["$db"]][query["find"]]
                .find(query["filter"], sort=query.get("sort"))
                .explain()
            )
            assert "COLLSCAN" not in str(plan["queryPlanner"]["winningPlan"])


def test_killing_the_primary_during_writes_loses_nothing(tmp_path):
    with start_replica_set(tmp_path / "team", 3) as members:
        location = f"mongodb://{','.join(member.host for member in members)}/db?replicaSet=team"
        acknowledged = []

        def kill_primary():
            wait_until(lambda: len(acknowledged) >= 5)
            wait_until(lambda: find_primary(members)).process.kill()

        killer = threading.Thread(target=kill_primary)
        killer.start()
        with closing(open_store(location)) as store:
            writes_after_kill = 0
            while writes_after_kill < 5:
                entry_id = str(len(acknowledged))
                store.write_batch(
                    {f"{entry_id}/{part}": entry_id.encode() * 999 for part in range(5)},
                    [StoreEntry(entry_id, "partition", 0.0, {})],
                )
                acknowledged.append(entry_id)
                if not killer.is_alive():
                    writes_after_kill += 1
        assert sum(member.process.poll() is None for member in members) == 2
        with closing(open_store(location)) as store:
            assert [entry.id for entry in store.list_entries()] == sorted(acknowledged)
            expected = {
                f"{entry_id}/{part}": entry_id.encode() * 999
                for entry_id in acknowledged
                for part in range(5)
            }
            assert store.read_blobs(expected) == expected


def test_a_sharded_cluster_serves_as_a_store(tmp_path):
    mongos = str(Path(require_program("mongod")).resolve().with_name("mongos"))
    with (
        start_replica_set(tmp_path / "config", 1, "--configsvr") as [config],
        start_replica_set(tmp_path / "shard", 1, "--shardsvr") as [shard],
        start_server(
            tmp_path / "router", require_program(mongos), "--configdb", f"config/{config.host}"
        ) as router,
    ):
        router.run_command("transitionFromDedicatedConfigServer")
        router.run_command("addShard", f"shard/{shard.host}")
        router.run_command("shardCollection", f"db.{mongo.BLOB_COLLECTION}", key={"_id": "hashed"})
        checkout = SimulatedCheckout.create(tmp_path / "project", f"mongodb://{router.host}/db")
        assert checkout.run_tests() == ALL_TESTS
        checkout.edit_file(1, "edited")
        assert checkout.run_tests() == get_dependents(1)
        with router.create_client() as client:
            shard_statistics = client.db[mongo.BLOB_COLLECTION].aggregate(
                [{"$collStats": {"count": {}}}]
            )
            assert [statistics["count"] > 0 for statistics in shard_statistics] == [True, True]
