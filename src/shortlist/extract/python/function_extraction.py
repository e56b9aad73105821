"""Turn the statements that lead from chosen inputs to a result into a function with a test."""

import keyword
import os
from dataclasses import dataclass, replace
from pathlib import Path

from shortlist.extract import output_files, pipeline
from shortlist.extract.model import (
    AnalyzedStep,
    ExtractionOptions,
    StepKind,
    build_bitmap,
    collect_bindings,
    select_steps,
)
from shortlist.extract.python import assertions, source
from shortlist.extract.python.formatting import format_module
from shortlist.extract.python.state_serializer import build_import_path_entries
from shortlist.extract.transcript import Transcript, TranscriptEntry
from shortlist.model.errors import ShortlistError


@dataclass(frozen=True)
class FunctionSpec:
    name: str
    parameters: list[str]
    result_name: str | None  # None stands for the last displayed value.
    module_path: Path | None  # None puts the function in the test file.


def extract_function(
    transcript: Transcript, options: ExtractionOptions, spec: FunctionSpec
) -> pipeline.ExtractionResult:
    """Return a test of the function ``spec``, and write its module if ``spec`` names one."""
    _validate_spec(transcript, spec)
    with pipeline.start_job(transcript, options) as (backend, job):
        analyzed_steps = pipeline.analyze_transcript(backend, job)
    result_step = _find_result_step(analyzed_steps, spec)
    required = _find_required_steps(analyzed_steps, result_step, spec.result_name)
    if spec.name in collect_bindings(required):
        raise ShortlistError(
            f"the transcript already uses the name {spec.name}: choose another for --function"
        )
    argument_steps, body_steps = _partition_steps(required, spec.parameters)
    function = _format_function(spec, body_steps, result_step)
    preamble = [
        assertions.format_statement(analyzed)
        for analyzed in required
        if analyzed.is_top_level and analyzed.step.binds.isdisjoint(spec.parameters)
    ]
    test_entries = [
        TranscriptEntry(assertions.format_statement(each), each.step.entry.line, is_setup=True)
        for each in argument_steps
    ]
    test_entries.append(_build_call_entry(analyzed_steps, result_step, spec))
    entries = [*_build_setup_entries([*preamble, function]), *test_entries]
    result = pipeline.extract_tests(replace(transcript, entries=entries), options)
    if spec.module_path is None or not result.test_count:
        return result
    module_options = replace(options, output_path=spec.module_path)
    text = format_module("\n".join([*preamble, function]) + "\n", module_options)
    output_files.write_output(spec.module_path, output_files.add_header(text, "#"))
    entries = _build_import_entries(spec.name, spec.module_path, preamble, options) + test_entries
    return pipeline.extract_tests(replace(transcript, entries=entries), options)


def _validate_spec(transcript: Transcript, spec: FunctionSpec) -> None:
    if transcript.language != "python":
        raise ShortlistError(f"--function needs a Python transcript, not {transcript.language}")
    module_names = [spec.module_path.stem] if spec.module_path else []
    for name in (spec.name, *spec.parameters, *module_names):
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ShortlistError(f"{name!r} is not a valid Python name")
    if spec.module_path:
        output_files.ensure_writable(spec.module_path, "--into")


def _find_result_step(analyzed_steps: list[AnalyzedStep], spec: FunctionSpec) -> AnalyzedStep:
    """Return the last of ``analyzed_steps`` that produces the result of ``spec``."""
    if spec.result_name:
        producers = [each for each in analyzed_steps if spec.result_name in each.written_names]
        if not producers:
            raise ShortlistError(f"the transcript has no variable named {spec.result_name}")
    else:
        producers = [
            analyzed
            for analyzed in analyzed_steps
            if analyzed.step.kind is StepKind.EXPRESSION
            if analyzed.observation.value is not None and not analyzed.observation.is_inspection
        ]
        if not producers:
            raise ShortlistError(
                "the transcript shows no value: name the variable to return with --result"
            )
    last = producers[-1]
    if last.drop_reason:
        raise ShortlistError(f"{last.step.entry.location} makes the result, but {last.drop_reason}")
    return last


