"""Mutations of numbers and operators that need no parser. Languages share them."""

import re
from collections.abc import Iterator

from shortlist.model.mutant import Mutation

OPERATOR_REPLACEMENTS = {
    b"==": b"!=",
    b"!=": b"==",
    b"<=": b"<",
    b">=": b">",
    b"<": b"<=",
    b">": b">=",
    b"<<": b">>",
    b">>": b"<<",
    b"&&": b"||",
    b"||": b"&&",
    b"+": b"-",
    b"-": b"+",
    b"*": b"+",
    b"/": b"*",
    b"&": b"|",
    b"|": b"&",
    b"+=": b"-=",
    b"-=": b"+=",
    b"|=": b"&=",
    b"++": b"--",
    b"--": b"++",
}
_INTEGER = re.compile(rb"(?<![\w.\\])(0[xX][0-9a-fA-F]{1,16}|[1-9]\d{0,17}|0)(?=[uUlL]*\b)")
# Requiring spaces excludes templates, pointers and signs.
_BINARY_OPERATOR = re.compile(rb"(?<= )(==|!=|<=|>=|<<|>>|&&|\|\||[-+*/<>&|])(?= )")


def mutate_integers(text: bytes, kind: str, offset: int = 0) -> Iterator[Mutation]:
    """Yield a mutation of ``kind`` that increments each integer in ``text``.

    ``offset`` is the position of ``text`` in its file.
    """
    for match in _INTEGER.finditer(text):
        template = b"%#x" if match[1].lower().startswith(b"0x") else b"%d"
        replacement = template % (int(match[1], 0) + 1)
        yield Mutation(kind, offset + match.start(), offset + match.end(), replacement)


def mutate_operators(text: bytes, kind: str, offset: int = 0) -> Iterator[Mutation]:
    """Yield a mutation of ``kind`` that replaces each binary operator in ``text``.

    ``offset`` is the position of ``text`` in its file.
    """
    for match in _BINARY_OPERATOR.finditer(text):
        replacement = OPERATOR_REPLACEMENTS[match[1]]
        yield Mutation(kind, offset + match.start(), offset + match.end(), replacement)
