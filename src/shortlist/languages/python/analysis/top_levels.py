"""The top-level statements whose execution an edit may change."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from shortlist.languages.python.analysis import syntax
from shortlist.languages.python.analysis.codebase import Codebase
from shortlist.model import keys
from shortlist.model.baseline import RowIndex
from shortlist.model.lines import Lines
from shortlist.model.plan import Reason


class ImpactedTopLevels:
    """Statements that were edited, that ran edited code, or that use a name which has changed."""

    def __init__(self, code: Codebase) -> None:
        self._code = code
        self.reasons: dict[str, Reason] = {}  # By path. The first reason for each module.
        self.old_lines: dict[str, Lines] = defaultdict(int)
        self.new_lines: dict[str, Lines] = defaultdict(int)
        self.added_names: dict[str, set[str]] = defaultdict(set)  # Bound by added statements.
        self.mentioned_names: dict[str, set[str]] = defaultdict(set)  # In added statements.
        self.called_paths: set[str] = set()  # Files whose functions the statements called.
        self.effectful_paths: set[str] = set()  # Modules in which more than declarations changed.
        self.edited_function_paths: set[str] = set()  # Files with edited lines that ran at import.

    def add_rows(self, rows: Iterable[RowIndex], path: str, lines: Lines, reason: Reason) -> bool:
        """Add the statements in ``rows``, which ran ``lines`` of ``path``. Return True if any."""
        baseline = self._code.baseline
        top_level_rows = self._code.top_level_rows.intersection(rows)
        for index in sorted(top_level_rows):
            row = baseline.rows[index]
            executed_lines = baseline.get_column(keys.CODE + row.path).get(index, 0)
            if row.kind == "module" and row.path == path:
                executed_lines &= lines
            self.old_lines[row.path] |= executed_lines & self._code.get_top_level_lines(row.path)
            self.reasons.setdefault(row.path, reason)
            self.effectful_paths.add(row.path)
            self.called_paths.update(row.called_paths)
        return bool(top_level_rows)

    def find_dependent_statements(self, path: str) -> tuple[Lines, set[str]]:
        """Return the impacted statements of ``path``, and those that use what they bind.

        The second result holds every name in those statements. This also follows values that are
        overwritten or deleted before the import ends.
        """
        lines, bound_names, names = 0, set(self.added_names[path]), set(self.mentioned_names[path])
        for statement in _iter_top_level_statements(syntax.parse_module(self._code.get_text(path))):
            header_lines = syntax.get_header_lines(statement)
            nodes = [n for part in syntax.iter_header_parts(statement) for n in ast.walk(part)]
            used_names = {node.id for node in nodes if isinstance(node, ast.Name)}
            if header_lines & (self.old_lines[path] | lines) or used_names & bound_names:
                is_definition = isinstance(statement, syntax.Definition)
                lines |= header_lines if is_definition else syntax.get_node_lines(statement)
                if not is_definition:
                    bound_names.update(
                        name for node in nodes for name in syntax.list_bound_names(node)
                    )
                names |= used_names | set(syntax.list_bound_names(statement))
        return lines, names | bound_names


def _iter_top_level_statements(module: ast.Module | None) -> Iterator[ast.AST]:
    pending: list[ast.AST] = list(reversed(module.body)) if module else []
    while pending:
        statement = pending.pop()
        yield statement
        if not isinstance(statement, syntax.FunctionNode):
            pending += reversed(
                [child for block in syntax.list_blocks(statement) for child in block]
            )
