"""A team's store: a MongoDB server, replica set or sharded cluster. See docs/store.md."""

import json
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import batched
from typing import Any

from pymongo import MongoClient, ReplaceOne, WriteConcern, errors
from pymongo.collection import Collection as MongoCollection
from pymongo.database import Database
from pymongo.read_preferences import ReadPreference

from shortlist.model import keys
from shortlist.model.errors import StoreError
from shortlist.store import uri
from shortlist.store.protocol import FORMAT_VERSION, StoreEntry

type Document = dict[str, Any]

BLOB_COLLECTION = "shortlist_blobs"
ENTRY_COLLECTION = "shortlist_entries"
METADATA_COLLECTION = "shortlist_meta"
DEFAULT_DATABASE = "shortlist"
MAX_PART_BYTES = 4 * 2**20  # A document is limited to 16 MiB.
IDS_PER_QUERY = 100_000
# The same option in the URI overrides each of these.
DEFAULT_TIMEOUTS = {
    "serverSelectionTimeoutMS": 3000,
    "connectTimeoutMS": 3000,
    "socketTimeoutMS": 30_000,
}
ELECTION_TIMEOUT_SECONDS = 45
RETRY_INTERVAL_SECONDS = 0.2
UNAUTHORIZED_CODE = 13
AUTHENTICATION_FAILED_CODE = 18


class MongoConnection:
    """Retries during the election of a primary. Its errors are one line, without passwords."""

    def __init__(self, location: str) -> None:
        self._uri = uri.validate_uri(location)
        self.name = uri.redact_uri(location)
        self._has_responded = False

    def run_with_retries[T](self, operation: Callable[[], T]) -> T:
        """Return the result of ``operation``, which must be idempotent, or raise ``StoreError``."""
        deadline = time.monotonic() + ELECTION_TIMEOUT_SECONDS
        while True:
            try:
                result = operation()
            except errors.PyMongoError as error:
                if not (self._is_retryable(error) and time.monotonic() < deadline):
                    raise StoreError(self._format_error(error)) from None
                time.sleep(RETRY_INTERVAL_SECONDS)
            else:
                self._has_responded = True
                return result

    def close(self) -> None:
        if "database" in vars(self):
            vars(self).pop("database").client.close()

    @cached_property
    def database(self) -> Database[Document]:
        timeouts: dict[str, Any] = {
            option: milliseconds
            for option, milliseconds in DEFAULT_TIMEOUTS.items()
            if f"{option}=".lower() not in self._uri.lower()
        }
        # The driver's warnings quote the URI's options, which may be secret.
        with warnings.catch_warnings(action="ignore"):
            try:
                client: MongoClient[Document] = MongoClient(self._uri, **timeouts)
                return client.get_default_database(
                    DEFAULT_DATABASE,
                    read_preference=ReadPreference.PRIMARY,
                    write_concern=WriteConcern("majority"),
                )
            except errors.InvalidURI, errors.InvalidName, ValueError, TypeError:
                raise StoreError(
                    f"the address of the store {self.name} is malformed: check its port, database "
                    "and options, and percent-encode any @ : / ? % in the password"
                ) from None
            except OSError as error:
                raise StoreError(f"can't use the store {self.name}: {error}") from None

    def _is_retryable(self, error: errors.PyMongoError) -> bool:
        """Return True if ``error`` is transient, and a member of the cluster is still reachable."""
        if isinstance(error, errors.BulkWriteError):
            is_transient = not error.details["writeErrors"]
        else:
            is_transient = isinstance(
                error, errors.ConnectionFailure | errors.CursorNotFound | errors.WriteConcernError
            )
        is_transient = is_transient or error.has_error_label("RetryableWriteError")
        if not (self._has_responded and is_transient):
            return False
        members = self.database.client.topology_description.server_descriptions().values()
        return any(
            member.server_type_name in ("RSPrimary", "RSSecondary", "Mongos") for member in members
        )

    def _format_error(self, error: errors.PyMongoError) -> str:
        if isinstance(error, errors.ConnectionFailure):
            cause = str(error).split(" (configured timeouts")[0].split(", Timeout:")[0]
            return f"can't reach the store {self.name} ({cause})"
        if not isinstance(error, errors.OperationFailure):
            return f"can't use the store {self.name} ({error})"
        if error.code == AUTHENTICATION_FAILED_CODE:
            return (
                f"the store {self.name} refused the login "
                "(check the user, the password and authSource)"
            )
        if error.code == UNAUTHORIZED_CODE:
            return (
                f"the store {self.name} refused access "
                "(log in as a user with the required role, or pass --read-only)"
            )
        details = error.details or {}
        failures = details.get("writeErrors") or details.get("writeConcernErrors") or [details]
        cause = failures[0].get("errmsg", type(error).__name__)[:200]
        return f"can't use the store {self.name} ({cause})"


