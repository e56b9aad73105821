"""Format one step and its assertion as RSpec code."""

import re

from shortlist.extract import patterns
from shortlist.extract.model import AnalyzedStep, Assertion, AssertionKind, StepKind
from shortlist.extract.patterns import TextPattern
from shortlist.extract.ruby import grammar
from shortlist.extract.ruby.grammar import format_block, format_operand, quote_string

_EXACT_FLOAT_METHODS = {"next_float", "prev_float"}


def format_step(
    analyzed: AnalyzedStep,
    assertion: Assertion | None,
    shared_names: set[str],
    exported_names: set[str],
) -> list[str]:
    """Return the statements that run ``analyzed`` and check ``assertion``.

    ``shared_names`` are the local variables that have become instance variables, so that examples
    see them. Those of ``exported_names`` that the step binds are added to it.
    """
    step = analyzed.step
    local_names: set[str] = set()
    if step.kind is not StepKind.DEFINITION:
        local_names = {name for name in step.binds if re.match(r"[a-z_]\w*$", name)}
    # An assignment can target an instance variable, but a pattern can bind only a local one.
    is_assignment = re.match(r"[\w, *]+=[^=~>]", step.code)
    pattern_names = set() if is_assignment else local_names - {step.result_name}
    shared_names |= (local_names - pattern_names) & exported_names
    copied_names = sorted(pattern_names & (exported_names | shared_names))
    new_names = {name: f"@{name}" for name in shared_names - pattern_names}
    lines = [f"{name} = @{name}" for name in copied_names if name in shared_names & step.reads]
    shared_names.update(copied_names)
    code = grammar.rename_variables(step.code, new_names)
    variable = new_names.get(step.result_name or "", step.result_name)
    if variable and step.kind is StepKind.EXPRESSION:
        code = f"{variable} = {format_operand(code)}"
    if assertion is None:
        lines.append(code)
    else:
        if assertion.stdout or assertion.expects_error:  # The code goes in a block.
            block_locals = local_names - new_names.keys() - step.reads
            lines += [f"{name} = nil" for name in sorted(block_locals)]
        lines += _format_assertion(code, variable, analyzed, assertion)
    return lines + [f"@{name} = {name}" for name in copied_names]


def _format_assertion(
    code: str, variable: str | None, analyzed: AnalyzedStep, assertion: Assertion
) -> list[str]:
    lines, block_matchers = [code], []
    if assertion.expects_error:
        message = patterns.get_exact_text(assertion.pattern)
        message_argument = f", {quote_string(message)}" if message else ""
        block_matchers.append(f"raise_error({analyzed.observation.type_code}{message_argument})")
    elif assertion.kind and variable:
        lines.append(_format_expectation(variable, analyzed, assertion))
    elif assertion.kind and "<<" in code and "\n" in code:
        # A here document's body must directly follow the line that opens it.
        lines = [f"actual = {code}", _format_expectation("actual", analyzed, assertion)]
    elif assertion.kind:
        lines = [_format_expectation(format_operand(code), analyzed, assertion)]
    if assertion.stdout:
        block_matchers.append(f"output({_format_pattern(assertion.stdout)}).to_stdout")
    if not block_matchers:
        return lines
    body = "\n".join(lines)
    is_multiline = "\n" in body or "#" in body
    target = format_block("expect do", lines) if is_multiline else f"expect {{ {body} }}"
    return [f"{target}.to {'.and '.join(block_matchers)}"]


def _format_expectation(actual: str, analyzed: AnalyzedStep, assertion: Assertion) -> str:
    if assertion.kind is AssertionKind.REPRESENTATION:
        actual = f"{actual}.inspect" if grammar.is_receiver(actual) else f"({actual}).inspect"
    return f"expect({actual}).to {_format_matcher(analyzed, assertion)}"


def _format_matcher(analyzed: AnalyzedStep, assertion: Assertion) -> str:
    observation = analyzed.observation
    if assertion.kind is AssertionKind.EQUAL and observation.value_code:
        return _format_equality(observation.value_code, analyzed)
    if assertion.kind is AssertionKind.SAME_ELEMENTS:
        is_hash = (observation.sorted_code or "").startswith("{")
        return f"{'eq' if is_hash else 'match_array'}({observation.sorted_code})"
    if assertion.kind is AssertionKind.TYPE:
        is_boolean = observation.type_code == "Boolean"
        return "be(true).or be(false)" if is_boolean else f"be_a({observation.type_code})"
    matcher = "match" if patterns.get_exact_text(assertion.pattern) is None else "eq"
    return f"{matcher}({_format_pattern(assertion.pattern)})"


def _format_equality(expected: str, analyzed: AnalyzedStep) -> str:
    if expected in ("nil", "true", "false"):
        return "be_nil" if expected == "nil" else f"be({expected})"
    tolerance = patterns.format_tolerance(expected)
    if tolerance and _EXACT_FLOAT_METHODS.isdisjoint(analyzed.step.method_names):
        return f"be_within({tolerance}).of({expected})"
    return f"eq({expected})"


def _format_pattern(pattern: TextPattern) -> str:
    exact_text = patterns.get_exact_text(pattern)
    if exact_text is not None:
        return quote_string(exact_text)
    regex = re.sub(r"/|#(?=[{$@])", r"\\\g<0>", patterns.build_regex(pattern))
    flags = "m" if patterns.WILDCARD in pattern else ""
    return rf"/\A{regex}\z/{flags}"
