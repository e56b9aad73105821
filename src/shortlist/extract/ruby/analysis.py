"""Split Ruby inputs into steps, and find the names that each one uses."""

import re
from dataclasses import replace

from shortlist.extract import reasons, syntax
from shortlist.extract.model import ExtractionJob, Step, StepKind
from shortlist.extract.naming import NameAllocator
from shortlist.extract.ruby import grammar
from shortlist.extract.syntax import Node, get_field_text, get_text
from shortlist.extract.transcript import TranscriptEntry

SEPARATOR_VARIABLES = ("$,", "$;", "$/", "$\\")  # join, split and print read these.
_LOADED_CODE = "<loaded>"  # Libraries and classes, which any statement may use implicitly.
_REPL_COMMAND = re.compile(
    r"(?:exit|quit|help|ls|cd|show[-_]\w+|whereami|wtf\??|edit|hist(?:ory)?"
    r"|irb_\w+|conf|context|clear|ri|measure)\b(?! *=)"
    r"|reload!|[$?] \S|\.[a-z]"
)
_LOAD_STATEMENT = re.compile(
    r"(?:require|load|include|using|gem)\b[ (]|\$(?:LOAD_PATH|:) ?(?:<<|\.unshift|\.push)"
)
_LAST_MATCH = re.compile(r"\$[1-9~&]|last_match")
_INSPECTION_NAMES = {
    *("methods", "instance_methods", "public_methods", "private_methods", "singleton_methods"),
    *("constants", "local_variables", "global_variables", "source_location"),
    *("_in_", "_out_", "_ex_", "IRB", "Pry", "RUBY_VERSION", "RUBY_PLATFORM", "RUBY_DESCRIPTION"),
    *("$LOAD_PATH", "$:", "$LOADED_FEATURES"),
}
_RSPEC_METHODS = {
    *("expect", "eq", "be", "be_a", "be_nil", "match", "match_array", "output", "raise_error"),
}
_FILE_API_NAMES = {"File", "Dir", "IO", "Pathname", "FileUtils", "CSV", "YAML", "open"}
_LITERAL_TYPES = {
    *("integer", "float", "string", "string_content", "escape_sequence", "simple_symbol"),
    *("array", "hash", "pair", "hash_key_symbol", "true", "false", "nil"),
}
_NONLOCAL_NAME_TYPES = {"constant", "instance_variable", "global_variable"}
_NAME_TYPES = {"identifier", *_NONLOCAL_NAME_TYPES}
_STATEMENT_TYPES = {
    *("assignment", "operator_assignment", "match_pattern", "while", "until", "for"),
    *("alias", "undef", *grammar.SCOPE_TYPES),
}
_DESTRUCTURING_TYPES = {
    *("left_assignment_list", "destructured_left_assignment", "rest_assignment", "array_pattern"),
    *("keyword_pattern", "as_pattern", "splat_parameter", "find_pattern"),
}
_IGNORED_CALLS = {"puts", "print", "p", "pp", "new"}
# irb and Rails have loaded these libraries, but rspec alone may not have.
_LIBRARY_BY_NAME = {
    **{name: name.lower() for name in ("Set", "Date", "JSON", "BigDecimal", "SecureRandom")},
    **{name: name.lower() for name in ("StringIO", "Pathname", "FileUtils", "Tempfile", "URI")},
    **{name: name.lower() for name in ("YAML", "CSV", "Base64", "Digest", "Forwardable")},
    "to_set": "set",
    "DateTime": "date",
    "to_json": "json",
    "OpenStruct": "ostruct",
    "mktmpdir": "tmpdir",
    "iso8601": "time",
}


def parse_steps(job: ExtractionJob) -> list[Step]:
    """Return the steps of the transcript of ``job``."""
    parser = _StepParser("\n".join(entry.source for entry in job.transcript.entries))
    for entry in job.transcript.entries:
        parser.add_entry(entry)
    return parser.steps


