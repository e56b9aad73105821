"""Split Python inputs into steps, and find the names that each one uses."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from shortlist.extract import reasons
from shortlist.extract.model import SIDE_EFFECTS, ExtractionJob, Step, StepKind
from shortlist.extract.naming import NameAllocator
from shortlist.extract.patterns import round_to_portable_digits
from shortlist.extract.python import source
from shortlist.extract.python.name_parts import find_name_parts
from shortlist.extract.python.scopes import NameUsage, find_bound_names
from shortlist.extract.transcript import TranscriptEntry

MAX_DEPTH = 100  # Of the syntax tree of one statement.
_INSPECTION_NAMES = {
    *("help", "dir", "vars", "globals", "locals", "id", "exit", "quit", "breakpoint"),
    *("get_ipython", "copyright", "credits", "license", "reload", "In", "Out", "__name__"),
}
_INSPECTION_ATTRIBUTES = {"__doc__", "__file__", "__path__", "__version__", "__code__", "__all__"}
_INSPECTION_CALL = re.compile(
    r"(importlib\.reload|sys\.exit|pdb\.\w+|dis\.dis|inspect\.getsource)\("
)
_HOST_QUERY = re.compile(
    r"sys\.(argv|executable|modules|path|platform|prefix|version\w*)|os\.get(cwd|pid)\(\)"
)
_MAGIC = re.compile(r"(?:(?P<name>\w+) *= *)?(?P<prefix>[%!])\S.*|\?+[\w.*]+|[\w.*]+\?+")
_AUTOMAGIC = re.compile(r"(ls|ll|pwd|cd|cat|clear|whos?|history|pip|run|timeit)(?: +[\w./~-].*)?")
_MAGIC_REASONS = {"%": "an IPython magic", "!": f"held back: it would {SIDE_EFFECTS['processes']}"}
_TIMING_OUTPUT = re.compile(r"^(?:CPU times|Wall time): .*\n?", re.MULTILINE)
_HISTORY_NAME = re.compile(r"_{1,3}|_\d+|Out")
_HISTORY_REFERENCE = re.compile(r"(_{1,3})|_(\d+)|Out\[(\d+)\]")

_FILE_MODULES = (
    *("pathlib", "glob", "shutil", "io", "gzip", "zipfile", "tarfile", "sqlite3", "shelve"),
    *("dbm", "configparser", "fileinput", "codecs"),
)
# The implicit state that each standard module may read. Any other module may read all of it.
_IMPLICIT_STATE_BY_MODULE = {
    "decimal": {"<decimal>"},
    "random": {"<random>"},
    "os": {"<files>", "<environment>"},
    **{name: {"<files>"} for name in _FILE_MODULES},
}
_ALL_IMPLICIT_STATE = {"<decimal>", "<random>", "<files>", "<environment>", "<project>"}


def parse_steps(job: ExtractionJob) -> list[Step]:
    """Return the steps of the transcript of ``job``."""
    entries, origin = job.transcript.entries, job.transcript.origin
    identifiers = {name for entry in entries for name in re.findall(r"\w+", entry.source)}
    parser = _StepParser(identifiers, origin.fixtures if origin else [])
    for entry in entries:
        parser.add_entry(entry)
    _localize_rebound_imports(parser.steps)
    return parser.steps


class _StepParser:
    def __init__(self, identifiers: set[str], fixture_names: list[str]) -> None:
        self.steps: list[Step] = []
        self._bound_names = set(fixture_names)
        # Fixtures, and variables derived from them, may read any implicit state.
        self._fixture_names = set(fixture_names)
        self._package_by_name: dict[str, str] = {}  # For each imported name.
        self._star_import_reads: set[str] = set()  # What names from `import *` may read.
        self._value_steps: list[Step] = []  # The steps that displayed a value.
        self._names = NameAllocator(identifiers)

    def add_entry(self, entry: TranscriptEntry) -> None:
        code = entry.source
        if entry.skip_reason:
            binds = find_bound_names(code)
            self.steps.append(Step(entry, code, binds=binds, skip_reason=entry.skip_reason))
            return
        automagic = _AUTOMAGIC.fullmatch(code.strip()) if entry.is_cell else None
        if automagic and automagic[1] not in self._bound_names:
            self.steps.append(Step(entry, code, skip_reason=_MAGIC_REASONS["%"]))
            return
        if entry.is_cell and source.try_parse(code) is None:
            entry = replace(entry, printed=_TIMING_OUTPUT.sub("", entry.printed))
            code = self._remove_magics(entry)
        try:
            tree = source.parse_module(code)
        except SyntaxError as error:
            self.steps.append(Step(entry, code, skip_reason=_describe_syntax_error(entry, error)))
            return
        if _measure_depth(tree) > MAX_DEPTH:
            reason = reasons.describe_excess_depth(MAX_DEPTH)
            self.steps.append(Step(entry, code, skip_reason=reason))
        else:
            self._add_statements(entry, tree, source.SourceText(code))

    def _add_statements(
        self, entry: TranscriptEntry, tree: ast.Module, text: source.SourceText
    ) -> None:
        for name in self._find_missing_imports(tree, entry):
            setup = TranscriptEntry(f"import {name}", entry.line, time=entry.time, is_setup=True)
            self._add_statement(setup, setup.source)
        for node in tree.body:
            for statement in _split_import(node) or [text.get_statement(node)]:
                self._add_statement(entry, statement)
        if tree.body and _displays_value(self.steps[-1]):
            self._value_steps.append(self.steps[-1])

    def _remove_magics(self, entry: TranscriptEntry) -> str:
        """Add a skipped step for each IPython magic in ``entry``, and return the remaining code.

        Each such step gets a copy of ``entry``, so that it is not compared with the cell's output.
        """
        cell = entry.source.lstrip()
        if cell.startswith("%%") and not cell.startswith("%%time\n"):
            reason = "an IPython cell magic"
            self.steps.append(Step(replace(entry), entry.source, skip_reason=reason))
            return ""
        lines = []
        for line in re.sub(r"(?m)^%%?time(?: +|$)", "", entry.source).split("\n"):
            if magic := _MAGIC.fullmatch(line.rstrip()):
                reason = _MAGIC_REASONS.get(magic["prefix"], reasons.INSPECTION)
                binds = {magic["name"]} if magic["name"] else set()
                self.steps.append(Step(replace(entry), line, binds=binds, skip_reason=reason))
            lines.append("" if magic else line)
        return "\n".join(lines)

    def _find_missing_imports(self, tree: ast.Module, entry: TranscriptEntry) -> list[str]:
        """Return the standard modules that ``tree`` uses and the transcript does not import."""
        if entry.error == "NameError" or self._star_import_reads:
            return []
        attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
        usage = NameUsage(tree)
        unbound_names = usage.all_reads - self._bound_names - usage.binds - {"this", "antigravity"}
        root_names = set(map(source.get_root_name, attributes))
        modules = sorted(unbound_names & sys.stdlib_module_names & root_names)
        if "asyncio" not in self._bound_names and any(map(_find_top_level_await, tree.body)):
            modules.append("asyncio")
        return modules

    def _add_statement(self, entry: TranscriptEntry, code: str) -> None:
        step = Step(entry, code)
        node = source.parse_statement(code)
        while awaited := _find_top_level_await(node):
            text = source.SourceText(step.code)
            step.code = text.apply_edits(
                [(awaited, f"asyncio.run({text.get_segment(awaited.value)})")]
            )
            node = source.parse_statement(step.code)
        if any(map(_HISTORY_NAME.fullmatch, NameUsage(node).reads - self._bound_names)):
            self._resolve_history(step, node)
            node = source.parse_statement(step.code)
        self._collect_names(step, node)
        self._classify_step(step, node)
        step.class_names, step.method_names = find_name_parts(node)
        step.skip_reason = step.skip_reason or self._find_skip_reason(step, node)
        self.steps.append(step)
        if not step.skip_reason:
            self._bound_names |= step.binds

    def _collect_names(self, step: Step, node: ast.stmt) -> None:
        usage = NameUsage(node)
        step.reads, step.binds, step.deferred_reads = usage.reads, usage.binds, usage.deferred_reads
        if step.reads & {"eval", "exec"}:
            step.reads |= set(re.findall(r"\w+", step.code)) & self._bound_names
        if "open" in step.reads:
            step.reads.add("<files>")
        elif "open" in step.deferred_reads:
            step.deferred_reads.add("<files>")
        if step.reads & self._fixture_names:
            step.reads |= _ALL_IMPLICIT_STATE
            self._fixture_names |= step.binds
        if step.reads - self._bound_names:
            step.reads |= self._star_import_reads

    def _resolve_history(self, step: Step, statement: ast.stmt) -> None:
        """Replace ``_``, ``__``, ``_3`` and ``Out[3]`` in ``step`` with named variables."""
        edits: list[source.Edit] = []
        for node in ast.walk(statement):
            if not (isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Load)):
                continue
            reference = _HISTORY_REFERENCE.fullmatch(ast.unparse(node))
            if not reference or reference[0] in self._bound_names:
                continue
            if earlier := self._find_referenced_step(reference):
                edits.append((node, earlier.ensure_result_name(self._names.allocate_name)))
                self._bound_names |= earlier.binds
            else:
                step.skip_reason = f"`{reference[0]}` is a result from before the transcript begins"
        step.code = source.SourceText(step.code).apply_edits(edits)

    def _find_referenced_step(self, reference: re.Match[str]) -> Step | None:
        if reference[1]:
            distance = len(reference[1])
            return self._value_steps[-distance] if len(self._value_steps) >= distance else None
        label = reference[2] or reference[3]
        return next((each for each in self._value_steps[::-1] if each.entry.label == label), None)

    def _classify_step(self, step: Step, node: ast.stmt) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._classify_import(step, node)
        elif re.match(r"sys\.path\.(insert|append|extend)\(", step.code):
            step.kind, step.binds = StepKind.IMPORT, {"<path>"}
        elif isinstance(node, source.DefinitionNode):
            step.kind = StepKind.DEFINITION
        else:
            step.kind = StepKind.EXPRESSION if isinstance(node, ast.Expr) else StepKind.STATEMENT
            step.is_literal = isinstance(node, ast.Expr | ast.Assign) and _is_literal(node.value)
            step.has_assert = any(isinstance(child, ast.Assert) for child in ast.walk(node))
            for name in _find_receivers(node):
                package = self._package_by_name.get(name)
                step.receivers.add(name if package is None else f"<{package}>")
            for name in step.binds:
                self._package_by_name.pop(name, None)

    def _classify_import(self, step: Step, node: ast.Import | ast.ImportFrom) -> None:
        package = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
        implicit_state = _ALL_IMPLICIT_STATE
        if package in sys.stdlib_module_names:
            implicit_state = _IMPLICIT_STATE_BY_MODULE.get(package, set())
        step.kind, step.reads = StepKind.IMPORT, {"<path>"}
        step.deferred_reads = {f"<{package}>", *implicit_state}
        self._package_by_name |= dict.fromkeys(step.binds, package)
        if not step.binds:
            self._star_import_reads |= step.deferred_reads

    def _find_skip_reason(self, step: Step, node: ast.stmt) -> str | None:
        entry = step.entry
        if entry.error == "KeyboardInterrupt":
            return "it was interrupted"
        if entry.error == "NameError" and entry.source.strip() == step.code:
            missing = re.search(r"name '(\w+)'", entry.message)
            if missing and missing[1] not in step.code:
                return f"the code that it calls has an error: {missing[0]} is not defined"
            return reasons.describe_typo(entry.error)
        if isinstance(node, ast.Global | ast.Pass) or step.code == "import this":
            return "it does nothing in a test"
        if entry.is_cell and "display" in step.reads - self._bound_names:
            return "`display` exists only in IPython: remove it, or use print"
        if isinstance(node, ast.Expr) and self._is_inspection(step, node):
            return reasons.INSPECTION
        return None

    def _is_inspection(self, step: Step, node: ast.Expr) -> bool:
        attributes = {child.attr for child in ast.walk(node) if isinstance(child, ast.Attribute)}
        names = (step.reads & _INSPECTION_NAMES) - (self._bound_names - {"reload"})
        if re.match(r"vars\(\w", step.code):
            names.discard("vars")
        return bool(
            names
            or attributes & _INSPECTION_ATTRIBUTES
            or _INSPECTION_CALL.search(step.code)
            or _HOST_QUERY.fullmatch(step.code)
        )


def _describe_syntax_error(entry: TranscriptEntry, error: SyntaxError) -> str:
    if entry.error:
        return reasons.describe_typo(entry.error)
    return f"Python {sys.version_info.major}.{sys.version_info.minor} can't parse it: {error.msg}"


def _measure_depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level:
        depth += 1
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


def _find_top_level_await(statement: ast.stmt) -> ast.Await | None:
    """Return an innermost ``await`` in ``statement`` that is outside any function."""
    nodes: list[ast.AST] = [statement]
    for node in nodes:
        if not isinstance(node, ast.AsyncFunctionDef):
            nodes += ast.iter_child_nodes(node)
    return next((node for node in reversed(nodes) if isinstance(node, ast.Await)), None)


def _split_import(node: ast.stmt) -> list[str]:
    """Return one import statement for each name of ``node``, or none if it is no import."""
    match node:
        case ast.Import(names=aliases):
            return [ast.unparse(ast.Import([alias])) for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases, level=level):
            return [ast.unparse(ast.ImportFrom(module, [alias], level)) for alias in aliases]
    return []


def _displays_value(step: Step) -> bool:
    entry = step.entry
    is_print_call = re.match(r"(\w+\.)?p?print\w*\(", step.code)
    if step.kind is not StepKind.EXPRESSION or entry.error or is_print_call:
        return False
    is_pasted_console = entry.time is None and not entry.is_cell
    has_value_in_printed = is_pasted_console and bool(entry.printed.split("\n")[0].strip())
    return entry.value is not None or has_value_in_printed or not entry.has_output


def _is_literal(node: ast.expr) -> bool:
    types = ast.Constant | ast.List | ast.Tuple | ast.Dict | ast.Load | ast.UnaryOp | ast.USub
    return all(isinstance(child, types) for child in ast.walk(node))


def _find_receivers(node: ast.stmt) -> Iterator[str]:
    """Yield "a" if ``node`` is like ``a.sort()``, ``a.b = 1``, ``del a[0]`` or ``shuffle(a)``."""
    targets: list[ast.expr] = []
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        call = node.value
        targets = [call.func] if isinstance(call.func, ast.Attribute) else call.args[:1]
    elif isinstance(node, ast.Assign | ast.Delete | ast.AugAssign):
        stored = [node.target] if isinstance(node, ast.AugAssign) else node.targets
        targets = [target for target in stored if isinstance(target, ast.Attribute | ast.Subscript)]
    return filter(None, map(source.get_root_name, targets))


def _localize_rebound_imports(steps: list[Step]) -> None:
    """Make each import in ``steps`` an ordinary statement if its name has another meaning too.

    After ``import time`` and ``from time import time``, neither can be a top-level import.
    """
    meanings = defaultdict(set)
    for step in steps:
        if step.skip_reason:
            continue
        meaning = step.code if step.kind is StepKind.IMPORT else "other"
        if re.fullmatch(r"import [\w.]+", step.code):
            meaning = "package"
        for name in step.binds - {"<path>"}:
            meanings[name].add(meaning)
    for step in steps:
        if step.kind is StepKind.IMPORT and any(len(meanings[name]) > 1 for name in step.binds):
            step.kind = StepKind.STATEMENT


def normalize_output(text: str) -> str:
    """Return ``text`` without what differs between versions of Python, IPython and NumPy."""
    text = re.sub(r"(?<![\w'\"])u(?=['\"])|(?<=\d)L\b| object(?= at 0x)", "", text)
    text = text.replace("<type '", "<class '")
    text = re.sub(r"<class '([\w.]+)'>|\bnp\.(True|False)_", r"\1\2", text)
    text = re.sub(r"\b(?:np|numpy)\.(?:u?int|float)\d+\(([^()]*)\)", r"\1", text)
    return re.sub(
        r"(?<![\w.])\d+\.\d+(?:e[-+]\d+)?(?![\w.])",
        lambda match: repr(round_to_portable_digits(float(match[0]))),
        text.replace('"', "'"),
    )
