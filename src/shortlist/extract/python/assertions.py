"""Format one step and its assertion as pytest code."""

import ast
import re

from shortlist.extract import patterns
from shortlist.extract.model import AnalyzedStep, Assertion, AssertionKind, StepKind
from shortlist.extract.patterns import TextPattern
from shortlist.extract.python import source

_LOW_PRECEDENCE = (
    ast.Compare | ast.BoolOp | ast.IfExp | ast.Lambda | ast.NamedExpr | ast.Tuple | ast.UnaryOp
)
_EXACT_FLOAT_NAMES = {"nextafter", "ulp", "epsilon", "fromhex"}


def format_statement(analyzed: AnalyzedStep) -> str:
    """Return the code of ``analyzed``, adapted to a function's body unless it is top-level."""
    step = analyzed.step
    if step.result_name:
        return f"{step.result_name} = {step.code}"
    if "global " not in step.code or analyzed.is_top_level:
        return step.code
    return source.SourceText(step.code).apply_edits(
        (node, f"nonlocal {', '.join(node.names)}")
        for node in ast.walk(source.parse_module(step.code))
        if isinstance(node, ast.Global)
    )


def format_setup_step(analyzed: AnalyzedStep) -> str:
    """Return ``analyzed`` as one statement that asserts nothing except an expected error."""
    return format_step(analyzed, analyzed.setup_assertion)[0]


def format_step(analyzed: AnalyzedStep, assertion: Assertion | None) -> list[str]:
    """Return the statements that run ``analyzed`` and check ``assertion``."""
    if assertion is None:
        return [format_statement(analyzed)]
    step, warning_type = analyzed.step, analyzed.observation.warning_type
    if assertion.kind is None:
        lines = [format_statement(analyzed)]
    elif assertion.expects_error:
        lines = [_format_raises(analyzed, assertion)]
    else:
        lines = [format_statement(analyzed)] if step.result_name else []
        condition = _format_condition(step.result_name or step.code, analyzed, assertion)
        lines.append(f"assert {condition}")
    if warning_type and not assertion.expects_error:
        lines[0] = f"with pytest.warns({warning_type}):\n{source.indent_code(lines[0])}"
    if assertion.stdout:
        lines.append(f"assert {_format_match('capsys.readouterr().out', assertion.stdout)}")
    return lines


def _format_raises(analyzed: AnalyzedStep, assertion: Assertion) -> str:
    step, arguments = analyzed.step, analyzed.observation.type_code
    if assertion.pattern:
        regex = f"^{patterns.build_regex(assertion.pattern)}$"
        arguments = f"{arguments}, match={_format_raw_string(regex)}"
    body = format_statement(analyzed)
    if step.kind is StepKind.EXPRESSION and not isinstance(_parse_expression(step.code), ast.Call):
        body = f"_ = {step.code}"
    return f"with pytest.raises({arguments}):\n{source.indent_code(body)}"


def _parse_expression(code: str) -> ast.expr:
    node = source.parse_statement(code)
    assert isinstance(node, ast.Expr)
    return node.value


def _format_condition(code: str, analyzed: AnalyzedStep, assertion: Assertion) -> str:
    observation, node = analyzed.observation, _parse_expression(code)
    expected, type_code = observation.value_code, observation.type_code
    is_unparenthesized = node.lineno == 1 and node.col_offset == 0
    operand = f"({code})" if is_unparenthesized and isinstance(node, _LOW_PRECEDENCE) else code
    argument = operand if isinstance(node, ast.Tuple) else code
    if assertion.kind is AssertionKind.EQUAL and expected:
        is_boolean = expected in ("True", "False")
        if expected == "True" and isinstance(node, ast.Compare):
            return code
        if is_boolean and type_code != "bool":  # NumPy has its own Boolean type.
            return f"bool({argument}) is {expected}"
        value = observation.value
        if is_boolean or value is None or value.startswith(("<class ", "<enum ")):
            return f"{operand} is {expected}"
        if _EXACT_FLOAT_NAMES.isdisjoint(analyzed.step.method_names):
            expected = _approximate_floats(expected)
        return f"{operand} == {expected}"
    if assertion.kind is AssertionKind.SAME_ELEMENTS and observation.sorted_code:
        actual = operand if observation.sorted_code.startswith("{") else f"sorted({argument})"
        return f"{actual} == {observation.sorted_code}"
    if assertion.kind is AssertionKind.STRING:
        return _format_match(operand, assertion.pattern)
    if assertion.kind is AssertionKind.TYPE or _prefers_type_check(type_code, assertion.pattern):
        return f"isinstance({argument}, {type_code})"
    return _format_match(f"repr({argument})", assertion.pattern)


def _prefers_type_check(type_code: str | None, pattern: TextPattern) -> bool:
    """Return True if ``pattern`` is unreliable for ``type_code``, or says no more than the type."""
    if not type_code:
        return False
    # An array pads its numbers to a common width, which a few random samples may not reveal.
    if patterns.NUMBER in pattern and type_code.endswith(("ndarray", "DataFrame", "Series")):
        return True
    template = "".join(part if isinstance(part, str) else "\0" for part in pattern)
    return bool(re.fullmatch(r"<[\0\w.]+ object at \0>", template))


def _approximate_floats(code: str) -> str:
    """Return ``code`` with a tolerance on each float whose last digits may vary by platform."""
    edits: list[source.Edit] = []
    pending = [_parse_expression(code)]
    while pending:
        node = pending.pop()
        number = node.operand if isinstance(node, ast.UnaryOp) else node
        if isinstance(node, ast.List | ast.Tuple | ast.Dict):
            pending += node.values if isinstance(node, ast.Dict) else node.elts
        elif isinstance(node, ast.BinOp) and re.search(r"[\d.]{14}.*j$", ast.unparse(node)):
            edits.append((node, f"pytest.approx({ast.unparse(node)})"))  # A complex number.
        elif isinstance(number, ast.Constant) and isinstance(number.value, float):
            tolerance = ", rel=1e-6, abs=0" if number.value < 1e-6 else ""
            if patterns.round_to_portable_digits(number.value) != number.value:
                edits.append((node, f"pytest.approx({ast.unparse(node)}{tolerance})"))
    return source.SourceText(code).apply_edits(edits)


def _format_match(actual: str, pattern: TextPattern) -> str:
    exact_text = patterns.get_exact_text(pattern)
    if exact_text is not None:
        return f"{actual} == {exact_text!r}"
    flags = ", re.DOTALL" if patterns.WILDCARD in pattern else ""
    return f"re.fullmatch({_format_raw_string(patterns.build_regex(pattern))}, {actual}{flags})"


def _format_raw_string(regex: str) -> str:
    quote = next((quote for quote in "\"'" if quote not in regex), None)
    return f"r{quote}{regex}{quote}" if quote and regex.isprintable() else repr(regex)
