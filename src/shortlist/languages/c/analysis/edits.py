"""Choose the analysis for each edited file, according to which of its texts exist and parse."""

from collections.abc import Sequence

from shortlist.impact.affected_records import AffectedRecords
from shortlist.impact.spans import analyze_edit_by_spans
from shortlist.impact.text import build_line_map
from shortlist.languages.c.analysis.diff import compare_sources
from shortlist.languages.c.analysis.functions import find_functions
from shortlist.languages.c.analysis.rules import EditPropagator
from shortlist.languages.c.analysis.source_index import SourceIndex
from shortlist.languages.c.analysis.tokens import ParseError
from shortlist.model.lines import LineMap
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import Edit, Tree


def analyze_edits(
    edits: Sequence[Edit], tree: Tree, affected: AffectedRecords
) -> dict[str, LineMap]:
    """Mark in ``affected`` all that ``edits`` can break, and return the line maps by path."""
    propagator = EditPropagator(affected, SourceIndex(affected.baseline, tree, edits))
    line_maps = {}
    for edit in edits:
        path = edit.path
        if edit.new is None:
            propagator.add_replaced_file(edit, Reason(Rule.FILE, "deleted", path))
            line_maps[path] = LineMap()
        elif edit.old is None:
            reason = Reason(Rule.FILE, "changed, and its previous text is not stored", path)
            propagator.add_replaced_file(edit, reason)
        elif analyze_edit_by_spans(path, edit.old, edit.new, find_functions, affected):
            line_maps[path] = build_line_map(edit.old, edit.new)
        else:
            try:
                diff = compare_sources(edit.old, edit.new)
            except ParseError:
                reason = Reason(Rule.UNPARSED, "changed, and doesn't parse", path)
                propagator.add_unparsed_file(path, reason)
                line_maps[path] = build_line_map(edit.old, edit.new)
            else:
                propagator.add_diff(path, diff)
                line_maps[path] = diff.line_map
    propagator.run_to_fixed_point()
    return line_maps
