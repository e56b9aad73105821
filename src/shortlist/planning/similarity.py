"""A test's similarity to an edit: by the lines that it runs, and by the terms that they share."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from keyword import kwlist
from math import log, sqrt
from posixpath import basename, splitext
from string import punctuation
from typing import Self

from shortlist.diff_coverage import source
from shortlist.diff_coverage.changes import diff_nonempty_lines, get_touched_lines
from shortlist.diff_coverage.coverage_index import CoverageIndex, FileRecords
from shortlist.model.lines import Lines, iter_line_numbers, make_line_range, merge_lines
from shortlist.model.tree import Edit
from shortlist.system.line_diff import DiffBlock

ADJACENT_LINE_COUNT = 4  # On either side of an edit.
STEM_LENGTH = 6  # So that "validate" matches "validator".
MAX_TERM_COUNT = 120
MAX_LINES_PER_BLOCK = 8

# It matches numbers too, since the ids of parametrized tests often contain them.
_IDENTIFIER = re.compile(r"\w\w+")
_IDENTIFIER_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PUNCTUATION_TO_SPACE = str.maketrans(dict.fromkeys(punctuation, " "))
_STOP_WORDS = {*kwlist, "self", "cls", "const", "int", "static", "void"}


class EditSite:
    """The edits to one file, in the line numbers of the recorded text."""

    def __init__(
        self,
        records: FileRecords,
        blocks: Sequence[DiffBlock],
        old_text: str = "",
        new_text: str = "",
    ) -> None:
        """``old_text`` and ``new_text`` are the content of ``blocks`` on either side."""
        self.records = records
        self.edited_lines = get_touched_lines(blocks)
        self.adjacent_lines = merge_lines(
            make_line_range(
                max(block.old.start - ADJACENT_LINE_COUNT, 1),
                block.old.stop - 1 + ADJACENT_LINE_COUNT,
            )
            for block in blocks
        )
        self.functions = [f for f in records.functions if f.lines & self.edited_lines]
        old_counts = Counter(find_identifiers(old_text))
        new_counts = Counter(find_identifiers(new_text))
        self.identifiers = list(old_counts + new_counts)[:MAX_TERM_COUNT]
        self.replaced_identifiers = [
            name for name in self.identifiers if old_counts[name] != new_counts[name]
        ]

    @classmethod
    def from_edit(cls, records: FileRecords, edit: Edit) -> Self:
        """Return the site of ``edit``. ``records`` may be from either side of it."""
        other_text = edit.old if records.text == edit.new else edit.new
        recorded_code = source.split_code_lines(edit.path, records.text or b"")
        other_code = source.split_code_lines(edit.path, other_text or b"")
        blocks = diff_nonempty_lines(recorded_code, other_code)
        old_text = _join_blocks(recorded_code, (block.old for block in blocks))
        new_text = _join_blocks(other_code, (block.new for block in blocks))
        return cls(records, blocks, old_text, new_text)

    def find_method_lines(self, class_names: Collection[str]) -> Lines:
        """Return the lines of the methods of ``class_names``."""
        return merge_lines(
            function.lines
            for function in self.records.functions
            if any(owner in class_names for owner in find_identifiers(function.name)[:-1])
        )

    def find_identifier_lines(self, identifiers: Iterable[str]) -> Lines:
        """Return the executed lines that contain any of ``identifiers``, which are the edit's."""
        return merge_lines(self._lines_by_identifier[identifier] for identifier in identifiers)

    @cached_property
    def _lines_by_identifier(self) -> dict[str, Lines]:
        texts = (self.records.text or b"").decode(errors="replace").split("\n")
        lines_by_identifier = dict.fromkeys(self.identifiers, 0)
        executed_lines = self.records.executed_lines & make_line_range(1, len(texts))
        for number in iter_line_numbers(executed_lines):
            for identifier in lines_by_identifier.keys() & _IDENTIFIER.findall(texts[number - 1]):
                lines_by_identifier[identifier] |= 1 << number
        return lines_by_identifier


def _join_blocks(code: Sequence[bytes], blocks: Iterable[range]) -> str:
    lines = (code[number - 1] for block in blocks for number in block[:MAX_LINES_PER_BLOCK])
    return b" ".join(lines).decode(errors="replace")