class _StepParser:
    def __init__(self, input_source: str) -> None:
        self.steps: list[Step] = []
        self._reads_last_match = bool(_LAST_MATCH.search(input_source))
        self._names = NameAllocator(re.findall(r"\w+", input_source))
        self._method_names = set(re.findall(r"^def (\w+[?!]?)", input_source, re.MULTILINE))
        self._required_libraries: set[str] = set()
        self._bound_names: set[str] = set()
        self._value_steps: list[Step] = []  # The last step of each input.

    def add_entry(self, entry: TranscriptEntry) -> None:
        code = entry.source + "\n"
        tree = grammar.parse_source(code)
        if reason := self._find_skip_reason(entry, tree):
            self.steps.append(Step(entry, entry.source, skip_reason=reason))
            return
        statements = [entry.source] if tree.has_error else grammar.split_statements(code)
        if not statements:
            return
        self._require_libraries(entry)
        steps = [self._build_step(entry, statement) for statement in statements]
        is_declaration = steps[-1].kind in (StepKind.IMPORT, StepKind.DEFINITION)
        if is_declaration and len(steps) == 1 and not entry.error:
            # The value of `require` or `def` is irrelevant.
            steps[0].entry = replace(entry, has_output=False)
        self.steps += steps
        self._value_steps.append(steps[-1])

    def _find_skip_reason(self, entry: TranscriptEntry, tree: Node) -> str | None:
        first_name = re.split(r"\W", entry.source)[0]
        if _REPL_COMMAND.match(entry.source) and first_name not in self._bound_names:
            return "a command to the REPL, not Ruby"
        if entry.error == "SyntaxError":
            return reasons.describe_typo(entry.error)
        if syntax.exceeds_max_depth(tree):
            return reasons.describe_excess_depth(syntax.MAX_DEPTH)
        return None

    def _require_libraries(self, entry: TranscriptEntry) -> None:
        """Add a ``require`` step for each library that ``entry`` uses without loading it."""
        self._required_libraries |= set(re.findall(r"require[ (]+['\"](\w+)", entry.source))
        self._bound_names |= set(re.findall(r"(?:class|module) (\w+)", entry.source))
        if entry.error == "NameError":
            return
        nodes = syntax.walk_tree(grammar.parse_source(entry.source))
        names = {get_text(node) for node in nodes if not node.named_children} - self._bound_names
        libraries = {_LIBRARY_BY_NAME[name] for name in names if name in _LIBRARY_BY_NAME}
        for library in sorted(libraries - self._required_libraries):
            self._required_libraries.add(library)
            code = f'require "{library}"'
            setup = TranscriptEntry(code, entry.line, time=entry.time, is_setup=True)
            self.steps.append(self._build_step(setup, code))

    def _build_step(self, entry: TranscriptEntry, code: str) -> Step:
        code = re.sub(r"^require_relative[ (]+(['\"])(.*?)\1\)?$", r'require "./\2"', code)
        step = Step(entry, code)
        self._resolve_history(step)
        tree = grammar.parse_source(step.code + "\n")
        node = tree.named_children[0] if tree.named_children else tree
        _collect_local_names(step, tree)
        self._collect_other_names(step, tree)
        self._collect_implicit_state(step)
        self._classify_step(step, node)
        if node.type not in grammar.SCOPE_TYPES:
            step.class_names, step.method_names = _find_name_parts(node)
            if step.kind is StepKind.EXPRESSION and self._is_inspection(node):
                step.skip_reason = step.skip_reason or reasons.INSPECTION
        self._bound_names |= step.binds
        return step

    def _is_inspection(self, node: Node) -> bool:
        names = {get_text(child) for child in syntax.walk_tree(node) if child.type in _NAME_TYPES}
        return node.type == "self" or bool((names & _INSPECTION_NAMES) - self._bound_names)

    def _resolve_history(self, step: Step) -> None:
        """Replace ``_`` and ``_out_[3]`` in ``step`` with named variables."""
        edits = []
        for node in grammar.iter_variables(grammar.parse_source(step.code + "\n")):
            label = re.fullmatch(r"(?:_out_|__)\[(\d+)\]", get_text(node.parent))
            if label and node.parent:
                node = node.parent
                candidates = [each for each in self._value_steps if each.entry.label == label[1]]
            elif get_text(node) == "_" and not re.search(r"\b_\b[\w, *]*=[^=~>]", step.code):
                candidates = self._value_steps
            else:
                continue
            reference = f"`{get_text(node)}`"
            if not candidates:
                step.skip_reason = f"{reference} is a result from before the transcript begins"
                continue
            earlier = candidates[-1]
            has_value = earlier.result_name or earlier.kind is StepKind.EXPRESSION
            if has_value and not earlier.entry.error:
                edits.append((node, earlier.ensure_result_name(self._names.allocate_name)))
            else:
                line = earlier.entry.line
                step.skip_reason = f"{reference} is the result of line {line}, which has no name"
        step.code = syntax.apply_edits(step.code, edits)

    def _collect_other_names(self, step: Step, tree: Node) -> None:
        """Collect constants, globals, instance variables, methods and shorthand hash keys."""
        top_level_nodes = set(syntax.walk_tree(tree, grammar.SCOPE_TYPES))
        for node in syntax.walk_tree(tree):
            name, is_top_level = get_text(node), node in top_level_nodes
            is_shorthand = not node.child_by_field_name("value")
            is_method = node.type == "identifier" and (name in self._method_names or name == "open")
            if node.type == "keyword_pattern" and is_shorthand and is_top_level:
                step.binds.add(get_field_text(node, "key"))
            elif node.type == "pair" and is_shorthand:
                step.reads.add(get_field_text(node, "key"))
            elif node.type not in _NONLOCAL_NAME_TYPES and not is_method:
                continue
            elif is_top_level:
                if _is_stored(node):
                    step.binds.add(name)
                if not _is_stored(node) or _is_updated(node):
                    step.reads.add(name)
            elif node.type != "instance_variable":
                step.deferred_reads.add(name)

    def _collect_implicit_state(self, step: Step) -> None:
        step.reads |= {_LOADED_CODE, *SEPARATOR_VARIABLES}
        for names in (step.reads, step.deferred_reads):
            if names & _FILE_API_NAMES:
                names.add("<files>")
            if "ENV" in names:
                names.add("<environment>")
        if _LAST_MATCH.search(step.code):
            step.reads.add("<match>")
        if self._reads_last_match and re.search(r"=~|\.match\b(?!\?)", step.code):
            step.binds.add("<match>")

    def _classify_step(self, step: Step, node: Node) -> None:
        left = node.child_by_field_name("left")
        is_constant = node.type == "assignment" and left is not None and left.type == "constant"
        reads_variables = any(re.match(r"[a-z_@]", name) for name in step.reads & self._bound_names)
        is_class = node.type in ("class", "module")
        if _LOAD_STATEMENT.match(step.code) or is_class or (is_constant and not reads_variables):
            step.kind = StepKind.IMPORT
            step.binds |= {_LOADED_CODE, get_field_text(node, "name")} - {""}
            step.reads |= step.deferred_reads & self._method_names
        elif node.type == "method":
            step.kind = StepKind.DEFINITION
            step.binds.add(get_field_text(node, "name"))
            step.deferred_reads -= step.binds
            if step.binds & _RSPEC_METHODS:
                step.skip_reason = "RSpec has a method of that name"
        elif node.type in _STATEMENT_TYPES:
            _classify_statement(step, node)
        else:
            step.kind, step.is_literal = StepKind.EXPRESSION, _is_literal(node)


