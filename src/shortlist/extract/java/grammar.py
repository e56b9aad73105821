"""Parse, query and format Java source.

As in jshell, statements and members may be top-level, and the last semicolon is optional.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from shortlist.extract import syntax
from shortlist.extract.syntax import Node, get_field_text, get_text

parse_source = syntax.create_parser("java")
COMMENT_TYPES = {"line_comment", "block_comment"}
TYPE_DECLARATIONS = {
    f"{kind}_declaration" for kind in ("class", "interface", "enum", "record", "annotation_type")
}
CLOSURE_TYPES = {"lambda_expression", "class_body"}
# The expressions that are valid as statements.
STATEMENT_EXPRESSIONS = {
    *("method_invocation", "object_creation_expression"),
    *("assignment_expression", "update_expression"),
}
PRIMITIVE_DEFAULTS = {
    "boolean": "false",
    "char": r"'\0'",
    **dict.fromkeys(("byte", "short", "int", "long", "float", "double"), "0"),
}
_SCOPE_TYPES = {
    *("block", "lambda_expression", "for_statement", "enhanced_for_statement", "catch_clause"),
    *("switch_block", "class_body", "enum_body", "interface_body", "method_declaration"),
    *("constructor_declaration", "record_declaration", "try_with_resources_statement"),
    *("if_statement", "expression_statement"),
}
# These declare the variable in their `name` field.
_DECLARATOR_TYPES = {
    *("variable_declarator", "formal_parameter", "catch_formal_parameter"),
    *("enhanced_for_statement", "resource", "instanceof_expression", "enum_constant"),
}
# These declare every identifier among their children.
_PATTERN_TYPES = {"inferred_parameters", "type_pattern", "record_pattern_component"}
_LITERAL_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"""|\Z)'
    r'|"(?:\\.|[^"\\\n])*"'
    r"|'(?:\\.|[^'\\\n])+'"
    r"|//[^\n]*|/\*.*?(?:\*/|\Z)",
    re.DOTALL,
)
_TRAILING_OPERATOR = re.compile(r"(?:[=,.?:*/%&|]|->|(?<!\+)\+|(?<!-)-)$")


@dataclass(frozen=True)
class Binding:
    """A declaration of one variable, or an assignment to one."""

    name: str
    value: str | None
    declared_type: str | None = None


def mask_literals(code: str) -> str:
    """Return ``code`` at the same length, with comments as spaces and text literals as zeros."""

    def mask_match(match: re.Match[str]) -> str:
        filler = " " if match[0].startswith("/") else "0"
        return filler * len(match[0])

    return _LITERAL_OR_COMMENT.sub(mask_match, code)


def is_incomplete(code: str) -> bool:
    """Return True if ``code`` has an open bracket or text block, or ends with an operator."""
    masked = mask_literals(code).rstrip()
    if sum(map(masked.count, "([{")) > sum(map(masked.count, ")]}")) or code.count('"""') % 2:
        return True
    return bool(_TRAILING_OPERATOR.search(masked)) and not masked.endswith(".*")


def add_semicolon(code: str) -> str:
    """Return ``code`` with exactly one closing semicolon, and no comment after it."""
    return code[: len(mask_literals(code).rstrip().rstrip(";").rstrip())] + ";"


def parse_statement(code: str) -> Node:
    """Return the first statement of ``code``, or its expression if it is only an expression."""
    tree = parse_source(add_semicolon(code))
    node = tree.named_children[0] if tree.named_children and not tree.has_error else tree
    return node.named_children[0] if node.type == "expression_statement" else node


def is_expression(node: Node) -> bool:
    """Return True if ``node``, a result of ``parse_statement``, is an expression."""
    return node.parent is not None and node.parent.type == "expression_statement"


def split_statements(code: str) -> list[str]:
    """Return the statements of ``code``: one per declared variable, expressions without ";"."""
    tree = parse_source(add_semicolon(code))
    if tree.has_error:  # JShell decides whether it is valid.
        return [code.strip()]
    statements = []
    for node in tree.named_children:
        if node.type == "local_variable_declaration":
            for declarator in node.children_by_field_name("declarator"):
                statements.append(f"{get_field_text(node, 'type')} {get_text(declarator)}")
        elif node.type == "expression_statement":
            statements.append(get_text(node).removesuffix(";").rstrip())
        elif node.type not in COMMENT_TYPES:
            statements.append(get_text(node))
    return statements


