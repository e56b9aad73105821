"""Parse results that are cached between runs. The parser is imported only on a cache miss."""

from typing import Any

from shortlist.model import keys
from shortlist.model.rule import Rule
from shortlist.model.tree import FunctionSpan, Tree
lazy from shortlist.languages.c.analysis.declarations import Declaration
lazy from shortlist.languages.c.analysis.functions import find_functions
lazy from shortlist.languages.c.analysis.parser import parse_declarations

CACHE_VERSION = 2  # Increment it whenever the parser's results change.
MIN_CACHED_FILE_BYTES = 2000  # The declarations of a smaller file are parsed on every run.
_RULES_BY_VALUE = {rule.value: rule for rule in Rule}


def load_functions(tree: Tree, path: str) -> list[FunctionSpan]:
    """Return the functions that the file at ``path`` in ``tree`` defines."""
    text = tree.read_file(path) or b""
    cache_key = f"functions{CACHE_VERSION}-{keys.hash_bytes(text)}"
    rows = tree.memoize(cache_key, lambda: list(map(tuple, find_functions(text))))
    return list(map(FunctionSpan._make, rows))


def load_declarations(tree: Tree, text: bytes) -> list[Declaration] | None:
    """Return the declarations in ``text``, cached in ``tree``, or None if it does not parse."""
    if len(text) >= MIN_CACHED_FILE_BYTES:
        cache_key = f"c{CACHE_VERSION}-{keys.hash_bytes(text)}"
        # No rows can mean either no declarations or a parse error, so the text is parsed again.
        if rows := tree.memoize(cache_key, lambda: _parse_to_rows(text)):
            return [Declaration(_RULES_BY_VALUE[row[0]], *row[1:]) for row in rows]
    return parse_declarations(text)


def _parse_to_rows(text: bytes) -> list[tuple[Any, ...]]:
    """Return the declarations in ``text`` as built-in types, which are all that marshal accepts."""
    declarations = parse_declarations(text) or ()
    return [(declaration.kind.value, *declaration[1:]) for declaration in declarations]
