"""Compare two versions of a module, statement by statement."""

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple

from shortlist.languages.python.analysis import syntax
from shortlist.languages.python.analysis.syntax import (
    Definition,
    FunctionNode,
    compute_fingerprint,
    get_end_line,
    get_header_lines,
    get_node_lines,
    get_start_line,
)
from shortlist.model.lines import LineMap, Lines, get_first_line, merge_lines
from shortlist.model.rule import Rule

type Block = Sequence[ast.AST]
type NodePair = tuple[ast.AST, ast.AST]

UNCONDITIONAL: Lines = -1  # All lines: the statement runs whenever its module is imported.


class BodyChange(NamedTuple):
    """A change inside a function."""

    impacted_lines: Lines  # In the old text.
    new_line: int
    function_name: str
    rule: Rule
    message: str


class TopLevelChange(NamedTuple):
    """Statements of a module or class body that were removed and added. None, if some moved."""

    removed: Block
    added: Block
    replaced_lines: Lines  # The old lines that no longer do the same, function bodies included.
    guard_lines: Lines  # If none of these old lines ran, the change does not run either.
    class_prefix: str  # The qualified name of the class with a dot, or empty in a module.
    is_header_only: bool = False  # The bodies of the one definition are compared separately.


class MetadataChange(NamedTuple):
    """A changed docstring or annotation."""

    old_lines: Lines  # The header of the definition, or none for the module.
    guard_lines: Lines  # As in ``TopLevelChange``.
    new_line: int
    name: str  # Qualified, and empty for the module.
    kind: str  # "docstring" or "annotation".
    has_examples: bool = False


@dataclass
class ModuleDiff:
    body_changes: list[BodyChange] = field(default_factory=list)
    top_level_changes: list[TopLevelChange] = field(default_factory=list)
    metadata_changes: list[MetadataChange] = field(default_factory=list)
    line_map: LineMap = field(default_factory=LineMap)


class _Context(NamedTuple):
    """The position of a block outside functions."""

    parent_lines: Lines  # The header of the enclosing statement.
    guard_lines: Lines  # Lines that run if the block does. Empty in a branch, which has its own.
    prefix: str


class _Gap(NamedTuple):
    """Consecutive statements that have no counterpart in the other block."""

    old_index: int
    removed: Block
    added: Block


