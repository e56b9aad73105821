"""``LanguageSupport`` for Python."""

from collections.abc import Mapping, Sequence
from typing import override

from shortlist.impact.affected_records import AffectedRecords
from shortlist.impact.language import InputKind, LanguageSupport
from shortlist.model import keys
from shortlist.model.lines import LineMap, Lines
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import DigestProvider, Edit, FunctionSpan, Tree
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.impact.source_text import is_named_as_test
lazy from shortlist.languages.python import source
lazy from shortlist.languages.python.analysis.edits import analyze_edits
lazy from shortlist.languages.python.digests import PythonDigests


class PythonSupport(LanguageSupport):
    package = "shortlist.languages.python"
    suffixes = (".py", ".pyw")
    root_markers = ("pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")
    input_kinds = {
        keys.PYTHON: InputKind(Rule.INTERPRETER, "the Python interpreter has changed"),
        keys.STARTUP: InputKind(Rule.INTERPRETER, "a .pth or .start file has changed"),
        keys.DIST: InputKind(Rule.DISTRIBUTION, "the installed distribution {} has changed"),
        keys.ENTRY_POINTS: InputKind(Rule.DISTRIBUTION, "the entry points in {} have changed"),
        keys.MODULE: InputKind(Rule.MODULE, "the module {} can now be imported"),
        keys.MODULES: InputKind(
            Rule.MODULE, "a module was added or removed", is_path=True, affects_all_users=False
        ),
        keys.PYTEST: InputKind(Rule.SETTINGS, "pytest's settings or plugins have changed"),
    }
    suite_classes = {"pytest": "runners.suite:PytestSuite"}

    constructor_names = ("__init__", "__new__", "__post_init__")
    function_keyword = "def"
    functions_can_share_lines = False
    executes_function_headers = True
    exclusion_pattern = rb"^\s*if (\w+\.)?TYPE_CHECKING:"

    @override
    def find_functions(self, text: bytes) -> list[FunctionSpan]:
        return source.find_functions(text)

    @override
    def find_statements(self, text: bytes) -> list[Lines]:
        return source.find_statements(text)

    @override
    def strip_comments(self, text: bytes, keep_strings: bool = True) -> bytes:
        return source.strip_comments(text, keep_strings)

    @override
    def find_syntax_error(self, text: bytes) -> str | None:
        return source.find_syntax_error(text)

    @override
    def is_test_file(self, path: str) -> bool:
        return is_named_as_test(path) or path.rpartition("/")[2] == "conftest.py"

    @override
    def analyze_edits(
        self,
        edits: Sequence[Edit],
        changed_inputs: Mapping[str, Reason],
        tree: Tree,
        affected: AffectedRecords,
    ) -> dict[str, LineMap]:
        return analyze_edits(edits, changed_inputs, tree, affected)

    @override
    def create_digest_provider(self, tree: WorkingTree) -> DigestProvider:
        return PythonDigests(tree)


SUPPORT = PythonSupport()
