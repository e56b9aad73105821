"""Compare one baseline with a tree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shortlist.impact.affected_records import AffectedRecords
from shortlist.impact.language import InputKind, LanguageSupport, get_language, get_languages
from shortlist.model import keys
from shortlist.model.baseline import Baseline, RowIndex
from shortlist.model.errors import ShortlistError
from shortlist.model.lines import LineMap
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import Edit, Tree
from shortlist.system.diagnostics import is_debugging
lazy from shortlist.impact.text import build_line_maps

NEUTRAL_INPUT_KINDS = {
    keys.FILE: InputKind(Rule.DATA, "a file that is read has changed", is_path=True),
    keys.STAT: InputKind(Rule.DATA, "a path that is looked for has come or gone", is_path=True),
    keys.DIR: InputKind(Rule.DIRECTORY, "a directory that is listed has changed", is_path=True),
    keys.ENV: InputKind(Rule.ENVIRONMENT, "the environment variable {} has changed"),
    keys.TREE: InputKind(
        Rule.OPAQUE, "a project file has changed, and a process that can't be traced may read it"
    ),
    keys.VALUE: InputKind(Rule.SETTINGS, "{} changed"),
}


@dataclass(frozen=True)
class Impact:
    """The differences between a baseline and a tree, and the rows that they affect."""

    baseline: Baseline
    changed_digests: dict[str, str] = field(default_factory=dict)  # The tree's digests.
    edits: list[Edit] = field(default_factory=list)
    line_maps: dict[str, LineMap] = field(default_factory=dict)
    reasons: dict[RowIndex, list[Reason]] = field(default_factory=dict)
    diagnostics: list[str] = field(default_factory=list)

    def is_record_valid(self, row_index: RowIndex) -> bool:
        """Return True if the record at ``row_index`` is valid for the tree."""
        return row_index not in self.reasons and self.baseline.is_record_valid(row_index)

    def build_advanced_baseline(self) -> Baseline:
        """Return a copy of the baseline whose digests and lines refer to the tree's content."""
        baseline = self.baseline.copy_for_editing()
        first_reasons = {index: reasons[0] for index, reasons in self.reasons.items()}
        baseline.advance_to(self.changed_digests, self.line_maps, first_reasons)
        return baseline


def find_changed_digests(digests: Mapping[str, str], tree: Tree) -> dict[str, str]:
    """Return the digests in ``tree`` that differ from those in ``digests``."""
    return {
        key: current
        for key, recorded in digests.items()
        if recorded and (current := tree.get_digest(key)) and current != recorded
    }


def compute_impact(baseline: Baseline, tree: Tree, level: str | None = None) -> Impact:
    """Return the rows of ``baseline`` that ``tree`` affects, with edits matched at ``level``."""
    changed_digests = find_changed_digests(baseline.digests, tree)
    if not changed_digests:
        return Impact(baseline)
    baseline.prefetch_columns(changed_digests)
    affected = AffectedRecords(baseline, level)
    changed_inputs = _mark_input_users(changed_digests, affected)
    paths = [key.removeprefix(keys.CODE) for key in changed_digests if key.startswith(keys.CODE)]
    old_texts = baseline.get_texts(paths)
    edits = [Edit(path, old_texts.get(path), tree.read_file(path)) for path in paths]
    recorded_languages = set(map(get_language, baseline.list_subjects(keys.CODE)))
    line_maps: dict[str, LineMap] = {}
    for language in get_languages():
        if language in recorded_languages:
            language_edits = [edit for edit in edits if get_language(edit.path) is language]
            line_maps |= _analyze_edits(language, language_edits, changed_inputs, tree, affected)
    if level == "file":
        for path in paths:
            affected.mark_key_users(keys.CODE + path, Reason(Rule.FILE, "changed", path))
    return Impact(
        baseline, changed_digests, edits, line_maps, affected.reasons, affected.diagnostics
    )


def _mark_input_users(
    changed_digests: Mapping[str, str], affected: AffectedRecords
) -> dict[str, Reason]:
    """Mark the users of the changed keys other than source files, and return each key's reason."""
    reasons = {}
    for key, digest in changed_digests.items():
        kind, subject = keys.split_key(key)
        if kind == keys.CODE:
            continue
        input_kind = _find_input_kind(key)
        if kind == keys.NAMES:
            recorded_paths = affected.baseline.digests[key].split("\0")
            for path in sorted(set(digest.split("\0")).difference(recorded_paths)):
                affected.mark_key_users(key, Reason(input_kind.rule, input_kind.message, path))
            continue
        if input_kind.is_path:
            reasons[key] = Reason(input_kind.rule, input_kind.message, subject)
        else:
            reasons[key] = Reason(input_kind.rule, input_kind.message.format(subject), name=subject)
        if input_kind.affects_all_users:
            affected.mark_key_users(key, reasons[key])
    return reasons


def _find_input_kind(key: str) -> InputKind:
    tables = [*(language.input_kinds for language in get_languages()), NEUTRAL_INPUT_KINDS]
    return next(
        kind for table in tables for prefix, kind in table.items() if key.startswith(prefix)
    )


def _analyze_edits(
    language: LanguageSupport,
    edits: Sequence[Edit],
    changed_inputs: Mapping[str, Reason],
    tree: Tree,
    affected: AffectedRecords,
) -> dict[str, LineMap]:
    """Call ``language.analyze_edits``. If that fails, mark every record, so that all are renewed.

    Raising instead would leave the baseline as it is, and every later run would fail alike.
    """
    try:
        return language.analyze_edits(edits, changed_inputs, tree, affected)
    except ShortlistError:
        raise
    except Exception as error:
        if is_debugging() and not isinstance(error, RecursionError):
            raise
        cause = "is nested too deeply" if isinstance(error, RecursionError) else f"raised {error!r}"
        path = edits[0].path if len(edits) == 1 else ""
        affected.mark_all_tests(Reason(Rule.UNPARSED, f"the analysis of the change {cause}", path))
        return build_line_maps(edits)