def parse_binding(node: Node) -> Binding | None:
    """Return the variable that ``node`` declares, or assigns with ``=``."""
    declarator = node.child_by_field_name("declarator")
    if node.type == "local_variable_declaration" and declarator:
        return Binding(
            name=get_field_text(declarator, "name"),
            value=get_field_text(declarator, "value") or None,
            declared_type=get_field_text(node, "type") + get_field_text(declarator, "dimensions"),
        )
    target = get_assignment_target(node)
    if target and target.type == "identifier" and get_field_text(node, "operator") == "=":
        return Binding(get_text(target), get_field_text(node, "right"))
    return None


def get_assignment_target(node: Node) -> Node | None:
    """Return what ``node`` stores to, if it is an assignment, ``++`` or ``--``."""
    is_assignment = node.type in ("assignment_expression", "update_expression")
    return node.named_children[0] if is_assignment else None


def is_assigned(node: Node) -> bool:
    """Return True if ``node`` is the target of an assignment, ``++`` or ``--``."""
    return node.parent is not None and get_assignment_target(node.parent) == node


def find_inner_variables(statement: Node) -> dict[str, list[Node]]:
    """Return the scopes of each parameter, loop variable or the like within ``statement``."""
    scopes_by_name = defaultdict(list)
    for node in syntax.walk_tree(statement):
        if node.type != "identifier" or node.parent is None:
            continue
        is_declared = (
            (node.parent.type in _DECLARATOR_TYPES and syntax.is_field(node, "name"))
            or node.parent.type in _PATTERN_TYPES
            or syntax.is_field(node, "parameters")
        )
        if is_declared and (scope := syntax.find_ancestor(node, _SCOPE_TYPES)):
            scopes_by_name[get_text(node)].append(scope)
    return scopes_by_name


def iter_variables(statement: Node) -> Iterator[Node]:
    """Yield the identifiers in ``statement`` that may be variables of the transcript."""
    scopes_by_name = find_inner_variables(statement)
    for node in syntax.walk_tree(statement):
        if node.type != "identifier" or syntax.is_field(node, "name", "field", "key"):
            continue
        if node.prev_sibling and node.prev_sibling.type == "::":
            continue
        scopes = scopes_by_name.get(get_text(node), ())
        if not any(scope.start_byte <= node.start_byte < scope.end_byte for scope in scopes):
            yield node


def is_in_closure(node: Node) -> bool:
    """Return True if ``node`` is inside a lambda or a class body."""
    return syntax.find_ancestor(node, CLOSURE_TYPES) is not None


def rename_variables(code: str, new_names: dict[str, str]) -> str:
    """Return ``code`` with each variable of the transcript in ``new_names`` renamed."""
    if not new_names:
        return code
    return syntax.rename_nodes(code, iter_variables(parse_statement(code)), new_names)


def remove_static(code: str) -> str:
    """Return the declaration ``code`` without its own ``static`` modifier."""
    edits = [
        (keyword, "\0")
        for child in parse_statement(code).children
        if child.type == "modifiers"
        for keyword in child.children
        if keyword.type == "static"
    ]
    return re.sub(r"\0 *", "", syntax.apply_edits(code, edits)) if edits else code


def format_block(opening: str, lines: list[str], separator: str = "\n") -> str:
    """Return ``opening``, and in braces the non-empty ``lines`` joined by ``separator``."""
    # Java strips the common margin of a text block, so its lines can be indented with the rest.
    body_lines = separator.join(filter(None, lines)).split("\n")
    body = "\n".join(f"    {line}" if line else "" for line in body_lines)
    return "\n".join(filter(None, [f"{opening} {{", body, "}"]))


def quote_string(text: str) -> str:
    """Return a string literal for ``text``."""
    return '"' + "".join(map(_escape_character, text)) + '"'


def _escape_character(character: str) -> str:
    if character in syntax.STRING_ESCAPES:
        return syntax.STRING_ESCAPES[character]
    if character.isprintable():
        return character
    code_units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in code_units)
