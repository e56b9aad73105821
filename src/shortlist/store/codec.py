"""Convert between baselines and blobs. docs/store.md describes the format."""

import gc
import json
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate, batched, chain, compress, count, repeat
from operator import ne, sub
from typing import Any, NamedTuple

from shortlist.model import keys
from shortlist.model.baseline import Baseline, Column, RowIndex
from shortlist.model.errors import StoreError
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.store.protocol import Store
from shortlist.store.row_codec import decode_rows, encode_rows
from shortlist.system.formatting import format_count

KEYS_PER_PAGE = 128
# The stored names of the fields that are not part of ``Row``.
DEPENDENCY_COUNT_FIELD = "size"
STALE_REASONS_FIELD = "due"


class CorruptBlobError(StoreError):
    """A baseline references blobs that are missing or corrupt."""

    def __init__(self, blob_ids: set[str]) -> None:
        super().__init__(
            f"the store has {format_count(len(blob_ids), 'damaged or missing blob')} "
            f"(first id: {min(blob_ids)})"
        )
        self.ids = blob_ids


class Manifest(NamedTuple):
    """The index of a baseline, which suffices to compute its distance from a tree.

    The fields after ``digests`` have their stored names.
    """

    digests: dict[str, str]
    pages: list[str]  # Blob ids of the digests. Baselines share most pages, which are read once.
    columns: str  # The id of a list of blob ids, in the order of ``digests``.
    fields: dict[str, str]  # Blob ids of the rows' fields.

    @property
    def text_ids(self) -> set[str]:
        """The blob ids of the source texts. A file whose text is missing is matched by digest."""
        return {digest for key, digest in self.digests.items() if key.startswith(keys.CODE)}


class BlobBatch(dict[str, bytes]):
    """Compressed blobs that are yet to be written, by id."""

    def add_bytes(self, content: bytes) -> str:
        """Add ``content``, and return its blob id."""
        blob_id = keys.hash_bytes(content)
        if blob_id not in self:
            self[blob_id] = zlib.compress(content, 1)
        return blob_id

    def add_json(self, value: object) -> str:
        """Add ``value`` as JSON, and return its blob id."""
        text = json.dumps(value, separators=(",", ":"), check_circular=False)
        return self.add_bytes(text.encode())


def read_blobs(store: Store, blob_ids: Collection[str]) -> dict[str, bytes]:
    """Return the decompressed content of those of ``blob_ids`` that exist and are intact."""
    stored = store.read_blobs(blob_ids)  # With a corrupt index, this may contain other blobs.
    contents = {}
    for blob_id in stored.keys() & blob_ids:
        if (content := decompress_blob(blob_id, stored[blob_id])) is not None:
            contents[blob_id] = content
    return contents


def decompress_blob(blob_id: str, compressed: bytes) -> bytes | None:
    """Return the content of ``compressed``, or None if it does not hash to ``blob_id``."""
    try:
        content = zlib.decompress(compressed)
    except zlib.error, TypeError:
        return None
    return content if keys.hash_bytes(content) == blob_id else None


def read_json(store: Store, blob_ids: Collection[str]) -> dict[str, Any]:
    """Return the parsed content of all ``blob_ids``, or raise ``CorruptBlobError``."""
    values = read_intact_json(store, blob_ids)
    if missing_ids := set(blob_ids) - values.keys():
        raise CorruptBlobError(missing_ids)
    return values


def read_intact_json(store: Store, blob_ids: Collection[str]) -> dict[str, Any]:
    """Return the parsed content of those of ``blob_ids`` that exist and are intact."""
    contents = read_blobs(store, blob_ids)
    return {blob_id: json.loads(content) for blob_id, content in contents.items()}


def read_manifests(store: Store, blob_ids: Collection[str]) -> dict[str, Manifest]:
    """Return those of the manifests ``blob_ids`` that are intact, as are all their pages."""
    documents = read_intact_json(store, blob_ids)
    page_ids = {page_id for document in documents.values() for page_id in document.get("pages", ())}
    pages = read_intact_json(store, page_ids)
    manifests = {}
    for blob_id, document in documents.items():
        if "pages" in document and all(page_id in pages for page_id in document["pages"]):
            digests: dict[str, str] = {}
            for page_id in document["pages"]:
                digests.update(pages[page_id])
            manifests[blob_id] = Manifest(digests, **document)
    return manifests


def list_required_blobs(store: Store, manifest: Manifest) -> set[str]:
    """Return the ids of the blobs without which the baseline of ``manifest`` cannot be read."""
    column_ids = read_intact_json(store, [manifest.columns]).get(manifest.columns, ())
    return {*manifest.pages, manifest.columns, *manifest.fields.values(), *column_ids}


