"""What the probe process is asked for, and what it reports. All of it can be marshalled."""

from typing import Any, Literal, NamedTuple

type EntryKind = Literal["module", "class", "function", "property", "callable", "data"]
type EntryKey = tuple[str, str]  # A namespace's name, and a name in it.
# The attributes that loaded libraries access on any object, and those that they access on ``self``.
type LibraryIdentifiers = tuple[frozenset[str], frozenset[str]]

CLASS_SEPARATOR = "::"  # Between the path and the qualified name, in the name of a class.
SUBCLASSES = "__subclasses__"  # The entry of a class that lists its direct subclasses.
# By operation: the bits of its argument that hold the index of the last variable that it loads.
VARIABLE_INDEX_MASKS = {
    "LOAD_FAST": -1,
    "LOAD_FAST_BORROW": -1,
    "LOAD_FAST_LOAD_FAST": 0x0F,
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": 0x0F,
}


class ProbeRequest(NamedTuple):
    root: str
    project_paths: frozenset[str]  # Recorded source files, which may lie outside ``root``.
    sources: dict[str, bytes | None]  # Content to import in place of the checkout's, by path.
    pytest_arguments: list[str]
    late_paths: list[str]  # Modules to import after collection.
    library_modules: list[str]  # Modules that only one side imports. Both sides need them.
    cpu_limit_seconds: float = 0.0


class Entry(NamedTuple):
    """The fingerprint of one value. It stops at modules and classes, which have their own."""

    digest: bytes
    docstring_digest: bytes
    annotation_digest: bytes
    kind: EntryKind  # A "function" or "property" is the project's own. So is a class method.
    target: str  # For a module or a class: its namespace's name, or empty if it is a library's.
    held_namespaces: frozenset[str]
    annotation_namespaces: frozenset[str]  # Those that only annotations name.
    definitions: tuple[tuple[str, str, int], ...]  # Project functions: path, name and first line.
    opaque_ids: frozenset[int]  # The identities of objects whose state cannot be read.


class Namespace(NamedTuple):
    """A module of the project, named by its path, or a class."""

    path: str
    entries: dict[str, Entry]
    header: tuple[str, ...] = ()  # The names of the classes in the MRO, and of the metaclass's.
    ancestors: tuple[str, ...] = ()  # The part of ``header`` that is the project's.
    has_library_base: bool = False
    has_third_party_base: bool = False
    has_type_hook: bool = False  # Its members decide the result of ``isinstance``.


class OutsideCall(NamedTuple):
    """A call that may have written state which no fingerprint covers."""

    callee: str  # With a final "()" if it is a module's function, and so may affect the process.
    path: str
    line: int  # Of the top-level statement that was running.


class State(NamedTuple):
    """The process at one moment."""

    namespaces: dict[str, Namespace]
    tests: dict[EntryKey, Entry]  # By file, and the id within the file.
    fixtures: dict[EntryKey, Entry]  # By the prefix of the test ids that see it, and name.
    hooks: dict[EntryKey, Entry]  # By hook name, and the file that implements it.
    alias_groups: frozenset[frozenset[EntryKey]]  # Entries that reach the same mutable object.
    module_names: frozenset[str]
    library_digests: dict[str, dict[str, bytes | None]]  # By module. None: an unresolved import.
    library_held_namespaces: frozenset[str]
    outside_calls: list[OutsideCall]
    configured_libraries: frozenset[str]  # Modules with a function that was called for its effect.


class Snapshot(NamedTuple):
    states: list[State]  # After collection; then after the late imports, if there were any.
    failed_paths: frozenset[str] = frozenset()  # Files that failed to import or to collect.
    library_identifiers: LibraryIdentifiers = (frozenset(), frozenset())
    file_digests: dict[str, str] = {}  # The project files that were read, by path.
    error: str = ""  # Why there are no states.


def encode_snapshot(snapshot: Snapshot) -> tuple[Any, ...]:
    """Return ``snapshot`` as built-in types."""
    states = [
        tuple(
            state._replace(
                namespaces={
                    name: tuple(namespace._replace(entries=_encode_values(namespace.entries)))  # type: ignore[misc]
                    for name, namespace in state.namespaces.items()
                },
                tests=_encode_values(state.tests),
                fixtures=_encode_values(state.fixtures),
                hooks=_encode_values(state.hooks),
                outside_calls=list(map(tuple, state.outside_calls)),  # type: ignore[arg-type]
            )
        )
        for state in snapshot.states
    ]
    return states, *snapshot[1:]


def decode_snapshot(fields: tuple[Any, ...]) -> Snapshot:
    """Return the snapshot for which ``encode_snapshot`` returned ``fields``."""
    states = []
    for namespaces, tests, fixtures, hooks, *others, calls, configured_libraries in fields[0]:
        decoded_namespaces = {
            name: Namespace(path, _decode_entries(entries), *details)
            for name, (path, entries, *details) in namespaces.items()
        }
        tables = map(_decode_entries, (tests, fixtures, hooks))
        calls = list(map(OutsideCall._make, calls))
        states.append(
            State._make([decoded_namespaces, *tables, *others, calls, configured_libraries])
        )
    return Snapshot(states, *fields[1:])


def _encode_values[Key](entries: dict[Key, Entry]) -> dict[Key, Any]:
    return {key: tuple(entry) for key, entry in entries.items()}


def _decode_entries[Key](entries: dict[Key, Any]) -> dict[Key, Entry]:
    return {key: Entry._make(fields) for key, fields in entries.items()}
