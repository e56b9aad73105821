"""Format an assertion for JUnit 5, or for the JUnit 4 that JExample runs on."""

import re

from shortlist.extract import patterns
from shortlist.extract.java import grammar
from shortlist.extract.java.compiler import VALUE_KEY
from shortlist.extract.java.grammar import PRIMITIVE_DEFAULTS, quote_string
from shortlist.extract.model import AnalyzedStep, Assertion, AssertionKind
from shortlist.extract.patterns import TextPattern

_BOXED_TYPES = {"Integer", "Long", "Short", "Byte", "Character"}
_EXACT_FLOAT_METHODS = {"nextUp", "nextDown", "nextAfter", "ulp"}
_JUNIT4_ARRAY_DELTAS = {"double[]": ", 0.0", "float[]": ", 0f"}
_PRIMARY_TYPES = {
    *("identifier", "method_invocation", "field_access", "array_access"),
    *("parenthesized_expression", "object_creation_expression", "string_literal"),
}
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


def format_value_assertion(
    actual: str, analyzed: AnalyzedStep, assertion: Assertion, is_junit4: bool
) -> str:
    """Return a statement that checks ``assertion`` on ``actual``, the value of ``analyzed``."""
    observation, static_type = analyzed.observation, _get_static_type(analyzed)
    if assertion.kind is AssertionKind.EQUAL and observation.value_code:
        return _format_equality(observation.value_code, actual, analyzed, is_junit4)
    operand = _format_operand(actual)
    if assertion.kind is AssertionKind.SAME_ELEMENTS:
        elements = f"((java.util.List<?>) {operand})" if static_type == "Object" else operand
        sort = ".stream().map(String::valueOf).sorted().toList()"
        return f"assertEquals({observation.sorted_code}{sort}, {elements}{sort});"
    if assertion.kind is AssertionKind.TYPE:
        if is_junit4:
            return f"assertTrue({operand} instanceof {observation.type_code});"
        return f"assertInstanceOf({observation.type_code}.class, {actual});"
    if assertion.kind is AssertionKind.STRING:
        string = actual if static_type == "String" else f"{operand}.toString()"
        return format_string_assertion(string, assertion.pattern)
    return _format_representation_assertion(actual, analyzed, assertion.pattern)


def format_string_assertion(actual: str, pattern: TextPattern) -> str:
    """Return a statement that checks that the string ``actual`` matches ``pattern``."""
    exact_text = patterns.get_exact_text(pattern)
    if exact_text is not None:
        return f"assertEquals({quote_string(exact_text)}, {actual});"
    flags = "(?s)" if patterns.WILDCARD in pattern else ""
    regex = quote_string(flags + patterns.build_regex(pattern))
    return f"assertTrue({_format_operand(actual)}.matches({regex}));"


def _get_static_type(analyzed: AnalyzedStep) -> str:
    return analyzed.step.declared_types.get(VALUE_KEY, "Object")


def _format_representation_assertion(
    actual: str, analyzed: AnalyzedStep, pattern: TextPattern
) -> str:
    observation, static_type = analyzed.observation, _get_static_type(analyzed)
    array = re.match(r"(?P<element>\w+)\[\d+\](?P<nested>(?:\[\])*) \{ ", observation.value or "")
    is_quoted = observation.string_value is not None or static_type in ("char", "Character")
    if array:
        element_type, method = "Object", "deepToString"
        if array["element"] in PRIMITIVE_DEFAULTS and not array["nested"]:
            element_type, method = array["element"], "toString"
        cast = "" if static_type.endswith("[]") else f"({element_type}[]) "
        string = f"java.util.Arrays.{method}({cast}{actual})"
        is_quoted = array["element"] in ("String", "char", "Object")
    elif static_type == "String":
        string = actual
    elif observation.value == "null":
        string = f"String.valueOf((Object) {_format_operand(actual)})"
    elif static_type in PRIMITIVE_DEFAULTS:
        string = f"String.valueOf({actual})"
    else:
        string = f"{_format_operand(actual)}.toString()"
    converted = (
        _convert_jshell_text(part, is_quoted, bool(array)) if isinstance(part, str) else part
        for part in pattern
    )
    return format_string_assertion(string, tuple(converted))


def _convert_jshell_text(text: str, is_quoted: bool, is_array: bool) -> str:
    """Return ``text`` as ``toString`` gives it: without jshell's quoting and array syntax."""
    if is_array:
        text = re.sub(r"\w+\[\d+\](?:\[\])* \{ ?", "[", text).replace(" }", "]")
    if not is_quoted:
        return text
    quoting = r"\\(.)|\"|'" if is_array or text.startswith("'") else r"\\(.)|\""
    return re.sub(quoting, lambda match: _ESCAPED_CHARACTERS.get(match[1], match[1] or ""), text)


def _format_equality(expected: str, actual: str, analyzed: AnalyzedStep, is_junit4: bool) -> str:
    static_type = _get_static_type(analyzed)
    if expected == "null":
        return f"assertNull({actual});"
    if static_type.lower() == "boolean":
        return f"assert{expected.capitalize()}({actual});"
    if array := re.match(r"new ([\w.]+(?:\[\])+) \{", expected):
        if not static_type.endswith("[]"):
            actual = f"({array[1]}) {_format_operand(actual)}"
        delta = _JUNIT4_ARRAY_DELTAS.get(array[1], "") if is_junit4 else ""
        return f"assertArrayEquals({expected}, {actual}{delta});"
    delta = ""
    if static_type.lower() in ("double", "float"):
        is_exact = not _EXACT_FLOAT_METHODS.isdisjoint(analyzed.step.method_names)
        tolerance = None if is_exact else patterns.format_tolerance(expected)
        if tolerance or is_junit4:
            delta = f", {tolerance or 0}"
    elif static_type in _BOXED_TYPES and is_junit4:
        # JUnit 4 has no overload for a primitive and a boxed value.
        expected = f"{static_type}.valueOf({expected})"
    return f"assertEquals({expected}, {actual}{delta});"


def _format_operand(code: str) -> str:
    return code if grammar.parse_statement(code).type in _PRIMARY_TYPES else f"({code})"
