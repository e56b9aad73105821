"""The Python files of a baseline, as they were when they ran, and the rows that ran each line."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from shortlist.impact.affected_records import AffectedRecords
from shortlist.languages.python.analysis.identifiers import (
    INDEX_VERSION,
    IdentifierIndex,
    Use,
    build_index,
)
from shortlist.model import keys
from shortlist.model.baseline import RowIndex
from shortlist.model.lines import Lines, merge_lines
from shortlist.model.record import COLLECTION_LABEL_PREFIX
from shortlist.model.tree import Edit, Tree

type Rows = frozenset[RowIndex]

SUFFIXES = (".py", ".pyw")


def get_module_stem(path: str) -> str:
    """Return the last component of the name of the module at ``path``."""
    directory, filename = posixpath.split(path)
    return (
        posixpath.basename(directory) if filename == "__init__.py" else filename.partition(".")[0]
    )


class Codebase:
    """Only files that mention an identifier are compiled to find its uses."""

    def __init__(self, affected: AffectedRecords, tree: Tree, edits: Sequence[Edit]) -> None:
        self.baseline = affected.baseline
        self.tree = tree
        subjects = self.baseline.list_subjects(keys.CODE)
        self.paths = dict.fromkeys(path for path in subjects if path.endswith(SUFFIXES)).keys()
        self._matches_by_function = affected.level in ("function", "file")
        self._texts = {edit.path: edit.old or edit.new or b"" for edit in edits}
        self.get_index = cache(self._load_index)
        self.get_top_level_lines = cache(self._get_top_level_lines)
        self.find_rows = cache(self._find_rows)
        self.list_uses = cache(self._list_uses)
        self._group_rows_by_lines = cache(self._compute_row_groups)

    def get_text(self, path: str) -> bytes:
        """Return the content of ``path`` that ran."""
        if path not in self._texts:
            self._texts[path] = self.tree.read_file(path) or b""
        return self._texts[path]

    def search_lines(self, pattern: bytes, literal: bytes = b"") -> Iterator[tuple[str, Lines]]:
        """Yield each file with the lines where ``pattern``, which contains ``literal``, matches."""
        for path in self.paths:
            if literal in (text := self.get_text(path)):
                starts = (match.start() for match in re.finditer(pattern, text))
                if lines := merge_lines(2 << text.count(b"\n", 0, start) for start in starts):
                    yield path, lines

    def find_identifier_rows(self, identifiers: Iterable[str]) -> Rows:
        """Return the rows, other than imports, that ran a line with any of ``identifiers``."""
        uses = (pair for identifier in identifiers for pair in self.list_uses(identifier))
        rows = frozenset().union(*(self.find_rows(path, use.lines) for path, use in uses))
        return rows - self.top_level_rows

    def get_function_lines(self, path: str, lines: Lines) -> Lines:
        """Return the lines of the outermost functions of ``path`` that overlap ``lines``."""
        return merge_lines(
            each for each in self.get_index(path).outer_function_lines if each & lines
        )

    def _get_top_level_lines(self, path: str) -> Lines:
        """Return the lines that the module ``path`` ran in its own body and its classes' bodies."""
        row_index = self.baseline.shared_indexes.get(("module", path), -1)
        return self.baseline.get_column(keys.CODE + path).get(row_index, 0)

    def get_importer(self, path: str) -> str | None:
        """Return ``Row.importer`` of the module ``path``, or None if its import is unrecorded."""
        row_index = self.baseline.shared_indexes.get(("module", path))
        return None if row_index is None else self.baseline.rows[row_index].importer

    def get_key_users(self, key: str) -> Rows:
        """Return the rows that depend on ``key``."""
        return frozenset(self.baseline.get_column(key))

    def is_test_file(self, path: str) -> bool:
        """Return True if pytest collected ``path``."""
        has_listing = ("listing", path) in self.baseline.shared_indexes
        return has_listing or path in self.baseline.test_indexes_by_file

    def add_dependents(self, rows: Iterable[RowIndex]) -> Rows:
        """Return ``rows`` with all that depend on the scopes among them, transitively."""
        found = set(rows)
        pending = list(self._scope_rows & found)
        while pending:
            scope = self.baseline.rows[pending.pop()]
            dependents = self.baseline.get_column(keys.SCOPE + scope.name).keys() - found
            found |= dependents
            pending += self._scope_rows & dependents
        return frozenset(found)

    def replace_collection_scopes(self, rows: Iterable[RowIndex]) -> Rows:
        """Return ``rows`` with each file's collection record in place of its collection scope."""
        return frozenset(self._listings_by_scope.get(row_index, row_index) for row_index in rows)

    @cached_property
    def top_level_rows(self) -> Rows:
        """The rows that hold what ran at import."""
        rows = enumerate(self.baseline.rows)
        return frozenset(index for index, row in rows if row.kind in ("module", "import"))

    @cached_property
    def _scope_rows(self) -> Rows:
        return frozenset(i for i, row in enumerate(self.baseline.rows) if row.kind == "scope")

    @cached_property
    def _listings_by_scope(self) -> dict[RowIndex, RowIndex]:
        listings = {}
        for index in self._scope_rows:
            path = self.baseline.rows[index].label.removeprefix(COLLECTION_LABEL_PREFIX)
            listings[index] = self.baseline.shared_indexes.get(("listing", path), index)
        return listings

    def _load_index(self, path: str) -> IdentifierIndex:
        text = self.get_text(path)
        name = f"identifiers-{INDEX_VERSION}-{sys.implementation.cache_tag}-{keys.hash_bytes(text)}"
        return IdentifierIndex._make(self.tree.memoize(name, lambda: tuple(build_index(text))))

    def _list_uses(self, identifier: str) -> list[tuple[str, Use]]:
        """Return the uses of ``identifier`` in all files, each with its path."""
        # The source spells a private name without its class, and others in its own encoding.
        is_mangled = re.fullmatch(r"_[^_]\w*?(__\w+)", identifier)
        literal = (is_mangled[1] if is_mangled else identifier).encode()
        literal = literal if identifier.isascii() else b""
        spelling = re.escape(literal)
        boundary = b"" if is_mangled else rb"(?<!\w%b)" % spelling
        search = re.compile(spelling and rb"%b\b%b" % (spelling, boundary)).search
        paths = [path for path in self.paths if literal in self.get_text(path)]
        paths = [path for path in paths if search(self.get_text(path))]
        return [(path, use) for path in paths for use in self.get_index(path).list_uses(identifier)]

    def _find_rows(self, path: str, lines: Lines) -> Rows:
        """Return the rows that ran any of ``lines``, or their function if matched by function."""
        found: list[RowIndex] = []
        function_lines = None
        for (executed_lines, matches_by_function), rows in self._group_rows_by_lines(path).items():
            if matches_by_function and function_lines is None:
                function_lines = lines | self.get_function_lines(path, lines)
            if executed_lines & (function_lines or 0 if matches_by_function else lines):
                found += rows
        return frozenset(found)

    def _compute_row_groups(self, path: str) -> dict[tuple[Lines, bool], list[RowIndex]]:
        groups = defaultdict(list)
        for index, lines in self.baseline.get_column(keys.CODE + path).items():
            row = self.baseline.rows[index]
            if row.kind in ("test", "scope"):
                groups[lines, self._matches_by_function or row.is_nondeterministic].append(index)
            elif row.kind not in ("retired", "site", "executable"):
                groups[lines, False].append(index)
        return groups
