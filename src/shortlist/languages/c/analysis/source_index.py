"""An index of the C and C++ files in a baseline: declarations, references and translation units."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from shortlist.impact.language import is_parsed_source
from shortlist.languages.c import naming
from shortlist.languages.c.analysis.cache import load_declarations
from shortlist.languages.c.analysis.declarations import Declaration, DeclarationFlag
from shortlist.languages.c.analysis.directives import get_included_name
from shortlist.model import keys
from shortlist.model.baseline import Baseline, RowIndex
from shortlist.model.rule import Rule
from shortlist.model.tree import Edit, Tree

MAX_PASTED_ARGUMENTS = 4  # A macro that pastes more is assumed to build any identifier.
# A table for ``bytes.translate`` that replaces every byte outside identifiers with a space.
_IDENTIFIER_BYTES_TABLE = re.sub(rb"\W", b" ", bytes(range(256)))
_ATTRIBUTE_SYNTAX = re.compile(rb"__attribute|\[\[|__declspec|asm")
_MACRO_DEFINITION = re.compile(rb"#\s*define\s+(\w+)")


class SourceIndex:
    """Reads each file as it was when the tests ran, and parses it only if a query requires that."""

    def __init__(self, baseline: Baseline, tree: Tree, edits: Sequence[Edit]) -> None:
        self._baseline = baseline
        self._tree = tree
        self._edited_texts = {edit.path: edit.old or edit.new or b"" for edit in edits}
        self._declarations: dict[str, list[Declaration] | None] = {}
        self._reference_indexes: dict[str, dict[str, list[Declaration]]] = {}
        self._units: dict[str, frozenset[RowIndex]] = {}
        self._attribute_macros: dict[frozenset[str], set[str]] = {}

    def get_declarations(self, path: str) -> list[Declaration] | None:
        """Return the declarations in the file at ``path``, or None if it does not parse."""
        if path not in self._declarations:
            self._declarations[path] = load_declarations(self._tree, self._read_text(path))
        return self._declarations[path]

    def get_units(self, path: str) -> frozenset[RowIndex]:
        """Return the scope rows of the translation units that include ``path``.

        Return none if any test's lines in that file come from a report, which names no units.
        """
        if path not in self._units:
            rows, column = self._baseline.rows, self._baseline.get_column(keys.CODE + path)
            built_rows = self._baseline.get_column(naming.NATIVE_BUILD_TAG)
            is_reported = any(rows[i].kind == "test" and i not in built_rows for i in column)
            units = (
                index
                for index in column
                if rows[index].kind == "scope" and rows[index].name.startswith(naming.UNIT_PREFIX)
            )
            self._units[path] = frozenset(() if is_reported else units)
        return self._units[path]

    def iter_references(
        self, name: str, units: frozenset[RowIndex] | None
    ) -> Iterator[tuple[str, Declaration | None]]:
        """Yield the path and the declaration of each reference to ``name`` in ``units``.

        ``units`` is None for all files. A macro in any file counts if it can build ``name`` with
        ##. The declaration is None for a file that contains ``name`` and does not parse.
        """
        encoded_name = name.encode("latin-1", "replace")
        for path, text in self._texts.items():
            if encoded_name in text and not (units and units.isdisjoint(self.get_units(path))):
                if self.get_declarations(path) is None:
                    yield path, None
                for declaration in self._get_reference_index(path).get(name, ()):
                    yield path, declaration
        for pattern, macros in self._macros_by_paste_pattern.items():
            if pattern.count("*") > MAX_PASTED_ARGUMENTS or self._can_paste(name, pattern):
                yield from macros

    def is_referenced(self, name: str) -> bool:
        """Return True if anything other than a declaration of ``name`` may reference it."""
        return any(
            declaration is None or name not in declaration.defined_names
            for _, declaration in self.iter_references(name, None)
        )

    def has_attribute(self, declaration: Declaration, attributes: frozenset[str]) -> bool:
        """Return True if ``declaration`` has one of ``attributes``, directly or through a macro."""
        references = declaration.references
        # Most attribute names are also common identifiers, so the attribute syntax must be present.
        if declaration.has_flag(DeclarationFlag.HAS_ATTRIBUTE) and references & attributes:
            return True
        if attributes not in self._attribute_macros:
            self._attribute_macros[attributes] = self._find_attribute_macros(attributes)
        return not references.isdisjoint(self._attribute_macros[attributes])

    def has_macro(self, names: Collection[str]) -> bool:
        """Return True if any file defines one of ``names`` as a macro."""
        return not self._macro_names.isdisjoint(names)

    def find_included_paths(self, include_operand: str) -> list[str]:
        """Return the indexed files that have the base name in ``include_operand``."""
        base_name = get_included_name(include_operand)
        return [path for path in self._paths if posixpath.basename(path) == base_name]

    def is_cpp(self, path: str) -> bool:
        """Return True if ``path`` may be compiled as C++, whose rules are more conservative.

        That includes a header that no known translation unit includes.
        """
        if units := self.get_units(path):
            return not units.isdisjoint(self._baseline.get_column(naming.CPP_UNIT_TAG))
        return naming.get_suffix(path) not in naming.C_SOURCE_SUFFIXES

    def is_standalone_source(self, path: str) -> bool:
        """Return True if ``path`` is a source file that no indexed file includes."""
        if naming.get_suffix(path) not in naming.SOURCE_SUFFIXES:
            return False
        base_name = posixpath.basename(path).encode("utf-8", "surrogateescape")
        include_pattern = re.compile(rb'["</]%s[">]' % re.escape(base_name))
        return not any(map(include_pattern.search, self._texts.values()))

    def _read_text(self, path: str) -> bytes:
        if path in self._edited_texts:
            return self._edited_texts[path]
        return self._tree.read_file(path) or b""

    def _get_reference_index(self, path: str) -> dict[str, list[Declaration]]:
        """Return the declarations in the file at ``path``, by each name that they reference."""
        if path not in self._reference_indexes:
            index = self._reference_indexes[path] = {}
            for declaration in self.get_declarations(path) or ():
                for name in declaration.references | declaration.body_references:
                    index.setdefault(name, []).append(declaration)
        return self._reference_indexes[path]

    def _find_attribute_macros(self, attributes: frozenset[str]) -> set[str]:
        """Return the macros that expand to one of ``attributes``, directly or transitively."""
        paths = [path for path, text in self._texts.items() if _ATTRIBUTE_SYNTAX.search(text)]
        new_names = {
            macro.display_name
            for macro in self._iter_referencing_macros(attributes, paths)
            if macro.has_flag(DeclarationFlag.HAS_ATTRIBUTE)
        }
        names: set[str] = set()
        while new_names:
            names |= new_names
            macros = self._iter_referencing_macros(new_names, self._paths)
            new_names = {macro.display_name for macro in macros} - names
        return names

    def _iter_referencing_macros(
        self, names: Collection[str], paths: list[str]
    ) -> Iterator[Declaration]:
        """Yield the macros in the files ``paths`` that reference any of ``names``."""
        encoded_names = [name.encode("latin-1") for name in names]
        for path in paths:
            if any(name in self._texts[path] for name in encoded_names):
                for macro in self.get_declarations(path) or ():
                    if macro.kind is Rule.MACRO and not macro.references.isdisjoint(names):
                        yield macro

    def _can_paste(self, name: str, pattern: str) -> bool:
        """Return True if ``pattern`` matches ``name``, with an indexed identifier for each *."""
        literal, wildcard, remaining_pattern = pattern.partition("*")
        if not wildcard or not name.startswith(literal):
            return name == pattern
        remainder = name[len(literal) :]
        return any(
            self._can_paste(remainder[length:], remaining_pattern)
            and remainder[:length].encode("latin-1", "replace") in self._identifiers
            for length in range(len(remainder) + 1)
        )

    @cached_property
    def _paths(self) -> list[str]:
        """The recorded C and C++ files, and the files with other suffixes that they include."""
        return [
            path
            for path in self._baseline.list_subjects(keys.CODE)
            if naming.is_native(path) or (not is_parsed_source(path) and self.get_units(path))
        ]

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        return {path: self._read_text(path) for path in self._paths}

    @cached_property
    def _macro_names(self) -> set[str]:
        texts = self._texts.values()
        return {name.decode() for text in texts for name in _MACRO_DEFINITION.findall(text)}

    @cached_property
    def _macros_by_paste_pattern(self) -> dict[str, list[tuple[str, Declaration]]]:
        macros = defaultdict(list)
        for path, text in self._texts.items():
            if b"##" in text:
                for macro in self.get_declarations(path) or ():
                    for pattern in macro.paste_patterns:
                        macros[pattern].append((path, macro))
        return macros

    @cached_property
    def _identifiers(self) -> set[bytes]:
        """Every possible operand of ##, including the empty argument."""
        texts = self._texts.values()
        return {b""}.union(*(text.translate(_IDENTIFIER_BYTES_TABLE).split() for text in texts))