def _find_required_steps(
    analyzed_steps: list[AnalyzedStep], result_step: AnalyzedStep, result_name: str | None
) -> list[AnalyzedStep]:
    """Return the steps behind ``result_step``, and those that mutate ``result_name`` by alias."""
    required = result_step.dependencies
    for analyzed in reversed(analyzed_steps[: result_step.index + 1]):
        if result_name in analyzed.written_names and not analyzed.drop_reason:
            required |= analyzed.dependencies
            if result_name in analyzed.step.binds:
                break
    return select_steps(analyzed_steps, required)


def _partition_steps(
    required: list[AnalyzedStep], parameters: list[str]
) -> tuple[list[AnalyzedStep], list[AnalyzedStep]]:
    """Split ``required`` into the steps that compute ``parameters``, and the function's body."""
    argument_steps = parameter_bindings = 0
    for name in parameters:
        binding = next((analyzed for analyzed in required if name in analyzed.step.binds), None)
        if binding is None:
            raise ShortlistError(f"the result doesn't depend on a variable named {name}")
        argument_steps |= binding.dependencies
        parameter_bindings |= binding.bit
    local_steps = [analyzed for analyzed in required if not analyzed.is_top_level]
    body = build_bitmap(local_steps) & ~argument_steps
    free_names = {name for each in local_steps if body & each.bit for name in each.used_names}
    free_names -= set(parameters)
    for analyzed in local_steps:
        # The body repeats a step behind the arguments if it needs that step's variable too.
        shared_names = analyzed.step.binds & free_names
        if argument_steps & analyzed.bit and shared_names:
            if analyzed.dependencies & parameter_bindings:
                raise ShortlistError(
                    f"the result also depends on {min(shared_names)}: add it to --inputs"
                )
            body |= analyzed.dependencies
    argument_steps &= build_bitmap(local_steps) | parameter_bindings
    return (
        [analyzed for analyzed in required if argument_steps & analyzed.bit],
        [analyzed for analyzed in local_steps if body & analyzed.bit],
    )


def _format_function(
    spec: FunctionSpec, body_steps: list[AnalyzedStep], result_step: AnalyzedStep
) -> str:
    lines = [
        assertions.format_setup_step(analyzed)
        for analyzed in body_steps
        if spec.result_name or analyzed is not result_step
    ]
    lines.append(f"return {spec.result_name or result_step.step.code}")
    return source.format_function(spec.name, spec.parameters, lines)


def _build_call_entry(
    analyzed_steps: list[AnalyzedStep], result_step: AnalyzedStep, spec: FunctionSpec
) -> TranscriptEntry:
    """Return the call of ``spec``, which must give the value that the transcript shows, if any."""
    code = f"{spec.name}({', '.join(spec.parameters)})"
    call = TranscriptEntry(code, result_step.step.entry.line, has_output=False, ignores_stdout=True)
    display_step: AnalyzedStep | None = result_step
    if spec.result_name:
        later_steps = analyzed_steps[result_step.index :]
        display_step = next(
            (each for each in later_steps if each.step.code == spec.result_name), None
        )
    if display_step and display_step.assertion:
        return replace(call, has_output=True, value=display_step.observation.value)
    if display_step and display_step.diagnostic:
        raise ShortlistError(f"{display_step.step.entry.location}: {display_step.diagnostic}")
    return call


def _build_setup_entries(statements: list[str]) -> list[TranscriptEntry]:
    return [TranscriptEntry(code, is_setup=True) for code in statements]


def _build_import_entries(
    function_name: str, module_path: Path, preamble: list[str], options: ExtractionOptions
) -> list[TranscriptEntry]:
    parts = Path(os.path.relpath(module_path, options.project_root)).with_suffix("").parts
    if parts[0] == "src":
        parts = parts[1:]
    if all(part.isidentifier() for part in parts):
        module, entries = ".".join(parts), []
    else:
        module = module_path.stem
        entries = build_import_path_entries(module_path, options.project_root)
    return entries + _build_setup_entries([*preamble, f"from {module} import {function_name}"])
