"""Mutations of data files and of unparsed languages. This implements ``MutationSupport``."""

import re
from collections.abc import Iterator
from itertools import islice

from shortlist.impact.language import is_source_code
from shortlist.impact.token_mutation import mutate_integers, mutate_operators
from shortlist.model.mutant import Mutation

MAX_MATCHES_PER_PATTERN = 200
_WORD_END = re.compile(rb"(?<=[A-Za-z]{2})\b")
_NONBLANK_LINE = re.compile(rb"(?m)^.*\S.*\n")


def generate_mutations(path: str, content: bytes) -> Iterator[Mutation]:
    """Yield the mutations of the file at ``path``, which has ``content``."""
    if is_source_code(path):
        yield from mutate_integers(content, "literal")
        yield from mutate_operators(content, "operator")
    else:
        yield from _mutate_data(content)


def is_valid_mutant(content: bytes) -> bool:
    """Return True, because there is no parser to check ``content`` with."""
    return True


def is_test_support_file(path: str) -> bool:
    """Return False, because no convention is known for ``path``."""
    return False


def _mutate_data(content: bytes) -> Iterator[Mutation]:
    yield Mutation("data", 0, len(content), None)
    if b"\0" in content:
        middle = len(content) // 2
        yield Mutation("data", middle, middle + 1, bytes([content[middle] ^ 1]))
        return
    yield from islice(mutate_integers(content, "data"), MAX_MATCHES_PER_PATTERN)
    for pattern, replacement in ((_WORD_END, b"XX"), (_NONBLANK_LINE, b"")):
        for match in islice(pattern.finditer(content), MAX_MATCHES_PER_PATTERN):
            yield Mutation("data", *match.span(), replacement)
