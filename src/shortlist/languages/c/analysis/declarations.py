"""What a top-level span defines and references."""

from enum import IntFlag, auto
from typing import NamedTuple

from shortlist.model.lines import Lines, make_line_range
from shortlist.model.rule import Rule


class DeclarationFlag(IntFlag):
    LOCAL = auto()  # It is visible only in the translation units that include its file.
    MEMBER = auto()
    # Even in C++, only code that names it can use it, and initializing it runs no code.
    NAME_ONLY = auto()
    MACRO_DEFINED = auto()  # A function whose header is a macro call.
    GTEST_CASE = auto()
    # A function that the compiler may evaluate, or deduce a type from.
    COMPILE_TIME = auto()
    HAS_ATTRIBUTE = auto()
    AMBIGUOUS = auto()  # It is parsed as a function, but may be a type or a table.


class Declaration(NamedTuple):
    """A function, type, object, macro, macro call or other directive.

    ``kind`` is the rule that reports an edit to it: ``SIGNATURE`` for a function definition, or
    ``PROTOTYPE``, ``GLOBAL``, ``TYPE``, ``MACRO``, ``DIRECTIVE`` or ``EXPANSION``. The other fields
    must be of built-in types, because the cache marshals them.
    """

    kind: Rule
    first_line: int
    last_line: int
    display_name: str = ""
    defined_names: frozenset[str] = frozenset()
    references: frozenset[str] = frozenset()  # Its identifiers, outside a function's body.
    body_references: frozenset[str] = frozenset()
    flags: int = 0  # Of ``DeclarationFlag``.
    paste_patterns: tuple[str, ...] = ()  # What a macro builds with ##, with * for each argument.
    include_operand: str = ""  # The included path, with its opening quote or angle bracket.

    @property
    def lines(self) -> Lines:
        return make_line_range(self.first_line, self.last_line)

    @property
    def is_function(self) -> bool:
        return self.kind is Rule.SIGNATURE

    def has_flag(self, flags: int) -> bool:
        """Return True if any of ``flags`` is set."""
        return bool(self.flags & flags)