class MongoStore:
    """Implements ``Store`` without transactions.

    Every write is an upsert by id, and a majority has the blobs before any entry is sent.
    """

    def __init__(self, location: str) -> None:
        self.connection = MongoConnection(location)
        self._format_version = 0  # 0 until a read finds the store initialized.

    def list_entries(self, partitions: Collection[str] | None = None) -> list[StoreEntry]:
        query = {} if partitions is None else {"shelf": {"$in": list(partitions)}}

        def fetch_documents() -> list[Document]:
            # Oldest first, so that a scan that misses a just-replaced entry finds its successor.
            collection = self._get_collection(ENTRY_COLLECTION)
            return list(collection.find(query, sort=[("time", 1)], batch_size=IDS_PER_QUERY))

        documents = self._run_read(fetch_documents)
        try:
            return sorted(map(_decode_entry, documents), key=lambda entry: (-entry.time, entry.id))
        except KeyError, TypeError, ValueError:
            raise StoreError(
                f"the store {self.connection.name} is damaged: "
                f"drop its collection {ENTRY_COLLECTION}"
            ) from None

    def read_blobs(self, blob_ids: Collection[str]) -> dict[str, bytes]:
        first_parts = self._read_parts(blob_ids)
        extra_parts = self._read_parts(
            [part_id for part in first_parts.values() for part_id in part.get("rest", ())]
        )
        blobs = {}
        for blob_id, first_part in first_parts.items():
            extra_ids = first_part.get("rest", ())
            if all(part_id in extra_parts for part_id in extra_ids):
                parts = [first_part, *(extra_parts[part_id] for part_id in extra_ids)]
                blobs[blob_id] = b"".join(part["content"] for part in parts)
        return blobs

    def write_batch(
        self,
        blobs: Mapping[str, bytes],
        entries: Sequence[StoreEntry],
        dropped_ids: Collection[str] = (),
    ) -> None:
        self._ensure_initialized()
        now = time.time()
        split_blobs = [_split_blob(blob_id, content, now) for blob_id, content in blobs.items()]
        self._upsert_documents(
            BLOB_COLLECTION, [part for parts in split_blobs for part in parts[1:]]
        )
        self._upsert_documents(BLOB_COLLECTION, [parts[0] for parts in split_blobs])
        self._upsert_documents(ENTRY_COLLECTION, map(_encode_entry, entries))
        self._delete_documents(ENTRY_COLLECTION, dropped_ids, {})

    def delete_unreferenced_blobs(
        self, referenced_ids: Collection[str], written_before: float
    ) -> int:
        self._ensure_initialized()
        retained_ids, age_filter = set(referenced_ids), {"written": {"$lt": written_before}}
        old_parts = self.connection.run_with_retries(
            lambda: list(
                self._get_collection(BLOB_COLLECTION).find(
                    age_filter, {"of": 1}, batch_size=IDS_PER_QUERY
                )
            )
        )
        parts = [part for part in old_parts if part.get("of", part["_id"]) not in retained_ids]
        first_part_ids = [part["_id"] for part in parts if "of" not in part]
        deleted_count = self._delete_documents(BLOB_COLLECTION, first_part_ids, age_filter)
        self._delete_documents(
            BLOB_COLLECTION, [part["_id"] for part in parts if "of" in part], age_filter
        )
        return deleted_count

    def get_size(self) -> int:
        def sum_collection_sizes() -> int:
            database, byte_count = self.connection.database, 0
            for name in database.list_collection_names(
                filter={"name": {"$in": [BLOB_COLLECTION, ENTRY_COLLECTION]}}
            ):
                for shard in database[name].aggregate([{"$collStats": {"storageStats": {}}}]):
                    statistics = shard["storageStats"]
                    byte_count += int(statistics["size"] + statistics["totalIndexSize"])
            return byte_count

        return self._run_read(sum_collection_sizes)

    def close(self) -> None:
        self.connection.close()

    def _get_collection(self, name: str) -> MongoCollection[Document]:
        return self.connection.database[name]

    def _read_parts(self, part_ids: Collection[str]) -> dict[str, Document]:
        def fetch_parts() -> dict[str, Document]:
            collection = self._get_collection(BLOB_COLLECTION)
            return {
                part["_id"]: part
                for batch in batched(part_ids, IDS_PER_QUERY, strict=False)
                for part in collection.find({"_id": {"$in": batch}}, batch_size=IDS_PER_QUERY + 1)
                if isinstance(part.get("content"), bytes)
            }

        return self._run_read(fetch_parts) if part_ids else {}

    def _upsert_documents(self, name: str, documents: Iterable[Document]) -> None:
        upserts = [
            ReplaceOne({"_id": document["_id"]}, document, upsert=True) for document in documents
        ]
        if upserts:
            self.connection.run_with_retries(lambda: self._get_collection(name).bulk_write(upserts))

    def _delete_documents(self, name: str, ids: Collection[str], condition: Document) -> int:
        """Delete the ``ids`` in collection ``name`` that match ``condition``. Return the count."""

        def delete_batches() -> int:
            collection = self._get_collection(name)
            return sum(
                collection.delete_many({"_id": {"$in": batch}, **condition}).deleted_count
                for batch in batched(ids, IDS_PER_QUERY, strict=False)
            )

        return self.connection.run_with_retries(delete_batches) if ids else 0

    def _run_read[T](self, operation: Callable[[], T]) -> T:
        self._check_format_version()
        return self.connection.run_with_retries(operation)

    def _check_format_version(self) -> None:
        if self._format_version:
            return
        document = self.connection.run_with_retries(
            lambda: self._get_collection(METADATA_COLLECTION).find_one({"_id": "format"})
        )
        version = document.get("version") if document else 0
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise StoreError(
                f"{self.connection.name} has format {version!r}, from a newer release, "
                "and is left untouched: upgrade shortlist"
            )
        self._format_version = version

    def _ensure_initialized(self) -> None:
        self._check_format_version()
        if not self._format_version:
            self.connection.run_with_retries(
                lambda: self._get_collection(ENTRY_COLLECTION).create_index(
                    [("shelf", 1), ("time", 1)]
                )
            )
            self._upsert_documents(
                METADATA_COLLECTION, [{"_id": "format", "version": FORMAT_VERSION}]
            )
            self._format_version = FORMAT_VERSION


def _encode_entry(entry: StoreEntry) -> Document:
    data = json.dumps(entry.data)
    return {"_id": entry.id, "shelf": entry.partition, "time": entry.time, "data": data}


def _decode_entry(document: Document) -> StoreEntry:
    data = json.loads(document["data"])
    return StoreEntry(document["_id"], document["shelf"], document["time"], data)


def _split_blob(blob_id: str, content: bytes, write_time: float) -> list[Document]:
    """Return the documents that store ``content``. The first lists the ids of the others."""
    parts: list[Document] = [
        {"_id": blob_id, "written": write_time, "content": content[:MAX_PART_BYTES]}
    ]
    for start in range(MAX_PART_BYTES, len(content), MAX_PART_BYTES):
        chunk = content[start : start + MAX_PART_BYTES]
        # Builds of zlib compress a blob differently. Hashing each part keeps their outputs apart.
        part_id = f"{blob_id}.{keys.hash_bytes(chunk)}"
        parts.append({"_id": part_id, "of": blob_id, "written": write_time, "content": chunk})
        parts[0].setdefault("rest", []).append(part_id)
    return parts
