"""Format a module with ruff, by the project's own settings, if ruff is installed."""

import json
import shutil
import subprocess
from collections import defaultdict
from functools import cache

from shortlist.extract.model import ExtractionOptions
from shortlist.extract.python import source
from shortlist.system.diagnostics import logger

_FIXABLE_RULES = "I,F401,F811,F541,W"  # Their fixes do not change the user's expressions.


def format_module(text: str, options: ExtractionOptions) -> str:
    """Return ``text`` formatted as the output file of ``options``.

    Any remaining finding is in the user's own code, which stays as typed and gets a ``noqa``.
    """
    program = _find_ruff()
    if program is None:
        return text
    file_name = str(options.output_path or "test_repl.py")

    def run_ruff(text: str, *arguments: str) -> str:
        command = [program, *arguments, "--quiet", "--no-cache", "--stdin-filename", file_name, "-"]
        return subprocess.run(
            command, input=text, cwd=options.project_root, capture_output=True, encoding="utf-8"
        ).stdout

    fix_options = ("--fix-only", "--extend-select=I", f"--fixable={_FIXABLE_RULES}")
    text = run_ruff(text, "check", *fix_options) or text
    text = run_ruff(text, "format") or text
    return _suppress_findings(text, run_ruff(text, "check", "--no-fix", "--output-format=json"))


def _suppress_findings(text: str, findings_json: str) -> str:
    codes_by_line: dict[int, set[str]] = defaultdict(set)
    for finding in json.loads(findings_json or "[]"):
        if finding["code"] and finding["noqa_row"]:
            codes_by_line[finding["noqa_row"]].add(finding["code"])
    lines = text.split("\n")
    for number, codes in codes_by_line.items():
        if number <= len(lines):
            lines[number - 1] += f"  # noqa: {', '.join(sorted(codes))}"
    annotated = "\n".join(lines)
    return annotated if codes_by_line and source.try_parse(annotated) else text


@cache
def _find_ruff() -> str | None:
    try:
        from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped,unused-ignore]

        return str(find_ruff_bin())
    except ImportError, FileNotFoundError:
        program = shutil.which("ruff")
    if program is None:
        logger.warning("the file is not formatted, since ruff is missing: run pip install ruff")
    return program
