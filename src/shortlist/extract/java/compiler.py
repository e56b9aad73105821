"""Compile the steps with JShell, which gives their types, their errors and classes for replay."""

import json
import re
from pathlib import Path
from typing import Any

from shortlist.extract.java import grammar, toolchain
from shortlist.extract.model import ExtractionJob, Step, StepKind
from shortlist.extract.programs import STARTUP_SECONDS, format_last_output, run_plan
from shortlist.model.errors import ShortlistError

VALUE_KEY = "<value>"  # The key in ``Step.declared_types`` for the type of an expression.
# What jshell imports, then what it adds from JDK 25 on, which pages and pastes may rely on.
_DEFAULT_PACKAGES = (
    *("lang", "io", "math", "net", "nio.file", "util", "util.concurrent", "util.prefs"),
    *("util.function", "util.regex", "util.stream"),
    *("time", "time.format", "time.temporal", "text", "nio", "nio.charset"),
    *("util.concurrent.atomic", "util.random", "lang.reflect", "security"),
)


def get_plan_path(job: ExtractionJob) -> Path:
    """Return the path of the compiler's plan for ``job``, which each replay reads too."""
    return job.temporary_directory / "compiler" / "plan"


def load_imports(job: ExtractionJob) -> dict[str, str]:
    """Return the qualified name of each class that the transcript uses without declaring it."""
    qualified_names: dict[str, str] = _load_results(job)["imports"]
    return qualified_names


def _load_results(job: ExtractionJob) -> Any:
    return json.loads(get_plan_path(job).with_name("results").read_text(encoding="utf-8"))


def compile_steps(steps: list[Step], declared_classes: set[str], job: ExtractionJob) -> None:
    """Set the types of ``steps``, and skip those that do not compile.

    ``declared_classes`` are the classes that the transcript declares, or imports by name.
    """
    directory = get_plan_path(job).parent
    (directory / "classes").mkdir(parents=True)
    code = "\n".join(grammar.mask_literals(step.code) for step in steps if not step.skip_reason)
    imported_packages = re.findall(r"import\s+([\w.]+)\.\*", code)
    plan = {
        "snippets": [None if step.skip_reason else _format_snippet(step) for step in steps],
        "packages": imported_packages + [f"java.{name}" for name in _DEFAULT_PACKAGES],
        "class_names": sorted(set(re.findall(r"(?<![\w.])[A-Z]\w*", code)) - declared_classes),
        "declared_classes": sorted(declared_classes),
        "paths": toolchain.get_class_path(job.options),
        **{name: str(directory / name) for name in ("classes", "progress", "results")},
    }
    command = toolchain.build_helper_command("Compiler", job.options)
    result = run_plan(command, plan, directory / "progress", STARTUP_SECONDS)
    if result.status != 0:
        raise ShortlistError(f"JShell didn't compile the transcript: {format_last_output(result)}")
    _apply_outcomes(steps, _load_results(job)["snippets"])


def _apply_outcomes(steps: list[Step], outcomes: list[dict[str, Any]]) -> None:
    variable_types: dict[str, str] = {}
    for step, outcome in zip(steps, outcomes, strict=True):
        if "error" in outcome:
            version, summary = toolchain.get_jdk_version(), summarize_diagnostic(outcome["error"])
            step.skip_reason = f"it doesn't compile with JDK {version}: {summary}"
        elif "type" in outcome:
            step.declared_types[VALUE_KEY] = re.sub(r", ?", ", ", outcome["type"])
            if step.result_name:
                variable_types[step.result_name] = step.declared_types[VALUE_KEY]
        elif step.code.startswith("switch"):
            # The parser cannot distinguish a switch statement from a switch expression.
            step.kind = StepKind.STATEMENT
        for name in step.binds & variable_types.keys():
            step.declared_types[name] = variable_types[name]


def _format_snippet(step: Step) -> str:
    if step.result_name and step.kind is StepKind.EXPRESSION:
        return f"var {step.result_name} = {step.code};"
    if step.code.endswith("}") and not step.result_name:
        return step.code
    return grammar.add_semicolon(step.code)


def summarize_diagnostic(diagnostic: str) -> str:
    """Return the compiler message ``diagnostic`` as one short line."""
    lines = [" ".join(line.split()) for line in diagnostic.splitlines() if "location:" not in line]
    return " ".join(lines[:2]).replace(" symbol: ", ": ")
