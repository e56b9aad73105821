"""Select each step's assertion: what all replays agree on, if the transcript shows it too."""

import re
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from shortlist.extract import patterns, reasons
from shortlist.extract.model import (
    AnalyzedStep,
    Assertion,
    AssertionKind,
    ExtractionJob,
    Observation,
    Step,
    StepKind,
)
from shortlist.extract.naming import get_simple_name
from shortlist.extract.output_comparison import OutputComparison
from shortlist.extract.patterns import PatternBuilder, TextPattern
from shortlist.extract.replay import SCRAMBLED_REPLAY_INDEX
from shortlist.extract.secrets import SecretScanner

MAX_ASSERTED_LENGTH = 10_000  # In characters.
_MAX_QUOTED_LENGTH = 100


class AssertionSelector:
    def __init__(
        self, steps: list[Step], job: ExtractionJob, normalize_output: Callable[[str], str]
    ) -> None:
        input_source = "\n".join(step.code for step in steps)
        directory_regexes = [re.escape(str(job.temporary_directory)) + r"/run\w+/(?:work|tmp)"]
        for directory in (job.options.project_root, Path.home()):
            if len(directory.parts) > 1 and str(directory) not in input_source:
                directory_regexes.append(re.escape(str(directory)))
        self._build_pattern = PatternBuilder(input_source, directory_regexes).build_pattern
        self._secrets = SecretScanner(input_source)
        self._normalize_output = normalize_output
        self._steps = steps

    def analyze_steps(self, samples: list[list[Observation]]) -> list[AnalyzedStep]:
        """Return the steps with their assertions. ``samples`` has each step's observations."""
        analyzed_steps = [
            AnalyzedStep(index, step, samples[index][0]) for index, step in enumerate(self._steps)
        ]
        environment_reads: list[str] = []
        for analyzed, step_samples in zip(analyzed_steps, samples, strict=True):
            environment_reads += analyzed.observation.environment_reads
            if analyzed.step.entry.ignores_stdout:
                for sample in step_samples:
                    sample.stdout = ""
            self._analyze_step(analyzed, step_samples, environment_reads)
        for _, entry_steps in groupby(analyzed_steps, lambda analyzed: id(analyzed.step.entry)):
            self._compare_with_transcript(list(entry_steps), samples)
        return analyzed_steps

    def _analyze_step(
        self, analyzed: AnalyzedStep, samples: list[Observation], environment_reads: list[str]
    ) -> None:
        step, observation = analyzed.step, analyzed.observation
        if step.skip_reason:
            analyzed.drop_reason, analyzed.is_broken = step.skip_reason, bool(step.binds)
        elif reason := self._find_replay_failure(step, samples, environment_reads):
            analyzed.drop_reason, analyzed.is_broken = reason, True
        elif observation.error and observation.is_typo and not observation.changed_names:
            analyzed.drop_reason = reasons.describe_typo(observation.error)
        elif step.has_assert and observation.error == "AssertionError":
            analyzed.drop_reason = "the assertion failed"
        elif observation.is_inspection and not step.binds and not observation.stdout:
            analyzed.drop_reason = reasons.INSPECTION
        elif not step.entry.is_setup or observation.error:
            step.code = observation.rewritten_code or step.code
            analyzed.assertion = self._build_assertion(analyzed, samples)

    def _find_replay_failure(
        self, step: Step, samples: list[Observation], environment_reads: list[str]
    ) -> str | None:
        """Return the reason why ``samples`` make ``step`` unusable in a test, if they do."""
        first, entry = samples[0], step.entry
        if first.blocked_effect:
            return reasons.describe_blocked_effect(first.blocked_effect)
        if first.stop_reason:
            return first.stop_reason
        variable = first.direct_environment_read or self._secrets.find_variable(
            step.code,
            first.stdout,
            first.value,
            first.string_value,
            first.value_code,
            first.message,
        )
        if variable:
            return reasons.describe_environment_read(variable)
        if environment_reads and self._differs_when_scrambled(samples):
            return reasons.describe_environment_read(environment_reads[-1])
        if len({(each.error, each.stop_reason, each.blocked_effect) for each in samples}) > 1:
            return "it fails in some replays and not in others"
        if not first.error:
            return None
        error = _quote_output(f"{first.error}: {first.message}")
        if entry.error is None and (entry.has_output or first.is_typo):
            return f"in replay it raises {error}, which the transcript doesn't show"
        if entry.error and get_simple_name(entry.error) != get_simple_name(first.error):
            return f"the transcript shows {entry.error}, but replay raises {error}"
        return None

    def _differs_when_scrambled(self, samples: list[Observation]) -> bool:
        """Return True if all ``samples`` agree, except the one with a scrambled environment."""
        outcomes = [
            self._build_pattern(
                [f"{each.stdout} {each.value_code or each.value} {each.error} {each.message}"]
            )
            for each in samples
        ]
        scrambled_outcome = outcomes.pop(SCRAMBLED_REPLAY_INDEX)
        return len(set(outcomes)) == 1 and scrambled_outcome not in outcomes

    def _build_assertion(
        self, analyzed: AnalyzedStep, samples: list[Observation]
    ) -> Assertion | None:
        observation, step = analyzed.observation, analyzed.step
        assertion = Assertion(is_incidental=step.kind is not StepKind.EXPRESSION)
        if max(len(observation.stdout), len(observation.value or "")) > MAX_ASSERTED_LENGTH:
            analyzed.diagnostic = (
                f"its output is longer than {MAX_ASSERTED_LENGTH:,} characters: "
                "show a part or a summary of it"
            )
        else:
            self._assert_output(assertion, analyzed, samples)
        if observation.error:
            assertion.kind = AssertionKind.RAISES
            assertion.pattern = self._build_message_pattern(step, samples)
        if assertion.stdout or observation.error or step.has_assert:
            assertion.is_incidental = False
        return assertion if assertion.kind or assertion.stdout or step.has_assert else None

    def _assert_output(
        self, assertion: Assertion, analyzed: AnalyzedStep, samples: list[Observation]
    ) -> None:
        """Add to ``assertion`` the stdout and the value on which ``samples`` agree."""
        observation, step = analyzed.observation, analyzed.step
        stdout = self._build_pattern([sample.stdout for sample in samples])
        if patterns.get_exact_text(stdout) is None and not patterns.list_fixed_tokens(stdout):
            analyzed.diagnostic = "all that it prints varies from run to run"
        else:
            assertion.stdout = stdout
        if observation.value is None:
            has_effect = observation.changed_names or observation.stdout
            if all(sample.returns_none for sample in samples) and not has_effect:
                assertion.kind = AssertionKind.EQUAL
        elif step.is_literal:
            analyzed.diagnostic = None if step.binds else "a literal, so there is nothing to test"
        else:
            self._assert_value(assertion, step, samples)
            if not assertion.kind:
                analyzed.diagnostic = "its value varies from run to run"

    def _build_message_pattern(self, step: Step, samples: list[Observation]) -> TextPattern:
        """Return the error message to assert, or an empty pattern if it is not stable."""
        pattern = self._build_pattern([sample.message for sample in samples])
        replayed = patterns.remove_whitespace(samples[0].message)
        recorded = patterns.remove_whitespace(step.entry.message)
        is_confirmed = not step.entry.has_output or recorded.startswith(replayed)
        is_stable = samples[0].is_user_message and patterns.get_exact_text(pattern)
        return pattern if is_confirmed and is_stable else ()

    def _assert_value(self, assertion: Assertion, step: Step, samples: list[Observation]) -> None:
        """Give ``assertion`` the strictest kind that is true for all ``samples``."""
        first = samples[0]
        is_string = all(sample.string_value is not None for sample in samples)
        text_kind = AssertionKind.STRING if is_string else AssertionKind.REPRESENTATION
        assertion.pattern = self._build_pattern(
            [(sample.string_value if is_string else sample.value) or "" for sample in samples]
        )
        code = first.value_code or ""
        is_volatile = patterns.get_exact_text(self._build_pattern([code])) is None
        is_tautology = _normalize_code(code) == _normalize_code(step.code)
        has_stable_code = code and len({sample.value_code for sample in samples}) == 1
        has_stable_elements = first.sorted_code and len({each.sorted_code for each in samples}) == 1
        fixed_tokens = set(patterns.list_fixed_tokens(assertion.pattern))
        distinctive_tokens = fixed_tokens - {"at", "object"}
        if not is_string:
            type_name = re.split(r"[ (\[{@]|:0x", (first.value or "").lstrip("#"))[0]
            distinctive_tokens -= set(re.findall(r"\w+", type_name))

        if has_stable_code and not is_volatile and not is_tautology:
            assertion.kind = AssertionKind.EQUAL
        elif patterns.get_exact_text(assertion.pattern) is not None:
            assertion.kind = text_kind
        elif has_stable_elements and not is_volatile:
            assertion.kind = AssertionKind.SAME_ELEMENTS
        elif first.value_code is None and fixed_tokens and not is_string:
            assertion.kind = AssertionKind.REPRESENTATION
            assertion.is_incidental |= not distinctive_tokens
        elif distinctive_tokens:
            assertion.kind = text_kind
        elif first.type_code is not None and len({sample.type_code for sample in samples}) == 1:
            assertion.kind = AssertionKind.TYPE

    def _compare_with_transcript(
        self, entry_steps: list[AnalyzedStep], samples: list[list[Observation]]
    ) -> None:
        """Weaken the assertions of one entry's steps where the transcript contradicts them."""
        entry = entry_steps[0].step.entry
        retained = [analyzed for analyzed in entry_steps if not analyzed.drop_reason]
        if not retained or entry.is_setup or not entry.has_output:
            return
        if entry.error and not any(
            each.observation.error or each.is_broken for each in entry_steps
        ):
            last = retained[-1]
            last.drop_reason = f"the transcript shows {entry.error}, but replay raises nothing"
            last.assertion, last.is_broken = None, True
            return
        if entry.is_cell:
            for analyzed in retained[:-1]:
                _remove_value_assertion(analyzed)
        comparison = OutputComparison(
            entry_steps, samples, self._build_pattern, self._normalize_output
        )
        if comparison.matches_transcript(include_value=True):
            return
        if not comparison.matches_transcript(include_value=False):
            self._report_mismatch(retained, comparison)
            return
        for analyzed in retained:
            value = analyzed.observation.value
            if value is not None and analyzed.step.kind is StepKind.EXPRESSION:
                analyzed.diagnostic = (
                    f"the transcript shows no value, but replay gives {_quote_output(value)}"
                )
            _remove_value_assertion(analyzed)

    def _report_mismatch(self, retained: list[AnalyzedStep], comparison: OutputComparison) -> None:
        last = retained[-1]
        value = last.observation.value or ""
        recorded = next(comparison.iter_recorded_outputs())
        replayed = comparison.format_replayed_output(value)
        visible = patterns.parse_truncated_text(recorded)
        if patterns.list_fixed_tokens(visible) and patterns.matches_pattern(visible, replayed):
            diagnostic = "the transcript truncates its output"
            matches_value = patterns.matches_pattern(visible, value, compare_whitespace=True)
            if last.assertion and last.assertion.kind and matches_value:
                last.assertion.kind, last.assertion.pattern = AssertionKind.REPRESENTATION, visible
                last.diagnostic = f"{diagnostic}, so only the visible parts are asserted"
                return
        else:
            recorded, replayed = (
                _quote_output(self._secrets.redact_values(text))
                for text in _trim_common_prefix(recorded, replayed)
            )
            diagnostic = f"the transcript shows {recorded}, but replay gives {replayed}"
        for analyzed in retained:
            if analyzed.assertion or analyzed is last:
                analyzed.diagnostic = diagnostic
            if analyzed.assertion and analyzed.assertion.expects_error:
                analyzed.assertion.stdout = ()
            else:
                analyzed.assertion = None


def _normalize_code(code: str) -> str:
    return patterns.remove_whitespace(code).replace("'", '"')


def _remove_value_assertion(analyzed: AnalyzedStep) -> None:
    assertion = analyzed.assertion
    if assertion and not assertion.expects_error:
        assertion.kind = None
        if not assertion.stdout and not analyzed.step.has_assert:
            analyzed.assertion = None


def _trim_common_prefix(first: str, second: str) -> tuple[str, str]:
    """Return ``first`` and ``second`` from shortly before their first difference."""
    first, second = " ".join(first.split()), " ".join(second.split())
    pairs = enumerate(zip(first, second, strict=False))
    prefix_length = next((index for index, (left, right) in pairs if left != right), 0)
    if prefix_length < 60:
        return first, second
    return f"…{first[prefix_length - 20 :]}", f"…{second[prefix_length - 20 :]}"


def _quote_output(text: str) -> str:
    text = " ".join(text.split())
    if len(text) > _MAX_QUOTED_LENGTH:
        text = f"{text[:_MAX_QUOTED_LENGTH]}…"
    return f"`{text}`" if text else "nothing"