def score_line_rarity(
    lines_by_test: Mapping[str, Lines], region: Lines, total_test_count: int
) -> dict[str, float]:
    """Return, for each test, the rarity of the rarest line that it runs in ``region``.

    The rarity is 1 for the line that the fewest tests run, and 0 if the test runs none.
    """
    path_counts = Counter(lines & region for lines in lines_by_test.values())
    # Lines that the same tests run form one group, since there are few such groups.
    test_counts_by_group = {merge_lines(path_counts): 0}
    for path, path_count in path_counts.items():
        for group in [group for group in test_counts_by_group if group & path]:
            test_count = test_counts_by_group.pop(group)
            test_counts_by_group[group & path] = test_count + path_count
            if group & ~path:
                test_counts_by_group[group & ~path] = test_count
    ranked = sorted((count, group) for group, count in test_counts_by_group.items() if group)
    rarities = [(log((total_test_count + 1) / count), group) for count, group in ranked]
    rarity_by_path = {
        path: next((rarity / rarities[0][0] for rarity, group in rarities if group & path), 0.0)
        for path in path_counts
    }
    return {test: rarity_by_path[lines & region] for test, lines in lines_by_test.items()}


def extract_terms(names: Iterable[str]) -> list[str]:
    """Return the terms of ``names``, to be searched for in the result of ``normalize_text``.

    They are the stem of each part of each identifier, and each identifier that has several parts.
    """
    terms = []
    for identifier in find_identifiers(" ".join(names)):
        parts = _IDENTIFIER_PART.findall(identifier)
        terms += [part.lower()[:STEM_LENGTH].removesuffix("s") for part in parts]
        if len(parts) > 1:
            terms.append(normalize_text(identifier).strip())
    terms = [term for term in dict.fromkeys(terms) if len(term) > 1 and term != "test"]
    # Two letters are a substring of too many identifiers, so they must match a whole token.
    return [
        f" {term} " if len(term) == 2 and term.isalpha() else term
        for term in terms[:MAX_TERM_COUNT]
    ]


def normalize_text(text: str) -> str:
    """Return ``text`` in lower case, with spaces around it and in place of punctuation."""
    return f" {text} ".lower().translate(_PUNCTUATION_TO_SPACE)


def score_shared_terms(text_by_test: Mapping[str, str], terms: Iterable[str]) -> dict[str, float]:
    """Score each test by the ``terms`` in its text, weighted by inverse document frequency."""
    text_counts = Counter(text_by_test.values())
    scores = dict.fromkeys(text_counts, 0.0)
    for term in terms:
        matching_texts = [text for text in text_counts if term in text]
        match_count = sum(text_counts[text] for text in matching_texts)
        rarity = log((len(text_by_test) + 1) / (match_count or 1))
        for text in matching_texts:
            scores[text] += rarity
    return {test: sqrt(scores[text]) for test, text in text_by_test.items()}


def read_test_code(
    tests: Collection[str], index: CoverageIndex, max_file_count: int
) -> dict[str, str]:
    """Return the normalized text of the lines that each of ``tests`` runs in its own file.

    Only the first ``max_file_count`` files are read. The other tests get an empty text.
    """
    test_files = dict.fromkeys(index.tests[test].path for test in tests)
    paths = [path for path in test_files if path in index.paths][:max_file_count]
    index.prefetch_files(paths)
    code_by_test = dict.fromkeys(tests, "")
    for records in map(index.get_file, paths):
        texts = normalize_text((records.text or b"").decode(errors="replace")).split("\n")
        existing_lines = make_line_range(1, len(texts))
        lines_by_test = {
            test: lines
            for test, lines in records.tests.items()
            if test in code_by_test and index.tests[test].path == records.path
        }
        code_by_lines = {
            lines: " ".join(texts[n - 1] for n in iter_line_numbers(lines & existing_lines))
            for lines in set(lines_by_test.values())
        }
        code_by_test.update((test, code_by_lines[lines]) for test, lines in lines_by_test.items())
    return code_by_test


def get_file_stem(path: str) -> str:
    """Return the normalized name of the file at ``path``, without its suffix."""
    return normalize_text(splitext(basename(path))[0])


def find_identifiers(text: str) -> list[str]:
    """Return the identifiers and numbers in ``text``, except common keywords."""
    return [token for token in _IDENTIFIER.findall(text) if token not in _STOP_WORDS]
