"""Compare the output that a transcript shows for one entry with its output in replay."""

import re
from collections.abc import Callable, Iterator, Sequence

from shortlist.extract import patterns
from shortlist.extract.model import AnalyzedStep, AssertionKind, Observation, StepKind
from shortlist.extract.patterns import TextPattern

_MAX_CANDIDATE_ENDS = 50


class OutputComparison:
    def __init__(
        self,
        entry_steps: list[AnalyzedStep],
        samples: list[list[Observation]],
        build_pattern: Callable[[Sequence[str]], TextPattern],
        normalize_output: Callable[[str], str],
    ) -> None:
        """Compare ``entry_steps``, which share one entry. ``samples`` is indexed by step."""
        self._steps, self._samples = entry_steps, samples
        self._build_pattern, self._normalize_output = build_pattern, normalize_output
        self._entry, self._last = entry_steps[0].step.entry, entry_steps[-1]

    def iter_recorded_outputs(self) -> Iterator[str]:
        """Yield each text that may be the entry's output, shortest first.

        In a paste the end of the output is ambiguous: prose may follow a blank line or a comment.
        """
        entry = self._entry
        stderr_lines = {
            line.strip()
            for analyzed in self._steps
            for line in analyzed.observation.stderr.splitlines()
            if line.strip()
        }
        lines = [line for line in entry.output.split("\n") if line.strip() not in stderr_lines]
        ends = [
            index
            for index, line in enumerate(lines)
            if not line.strip() or re.match(r"\s*(# |// |\$ )", line)
        ]
        if entry.value is not None:
            first_value_line = len(lines) - entry.value.count("\n")
            ends = [end for end in ends if end >= first_value_line]
        ends = ends[:_MAX_CANDIDATE_ENDS] if entry.time is None else []
        for end in [*ends, len(lines)]:
            yield "\n".join(lines[:end]).replace("<BLANKLINE>", "")
        yield entry.output

    def format_replayed_output(self, last_value: str, replay_index: int = 0) -> str:
        """Return the entry's output in replay ``replay_index``, ending with ``last_value``."""
        parts = []
        for analyzed in self._steps:
            observation = self._samples[analyzed.index][replay_index]
            parts.append(observation.stdout)
            if analyzed is self._last:
                parts.append(last_value)
            elif not self._entry.is_cell and analyzed.step.kind is StepKind.EXPRESSION:
                parts.append(observation.value or "")
        return "\n".join(filter(None, parts))

    def matches_transcript(self, include_value: bool) -> bool:
        """Return True if the replayed stdout, and the value if ``include_value``, are recorded."""
        observation, normalize = self._last.observation, self._normalize_output
        values = [observation.value or "", *observation.alternate_values] if include_value else [""]
        replayed = [normalize(self.format_replayed_output(value)) for value in values]
        recorded = [normalize(text) for text in self.iter_recorded_outputs()]
        if _have_common_text(replayed, recorded, patterns.remove_whitespace):
            return True
        if include_value and self._ignores_order():
            return _have_common_text(replayed, recorded, _sort_tokens)
        all_replays = []
        for replay_index, sample in enumerate(self._samples[self._last.index]):
            value = (sample.value or "") if include_value else ""
            all_replays.append(normalize(self.format_replayed_output(value, replay_index)))
        candidates = [self._build_pattern(all_replays)]
        candidates += [self._build_pattern([text]) for text in replayed]
        if include_value and self._last.step.is_volatile:
            candidates.append((patterns.WILDCARD,))
        return any(
            patterns.matches_pattern(pattern, text)
            for pattern in candidates
            for text in recorded
            if text.strip()
        )

    def _ignores_order(self) -> bool:
        kind = self._last.assertion.kind if self._last.assertion else None
        return kind is AssertionKind.SAME_ELEMENTS or (
            kind is AssertionKind.EQUAL and self._last.observation.is_unordered
        )


def _have_common_text(first: list[str], second: list[str], key: Callable[[str], object]) -> bool:
    return not set(map(key, first)).isdisjoint(map(key, second))


def _sort_tokens(text: str) -> tuple[str, ...]:
    return tuple(sorted(re.findall(r"\w+|\S", text)))
