"""Find the rows that may have had a class, one of its instances, or a module as a value."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from typing import override

from shortlist.languages.python.analysis.codebase import Codebase, Rows, get_module_stem
from shortlist.languages.python.analysis.import_graph import ImportGraph
from shortlist.languages.python.analysis.importers import find_importer_rows
from shortlist.languages.python.analysis.library_names import LibraryNames
from shortlist.languages.python.analysis.readers import (
    ALL_ROLES,
    UNRESOLVED,
    ReaderFinder,
    Usage,
    get_display_name,
)
from shortlist.languages.python.import_state.snapshot import (
    CLASS_SEPARATOR,
    SUBCLASSES,
    Entry,
    EntryKey,
    State,
)
from shortlist.model import keys
from shortlist.model.lines import Lines, iter_line_numbers, merge_lines
from shortlist.model.rule import Rule
from shortlist.selection.concealed_ids import conceal_test_id, is_concealed

CONSTRUCTORS = ("__init__", "__new__", "__call__")
CLASS_METADATA = ("__doc__", "__annotations__", "__annotate_func__")
_ANNOTATION_READERS = (
    *("__annotations__", "__annotate__", "get_type_hints", "get_annotations", "signature"),
    *("getfullargspec", "__signature__", "__dataclass_fields__", "is_dataclass"),
)
_DOCSTRING_READERS = ("__doc__", "getdoc", "pydoc", "render_doc")
_INSTANCE_ROLES = ("value", "call", "receiver", "lookup")


def is_plain_function(name: str, entry: Entry) -> bool:
    """Return True if ``entry`` is the project's function ``name``, without a wrapper."""
    return entry.kind == "function" and {each[1] for each in entry.definitions} == {name}


