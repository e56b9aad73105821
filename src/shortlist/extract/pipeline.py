"""Turn a transcript into a passing test file: parse, replay, assert, group, name, emit, verify."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from shortlist.extract import grouping, languages, naming, output_files
from shortlist.extract.assertion_selector import AssertionSelector
from shortlist.extract.dependencies import resolve_dependencies
from shortlist.extract.model import (
    AnalyzedStep,
    ExtractionJob,
    ExtractionOptions,
    GeneratedSuite,
    GeneratedTest,
    LanguageBackend,
    StepKind,
    merge_bitmaps,
    select_steps,
)
from shortlist.extract.replay import replay_steps
from shortlist.extract.secrets import SecretScanner
from shortlist.extract.transcript import Transcript
from shortlist.model.errors import ShortlistError

MAX_ENTRIES = 5_000
# Of tests that get all earlier steps as set-up. More would make the file's size quadratic.
MAX_WIDENED_TESTS = 20
_MAX_SOURCE_LENGTH = 60


@dataclass(frozen=True)
class Diagnostic:
    """A statement that was dropped, or emitted with less asserted than the transcript shows."""

    location: str
    source: str
    reason: str
    is_dropped: bool

    def __str__(self) -> str:
        source, *other_lines = self.source.strip().splitlines() or [""]
        if other_lines or len(source) > _MAX_SOURCE_LENGTH:
            source = f"{source[:_MAX_SOURCE_LENGTH]} …"
        action = "dropped" if self.is_dropped else "kept"
        text = f"{self.location}: {action} `{source}`: {self.reason}"
        return "".join(character if character.isprintable() else " " for character in text)


@dataclass(frozen=True)
class ExtractionResult:
    text: str  # Empty if there is no test.
    test_count: int
    diagnostics: list[Diagnostic]


def extract_tests(transcript: Transcript, options: ExtractionOptions) -> ExtractionResult:
    """Return the verified test file for ``transcript``, with diagnostics for what it omits."""
    with start_job(transcript, options) as (backend, job):
        analyzed_steps = analyze_transcript(backend, job)
        tests = grouping.build_tests(analyzed_steps, options.gap_seconds)
        text, tests = _emit_passing_tests(tests, analyzed_steps, backend, job)
    if tests:
        text = output_files.add_header(text, backend.comment_prefix)
    return ExtractionResult(text, len(tests), _collect_diagnostics(analyzed_steps, tests))


@contextmanager
def start_job(
    transcript: Transcript, options: ExtractionOptions
) -> Iterator[tuple[LanguageBackend, ExtractionJob]]:
    """Yield the backend for ``transcript``, and a job whose temporary directory is then deleted."""
    backend = languages.load_backend(transcript.language)
    options = replace(options, framework=languages.select_framework(transcript.language, options))
    if len(transcript.entries) > MAX_ENTRIES:
        raise ShortlistError(f"the transcript has more than {MAX_ENTRIES:,} statements: split it")
    with tempfile.TemporaryDirectory(prefix="shortlist-", ignore_cleanup_errors=True) as directory:
        yield backend, ExtractionJob(transcript, options, Path(directory).resolve())


def analyze_transcript(backend: LanguageBackend, job: ExtractionJob) -> list[AnalyzedStep]:
    """Return the steps of the transcript of ``job``, with their assertions and dependencies."""
    steps = backend.parse_steps(job)
    selector = AssertionSelector(steps, job, backend.normalize_output)
    analyzed_steps = selector.analyze_steps(replay_steps(steps, backend, job))
    resolve_dependencies(analyzed_steps)
    return analyzed_steps


def _emit_passing_tests(
    tests: list[GeneratedTest],
    analyzed_steps: list[AnalyzedStep],
    backend: LanguageBackend,
    job: ExtractionJob,
) -> tuple[str, list[GeneratedTest]]:
    """Emit and run ``tests`` until all pass, and return the text and the remaining tests.

    A failing test is first split, then given more set-up, and then dropped.
    """
    for attempt in count():
        if not tests:
            break
        suite = _build_suite(tests, analyzed_steps, job)
        text = backend.emit_suite(suite, job)
        failures = backend.verify_suite(text, suite, job)
        if not failures:
            return text, tests
        failed_tests = [test for test in tests if test.name in failures]
        tests = [test for test in tests if test.name not in failures]
        for index, test in enumerate(failed_tests):
            if attempt == 0:
                tests += _split_test(test, analyzed_steps)
            elif attempt == 1 and index < MAX_WIDENED_TESTS:
                tests.append(_widen_setup(test, analyzed_steps))
            else:
                for analyzed in select_steps(analyzed_steps, test.asserted_steps):
                    analyzed.diagnostic = f"its test failed when run: {failures[test.name][:200]}"
        tests = grouping.sort_tests(tests)
    return "", []


def _build_suite(
    tests: list[GeneratedTest], analyzed_steps: list[AnalyzedStep], job: ExtractionJob
) -> GeneratedSuite:
    required = select_steps(analyzed_steps, merge_bitmaps(test.dependencies for test in tests))
    root = grouping.build_group_tree(tests, analyzed_steps)
    naming.assign_group_names(root)
    top_level = [analyzed for analyzed in required if analyzed.is_top_level]
    return GeneratedSuite(top_level, root, job.transcript.origin)


def _split_test(test: GeneratedTest, analyzed_steps: list[AnalyzedStep]) -> list[GeneratedTest]:
    if test.asserted_steps.bit_count() > grouping.MAX_ASSERTIONS:
        return [replace(test, is_standalone=True)]
    return [
        GeneratedTest(analyzed.bit, analyzed.dependencies, test.burst, is_standalone=True)
        for analyzed in select_steps(analyzed_steps, test.asserted_steps)
    ]


def _widen_setup(test: GeneratedTest, analyzed_steps: list[AnalyzedStep]) -> GeneratedTest:
    """Return ``test`` with all earlier steps, for undetected state such as a C library's."""
    earlier = analyzed_steps[: test.asserted_steps.bit_length()]
    dependencies = merge_bitmaps(each.dependencies for each in earlier if not each.drop_reason)
    return replace(test, dependencies=test.dependencies | dependencies, is_standalone=True)


def _collect_diagnostics(
    analyzed_steps: list[AnalyzedStep], tests: list[GeneratedTest]
) -> list[Diagnostic]:
    emitted = merge_bitmaps(test.dependencies for test in tests)
    redact = SecretScanner("\n".join(each.step.code for each in analyzed_steps)).redact_values
    diagnostics = []
    for analyzed in analyzed_steps:
        step, is_dropped = analyzed.step, not emitted & analyzed.bit
        reason = analyzed.drop_reason or analyzed.diagnostic
        if is_dropped and not reason and not step.entry.is_setup:
            reason = _describe_unused_step(analyzed)
        if reason:
            diagnostics.append(
                Diagnostic(step.entry.location, redact(step.code), redact(reason), is_dropped)
            )
    return diagnostics


def _describe_unused_step(analyzed: AnalyzedStep) -> str:
    step = analyzed.step
    if step.kind in (StepKind.IMPORT, StepKind.DEFINITION) or step.entry.value is not None:
        return "no test uses it"
    if analyzed.observation.stderr:
        return "it writes only to standard error, and no test depends on it"
    return "it shows nothing, and no test depends on it"
