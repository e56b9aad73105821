"""Persist records in a SQLite file or a MongoDB database."""

from shortlist.model.errors import require_extra
from shortlist.store import uri
from shortlist.store.protocol import Store
from shortlist.store.sqlite import SqliteStore
from shortlist.system.uri import is_uri


def open_store(location: str, read_only: bool = False) -> Store:
    """Return the store at ``location``: a MongoDB URI, a SQLite file, or that file's directory."""
    if is_uri(location):
        location = uri.validate_uri(location)
        with require_extra("mongo"):
            from shortlist.store.mongo import MongoStore
        return MongoStore(location)
    return SqliteStore(uri.resolve_sqlite_path(location), read_only)
