"""Split Java inputs into steps, and find the names that each one uses."""

import re
from collections import defaultdict
from itertools import pairwise

from shortlist.extract import reasons, syntax
from shortlist.extract.dependencies import iter_used_names
from shortlist.extract.java import compiler, grammar, source_file
from shortlist.extract.java.scrapbook import COMPILE_ERROR
from shortlist.extract.model import ExtractionJob, Step, StepKind
from shortlist.extract.naming import NameAllocator
from shortlist.extract.syntax import Node, get_field_text, get_text
from shortlist.extract.transcript import TranscriptEntry

_WILDCARD_MEMBERS = "<imported>"  # Members from a wildcard import, which any statement may use.
_JVM_SETTINGS = "<settings>"
_FILE_API = re.compile(r"\b(?:Files|File\w*|Path|Paths|RandomAccessFile)\b")
_VOLATILE_CALL = re.compile(
    r"\.now\(|currentTimeMillis|nanoTime|new Date\(\)|Calendar\.getInstance"
    r"|new GregorianCalendar\(\)|Runtime\.|getProperty\(\"(?:java|os|user)\."
    r"|identityHashCode|currentThread|systemDefault|getDefault\(\)"
)
_IGNORED_CALLS = {"print", "println", "printf", "of", "asList", "stream"}
# Besides the types whose names end with "_literal".
_LITERAL_TYPES = {
    *("true", "false", "string_fragment", "multiline_string_fragment", "escape_sequence"),
    "array_initializer",
}
# What `/open PRINTING` defines.
_PRINTING_METHODS = [
    "void print(Object value) { System.out.print(value); }",
    "void println(Object value) { System.out.println(value); }",
    "void println() { System.out.println(); }",
    "void printf(String format, Object... values) { System.out.printf(format, values); }",
]


def parse_steps(job: ExtractionJob) -> list[Step]:
    """Return the steps of the transcript of ``job``, after compiling them with JShell."""
    source_file.get_class_name(job)  # Reject an invalid name before the slow compilation.
    entries = job.transcript.entries
    parser = _StepParser("\n".join(entry.source for entry in entries))
    for entry, next_entry in pairwise([*entries, TranscriptEntry("")]):
        if not _is_repeated_declaration(entry, next_entry):
            for expanded_entry in _expand_open_command(entry, job) or [entry]:
                parser.add_entry(expanded_entry)
    compiler.compile_steps(parser.steps, parser.class_names, job)
    _add_indirect_reads(parser.steps, compiler.load_imports(job))
    _skip_superseded_definitions(parser.steps)
    return parser.steps


def _is_repeated_declaration(entry: TranscriptEntry, next_entry: TranscriptEntry) -> bool:
    """Return True for the duplicate that a live session records per variable of ``int a, b``."""
    if entry.source != next_entry.source or entry.label == next_entry.label:
        return False
    return len(grammar.parse_statement(entry.source).children_by_field_name("declarator")) > 1


def _expand_open_command(entry: TranscriptEntry, job: ExtractionJob) -> list[TranscriptEntry]:
    """Return the code that ``entry`` loaded, if it is an ``/open`` of something available."""
    command = re.fullmatch(r"/o(?:pen)?\s+(.+)", entry.source)
    if not command:
        return []
    sources = _PRINTING_METHODS if command[1] == "PRINTING" else []
    path = job.options.project_root / command[1]
    if path.is_file():
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        sources = [re.sub(r"(?m)^(?:package .*|/[a-z].*)", "", text)]
    return [TranscriptEntry(code, entry.line, time=entry.time, is_setup=True) for code in sources]


def _find_skip_reason(entry: TranscriptEntry) -> str | None:
    code = entry.source
    if re.match(r"/[^/*]", code):
        return "a command to the REPL, not Java"
    if code.endswith(".") and not code[-2:-1].isdigit():  # The user requested completions.
        return reasons.INSPECTION
    if entry.error == COMPILE_ERROR:
        return reasons.describe_typo("the transcript shows that it didn't compile")
    if syntax.exceeds_max_depth(grammar.parse_source(grammar.add_semicolon(code))):
        return reasons.describe_excess_depth(syntax.MAX_DEPTH)
    return None


