"""``--from TEST``: read an RSpec example, and the set-up of the groups that enclose it."""

import re
from collections.abc import Iterator
from pathlib import Path

from shortlist.extract import syntax
from shortlist.extract.ruby import grammar
from shortlist.extract.syntax import Node, get_field_text, get_text
from shortlist.extract.transcript import OriginTest, TranscriptEntry
from shortlist.model.errors import ShortlistError

_TEST_ID = re.compile(
    r"(?P<file>.+?\.rb)(?::(?P<line>\d+)|\[(?P<position>[\d:]+)\]|::?(?P<description>.+))?"
)
_GROUP_METHODS = {"describe", "context", "feature", "fdescribe", "fcontext"}
_EXAMPLE_METHODS = {"it", "specify", "example", "scenario", "fit"}
_NON_SETUP_METHODS = {
    *_GROUP_METHODS,
    *_EXAMPLE_METHODS,
    *("xit", "xdescribe", "xcontext", "it_behaves_like", "include_examples", "its"),
}


def load_example(test_id: str) -> tuple[OriginTest, list[TranscriptEntry]]:
    """Return the description of the example ``test_id``, and entries for its statements.

    Its ``support`` is the file's preamble, then the heading and set-up of each enclosing group.
    """
    match = _TEST_ID.fullmatch(test_id)
    if not match or not Path(match["file"]).is_file():
        raise ShortlistError(
            f"{test_id}: name an example as FILE:LINE, FILE[1:2] or FILE:DESCRIPTION"
        )
    file = Path(match["file"])
    tree = grammar.parse_source(file.read_text(encoding="utf-8-sig"))
    examples = _iter_examples(tree, [], [])
    paths = [path for path, position in examples if _matches_id(path[-1], position, match)]
    if len(paths) != 1:
        raise ShortlistError(f"{test_id} names {len(paths)} examples: name one as {file}:LINE")
    *groups, example = paths[0]
    support = ["\n".join(_list_setup(tree))]
    for group in groups:
        heading = get_text(group).removesuffix(get_field_text(group, "block")).strip()
        support += [heading, "\n\n".join(_list_setup(group))]
    fixtures = re.findall(r"\b(?:let|subject)!?\(:(\w+)\)", "\n".join(support))
    origin = OriginTest(str(file.resolve()), [*fixtures, "subject"], support)
    statements = map(syntax.get_dedented_text, _list_statements(example))
    return origin, [TranscriptEntry(statement, is_cell=True) for statement in statements]


def _list_statements(node: Node) -> list[Node]:
    block = node.child_by_field_name("block")
    body = block.child_by_field_name("body") if block else node
    return [child for child in body.named_children if child.type != "comment"] if body else []


def _list_setup(node: Node) -> list[str]:
    return [
        syntax.get_dedented_text(child)
        for child in _list_statements(node)
        if get_field_text(child, "method") not in _NON_SETUP_METHODS
    ]


def _iter_examples(
    node: Node, path: list[Node], position: list[int]
) -> Iterator[tuple[list[Node], str]]:
    """Yield for each example in ``node`` its groups and itself, and its RSpec id, such as "1:2"."""
    calls = [
        child
        for child in _list_statements(node)
        if get_field_text(child, "method") in _GROUP_METHODS | _EXAMPLE_METHODS
    ]
    for number, call in enumerate(calls, 1):
        if get_field_text(call, "method") in _GROUP_METHODS:
            yield from _iter_examples(call, [*path, call], [*position, number])
        elif call.child_by_field_name("block"):
            yield [*path, call], ":".join(map(str, [*position, number]))


def _matches_id(example: Node, position: str, test_id: re.Match[str]) -> bool:
    if test_id["line"]:
        return syntax.contains_line(example, int(test_id["line"]))
    if test_id["position"]:
        return position == test_id["position"]
    return (test_id["description"] or "") in get_field_text(example, "arguments")
