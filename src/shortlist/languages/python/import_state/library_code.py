"""The attribute names that loaded library code uses. The recorder does not observe those uses."""

import gc
import re
import types
from collections.abc import Iterator
from opcode import opmap, opname

from shortlist.languages.python.import_state import objects
from shortlist.languages.python.import_state.objects import ProjectFiles
from shortlist.languages.python.import_state.snapshot import (
    VARIABLE_INDEX_MASKS,
    LibraryIdentifiers,
)

_LOAD_ATTRIBUTE = opmap["LOAD_ATTR"]
_ATTRIBUTE_OPERATION = re.compile(
    b"[%b]" % re.escape(bytes([_LOAD_ATTRIBUTE, opmap["STORE_ATTR"], opmap["IMPORT_FROM"]]))
)
_MAX_DECODED_NAME_COUNT = 128  # With more names, an argument may need EXTENDED_ARG.
_LOOKUP_FUNCTIONS = frozenset(
    {"getattr", "hasattr", "setattr", "attrgetter", "methodcaller", "getattr_static", "__dict__"}
)


def list_library_identifiers(files: ProjectFiles) -> LibraryIdentifiers:
    """Return the names in the code of all loaded libraries."""
    on_any_object: set[object] = set()
    on_subclasses: set[object] = set()
    pending = []
    for value in gc.get_objects():
        if type(value) is types.FunctionType:
            is_probe_function = str(value.__module__).startswith(("shortlist.", "__main__"))
            if not is_probe_function and not files.get_path(value.__code__.co_filename):
                pending.append(value.__code__)
        elif issubclass(type(value), type):
            members = objects.get_class_members(value)
            on_any_object.update(members.get("__protocol_attrs__", ()))
            # Compiled code looks for the methods of built-in types, such as ``keys`` and ``write``.
            on_any_object.update(() if objects.is_python_class(value) else members)
    visited_ids = set()
    while pending:
        code = pending.pop()
        if objects.get_identity(code) not in visited_ids and not objects.is_generated_code(code):
            visited_ids.add(objects.get_identity(code))
            on_subclasses.update(code.co_names)
            on_any_object.update(_iter_foreign_attributes(code))
            pending += (each for each in code.co_consts if type(each) is types.CodeType)
            if not _LOOKUP_FUNCTIONS.isdisjoint(code.co_names):
                for constant in code.co_consts:
                    on_any_object.update(constant if type(constant) is tuple else [constant])
    return (
        frozenset(name for name in on_any_object if type(name) is str),
        frozenset(name for name in on_subclasses if type(name) is str),
    )


def _iter_foreign_attributes(code: types.CodeType) -> Iterator[str]:
    """Yield the attributes that ``code`` accesses on objects other than ``self``."""
    names, bytecode = code.co_names, code.co_code
    if len(names) > _MAX_DECODED_NAME_COUNT:
        yield from names
        return
    is_method = code.co_varnames[:1] == ("self",) and "." in code.co_qualname
    for match in _ATTRIBUTE_OPERATION.finditer(bytecode[::2]):
        offset = match.start() * 2
        previous_operation, previous_argument, operation, argument = bytecode[
            offset - 2 : offset + 2
        ]
        mask = VARIABLE_INDEX_MASKS.get(opname[previous_operation])
        if not (is_method and mask and not previous_argument & mask):
            yield names[argument >> 1 if operation == _LOAD_ATTRIBUTE else argument]
