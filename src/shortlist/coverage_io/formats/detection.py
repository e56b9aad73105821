"""Detect a report's format from its first bytes. Each format's module defines ``parse_reports``."""

import re
from codecs import BOM_UTF8

HEAD_BYTE_COUNT = 8192

_XML_PROLOGUE = rb"\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>\s*)*+"
# By the name of a module in this package. The first pattern that matches decides.
_SIGNATURES = {
    "coveragepy": rb"SQLite format 3\0|\s*\{\s*\"meta\"\s*:.*?\"show_contexts\"",
    "html": rb"(?=.*?(?:<title>LCOV|GCC Code Coverage Report|gcovr|GCOVR|class=\"theme-))"
    rb"\s*<(?i:!DOCTYPE html|html)",
    "cobertura": _XML_PROLOGUE + rb"<coverage[\s>/]",
    "jacoco": _XML_PROLOGUE + rb"<report[\s>/]",
    "junit": _XML_PROLOGUE + rb"<testsuites?[\s>/]",
    "lcov": rb"(?:\s*#[^\n]*\n)*+\s*(?:TN|SF):",
    "gcov_text": rb"\s*-:\s*0:Source:",
    "gcov_json": rb"\s*\{.*?\"(?:gcc_version|gcovr/format_version|line_number)\"\s*:",
    "documents": rb"(?=.*?\b(?i:function_name|covered_lines)\b).*?\b(?i:test_script|file_name)\b",
}
_PATTERNS = {name: re.compile(signature, re.DOTALL) for name, signature in _SIGNATURES.items()}


def detect_format(head: bytes) -> str | None:
    """Return the name of the module that parses a file that starts with ``head``, if any."""
    head = head.removeprefix(BOM_UTF8)
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(head)), None)