class ModuleDiffer:
    """Computes the differences between ``old_text`` and ``new_text``, once."""

    def __init__(self, old_text: bytes, new_text: bytes) -> None:
        self._diff = ModuleDiff()
        self._line_map = self._diff.line_map
        self._old_lines, self._new_lines = old_text.splitlines(), new_text.splitlines()
        self._fingerprints: dict[ast.AST, Hashable] = {}

    def compare_modules(self, old: ast.Module, new: ast.Module) -> ModuleDiff:
        """Return the differences between ``old`` and ``new``, the trees of the two texts."""
        self._compare_docstrings(old, new, MetadataChange(0, UNCONDITIONAL, 1, "", "docstring"))
        self._compare_top_level_blocks(old.body, new.body, _Context(1 << 1, UNCONDITIONAL, ""))
        return self._diff

    def _compare_top_level_blocks(self, old: Block, new: Block, context: _Context) -> None:
        old, new = _remove_no_ops(old), _remove_no_ops(new)
        pairs, gaps = _align_blocks(old, new, self._get_top_level_key)
        moved_pairs = _find_moved_definitions(gaps, new) if gaps else []
        moved_nodes = {node for pair in moved_pairs for node in pair}
        for gap in gaps:
            removed = [node for node in gap.removed if node not in moved_nodes]
            added = [node for node in gap.added if node not in moved_nodes]
            impacted_lines = _find_impacted_lines(old, gap.old_index, removed, context.parent_lines)
            self._line_map.add_expansion(impacted_lines, merge_lines(map(get_header_lines, added)))
            replaced_lines = merge_lines(map(get_node_lines, removed))
            guard_lines = context.guard_lines or impacted_lines
            change = TopLevelChange(removed, added, replaced_lines, guard_lines, context.prefix)
            self._diff.top_level_changes.append(change)
        for old_node, new_node in (*pairs, *moved_pairs):
            if not self._map_identical_text(old_node, new_node):
                self._compare_top_level_pair(old_node, new_node, context)

    def _compare_top_level_pair(self, old: ast.AST, new: ast.AST, context: _Context) -> None:
        name = context.prefix + "".join(list_defined_names(new)[:1])
        guard_lines = context.guard_lines or get_header_lines(old)
        metadata = MetadataChange(
            get_header_lines(old), guard_lines, get_start_line(new), name, "annotation"
        )
        if _fingerprint_annotations(old) != _fingerprint_annotations(new):
            self._diff.metadata_changes.append(metadata)
        if isinstance(old, Definition) and isinstance(new, Definition):
            self._compare_docstrings(old, new, metadata._replace(kind="docstring"))
            has_new_signature = _fingerprint_signature(old) != _fingerprint_signature(new)
            if has_new_signature or _fingerprint_header(old) != _fingerprint_header(new):
                lines = get_node_lines(old) if has_new_signature else get_header_lines(old)
                change = TopLevelChange([old], [new], lines, guard_lines, context.prefix, True)
                self._diff.top_level_changes.append(change)
        if isinstance(old, FunctionNode) and isinstance(new, FunctionNode):
            self._compare_functions(old, new, new.name)
        elif isinstance(old, ast.If | ast.ClassDef):
            self._line_map.add_expansion(get_header_lines(old), get_header_lines(new))
            inner_context = _Context(get_header_lines(old), 0, context.prefix)
            if isinstance(old, ast.ClassDef):
                inner_context = _Context(get_header_lines(old), guard_lines, name + ".")
            for old_block, new_block in _pair_blocks(old, new):
                self._compare_top_level_blocks(old_block, new_block, inner_context)
        else:
            self._map_reformatted_statement(old, new)

    def _compare_docstrings(
        self, old: Definition | ast.Module, new: Definition | ast.Module, change: MetadataChange
    ) -> None:
        old_text, new_text = _get_docstring(old), _get_docstring(new)
        if old_text != new_text:
            has_examples = ">>>" in old_text + new_text
            self._diff.metadata_changes.append(change._replace(has_examples=has_examples))

    def _compare_functions(self, old: FunctionNode, new: FunctionNode, function_name: str) -> None:
        self._line_map.add_expansion(get_header_lines(old), get_header_lines(new))
        old_scope, new_scope = _FunctionScope(old), _FunctionScope(new)
        rescoped_names = old_scope.local_names ^ new_scope.local_names
        rescoped_names &= old_scope.used_names & new_scope.used_names
        rescoped_names |= old_scope.declared_names ^ new_scope.declared_names
        if rescoped_names:
            message = f"{min(rescoped_names)} is no longer the same variable"
            change = BodyChange(
                get_node_lines(old), new.lineno, function_name, Rule.SIGNATURE, message
            )
            self._diff.body_changes.append(change)
        if all(map(syntax.is_untraced_statement, old.body)) or all(
            map(syntax.is_untraced_statement, new.body)
        ):
            self._line_map.add_expansion(get_node_lines(old), get_node_lines(new))
        self._compare_blocks(old.body, new.body, get_node_lines(old), function_name)

    def _compare_blocks(
        self, old: Block, new: Block, parent_lines: Lines, function_name: str
    ) -> None:
        old = [node for node in old if not syntax.is_untraced_statement(node)]
        new = [node for node in new if not syntax.is_untraced_statement(node)]
        pairs, gaps = _align_blocks(old, new, self._fingerprint_statement)
        for gap in gaps:
            header_pairs, header_gaps = _align_blocks(gap.removed, gap.added, _fingerprint_header)
            pairs += header_pairs
            for offset, removed, added in header_gaps:
                lines = _find_impacted_lines(old, gap.old_index + offset, removed, parent_lines)
                self._add_body_change(removed, added, lines, function_name)
        for old_node, new_node in pairs:
            self._compare_pair(old_node, new_node, function_name)

    def _add_body_change(
        self, removed: Block, added: Block, impacted_lines: Lines, function_name: str
    ) -> None:
        changes = self._diff.body_changes
        message = f"a statement {describe_change(bool(removed), bool(added))}"
        line = get_start_line(added[0]) if added else get_first_line(impacted_lines)
        changes.append(BodyChange(impacted_lines, line, function_name, Rule.STATEMENT, message))
        self._line_map.add_expansion(impacted_lines, merge_lines(map(get_header_lines, added)))
        if len(removed) == len(added) == 1 and type(removed[0]) is type(added[0]):
            # Only map the inner lines: they are impacted already.
            change_count = len(changes)
            for old_block, new_block in _pair_blocks(removed[0], added[0]):
                self._compare_blocks(
                    old_block, new_block, get_header_lines(removed[0]), function_name
                )
            del changes[change_count:]

    def _compare_pair(self, old: ast.AST, new: ast.AST, function_name: str) -> None:
        if self._map_identical_text(old, new):
            return
        if _fingerprint_interface(old) != _fingerprint_interface(new):
            self._add_body_change([old], [new], get_node_lines(old), function_name)
        elif isinstance(old, FunctionNode) and isinstance(new, FunctionNode):
            self._compare_functions(old, new, function_name)
        else:
            self._line_map.add_expansion(get_header_lines(old), get_header_lines(new))
            for old_block, new_block in _pair_blocks(old, new):
                self._compare_blocks(old_block, new_block, get_header_lines(old), function_name)

    def _map_reformatted_statement(self, old: ast.AST, new: ast.AST) -> None:
        """Map the lines of ``old`` and ``new``, which differ only in layout."""
        self._line_map.add_expansion(get_header_lines(old), get_header_lines(new))
        for old_block, new_block in _pair_blocks(old, new):
            for old_node, new_node in zip(old_block, new_block, strict=True):
                self._map_reformatted_statement(old_node, new_node)

    def _map_identical_text(self, old: ast.AST, new: ast.AST) -> bool:
        """Map the lines of ``old`` to those of ``new`` and return True, if their text is equal."""
        old_start, new_start = get_start_line(old), get_start_line(new)
        old_text = self._old_lines[old_start - 1 : get_end_line(old)]
        if old_text != self._new_lines[new_start - 1 : get_end_line(new)]:
            return False
        self._line_map.add_shift(get_node_lines(old), new_start - old_start)
        return True

    def _get_top_level_key(self, node: ast.AST) -> Hashable:
        if isinstance(node, Definition):
            return type(node).__name__, node.name, syntax.is_for_type_checkers(node)
        if isinstance(node, ast.If):
            return _fingerprint_header(node)
        return compute_fingerprint(node) if syntax.list_blocks(node) else _fingerprint_header(node)

    def _fingerprint_statement(self, node: ast.AST) -> Hashable:
        """Return a value that is equal for statements that differ at most in annotations."""
        if node not in self._fingerprints:
            blocks = [
                tuple(map(self._fingerprint_statement, block)) for block in syntax.list_blocks(node)
            ]
            self._fingerprints[node] = (_fingerprint_header(node), *blocks)
        return self._fingerprints[node]


