"""The rules that propagate an edit to tests. docs/c-and-cpp.md describes each by name.

An edit to a function's body affects the tests that ran the function. Any other edit impacts a
declaration and, through the names that it defines, the declarations that reference them, until
functions are reached. Where references do not show every use, as with a C++ class or an #include,
the edit affects the tests that ran code in any translation unit that contains it. What takes effect
without being referenced affects the tests that load its program.
"""

import posixpath
import re
from collections import deque
from collections.abc import Hashable
from enum import Enum, auto
from typing import NamedTuple

from shortlist.impact.affected_records import AffectedRecords
from shortlist.languages.c import naming
from shortlist.languages.c.analysis.declarations import Declaration, DeclarationFlag
from shortlist.languages.c.analysis.diff import BodyEdit, SourceDiff
from shortlist.languages.c.analysis.keywords import (
    LOAD_TIME_ATTRIBUTES,
    NO_INSTRUMENTATION_ATTRIBUTES,
    REPLACEABLE_FUNCTIONS,
)
from shortlist.languages.c.analysis.marker import AffectedTestMarker
from shortlist.languages.c.analysis.parser import parse_declarations
from shortlist.languages.c.analysis.source_index import SourceIndex
from shortlist.model.baseline import RowIndex
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import Edit

_SYSTEM_HEADER_MACRO = re.compile(r"_[A-Z_]|NDEBUG$")  # Macros that system headers test.
_KIND_DESCRIPTIONS = {
    Rule.SIGNATURE: "function",
    Rule.GLOBAL: "global",
    Rule.MACRO: "macro",
    Rule.TYPE: "declaration of",
    Rule.PROTOTYPE: "declaration of",
}


class ReferenceFilter(Enum):
    """Which of the declarations that reference an impacted name are impacted in turn."""

    ALL = auto()
    USES = auto()  # Not other declarations of the same function or object.
    DATA = auto()  # Only global data, because the ``unit`` rule covers the code.


class ImpactedName(NamedTuple):
    name: str
    units: frozenset[RowIndex] | None  # Where the name is visible. None means everywhere.
    reference_filter: ReferenceFilter


