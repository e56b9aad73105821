"""Replay the steps in several new processes, each with another clock, time zone and hash order.

A language's runner receives the path of a JSON plan. It creates the plan's ``results`` file when
it is ready, and then appends one ``Observation`` for each step, as a line of JSON.
"""

import json
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from shortlist.extract.dependencies import iter_used_names
from shortlist.extract.model import (
    ExtractionJob,
    ExtractionOptions,
    GeneratedSuite,
    LanguageBackend,
    Observation,
    Step,
    StepKind,
)
from shortlist.extract.programs import format_last_output, run_plan
from shortlist.model.errors import ShortlistError
from shortlist.system.processes import ProcessResult

MAX_RESTARTS = 5
SCRAMBLED_REPLAY_INDEX = 1  # The replay in which the values of environment variables are altered.
_VERIFIER_TIMEOUT_MULTIPLIER = 3
_TIME_ZONES = ("Pacific/Kiritimati", "Etc/GMT+12", "Asia/Kathmandu", "America/St_Johns")
_CLOCK_STRIDE = ((400 * 24 + 5) * 60 + 7) * 60 + 11  # Changes every field of a date and time.


def replay_steps(
    steps: list[Step], backend: LanguageBackend, job: ExtractionJob
) -> list[list[Observation]]:
    """Return for each of ``steps`` its observation in each replay.

    The first replay has the real clock and environment.
    """
    replayer = _Replayer(steps, backend, job)
    replays = [replayer.run_first_replay()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        replays += pool.map(replayer.run_replay, range(1, backend.replay_count))
        outcomes = {tuple(map(_get_outcome, replay)) for replay in replays}
        if len(outcomes) > 1 or any(each.is_nondeterministic for each in replays[0]):
            indexes = range(len(replays), len(replays) + backend.extra_replay_count)
            replays += pool.map(replayer.run_replay, indexes)
    return [list(samples) for samples in zip(*replays, strict=True)]


def _get_outcome(observation: Observation) -> tuple[str | None, ...]:
    """Omit the displayed value, because a varying address is no sign of nondeterminism."""
    return observation.value_code, observation.stdout, observation.error


def _encode_steps(steps: list[Step]) -> list[dict[str, object] | None]:
    encoded_steps: list[dict[str, object] | None] = []
    for index, (step, used_names) in enumerate(zip(steps, iter_used_names(steps), strict=True)):
        encoded = {
            "index": index,
            "code": step.code,
            "is_expression": step.kind is StepKind.EXPRESSION,
            "is_import": step.kind is StepKind.IMPORT,
            "result_name": step.result_name,
            "used_names": sorted(used_names),
            "binds": sorted(step.binds),
            "continues_entry": index > 0 and steps[index - 1].entry is step.entry,
            "echoes_values": not step.entry.is_cell and not step.entry.is_setup,
        }
        encoded_steps.append(None if step.skip_reason else encoded)
    return encoded_steps


class _Replayer:
    def __init__(self, steps: list[Step], backend: LanguageBackend, job: ExtractionJob) -> None:
        self._job = job
        self._command = backend.build_replay_command(job)
        self._stop_reasons: dict[int, str] = {}  # By step index.
        self._steps = _encode_steps(steps)

    def run_first_replay(self) -> list[Observation]:
        """Replay the steps, restarting without each one that hangs or ends the process."""
        for _ in range(MAX_RESTARTS):
            observations, stop_reason = self._run_process(0)
            if len(observations) == len(self._steps):
                return observations
            self._stop_reasons[len(observations)] = stop_reason
        for index in range(len(observations) + 1, len(self._steps)):
            self._stop_reasons[index] = (
                f"replay stopped after {MAX_RESTARTS} statements that hung or crashed"
            )
        return self.run_replay(0)

    def run_replay(self, replay_index: int) -> list[Observation]:
        """Return an observation for every step, even if replay ``replay_index`` ends early."""
        observations, stop_reason = self._run_process(replay_index)
        remaining_steps = self._steps[len(observations) :]
        return observations + [Observation(stop_reason=stop_reason) for _ in remaining_steps]

    def _run_process(self, replay_index: int) -> tuple[list[Observation], str]:
        """Return the observations of one process, and the reason to give for any missing one."""
        job, transcript = self._job, self._job.transcript
        plan = {
            "steps": [
                None if index in self._stop_reasons else step
                for index, step in enumerate(self._steps)
            ],
            "origin": transcript.origin and vars(transcript.origin),
            "clock_offset": replay_index * _CLOCK_STRIDE,
            "scramble_environment": replay_index == SCRAMBLED_REPLAY_INDEX,
            "track_changes": replay_index == 0,
            "disable_debugger": any(entry.ignores_stdout for entry in transcript.entries),
        }
        environment = {"PYTHONHASHSEED": str(replay_index + 1)}
        if replay_index:
            environment["TZ"] = _TIME_ZONES[replay_index % len(_TIME_ZONES)]
        result, records = run_guarded(
            self._command, plan, job.options, job.temporary_directory, environment
        )
        if records is None:
            if replay_index == 0:
                raise ShortlistError(f"the replay didn't start: {format_last_output(result)}")
            return [], format_last_output(result)
        observations = [Observation(**record) for record in records]
        for index, reason in self._stop_reasons.items():
            if index < len(observations):
                observations[index] = Observation(stop_reason=reason)
        if result.status is None:
            reason = f"it ran for more than {job.options.timeout:g} s in replay (see --timeout)"
        else:
            reason = f"it ended the process in replay, with status {result.status}"
        return observations, reason


def run_verifier(
    command: list[str], plan: Mapping[str, object], suite: GeneratedSuite, job: ExtractionJob
) -> dict[str, str]:
    """Run a language's verifier, and return a message for each failing test of ``suite``.

    ``command`` appends ``[test name, failure message or null]`` to the results after each test.
    """
    result, records = run_guarded(
        command,
        {"origin": bool(suite.origin), **plan},
        job.options,
        job.temporary_directory,
        {"PYTHONHASHSEED": "0"},
        _VERIFIER_TIMEOUT_MULTIPLIER,
    )
    outcomes = records or []
    test_names = {test.name for test in suite.root.iter_tests()}
    failures = [(name, message) for name, message in outcomes if message]
    if test_failures := {name: text for name, text in reversed(failures) if name in test_names}:
        return test_failures
    if failures:  # The framework collected something else in the file as a test.
        return dict.fromkeys(test_names, ": ".join(failures[0]))
    unfinished_names = test_names - {name for name, _ in outcomes}
    if not unfinished_names and result.status != 0:
        unfinished_names = test_names
    reason = "it timed out" if result.status is None else format_last_output(result)
    return dict.fromkeys(unfinished_names, reason)


def run_guarded(
    command: list[str],
    plan: Mapping[str, object],
    options: ExtractionOptions,
    temporary_directory: Path,
    environment: Mapping[str, str],
    timeout_multiplier: int = 1,
) -> tuple[ProcessResult, list[Any] | None]:
    """Run ``command`` on ``plan`` in a new subdirectory of ``temporary_directory``.

    ``plan`` is extended with the settings of the side-effect guard. Return how the process ended,
    and its result records, or None if it did not create the results file.
    """
    run_directory = Path(tempfile.mkdtemp(prefix="run", dir=temporary_directory))
    results_path = run_directory / "results"
    guard_settings = {
        "run_directory": str(run_directory),
        "results": str(results_path),
        "project": str(options.project_root),
        "paths": list(options.search_paths),
        "allowed_effects": sorted(options.allowed_effects),
    }
    timeout = options.timeout * timeout_multiplier
    result = run_plan(command, {**guard_settings, **plan}, results_path, timeout, environment)
    if not results_path.exists():
        return result, None
    # A killed process may have left an incomplete last line.
    complete_lines = results_path.read_text(encoding="utf-8").split("\n")[:-1]
    return result, [json.loads(line) for line in complete_lines]
