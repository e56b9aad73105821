"""The Python stages of the pipeline."""

import os
from pathlib import Path

from shortlist.extract.model import ExtractionJob, GeneratedSuite, LanguageBackend
from shortlist.extract.python import analysis, emitter
from shortlist.extract.python.workers import build_worker_command
from shortlist.extract.replay import run_verifier


def _verify_suite(text: str, suite: GeneratedSuite, job: ExtractionJob) -> dict[str, str]:
    """Run the module ``text``, beside the origin test if any, whose conftest files it may need."""
    directory = job.temporary_directory
    if suite.origin:
        directory = Path(suite.origin.test.partition("::")[0]).parent
    candidate = directory / f"test_shortlist_candidate_{os.getpid()}.py"
    try:
        candidate.write_text(text, encoding="utf-8")
        return run_verifier(build_worker_command("verifier"), {"file": str(candidate)}, suite, job)
    finally:
        candidate.unlink(missing_ok=True)


BACKEND = LanguageBackend(
    frameworks=("pytest",),
    comment_prefix="#",
    parse_steps=analysis.parse_steps,
    build_replay_command=lambda job: build_worker_command("runner"),
    emit_suite=emitter.emit_suite,
    verify_suite=_verify_suite,
    normalize_output=analysis.normalize_output,
)