class EditPropagator:
    """Add each edited file, and then call ``run_to_fixed_point``."""

    def __init__(self, affected: AffectedRecords, sources: SourceIndex) -> None:
        self._affected = affected
        self._sources = sources
        self._marker = AffectedTestMarker(affected, sources)
        self._inexact_units = affected.baseline.get_column(naming.INEXACT_UNIT_TAG).keys()
        self._rows = affected.baseline.rows
        self._worklist: deque[tuple[ImpactedName, Reason]] = deque()
        self._visited: set[Hashable] = set()
        self._edited_types: set[tuple[str, int, str]] = set()  # Path, first line, display name.

    def add_diff(self, path: str, diff: SourceDiff) -> None:
        """Apply the rules to ``diff``, the edits to the file at ``path``."""
        for edit in diff.body_edits:
            self._apply_body_edit(path, edit)
        added_by_name = {declaration.display_name: declaration for declaration in diff.added}
        removed_names = {declaration.display_name for declaration in diff.removed}
        covered_names = set()
        for old in diff.removed:
            if old.kind is Rule.TYPE:
                self._edited_types.add((path, old.first_line, old.display_name))
            replacement = added_by_name.get(old.display_name)
            verb = "changed" if replacement else "was removed"
            reason = _make_edit_reason(path, replacement or old, verb)
            if self._mark_code_impacted(path, old, reason):
                covered_names.add(old.display_name)
            self._mark_declaration_impacted(path, old, reason, follow_names=not old.is_function)
        for new in diff.added:
            verb = "changed" if new.display_name in removed_names else "was added"
            reason = _make_edit_reason(path, new, verb)
            # In C, every test that called the function ran it, and is marked already. In C++, a
            # new signature can take calls that resolved to another overload.
            are_callers_marked = (
                new.is_function
                and new.display_name in covered_names
                and not self._sources.is_cpp(path)
            )
            self._mark_declaration_impacted(path, new, reason, follow_names=not are_callers_marked)

    def add_replaced_file(self, edit: Edit, reason: Reason) -> None:
        """Apply the rules to ``edit``, which lacks a text, so that anything may have changed."""
        path = edit.path
        declarations = None if edit.new is None else parse_declarations(edit.new)
        if self._sources.get_units(path) or declarations is None:
            self._marker.mark_program_tests(path, reason)
            return
        self._mark_units_impacted(path, reason)
        for declaration in declarations:
            if declaration.kind is Rule.GLOBAL or self._has_load_time_effect(declaration):
                self._mark_declaration_impacted(path, declaration, reason)

    def add_unparsed_file(self, path: str, reason: Reason) -> None:
        """Mark every test that loads the file at ``path``, which does not parse."""
        self._marker.mark_program_tests(path, reason)

    def run_to_fixed_point(self) -> None:
        """Follow the references to impacted names, until none is left or every test is marked."""
        while self._worklist and self._marker.has_unmarked_tests():
            impacted, cause = self._worklist.popleft()
            for path, referrer in self._sources.iter_references(impacted.name, impacted.units):
                if referrer is None:
                    text = f"doesn't parse, and mentions {impacted.name}"
                    self.add_unparsed_file(path, Reason(Rule.UNPARSED, text, path, cause=cause))
                else:
                    name = referrer.display_name
                    text = f"{name or 'a declaration'} mentions {impacted.name}"
                    reason = Reason(Rule.MENTION, text, path, referrer.first_line, name, cause)
                    self._apply_reference(path, referrer, impacted, reason)

    def _apply_body_edit(self, path: str, edit: BodyEdit) -> None:
        function, name = edit.function, edit.function.display_name
        reason = Reason(Rule.STATEMENT, f"{name} changed", path, edit.line_number, name)
        # Tests that ran the edited statements get the shorter chain of reasons, and so run first.
        self._affected.mark_lines(path, edit.statement_lines, function.lines, reason)
        if not (self._affected.level == "statement" and edit.is_statement_local):
            self._marker.mark_function_tests(path, function.lines, reason)
        self._mark_unrecorded_calls(path, function, reason)

    def _apply_reference(
        self, path: str, referrer: Declaration, impacted: ImpactedName, reason: Reason
    ) -> None:
        """Apply the rules to ``referrer``, which references the name ``impacted``."""
        name, _, reference_filter = impacted
        is_data = referrer.kind in (Rule.GLOBAL, Rule.EXPANSION)
        if reference_filter is ReferenceFilter.DATA and not is_data:
            is_type_or_macro = referrer.kind in (Rule.TYPE, Rule.MACRO)
            if is_type_or_macro or referrer.has_flag(DeclarationFlag.COMPILE_TIME):
                self._enqueue_defined_names(path, referrer, ReferenceFilter.DATA, reason)
            return
        if name in referrer.defined_names:
            if (path, referrer.first_line, referrer.display_name) in self._edited_types:
                return  # The diff has determined which of this type's names are impacted.
            is_redeclaration = (
                referrer.kind in (Rule.SIGNATURE, Rule.PROTOTYPE)
                and name not in referrer.body_references
            )
            if is_redeclaration and reference_filter is ReferenceFilter.USES:
                return
        self._mark_code_impacted(path, referrer, reason)
        changes_signature = name in referrer.references and reference_filter is ReferenceFilter.ALL
        if not referrer.is_function or changes_signature:
            self._mark_declaration_impacted(path, referrer, reason, is_indirect=True)

    def _mark_code_impacted(self, path: str, declaration: Declaration, reason: Reason) -> bool:
        """Mark the tests that ran ``declaration``. Return True if any did, or on a repeated call.

        Other declarations than functions have executable lines too: lambdas, and functions that
        the parser did not recognize.
        """
        if not self._visit_once("code", path, declaration):
            return True
        if declaration.is_function:
            self._mark_unrecorded_calls(path, declaration, reason)
        if declaration.kind in (Rule.MACRO, Rule.DIRECTIVE):
            return False
        return self._marker.mark_covering_tests(path, declaration.lines, reason)

    def _mark_unrecorded_calls(self, path: str, function: Declaration, reason: Reason) -> None:
        """Mark the tests for which ``function`` may have run without being recorded.

        It may be evaluated by the compiler, inlined into its caller, or not instrumented.
        """
        inexact_units = self._sources.get_units(path) & self._inexact_units
        is_compile_time = function.has_flag(DeclarationFlag.COMPILE_TIME)
        if inexact_units:
            self._marker.mark_translation_units(path, inexact_units, reason)
        if is_compile_time:
            self._mark_units_impacted(path, reason)
        if is_compile_time or (inexact_units and self._sources.is_cpp(path)):
            self._enqueue_defined_names(path, function, ReferenceFilter.DATA, reason)
        if function.has_flag(DeclarationFlag.MACRO_DEFINED):
            self._enqueue_file_name(path, reason)
        is_ambiguous = function.has_flag(DeclarationFlag.AMBIGUOUS)
        may_be_data = is_ambiguous and not self._marker.find_covering_rows(path, function.lines)
        if may_be_data or self._sources.has_attribute(function, NO_INSTRUMENTATION_ATTRIBUTES):
            self._marker.mark_program_tests(path, reason)

    def _mark_declaration_impacted(
        self,
        path: str,
        declaration: Declaration,
        reason: Reason,
        follow_names: bool = True,
        is_indirect: bool = False,
    ) -> None:
        """Apply the rule for the kind of ``declaration``.

        ``follow_names`` is False if its references need no search. ``is_indirect`` is True if it
        was not edited itself, but references an impacted name.
        """
        if not self._visit_once("declaration", path, declaration, follow_names):
            return
        self._enqueue_file_name(path, reason)
        kind = declaration.kind
        is_name_only = declaration.has_flag(DeclarationFlag.NAME_ONLY) or not (
            declaration.has_flag(DeclarationFlag.MEMBER) or self._sources.is_cpp(path)
        )
        if self._has_generated_enumerators(declaration):
            self._apply_directive_rule(path, declaration, reason)
        if kind is Rule.DIRECTIVE:
            self._apply_directive_rule(path, declaration, reason)
        elif kind is Rule.MACRO:
            self._apply_macro_rule(path, declaration, reason, is_indirect)
        elif declaration.has_flag(DeclarationFlag.GTEST_CASE) and not is_indirect:
            self._marker.mark_program_tests(path, reason, excluded_tag=naming.SINGLE_CASE_TAG)
        elif self._has_load_time_effect(declaration) or (kind is Rule.GLOBAL and not is_name_only):
            self._marker.mark_program_tests(path, reason)
        elif kind is Rule.GLOBAL:
            self._apply_global_rule(path, declaration, reason)
        elif not is_name_only:
            self._mark_units_impacted(path, reason)
            self._enqueue_defined_names(path, declaration, ReferenceFilter.DATA, reason)
        elif follow_names:
            reference_filter = ReferenceFilter.ALL if kind is Rule.TYPE else ReferenceFilter.USES
            self._enqueue_defined_names(path, declaration, reference_filter, reason)

    def _apply_global_rule(self, path: str, variable: Declaration, reason: Reason) -> None:
        self._enqueue_defined_names(path, variable, ReferenceFilter.ALL, reason)
        if not variable.has_flag(DeclarationFlag.LOCAL):
            # A library, or a host program in another language, may read it by its symbol.
            is_referenced = all(map(self._sources.is_referenced, variable.defined_names))
            required_tag = naming.EXTERNAL_HOST_TAG if is_referenced else ""
            self._marker.mark_program_tests(path, reason, required_tag=required_tag)

    def _apply_macro_rule(
        self, path: str, macro: Declaration, reason: Reason, is_indirect: bool
    ) -> None:
        """Follow the references to ``macro``. Mark its units if an external header may use it."""
        self._enqueue_defined_names(path, macro, ReferenceFilter.ALL, reason)
        is_unreferenced_in_header = (
            naming.get_suffix(path) not in naming.SOURCE_SUFFIXES
            and not is_indirect
            and not self._sources.is_referenced(macro.display_name)
        )
        if (
            is_unreferenced_in_header
            or _SYSTEM_HEADER_MACRO.match(macro.display_name)
            or self._has_later_external_include(path, macro.first_line)
        ):
            self._mark_units_impacted(path, reason)

    def _apply_directive_rule(self, path: str, directive: Declaration, reason: Reason) -> None:
        """Treat all code after ``directive`` as changed, in ``path`` and in its includers."""
        self._mark_units_impacted(path, reason)
        if directive.include_operand and self._may_include_startup_code(path, directive):
            self._marker.mark_program_tests(path, reason)
        unit_paths = (self._rows[unit].path for unit in self._sources.get_units(path))
        for source_path in sorted({path, *unit_paths}):
            declarations = self._sources.get_declarations(source_path)
            if declarations is None:
                self._marker.mark_program_tests(source_path, reason)
                continue
            # A conditional can add or remove a function that other translation units call.
            may_toggle_functions = source_path == path and not directive.include_operand
            for declaration in declarations:
                if declaration.kind is Rule.GLOBAL or self._has_load_time_effect(declaration):
                    self._mark_declaration_impacted(source_path, declaration, reason)
                elif (
                    may_toggle_functions
                    and declaration.is_function
                    and not declaration.has_flag(DeclarationFlag.LOCAL)
                ):
                    self._enqueue_defined_names(path, declaration, ReferenceFilter.USES, reason)

    def _mark_units_impacted(self, path: str, reason: Reason) -> None:
        """Mark the tests that ran code in any translation unit that may include ``path``."""
        if not self._visit_once("unit", path):
            return
        if units := self._sources.get_units(path):
            self._marker.mark_translation_units(path, units, reason)
        elif self._sources.is_standalone_source(path):
            self._marker.mark_file_tests(path, reason)
        else:
            self._marker.mark_all_tests(reason)

    def _enqueue_defined_names(
        self, path: str, declaration: Declaration, reference_filter: ReferenceFilter, reason: Reason
    ) -> None:
        units = self._sources.get_units(path)
        is_local = declaration.has_flag(DeclarationFlag.LOCAL | DeclarationFlag.MEMBER)
        if not units and not declaration.is_function and declaration.defined_names:
            # Reports omit headers without code, so references cannot be followed through those.
            if is_local:
                self._mark_units_impacted(path, reason)
            else:
                self._marker.mark_all_tests(reason)
        visible_in = units if units and is_local else None
        for name in sorted(declaration.defined_names):
            self._enqueue_name(ImpactedName(name, visible_in, reference_filter), reason)

    def _enqueue_file_name(self, path: str, reason: Reason) -> None:
        """Impact each function or table that has an #include of ``path`` inside it."""
        units = self._sources.get_units(path)
        if not units or any(self._rows[unit].path != path for unit in units):
            # As in tokens, each byte is one character.
            name = posixpath.basename(path).encode("utf-8", "surrogateescape").decode("latin-1")
            self._enqueue_name(ImpactedName(name, units or None, ReferenceFilter.USES), reason)

    def _enqueue_name(self, impacted: ImpactedName, reason: Reason) -> None:
        if self._visit_once(impacted):
            self._worklist.append((impacted, reason))

    def _has_later_external_include(self, path: str, line_number: int) -> bool:
        """Return True if ``path`` includes an unindexed file at or after ``line_number``."""
        return any(
            not self._sources.find_included_paths(declaration.include_operand)
            for declaration in self._sources.get_declarations(path) or ()
            if declaration.include_operand and declaration.first_line >= line_number
        )

    def _may_include_startup_code(self, path: str, include: Declaration) -> bool:
        """Return True if the file that ``include`` names may take effect when a program loads."""
        header_paths = self._sources.find_included_paths(include.include_operand)
        if not header_paths:  # A quoted path may be a project header that no build has used yet.
            return include.include_operand.startswith('"') and bool(self._sources.get_units(path))
        return any(
            declarations is None or any(map(self._may_run_at_startup, declarations))
            for declarations in map(self._sources.get_declarations, header_paths)
        )

    def _has_generated_enumerators(self, declaration: Declaration) -> bool:
        """Return True if ``declaration`` is an enum with enumerators from a macro or a file."""
        references = declaration.references
        if declaration.kind not in (Rule.TYPE, Rule.GLOBAL) or "enum" not in references:
            return False
        includes_file = any("." in name for name in references)
        return includes_file or self._sources.has_macro(declaration.defined_names)

    def _has_load_time_effect(self, declaration: Declaration) -> bool:
        """Return True if ``declaration`` may take effect although no code references it."""
        is_member = declaration.has_flag(DeclarationFlag.MEMBER)
        if declaration.kind is Rule.EXPANSION:
            return True
        if declaration.has_flag(DeclarationFlag.MACRO_DEFINED) and not is_member:
            return True
        if declaration.kind not in (Rule.SIGNATURE, Rule.GLOBAL, Rule.PROTOTYPE):
            return False
        is_free_function = declaration.is_function and not is_member
        if is_free_function and declaration.defined_names & REPLACEABLE_FUNCTIONS:
            return True
        return self._sources.has_attribute(declaration, LOAD_TIME_ATTRIBUTES)

    def _may_run_at_startup(self, declaration: Declaration) -> bool:
        return self._has_load_time_effect(declaration) or (
            declaration.kind is Rule.GLOBAL and not declaration.has_flag(DeclarationFlag.NAME_ONLY)
        )

    def _visit_once(self, *key: Hashable) -> bool:
        """Record ``key`` as visited, and return True if this is the first visit."""
        is_first_visit = key not in self._visited
        self._visited.add(key)
        return is_first_visit


def _make_edit_reason(path: str, declaration: Declaration, verb: str) -> Reason:
    """Return the first link of a chain of reasons, such as "the macro MAX was removed"."""
    name = declaration.display_name
    subject = name or "a declaration"
    if name and declaration.kind in _KIND_DESCRIPTIONS:
        subject = f"the {_KIND_DESCRIPTIONS[declaration.kind]} {name}"
    return Reason(declaration.kind, f"{subject} {verb}", path, declaration.first_line, name)
