"""``--from TEST``: convert a test, with its set-up or its producers, into jshell snippets.

Assertions are omitted, but the calls in them still run.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from shortlist.extract import syntax
from shortlist.extract.java import grammar
from shortlist.extract.java.source_file import OUTPUT_CLASS_NAME
from shortlist.extract.naming import NameAllocator
from shortlist.extract.syntax import Node, get_field_text, get_text
from shortlist.model.errors import ShortlistError

_TEST_ID = re.compile(r"(?P<file>.+\.java)(?::(?P<line>\d+)|(?:#|::?)(?P<name>.+?)(?:\(\))?)?")
# In these, the actual value is the second argument.
_BINARY_ASSERTIONS = {
    *("assertEquals", "assertArrayEquals", "assertInstanceOf", "assertSame", "assertNotEquals"),
}
_FRAMEWORK_PACKAGE = re.compile(r"org\.junit|ch\.unibe\.jexample")
_SETUP_ANNOTATIONS = {"BeforeEach", "Before"}
_FRAMEWORK_ANNOTATIONS = {"Test", "Nested", "AfterEach", "After", *_SETUP_ANNOTATIONS}


def load_snippets(test_id: str) -> tuple[list[str], str | None]:
    """Return the snippets that run ``test_id``, and the variable for its return value, if any."""
    match = _TEST_ID.fullmatch(test_id)
    if not match or not Path(match["file"]).is_file():
        raise ShortlistError(
            f"{test_id}: name a test as FILE#METHOD, FILE#NESTED.METHOD or FILE:LINE"
        )
    text = Path(match["file"]).read_text(encoding="utf-8-sig", errors="replace")
    tree = grammar.parse_source(text)
    methods = (node for node in syntax.walk_tree(tree) if node.type == "method_declaration")
    tests = [method for method in methods if "Test" in _get_annotations(method)]
    selected = [test for test in tests if _matches_id(test, match)]
    if len(selected) != 1:
        choices = ", ".join(map(_get_qualified_name, (selected or tests)[:10])) or "none"
        raise ShortlistError(
            f"{test_id} names {len(selected)} tests: "
            f"choose one as {match['file']}#NAME, from: {choices}"
        )
    snippets = list(_convert_imports(tree))
    for class_node in _list_enclosing_classes(selected[0]):
        snippets += _convert_members(class_node)
    names = NameAllocator(re.findall(r"\w+", text), separator="")
    statements, result_name = _convert_chain(_find_producer_chain(selected[0], tests), names)
    return snippets + statements, result_name


def _convert_imports(tree: Node) -> Iterator[str]:
    for node in tree.children:
        if node.type == "package_declaration":
            yield f"import {get_text(node.named_children[-1])}.*;"
        elif node.type == "import_declaration" and not _FRAMEWORK_PACKAGE.search(get_text(node)):
            yield get_text(node)


def _convert_chain(chain: list[Node], names: NameAllocator) -> tuple[list[str], str | None]:
    snippets: list[str] = []
    result_name, returned_names = None, set[str]()
    for method in chain:
        parameter = get_field_text(method, "parameters")[1:-1].strip()
        if parameter and result_name and parameter.split()[-1] != result_name:
            snippets.append(f"{parameter} = {result_name};")
        result_name = None
        for statement in _list_body(method):
            unpacking = re.fullmatch(r".* (\w+) = fixture\d*\.\1\(\);", get_text(statement))
            if unpacking and unpacking[1] in returned_names:
                continue  # jshell still has the variables that were packed into the record.
            if statement.type != "return_statement" or not statement.named_children:
                snippets += _remove_assertions([statement])
                continue
            result_name = value = get_text(statement.named_children[0])
            returned_names = set(re.findall(r"\w+", value))
            if not value.isidentifier():
                result_name = names.allocate_name("returned")
                snippets.append(f"{get_field_text(method, 'type')} {result_name} = {value};")
    return snippets, result_name


def _get_annotations(member: Node) -> dict[str, str]:
    """Return the arguments of each annotation of ``member``, by its simple name."""
    return {
        get_field_text(node, "name").rpartition(".")[2]: get_field_text(node, "arguments")
        for child in member.children
        if child.type == "modifiers"
        for node in child.named_children
    }


def _list_enclosing_classes(node: Node) -> list[Node]:
    enclosing = syntax.find_ancestor(node, ["class_declaration"])
    return [*_list_enclosing_classes(enclosing), enclosing] if enclosing else []


def _get_qualified_name(method: Node) -> str:
    nodes = [*_list_enclosing_classes(method)[1:], method]
    return ".".join(get_field_text(node, "name") for node in nodes)


def _matches_id(method: Node, test_id: re.Match[str]) -> bool:
    if test_id["line"]:
        return syntax.contains_line(method, int(test_id["line"]))
    if not test_id["name"]:
        return True
    suffix = "." + re.sub(r"[$#/]|::", ".", test_id["name"])
    return f".{_get_qualified_name(method)}".endswith(suffix)


def _list_body(node: Node) -> list[Node]:
    body = node.child_by_field_name("body")
    children = body.named_children if body else []
    return [child for child in children if child.type not in grammar.COMMENT_TYPES]


def _find_producer_chain(method: Node, tests: list[Node]) -> list[Node]:
    """Return the JExample producers in ``tests`` that lead to ``method``, and then ``method``."""
    chain = [method]
    while name := re.search(r"\w+", _get_annotations(chain[0]).get("Given", "")):
        producer = next((test for test in tests if get_field_text(test, "name") == name[0]), None)
        if producer is None or producer in chain:
            raise ShortlistError(
                f"{get_field_text(chain[0], 'name')} has the producer {name[0]}, "
                "which is not an earlier test of its class"
            )
        chain.insert(0, producer)
    return chain


def _convert_members(class_node: Node) -> Iterator[str]:
    """Yield the fields, helpers and types of ``class_node``, and then its set-up statements."""
    members = [
        member
        for member in _list_body(class_node)
        if get_field_text(member, "name") != OUTPUT_CLASS_NAME
    ]
    modifiers = re.compile(r"\A(?:(?:public|private|protected|static|final)\s+)+")
    for member in members:
        if _FRAMEWORK_ANNOTATIONS.isdisjoint(_get_annotations(member)):
            yield modifiers.sub("", syntax.get_dedented_text(member))
    for member in members:
        if _SETUP_ANNOTATIONS & _get_annotations(member).keys():
            yield from _remove_assertions(_list_body(member))


def _remove_assertions(statements: Iterable[Node]) -> Iterator[str]:
    """Yield snippets that have the side effects of ``statements``, and assert nothing."""
    for statement in statements:
        text, assertion = syntax.get_dedented_text(statement), _find_assertion(statement)
        if text.startswith("new Object() {") and text.endswith(".example();"):
            body = next(node for node in syntax.walk_tree(statement) if node.type == "class_body")
            *members, example = body.named_children
            yield from map(syntax.get_dedented_text, members)
            yield from _remove_assertions(_list_body(example))
        elif OUTPUT_CLASS_NAME in get_field_text(statement, "resources"):
            yield from _remove_assertions(_list_body(statement)[:-1])
        elif assertion is None:
            yield text
        elif statement.type == "try_statement":
            action = "\n".join(_remove_assertions(_list_body(statement)))
            yield _suppress_exceptions(f"{{ {action} }}") if "catch" in text else action
        elif snippet := _extract_side_effect(assertion):
            yield snippet


def _find_assertion(statement: Node) -> Node | None:
    for node in syntax.walk_tree(statement):
        is_call = node.type == "method_invocation"
        if is_call and re.match(r"assert[A-Z]|fail$", get_field_text(node, "name")):
            return node
    return None


def _suppress_exceptions(block: str) -> str:
    return f"try {block} catch (Throwable expected) {{}}"


def _extract_side_effect(assertion: Node) -> str | None:
    """Return a snippet that evaluates the actual value of ``assertion``, if that has a call."""
    name = get_field_text(assertion, "name")
    argument_list = assertion.child_by_field_name("arguments")
    arguments = argument_list.named_children if argument_list else []
    if name == "assertThrows" and len(arguments) > 1:
        action = get_field_text(arguments[1], "body") or "{}"
        return _suppress_exceptions(action if action.startswith("{") else f"{{ {action}; }}")
    actual_index = 1 if name in _BINARY_ASSERTIONS else 0
    if actual_index >= len(arguments):
        return None
    actual = arguments[actual_index]
    has_effect = any(
        node.type in grammar.STATEMENT_EXPRESSIONS for node in syntax.walk_tree(actual)
    )
    if has_effect and not re.fullmatch(r"error\d*\.getMessage\(\)", get_text(actual)):
        return f"{get_text(actual)};"
    return None
