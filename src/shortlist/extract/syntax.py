"""Operations on tree-sitter syntax trees, shared by Ruby and Java."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from importlib import import_module
from itertools import pairwise

from shortlist.model.errors import require_extra

with require_extra("extract"):
    from tree_sitter import Language, Node, Parser

__all__ = ["Node"]
MAX_DEPTH = 200  # Of the syntax tree of one statement.
STRING_ESCAPES = {"\n": r"\n", "\t": r"\t", "\r": r"\r", '"': r"\"", "\\": "\\\\"}


def create_parser(language: str) -> Callable[[str], Node]:
    """Return a function that parses source code in ``language`` and returns the root node."""
    with require_extra("extract"):
        parser = Parser(Language(import_module(f"tree_sitter_{language}").language()))
    return lambda code: parser.parse(code.encode()).root_node


def get_text(node: Node | None) -> str:
    """Return the source text of ``node``, or "" for None."""
    return node.text.decode() if node and node.text else ""


def get_field_text(node: Node, field_name: str) -> str:
    """Return the source text of the child of ``node`` in the field ``field_name``, or ""."""
    return get_text(node.child_by_field_name(field_name))


def is_field(node: Node, *field_names: str) -> bool:
    """Return True if ``node`` is its parent's child in one of the fields ``field_names``."""
    parent = node.parent
    return parent is not None and node in map(parent.child_by_field_name, field_names)


def find_ancestor(node: Node, types: Collection[str]) -> Node | None:
    """Return the nearest ancestor of ``node`` whose type is in ``types``."""
    ancestor = node.parent
    while ancestor and ancestor.type not in types:
        ancestor = ancestor.parent
    return ancestor


def contains_line(node: Node, line: int) -> bool:
    """Return True if ``node`` spans the one-based ``line``."""
    return node.start_point.row < line <= node.end_point.row + 1


def walk_tree(root: Node, opaque_types: Collection[str] = ()) -> Iterator[Node]:
    """Yield the named nodes from ``root`` in source order, not descending into ``opaque_types``."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if node.type not in opaque_types:
            pending += reversed(node.named_children)


def exceeds_max_depth(root: Node) -> bool:
    """Return True if the tree at ``root`` is deeper than ``MAX_DEPTH``."""
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in parent.named_children]
        if not level:
            return False
    return True


def apply_edits(code: str, edits: Iterable[tuple[Node, str]]) -> str:
    """Return ``code`` with each node of ``edits`` replaced by its text."""
    data = code.encode()
    for node, replacement in sorted(edits, key=lambda edit: -edit[0].start_byte):
        data = data[: node.start_byte] + replacement.encode() + data[node.end_byte :]
    return data.decode()


def rename_nodes(code: str, nodes: Iterable[Node], new_names: Mapping[str, str]) -> str:
    """Return ``code`` with those of ``nodes`` renamed whose text is a key of ``new_names``."""
    edits = [(node, new_names[get_text(node)]) for node in nodes if get_text(node) in new_names]
    return apply_edits(code, edits)


def indent_code(code: str, margin: str, tree: Node, string_types: Collection[str]) -> str:
    """Return ``code`` indented by ``margin``, except for lines that start inside a string."""
    string_rows: set[int] = set()
    if "\n" in code:
        for node in walk_tree(tree):
            if node.type in string_types:
                string_rows.update(range(node.start_point.row + 1, node.end_point.row + 1))
    return "\n".join(
        line if row in string_rows or not line else margin + line
        for row, line in enumerate(code.split("\n"))
    )


def get_dedented_text(node: Node) -> str:
    """Return the source text of ``node``, moved to column 0."""
    first, *rest = get_text(node).split("\n")
    return "\n".join([first, *(line.removeprefix(" " * node.start_point.column) for line in rest)])


def remove_repeated_assertions(lines: list[str], assertion_regex: str) -> list[str]:
    """Return ``lines`` without each match of ``assertion_regex`` that repeats the previous line."""
    return [
        line
        for previous, line in pairwise(["", *lines])
        if line != previous or not re.fullmatch(assertion_regex, line)
    ]
