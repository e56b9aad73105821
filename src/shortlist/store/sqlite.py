"""The default store: one SQLite file."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from shortlist.config.project import STATE_DIRECTORY
from shortlist.model.errors import StoreError
from shortlist.store.protocol import FORMAT_VERSION, StoreEntry
from shortlist.store.uri import FILE_SUFFIXES

TABLE_STATEMENTS = {
    "blob": "CREATE TABLE blob (id TEXT PRIMARY KEY, written REAL NOT NULL, content BLOB NOT NULL)",
    "entry": (
        "CREATE TABLE entry "
        "(id TEXT PRIMARY KEY, shelf TEXT NOT NULL, time REAL NOT NULL, data TEXT NOT NULL)"
    ),
}
SCHEMA_STATEMENTS = (
    *TABLE_STATEMENTS.values(),
    "CREATE INDEX entry_by_shelf ON entry (shelf)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"
LOCK_TIMEOUT_SECONDS = 60
# Formats are numbered consecutively, so a greater ``user_version`` is not that of a later release.
MAX_PLAUSIBLE_FORMAT = 99
# The statements are constant, so one that SQLite rejects with SQLITE_ERROR met a corrupt schema.
CORRUPTION_ERROR_NAMES = (
    "SQLITE_CORRUPT",
    "SQLITE_NOTADB",
    "SQLITE_ERROR",
    "SQLITE_CONSTRAINT",
    "SQLITE_TOOBIG",
)
# See https://www.sqlite.org/fileformat.html#the_database_header.
MAX_PAGE_BYTES = 65536
WRITE_VERSION_OFFSET = 18
MAX_WRITE_VERSION = 2


class CorruptDatabaseError(Exception):
    """Corruption that SQLite does not detect, since it stores no checksums."""


class SqliteStore:
    """Implements ``Store``. Creates no file until the first write."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path = path
        self._is_read_only = read_only
        self._connection: sqlite3.Connection | None = None

    def list_entries(self, partitions: Collection[str] | None = None) -> list[StoreEntry]:
        query, parameters = "SELECT id, shelf, time, data FROM entry", []
        if partitions is not None:
            query += f" WHERE shelf {IN_JSON_LIST}"
            parameters.append(json.dumps(list(partitions)))
        with self._open_for_reading() as db:
            rows = db.execute(f"{query} ORDER BY time DESC, id", parameters) if db else []
            return list(map(_parse_entry, rows))

    def read_blobs(self, blob_ids: Collection[str]) -> dict[str, bytes]:
        with self._open_for_reading() as db:
            query = f"SELECT id, content FROM blob WHERE id {IN_JSON_LIST}"
            return dict(db.execute(query, [json.dumps(list(blob_ids))])) if db else {}

    def write_batch(
        self,
        blobs: Mapping[str, bytes],
        entries: Sequence[StoreEntry],
        dropped_ids: Collection[str] = (),
    ) -> None:
        with self._open_transaction() as db:
            # An entry that is missing from its index could never be deleted.
            if dropped_ids and db.execute("PRAGMA integrity_check(entry)").fetchall() != [("ok",)]:
                raise CorruptDatabaseError("table 'entry' fails the integrity check")
            now = time.time()
            db.executemany(
                "REPLACE INTO blob VALUES (?, ?, ?)",
                ((blob_id, now, content) for blob_id, content in blobs.items()),
            )
            [(readable_count,)] = db.execute(
                f"SELECT count(*) FROM blob WHERE id {IN_JSON_LIST} AND written = ?",
                [json.dumps(list(blobs)), now],
            )
            if readable_count != len(blobs):
                raise CorruptDatabaseError(
                    f"table 'blob' returns {readable_count} of the {len(blobs)} rows just written"
                )
            db.executemany(
                "REPLACE INTO entry VALUES (?, ?, ?, ?)",
                ((e.id, e.partition, e.time, json.dumps(e.data)) for e in entries),
            )
            db.execute(
                f"DELETE FROM entry WHERE id {IN_JSON_LIST}", [json.dumps(list(dropped_ids))]
            )

    def delete_unreferenced_blobs(
        self, referenced_ids: Collection[str], written_before: float
    ) -> int:
        with self._open_transaction() as db:
            query = f"DELETE FROM blob WHERE written < ? AND id NOT {IN_JSON_LIST}"
            parameters = (written_before, json.dumps(list(referenced_ids)))
            deleted_count = db.execute(query, parameters).rowcount
        with self._translate_errors():
            db.executescript("PRAGMA incremental_vacuum")
        return deleted_count

    def get_size(self) -> int:
        with self._translate_errors():
            return self.path.stat().st_size if self.path.exists() else 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _open_for_reading(self) -> Iterator[sqlite3.Connection | None]:
        """Yield the connection, or None if the store has no tables yet."""
        with self._translate_errors():
            db = self._get_connection() if self._connection or self.path.exists() else None
            yield db if db and self._is_initialized(db) else None

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection in a write transaction, creating the file and tables if needed."""
        with self._translate_errors():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            db = self._get_connection()
            if not self._is_initialized(db):
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not self._is_initialized(db):
                    for statement in SCHEMA_STATEMENTS:
                        db.execute(statement)
                yield db

    def _get_connection(self) -> sqlite3.Connection:
        if not self._connection:
            # Not "ro": even a reader must be able to roll back a killed writer's transaction.
            mode = "rw" if self._is_read_only else "rwc"
            self._connection = sqlite3.connect(
                f"{self.path.absolute().as_uri()}?mode={mode}",
                timeout=LOCK_TIMEOUT_SECONDS,
                isolation_level=None,
                uri=True,
            )
            self._connection.text_factory = bytes.decode
            self._connection.execute(f"PRAGMA query_only = {self._is_read_only}")
        return self._connection

    def _is_initialized(self, db: sqlite3.Connection) -> bool:
        """Return True if ``db`` has the current format and False if it is empty, or else raise."""
        # One statement, since another writer may be creating the tables.
        rows = db.execute(
            "SELECT user_version, name FROM pragma_user_version "
            "LEFT JOIN sqlite_master ON type = 'table'"
        ).fetchall()
        version, tables = rows[0][0], {name for _, name in rows if name}
        missing_tables = TABLE_STATEMENTS.keys() - tables
        if version == FORMAT_VERSION and not missing_tables:
            return True
        if not (version or tables):
            return False
        if FORMAT_VERSION < version <= MAX_PLAUSIBLE_FORMAT:
            raise StoreError(
                f"{self.path} has format {version}, from a newer release, and is left untouched: "
                "upgrade shortlist, or delete the file to start a new store"
            )
        if missing_tables:
            cause = f"table {min(missing_tables)!r} is missing"
        else:
            cause = f"user_version is {version}"
        if self._is_known_store(self._read_first_page()):
            raise CorruptDatabaseError(cause)
        raise StoreError(f"{self.path} is not a shortlist store ({cause}): name another store")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise each failure in the block as ``StoreError``, after moving a corrupt file away."""
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError, CorruptDatabaseError) as error:
            if not (self._indicates_corruption(error) and self._may_rename_file()):
                raise StoreError(f"can't use the store {self.path}: {error}") from error
            self.close()
            new_path = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
            try:
                self.path.rename(new_path)
                result = f"is set aside as {new_path}"
            except OSError as rename_error:
                result = f"can't be set aside: {rename_error}"
            raise StoreError(f"the store is damaged ({error}), and {result}") from error

    def _indicates_corruption(self, error: Exception) -> bool:
        error_name: str = getattr(error, "sqlite_errorname", "")
        if error_name == "SQLITE_READONLY":
            # SQLite reports an invalid write version as it does a missing permission.
            write_version = self._read_first_page()[WRITE_VERSION_OFFSET:][:1]
            return int.from_bytes(write_version) > MAX_WRITE_VERSION
        is_invalid_content = isinstance(error, UnicodeDecodeError | CorruptDatabaseError)
        return is_invalid_content or error_name.startswith(CORRUPTION_ERROR_NAMES)

    def _may_rename_file(self) -> bool:
        """Return False if the store is read-only, or the user may have named a file by mistake."""
        if self._is_read_only or self.path.suffix not in FILE_SUFFIXES:
            return False
        first_page = self._read_first_page()
        has_schema = b"CREATE TABLE" in first_page
        return self._is_known_store(first_page) or not has_schema

    def _is_known_store(self, first_page: bytes) -> bool:
        """Return True if the file's directory, or a table in its ``first_page``, is shortlist's."""
        return self.path.parent.name == STATE_DIRECTORY or any(
            statement.encode() in first_page for statement in TABLE_STATEMENTS.values()
        )

    def _read_first_page(self) -> bytes:
        """Return the bytes that contain the header and the schema, without interpreting either."""
        # Closing the file releases this process's locks on it, so only error paths call this.
        try:
            with self.path.open("rb") as file:
                return file.read(MAX_PAGE_BYTES)
        except OSError:
            return b""


def _parse_entry(row: tuple[Any, ...]) -> StoreEntry:
    entry_id, partition, entry_time, json_text = row
    if tuple(map(type, row)) == (str, str, float, str):
        with suppress(ValueError):
            if isinstance(data := json.loads(json_text), dict):
                return StoreEntry(entry_id, partition, entry_time, data)
    raise CorruptDatabaseError("a row of table 'entry' has a wrong type or invalid JSON")
