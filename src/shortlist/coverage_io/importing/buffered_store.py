"""A store that defers its writes."""

from collections.abc import Collection, Mapping, Sequence

from shortlist.store.protocol import Store, StoreEntry


class BufferedStore:
    """Buffers writes, so that the records of several labels are stored in one transaction."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._blobs: dict[str, bytes] = {}
        self._entries: list[StoreEntry] = []
        self._dropped_ids: list[str] = []

    def list_entries(self, partitions: Collection[str] | None = None) -> list[StoreEntry]:
        return self._store.list_entries(partitions)

    def read_blobs(self, ids: Collection[str]) -> dict[str, bytes]:
        return self._store.read_blobs(ids) | {
            blob_id: self._blobs[blob_id] for blob_id in ids if blob_id in self._blobs
        }

    def write_batch(
        self, blobs: Mapping[str, bytes], entries: Sequence[StoreEntry], drop: Collection[str] = ()
    ) -> None:
        self._blobs.update(blobs)
        self._entries += entries
        self._dropped_ids += drop

    def delete_unreferenced_blobs(self, keep: Collection[str], before: float) -> int:
        return 0

    def get_size(self) -> int:
        return self._store.get_size()

    def close(self) -> None:
        """Do nothing: the owner of the underlying store closes it."""

    def flush_writes(self) -> None:
        """Write everything that was buffered to the underlying store."""
        self._store.write_batch(self._blobs, self._entries, self._dropped_ids)
