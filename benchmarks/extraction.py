"""Measure extraction: ``python benchmarks/extraction.py [speed] [docstrings] [faults]``.

speed       The cost of recording, and the time and memory of extraction. Needs an idle machine.
            This is the default.
docstrings  The outcomes for the standard library's docstring transcripts, and whether the
            extracted suites keep passing.
faults      How many of the mutants that doctest detects are detected by the extracted suite.
"""

import argparse
import ast
import contextlib
import doctest
import importlib
import io
import os
import random
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from shortlist.extract.loader import load_transcript
from shortlist.extract.model import ExtractionOptions
from shortlist.extract.pipeline import ExtractionResult, extract_tests
from shortlist.extract.python.console import RecordingConsole
from shortlist.extract.session import ReplSession
from shortlist.system.processes import run_process

STDLIB = Path(sysconfig.get_path("stdlib"))
EXCLUDED_PATH_PARTS = {
    *("test", "tests", "idlelib", "site-packages", "turtle.py", "turtledemo", "tkinter"),
    *("pydoc_data", "doctest.py"),
}
# Their examples name real hosts and ports. Replay would block them, but the benchmark does not
# rely on that.
NETWORK_MODULES = {"ftplib", "imaplib", "poplib", "pydoc", "smtplib", "socket"}
# The diagnostics that mean that no displayed result was lost.
LOSSLESS_REASONS = ("no test uses", "it shows nothing", "the transcript truncates")
MUTATED_MODULES = (
    *("statistics", "difflib", "fractions", "_pydecimal", "ipaddress", "textwrap", "pickletools"),
)
MUTANTS_PER_MODULE = 20
OPERATOR_REPLACEMENTS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
    ast.LtE: ast.Gt,
    ast.GtE: ast.Lt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}
LIST_CREATION = ">>> a{n} = [{n}]"
LIST_OPERATIONS = [
    ">>> a{n}.count(-1)\n0",
    ">>> a{n}.append(-1)",
    ">>> a{n}.pop()\n-1",
    ">>> len(a{n})\n1",
]


class Docstring(NamedTuple):
    module: str
    name: str
    text: str


def generate_transcript(statement_count: int, uses_one_object: bool) -> str:
    """Return ``statement_count`` statements, on one list or on a new list for every five."""
    if uses_one_object:
        lines = [line.format(n=0) for line in [LIST_CREATION, *LIST_OPERATIONS * statement_count]]
    else:
        templates = [LIST_CREATION, *LIST_OPERATIONS]
        lines = [line.format(n=n) for n in range(statement_count) for line in templates]
    return "\n".join(lines[:statement_count]) + "\n"


def measure_speed(directory: Path) -> None:
    console = RecordingConsole(ReplSession("python", ExtractionOptions(directory)), {})
    with contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        for number in range(1000):
            console.push(f"{number} + 1")
    milliseconds_each = time.perf_counter() - start  # The seconds for 1,000 statements.
    print(f"recording: {milliseconds_each:.3f} ms a statement, running it included (target: 5)")
    for uses_one_object, statement_count in product((False, True), (50, 250, 1000)):
        measure_extraction(directory, statement_count, uses_one_object)


def measure_extraction(directory: Path, statement_count: int, uses_one_object: bool) -> None:
    transcript = generate_transcript(statement_count, uses_one_object)
    (directory / "session.txt").write_text(transcript, encoding="utf-8")
    command = [sys.executable, "-m", "shortlist", "extract", "session.txt"]
    start = time.perf_counter()
    with (directory / "report").open("w+", encoding="utf-8") as report:
        process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=report)
        usage = os.wait4(process.pid, 0)[2]  # For the peak memory.
        report.seek(0)
        summary = report.read().splitlines()[-1]
    label = "statements on one object" if uses_one_object else "statements"
    target = "2 s" if statement_count == 50 else "linear"
    print(
        f"{statement_count:4} {label}: {time.perf_counter() - start:.2f} s "
        f"(target: {target}), {usage.ru_utime + usage.ru_stime:.2f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MB in the largest process; {summary}"
    )


def has_examples(node: ast.AST) -> bool:
    is_documentable = isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef)
    return is_documentable and ">>> " in (ast.get_docstring(node) or "")


def iter_stdlib_docstrings() -> Iterator[Docstring]:
    """Yield each docstring of the standard library that has examples."""
    for path in sorted(STDLIB.rglob("*.py")):
        parts = path.relative_to(STDLIB).parts
        if EXCLUDED_PATH_PARTS & set(parts) or b">>> " not in path.read_bytes():
            continue
        module = ".".join(parts).removesuffix(".py").removesuffix(".__init__")
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
        for node in filter(has_examples, ast.walk(tree)):
            name = f"{getattr(node, 'name', 'module')}_{getattr(node, 'lineno', 0)}"
            yield Docstring(module, name, ast.get_docstring(node))


def extract_file(path: Path) -> ExtractionResult:
    options = ExtractionOptions(path.parent)
    return extract_tests(load_transcript(path, options), options)


