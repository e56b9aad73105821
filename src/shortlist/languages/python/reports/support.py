"""``ReportSupport`` for Python."""

import posixpath
from collections.abc import Collection
from typing import override

from shortlist.coverage_io.formats.report import Report
from shortlist.coverage_io.language import ReportSupport, StatementLayout, TestIdResolver
from shortlist.languages.python.reports.node_ids import NodeIdResolver, get_test_file
from shortlist.languages.python.support import SUPPORT
from shortlist.model import keys
from shortlist.model.lines import Lines
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.languages.python.reports import contexts, import_time, statements, subprocesses


class PythonReportSupport(ReportSupport):
    suite_kind = "pytest"

    @override
    def is_own_test(self, test_id: str, tree: WorkingTree) -> bool:
        path = get_test_file(test_id)
        return path.endswith(".py") and tree.describe_path(path) == "file"

    @override
    def find_test_file(self, test_id: str) -> str:
        return get_test_file(test_id) if "::" in test_id else ""

    @override
    def convert_to_dotted_name(self, test_id: str) -> str:
        return test_id.replace(".py::", ".").removesuffix(".py")

    @override
    def create_id_resolver(self, tree: WorkingTree) -> TestIdResolver:
        return NodeIdResolver(tree)

    @override
    def normalize_report(self, report: Report, tree: WorkingTree) -> None:
        if report.kind == "contexts":
            contexts.normalize_contexts(report, tree)

    @override
    def find_tests_with_subprocesses(self, report: Report, tree: WorkingTree) -> Collection[str]:
        if not any(path.endswith(SUPPORT.suffixes) for path in report.sources):
            return ()
        return subprocesses.find_tests_with_subprocesses(report, tree)

    @override
    def get_load_key(self, path: str) -> str:
        return keys.LOADED + path

    @override
    def find_body_lines(self, text: bytes) -> Lines:
        return statements.find_body_lines(text)

    @override
    def find_load_time_lines(self, paths: Collection[str], tree: WorkingTree) -> dict[str, Lines]:
        texts = {
            path: tree.read_file(path) or b"" for path in paths if path.endswith(SUPPORT.suffixes)
        }
        return import_time.find_import_time_lines(texts) if texts else {}

    @override
    def find_statement_layout(self, text: bytes) -> StatementLayout | None:
        return statements.find_statement_layout(text)

    @override
    def list_unloaded_files(self, recorded_paths: Collection[str], tree: WorkingTree) -> list[str]:
        """Return the other modules of the packages that tests import."""
        packages = tuple(
            posixpath.dirname(path) + "/"
            for path in recorded_paths
            if path.endswith("/__init__.py")
        )
        if not packages:
            return []
        paths = set(tree.list_files()).difference(recorded_paths)
        return sorted(path for path in paths if path.endswith(".py") and path.startswith(packages))


REPORT_SUPPORT = PythonReportSupport()