class _StepParser:
    def __init__(self, input_source: str) -> None:
        self.steps: list[Step] = []
        self.class_names: set[str] = set()  # Declared, or imported by name.
        self._names = NameAllocator(re.findall(r"\w+", input_source), separator="")
        self._steps_by_label: dict[str, Step] = {}  # By jshell's name for the value.

    def add_entry(self, entry: TranscriptEntry) -> None:
        if reason := _find_skip_reason(entry):
            self.steps.append(Step(entry, entry.source, skip_reason=reason))
        elif statements := grammar.split_statements(entry.source):
            self.steps += [self._build_step(entry, code) for code in statements]
            if entry.label and self.steps[-1].kind is StepKind.EXPRESSION:
                self._steps_by_label.setdefault(entry.label, self.steps[-1])

    def _build_step(self, entry: TranscriptEntry, code: str) -> Step:
        step = Step(entry, code, is_volatile=bool(_VOLATILE_CALL.search(code)))
        self._resolve_history(step)
        node = grammar.parse_statement(step.code)
        if node.type == "import_declaration" or code.startswith("import "):
            self._analyze_import(step)
        elif node.type in grammar.TYPE_DECLARATIONS or node.type == "method_declaration":
            self._analyze_definition(step, node)
        else:
            _analyze_statement(step, node)
        if variable := re.search(r'\bgetenv\(\s*(?:"(\w+)")?', code):
            step.skip_reason = reasons.describe_environment_read(variable[1] or "that it reads")
        return step

    def _resolve_history(self, step: Step) -> None:
        """Replace each reference like ``$3`` in ``step`` with a named variable."""
        new_names = {}
        for name in map(get_text, grammar.iter_variables(grammar.parse_statement(step.code))):
            if name in self._steps_by_label and name.startswith("$"):
                earlier = self._steps_by_label[name]
                new_names[name] = earlier.ensure_result_name(self._names.allocate_name)
            elif re.fullmatch(r"\$\d+", name):
                step.skip_reason = f"`{name}` is a result that the transcript doesn't show"
        step.code = grammar.rename_variables(step.code, new_names)

    def _analyze_import(self, step: Step) -> None:
        step.kind = StepKind.IMPORT
        step.code = " ".join(grammar.add_semicolon(step.code).split())
        name = step.code.removesuffix(";").rpartition(".")[2]
        if name != "*" and not step.code.startswith("import module "):
            step.binds.add(name)
            self.class_names.add(name)
        elif not source_file.PACKAGE_IMPORT.fullmatch(step.code):
            step.binds.add(_WILDCARD_MEMBERS)

    def _analyze_definition(self, step: Step, node: Node) -> None:
        step.kind, name = StepKind.DEFINITION, get_field_text(node, "name")
        step.deferred_reads = _find_referenced_names(node)
        if node.type in grammar.TYPE_DECLARATIONS:
            self.class_names.add(name)
            methods = (each for each in syntax.walk_tree(node) if each.type == "method_declaration")
            step.deferred_reads -= {get_field_text(method, "name") for method in methods}
        elif parameters := node.child_by_field_name("parameters"):
            types = (get_field_text(parameter, "type") for parameter in parameters.named_children)
            name += f"({','.join(types)})"
        step.binds.add(name)
        step.deferred_reads.discard(name)


def _find_referenced_names(root: Node) -> set[str]:
    """Return the transcript's variables, classes and methods that ``root`` may refer to."""
    names = set(map(get_text, grammar.iter_variables(root)))
    for node in syntax.walk_tree(root):
        is_bare_call = node.type == "method_invocation" and not get_field_text(node, "object")
        if node.type == "type_identifier":
            names.add(get_text(node))
        elif is_bare_call or node.type.endswith("annotation"):
            names.add(get_field_text(node, "name"))
    return names


def _analyze_statement(step: Step, node: Node) -> None:
    _collect_names(step, node)
    binding, target = grammar.parse_binding(node), grammar.get_assignment_target(node)
    if binding:
        _analyze_binding(step, node, binding)
    elif node.type == "assignment_expression" and target:
        step.result_name = get_text(target) if target.type == "identifier" else None
        step.receivers = set(re.findall(r"^[\w$]+", get_text(target))) - step.binds
    elif grammar.is_expression(node) or node.type == "switch_expression":
        step.kind, step.is_literal = StepKind.EXPRESSION, _is_literal(node)
        step.receivers = set(re.findall(r"^[a-z_][\w$]*(?=[.\[])", step.code))
    if source_file.find_changed_settings([step]):
        step.binds.add(_JVM_SETTINGS)
    step.class_names, step.method_names = _find_name_parts(node)
    if node.type.endswith(("for_statement", "while_statement", "do_statement")):
        step.method_names = [name for name in step.method_names if name.isidentifier()] or ["loop"]


