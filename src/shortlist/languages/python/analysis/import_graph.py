"""Which lines and modules import a module."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from shortlist.languages.python.analysis.codebase import Codebase, get_module_stem
from shortlist.model import keys
from shortlist.model.baseline import RowIndex
from shortlist.model.lines import Lines, make_line_range

# A scan is several times as fast as parsing every file. A match inside a string adds an edge.
_IMPORT_STATEMENT = re.compile(
    rb"(?:^|[;:])[ \t]*(?:lazy[ \t]+)?(?:from[ \t]*([\w.\x80-\xff]+)[\s\\]+)?import\b[ \t]*"
    rb"(\((?:[^)#]|#.*)*\)|(?:[^\n;#\\]|\\\r?\n)+)",
    re.MULTILINE,
)
_COMPUTED_IMPORT = re.compile(
    rb"(?:import_module|__import__|importorskip|import_string|resolve_name|getmodule|run_module)"
    rb"""\b(?!\(\s*["'][\w.:]+["']\s*[,)]|[ \t]*(?:\r?\n|,))|sys\.modules\b(?!\[__name__\])"""
)
# What follows the function's name: a constant start of the module's name, or a constant package.
_CONSTANT_PREFIX = re.compile(
    rb"""\(\s*(?:f?["']\.*([\w.]+)[{%"']|[^,()]+,\s*(?:package=)?["']([\w.]+)["']\s*\))"""
)
_LOADER_LITERALS = (
    b"import_",
    b"importorskip",
    b"resolve_name",
    b"getmodule",
    b"run_module",
    b".modules",
)
_NAME_IN_STRING = re.compile(
    rb"""["'](?:(?P<prefix>\w+(?:\.\w+)*)\.["'{%]|(?P<star>from [\w.]+) import \*"""
    rb"""|(?P<name>\w+(?:\.\w+)+|\w+(?=:\w))[\w.:]*["'])"""
)
_CONSTANT_IMPORT = re.compile(
    rb"""(?:import_module|__import__|importorskip|run_module)\(\s*["'](?P<name>[\w.]+)"""
)


class ImportSite(NamedTuple):
    path: str
    lines: Lines
    is_unconditional: bool = False  # It runs whenever ``path`` is imported.
    member: str = ""  # What a ``from`` import takes, which may be a submodule.
    spelled_name: str = ""  # The dotted name in a string, or "*" if it is computed.


class Importers(NamedTuple):
    modules: dict[
        str, tuple[str, ImportSite] | None
    ]  # Each with the module and site that led here.
    sites: list[tuple[str, ImportSite]]  # Imports in functions, each with the module it imports.


def iter_import_statements(path: str, text: bytes) -> Iterator[tuple[str, ImportSite]]:
    """Yield each name that ``text``, the content of ``path``, imports, with its site.

    ``from a import b`` yields ``a.b``, and ``import a.b`` also ``a``. Leading dots are retained.
    """
    for line, match in _iter_matches(_IMPORT_STATEMENT, text.removeprefix(b"\xef\xbb\xbf")):
        lines = make_line_range(line, line + match[0].count(b"\n"))
        listed = re.sub(r"#.*|\sas\s+\w+", "", match[2].decode(errors="replace"))
        names = re.findall(r"[\w.*]+", listed)
        if base := (match[1] or b"").decode(errors="replace"):
            names = [base + ("" if base.endswith(".") else ".") + name for name in names]
        else:
            names += [name.partition(".")[0] for name in names if "." in name]
        for name in names:
            member = name.rpartition(".")[2] if base else ""
            yield name, ImportSite(path, lines, match[0][:1].isalpha(), member)


def _iter_matches(pattern: re.Pattern[bytes], text: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each match of ``pattern`` in ``text``, with the number of its first line."""
    line, position = 1, 0
    for match in pattern.finditer(text):
        line += text.count(b"\n", position, match.start())
        position = match.start()
        yield line, match


class ImportGraph:
    def __init__(self, code: Codebase) -> None:
        self.code = code
        self._baseline = code.baseline
        self.resolve_name = cache(self._resolve_name)

    def find_importers(self, paths: Iterable[str]) -> Importers:
        """Return the modules whose import reaches any of ``paths``, including those."""
        importers = Importers(dict.fromkeys(paths), [])
        pending = list(importers.modules)
        for path in pending:
            for site in self.iter_import_sites(path):
                importer_paths = self.list_importing_modules(site)
                if not site.is_unconditional:
                    importers.sites.append((path, site))
                for importer in importer_paths:
                    if importer not in importers.modules:
                        importers.modules[importer] = path, site
                        pending.append(importer)
        return importers

    def iter_import_sites(self, path: str) -> Iterator[ImportSite]:
        """Yield the lines that import the module ``path``, or may import it by a computed name."""
        yield from self._sites_by_module.get(path, ())
        if path.endswith("/__init__.py"):
            package = path.removesuffix("__init__.py")
            members = (member for member in self.code.paths if member.startswith(package))
            yield from (ImportSite(member, 0, is_unconditional=True) for member in members)
        if not self.code.is_test_file(path) and not self.is_plugin(path):
            yield from (site for prefix, site in self._computed_sites if prefix in path)

    def list_outside_sites(self, top_level_name: str) -> list[ImportSite]:
        """Return the lines that import or spell the module ``top_level_name`` of a library."""
        return self._sites_by_name.get(top_level_name, [])

    def list_imported_packages(self) -> list[str]:
        """Return the first component of each absolute name that is imported or spelled."""
        return list(filter(None, self._sites_by_name))

    def list_sites_with_component(self, component: str) -> list[ImportSite]:
        """Return the lines that import or spell a dotted name that has ``component``."""
        return [site for name, site in self._named_sites if component in name.split(".")]

    def is_plugin(self, path: str) -> bool:
        """Return True if pytest loaded ``path`` as a conftest or a plugin."""
        if posixpath.basename(path) == "conftest.py":
            return True
        is_other_kind = self.code.is_test_file(path) or path.endswith("__init__.py")
        is_imported = keys.IMPORTED + path in self._baseline.digests
        return is_imported and not is_other_kind and self.code.get_importer(path) == "pytest"

    def get_test_prefix(self, path: str) -> str | None:
        """Return the prefix of the test files to which all of the module ``path`` applies."""
        if self.code.get_importer(path) == "library":
            return ""
        if posixpath.basename(path) == "conftest.py":
            return path.removesuffix("conftest.py")
        if self.is_plugin(path):
            return ""
        return path if self.code.is_test_file(path) else None

    def list_collection_rows(self, prefix: str) -> list[RowIndex]:
        """Return the collection records of the test files that start with ``prefix``."""
        shared_rows = self._baseline.shared_indexes.items()
        return [
            i for (kind, path), i in shared_rows if kind == "listing" and path.startswith(prefix)
        ]

    def list_importing_modules(self, site: ImportSite) -> list[str]:
        """Return the modules that ran ``site`` as they were imported."""
        if site.is_unconditional or self.code.get_importer(site.path) is None:
            return [site.path]
        rows = self.code.find_rows(site.path, site.lines) & self.code.top_level_rows
        return sorted({self._baseline.rows[index].path for index in rows})

    @cached_property
    def _computed_sites(self) -> list[tuple[str, ImportSite]]:
        """Imports by a computed name, each with a part of every path that it may import."""
        sites = []
        for path in self.code.paths:
            text = self.code.get_text(path)
            has_loader = any(literal in text for literal in _LOADER_LITERALS)
            for line, match in _iter_matches(_COMPUTED_IMPORT, text) if has_loader else ():
                constant = _CONSTANT_PREFIX.match(text, match.end())
                prefix = (constant[1] or constant[2]).decode() if constant else ""
                if match[0] not in (
                    b"import_module",
                    b"importorskip",
                ):  # Others take attributes too.
                    prefix = prefix.partition(".")[0]
                sites.append(
                    (
                        prefix.rstrip(".").replace(".", "/"),
                        ImportSite(path, 1 << line, spelled_name="*"),
                    )
                )
        return sites

    @cached_property
    def _named_sites(self) -> list[tuple[str, ImportSite]]:
        """Import statements, and strings such as ``patch("shop.RATE")``, with the name in each."""
        sites: list[tuple[str, ImportSite]] = []
        for path in self.code.paths:
            text = self.code.get_text(path)
            sites += iter_import_statements(path, text)
            has_loader = any(literal in text for literal in _LOADER_LITERALS)
            for pattern in (
                (_NAME_IN_STRING, _CONSTANT_IMPORT) if has_loader else (_NAME_IN_STRING,)
            ):
                for line, match in _iter_matches(pattern, text):
                    name = match[match.lastgroup or 0].decode().removeprefix("from ")
                    # The rest of the name is computed, so it may be that of any global.
                    member = "" if match.lastgroup == "name" else "*"
                    sites.append((name, ImportSite(path, 1 << line, False, member, name)))
        return sites

    @cached_property
    def _sites_by_name(self) -> dict[str, list[ImportSite]]:
        sites = defaultdict(list)
        for name, site in self._named_sites:
            sites[name.partition(".")[0]].append(site)
        return sites

    @cached_property
    def _sites_by_module(self) -> dict[str, dict[ImportSite, None]]:
        sites: dict[str, dict[ImportSite, None]] = defaultdict(dict)
        for name, site in self._named_sites:
            directory = posixpath.dirname(site.path) if name.startswith(".") else ""
            for path in self.resolve_name(directory, name):
                sites[path][site] = None
        return sites

    def _resolve_name(self, directory: str, name: str) -> list[str]:
        """Return the recorded modules that importing ``name`` in ``directory`` may load last."""
        components = name.lstrip(".").split(".")
        level = len(name) - len(name.lstrip("."))
        for length in range(len(components), -1 if level else 0, -1):
            if level:
                parts = [directory, *[".."] * (level - 1), *components[:length]]
                target = posixpath.normpath(posixpath.join(*parts))
                candidates = (f"{target}.py", f"{target}/__init__.py".removeprefix("./"))
                paths = [path for path in candidates if path in self.code.paths]
            else:
                paths = self._find_absolute_modules(components[:length])
            if paths:
                return paths
        return []

    def _find_absolute_modules(self, components: list[str]) -> list[str]:
        suffix, paths = "/" + "/".join(components), []
        for path in self._paths_by_stem.get(components[-1], ()):
            module = "/" + path.rpartition(".")[0].removesuffix("/__init__")
            if module.endswith(suffix):
                # The short name of a module inside a package denotes a library, if there is one.
                is_in_package = f"{module.removesuffix(suffix)}/__init__.py"[1:] in self.code.paths
                if not (is_in_package and self.is_installed(components[0])):
                    paths.append(path)
        return paths

    def is_installed(self, top_level_name: str) -> bool:
        """Return True if a module outside the project has the name ``top_level_name``."""
        is_standard = top_level_name in sys.stdlib_module_names
        return is_standard or self.code.tree.get_digest(keys.MODULE + top_level_name) == "found"

    @cached_property
    def _paths_by_stem(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self.code.paths:
            paths[get_module_stem(path)].append(path)
        return paths
