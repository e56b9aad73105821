"""Changed inputs that reach tests through imports. Only the first test to import is recorded."""

from collections.abc import Iterable, Mapping

from shortlist.languages.python.analysis.codebase import get_module_stem
from shortlist.languages.python.analysis.importers import ImporterMarker
from shortlist.languages.python.installation import Installation
from shortlist.model import keys
from shortlist.model.plan import Reason
from shortlist.model.rule import Rule

EXTENSION_SUFFIXES = (".so", ".pyd")


class InputAnalyzer:
    def __init__(self, marker: ImporterMarker) -> None:
        self._marker = marker
        self._graph = marker.graph
        self._code = marker.graph.code
        self._affected = marker.affected
        self._baseline = marker.affected.baseline

    def mark_indirect_users(self, changed_inputs: Mapping[str, Reason]) -> None:
        """Mark the tests whose imports read any of ``changed_inputs``, or find new modules."""
        for key, reason in changed_inputs.items():
            kind, subject = keys.split_key(key)
            if kind == keys.DIST and subject != "*":
                installation = Installation(self._code.tree.root, str)
                loaded_names = self._baseline.list_subjects(keys.DIST)
                self._mark_library_importers(
                    installation.find_importing_names([subject], loaded_names), reason
                )
            elif kind == keys.FILE and subject.endswith(EXTENSION_SUFFIXES):
                self._mark_extension_importers(get_module_stem(subject), reason)
            elif kind == keys.MODULE:
                self._mark_name_importers(subject.rpartition(".")[2], reason)
            elif kind == keys.MODULES:
                entries = set((self._code.tree.get_digest(key) or "").split())
                for entry in sorted(entries.difference(self._baseline.digests[key].split())):
                    reason = Reason(Rule.MODULE, f"{entry} can now be imported", subject)
                    self._mark_shadowed_modules(subject, entry, reason)
        # The old input is gone, so the old state cannot be reproduced for a comparison.
        for row_index, reasons in list(self._affected.reasons.items()):
            row = self._baseline.rows[row_index]
            if row.kind == "import":
                text = "read while this module is imported"
                reason = Reason(Rule.IMPORT_TIME, text, row.path, cause=reasons[0])
                self._marker.require_import(row.path, reason)
                self._marker.mark_importers([row.path], reason)

    def _mark_library_importers(self, top_level_names: Iterable[str], reason: Reason) -> None:
        sites = [
            s for name in sorted(top_level_names) for s in self._graph.list_outside_sites(name)
        ]
        for site in sites:
            self._marker.mark_site_users(site, reason)
        if not sites:
            self._mark_all_tests(reason)

    def _mark_extension_importers(self, stem: str, reason: Reason) -> None:
        if not self._mark_name_importers(stem, reason):
            self._mark_all_tests(reason)

    def _mark_name_importers(self, component: str, reason: Reason) -> bool:
        """Mark the users of imports whose name has ``component``. Return True if there are any."""
        sites = self._graph.list_sites_with_component(component)
        for site in sites:
            self._marker.mark_site_users(site, reason)
        return bool(sites)

    def _mark_all_tests(self, cause: Reason) -> None:
        text = "no import statement says who uses it"
        self._affected.mark_all_tests(Reason(Rule.LOADED_BY_NAME, text, cause=cause))

    def _mark_shadowed_modules(self, directory: str, entry: str, reason: Reason) -> None:
        """Mark the imports that now find ``entry`` in ``directory``."""
        code, name = self._code, entry.rstrip("/")
        prefix = "" if directory == "." else directory + "/"
        for missing_module in self._baseline.list_subjects(keys.MODULE):
            if missing_module.rpartition(".")[2] == name:
                self._affected.mark_key_users(keys.MODULE + missing_module, reason)
                self._mark_name_importers(name, reason)
        initializer_key = f"{keys.STAT}{prefix}{entry}__init__.py"
        if entry.endswith("/") and not str(code.tree.get_digest(initializer_key)).startswith(
            "file"
        ):
            return  # A namespace package is imported only if nothing else has its name.
        is_package = prefix + "__init__.py" in code.paths
        if not is_package and self._graph.is_installed(name):
            text = f"it may hide the installed {name}"
            self._affected.mark_all_tests(Reason(Rule.MODULE, text, cause=reason))
        for path in code.paths if name != "conftest" else ():
            parent = path.removesuffix("/__init__.py").rpartition("/")[0]
            is_top_level = f"{parent}/__init__.py" not in code.paths
            is_on_same_path = path.startswith(prefix + name) if is_package else is_top_level
            if is_on_same_path and get_module_stem(path) == name:
                hidden = Reason(Rule.MODULE, "it may hide this module", path, cause=reason)
                self._marker.mark_importers([path], hidden)