def _collect_names(step: Step, statement: Node) -> None:
    step.reads = _find_referenced_names(statement)
    for variable in grammar.iter_variables(statement):
        if grammar.is_in_closure(variable):
            step.deferred_reads.add(get_text(variable))
        elif grammar.is_assigned(variable):
            step.binds.add(get_text(variable))
    for node in syntax.walk_tree(statement):
        if node.type in grammar.CLOSURE_TYPES:
            step.deferred_reads |= _find_referenced_names(node) & step.reads


def _analyze_binding(step: Step, node: Node, binding: grammar.Binding) -> None:
    step.result_name = binding.name
    step.binds.add(binding.name)
    occurrence_count = list(map(get_text, grammar.iter_variables(node))).count(binding.name)
    target_count = 0 if binding.declared_type else 1  # An assignment's target is an occurrence.
    if occurrence_count <= target_count:
        step.reads.discard(binding.name)
    value = grammar.parse_statement(f"x = {binding.value or 0}").child_by_field_name("right")
    if value:
        step.is_literal = _is_literal(value)
    else:  # An array initializer is not an expression.
        step.is_literal = not re.search(r"[A-Za-z]", grammar.mask_literals(binding.value or ""))


def _is_literal(root: Node) -> bool:
    types = (node.type for node in syntax.walk_tree(root))
    if all(name in _LITERAL_TYPES or name.endswith("_literal") for name in types):
        return True
    return bool(re.fullmatch(r"-[\d._]+[LlFfDd]?", get_text(root)))


def _find_name_parts(statement: Node) -> tuple[list[str], list[str]]:
    """Return the class names and the method names that ``statement`` uses, innermost first."""
    class_names, method_names = [], []
    nodes = syntax.walk_tree(statement, {*grammar.CLOSURE_TYPES, "type_arguments"})
    for node in sorted(nodes, key=lambda node: node.end_byte):
        if node.type == "type_identifier" or (
            node.type == "identifier" and syntax.is_field(node, "object")
        ):
            if re.match(r"[A-Z].*[a-z]", get_text(node)) and get_text(node) != "System":
                class_names.append(get_text(node))
        elif node.type == "method_invocation":
            if get_field_text(node, "name") not in _IGNORED_CALLS:
                method_names.append(get_field_text(node, "name"))
        elif node.type in ("binary_expression", "array_access"):
            method_names.append(get_field_text(node, "operator") or "[]")
    return class_names, method_names


def _add_indirect_reads(steps: list[Step], qualified_names: dict[str, str]) -> None:
    """Add to ``steps`` what depends on the entire transcript.

    That is overloads, implicit state, and the ``qualified_names`` that a wildcard import binds.
    """
    overloads = defaultdict(set)
    for step in steps:
        for name in step.binds:
            overloads[name.partition("(")[0]].add(name)
        if package := source_file.PACKAGE_IMPORT.fullmatch(step.code):
            for name, qualified_name in qualified_names.items():
                if qualified_name == f"{package[1]}.{name}":
                    step.binds.add(name)
    imported_names = {name for step in steps if step.kind is StepKind.IMPORT for name in step.binds}
    for step in steps:
        step.reads.update(re.findall(r"\b[A-Z]\w*", " ".join(step.declared_types.values())))
        for names in (step.reads, step.deferred_reads):
            names |= {overload for name in names for overload in overloads.get(name, ())}
        if step.kind is StepKind.DEFINITION:
            step.deferred_reads -= step.binds
            step.reads |= {_WILDCARD_MEMBERS} | (step.deferred_reads & imported_names)
        elif step.kind is not StepKind.IMPORT:
            step.reads |= {_WILDCARD_MEMBERS, _JVM_SETTINGS}
            if _FILE_API.search(step.code):
                step.reads.add("<files>")


def _skip_superseded_definitions(steps: list[Step]) -> None:
    """Skip each definition that is replaced before any use, so that the last can be top-level."""
    unused_definitions: dict[str, Step] = {}
    for step, used_names in zip(steps, list(iter_used_names(steps)), strict=True):
        for name in used_names & unused_definitions.keys():
            del unused_definitions[name]
        if step.kind is not StepKind.DEFINITION or step.skip_reason:
            continue
        for name in step.binds:
            if superseded := unused_definitions.get(name):
                superseded.skip_reason = "it is declared again before anything uses it"
                superseded.binds = set()
            unused_definitions[name] = step


def normalize_output(text: str) -> str:
    """Return ``text`` without jshell's wrapper classes, which it hides in values but not stdout."""
    text = re.sub(r"\S*\$Lambda\S*", "lambda", text)
    return re.sub(r"REPL\.\$JShell\$\d+[A-Z]*\$?(?:\$JShell\$anonymous\$)?", "", text)
