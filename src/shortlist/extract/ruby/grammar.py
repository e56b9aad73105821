"""Parse, query and format Ruby source."""

import re
from collections.abc import Iterator

from shortlist.extract import syntax
from shortlist.extract.syntax import Node

parse_source = syntax.create_parser("ruby")
SCOPE_TYPES = {"method", "singleton_method", "class", "module", "singleton_class"}
_STRING_TYPES = {"string", "heredoc_body", "regex", "subshell"}
_BLOCK_TYPES = {"block", "do_block", "lambda"}
# These can be an argument without parentheses.
_ARGUMENT_TYPES = {
    *("call", "identifier", "binary", "element_reference", "unary", "constant", "scope_resolution"),
    *("array", "instance_variable", "global_variable", "string", "hash", "range", "conditional"),
    *("integer", "float", "parenthesized_statements", "string_array", "symbol_array", "lambda"),
    *("simple_symbol", "regex"),
}


def split_statements(code: str) -> list[str]:
    """Return the top-level statements of ``code``, each with the bodies of its here documents."""
    spans: list[list[int]] = []
    for node in parse_source(code).named_children:
        if node.type == "heredoc_body" and spans:
            spans[-1][1] = node.end_byte
        elif node.type not in ("comment", "empty_statement"):
            spans.append([node.start_byte, node.end_byte])
    data = code.encode()
    return [data[start:end].decode() for start, end in spans]


def is_incomplete(code: str) -> bool:
    """Return True if ``code`` does not parse, or has an unterminated here document."""
    terminators = re.findall(r"<<[-~]?['\"]?([A-Z_]+)\b", code)
    return parse_source(code).has_error or any(
        not re.search(rf"^\s*{terminator}$", code, re.MULTILINE) for terminator in terminators
    )


def iter_variables(tree: Node) -> Iterator[Node]:
    """Yield the identifiers in ``tree`` that may be top-level local variables."""
    for node in syntax.walk_tree(tree, SCOPE_TYPES):
        is_variable = node.type == "identifier" and not syntax.is_field(node, "method")
        if is_variable and not _is_block_parameter(node):
            yield node


def _is_block_parameter(node: Node) -> bool:
    block = syntax.find_ancestor(node, _BLOCK_TYPES)
    while block:
        parameters = block.child_by_field_name("parameters")
        if parameters and any(each.text == node.text for each in syntax.walk_tree(parameters)):
            return True
        block = syntax.find_ancestor(block, _BLOCK_TYPES)
    return False


def is_in_block(node: Node) -> bool:
    """Return True if ``node`` is inside a block or a lambda."""
    return syntax.find_ancestor(node, _BLOCK_TYPES) is not None


def is_receiver(code: str) -> bool:
    """Return True if ``.method`` appended to ``code`` would apply to the entire expression."""
    node = parse_source(code + "\n").named_children[0]
    if node.type == "call":
        return syntax.get_field_text(node, "arguments")[:1] in ("", "(") and "&." not in code
    return node.type not in ("binary", "unary", "range", "conditional")


def rename_variables(code: str, new_names: dict[str, str]) -> str:
    """Return ``code`` with each top-level local variable in ``new_names`` renamed."""
    return syntax.rename_nodes(code, iter_variables(parse_source(code + "\n")), new_names)


def format_operand(code: str) -> str:
    """Return ``code``, in parentheses if it needs them as an argument or an assigned value."""
    nodes = parse_source(code + "\n").named_children
    if not nodes or nodes[0].type not in _ARGUMENT_TYPES:
        return f"({code})"
    has_low_precedence = syntax.get_field_text(nodes[0], "operator") in ("and", "or", "not")
    is_command_call = nodes[0].type == "call" and re.match(r"[\w.@:?!]+ [^-+*/%<>=&|^?{]", code)
    return f"({code})" if has_low_precedence or (is_command_call and " do" in code) else code


def format_block(opening: str, lines: list[str]) -> str:
    """Return ``opening``, the indented ``lines`` and ``end``."""
    body = (syntax.indent_code(line, "  ", parse_source(line), _STRING_TYPES) for line in lines)
    return "\n".join([opening, *body, "end"])


def quote_string(text: str) -> str:
    """Return a string literal for ``text`` in which nothing is interpolated."""
    escaped = "".join(map(_escape_character, text))
    return '"' + re.sub(r"#(?=[{$@])", r"\\#", escaped) + '"'


def _escape_character(character: str) -> str:
    if character in syntax.STRING_ESCAPES:
        return syntax.STRING_ESCAPES[character]
    return character if character.isprintable() else f"\\u{{{ord(character):x}}}"
