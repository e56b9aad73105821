"""Mutations of C and C++. This implements ``MutationSupport``."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from posixpath import splitext

lazy from tree_sitter import Node

from shortlist.impact.token_mutation import OPERATOR_REPLACEMENTS, mutate_integers, mutate_operators
from shortlist.model.errors import require_extra
from shortlist.model.mutant import FUNCTION_BODY_KINDS, Mutation

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".h++", ".inl", ".ipp", ".tpp", ".inc")
# The mutation kind of the values below such a node, unless they are in a function.
VALUE_KINDS_BY_NODE_TYPE = {
    "initializer_list": "table",
    "enumerator": "attribute",
    "field_declaration": "attribute",
    "optional_parameter_declaration": "default",
}
_INTEGER_OR_DOUBLE_TYPE = re.compile(
    rb"\b(?:long long|u?int(?:16|32|64)_t|int|long|size_t|double|unsigned)\b"
)
_RETURN_ZERO = re.compile(rb"return\s+(0|NULL|nullptr);")
_STRING_LITERAL = re.compile(rb'"(?:[^"\\]|\\.)*"')
_TEST_DIRECTORY_SOURCE = re.compile(r"(^|/)tests?/.*\.(c|cc|cpp|cxx|h|hpp)$")


def generate_mutations(path: str, content: bytes) -> Iterator[Mutation]:
    """Yield the mutations of the file at ``path``, which has ``content``."""
    suffix = splitext(path)[1].lower()
    stack = [(_parse_source(content, suffix), "constant")]
    while stack:
        node, value_kind = stack.pop()
        for mutation in _mutate_node(node, content[node.start_byte : node.end_byte], value_kind):
            if suffix in HEADER_SUFFIXES and mutation.kind in FUNCTION_BODY_KINDS:
                yield mutation._replace(kind="header")
            else:
                yield mutation
        if node.type in ("compound_statement", "field_initializer_list"):
            value_kind = "literal"
        elif value_kind != "literal":
            value_kind = VALUE_KINDS_BY_NODE_TYPE.get(node.type, value_kind)
        if node.type != "preproc_include":
            stack += ((child, value_kind) for child in reversed(node.named_children))


def is_valid_mutant(content: bytes) -> bool:
    """Return True, because only the build can tell whether ``content`` compiles."""
    return True


def is_test_support_file(path: str) -> bool:
    """Return True if ``path`` is a source file in a test directory."""
    return _TEST_DIRECTORY_SOURCE.search(path) is not None


def _parse_source(content: bytes, suffix: str) -> Node:
    with require_extra("native"):
        import tree_sitter_c
        import tree_sitter_cpp
        from tree_sitter import Language, Parser

    grammar = tree_sitter_c if suffix == ".c" else tree_sitter_cpp
    return Parser(Language(grammar.language())).parse(content).root_node


def _mutate_node(node: Node, source: bytes, value_kind: str) -> Iterator[Mutation]:
    """Yield the mutations of ``node`` itself, whose text is ``source``.

    ``value_kind`` is the kind of a mutated value here: "literal" inside a function.
    """
    start, is_in_function = node.start_byte, value_kind == "literal"
    match node.type:
        case "number_literal":
            yield from islice(mutate_integers(source, value_kind, start), 1)
        case "true" | "false":
            yield _replace_node(value_kind, node, b"!" + source)
        case "char_literal":
            yield _replace_node(value_kind, node, b"(%b + 1)" % source)
        case "string_literal" if source != b'"C"':
            yield _replace_node(value_kind, node, source[:-1] + b'XX"')
        case "binary_expression" | "assignment_expression" | "update_expression":
            operator = node.child_by_field_name("operator")
            if operator and (replacement := OPERATOR_REPLACEMENTS.get(operator.type.encode())):
                kind = "operator" if is_in_function else value_kind
                yield _replace_node(kind, operator, replacement)
        case "if_statement" if condition := node.child_by_field_name("condition"):
            yield _replace_node("condition", condition, b"(!%b)" % (condition.text or b""))
        case "expression_statement" | "break_statement" if is_in_function and source != b";":
            yield _replace_node("statement", node, b";")
        case "return_statement" if node.named_children and not _RETURN_ZERO.fullmatch(source):
            yield _replace_node("return", node.named_children[0], b"0")
        case "preproc_arg":
            if node.parent and node.parent.type in ("preproc_def", "preproc_function_def"):
                yield from _mutate_macro_body(source, start)
        case "initializer_list" | "enumerator_list" if not is_in_function:
            yield from _swap_adjacent_entries(node, source)
        case "type_definition" | "field_declaration" if b"(" not in source and b"{" not in source:
            if match := _INTEGER_OR_DOUBLE_TYPE.search(source):
                narrower_type = b"float" if match[0] == b"double" else b"char"
                yield Mutation("type", start + match.start(), start + match.end(), narrower_type)


def _mutate_macro_body(body: bytes, offset: int) -> Iterator[Mutation]:
    yield from mutate_integers(body, "macro", offset)
    yield from mutate_operators(body, "macro", offset)
    for string in _STRING_LITERAL.finditer(body):
        closing_quote = offset + string.end() - 1
        yield Mutation("macro", closing_quote, closing_quote, b"XX")


def _swap_adjacent_entries(node: Node, source: bytes) -> Iterator[Mutation]:
    kind = "table" if node.type == "initializer_list" else "attribute"
    entries = (child for child in node.named_children if child.type != "comment")
    for first, second in pairwise(entries):
        separator = source[first.end_byte - node.start_byte : second.start_byte - node.start_byte]
        swapped = separator.join([second.text or b"", first.text or b""])
        yield Mutation(kind, first.start_byte, second.end_byte, swapped)


def _replace_node(kind: str, node: Node, replacement: bytes) -> Mutation:
    return Mutation(kind, node.start_byte, node.end_byte, replacement)