class UserFinder(ReaderFinder):
    def __init__(
        self,
        code: Codebase,
        graph: ImportGraph,
        state: State,
        library_names: LibraryNames,
        check_deadline: Callable[[], object],
    ) -> None:
        super().__init__(code, graph, state, library_names)
        self._usages: dict[str, list[Usage]] = {}
        self._user_rows: dict[tuple[str, bool], Rows] = {}
        self._active_searches: set[str] = set()
        self._check_deadline = check_deadline
        self.find_inspecting_rows = cache(self._find_inspecting_rows)
        self._find_importer_rows = cache(partial(find_importer_rows, graph))

    @override
    def get_user_rows(self, namespace: str, is_value_required: bool = False) -> Rows | None:
        is_class = CLASS_SEPARATOR in namespace
        key = namespace, is_value_required and not is_class
        if key not in self._user_rows:
            # Classes hold each other, so nested searches would recurse without a bound.
            if namespace in self._active_searches or (self._active_searches and is_class):
                return None
            usages = self.list_value_users(namespace) if key[1] else self.list_users(namespace)
            rows = frozenset().union(*{usage.rows for usage in usages})
            for path in self.list_unobserved_modules(rows):
                rows |= self._find_importer_rows(frozenset([path]))
            self._user_rows[key] = self.code.add_dependents(rows)
        return self._user_rows[key]

    def list_users(self, namespace: str) -> list[Usage]:
        """Return the usages of the class or module ``namespace``, and of all that holds it."""
        if namespace not in self._usages:
            self._active_searches.add(namespace)
            usages: dict[Usage, None] = {}
            pending = [namespace]
            for current in pending:
                self._check_deadline()
                holders: list[str] = []
                usages |= dict.fromkeys(self._iter_direct_users(current, holders))
                pending += (name for name in dict.fromkeys(holders) if name not in pending)
            self._usages[namespace] = [usage for usage in usages if usage.rows]
            self._active_searches.remove(namespace)
        return self._usages[namespace]

    def list_value_users(self, path: str) -> list[Usage]:
        """Return the usages that may pass the module ``path`` on to other code."""
        return [usage for usage in self.list_users(path) if usage.rule != Rule.REFLECTION]

    def list_unobserved_modules(self, rows: Rows) -> set[str]:
        """Return the modules whose import is among ``rows``, and that the state lacks."""
        paths = {self.code.baseline.rows[index].path for index in rows & self.code.top_level_rows}
        return paths - self.state.namespaces.keys()

    def is_read_by_libraries(self, namespace: str, name: str, entry: Entry) -> bool:
        """Return True if any use of ``namespace`` may read ``name``, bound to ``entry``."""
        if CLASS_SEPARATOR not in namespace:
            is_library_module = entry.kind == "module" and not entry.target
            return not is_library_module and self.library_names.is_accessed(name)
        cls = self.state.namespaces[namespace]
        is_method = entry.kind in ("function", "property")
        is_accessed = self.library_names.is_accessed(name, cls.has_library_base)
        if is_method and name.startswith("test") and not is_accessed:
            return False
        is_nested_class = "." in get_display_name(namespace)  # Such as a model's Meta.
        return (
            (name.startswith("_") and name.endswith("_"))
            or cls.has_third_party_base
            or (not is_method and (cls.has_library_base or is_nested_class))
            or (not is_method and name in cls.entries and not self._is_read_in_project(name))
            or self.is_spelled_at_top_level(name)
            or is_accessed
        )

    def iter_metadata_readers(
        self, namespace: str, name: str, entry: Entry, kind: str
    ) -> Iterator[Usage]:
        """Yield those that may read the docstring or annotation (``kind``) of ``name``."""
        is_class = CLASS_SEPARATOR in namespace
        iter_readers = self.iter_member_readers if is_class else self.iter_global_readers
        if is_class and name in (*CLASS_METADATA, *CONSTRUCTORS):
            usages: Iterable[Usage] = self.list_users(namespace)
            if kind == "docstring":
                value_usages: Iterable[Usage] = self._iter_class_value_readers(namespace)
            else:
                value_usages = self._iter_annotated_class_readers(namespace)
        else:
            # Calling a function reads no metadata, unless a wrapper does that.
            roles = ("value", "lookup") if is_plain_function(name, entry) else ALL_ROLES
            usages = iter_readers(namespace, name, roles)
            value_usages = (
                () if entry.kind == "property" else iter_readers(namespace, name, ["value"])
            )
        if self.state.namespaces[namespace].has_third_party_base and not name.startswith("test"):
            yield from self.list_users(namespace)
        for usage in value_usages:
            # A line that merely has a __dict__ counts only if its row also inspects something.
            if usage.rule != Rule.REFLECTION or not usage.path or SUBCLASSES in usage.text:
                yield usage
        if inspecting_rows := self.find_inspecting_rows(kind):
            for usage in usages:
                yield usage._replace(rows=self.code.add_dependents(usage.rows) & inspecting_rows)

    def find_test_rows(self, key: EntryKey) -> Rows:
        """Return the row of the collected test ``key``, if it has one."""
        return frozenset([self.test_rows[key]] if key in self.test_rows else ())

    def find_fixture_rows(self, key: EntryKey) -> Rows:
        """Return the rows that requested the fixture ``key`` where it is visible."""
        prefix, name = "" if key[0] == "." else key[0], key[1]
        rows = self.code.baseline.rows
        requesters = self.code.get_key_users(keys.FIXTURE + name)
        return frozenset(
            i for i in requesters if rows[i].kind != "test" or rows[i].name.startswith(prefix)
        )

    def iter_definition_usages(self, entry: Entry, text: str) -> Iterator[Usage]:
        """Yield the rows that ran the functions in ``entry``, described by ``text``."""
        for path, name, line in entry.definitions:
            lines = self.code.get_index(path).function_lines.get((name, line), 0)
            rows = self.code.find_rows(path, lines) - self.code.top_level_rows
            yield Usage(rows, Rule.CLASS, text, path, lines)

    def _find_inspecting_rows(self, kind: str) -> Rows:
        """Return the rows that read the docstring or annotation (``kind``) of any object."""
        readers = _DOCSTRING_READERS if kind == "docstring" else _ANNOTATION_READERS
        return self.code.add_dependents(self.code.find_identifier_rows(readers))

    def _iter_direct_users(self, namespace: str, holding_namespaces: list[str]) -> Iterator[Usage]:
        """Yield the direct users of ``namespace``, and extend ``holding_namespaces``."""
        name, is_class = get_display_name(namespace), CLASS_SEPARATOR in namespace
        definition = self.state.namespaces[namespace]
        if is_class:
            holding_namespaces += self._subclasses.get(namespace, ())
            yield from self._iter_method_runners(namespace)
            if definition.has_library_base:
                yield from self.iter_identifier_usages([SUBCLASSES])
        else:
            yield from self._iter_module_loaders(namespace)
        is_loaded_by_library = not is_class and self.code.get_importer(namespace) == "library"
        if is_loaded_by_library or namespace in self.state.library_held_namespaces:
            paths = frozenset([definition.path] if definition.path else self.code.paths)
            rows = self._find_importer_rows(paths)
            yield Usage(rows, Rule.LOADED_BY_NAME, f"a library holds {name}")
        yield Usage(
            self._collected_rows.get(namespace, frozenset()), Rule.CLASS, f"the test holds {name}"
        )
        for owner, holder, entry in self._holders.get(namespace, ()):
            if CLASS_SEPARATOR not in owner:
                roles = (
                    _INSTANCE_ROLES if entry.kind != "module" else ("value", "lookup", UNRESOLVED)
                )
                roles = ALL_ROLES if definition.has_type_hook else roles  # type: ignore[assignment]
                yield from self.iter_global_readers(owner, holder, roles)
            elif holder == SUBCLASSES:
                yield from self.iter_identifier_usages([SUBCLASSES])
                continue
            elif holder in CLASS_METADATA:
                yield from self._iter_annotation_readers(owner, holder)
                continue
            elif owner != namespace:
                yield from self.iter_member_readers(owner, holder)
            if owner != namespace and self.is_read_by_libraries(owner, holder, entry):
                holding_namespaces.append(owner)
        for owner, holder, _ in self._annotation_holders.get(namespace, ()):
            if CLASS_SEPARATOR not in owner or holder in CONSTRUCTORS:
                yield from self._iter_annotation_readers(owner, holder)

    def _iter_annotation_readers(self, owner: str, name: str) -> Iterator[Usage]:
        """Yield those that may obtain a class from the annotations of ``name`` in ``owner``."""
        yield Usage(self.find_inspecting_rows("annotation"), Rule.ANNOTATION, "reads annotations")
        if CLASS_SEPARATOR not in owner:
            yield from self.iter_global_readers(owner, name, ["value"])
        else:
            yield from self._iter_annotated_class_readers(owner)

    def _iter_annotated_class_readers(self, owner: str) -> Iterator[Usage]:
        """Yield those that pass on the class ``owner``, or one with a field of that type."""
        pending = [owner]
        for cls in pending:
            yield from self._iter_class_value_readers(cls)
            if self.state.namespaces[cls].has_third_party_base:
                yield from self.list_users(cls) if cls not in self._active_searches else ()
            holders = self._holders.get(cls, ())
            owners = {
                o for o, name, _ in holders if name in CLASS_METADATA and CLASS_SEPARATOR in o
            }
            pending += sorted(owners.difference(pending))

    def _iter_class_value_readers(self, cls: str) -> Iterator[Usage]:
        """Yield those that pass ``cls`` or a subclass on, since the receiver may inspect it."""
        for member in (cls, *self._subclasses.get(cls, ())):
            for owner, name, _ in self._holders.get(member, ()):
                if CLASS_SEPARATOR not in owner:
                    yield from self.iter_global_readers(owner, name, ["value"])
                elif name == SUBCLASSES:
                    yield from self.iter_identifier_usages([SUBCLASSES])
            if member in self.state.library_held_namespaces and member not in self._active_searches:
                yield from self.list_users(member)

    def _iter_method_runners(self, cls: str) -> Iterator[Usage]:
        namespace = self.state.namespaces[cls]
        if namespace.path:
            function_lines = self.code.get_index(namespace.path).function_lines
            lines = merge_lines(
                function_lines.get((name, line), 0)
                for member, entry in namespace.entries.items()
                for path, name, line in entry.definitions
                if path == namespace.path and member.endswith(name)
            )
            rows = self.code.find_rows(namespace.path, lines) - self.code.top_level_rows
            text = f"runs a method of {get_display_name(cls)}"
            yield Usage(
                rows,
                Rule.CLASS,
                text,
                namespace.path,
                lines & ~self.code.get_top_level_lines(namespace.path),
            )

    def iter_module_accessors(self, path: str) -> Iterator[Usage]:
        """Yield those that access any attribute of the module ``path``, even one that it lacks."""
        yield from self.list_users(path)
        for owner, name, _ in self._holders.get(path, ()):
            if CLASS_SEPARATOR not in owner:
                yield from self.iter_global_readers(owner, name)
        for site in self.graph.iter_import_sites(path):
            lines = site.lines & ~self.code.get_top_level_lines(site.path)
            if not site.is_unconditional and site.member not in self.state.namespaces[path].entries:
                yield Usage(
                    self.code.find_rows(site.path, lines),
                    Rule.MODULE,
                    "imports it",
                    site.path,
                    lines,
                )

    def _iter_module_loaders(self, path: str) -> Iterator[Usage]:
        """Yield those that obtain the module ``path`` other than through a global."""
        code, text = self.code, f"imports {get_module_stem(path)}"
        for site in self.graph.iter_import_sites(path):
            if site.lines and site.member in ("", "*", get_module_stem(path)):
                lines = site.lines
                if site.path in self.state.namespaces:  # The state shows what that binds.
                    lines &= 0 if site.is_unconditional else ~code.get_top_level_lines(site.path)
                if site.spelled_name:
                    is_value = site.spelled_name.rpartition(".")[2] in ("*", get_module_stem(path))
                else:
                    is_value = self._is_passed_on(site.path, lines)
                rule = Rule.MODULE if is_value else Rule.REFLECTION
                yield Usage(code.find_rows(site.path, lines), rule, text, site.path, lines)
        for key in (keys.LOADED + path, keys.IDENTIFIER + get_module_stem(path)):
            yield Usage(code.get_key_users(key), Rule.MODULE, text)
        for use in code.get_index(path).list_uses("__name__"):  # As in sys.modules[__name__].
            if use.access == "global" and b"modules[__name__]" in code.get_text(path):
                lines = use.lines & ~code.get_top_level_lines(path)
                yield Usage(code.find_rows(path, lines), Rule.MODULE, "uses __name__", path, lines)

    def _is_passed_on(self, path: str, import_lines: Lines) -> bool:
        """Return False if what ``import_lines`` bind is used only before an attribute's name."""
        function_lines = self.code.get_function_lines(path, import_lines) if import_lines else 0
        texts = self.code.get_text(path).splitlines() if function_lines else []
        statement, body = (
            b"\n".join(texts[number - 1] for number in iter_line_numbers(lines) if texts)
            for lines in (import_lines, function_lines & ~import_lines)
        )
        names = set(re.findall(rb"\w+", statement)) - {b"import", b"from", b"as"}
        pattern = rb"(?<![\w.])(?:%b)\b(?!\.[a-zA-Z]|\._[a-zA-Z])" % b"|".join(names)
        return not function_lines or b";" in statement or bool(re.search(pattern, body))

    def _is_read_in_project(self, name: str) -> bool:
        return any(use.access in ("attribute", "string") for _, use in self.code.list_uses(name))

    @cached_property
    def _subclasses(self) -> dict[str, list[str]]:
        """The descendants of each class, and the classes whose metaclass it is."""
        subclasses = defaultdict(list)
        for name, namespace in self.state.namespaces.items():
            for ancestor in namespace.ancestors:
                subclasses[ancestor].append(name)
        return subclasses

    @cached_property
    def _holders(self) -> dict[str, list[tuple[str, str, Entry]]]:
        return self._index_holders("held_namespaces")

    @cached_property
    def _annotation_holders(self) -> dict[str, list[tuple[str, str, Entry]]]:
        return self._index_holders("annotation_namespaces")

    def _index_holders(self, field: str) -> dict[str, list[tuple[str, str, Entry]]]:
        holders = defaultdict(list)
        for owner, namespace in self.state.namespaces.items():
            for name, entry in namespace.entries.items():
                for held in getattr(entry, field):
                    holders[held].append((owner, name, entry))
        return holders

    @cached_property
    def _collected_rows(self) -> dict[str, Rows]:
        """The rows whose parameters, class, fixtures or hooks hold each class or module."""
        rows: dict[str, set[int]] = defaultdict(set)
        for entries, find_rows in (
            (self.state.tests, self.find_test_rows),
            (self.state.fixtures, self.find_fixture_rows),
            (self.state.hooks, lambda key: frozenset(self.code.baseline.test_indexes.values())),
        ):
            for key, entry in entries.items():
                for held in entry.held_namespaces:
                    rows[held] |= find_rows(key)
        return {held: frozenset(indexes) for held, indexes in rows.items()}

    @cached_property
    def test_rows(self) -> dict[EntryKey, int]:
        """The row of each recorded test, by its key in a state."""
        rows = self.code.baseline.rows
        indexes, concealed_indexes = {}, {}
        for test_id, index in self.code.baseline.test_indexes.items():
            if is_concealed(test_id):
                concealed_indexes[test_id] = index
            # pytest-xdist appends the name of a test's group to its id.
            name = re.sub(r"@[^\]]*$", "", test_id.partition("::")[2])
            indexes[rows[index].path, name] = index
        file_ids = {rows[i].path: each.partition("::")[0] for each, i in concealed_indexes.items()}
        for path, name in self.state.tests.keys() - indexes.keys() if file_ids else ():
            concealed_id = conceal_test_id(f"{file_ids.get(path)}::{name}", os.environ)
            if concealed_id in concealed_indexes:
                indexes.pop((path, concealed_id.partition("::")[2]), None)
                indexes[path, name] = concealed_indexes[concealed_id]
        return indexes
