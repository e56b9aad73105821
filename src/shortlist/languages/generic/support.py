"""``LanguageSupport`` for the files that no other language claims."""

import re
from collections.abc import Mapping, Sequence
from typing import override

from shortlist.impact.affected_records import AffectedRecords
from shortlist.impact.language import InputKind, LanguageSupport
from shortlist.model import keys
from shortlist.model.lines import LineMap, Lines, make_line_range
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import DigestProvider, Edit, FunctionSpan, Tree
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.impact.source_text import is_named_as_test
lazy from shortlist.impact.text import build_line_maps
lazy from shortlist.languages.generic.digests import ReportedInputDigests

# Comments, and lines that only open or close a block.
_INERT_LINE = rb"\s*(#|//|/\*|\*|--\s)|\W*+(end|else|do|try|begin|fi|done)?\W*+$"


class GenericSupport(LanguageSupport):
    package = "shortlist.languages.generic"
    input_kinds = {
        keys.NAMES: InputKind(Rule.UNMENTIONED, "a new file that no report mentions"),
        keys.DEPENDS_SETTING: InputKind(Rule.SETTINGS, "{} changed"),
    }

    @override
    def find_functions(self, text: bytes) -> list[FunctionSpan]:
        return []

    @override
    def find_statements(self, text: bytes) -> list[Lines]:
        return [
            make_line_range(line_number, line_number)
            for line_number, line in enumerate(text.splitlines(), 1)
            if not re.match(_INERT_LINE, line)
        ]

    @override
    def strip_comments(self, text: bytes, keep_strings: bool = True) -> bytes:
        return text

    @override
    def is_test_file(self, path: str) -> bool:
        return is_named_as_test(path)

    @override
    def analyze_edits(
        self,
        edits: Sequence[Edit],
        changed_inputs: Mapping[str, Reason],
        tree: Tree,
        affected: AffectedRecords,
    ) -> dict[str, LineMap]:
        for edit in edits:
            text = "deleted" if edit.new is None else "changed"
            affected.mark_key_users(keys.CODE + edit.path, Reason(Rule.FILE, text, edit.path))
        return build_line_maps(edits)

    @override
    def create_digest_provider(self, tree: WorkingTree) -> DigestProvider:
        return ReportedInputDigests(tree)


SUPPORT = GenericSupport()
