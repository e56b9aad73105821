"""Judge edits that ran at import by comparing the state after import, old against new."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher

from shortlist.languages.python.analysis.deadline import Deadline
from shortlist.languages.python.analysis.importers import ImporterMarker
from shortlist.languages.python.analysis.library_names import LibraryNames
from shortlist.languages.python.analysis.readers import Usage, get_display_name
from shortlist.languages.python.analysis.snapshots import NoComparisonError, SnapshotPair
from shortlist.languages.python.analysis.state_changes import (
    BASES,
    ORDER,
    StateChange,
    StateComparator,
)
from shortlist.languages.python.analysis.top_levels import ImpactedTopLevels
from shortlist.languages.python.analysis.users import (
    CLASS_METADATA,
    CONSTRUCTORS,
    UserFinder,
    is_plain_function,
)
from shortlist.languages.python.import_state.snapshot import (
    CLASS_SEPARATOR,
    SUBCLASSES,
    OutsideCall,
    State,
)
from shortlist.model.lines import LineMap, get_first_line
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule

_MODULE_METADATA = ("__doc__", "__annotate__", "__annotations__")


class StateAnalyzer:
    """Marks the users of all that differs between the snapshots ``old`` and ``new``."""

    def __init__(
        self,
        marker: ImporterMarker,
        top_levels: ImpactedTopLevels,
        snapshots: SnapshotPair,
        name_reasons: Mapping[tuple[str, str], Reason],
        deadline: Deadline,
    ) -> None:
        """``name_reasons`` describe the edited statements, by path and by the name they bind."""
        self._marker = marker
        self._graph = graph = marker.graph
        self._code = code = graph.code
        self._affected = marker.affected
        self._name_reasons = name_reasons
        self._top_levels = top_levels
        self._deadline = deadline
        old, new, self._library_changes = snapshots
        self._state_pairs = [(old.states[0], new.states[0])]
        if len(old.states) + len(new.states) > 2:
            self._state_pairs.append((old.states[-1], new.states[-1]))
        self._old, self._new = self._state_pairs[-1]
        self._edit_reasons = dict(top_levels.reasons)
        library_names = LibraryNames(graph, old, new)
        for name, namespace in self._new.namespaces.items():
            if namespace.has_type_hook and name in self._old.namespaces:
                self._old.namespaces[name] = self._old.namespaces[name]._replace(has_type_hook=True)
        self._finder = UserFinder(
            code, graph, self._old, library_names, deadline.check_remaining_time
        )
        self._marked_changes: set[tuple[str, str, str]] = set()

    def mark_changes(self, line_maps: Mapping[str, LineMap]) -> None:
        """Mark the affected rows, or raise ``NoComparisonError`` if all importers are affected."""
        comparators = [StateComparator(old, new, line_maps) for old, new in self._state_pairs]
        if self._library_changes:
            library_name = ".".join(min(self._library_changes))
            self._mark_all_tests(f"it changes {library_name}, which belongs to a library")
            return
        if name := comparators[-1].find_uncompared_library():
            self._mark_all_tests(f"it configures {name}, which only one side imports")
            return
        for comparator, (old, new) in zip(comparators, self._state_pairs, strict=True):
            self._mark_collection_changes(comparator, old, new)
            for change in comparator.list_namespace_changes():
                self._mark_change(change)
            if _list_classes(old) != _list_classes(new):
                reason = self._make_reason(Rule.CLASS, "a class was added or removed")
                self._mark_usages(self._finder.iter_identifier_usages([SUBCLASSES]), reason)
            added_classes = new.library_held_namespaces - old.namespaces.keys()
            if name := min((n for n in added_classes if CLASS_SEPARATOR in n), default=None):
                raise NoComparisonError(
                    f"a library may find the new class {get_display_name(name)}"
                )
            self._mark_module_list_changes(old, new)
        self._mark_uncollected_tests()
        self._mark_unverifiable_values()
        self._mark_outside_calls()
        for path, reason in list(self._top_levels.reasons.items()):
            if path not in self._old.namespaces or path not in self._new.namespaces:
                text = "its state after import is unknown"
                self._marker.mark_importers(
                    [path], Reason(Rule.IMPORT_TIME, text, path, cause=reason)
                )

    def _mark_all_tests(self, text: str, path: str = "", line: int = 0) -> None:
        """A library's state belongs to the process, so it reaches tests that import nothing."""
        reason = self._make_reason(Rule.IMPORT_TIME, text, path)._replace(line=line)
        self._affected.mark_all_tests(reason)

    def _mark_change(self, change: StateChange) -> None:
        namespace, name = change.namespace, change.name
        is_marked = (namespace, name, change.metadata_kind) in self._marked_changes
        if is_marked or self._affected.all_tests_reason or namespace not in self._old.namespaces:
            return
        self._marked_changes.add((namespace, name, change.metadata_kind))
        self._deadline.check_remaining_time()
        finder, reason, entry = (
            self._finder,
            self._describe_change(change),
            change.old or change.new,
        )
        is_class = CLASS_SEPARATOR in namespace
        if name == SUBCLASSES:
            self._mark_usages(finder.iter_identifier_usages([SUBCLASSES]), reason)
        elif entry is None:
            self._mark_usages(finder.iter_reflective_readers(namespace, ORDER), reason)
            if name == BASES or self._old.namespaces[namespace].has_third_party_base:
                self._mark_usages(finder.list_users(namespace), reason)
        elif change.metadata_kind or (is_class and name in CLASS_METADATA):
            kind = change.metadata_kind or ("docstring" if name == "__doc__" else "annotation")
            self._mark_usages(finder.iter_metadata_readers(namespace, name, entry, kind), reason)
        elif is_class:
            self._mark_member_change(change, reason)
        else:
            self._mark_global_change(change, reason)

    def _mark_global_change(self, change: StateChange, reason: Reason) -> None:
        finder, path, name = self._finder, change.namespace, change.name
        if name in ("__getattr__", "__dir__"):
            self._mark_usages(finder.iter_module_accessors(path), reason)
        if name in ("__path__", "__class__"):
            self._marker.mark_importers([path], reason)
        if name.startswith("collect_ignore"):
            self._affected.mark_rows(self._graph.list_collection_rows(""), reason)
        self._mark_usages(finder.iter_global_readers(path, name, is_new=not change.old), reason)
        if change.old and change.new and is_plain_function(name, change.old):
            # Whoever called the old function, even through a library, ran its lines.
            self._mark_usages(finder.iter_definition_usages(change.old, f"runs {name}"), reason)
            self._mark_usages(
                finder.iter_metadata_readers(path, name, change.old, "annotation"), reason
            )
            return
        entries = filter(None, (change.old, change.new))
        if any(finder.is_read_by_libraries(path, name, entry) for entry in entries):
            text = f"a library may read {name} from the module"
            usages = finder.list_value_users(path)
            self._mark_usages(usages, Reason(Rule.NAME, text, path, 0, name, reason))

    def _mark_member_change(self, change: StateChange, reason: Reason) -> None:
        finder, cls, name = self._finder, change.namespace, change.name
        entries = list(filter(None, (change.old, change.new)))
        is_method = all(entry.kind == "function" for entry in entries)
        is_new = is_method and name not in finder.owners_by_member
        self._mark_usages(finder.iter_member_readers(cls, name, is_new=is_new), reason)
        is_replaced = change.new and is_method and name not in CONSTRUCTORS
        if is_replaced and change.old and is_plain_function(name, change.old):
            # Whoever called the old method, even through a library, ran its lines.
            self._mark_usages(finder.iter_definition_usages(change.old, f"runs {name}"), reason)
            self._mark_usages(
                finder.iter_metadata_readers(cls, name, change.old, "annotation"), reason
            )
        elif any(finder.is_read_by_libraries(cls, name, entry) for entry in entries):
            text = f"Python or a library may access {name} on {get_display_name(cls)}"
            implicit = Reason(
                Rule.CLASS, text, reason.path, name=get_display_name(cls), cause=reason
            )
            self._mark_usages(finder.list_users(cls), implicit)

    def _mark_collection_changes(self, comparator: StateComparator, old: State, new: State) -> None:
        finder, affected = self._finder, self._affected
        for (name, path), _, _, metadata_kind in comparator.compare_entries(old.hooks, new.hooks):
            if not metadata_kind and name != "pytest_generate_tests":  # The tests show its effect.
                affected.mark_all_tests(
                    self._make_reason(Rule.CONFTEST, f"the hook {name} changed", path)
                )
        for key, _, _, metadata_kind in comparator.compare_entries(old.fixtures, new.fixtures):
            if not metadata_kind:
                reason = self._make_reason(Rule.FIXTURE, f"the test asks for {key[1]}")
                affected.mark_rows(sorted(finder.find_fixture_rows(key)), reason)
        for key, _, new_test, metadata_kind in comparator.compare_entries(old.tests, new.tests):
            rows = finder.find_test_rows(key) if new_test else frozenset()
            reason = self._make_reason(
                Rule.FIXTURE, "its parameters, marks or fixtures changed", key[0]
            )
            if metadata_kind:
                rows &= finder.find_inspecting_rows(metadata_kind)
            else:
                affected.mark_rows(self._graph.list_collection_rows(key[0]), reason)
            affected.mark_rows(sorted(rows), reason)

    def _mark_module_list_changes(self, old: State, new: State) -> None:
        """Mark the lines that test ``sys.modules``, or use a submodule without importing it."""
        names = sorted(old.module_names ^ new.module_names)
        unloaded_names = [name for name in names if "." in name and name in old.module_names]
        patterns = [
            (
                rb"""["'](?:%b)["'] +(?:not +)?in\b|modules(?:\[|\.get\()["'](?:%b)["']""",
                names,
                b"modules",
            ),
            (rb"(?<![\w.])(?<!import )(?<!from )(?:%b|%b)\b", unloaded_names, b""),
        ]
        for template, module_names, literal in patterns:
            if alternatives := "|".join(map(re.escape, module_names)).encode():
                reason = self._make_reason(Rule.MODULE, "other modules are loaded")
                for path, lines in self._code.search_lines(
                    template % (alternatives, alternatives), literal
                ):
                    usage = Usage(
                        self._code.find_rows(path, lines), Rule.MODULE, "names one", path, lines
                    )
                    self._mark_usages([usage], reason)

    def _mark_uncollected_tests(self) -> None:
        """Mark the tests of collected files that the old state lacks, as when ids are random."""
        collected_paths = self._old.namespaces.keys() | {path for path, _ in self._old.tests}
        for key, index in self._finder.test_rows.items():
            if key[0] in collected_paths and key not in self._old.tests:
                reason = self._make_reason(Rule.IMPORT_TIME, "its parameters are unknown", key[0])
                self._affected.mark_rows([index], reason)

    def _mark_unverifiable_values(self) -> None:
        """Treat as changed what an impacted statement reached, if equal digests prove nothing.

        That holds for objects that cannot be read, and for modules that only tests import, since
        a test may import one under conditions of its own.
        """
        top_levels, namespaces = self._top_levels, self._old.namespaces
        opaque_entries = [
            (owner, name, entry)
            for owner, namespace in namespaces.items()
            for name, entry in namespace.entries.items()
            if entry.opaque_ids
        ]
        late_paths = namespaces.keys() - self._state_pairs[0][0].namespaces.keys()
        paths = late_paths | {namespaces[owner].path for owner, _, _ in opaque_entries}
        change_count = -1
        while change_count < len(self._marked_changes):
            change_count = len(self._marked_changes)
            impacted_paths = paths & top_levels.reasons.keys()
            names = {path: top_levels.find_dependent_statements(path)[1] for path in impacted_paths}
            changed_ids: set[int] = set()
            for owner, name, entry in opaque_entries:
                path = namespaces[owner].path
                if path in top_levels.called_paths or name in names.get(path, ()):
                    changed_ids |= entry.opaque_ids
            changes = [each for each in opaque_entries if changed_ids & each[2].opaque_ids]
            for path in late_paths & impacted_paths & top_levels.effectful_paths:
                entries = namespaces[path].entries
                data_names = (n for n in names[path] & entries.keys() if entries[n].kind == "data")
                changes += ((path, name, entries[name]) for name in sorted(data_names))
            for owner, name, entry in changes:
                self._mark_change(StateChange(owner, name, entry, entry))

    def _mark_outside_calls(self) -> None:
        """Fall back where compiled code that may keep state may have been called differently."""
        top_levels = self._top_levels
        differing_calls: list[OutsideCall] = []
        for old, new in self._state_pairs:
            old_calls, new_calls = ([c[:2] for c in state.outside_calls] for state in (old, new))
            for tag, *bounds in SequenceMatcher(None, old_calls, new_calls).get_opcodes():
                old_part = old.outside_calls[bounds[0] : bounds[1]]
                new_part = new.outside_calls[bounds[2] : bounds[3]]
                if tag != "equal":
                    differing_calls += (*old_part, *new_part)
                else:
                    differing_calls += (
                        c for c in new_part if top_levels.new_lines[c.path] >> c.line & 1
                    )
        paths = {call.path for call in self._old.outside_calls} & top_levels.reasons.keys()
        lines = {path: top_levels.find_dependent_statements(path)[0] for path in paths}
        differing_calls += (
            c for c in self._old.outside_calls if lines.get(c.path, 0) >> c.line & 1
        )
        for callee, path, line in dict.fromkeys(differing_calls):
            text = f"an affected statement calls {callee}"
            if callee.endswith("()"):
                self._mark_all_tests(text, path, line)
            else:
                reason = self._make_reason(Rule.IMPORT_TIME, text, path)._replace(line=line)
                self._marker.mark_importers({path, *self._edit_reasons}, reason)

    def _mark_usages(self, usages: Iterable[Usage], cause: Reason) -> None:
        for rows, rule, text, path, lines in usages:
            if rows:
                line = max(get_first_line(lines), 0)
                reason = Reason(rule, text, path, line, cause.name, cause)
                self._top_levels.add_rows(rows, path, lines, reason)
                self._affected.mark_rows(sorted(rows - self._code.top_level_rows), reason)

    def _describe_change(self, change: StateChange) -> Reason:
        path = self._old.namespaces[change.namespace].path
        is_class = CLASS_SEPARATOR in change.namespace
        owner = get_display_name(change.namespace)
        name = f"{owner}.{change.name}" if is_class else change.name
        is_own_metadata = change.name in (*CLASS_METADATA, *_MODULE_METADATA)
        edited_name = owner if is_class and (is_own_metadata or change.name == BASES) else name
        # An imported function was edited in the file that defines it.
        defining_paths = [each[0] for each in change.old.definitions[:1]] if change.old else []
        for edited_path in (path, *defining_paths):
            if reason := self._name_reasons.get((edited_path, edited_name)):
                return reason
        if change.name in (BASES, ORDER):
            return self._make_reason(
                Rule.CLASS, f"the {change.name[1:-1]} of {owner} changed", path
            )
        text = f"{name} differs after import"
        if change.metadata_kind:
            text = f"the {change.metadata_kind} of {text}"
        return self._make_reason(Rule.MEMBER if is_class else Rule.NAME, text, path, name)

    def _make_reason(self, rule: Rule, text: str, path: str = "", name: str = "") -> Reason:
        """Return a reason whose cause is an edit, in ``path`` if that has one."""
        cause = self._edit_reasons.get(path) or next(iter(self._edit_reasons.values()))
        return Reason(rule, text, path, 0, name, cause)


def _list_classes(state: State) -> set[str]:
    return {name for name, namespace in state.namespaces.items() if namespace.has_library_base}
