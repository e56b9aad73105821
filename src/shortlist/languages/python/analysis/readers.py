"""Find the rows that may have read a global or a class member."""

import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

from shortlist.languages.python.analysis.codebase import (
    SUFFIXES,
    Codebase,
    Rows,
    get_module_stem,
)
from shortlist.languages.python.analysis.identifiers import LOOKUP_FUNCTIONS, SELF, Use
from shortlist.languages.python.analysis.import_graph import ImportGraph
from shortlist.languages.python.analysis.library_names import LibraryNames
from shortlist.languages.python.import_state.snapshot import (
    CLASS_SEPARATOR,
    State,
)
from shortlist.model import keys
from shortlist.model.lines import Lines, merge_lines
from shortlist.model.rule import Rule

ALL_ROLES = ("value", "call", "receiver", "type-test", "lookup")
UNRESOLVED = "unresolved"  # Among roles: any use as an attribute of an unknown object.
# Ways to reach an attribute that the recorder does not observe.
_UNOBSERVED_LOOKUPS = (
    "__dict__",
    "attrgetter",
    "methodcaller",
    "getattr_static",
)
_UNOBSERVED_GLOBAL_LOOKUPS = ("globals", "eval", "exec")
_FOREIGN_GLOBAL_LOOKUPS = ("__globals__", "f_globals")
MAX_SEARCHED_FILE_BYTES = 4 << 20


class Usage(NamedTuple):
    """Rows that use something, and the evidence."""

    rows: Rows
    rule: Rule
    text: str
    path: str = ""
    lines: Lines = 0


def get_display_name(namespace: str) -> str:
    """Return the qualified name of the class ``namespace``, or the stem of the module."""
    path, _, qualified_name = namespace.partition(CLASS_SEPARATOR)
    return qualified_name.partition("#")[0] or get_module_stem(path)


