"""Write function documents to a MongoDB collection, for a team's own queries."""

import json
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from itertools import batched

from pymongo import ReplaceOne
from pymongo.collection import Collection

from shortlist.model import keys
from shortlist.model.errors import ShortlistError
from shortlist.store.mongo import (
    BLOB_COLLECTION,
    ENTRY_COLLECTION,
    METADATA_COLLECTION,
    Document,
    MongoConnection,
)

ID_PREFIX = "shortlist:"  # Documents with other ids are never modified.
BATCH_SIZE = 5000


def publish_documents(
    location: str, collection_name: str, documents: Iterable[Document], is_complete: bool = True
) -> int:
    """Write ``documents`` to ``collection_name`` at ``location``, and return their number.

    They replace earlier exports of the same labels or, unless ``is_complete``, of the same tests.
    Old documents are deleted last, so that a query never finds a function without any.
    """
    if collection_name in (BLOB_COLLECTION, ENTRY_COLLECTION, METADATA_COLLECTION):
        raise ShortlistError(
            f"the collection {collection_name} is part of the store: name another with --collection"
        )
    with closing(MongoConnection(location)) as server:
        collection = server.run_with_retries(lambda: server.database[collection_name])
        written_ids: set[str] = set()
        for batch in batched(documents, BATCH_SIZE, strict=False):
            documents_by_id = {_build_id(document): document for document in batch}
            upserts = [
                ReplaceOne({"_id": document_id}, document, upsert=True)
                for document_id, document in documents_by_id.items()
            ]
            try:
                server.run_with_retries(partial(collection.bulk_write, upserts))
            except UnicodeEncodeError as error:
                raise ShortlistError(
                    f"MongoDB accepts only UTF-8, and the name {error.object!a} is not: rename it"
                ) from error
            written_ids.update(documents_by_id)
        if written_ids:
            index = [("file_name", 1), ("function_name", 1)]
            server.run_with_retries(partial(collection.create_index, index))
            _delete_replaced_documents(server, collection, written_ids, is_complete)
    return len(written_ids)


def _delete_replaced_documents(
    server: MongoConnection,
    collection: Collection[Document],
    written_ids: set[str],
    is_complete: bool,
) -> None:
    def find_ids(prefix: str) -> list[str]:
        matches = collection.find({"_id": {"$regex": f"^{prefix}:"}}, {"_id": 1})
        return [match["_id"] for match in matches]

    test_prefixes = {document_id.rpartition(":")[0] for document_id in written_ids}
    for label_prefix in {prefix.rpartition(":")[0] for prefix in test_prefixes}:
        replaced_ids = (
            document_id
            for document_id in server.run_with_retries(partial(find_ids, label_prefix))
            if document_id not in written_ids
            and (is_complete or document_id.rpartition(":")[0] in test_prefixes)
        )
        for batch in batched(replaced_ids, BATCH_SIZE, strict=False):
            server.run_with_retries(partial(collection.delete_many, {"_id": {"$in": list(batch)}}))


def _build_id(document: Document) -> str:
    """Return ``ID_PREFIX`` and the hashes of the labels, the test and all of ``document``."""
    parts = ([document["platform"], document["product"]], document["test_script"], document)
    return ID_PREFIX + ":".join(keys.hash_bytes(json.dumps(part).encode()) for part in parts)
