"""The dependencies of a test that is known from a report."""

import re
from collections.abc import Collection, Mapping

from shortlist.coverage_io.inputs import list_possible_inputs
from shortlist.coverage_io.language import get_report_support
from shortlist.model import keys
from shortlist.model.lines import Lines
from shortlist.model.record import Record, Row
from shortlist.workspace.tree import WorkingTree

UNMENTIONED_SCOPE = "unmentioned"
MISSED_SPAN = keys.TAG + "missed:"  # A document says that the test does not enter this span.
# These compilers copy a constant into its readers, so no line of the defining file shows the use.
_INLINING_SUFFIXES = (".java", ".kt", ".cs")
_INLINED_CONSTANT = re.compile(
    rb"^(?!.*\bprivate\b).*\b(?:(?:static\s+final|final\s+static)\s+(?:String|[a-z]+)\s"
    rb"|const\s+val\s|(?:public|internal|protected)\s+const\s)",
    re.MULTILINE,
)


def build_reported_dependencies(coverage: Mapping[str, Lines]) -> dict[str, Lines]:
    """Return the dependencies of a test with ``coverage``. Store the unmentioned scope with it."""
    dependencies = {keys.SCOPE + UNMENTIONED_SCOPE: 0}
    for path, lines in coverage.items():
        if lines:
            dependencies[keys.CODE + path] = lines
            # The effects of loading the file are unknown, so any edit to its top level counts.
            if load_key := get_report_support(path).get_load_key(path):
                dependencies[load_key] = 0
    return dependencies


def build_unmentioned_scope(tree: WorkingTree, mentioned_paths: Collection[str]) -> Record:
    """Return the scope that depends on every file of ``tree`` outside ``mentioned_paths``.

    New files count, and those under ``ignore`` do not. The record replaces the scope on which
    earlier tests depend, so ``mentioned_paths`` must include the baseline's ``code:`` subjects.
    """
    covered_paths = {path for path in mentioned_paths if not has_inlined_constant(path, tree)}
    input_keys = [
        keys.FILE + path for path in list_possible_inputs(tree) if path not in covered_paths
    ]
    row = Row(UNMENTIONED_SCOPE, "scope", label="any test, as no report shows who uses that")
    return Record(row, dict.fromkeys([*input_keys, keys.NAMES], 0))


def has_inlined_constant(path: str, tree: WorkingTree) -> bool:
    """Return True if the file at ``path`` defines a constant that is compiled into other files."""
    if not path.endswith(_INLINING_SUFFIXES):
        return False
    return _INLINED_CONSTANT.search(tree.read_file(path) or b"") is not None