class _FunctionScope:
    def __init__(self, function: FunctionNode) -> None:
        self.declared_names: set[str] = set()  # By ``global`` or ``nonlocal``.
        self.local_names = {parameter.arg for parameter in syntax.list_parameters(function)}
        self.used_names = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        for node in syntax.iter_scope_nodes(function):
            self.local_names.update(syntax.list_bound_names(node))
            if isinstance(node, ast.Global | ast.Nonlocal):
                self.declared_names.update(node.names)


def describe_change(has_old: bool, has_new: bool) -> str:
    """Return the verb phrase for an item that exists before (``has_old``) or after an edit."""
    if has_old and has_new:
        return "changed"
    return "was removed" if has_old else "was added"


def _fingerprint_header(node: ast.AST) -> Hashable:
    parts: list[object]
    if isinstance(node, ast.AnnAssign | ast.Assign):
        parts = [node.targets if isinstance(node, ast.Assign) else [node.target], node.value]
        return ast.Assign, compute_fingerprint(parts, include_types=False)
    ignored_fields = (*syntax.BLOCK_FIELDS, "returns")
    parts = [value for name, value in ast.iter_fields(node) if name not in ignored_fields]
    # Which handler or case is taken depends on all of them.
    branches = (*getattr(node, "handlers", ()), *getattr(node, "cases", ()))
    return (
        type(node).__name__,
        compute_fingerprint(parts, include_types=False),
        *map(_fingerprint_header, branches),
        bool(getattr(node, "finalbody", None)),
    )


