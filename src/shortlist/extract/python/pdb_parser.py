"""Parse a pasted pdb transcript. The values that it shows are all that is known of the program."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
lazy import pdb

from shortlist.extract.python.scopes import find_bound_names
from shortlist.extract.terminal_parser import PromptBlock
from shortlist.extract.transcript import TranscriptEntry

_FRAME_HEADER = re.compile(
    r"\s*> (?P<file>.+)\(\d+\)(?P<function>[\w<>]+)\(\)(?:->(?P<value>.*))?$"
)


def parse_python_code(line: str) -> str | None:
    """Return the Python code in ``line``, typed at pdb's prompt, or None for a pdb command."""
    line = line.strip()
    name, rest = re.split(r"(?![\w])", line, maxsplit=1)
    if name in ("p", "pp") or line.startswith("!"):
        return rest.removeprefix("!").strip() or None
    is_command = hasattr(pdb.Pdb, f"do_{name}") and not re.match(r"\s*=|[.(\[]", rest)
    is_internal = name.startswith("_pdbcmd_")  # pdb queues these for itself.
    return None if is_command or is_internal or not line or rest.startswith("?") else line


class PdbParser:
    def __init__(self, lines: list[str], project_root: Path) -> None:
        self._lines, self._project_root = lines, project_root
        self._frame: re.Match[str] | None = None
        self._parameters: dict[str, list[str]] = {}  # For each function, what `args` last showed.
        self._defined_names: set[str] = set()

    def parse_block(self, block: PromptBlock) -> Iterator[TranscriptEntry]:
        """Yield the entries for ``block``, one command at pdb's prompt."""
        preceding_lines = self._lines[max(0, block.line - 4) : block.line - 1]
        self._frame = self._frame or _find_frame_header(preceding_lines)
        command, output = block.source[0].strip(), "\n".join(block.output).strip()
        code = parse_python_code(command)
        if command in ("a", "args") and self._frame:
            yield from self._parse_arguments(block, self._frame["function"])
        elif code is None:
            yield from self._parse_command(block, command)
        elif code.isidentifier() and code not in self._defined_names and _is_literal(output):
            self._defined_names.add(code)
            yield TranscriptEntry(f"{code} = {output}", block.line, is_setup=True)
        else:
            self._defined_names |= find_bound_names(code)
            if error := re.match(r"\*\*\* ([\w.]+):? ?(.*)", output):
                yield TranscriptEntry(code, block.line, error=error[1], message=error[2])
            else:
                yield TranscriptEntry(code, block.line, output)

    def _parse_arguments(self, block: PromptBlock, function: str) -> Iterator[TranscriptEntry]:
        pairs = [line.split(" = ", 1) for line in block.output if re.match(r"\w+ = ", line)]
        self._parameters[function] = [name for name, _ in pairs]
        for name, value in pairs:
            self._defined_names.add(name)
            reason = None if _is_literal(value) else f"the argument {name} can't be written as code"
            code = f"{name} = {'...' if reason else value}"
            yield TranscriptEntry(code, block.line, is_setup=True, skip_reason=reason)

    def _parse_command(self, block: PromptBlock, command: str) -> Iterator[TranscriptEntry]:
        """Yield a call if ``command`` shows a function's return, and else a skipped entry."""
        frame = _find_frame_header(block.output)
        self._frame = frame or self._frame
        if frame and frame["value"] and frame["function"] in self._parameters:
            yield from self._build_call(frame, block.line)
            return
        if frame:
            self._defined_names = set()
        reason = "a command to the debugger, not Python"
        yield TranscriptEntry(command or "(repeat)", block.line, skip_reason=reason)

    def _build_call(self, frame: re.Match[str], line: int) -> Iterator[TranscriptEntry]:
        function, path = frame["function"], Path(frame["file"])
        arguments = ", ".join(f"{name}={name}" for name in self._parameters.pop(function))
        call = f"{function}({arguments})"
        if module := self._find_module_name(path):
            yield TranscriptEntry(f"from {module} import {function}", line, is_setup=True)
            yield TranscriptEntry(call, line, value=frame["value"], ignores_stdout=True)
        else:
            yield TranscriptEntry(call, line, skip_reason=f"{path.name} is not in this project")

    def _find_module_name(self, path: Path) -> str | None:
        """Return the module for the longest suffix of ``path`` that is a file of the project."""
        parts = path.parts[1:] if path.is_absolute() else path.parts
        for index in range(len(parts)):
            candidate = Path(*parts[index:])
            if (self._project_root / candidate).is_file():
                return ".".join(candidate.with_suffix("").parts)
        return None


def _find_frame_header(lines: list[str]) -> re.Match[str] | None:
    return next(filter(None, map(_FRAME_HEADER.match, lines)), None)


def _is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return False
    return True
