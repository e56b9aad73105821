"""The inputs that the ``[depends]`` setting declares."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from shortlist.model import keys

# A pattern matches a test's id, or its start up to one of these separators.
_ID_ENDINGS = ("", "/*", "::*", ".*", "[[]*")


def list_declared_keys(test_id: str, depends: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the keys that ``depends`` adds to the dependencies of the test ``test_id``."""
    return [
        convert_input_to_key(declared_input)
        for pattern, declared_inputs in depends.items()
        if pattern == test_id or any(fnmatchcase(test_id, pattern + end) for end in _ID_ENDINGS)
        for declared_input in declared_inputs
    ]


def convert_input_to_key(declared_input: str) -> str:
    """Return the key for ``declared_input``, which is "env:NAME" or a glob of paths."""
    return declared_input if declared_input.startswith(keys.ENV) else keys.TREE + declared_input
