"""What a language provides, and which language a file or a key belongs to."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from posixpath import splitext
from types import ModuleType
from typing import NamedTuple, Protocol

from shortlist.config.languages import import_languages
from shortlist.impact.affected_records import AffectedRecords
from shortlist.model.lines import LineMap, Lines
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule
from shortlist.model.tree import DigestProvider, Edit, FunctionSpan, Tree
from shortlist.workspace.tree import WorkingTree

# Languages whose tests are selected through their coverage reports.
_OTHER_CODE_SUFFIXES = frozenset(
    ".cjs .cs .dart .ex .exs .f90 .go .java .js .jsx .kt .lua .m .mjs .php .pl .pm .pyx .r .rb .rs "  # noqa: SIM905
    ".scala .sh .swift .ts .tsx .zig".split()
)


class InputKind(NamedTuple):
    """How a change to a kind of key is reported."""

    rule: Rule
    message: str  # With {} for the key's subject, unless that is a path.
    is_path: bool = False
    affects_all_users: bool = True  # If False, the language's ``analyze_edits`` decides.


class LanguageSupport(Protocol):
    """A language's whole interface. Its module loads for every plan, so it imports lazily."""

    package: str
    suffixes: tuple[str, ...] = ()  # Lower case. Empty for the language of all other files.
    root_markers: tuple[str, ...] = ()  # Files that mark a project's root where there is no git.
    input_kinds: Mapping[str, InputKind] = {}  # By the prefix of the keys that it computes.
    suite_classes: Mapping[str, str] = {}  # By suite kind: "module:class", within ``package``.

    # Syntax, for reports of changes, gaps and callers.
    constructor_names: tuple[str, ...] = ()  # Methods that run when their class is called.
    function_keyword: str = ""  # What precedes a function's name in its definition, if anything.
    functions_can_share_lines: bool = True
    executes_function_headers: bool = False  # A header runs when the function is defined.
    exclusion_pattern: bytes = b""  # Matches a line that coverage excludes, with its block.

    @abstractmethod
    def find_functions(self, text: bytes) -> list[FunctionSpan]:
        """Return the functions in ``text``, or none if it does not parse."""

    @abstractmethod
    def find_statements(self, text: bytes) -> list[Lines]:
        """Return the lines of each executable statement; for a compound one, of its header."""

    @abstractmethod
    def strip_comments(self, text: bytes, keep_strings: bool = True) -> bytes:
        """Return ``text`` without comments, and without strings unless ``keep_strings``.

        Line numbers are preserved.
        """

    @abstractmethod
    def is_test_file(self, path: str) -> bool:
        """Return True if ``path`` follows the language's naming convention for test files."""

    @abstractmethod
    def analyze_edits(
        self,
        edits: Sequence[Edit],
        changed_inputs: Mapping[str, Reason],
        tree: Tree,
        affected: AffectedRecords,
    ) -> dict[str, LineMap]:
        """Mark in ``affected`` all that ``edits`` can break, and return each file's line map.

        ``changed_inputs`` are the other keys that changed. Their users are marked already.
        """

    @abstractmethod
    def create_digest_provider(self, tree: WorkingTree) -> DigestProvider:
        """Return the object that computes the digests of ``input_kinds`` for ``tree``."""

    def find_syntax_error(self, text: bytes) -> str | None:
        """Return why ``text`` cannot be analyzed, if the language can tell."""
        return None

    def import_component(self, name: str) -> ModuleType | None:
        """Return the language's optional module ``name``. The calling layer defines its API."""
        module_name = f"{self.package}.{name}"
        return import_module(module_name) if find_spec(module_name) else None


def get_languages() -> tuple[LanguageSupport, ...]:
    """Return the registered languages. The last is the one for all other files."""
    return import_languages()


def get_language(path: str) -> LanguageSupport:
    """Return the language of the file at ``path``."""
    return _get_language_for_suffix(splitext(path)[1].lower())


def is_parsed_source(path: str) -> bool:
    """Return True if ``path`` is in a language that shortlist parses."""
    return bool(get_language(path).suffixes)


@cache
def _get_language_for_suffix(suffix: str) -> LanguageSupport:
    *parsed_languages, fallback = get_languages()
    return next((each for each in parsed_languages if suffix in each.suffixes), fallback)


def is_source_code(path: str) -> bool:
    """Return True if ``path`` is in any programming language, parsed or not."""
    return is_parsed_source(path) or splitext(path)[1].lower() in _OTHER_CODE_SUFFIXES