class ReaderFinder(ABC):
    """Finds the readers of one name. ``get_user_rows`` narrows names that several objects have."""

    def __init__(
        self, code: Codebase, graph: ImportGraph, state: State, library_names: LibraryNames
    ) -> None:
        self.code = code
        self.graph = graph
        self.state = state
        self.library_names = library_names
        self._resolve_receiver = cache(self._compute_receiver)
        self._is_ambiguous = cache(self._compute_ambiguity)
        self._list_unobserved_readers = cache(
            lambda namespace: [
                each for each in self._iter_unobserved_readers(namespace) if each.rows
            ]
        )
        self._list_indirect_uses = cache(
            lambda name: [pair for pair in code.list_uses(name) if pair[1].access != "global"]
        )
        self._make_usage = cache(self._create_usage)
        self._add_dependents = cache(code.add_dependents)
        self.intersect_usage = cache(self._intersect_usage)
        self.find_data_readers = cache(self._find_data_readers)

    @abstractmethod
    def get_user_rows(self, namespace: str, is_value_required: bool = False) -> Rows | None:
        """Return the rows that may have had the class or module ``namespace``; None if unknown.

        If ``is_value_required``, omit those that only accessed an attribute of a module.
        """

    def iter_global_readers(
        self, path: str, name: str, roles: Collection[str] = ALL_ROLES, is_new: bool = False
    ) -> Iterator[Usage]:
        """Yield the readers of the global ``name`` of ``path`` that use it in any of ``roles``."""
        import_lines: dict[str, Lines] = defaultdict(int)
        for use in self.code.get_index(path).list_uses(name):
            if use.access == "global" and use.role in roles:
                yield self._make_usage(Rule.NAME, name, path, use)
        for use_path, use in self._list_indirect_uses(name):
            receiver = self._resolve_receiver(use_path, use.receiver)
            is_unresolved = use.access == "attribute" and receiver is None
            if use.role not in roles:
                if not (is_unresolved and UNRESOLVED in roles):
                    continue
                use = use._replace(role="lookup")  # It may obtain the module, but not pass it on.
            if use.access == "import":
                import_lines[use_path] |= use.lines
            elif receiver == path or (use_path, use.access) == (path, "string"):
                yield self._make_usage(Rule.NAME, name, use_path, use)
            else:
                usage = self._make_usage(Rule.NAME, name, use_path, use)
                if receiver is not None:
                    is_restricted = self._has_name(receiver, name)
                else:  # A module that is loaded by name can reach any receiver.
                    is_loaded_by_name = self.code.get_importer(path) in ("library", "name")
                    is_restricted = not is_loaded_by_name and self._is_ambiguous(name, "")
                is_restricted |= self.code.is_test_file(path)
                yield self.restrict_usage(usage, path) if is_restricted else usage
        for site in self.graph.iter_import_sites(path):
            is_star_import = site.member == "*" and site.path not in self.state.namespaces
            if is_star_import or (site.member == name and site.lines & import_lines[site.path]):
                use = Use("import", "value", "", False, site.lines)
                yield self._make_usage(Rule.NAME, name, site.path, use)
        yield Usage(
            self.code.get_key_users(keys.IDENTIFIER + name), Rule.NAME, f"compiled code uses {name}"
        )
        yield from self._iter_observed_lookups(path, name, is_new)
        if UNRESOLVED not in roles:  # A module is not followed through the namespace of another.
            yield from self._list_unobserved_readers(path)
        for usage in self.find_data_readers(name, get_module_stem(path)):
            # Packaging metadata lists modules, and that passes none of them on.
            yield usage._replace(rule=Rule.REFLECTION) if UNRESOLVED in roles else usage

    def iter_member_readers(
        self, cls: str, name: str, roles: Collection[str] = ALL_ROLES, is_new: bool = False
    ) -> Iterator[Usage]:
        """Yield the readers of the member ``name`` of ``cls`` that use it in any of ``roles``."""
        is_ambiguous = self._is_ambiguous(name, cls)
        for path, use in self.code.list_uses(name):
            if use.role in roles and use.access not in ("global", "import"):
                usage = self._make_usage(Rule.MEMBER, name, path, use)
                yield self.restrict_usage(usage, cls) if is_ambiguous else usage
        compiled_rows = self.code.get_key_users(keys.IDENTIFIER + name)
        compiled_usage = Usage(compiled_rows, Rule.MEMBER, f"compiled code uses {name}")
        for usage in (compiled_usage, *self.find_data_readers(name)):
            yield self.restrict_usage(usage, cls)
        yield from self.iter_reflective_readers(cls, name, is_new)

    def iter_reflective_readers(
        self, namespace: str, name: str, is_new: bool = False
    ) -> Iterator[Usage]:
        """Yield those that list ``namespace``, or may find ``name`` there by a computed name.

        ``is_new`` means that nothing had that name before.
        """
        yield from self._iter_observed_lookups(namespace, name, is_new)
        yield from self._list_unobserved_readers(namespace)

    def _iter_observed_lookups(self, namespace: str, name: str, is_new: bool) -> Iterator[Usage]:
        is_class = CLASS_SEPARATOR in namespace
        owner = get_display_name(namespace) if is_class else namespace
        for pattern, key in self._lookups_by_owner.get(owner, ()):
            is_prefix_match = pattern.endswith("*") and name.startswith(pattern[:-1])
            if pattern == name or is_prefix_match or (pattern == "?" and not is_new):
                # What a lookup finds during collection is part of the collected tests' state.
                rows = self.code.replace_collection_scopes(self.code.get_key_users(key))
                text = f"looks {get_display_name(namespace)} up by a computed name, or lists it"
                yield Usage(rows, Rule.REFLECTION, text)

    def _iter_unobserved_readers(self, namespace: str) -> Iterator[Usage]:
        """Yield the lines that may reach any name of ``namespace`` without being observed."""
        usages = [
            usage
            for usage, receiver in self._unobserved_lookups
            if usage.rows and self._may_denote(usage.path, receiver, namespace)
        ]
        user_rows = self.get_user_rows(namespace, is_value_required=True) if usages else None
        for usage in usages:
            yield usage if user_rows is None else self.intersect_usage(usage, user_rows)
        if CLASS_SEPARATOR not in namespace:
            # Outside tests, code obtains these from a function that it runs, or that called it.
            # pytest probes every module's __getattr__, so that does not count.
            functions = self.code.get_index(namespace).function_lines.items()
            lines = merge_lines(each for (name, _), each in functions if name != "__getattr__")
            executing_rows = self.code.find_rows(namespace, lines) - self.code.top_level_rows
            for usage in self.iter_identifier_usages(_FOREIGN_GLOBAL_LOOKUPS):
                rows = self.code.replace_collection_scopes(usage.rows & executing_rows)
                is_in_test = self.code.is_test_file(usage.path)
                yield usage if is_in_test else usage._replace(rows=rows)
            for site in self.graph.iter_import_sites(namespace):
                if site.member == "*" and not site.is_unconditional:
                    use = Use("import", "value", "", False, site.lines)
                    yield self._make_usage(Rule.REFLECTION, "any global", site.path, use)
            uses = self.code.get_index(namespace).list_uses
            for lookup in _UNOBSERVED_GLOBAL_LOOKUPS:
                for use in (use for use in uses(lookup) if use.access == "global"):
                    yield self._make_usage(Rule.REFLECTION, lookup, namespace, use)

    def iter_identifier_usages(self, identifiers: Iterable[str]) -> Iterator[Usage]:
        """Yield a usage for each line that has any of ``identifiers``."""
        for identifier in identifiers:
            for path, use in self.code.list_uses(identifier):
                yield self._make_usage(Rule.REFLECTION, identifier, path, use)

    def restrict_usage(self, usage: Usage, namespace: str) -> Usage:
        """Return ``usage`` without the tests that never had the class or module ``namespace``."""
        user_rows = self.get_user_rows(namespace) if usage.rows else None
        return usage if user_rows is None else self.intersect_usage(usage, user_rows)

    def _intersect_usage(self, usage: Usage, rows: Rows) -> Usage:
        """Return ``usage`` with only ``rows``, and the statements of the imports among those."""
        retained_rows = self._add_dependents(usage.rows) & rows
        if top_level_rows := usage.rows & self.code.top_level_rows:
            all_rows = self.code.baseline.rows
            paths = {all_rows[index].path for index in rows & self.code.top_level_rows}
            retained_rows |= {index for index in top_level_rows if all_rows[index].path in paths}
        return usage._replace(rows=retained_rows)

    def is_spelled_at_top_level(self, name: str) -> bool:
        """Return True if a string outside functions, such as a template, has ``name``."""
        return any(
            use.access == "string"
            and not use.is_annotation
            and use.lines & self.code.get_top_level_lines(path)
            for path, use in self.code.list_uses(name)
        )

    def _create_usage(self, rule: Rule, name: str, path: str, use: Use) -> Usage:
        lines = use.lines
        rule = Rule.REFLECTION if use.role == "lookup" and use.access != "string" else rule
        # The state shows what a top-level import binds, and what an annotation there names.
        if use.is_annotation or (use.access == "import" and path in self.state.namespaces):
            lines &= ~self.code.get_top_level_lines(path)
        # What a fixture stores in doctest_namespace reaches only doctests.
        doctest_lines = lines & self._doctest_namespace_lines.get(path, 0)
        rows = self.code.find_rows(path, lines & ~doctest_lines)
        if doctest_lines:
            rows |= self.code.get_key_users(keys.DOCTEST)
        return Usage(rows, rule, f"uses {name}", path, lines)

    def _compute_receiver(self, path: str, dotted_name: str) -> str | None:
        """Return the namespace that ``dotted_name`` denotes in ``path``; "" for a library's."""
        target = path
        for component in dotted_name.split("."):
            namespace = self.state.namespaces.get(target)
            entry = namespace.entries.get(component) if namespace else None
            if not entry or entry.kind not in ("module", "class"):
                return None
            target = entry.target
        return target

    def _may_denote(self, path: str, receiver: str, namespace: str) -> bool:
        """Return True if ``receiver`` in ``path`` may be the class or module ``namespace``."""
        definition = self.state.namespaces[namespace]
        if receiver == SELF:  # That takes a metaclass, or a subclass of the type of modules.
            own_class = definition.entries.get("__class__")
            metaclasses = takewhile(
                lambda name: name != "builtins:object", definition.header[-2::-1]
            )
            return bool(own_class and own_class.target) or any(
                CLASS_SEPARATOR in m for m in metaclasses
            )
        module = self.state.namespaces.get(path)
        entry = module.entries.get(receiver) if module else None
        is_rebound = any(
            use.access == "store" for use in self.code.get_index(path).list_uses(receiver)
        )
        return not entry or is_rebound or namespace in entry.held_namespaces

    def _has_name(self, namespace: str, name: str) -> bool:
        """Return False for a module of the project that may supply ``name`` by ``__getattr__``."""
        is_module = namespace and CLASS_SEPARATOR not in namespace
        return not is_module or name in self.state.namespaces[namespace].entries

    def _compute_ambiguity(self, name: str, cls: str) -> bool:
        """Return True if objects other than those of ``cls`` have an attribute ``name``."""
        if any(owner != cls for owner in self.owners_by_member.get(name, ())):
            return True
        uses = self.code.list_uses(name)
        return any(use.access == "store" for _, use in uses) or self.library_names.is_accessed(
            name, has_library_base=True
        )

    def _find_data_readers(self, name: str, module_stem: str = "") -> list[Usage]:
        """Return the readers of the data files that contain ``name``, after ``module_stem``."""
        spellings = [module_stem.encode(), name.encode()]
        search = re.compile(rb"%b\W{1,4}%b\b" % tuple(map(re.escape, spellings))).search
        usages = []
        for path, content in self._data_files.items():
            is_named = content is None or all(spelling in content for spelling in spellings)
            # A binary pickle spells each module once, however many of its names follow.
            if is_named and module_stem and content and not content.startswith(b"\x80"):
                is_named = bool(search(content))
            if is_named:
                rows = self.code.get_key_users(keys.FILE + path)
                usages.append(Usage(rows, Rule.NAME, f"names {name}", path))
        return usages

    @cached_property
    def _doctest_namespace_lines(self) -> dict[str, Lines]:
        pattern = rb"""(?m)doctest_namespace\[["']\w+["']\] = \w+$"""
        return dict(self.code.search_lines(pattern, b"doctest_namespace["))

    @cached_property
    def owners_by_member(self) -> dict[str, list[str]]:
        """The classes that define each name."""
        owners = defaultdict(list)
        for owner, namespace in self.state.namespaces.items():
            for name in namespace.entries if CLASS_SEPARATOR in owner else ():
                owners[name].append(owner)
        return owners

    @cached_property
    def _data_files(self) -> dict[str, bytes | None]:
        """The content of each file that was read as data, or None if it is too large to search."""
        contents: dict[str, bytes | None] = {}
        for path in self.code.baseline.list_subjects(keys.FILE):
            location = os.path.join(self.code.tree.root, path)
            if not path.endswith((*SUFFIXES, ".so", ".pyd")) and os.path.isfile(location):
                is_searchable = os.path.getsize(location) <= MAX_SEARCHED_FILE_BYTES
                contents[path] = self.code.tree.read_file(path) if is_searchable else None
        return contents

    @cached_property
    def _unobserved_lookups(self) -> list[tuple[Usage, str]]:
        """Each usage with the object whose ``__dict__`` it reads, if that is known."""
        lookups = []
        for name in (*_UNOBSERVED_LOOKUPS, *LOOKUP_FUNCTIONS):
            for path, use in self.code.list_uses(name):
                # The functions are observed where they are called by these names.
                is_alias = (use.access, use.role) == ("global", "value")
                if is_alias or (name not in LOOKUP_FUNCTIONS and use.access != "store"):
                    usage = self._make_usage(Rule.REFLECTION, name, path, use)
                    lookups.append((usage, use.receiver if name == "__dict__" else ""))
        return lookups

    @cached_property
    def _lookups_by_owner(self) -> dict[str, list[tuple[str, str]]]:
        """The recorded names and their keys, by the path of a module or the name of a class."""
        lookups = defaultdict(list)
        for subject in self.code.baseline.list_subjects(keys.LOOKUP):
            owner, _, pattern = subject.partition("\t")
            lookups[owner.rpartition(CLASS_SEPARATOR)[2]].append((pattern, keys.LOOKUP + subject))
        return lookups
