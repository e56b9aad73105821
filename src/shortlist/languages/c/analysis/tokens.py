"""Tokenize C and C++. Comments and whitespace are dropped, and a directive is one token."""

import codecs
import re
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""[ \t\f\v]*(
        \n | \\[ \t]*\n
      | (?:u8|[uUL])?R"([^\s()\\]{0,16})\(.*?(?:\)\2"|\Z)
      | (?:u8|[uUL])?(?:"(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+')\w*
      | [A-Za-z_$\x80-\xff][\w$\x80-\xff]*
      | \.?\d(?:[eEpP][+-]|'?[\w.])*
      | //(?:\\[ \t]*\n|[^\n])*+ | /\*.*?(?:\*/|\Z)
      | \.\.\. | <=> | ->\*? | :: | \+\+ | -- | && | \|\| | \#\#
      | (?:<<|>>|[-+*/%&|^!=<>])= | << | >> | \.\*
      | [^ \t\f\v] | \Z
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_IDENTIFIER = re.compile(r"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*")
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_DIRECTIVE_SEPARATOR = "\0"  # Joins the parts of a directive into one token.
_DIRECTIVE_PREFIX = "#" + _DIRECTIVE_SEPARATOR

# An empty part after the name of a function-like macro. It distinguishes ``#define F(x)`` from
# the object-like ``#define F (x)``.
FUNCTION_MACRO_MARKER = ""


class ParseError(Exception):
    """The brackets are unbalanced, scopes are nested too deeply, or the file has ``#line``."""


@dataclass
class Tokens:
    """The tokens of one file. A text has one character per byte, whatever the file's encoding."""

    texts: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # The line number of each token.
    closing_indexes: dict[int, int] = field(default_factory=dict)  # By opening bracket's index.

    def get_closing_index(self, index: int) -> int:
        """Return the index of the bracket that closes the one at ``index``, or else ``index``."""
        return self.closing_indexes.get(index, index)

    def get_enclosed_texts(self, opening_index: int) -> list[str]:
        """Return the tokens between the bracket at ``opening_index`` and its closing bracket."""
        return self.texts[opening_index + 1 : self.get_closing_index(opening_index)]

    def get_text(self, index: int) -> str:
        """Return the token at ``index``, or "" past the end of the file."""
        return self.texts[index] if index < len(self.texts) else ""


def is_identifier(text: str) -> bool:
    """Return True if the token ``text`` is an identifier or a keyword."""
    return _IDENTIFIER.fullmatch(text) is not None


def is_directive(text: str) -> bool:
    """Return True if the token ``text`` is a preprocessor directive."""
    return text.startswith(_DIRECTIVE_PREFIX)


def split_directive(directive: str) -> list[str]:
    """Return the keyword of the token ``directive``, followed by its operands."""
    return directive.split(_DIRECTIVE_SEPARATOR)[1:]


def decode_for_display(text: str) -> str:
    """Return the token ``text`` with its bytes decoded as UTF-8."""
    return text.encode("latin-1").decode(errors="replace")


def tokenize_source(content: bytes) -> Tokens:
    """Return the tokens of ``content`` with their brackets matched, or raise ``ParseError``."""
    source = re.sub(r"\r\n?", "\n", content.removeprefix(codecs.BOM_UTF8).decode("latin-1")) + "\n"
    tokens = Tokens()
    texts, lines = tokens.texts, tokens.lines
    line_number, is_line_start = 1, True
    directive_parts: list[str] = []
    for match in _TOKEN.finditer(source):
        text = match[1]
        if text == "\n":
            if len(directive_parts) > 1:
                texts.append(_DIRECTIVE_SEPARATOR.join(directive_parts))
            elif directive_parts:  # A lone # has no effect.
                lines.pop()
            line_number, is_line_start, directive_parts = line_number + 1, True, []
            continue
        if not text or text.startswith(("//", "/*", "\\")):
            pass
        elif directive_parts:
            # The whole match includes leading whitespace, so it is "(" only if there is none.
            if match[0] == "(" and len(directive_parts) == 3 and directive_parts[1] == "define":
                directive_parts.append(FUNCTION_MACRO_MARKER)
            directive_parts.append(text)
        else:
            lines.append(line_number)
            if text == "#" and is_line_start:
                directive_parts = [text]
            else:
                # The value of __LINE__ changes when it moves, so its token must change too.
                texts.append(f"{text}{line_number}" if text == "__LINE__" else text)
            is_line_start = False
        if "\n" in text:
            line_number += text.count("\n")
    del lines[len(texts) :]
    _match_brackets(tokens)
    return tokens


def _match_brackets(tokens: Tokens) -> None:
    """Fill in ``tokens.closing_indexes``.

    If a branch of an ``#if`` opens or closes a bracket, those of the later branches are ignored.
    """
    texts, lines = tokens.texts, tokens.lines
    open_indexes: list[int] = []
    conditionals: list[tuple[int, bool]] = []  # The depth and ``is_matching`` at each open #if.
    is_matching = True
    for index, text in enumerate(texts):
        if text in _CLOSING_BRACKETS:
            if is_matching:
                open_indexes.append(index)
        elif text in (")", "]", "}"):
            if is_matching:
                if not open_indexes or _CLOSING_BRACKETS[texts[open_indexes[-1]]] != text:
                    raise ParseError(f"unmatched {text!r} at line {lines[index]}")
                tokens.closing_indexes[open_indexes.pop()] = index
        elif text[0] == "#" and is_directive(text):
            keyword = split_directive(text)[0]
            if keyword == "line" or keyword.isdigit():
                raise ParseError(f"a #line directive at line {lines[index]} renumbers the file")
            if keyword.startswith("if"):
                conditionals.append((len(open_indexes), is_matching))
            elif keyword.startswith("el") and conditionals:
                is_matching = is_matching and len(open_indexes) == conditionals[-1][0]
            elif keyword == "endif" and conditionals:
                is_matching = conditionals.pop()[1]
    if open_indexes:
        raise ParseError(f"unclosed {texts[open_indexes[-1]]!r} at line {lines[open_indexes[-1]]}")
