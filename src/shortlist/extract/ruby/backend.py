"""The Ruby stages of the pipeline."""

from shortlist.extract.model import ExtractionJob, GeneratedSuite, LanguageBackend
from shortlist.extract.replay import run_verifier
from shortlist.extract.ruby import analysis, emitter
from shortlist.extract.ruby.toolchain import build_hook_command


def _verify_suite(text: str, suite: GeneratedSuite, job: ExtractionJob) -> dict[str, str]:
    # A test's name includes neither the root group nor the groups around the origin example.
    origin_depth = len(suite.origin.support) // 2 if suite.origin else 0
    plan = {"text": text, "file": str(emitter.get_spec_path(job)), "depth": origin_depth + 1}
    return run_verifier(build_hook_command("verifier.rb"), plan, suite, job)


BACKEND = LanguageBackend(
    frameworks=("rspec",),
    comment_prefix="#",
    parse_steps=analysis.parse_steps,
    build_replay_command=lambda job: build_hook_command("runner.rb"),
    emit_suite=emitter.emit_suite,
    verify_suite=_verify_suite,
    normalize_output=analysis.normalize_output,
    replay_count=4,
    extra_replay_count=8,
)