def _collect_local_names(step: Step, tree: Node) -> None:
    may_create_closure = re.search(r"->|\b(?:lambda|proc|Proc|lazy|new)\b", step.code)
    for node in grammar.iter_variables(tree):
        name, is_in_block = get_text(node), grammar.is_in_block(node)
        is_binding = _is_stored(node) and not is_in_block
        if is_binding:
            step.binds.add(name)
        if not is_binding or _is_updated(node):
            step.reads.add(name)
        if is_in_block and may_create_closure:
            step.deferred_reads.add(name)
    if step.code.startswith("/") and "=~" in step.code:  # Named groups become variables.
        step.binds |= set(re.findall(r"\(\?<([a-z_]\w*)>", step.code))


def _classify_statement(step: Step, node: Node) -> None:
    left, right = node.child_by_field_name("left"), node.child_by_field_name("right")
    target = left or node.child_by_field_name("object") or node.child_by_field_name("value")
    if left and left.type in _NAME_TYPES and node.type.endswith("assignment"):
        step.result_name = get_text(left)
        step.is_literal = node.type == "assignment" and right is not None and _is_literal(right)
    elif target and node.type != "match_pattern" and target.type != "left_assignment_list":
        step.receivers = set(re.findall(r"^[@$]?\w+", get_text(target)))


def _is_stored(node: Node) -> bool:
    parent_type = node.parent.type if node.parent else ""
    if parent_type.endswith("assignment") and syntax.is_field(node, "left"):
        return True
    is_destructured = parent_type in _DESTRUCTURING_TYPES or syntax.is_field(node, "pattern")
    return is_destructured and (node.type == "identifier" or "assignment" in parent_type)


def _is_updated(node: Node) -> bool:
    """Return True if ``node`` is stored by ``+=``, or only conditionally, as under an ``if``."""
    parent = node.parent
    if parent is None:
        return False
    is_top_level = parent.parent is not None and parent.parent.type == "program"
    return parent.type == "operator_assignment" or (
        parent.type == "assignment" and not is_top_level
    )


def _is_literal(node: Node) -> bool:
    return all(child.type in _LITERAL_TYPES for child in syntax.walk_tree(node))


def _find_name_parts(statement: Node) -> tuple[list[str], list[str]]:
    """Return the class names and the method names that ``statement`` uses, innermost first."""
    class_names, method_names = [], []
    nodes = syntax.walk_tree(statement, {"block", "do_block"})
    for node in sorted(nodes, key=lambda node: node.end_byte):
        if node.type == "constant" and not get_text(node).isupper():
            class_names.append(get_text(node))
        elif node.type == "call":
            name = get_field_text(node, "method") or "call"
            if name not in _IGNORED_CALLS and not name[0].isupper():
                method_names.append(name)
        elif node.type in ("binary", "element_reference"):
            method_names.append(get_field_text(node, "operator") or "[]")
    return class_names, method_names


def normalize_output(text: str) -> str:
    """Return ``text`` with hashes as Ruby 3.4 displays them, and sets as Ruby 4 does."""
    text = re.sub(r":(\w+[?!]?|\"[^\"]*\") ?=> ?", r"\1: ", text)
    return re.sub(r"#<Set: \{([^{}]*)\}>", r"Set[\1]", text)
