"""Convert between rows and the fields of format 1, whose ``note`` depends on the row's kind."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, count, repeat
from operator import itemgetter
from typing import Any

from shortlist.model.record import Row

# The stored names of the fields that all kinds have, in the order of ``Row``.
COMMON_FIELD_NAMES = ("name", "kind", "outcome", "seconds", "group", "varies", "always")
_KIND_SPECIFIC_DEFAULTS = Row("")[len(COMMON_FIELD_NAMES) :]
_TEXT_FIELD_BY_KIND = {
    "test": "incomplete_reason",
    "scope": "label",
    "listing": "test_filter",
    "module": "importer",
    "site": "function_name",
    "span": "function_name",
    "executable": "reported_path",
}


def encode_rows(rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Return the values of each stored field, by row index."""
    fields = {
        name: list(map(itemgetter(index), rows)) for index, name in enumerate(COMMON_FIELD_NAMES)
    }
    fields["note"] = [
        row.incomplete_reason if row.kind == "test" else _encode_note(row) for row in rows
    ]
    return fields


def decode_rows(fields: Mapping[str, Iterable[Any]]) -> list[Row]:
    """Return the rows that ``encode_rows`` turned into ``fields``."""
    notes = list(fields["note"])
    cells = zip(
        *(fields[name] for name in COMMON_FIELD_NAMES),
        *(repeat(default, len(notes)) for default in _KIND_SPECIFIC_DEFAULTS),
        strict=True,
    )
    rows = list(map(tuple.__new__, repeat(Row), cells))
    for index in compress(count(), notes):
        rows[index] = rows[index]._replace(**_decode_note(rows[index].kind, notes[index]))
    return rows


def _encode_note(row: Row) -> str:
    if row.kind == "import":
        return "\n".join(row.called_paths)
    if row.test_files is not None:
        return json.dumps([row.test_filter, row.test_files])
    return getattr(row, _TEXT_FIELD_BY_KIND[row.kind]) if row.kind in _TEXT_FIELD_BY_KIND else ""


def _decode_note(kind: str, note: str) -> dict[str, Any]:
    if kind == "import":
        return {"called_paths": tuple(note.split("\n"))}
    if kind == "listing" and note.startswith("["):
        # A search has [filter, files]. A file has its filter, which is a list of three items.
        items = json.loads(note)
        if len(items) == 2:
            return {"test_filter": items[0], "test_files": tuple(items[1])}
    return {_TEXT_FIELD_BY_KIND[kind]: note} if kind in _TEXT_FIELD_BY_KIND else {}
