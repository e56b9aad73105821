"""Find the tests that may start a process. coverage.py attributes no line of a child to them.

In a measured file, the executed lines show which tests reach a launcher such as ``subprocess.run``.
In a file that was not measured, as test files often are not, references are followed by name.
"""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from shortlist.coverage_io.formats.report import NO_TEST, Report
from shortlist.languages.python.analysis import syntax
from shortlist.languages.python.reports.import_time import is_main_guard
from shortlist.languages.python.reports.node_ids import (
    NodeIdResolver,
    get_test_file,
    get_test_names,
)
from shortlist.model.lines import Lines, make_lines, merge_lines
from shortlist.workspace.tree import WorkingTree

# Matches a reference whose first component has been resolved through the file's imports.
_LAUNCHER = re.compile(
    r"subprocess\.(run|call|check_call|check_output|Popen|get(status)?output)$"
    r"|os\.(system|popen|fork\w*|exec[lv]\w*|spawn\w+|posix_spawnp?|startfile)$|pty\.(spawn|fork)$"
    r"|(sh|pexpect|plumbum|joblib|loky|execnet|delegator|sarge|pathos|scripttest)\.\w"
    r"|(.+\.)?(multiprocessing|billiard)\.(.+\.)?(Process|Pool|Manager|get_context)$"
    r"|psutil\.Popen$|invoke\.run$"
    r"|(.*\.)?(ProcessPoolExecutor|(create_)?subprocess_(exec|shell)|(run|open)_process"
    r"|runpytest_subprocess|runpython(_c)?|spawn_pytest|script_runner|xprocess)$"
    r"|(.*\.)?(pytester|testdir)\.(run|popen|spawn)$"
)
_LAUNCHER_MODULES = ("subprocess", "os", "multiprocessing")  # For ``from ... import *``.
# Functions that a runner calls for every test of their class, module or directory.
_IMPLICIT_FUNCTION = re.compile(r"(async)?(set_?up|tear_?down)|pytest_|__\w+__$", re.IGNORECASE)
_LAUNCH = "<launch>"  # The name under which a reference to a launcher is indexed.


class _Definition(NamedTuple):
    """A function, or the statements outside functions, and the names that it refers to."""

    name: str  # Empty for statements that bind no name.
    class_name: str
    references: set[str]
    is_implicit: bool  # It runs for the tests in its scope without their referring to it.


@dataclass
class _ModuleIndex:
    imported_names: set[str] = field(default_factory=set)  # Every component of every import.
    line_numbers: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    definitions: list[_Definition] = field(default_factory=list)


def find_tests_with_subprocesses(report: Report, tree: WorkingTree) -> set[str]:
    """Return the ids of the tests in ``report`` that may start a process."""
    resolver = NodeIdResolver(tree)
    node_ids = {each: resolver.convert_context(each) for each in report.coverage if each != NO_TEST}
    measured_paths = {
        path
        for path, source in report.sources.items()
        if source.executable_lines and path.endswith(".py")
    }
    modules = _index_modules({*measured_paths, *map(get_test_file, node_ids.values())}, tree)
    unmeasured = {path: index for path, index in modules.items() if path not in measured_paths}
    names_by_path = _find_launching_names(modules, unmeasured.keys())
    launch_lines = {}
    for path in measured_paths:
        line_numbers = modules[path].line_numbers
        names = names_by_path[path] & line_numbers.keys()
        if lines := make_lines(number for name in names for number in line_numbers[name]):
            launch_lines[path] = lines

    def reaches_launcher(coverage: Mapping[str, Lines]) -> bool:
        return any(lines & launch_lines.get(path, 0) for path, lines in coverage.items())

    test_ids = {each for each, coverage in report.coverage.items() if reaches_launcher(coverage)}
    if NO_TEST in test_ids:
        return set(node_ids)
    for fixtures in report.shared_fixtures.values():
        if reaches_launcher(fixtures.coverage):
            test_ids.update(fixtures.test_ids)
    scopes = set(_iter_launching_scopes(unmeasured, names_by_path))
    for test_id, node_id in node_ids.items() if scopes else ():
        path = get_test_file(node_id)
        names = {"", *get_test_names(node_id)}
        if any((each, name) in scopes for each in _list_visible_files(path) for name in names):
            test_ids.add(test_id)
    return test_ids


def _index_modules(paths: Collection[str], tree: WorkingTree) -> dict[str, _ModuleIndex]:
    """Index ``paths``, their conftest files, and the project's modules that they may import."""
    paths_by_name = defaultdict(list)
    for path in tree.list_files():
        if path.endswith(".py"):
            paths_by_name[_get_module_name(path)].append(path)
    modules: dict[str, _ModuleIndex] = {}
    pending = [each for path in paths if path.endswith(".py") for each in _list_visible_files(path)]
    while pending:
        path = pending.pop()
        if path not in modules:
            modules[path] = _index_module(tree.read_file(path) or b"")
            for name in modules[path].imported_names:
                pending += paths_by_name.get(name, ())
    return modules


