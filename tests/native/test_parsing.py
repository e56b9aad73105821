"""The parser and the diff, on text that misleads a grammar and on random edits."""

import marshal
from collections.abc import Callable
from random import Random
from typing import Any
from unittest.mock import Mock

import pytest

from shortlist.languages.c import mutation
from shortlist.languages.c.analysis.cache import MIN_CACHED_FILE_BYTES, load_declarations
from shortlist.languages.c.analysis.diff import compare_sources
from shortlist.languages.c.analysis.functions import find_functions
from shortlist.languages.c.analysis.parser import parse_declarations
from shortlist.languages.c.analysis.tokens import ParseError, is_directive, tokenize_source
from shortlist.model.lines import iter_line_numbers
from shortlist.model.rule import Rule
from tests.native.helpers import PROJECTS_DIRECTORY

SOURCES = {
    path.name: path.read_bytes()
    for path in sorted(PROJECTS_DIRECTORY.glob("*/*.[ch]*"))
    if path.stem != "main"
}
BRACKETS = frozenset("()[]{}")


def list_code_tokens(file_name: str) -> list[str]:
    """Return the tokens of the source ``file_name``, without directives."""
    return [text for text in tokenize_source(SOURCES[file_name]).texts if not is_directive(text)]


def join_tokens(texts: list[str]) -> bytes:
    return " ".join(texts).encode("latin-1")


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("class API Node { int size() const { return 1; } };", ["Node::size"]),
        (
            "namespace a::b { template <class T, int N = (1 > 2)> T f(T x) { return x; } }",
            ["a::b::f"],
        ),
        (
            "A::A(int x) : x{x}, y(2) {}\nA::~A() {}\nbool operator<(A, A) { return 0; }",
            ["A::A", "A::~A", "operator<"],
        ),
        ("int old(a, b) int a; char *b; { return a; }", ["old"]),
        ("void (*handler(int n))(void) { return 0; }", ["handler"]),
        (
            "#ifdef A\nint f(int a) {\n#else\nint f(void) {\n#endif\nreturn 0; }\nint g(void) {}",
            ["f", "g"],
        ),
        (
            "auto s = R\"x(} int no() {)x\"; char c = '{'; /* { */ int f() { return 1'000; } // }",
            ["f"],
        ),
        ('extern "C" {\nstruct p *make(void) { return 0; }\n}', ["make"]),
        ("TEST_F(Suite, Case) { f(); }", ["Suite.Case"]),
        ("int table[] = {1, 2}; struct s { int a; }; enum { A };", []),
    ],
)
def test_find_functions(text: str, expected_names: list[str]) -> None:
    assert [function.name for function in find_functions(text.encode())] == expected_names


@pytest.mark.parametrize("file_name", SOURCES)
def test_comments_and_whitespace_only_move_lines(file_name: str) -> None:
    old = SOURCES[file_name].replace(b"__LINE__", b"0")
    rng = Random(file_name)
    prefixes = [b"", b"\n", b"/* { */ ", b"// }\n", b"\t"]
    lines = [rng.choice(prefixes) + line for line in old.split(b"\n")]
    new = b"\xef\xbb\xbf" + b"\n".join(lines).replace(b"\n", b"\r\n")
    diff = compare_sources(old, new)
    assert not (diff.body_edits or diff.added or diff.removed)
    line_pairs = zip(tokenize_source(old).lines, tokenize_source(new).lines, strict=True)
    for old_line, new_line in line_pairs:
        assert new_line in iter_line_numbers(diff.line_map(1 << old_line))


@pytest.mark.parametrize("file_name", SOURCES)
def test_every_token_change_is_detected(file_name: str) -> None:
    texts = list_code_tokens(file_name)
    rng = Random(file_name)
    editable_indexes = [index for index, text in enumerate(texts) if text not in BRACKETS]
    for index in rng.choices(editable_indexes, k=40):
        other_tokens = [texts[other] for other in rng.sample(editable_indexes, 3)]
        replacement = rng.choice(["", "edited", "0.5", *other_tokens]) + " edited"
        edited_texts = [*texts[:index], replacement, *texts[index + 1 :]]
        diff = compare_sources(join_tokens(texts), join_tokens(edited_texts))
        assert diff.body_edits or diff.added or diff.removed, (index, replacement)


@pytest.mark.parametrize("file_name", SOURCES)
def test_every_deleted_bracket_is_a_parse_error(file_name: str) -> None:
    texts = list_code_tokens(file_name)
    bracket_indexes = [index for index, text in enumerate(texts) if text in BRACKETS]
    for index in Random(file_name).choices(bracket_indexes, k=10):
        with pytest.raises(ParseError, match=r"unmatched|unclosed"):
            compare_sources(join_tokens(texts), join_tokens(texts[:index] + texts[index + 1 :]))


def test_deep_nesting_is_a_parse_error() -> None:
    with pytest.raises(ParseError, match="nested"):
        compare_sources(b"", b"namespace a {" * 5000 + b"}" * 5000)


@pytest.mark.parametrize("file_name", SOURCES)
def test_cached_declarations_equal_parsed_ones(file_name: str) -> None:
    def memoize_through_marshal(name: str, compute: Callable[[], Any]) -> Any:
        return marshal.loads(marshal.dumps(compute()))

    text = SOURCES[file_name] + b" " * MIN_CACHED_FILE_BYTES
    declarations = load_declarations(Mock(memoize=memoize_through_marshal), text)
    assert declarations
    assert declarations == parse_declarations(text)
    assert all(isinstance(declaration.kind, Rule) for declaration in declarations)


def test_mutants_cover_macros_headers_and_tables() -> None:
    header_kinds, source_kinds = (
        {each.kind for each in mutation.generate_mutations(path, SOURCES[path])}
        for path in ("shapes.h", "data.c")
    )
    assert {"macro", "header", "type", "attribute"} <= header_kinds
    assert {"table", "operator", "return"} <= source_kinds