def extract_docstring(docstring: Docstring, directory: Path) -> ExtractionResult:
    """Extract ``docstring`` with its module's names imported, as doctest provides them."""
    module = importlib.import_module(docstring.module)
    names = vars(module).keys() & set(re.findall(r"\w+", docstring.text))
    imports = "".join(f">>> from {docstring.module} import {name}\n" for name in sorted(names))
    (directory / "session.txt").write_text(f"{imports}\n{docstring.text}\n", encoding="utf-8")
    return extract_file(directory / "session.txt")


def passes_pytest(directory: Path, *arguments: str, **environment: str) -> bool:
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider"]
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **environment}
    return run_process([*command, *arguments], directory, variables, timeout=120).status == 0


def measure_docstrings(directory: Path, is_development: bool, verbose: bool) -> None:
    """Extract a sample of the development set if ``is_development``, or of the held-out set.

    A third of the docstrings, by a hash of their text, are the development set.
    """
    docstrings = [
        docstring
        for docstring in iter_stdlib_docstrings()
        if (zlib.crc32(docstring.text.encode()) % 3 == 0) == is_development
    ]
    sample = random.Random(1).sample(docstrings, min(100, len(docstrings)))
    outcomes: Counter[str] = Counter()
    for index, docstring in enumerate(sample):
        if docstring.module in NETWORK_MODULES:
            outcomes["needs a server, not run"] += 1
            continue
        result = extract_docstring(docstring, directory)
        losses = [
            each for each in result.diagnostics if not each.reason.startswith(LOSSLESS_REASONS)
        ]
        if result.test_count:
            outcomes["tests, in part" if losses else "tests, in full"] += 1
            (directory / f"test_{index}.py").write_text(result.text, encoding="utf-8")
        else:
            outcomes["no test"] += 1
            losses = losses or result.diagnostics
        if verbose:
            for diagnostic in losses:
                print(f"  {docstring.module}.{docstring.name}, {diagnostic}")
    print(f"{len(sample)} docstrings: {dict(outcomes)}")
    pass_count = sum(
        passes_pytest(
            directory, "-p", "randomly", f"--randomly-seed={seed}", PYTHONHASHSEED=str(100 + seed)
        )
        for seed in range(20)
    )
    print(f"green in {pass_count} of 20 runs in random order with varied hash seeds")


def generate_mutants(source: str, rng: random.Random) -> Iterator[str]:
    """Yield ``source`` with one operator or integer changed, in a function that has examples."""
    tree = ast.parse(source)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    nodes = [node for function in filter(has_examples, functions) for node in ast.walk(function)]
    rng.shuffle(nodes)
    for node in nodes:
        if isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in OPERATOR_REPLACEMENTS:
            field, value = "op", OPERATOR_REPLACEMENTS[type(node.op)]()
        elif isinstance(node, ast.Compare) and type(node.ops[0]) in OPERATOR_REPLACEMENTS:
            field, value = "ops", [OPERATOR_REPLACEMENTS[type(node.ops[0])](), *node.ops[1:]]
        elif isinstance(node, ast.Constant) and type(node.value) is int:
            field, value = "value", node.value + 1
        else:
            continue
        original = getattr(node, field)
        setattr(node, field, value)
        yield ast.unparse(tree)
        setattr(node, field, original)


def run_doctest(directory: Path, module: str) -> str | None:
    """Return the last output line, normally the failure count, or None after a timeout."""
    code = (
        f"import doctest, {module}; "
        f"print(doctest.testmod({module}, optionflags={doctest.ELLIPSIS}).failed)"
    )
    result = run_process([sys.executable, "-B", "-c", code], directory, os.environ, timeout=10)
    return None if result.status is None else result.format_output_tail()


def measure_mutants(root: Path, verbose: bool) -> None:
    detectable_count = detected_count = 0
    for name in MUTATED_MODULES:
        module, directory = f"copy_of_{name.strip('_')}", root / name
        directory.mkdir()
        path = directory / f"{module}.py"
        source = (STDLIB / f"{name}.py").read_text(encoding="utf-8")
        source = source.replace("__name__ = 'decimal'", "")
        path.write_text(source, encoding="utf-8")
        (directory / "test_extracted.py").write_text(extract_file(path).text, encoding="utf-8")
        assert passes_pytest(directory), name
        baseline = run_doctest(directory, module)
        original_lines = set(ast.unparse(ast.parse(source)).split("\n"))
        for mutant in islice(generate_mutants(source, random.Random(1)), MUTANTS_PER_MODULE):
            path.write_text(mutant, encoding="utf-8")
            if run_doctest(directory, module) in (baseline, None):
                continue
            detectable_count += 1
            if not passes_pytest(directory):
                detected_count += 1
            elif verbose:
                print(" ", name, "missed:", set(mutant.split("\n")) - original_lines)
    print(
        f"detected {detected_count} of the {detectable_count} mutants that doctest detects "
        "(target: 90%)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=["speed", "docstrings", "faults"])
    parser.add_argument("--development", action="store_true", help="use the development docstrings")
    parser.add_argument("--verbose", action="store_true", help="list what was dropped or missed")
    arguments = parser.parse_args()
    for part in arguments.parts or ["speed"]:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name).resolve()
            if part == "speed":
                measure_speed(directory)
            elif part == "docstrings":
                measure_docstrings(directory, arguments.development, arguments.verbose)
            else:
                measure_mutants(directory, arguments.verbose)


if __name__ == "__main__":
    main()
