"""The operations that every store implements. Everything else is built on them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

FORMAT_VERSION = 1


class StoreEntry(NamedTuple):
    """A small, immutable document that references blobs."""

    id: str
    partition: str
    time: float
    data: dict[str, Any]


class Store(Protocol):
    """Content-addressed blobs, and entries that reference them. Failures raise ``StoreError``."""

    def list_entries(self, partitions: Collection[str] | None = None, /) -> list[StoreEntry]:
        """Return the entries in ``partitions`` (default: all), newest first and then by id."""

    def read_blobs(self, blob_ids: Collection[str], /) -> dict[str, bytes]:
        """Return the stored bytes of those of ``blob_ids`` that exist."""

    def write_batch(
        self,
        blobs: Mapping[str, bytes],
        entries: Sequence[StoreEntry],
        dropped_ids: Collection[str] = (),
        /,
    ) -> None:
        """Add ``blobs`` and ``entries``, then delete the entries with ``dropped_ids``.

        The write is idempotent, and no entry is visible before all of the blobs are.
        """

    def delete_unreferenced_blobs(
        self, referenced_ids: Collection[str], written_before: float, /
    ) -> int:
        """Delete the blobs last written before ``written_before``, except ``referenced_ids``.

        Return the number of deleted blobs.
        """

    def get_size(self) -> int:
        """Return the size of the store in bytes."""

    def close(self) -> None:
        """Close the connection. The next operation reopens it."""
