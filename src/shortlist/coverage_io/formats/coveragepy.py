"""coverage.py's data file, by its documented schema, and its JSON report."""

import gzip
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

from shortlist.coverage_io.formats.json_stream import iter_objects
from shortlist.coverage_io.formats.report import (
    MAX_LINE_NUMBER,
    Report,
    ReportFormatError,
    add_coverage,
    decode_stream,
    make_line_bit,
)
from shortlist.coverage_io.formats.timestamps import add_timestamp
from shortlist.model.lines import Lines, merge_lines

type ContextLines = tuple[str, str, Lines]  # A context, a path, and the lines that ran.

SCHEMA_VERSION = 7
# An optional static context, the dynamic context that names the test, and an optional test phase.
_CONTEXT = re.compile(
    r"(?:[^|\[:]*\|(?!(?:setup|run|teardown)$))?(.*?)(?:\|(setup|run|teardown))?", re.DOTALL
)
_LINES_QUERY = "SELECT context_id, file_id, numbits FROM line_bits"
_ARCS_QUERY = (
    "SELECT context_id, file_id, group_concat(fromno || ',' || tono) FROM arc "
    "GROUP BY context_id, file_id"
)


def parse_reports(stream: IO[bytes]) -> list[Report]:
    """Return the one report in ``stream``, with a test for each dynamic context."""
    report = Report(kind="contexts")
    is_database = stream.read(6) == b"SQLite"
    stream.seek(0)
    entries = _read_database(stream) if is_database else _read_json(stream, report)
    for context, path, lines in entries:
        test_id, phase = _CONTEXT.fullmatch(context).groups()  # type: ignore[union-attr]
        report.sources[path].executable_lines |= lines
        add_coverage(report.coverage[test_id], {path: lines})
        if phase in ("setup", "teardown"):
            add_coverage(report.fixture_coverage[test_id], {path: lines})
    if not report.sources:
        raise ReportFormatError(
            "coverage.py measured nothing: "
            "check its source setting, and combine parallel data first"
        )
    return [report]


def _read_database(stream: IO[bytes]) -> Iterator[ContextLines]:
    is_compressed = isinstance(stream, gzip.GzipFile)
    uri = (
        "file::memory:" if is_compressed else f"{Path(stream.name).absolute().as_uri()}?immutable=1"
    )
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            if is_compressed:
                database.deserialize(stream.read())
            yield from _query_lines(database)
    except (sqlite3.Error, KeyError, TypeError) as error:
        raise ReportFormatError(
            f"it isn't coverage.py's data, or is truncated ({error}): record it again"
        ) from error


def _query_lines(database: sqlite3.Connection) -> Iterator[ContextLines]:
    (version,) = database.execute("SELECT version FROM coverage_schema").fetchone()
    if version != SCHEMA_VERSION:
        raise ReportFormatError(
            f"its schema is {version}, not {SCHEMA_VERSION}: import 'coverage json --show-contexts'"
        )
    paths = dict(database.execute("SELECT id, path FROM file"))
    contexts = dict(database.execute("SELECT id, context FROM context"))
    for context_id, file_id, bitmap in database.execute(_LINES_QUERY):
        if len(bitmap) > MAX_LINE_NUMBER // 8 + 1:
            raise ReportFormatError(
                f"{paths[file_id]} has more than {MAX_LINE_NUMBER:,} lines: omit it from the data"
            )
        lines = int.from_bytes(bitmap, "little")
        # The import of an empty module is recorded as line 0 or line 1, depending on the version.
        yield contexts[context_id], paths[file_id], (lines & ~1) or (lines << 1)
    for context_id, file_id, endpoints in database.execute(_ARCS_QUERY):
        line_numbers = set(map(int, endpoints.split(",")))
        lines = merge_lines(make_line_bit(number) for number in line_numbers if number > 0)
        yield contexts[context_id], paths[file_id], lines


def _read_json(stream: IO[bytes], report: Report) -> Iterator[ContextLines]:
    """Yield the lines in ``stream``, and add its timestamp to ``report``."""
    try:
        for _, document in iter_objects(decode_stream(stream)):
            add_timestamp(report, document.get("meta", {}).get("timestamp"))
            for path, file in document["files"].items():
                line_contexts = file.get("contexts") or dict.fromkeys(file["executed_lines"], ("",))
                lines_by_context: dict[str, Lines] = {}
                for line_number, contexts in line_contexts.items():
                    line_bit = make_line_bit(int(line_number))
                    for context in contexts:
                        lines_by_context[context] = lines_by_context.get(context, 0) | line_bit
                yield from ((context, path, lines) for context, lines in lines_by_context.items())
    except ReportFormatError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ReportFormatError(
            f"it isn't coverage.py's JSON ({error!r}): write it again"
        ) from error
