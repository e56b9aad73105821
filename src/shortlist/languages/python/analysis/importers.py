"""Mark every test whose imports reach a module. This is the fallback for edits at import time."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from shortlist.impact.affected_records import AffectedRecords
from shortlist.languages.python.analysis.codebase import Rows, get_module_stem
from shortlist.languages.python.analysis.import_graph import ImportGraph, ImportSite
from shortlist.model import keys
from shortlist.model.baseline import RowIndex
from shortlist.model.lines import get_first_line
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule


def find_importer_rows(graph: ImportGraph, paths: Iterable[str]) -> Rows:
    """Return the rows that ``ImporterMarker.mark_importers`` would mark for ``paths``."""
    affected = AffectedRecords(graph.code.baseline)
    ImporterMarker(graph, affected).mark_importers(paths, Reason(Rule.MODULE, ""))
    return frozenset(affected.reasons) - graph.code.top_level_rows


class ImporterMarker:
    def __init__(self, graph: ImportGraph, affected: AffectedRecords) -> None:
        self.graph = graph
        self.affected = affected
        self._code = graph.code
        self._baseline = affected.baseline
        self._marked_modules: set[str] = set()

    def mark_importers(self, paths: Iterable[str], reason: Reason) -> None:
        """Mark every test whose imports reach any of ``paths``."""
        importers = self.graph.find_importers(set(paths) - self._marked_modules)
        reasons: dict[str, Reason] = {}
        for path, origin in importers.modules.items():
            reasons[path] = _describe_import(*origin, reasons[origin[0]]) if origin else reason
            if path not in self._marked_modules and not self.affected.all_tests_reason:
                self._marked_modules.add(path)
                self._mark_module_users(path, reasons[path])
        for path, site in () if self.affected.all_tests_reason else importers.sites:
            rows = self._code.find_rows(site.path, site.lines) - self._code.top_level_rows
            self.affected.mark_rows(sorted(rows), _describe_import(path, site, reasons[path]))

    def mark_site_users(self, site: ImportSite, reason: Reason) -> None:
        """Mark every test that ran ``site``, or whose imports did."""
        self.mark_importers(self.graph.list_importing_modules(site), reason)
        self.affected.mark_rows(sorted(self._code.find_rows(site.path, site.lines)), reason)

    def require_import(self, path: str, reason: Reason) -> None:
        """Make the next run import the module ``path``, to see it succeed and to record it anew."""
        baseline, affected = self._baseline, self.affected
        own_rows = [baseline.shared_indexes.get((kind, path)) for kind in ("module", "listing")]
        affected.mark_rows([index for index in own_rows if index is not None], reason)
        if own_rows[1] is not None:
            return
        candidates = self._select_rows(self._code.get_key_users(keys.IMPORTED + path), "listing")
        if not self._select_rows(
            self._code.get_key_users(keys.IMPORTED + path), "listing", "scope"
        ):
            loaders = self._code.add_dependents(self._code.get_key_users(keys.LOADED + path))
            candidates = self._select_rows(loaders, "test")
            if not candidates:
                affected.mark_rows(self.graph.list_collection_rows(""), reason)
            reason = Reason(Rule.IMPORT, "the test imports it", path, cause=reason)
        if affected.reasons.keys().isdisjoint(candidates):
            affected.mark_rows(candidates[:1], reason)

    def _mark_module_users(self, path: str, reason: Reason) -> None:
        affected, code = self.affected, self._code
        prefix = self.graph.get_test_prefix(path)
        if code.get_importer(path) == "library":
            reason = Reason(Rule.LOADED_BY_NAME, "a library loads this module", path, cause=reason)
        elif self.graph.is_plugin(path):
            reason = Reason(Rule.CONFTEST, "it applies to the test", path, cause=reason)
        if prefix == "":
            affected.mark_all_tests(reason)
            return
        if prefix is not None:
            affected.mark_rows(self.graph.list_collection_rows(prefix), reason)
            for test_file, rows in self._baseline.test_indexes_by_file.items():
                affected.mark_rows(rows if test_file.startswith(prefix) else (), reason)
        lookup_keys = self._lookup_keys_by_path.get(path, [])
        for key in (keys.LOADED + path, keys.CODE + path, *lookup_keys):
            affected.mark_rows(sorted(code.get_key_users(key) - code.top_level_rows), reason)
        affected.mark_key_users(keys.IDENTIFIER + get_module_stem(path), reason)

    def _select_rows(self, rows: Rows, *kinds: str) -> list[RowIndex]:
        return sorted(index for index in rows if self._baseline.rows[index].kind in kinds)

    @cached_property
    def _lookup_keys_by_path(self) -> dict[str, list[str]]:
        lookup_keys = defaultdict(list)
        for subject in self._baseline.list_subjects(keys.LOOKUP):
            lookup_keys[re.split(r"::|\t", subject)[0]].append(keys.LOOKUP + subject)
        return lookup_keys


def _describe_import(path: str, site: ImportSite, cause: Reason) -> Reason:
    name = get_module_stem(path)
    line = max(get_first_line(site.lines), 0)
    return Reason(Rule.MODULE, f"imports {name}", site.path, line, name, cause)