def _fingerprint_annotations(node: ast.AST) -> Hashable:
    annotations = [getattr(node, "annotation", None), getattr(node, "returns", None)]
    if isinstance(node, FunctionNode):
        annotations += (parameter.annotation for parameter in syntax.list_parameters(node))
    return compute_fingerprint(annotations)


def _fingerprint_signature(node: Definition) -> Hashable:
    arguments = node.args if isinstance(node, FunctionNode) else None
    return compute_fingerprint(arguments, include_types=False), syntax.is_generator(node)


def _fingerprint_interface(node: ast.AST) -> Hashable:
    """Return a fingerprint of what a nested definition shows without being called."""
    if not isinstance(node, Definition):
        return None
    statements = node.body if isinstance(node, ast.ClassDef) else []
    fields = compute_fingerprint(
        [child for child in statements if not isinstance(child, FunctionNode)]
    )
    return _fingerprint_annotations(node), _get_docstring(node), syntax.is_generator(node), fields


def _align_blocks(
    old: Block, new: Block, get_key: Callable[[ast.AST], Hashable]
) -> tuple[list[NodePair], list[_Gap]]:
    """Return the statements of ``old`` and ``new`` with equal keys, in order, and the gaps."""
    key_ids: dict[Hashable, int] = {}
    old_ids = [key_ids.setdefault(get_key(node), len(key_ids)) for node in old]
    new_ids = [key_ids.setdefault(get_key(node), len(key_ids)) for node in new]
    pairs: list[NodePair] = []
    gaps = []
    opcodes = SequenceMatcher(None, old_ids, new_ids).get_opcodes()
    for tag, old_start, old_end, new_start, new_end in opcodes:
        if tag == "equal":
            pairs += zip(old[old_start:old_end], new[new_start:new_end], strict=True)
        else:
            gaps.append(_Gap(old_start, old[old_start:old_end], new[new_start:new_end]))
    return pairs, gaps


def _pair_blocks(old: ast.AST, new: ast.AST) -> zip[tuple[Block, Block]]:
    return zip(syntax.list_blocks(old), syntax.list_blocks(new), strict=True)


def _find_moved_definitions(gaps: Sequence[_Gap], new: Block) -> list[NodePair]:
    """Return the definitions in ``gaps`` that only changed their position in the block ``new``."""
    binding_counts = Counter(name for node in new for name in list_defined_names(node))
    added = {node.name: node for gap in gaps for node in gap.added if isinstance(node, Definition)}
    pairs: list[NodePair] = []
    for node in (node for gap in gaps for node in gap.removed if isinstance(node, Definition)):
        is_unambiguous = type(added.get(node.name)) is type(node) and binding_counts[node.name] == 1
        decorators = syntax.list_decorator_names(node)
        if is_unambiguous and syntax.TRANSPARENT_DECORATORS.issuperset(decorators):
            pairs.append((node, added.pop(node.name)))
    return pairs


def _find_impacted_lines(block: Block, index: int, removed: Block, parent_lines: Lines) -> Lines:
    """Return the lines of ``removed``, or lines that run when control reaches ``block[index]``."""
    if removed:
        return merge_lines(map(get_node_lines, removed))
    if block:
        return get_header_lines(block[min(index, len(block) - 1)])
    return parent_lines


def list_defined_names(statement: ast.AST) -> list[str]:
    """Return the names that ``statement`` may bind in its scope."""
    nodes = [statement] if isinstance(statement, Definition) else ast.walk(statement)
    return [name for node in nodes for name in syntax.list_bound_names(node)]


def _get_docstring(node: Definition | ast.Module) -> str:
    return ast.get_docstring(node, clean=False) or ""


def _remove_no_ops(block: Block) -> Block:
    return [
        node
        for node in block
        if not syntax.is_constant_statement(node) and not isinstance(node, ast.Pass)
    ]
