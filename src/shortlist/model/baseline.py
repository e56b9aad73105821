"""The records of a suite at one state of the project."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from shortlist.model import keys
from shortlist.model.lines import LineMap, Lines
from shortlist.model.plan import Reason
from shortlist.model.record import PASSING_OUTCOMES, Record, Row

RowIndex = int  # An index into ``Baseline.rows``.
Column = dict[RowIndex, Lines]  # The rows that depend on one key, each with its lines.

_EMPTY_COLUMN: Column = {}


@dataclass
class Baseline:
    """Records in columns by key, so that a plan reads only the columns of the keys that changed.

    Every line number refers to the content named in ``digests``. A test that has a passing outcome
    and no entry in ``stale_reasons`` is known to pass on exactly that content.
    """

    digests: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    dependency_counts: list[int] = field(default_factory=list)  # By row index.
    stale_reasons: dict[RowIndex, Reason] = field(default_factory=dict)

    # A column stays in the store under its blob id until it is read. An edited column has no id.
    column_blob_ids: dict[str, str] = field(default_factory=dict)
    fetch_columns: Callable[[Collection[str]], dict[str, Column]] = lambda blob_ids: {}
    fetch_texts: Callable[[Collection[str]], dict[str, bytes]] = lambda digests: {}
    _columns: dict[str, Column] = field(default_factory=dict)
    _keys_shared_with_copy: set[str] = field(default_factory=set)
    _texts_by_digest: dict[str, bytes | None] = field(default_factory=dict, init=False)

    @cached_property
    def test_indexes(self) -> dict[str, RowIndex]:
        return {row.name: index for index, row in enumerate(self.rows) if row.kind == "test"}

    @cached_property
    def shared_indexes(self) -> dict[tuple[str, str], RowIndex]:
        """The rows that are not tests, by kind and name."""
        return {
            (row.kind, row.name): index
            for index, row in enumerate(self.rows)
            if row.kind not in ("test", "retired")
        }

    @cached_property
    def test_indexes_by_file(self) -> dict[str, list[RowIndex]]:
        indexes = defaultdict(list)
        for index in self.test_indexes.values():
            indexes[self.rows[index].path].append(index)
        return dict(indexes)

    def list_subjects(self, prefix: str) -> list[str]:
        """Return the keys that start with ``prefix``, without it."""
        return [key[len(prefix) :] for key in self.digests if key.startswith(prefix)]

    def is_record_valid(self, row_index: RowIndex) -> bool:
        """Return True if the record at ``row_index`` passed or was skipped, and is not stale."""
        is_passing = self.rows[row_index].outcome in PASSING_OUTCOMES
        return is_passing and row_index not in self.stale_reasons

    def prefetch_columns(self, column_keys: Iterable[str]) -> None:
        """Read the columns of ``column_keys`` in one round trip."""
        blob_ids = {
            key: self.column_blob_ids[key]
            for key in column_keys
            if key in self.column_blob_ids and key not in self._columns
        }
        if blob_ids:
            fetched = self.fetch_columns(set(blob_ids.values()))
            self._columns.update((key, dict(fetched[blob_id])) for key, blob_id in blob_ids.items())

    def get_column(self, key: str) -> Column:
        """Return the rows that depend on ``key``. The caller must not modify the result."""
        if key not in self._columns:
            self.prefetch_columns([key])
        return self._columns.get(key, {})

    def get_texts(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Return the content that ran, for those of ``paths`` whose text is stored."""
        digests = {path: self.digests.get(keys.CODE + path, keys.ABSENT) for path in paths}
        texts = self._texts_by_digest
        if missing := set(digests.values()) - texts.keys():
            texts |= dict.fromkeys(missing) | self.fetch_texts(missing)
        return {
            path: text for path, digest in digests.items() if (text := texts[digest]) is not None
        }

    def get_records(self, row_indexes: Iterable[RowIndex]) -> list[Record]:
        """Return the complete records at ``row_indexes``. This reads every column."""
        dependencies: dict[RowIndex, dict[str, Lines]] = {index: {} for index in row_indexes}
        self.prefetch_columns(self.digests if dependencies else ())
        for key, column in self._columns.items():
            for index in dependencies.keys() & column.keys():
                dependencies[index][key] = column[index]
        return [Record(self.rows[index], used) for index, used in dependencies.items()]

    def find_scopes(self, row_indexes: Iterable[RowIndex]) -> set[RowIndex]:
        """Return the scopes on which the rows at ``row_indexes`` depend, transitively."""
        scope_indexes = {
            keys.SCOPE + name: index
            for (kind, name), index in self.shared_indexes.items()
            if kind == "scope"
        }
        self.prefetch_columns(scope_indexes)
        found: set[RowIndex] = set()
        dependents = set(row_indexes)
        while dependents:
            dependents = {
                index
                for key, index in scope_indexes.items()
                if index not in found and not dependents.isdisjoint(self.get_column(key))
            }
            found |= dependents
        return found

    def copy_for_editing(self) -> Baseline:
        """Return a copy that can be modified. Columns are shared until either side edits them."""
        self._keys_shared_with_copy.update(self._columns)
        copy = Baseline(
            dict(self.digests),
            list(self.rows),
            list(self.dependency_counts),
            dict(self.stale_reasons),
            dict(self.column_blob_ids),
            self.fetch_columns,
            self.fetch_texts,
            dict(self._columns),
            set(self._columns),
        )
        copy._texts_by_digest = dict(self._texts_by_digest)
        copy.test_indexes = dict(self.test_indexes)
        copy.shared_indexes = dict(self.shared_indexes)
        return copy

    def copy_compacted(self) -> Baseline:
        """Return a copy without retired rows, unused scopes, and the keys that only they used."""
        retained = [i for i, row in enumerate(self.rows) if row.kind not in ("retired", "scope")]
        retained += self.find_scopes(retained)
        records = self.get_records(retained)
        compacted = Baseline(fetch_texts=self.fetch_texts)
        compacted.add_records(
            records, {key: self.digests[key] for record in records for key in record.dependencies}
        )
        compacted.stale_reasons = {
            new_index: self.stale_reasons[old_index]
            for new_index, old_index in enumerate(retained)
            if old_index in self.stale_reasons
        }
        return compacted

    def advance_to(
        self,
        digests: Mapping[str, str],
        line_maps: Mapping[str, LineMap],
        affected: Mapping[RowIndex, Reason],
    ) -> None:
        """Move the records to the content ``digests``. Rows in ``affected`` become stale."""
        self.digests.update(digests)
        self.prefetch_columns(keys.CODE + path for path in line_maps)
        for path, line_map in line_maps.items():
            column = self._get_editable_column(keys.CODE + path)
            mapped = {lines: line_map(lines) for lines in set(column.values())}
            column.update({index: mapped[lines] for index, lines in column.items()})
        for index, reason in affected.items():
            if self.rows[index].kind in ("test", "listing", "module"):
                self.stale_reasons[index] = reason

    def add_records(self, records: Collection[Record], digests: Mapping[str, str]) -> None:
        """Add ``records``, which ran on ``digests``, replacing those of the same kind and name."""
        self.digests.update(digests)
        self.prefetch_columns({key for record in records for key in record.dependencies})
        for row, dependencies in records:
            if row.kind == "test":
                index = self.test_indexes.get(row.name)
            else:
                index = self.shared_indexes.get((row.kind, row.name))
            if index is not None:
                row, index = self._supersede_row(index, row, dependencies)
            if index is None:
                index = self._append_row(row)
            self.rows[index] = row
            self.dependency_counts[index] = len(dependencies)
            self.stale_reasons.pop(index, None)
            for key, lines in dependencies.items():
                if self._columns.get(key, _EMPTY_COLUMN).get(index) != lines:
                    self._get_editable_column(key)[index] = lines
        self.__dict__.pop("test_indexes_by_file", None)

    def retire_row(self, row_index: RowIndex) -> None:
        """Remove the name of the row at ``row_index``. Its column entries stay until compaction."""
        row = self.rows[row_index]
        if row.kind == "test":
            del self.test_indexes[row.name]
            self.__dict__.pop("test_indexes_by_file", None)
        else:
            del self.shared_indexes[row.kind, row.name]
        self.rows[row_index] = Row("", "retired")
        self.stale_reasons.pop(row_index, None)

    def _append_row(self, row: Row) -> RowIndex:
        index = len(self.rows)
        if row.kind == "test":
            self.test_indexes[row.name] = index
        else:
            self.shared_indexes[row.kind, row.name] = index
        self.rows.append(row)
        self.dependency_counts.append(0)
        return index

    def _supersede_row(
        self, index: RowIndex, row: Row, dependencies: Mapping[str, Lines]
    ) -> tuple[Row, RowIndex | None]:
        """Return the row to store, with ``index`` if ``dependencies`` include all the old ones.

        Otherwise retire the old row, and return None as the index.
        """
        old_row = self.rows[index]
        old_lines = {
            key: self._columns[key][index]
            for key in dependencies
            if index in self._columns.get(key, _EMPTY_COLUMN)
        }
        if row.kind == "test" and not row.is_nondeterministic:
            is_comparable = self.is_record_valid(index) and row.outcome == old_row.outcome
            took_another_path = is_comparable and any(
                lines & ~dependencies[key] and dependencies[key] & ~lines
                for key, lines in old_lines.items()
            )
            if took_another_path or old_row.is_nondeterministic:
                row = row._replace(is_nondeterministic=True)
        has_all_keys = len(old_lines) == self.dependency_counts[index]
        if has_all_keys and not any(lines & ~dependencies[k] for k, lines in old_lines.items()):
            return row, index
        self.retire_row(index)
        return row, None

    def _get_editable_column(self, key: str) -> Column:
        self.column_blob_ids.pop(key, None)
        if key in self._keys_shared_with_copy:
            self._keys_shared_with_copy.remove(key)
            self._columns[key] = dict(self._columns[key])
        return self._columns.setdefault(key, {})