def _find_launching_names(
    modules: Mapping[str, _ModuleIndex], unmeasured_paths: Collection[str]
) -> dict[str, set[str]]:
    """Return, for each module, the names through which it may reach a launcher unobserved."""
    names_by_path = {path: {_LAUNCH} for path in modules}
    importers = defaultdict(list)
    for path, index in modules.items():
        for name in index.imported_names:
            importers[name].append(path)
    pending = set(unmeasured_paths)
    while pending:
        path = pending.pop()
        names = names_by_path[path]
        exported = names - {_LAUNCH}  # A module may pass on the names that it imports.
        for definition in modules[path].definitions:
            if not names.isdisjoint(definition.references):
                exported.add(definition.name)
                exported.add(definition.class_name)  # Its subclasses inherit the definition.
        exported.discard("")
        users = [path, *importers[_get_module_name(path)]]
        if posixpath.basename(path) == "conftest.py":  # Fixtures are used without an import.
            users = list(unmeasured_paths)
        for user in users:
            if not exported <= names_by_path[user]:
                names_by_path[user] |= exported
                if user in unmeasured_paths:
                    pending.add(user)
    return names_by_path


def _iter_launching_scopes(
    modules: Mapping[str, _ModuleIndex], names_by_path: Mapping[str, set[str]]
) -> Iterator[tuple[str, str]]:
    """Yield the path and name of each launching function or class; "" is the whole file."""
    for path, index in modules.items():
        for definition in index.definitions:
            if not names_by_path[path].isdisjoint(definition.references):
                yield path, definition.class_name if definition.is_implicit else definition.name


def _index_module(text: bytes) -> _ModuleIndex:
    index, module = _ModuleIndex(), syntax.parse_module(text) or ast.Module([], [])
    aliases = _find_aliases(module, index.imported_names)
    # A test process runs no main block, and the lines of a measured file are checked anyway.
    main_lines = merge_lines(
        syntax.get_node_lines(node) for node in module.body if is_main_guard(node)
    )
    pending: list[tuple[ast.AST, str]] = [(node, "") for node in module.body]
    while pending:
        node, class_name = pending.pop()
        parts = [node]
        if isinstance(node, ast.ClassDef):
            class_name = node.name
        if not isinstance(node, syntax.FunctionNode) and syntax.list_blocks(node):
            parts = list(syntax.iter_header_parts(node))
            pending += (
                (child, class_name) for block in syntax.list_blocks(node) for child in block
            )
        references = set()
        for name, line_number in _iter_references(parts, aliases):
            references.add(name)
            index.line_numbers[name].append(line_number)
        if references and not main_lines & syntax.get_node_lines(node):
            index.definitions.append(_build_definition(node, class_name, references))
    return index


def _build_definition(node: ast.AST, class_name: str, references: set[str]) -> _Definition:
    if isinstance(node, syntax.FunctionNode):
        is_autouse = any(
            isinstance(part, ast.keyword) and part.arg == "autouse"
            for decorator in node.decorator_list
            for part in ast.walk(decorator)
        )
        is_implicit = is_autouse or bool(_IMPLICIT_FUNCTION.match(node.name))
        return _Definition(node.name, class_name, references, is_implicit)
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return _Definition(name, class_name, references, is_implicit=True)
    return _Definition("", class_name, references, is_implicit=True)


def _find_aliases(module: ast.Module, imported_names: set[str]) -> dict[str, str]:
    """Return the full name of each name that ``module`` imports, and fill ``imported_names``.

    The entry "*" is a launcher module from which everything is imported.
    """
    aliases = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                imported_names.update(f"{prefix}{alias.name}".split("."))
                if alias.name == "*":
                    if prefix[:-1] in _LAUNCHER_MODULES:
                        aliases["*"] = prefix
                elif alias.asname or prefix:
                    aliases[alias.asname or alias.name] = prefix + alias.name
                elif "." not in alias.name:
                    aliases[alias.name] = alias.name
        elif isinstance(node, ast.Assign) and "pytest_plugins" in map(_get_name, node.targets):
            for part in ast.walk(node.value):
                if isinstance(part, ast.Constant) and isinstance(part.value, str):
                    imported_names.update(part.value.split("."))
    return aliases


def _iter_references(nodes: list[ast.AST], aliases: Mapping[str, str]) -> Iterator[tuple[str, int]]:
    """Yield each name that ``nodes`` refer to, with its line. Annotations do not count."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        for field_name, value in ast.iter_fields(node):
            if field_name not in ("annotation", "returns"):
                children = value if isinstance(value, list) else [value]
                pending += (child for child in children if isinstance(child, ast.AST))
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                full_name = aliases.get(name) or aliases.get("*", "") + name
            case ast.Attribute(value=ast.Name(id=owner), attr=name):
                full_name = f"{aliases.get(owner, owner)}.{name}"
                if owner == "sh" and owner not in aliases:  # Then it is a local variable.
                    full_name = name
            case ast.Attribute(value=ast.Attribute(attr=owner), attr=name):
                full_name = f".{owner}.{name}"
            case ast.Attribute(attr=name) | ast.arg(arg=name):
                full_name = name
            case ast.Constant(value=str(name)) if name.isidentifier():  # As in ``usefixtures``.
                full_name = name
            case _:
                continue
        yield full_name.rpartition(".")[2], node.lineno
        if _LAUNCHER.match(full_name):
            yield _LAUNCH, node.lineno


def _get_name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else ""


def _get_module_name(path: str) -> str:
    return posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))


def _list_visible_files(path: str) -> list[str]:
    """Return ``path`` and the conftest files that may exist above it."""
    directories = path.split("/")[:-1]
    prefixes = (directories[:length] for length in range(len(directories) + 1))
    return [path, *("/".join([*prefix, "conftest.py"]) for prefix in prefixes)]
