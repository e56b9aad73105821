"""Compile and run a candidate class, and attribute each compile error to the affected tests."""

import json
import tempfile
from pathlib import Path

from shortlist.extract import syntax
from shortlist.extract.java import compiler, grammar, jexample, source_file, toolchain
from shortlist.extract.model import ExtractionJob, GeneratedSuite, GeneratedTest, build_bitmap
from shortlist.extract.replay import run_verifier

# JExample is in no package registry. These stubs let its tests compile, and the verifier passes
# each fixture from its producer to its consumer.
_JEXAMPLE_STUBS = {
    "Given": "public @interface Given { String value(); }",
    "Injection": "public @interface Injection { InjectionPolicy value(); }",
    "InjectionPolicy": "public enum InjectionPolicy { RERUN }",
    "JExample": "public abstract class JExample extends org.junit.runner.Runner {}",
}


def verify_suite(text: str, suite: GeneratedSuite, job: ExtractionJob) -> dict[str, str]:
    """Compile and run ``text``, and return a message for each test of ``suite`` that fails."""
    directory = Path(tempfile.mkdtemp(dir=job.temporary_directory))
    class_name, is_jexample = source_file.get_class_name(job), job.options.framework == "jexample"
    stubs = _JEXAMPLE_STUBS if is_jexample else {}
    sources = {name: f"package {jexample.PACKAGE}; {code}" for name, code in stubs.items()}
    for name, code in (sources | {class_name: text}).items():
        (directory / f"{name}.java").write_text(code, encoding="utf-8", errors="backslashreplace")
    errors_path = directory / "errors"
    plan = {
        "sources": [str(path) for path in directory.iterdir()],
        "classes": str(directory),
        "errors": str(errors_path),
        "paths": toolchain.get_class_path(job.options),
        "class": f"{source_file.get_package(job)}.{class_name}".lstrip("."),
        "tests": [test.name for test in suite.root.iter_tests()],
        "is_jexample": is_jexample,
    }
    failures = run_verifier(toolchain.build_guarded_command("Verifier", job), plan, suite, job)
    if not errors_path.exists():
        return failures
    tree, lines = grammar.parse_source(text), text.split("\n")
    compile_failures: dict[str, str] = {}
    for number, message in json.loads(errors_path.read_text(encoding="utf-8")):
        reason = f"it doesn't compile outside jshell: {compiler.summarize_diagnostic(message)}"
        member_names = _find_enclosing_members(tree, number)
        for test in _find_affected_tests(member_names, lines[number - 1], suite, is_jexample):
            compile_failures.setdefault(test.name, reason)
    return compile_failures


def _find_enclosing_members(tree: syntax.Node, line: int) -> list[str]:
    """Return the names of the nested classes and the method in ``tree`` that contain ``line``."""
    node, names = tree, list[str]()
    while True:
        children = [child for child in node.named_children if syntax.contains_line(child, line)]
        if not children:
            return names[1:]
        node = children[0]
        if node.type == "method_declaration" or node.type in grammar.TYPE_DECLARATIONS:
            names.append(syntax.get_field_text(node, "name"))


def _find_affected_tests(
    member_names: list[str], line: str, suite: GeneratedSuite, is_jexample: bool
) -> list[GeneratedTest]:
    """Return the tests that an error on ``line``, inside ``member_names``, may affect."""
    tests = list(suite.root.iter_tests())
    # A JExample test's name lists its producers, so the member may be anywhere in it.
    matches_path = str.__contains__ if is_jexample else str.startswith
    for depth in range(len(member_names), 0, -1):
        path = f"/{'/'.join(member_names[:depth])}/"
        if enclosed_tests := [test for test in tests if matches_path(f"/{test.name}/", path)]:
            return enclosed_tests
    invalid_steps = build_bitmap(
        analyzed
        for analyzed in suite.top_level
        if line.strip() == analyzed.step.code
        or any(name.partition("(")[0] in member_names[:1] for name in analyzed.step.binds)
    )
    return [test for test in tests if test.dependencies & invalid_steps] or tests
