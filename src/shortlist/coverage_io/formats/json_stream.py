"""Stream JSON objects: one per line, pretty-printed, in an array, or in MongoDB shell syntax."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from shortlist.coverage_io.formats.report import ReportFormatError, make_truncation_error

BLOCK_SIZE = 1 << 16

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\\n]|\\.)*+`"""
_COMMENT = r"/\*.*?\*/|//[^\n]*\n"
_SEPARATORS = re.compile(rf"(?:[\s,]+|{_COMMENT})*+")
_NEXT_BRACE = re.compile(rf"""(?:[^{{}}"'`/]++|{_STRING}|{_COMMENT})*+([{{}}])""")
_SHELL_TOKEN = re.compile(
    rf"""(?=[^\d \n:\[\]{{}}])(?:
        (?P<string>{_STRING})
      | (?:new\ )?(?P<type>[A-Z][\w.]*)\((?P<arguments>(?:{_STRING}|[^()"'])*+)\)
      | (?P<key>[A-Za-z_$][\w$]*+)(?=\s*:)
      | ,(?=\s*[\]}}]) | {_COMMENT} | \xa0
    )""",
    re.VERBOSE,
)
_SHELL_NUMBER_TYPES = (
    "NumberInt",
    "NumberLong",
    "NumberDecimal",
    "Int32",
    "Long",
    "Double",
    "Decimal128",
)
_ESCAPE_OR_QUOTE = re.compile(r"""\\.|\"""")
_JSON_ESCAPES = {'"': '\\"', "\\'": "'", "\\`": "`"}
_SHELL_TRUNCATION = re.compile(r"""\.\.\. \d+ more (item|character)|Type "it" for more""")
_decode_json = json.JSONDecoder().raw_decode


def iter_objects(text: IO[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object in ``text`` with its first line number. Only one is held in memory."""
    buffer, offset, counted_offset, line_number = "", 0, 0, 1
    is_in_array = is_shell_syntax = is_at_end = False
    while True:
        offset = _SEPARATORS.match(buffer, offset).end()  # type: ignore[union-attr]
        line_number += buffer.count("\n", counted_offset, offset)
        counted_offset, character = offset, buffer[offset : offset + 1]
        if character == ("]" if is_in_array else "["):
            is_in_array = not is_in_array
            offset += 1
            continue
        if character == "{":
            try:
                parsed, end = (None, 0) if is_shell_syntax else _decode_json(buffer, offset)
            except ValueError, RecursionError:
                parsed, end = None, 0
            if parsed is None and (end := _find_object_end(buffer, offset)):
                parsed = _parse_shell_object(buffer[offset:end], line_number)
                is_shell_syntax = True
            if parsed is not None:
                yield line_number, parsed
                offset = end
                continue
        remainder = buffer[offset:]
        if character not in ("", "{") and (is_at_end or len(remainder) > BLOCK_SIZE):
            cause = f"{remainder[:40].splitlines()[0]!r} isn't a JSON object"
            raise _make_syntax_error(remainder.partition("\n")[0], line_number, cause)
        if is_at_end:
            if character or is_in_array:
                unclosed = f"object on line {line_number}" if character else "array"
                raise make_truncation_error(f"before the {unclosed} is closed")
            return
        block = text.read(max(BLOCK_SIZE, 3 * len(remainder)))
        buffer, is_at_end = remainder + block, not block
        offset = counted_offset = 0


def _find_object_end(buffer: str, offset: int) -> int:
    """Return the end of the object that starts at ``offset``, or 0 if it is past ``buffer``."""
    depth = 0
    while brace := _NEXT_BRACE.match(buffer, offset):
        depth += 1 if brace[1] == "{" else -1
        offset = brace.end()
        if not depth:
            return offset
    return 0


def _parse_shell_object(text: str, line_number: int) -> dict[str, Any]:
    try:
        parsed: dict[str, Any] = json.loads(_SHELL_TOKEN.sub(_convert_token, text))
    except json.JSONDecodeError as error:
        cause = f"it isn't valid JSON ({error.msg.lower()})"
        raise _make_syntax_error(text, line_number + error.lineno - 1, cause) from error
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply, or a number is too long"
        raise _make_syntax_error(text, line_number, cause) from error
    return parsed


def _convert_token(token: re.Match[str]) -> str:
    """Return the JSON for the shell's ``token``, with the same number of line breaks."""
    if string := token["string"]:
        if string[0] == '"':
            return string
        content = _ESCAPE_OR_QUOTE.sub(
            lambda match: _JSON_ESCAPES.get(match[0], match[0]), string[1:-1]
        )
        return f'"{content}"'
    if token["type"]:
        return token["arguments"].strip("\"' ") if token["type"] in _SHELL_NUMBER_TYPES else "null"
    if token["key"]:
        return f'"{token["key"]}"'
    return "\n" * token[0].count("\n") or " "


def _make_syntax_error(text: str, line_number: int, cause: str) -> ReportFormatError:
    if _SHELL_TRUNCATION.search(text):
        return ReportFormatError(
            f"line {line_number}: the shell truncated its output: "
            "export the collection with mongoexport"
        )
    return ReportFormatError(f"line {line_number}: {cause}: correct or remove it")
