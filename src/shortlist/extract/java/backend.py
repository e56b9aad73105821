"""The Java stages of the pipeline."""

from shortlist.extract.java import analysis, compiler, jexample, junit, toolchain, verification
from shortlist.extract.model import ExtractionJob, GeneratedSuite, LanguageBackend

_EMITTERS = {"junit": junit.emit_suite, "jexample": jexample.emit_suite}


def _build_replay_command(job: ExtractionJob) -> list[str]:
    return [*toolchain.build_guarded_command("Replay", job), str(compiler.get_plan_path(job))]


def _emit_suite(suite: GeneratedSuite, job: ExtractionJob) -> str:
    return _EMITTERS[job.options.framework or "junit"](suite, job)


BACKEND = LanguageBackend(
    frameworks=tuple(_EMITTERS),
    comment_prefix="//",
    parse_steps=analysis.parse_steps,
    build_replay_command=_build_replay_command,
    emit_suite=_emit_suite,
    verify_suite=verification.verify_suite,
    normalize_output=analysis.normalize_output,
    replay_count=3,
    extra_replay_count=7,
)
