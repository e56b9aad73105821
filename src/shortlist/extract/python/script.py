"""Parse a Python file: a script that prints results, or a module with docstring examples."""

import ast
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.programs import format_last_output
from shortlist.extract.python import source, terminal_parser
from shortlist.extract.python.scopes import NameUsage
from shortlist.extract.python.source import DefinitionNode
from shortlist.extract.python.state_serializer import build_import_path_entries, is_importable
from shortlist.extract.python.workers import build_worker_command
from shortlist.extract.replay import run_guarded
from shortlist.extract.transcript import TranscriptEntry, decode_entry
from shortlist.model.errors import ShortlistError


def parse_file(text: str, path: Path, options: ExtractionOptions) -> list[TranscriptEntry] | None:
    """Return the entries for ``text``, the content of ``path``, or None if it is not Python.

    A pasted transcript may have been saved with the suffix ``.py``.
    """
    tree = source.try_parse(text)
    if tree is None:
        return None
    statements: list[ast.stmt] = []
    for node in tree.body:
        statements += (
            node.body if isinstance(node, ast.If) and source.is_main_guard(node) else [node]
        )
    examples = list(_parse_docstring_examples(tree, options))
    if examples and not any(map(_find_printed_values, statements)):
        return _build_module_imports(path, tree, options) + examples
    if not any(source.get_called_name(node) == "print" for node in ast.walk(tree)):
        raise ShortlistError(
            "the script has no print call and no >>> example, so nothing shows a result"
        )
    entries = []
    if is_importable(path, tree) or _imports_sibling(path, tree):
        entries += build_import_path_entries(path, options.project_root)
    entries += _convert_statements(statements, source.SourceText(text), path, tree)
    return entries + _trace_printed_calls(path, statements, options)


def _convert_statements(
    statements: list[ast.stmt], text: source.SourceText, path: Path, tree: ast.Module
) -> Iterator[TranscriptEntry]:
    importable_nodes = tree.body if is_importable(path, tree) else []
    for node in statements:
        if values := _find_printed_values(node):
            for code in map(text.get_segment, values):
                yield TranscriptEntry(code, node.lineno, has_output=False, ignores_stdout=True)
        elif isinstance(node, DefinitionNode) and node in importable_nodes:
            yield TranscriptEntry(
                f"from {path.stem} import {node.name}", node.lineno, is_setup=True
            )
        else:
            is_setup = not isinstance(node, ast.Assert)
            yield TranscriptEntry(
                text.get_statement(node),
                node.lineno,
                has_output=is_setup,
                is_setup=is_setup,
                ignores_stdout=True,
            )


def _imports_sibling(script: Path, tree: ast.Module) -> bool:
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    packages = (script.parent / module.partition(".")[0] for module in modules)
    return any(package.is_dir() or package.with_suffix(".py").is_file() for package in packages)


def _build_module_imports(
    path: Path, tree: ast.Module, options: ExtractionOptions
) -> list[TranscriptEntry]:
    """Return entries that import every name that the module at ``path`` binds on import."""
    top_package = path.resolve()
    parts = [] if path.stem == "__init__" else [path.stem]
    while (top_package.parent / "__init__.py").exists():
        top_package = top_package.parent
        parts.insert(0, top_package.name)
    statements = [node for node in tree.body if not source.is_main_guard(node)]
    imports = [
        TranscriptEntry(f"from {'.'.join(parts)} import {name}", is_setup=True)
        for name in sorted(NameUsage(ast.Module(statements, [])).binds)
    ]
    return build_import_path_entries(top_package, options.project_root) + imports


def _parse_docstring_examples(
    tree: ast.Module, options: ExtractionOptions
) -> Iterator[TranscriptEntry]:
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Module | DefinitionNode)]
    for node in sorted(nodes, key=lambda node: getattr(node, "lineno", 0)):
        lines = (ast.get_docstring(node, clean=False) or "").split("\n")
        for entry in terminal_parser.parse_lines(lines, options):
            yield replace(entry, line=entry.line + node.body[0].lineno - 1)


def _find_printed_values(node: ast.stmt) -> list[ast.expr]:
    """Return the expressions that ``node`` prints, without labels, if it is a ``print`` call."""
    match node:
        case ast.Expr(ast.Call(ast.Name("print"), arguments)):
            return _remove_labels(arguments)
    return []


def _remove_labels(nodes: list[ast.expr]) -> list[ast.expr]:
    values = []
    for node in nodes:
        match node:
            case ast.JoinedStr(parts):
                values += _remove_labels(parts)
            case (
                ast.FormattedValue(value)
                | ast.Starred(value)
                | ast.Call(ast.Name("str" | "repr"), [value])
            ):
                values += _remove_labels([value])
            case ast.BinOp(ast.Constant(str()), ast.Mod(), right):
                values += _remove_labels(right.elts if isinstance(right, ast.Tuple) else [right])
            case ast.BinOp(left, ast.Add(), right) if _is_label(left) or _is_label(right):
                values += _remove_labels([left, right])
            case ast.Call(ast.Attribute(ast.Constant(str()), "format"), arguments, keywords):
                values += _remove_labels([*arguments, *(keyword.value for keyword in keywords)])
            case _ if NameUsage(node).reads:
                values.append(node)
    return values


def _is_label(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _is_label(node.left) or _is_label(node.right)
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _trace_printed_calls(
    path: Path, statements: list[ast.stmt], options: ExtractionOptions
) -> list[TranscriptEntry]:
    """Run the script at ``path``, and return entries for the calls whose results it prints.

    This covers prints in loops and functions, whose arguments ``statements`` do not determine.
    """
    converted_lines: list[int] = []
    defined_names: set[str] = set()
    for node in statements:
        if _find_printed_values(node):
            converted_lines += range(node.lineno, (node.end_lineno or 0) + 1)
        elif isinstance(node, DefinitionNode):
            defined_names |= NameUsage(node).binds
    plan = {
        "script": str(path.resolve()),
        "converted_lines": converted_lines,
        "defined_names": sorted(defined_names),
    }
    command, environment = build_worker_command("script_tracer"), {"PYTHONHASHSEED": "1"}
    with tempfile.TemporaryDirectory(prefix="shortlist-", ignore_cleanup_errors=True) as directory:
        result, records = run_guarded(
            command, plan, options, Path(directory).resolve(), environment
        )
    if records is None:
        raise ShortlistError(f"the script could not be run: {format_last_output(result)}")
    entries = [decode_entry(record) for record in records]
    if result.status is None:
        reason = f"the script ran for more than {options.timeout:g} s (see --timeout)"
        entries.append(TranscriptEntry(path.name, skip_reason=reason))
    return entries
