"""``LanguageSupport`` for C and C++."""

from collections.abc import Mapping, Sequence
from typing import override

from shortlist.impact.affected_records import AffectedRecords
from shortlist.impact.language import InputKind, LanguageSupport
from shortlist.languages.c import naming
from shortlist.model import keys
from shortlist.model.lines import LineMap, Lines
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import DigestProvider, Edit, FunctionSpan, Tree
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.impact.source_text import is_named_as_test
lazy from shortlist.languages.c import source
lazy from shortlist.languages.c.analysis.edits import analyze_edits
lazy from shortlist.languages.c.analysis.functions import find_functions
lazy from shortlist.languages.c.digests import BuildDigests

_BUILD_SETTINGS = InputKind(Rule.SETTINGS, "{} changed")


class CSupport(LanguageSupport):
    package = "shortlist.languages.c"
    suffixes = naming.SUFFIXES
    input_kinds = {
        naming.FILE_LIST_KEY: InputKind(
            Rule.NEW_SOURCE, "a new source or build file, which the build may use"
        ),
        keys.VALUE + naming.BUILD_INPUT_PREFIX: _BUILD_SETTINGS,
        keys.VALUE + naming.CMAKE_SETTINGS_PREFIX: _BUILD_SETTINGS,
    }
    suite_classes = {
        "ctest": "runners.ctest:CTestSuite",
        "gtest": "runners.gtest:GoogleTestSuite",
        "command": "runners.command:CommandSuite",
    }

    @override
    def find_functions(self, text: bytes) -> list[FunctionSpan]:
        return find_functions(text)

    @override
    def find_statements(self, text: bytes) -> list[Lines]:
        return source.find_statements(text)

    @override
    def strip_comments(self, text: bytes, keep_strings: bool = True) -> bytes:
        return source.strip_comments(text, keep_strings)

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
        # Most plans have no edited C or C++ file, and then the parser is not imported.
        return analyze_edits(edits, tree, affected) if edits else {}

    @override
    def create_digest_provider(self, tree: WorkingTree) -> DigestProvider:
        return BuildDigests(tree)


SUPPORT = CSupport()