def read_baseline(
    store: Store, manifest: Manifest, corrupt_ids: set[str] | None = None
) -> Baseline:
    """Return the baseline of ``manifest``, whose columns and texts are read on demand.

    A later read can therefore fail too. Each failure adds its blob ids to ``corrupt_ids``.
    """

    def fetch_json(blob_ids: Collection[str]) -> dict[str, Any]:
        try:
            return read_json(store, blob_ids)
        except CorruptBlobError as error:
            if corrupt_ids is not None:
                corrupt_ids.update(error.ids)
            raise

    def fetch_columns(blob_ids: Collection[str]) -> dict[str, Column]:
        return {blob_id: _decode_column(*data) for blob_id, data in fetch_json(blob_ids).items()}

    values = fetch_json({manifest.columns, *manifest.fields.values()})
    fields = {name: values[blob_id] for name, blob_id in manifest.fields.items()}
    stale_reasons: dict[RowIndex, Reason] = {}
    for links, row_indexes in fields.pop(STALE_REASONS_FIELD):
        stale_reasons.update(dict.fromkeys(row_indexes, _decode_reason(links)))
    with _pause_garbage_collection():
        rows = decode_rows({name: _decode_run_lengths(field) for name, field in fields.items()})
    return Baseline(
        digests=dict(manifest.digests),
        rows=rows,
        dependency_counts=list(_decode_run_lengths(fields[DEPENDENCY_COUNT_FIELD])),
        stale_reasons=stale_reasons,
        column_blob_ids=dict(zip(manifest.digests, values[manifest.columns], strict=True)),
        fetch_columns=fetch_columns,
        fetch_texts=lambda digests: read_blobs(store, digests),
    )


def write_baseline(batch: BlobBatch, baseline: Baseline) -> str:
    """Add ``baseline`` to ``batch``, except its stored columns. Return the manifest's blob id."""
    indexes_by_reason: dict[Reason, list[RowIndex]] = {}
    for row_index, reason in baseline.stale_reasons.items():
        indexes_by_reason.setdefault(reason, []).append(row_index)
    fields: dict[str, object] = {
        name: _encode_run_lengths(values) for name, values in encode_rows(baseline.rows).items()
    }
    fields[DEPENDENCY_COUNT_FIELD] = _encode_run_lengths(baseline.dependency_counts)
    fields[STALE_REASONS_FIELD] = [
        (_encode_reason(reason), row_indexes) for reason, row_indexes in indexes_by_reason.items()
    ]
    column_ids = [
        baseline.column_blob_ids.get(key)
        or batch.add_json(_encode_column(baseline.get_column(key)))
        for key in baseline.digests
    ]
    pages = batched(baseline.digests.items(), KEYS_PER_PAGE, strict=False)
    return batch.add_json(
        {
            "pages": [batch.add_json(dict(page)) for page in pages],
            "columns": batch.add_json(column_ids),
            "fields": {name: batch.add_json(value) for name, value in fields.items()},
        }
    )


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, which creating 100,000 acyclic rows would trigger repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _encode_run_lengths(values: list[Any]) -> dict[str, list[Any]]:
    """Return ``values`` as a stored field, run-length encoded if that halves their number."""
    change_indexes = list(compress(count(1), map(ne, values, values[1:], strict=False)))
    if len(change_indexes) >= len(values) // 2:
        return {"values": values}
    starts, ends = [0, *change_indexes], [*change_indexes, len(values)]
    return {
        "values": [values[start] for start in starts],
        "counts": list(map(sub, ends, starts, strict=True)),
    }


def _decode_run_lengths(field: dict[str, list[Any]]) -> Iterable[Any]:
    if "counts" not in field:
        return field["values"]
    return chain.from_iterable(map(repeat, field["values"], field["counts"], strict=False))


def _encode_column(column: Column) -> tuple[list[str], list[int], list[int]]:
    """Return the distinct line sets, the gaps between row indexes, and each row's set index."""
    row_indexes = sorted(column)
    line_sets = list(map(column.__getitem__, row_indexes))
    set_indexes = {lines: index for index, lines in enumerate(dict.fromkeys(line_sets))}
    return (
        list(map("{:x}".format, set_indexes)),
        list(map(sub, row_indexes, [0, *row_indexes], strict=False)),
        list(map(set_indexes.__getitem__, line_sets)),
    )


def _decode_column(hex_sets: list[str], gaps: list[int], set_indexes: list[int]) -> Column:
    line_sets = [int(digits, 16) for digits in hex_sets]
    return dict(zip(accumulate(gaps), map(line_sets.__getitem__, set_indexes), strict=True))


def _encode_reason(reason: Reason) -> list[tuple[Any, ...]]:
    """Return the links of ``reason`` without their ``cause``, which their order implies."""
    return [link[:-1] for link in reason.chain]


def _decode_reason(links: Iterable[list[Any]]) -> Reason:
    reason = None
    for rule, *details in links:
        # Another release may have rules that this one lacks.
        reason = Reason._make([Rule(rule) if rule in Rule else Rule.STORE, *details, reason])
    assert reason
    return reason
