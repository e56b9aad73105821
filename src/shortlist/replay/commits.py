"""Replay a range of commits, each with the records of the previous one."""

from dataclasses import replace
from pathlib import Path

from shortlist.config.project import Project
from shortlist.model.errors import ShortlistError
from shortlist.replay.comparator import ReplayOptions, RunComparator, add_durations, classify_change
from shortlist.replay.project_copy import enter_replay_copy
from shortlist.replay.results import BUILD_FAILURE, ReplayResult, Trial
from shortlist.replay.run_filter import RunFilter
from shortlist.replay.suite_driver import SESSION_ID, MeasuredRun, SuiteDriver
from shortlist.system.diagnostics import logger
from shortlist.system.git import GitError, get_head_commit, run_git

MAX_DIFF_CHARACTERS = 20_000
TIMEOUT_MARGIN_SECONDS = 120.0


def list_commits(root: Path, revisions: str, count: int | None = None, *paths: str) -> list[str]:
    """Return the base commit, then the first-parent commits in ``revisions``, oldest first.

    ``count`` keeps only the latest commits, and ``paths`` only those that change these paths.
    """
    if not (root / ".git").exists() or not get_head_commit(root):
        raise ShortlistError(
            f"{root} isn't a git repository with commits: replay mutants works without one"
        )
    options = ["--first-parent", f"--max-count={count}"] if count else ["--first-parent"]
    try:
        output = run_git(root, "rev-list", *options, "--end-of-options", revisions, "--", *paths)
    except GitError as error:
        raise ShortlistError(
            f"git cannot resolve the range {revisions!r}: write it like HEAD~10..HEAD, and in a "
            "shallow clone run git fetch --unshallow first"
        ) from error
    commits = output.decode().split()[::-1]
    parents = run_git(root, "rev-parse", f"{commits[0]}^@").decode().split() if commits else []
    commits = parents[:1] + commits
    if len(commits) < 2:
        raise ShortlistError(
            f"the range {revisions!r} has no commit with a parent: write it like HEAD~10..HEAD"
        )
    return commits


def replay_commits(
    project: Project,
    revisions: str,
    count: int | None,
    options: ReplayOptions,
    result: ReplayResult,
) -> None:
    """Measure the last ``count`` commits in ``revisions``.

    Each is added to ``result`` at once, so that an interrupted replay keeps its results.
    """
    previous_commit, *commits = list_commits(project.root, revisions, count)
    with enter_replay_copy(project) as copy:
        copy.check_out_commit(previous_commit)
        comparator = RunComparator(copy, options, TIMEOUT_MARGIN_SECONDS)
        failures = comparator.record_baseline(previous_commit[:8])
        for number, commit in enumerate(commits, 1):
            copy.check_out_commit(commit)
            if build_error := comparator.build_suites():
                result.discarded[BUILD_FAILURE] += 1
                result.notes.append(
                    f"{commit[:8]} doesn't build, so its change counts with the next: {build_error}"
                )
                continue
            subject = run_git(copy.root, "show", "--no-patch", "--format=%s", commit)
            paths = copy.list_changed_paths(previous_commit, commit)
            title = subject.decode(errors="replace").strip()
            trial = Trial(commit, title, classify_change(paths), paths)
            for driver in comparator.drivers:
                failures[driver.name] = _measure_suite(
                    comparator, driver, trial, failures[driver.name], options.is_quick
                )
                if SESSION_ID in failures[driver.name]:
                    result.notes.append(
                        f"at {commit[:8]}, suite {driver.name!r} fails before it runs any test"
                    )
            if trial.missed:
                diff = run_git(
                    copy.root, "diff", "--no-ext-diff", "--no-color", previous_commit, commit, "--"
                )
                trial.edit = diff.decode(errors="replace")[:MAX_DIFF_CHARACTERS]
            result.trials.append(trial)
            logger.info(f"[{number}/{len(commits)}] {commit[:8]}: {trial.format_outcome()}")
            previous_commit = commit


def _measure_suite(
    comparator: RunComparator,
    driver: SuiteDriver,
    trial: Trial,
    previous_failures: set[str],
    is_quick: bool,
) -> set[str]:
    """Add the figures of ``driver`` to ``trial``, and return the tests that fail now.

    ``previous_failures`` do not count, because a test that failed last time always runs.
    """
    selected_by_file = None
    if not driver.has_in_process_runner:
        selected_by_file = driver.build_plans(driver.baseline_run.listed_tests, ()).selected_by_file
    selected_run = driver.run_selected_tests()
    selected_tests = selected_run.included_tests
    if is_quick:
        test_filter = RunFilter(excluded_tests=list(selected_run.durations))
        reference_run = _combine_runs(
            selected_run, driver.run_reference(test_filter, selected_tests)
        )
        trial.estimated = True
    else:
        reference_run = driver.run_reference(selected_tests=selected_tests)
    add_durations(trial, selected_run, reference_run)
    test_count = len(reference_run.included_tests)
    trial.total += test_count
    trial.selected += min(len(selected_tests), test_count)
    if selected_by_file is not None:
        trial.add_selected_by_file(len(selected_tests.union(selected_by_file)))
    new_failures = reference_run.failures - previous_failures
    comparator.add_failures(trial, driver, new_failures, selected_tests)
    if SESSION_ID in reference_run.failures:
        return previous_failures | reference_run.failures
    driver.baseline_run = reference_run
    return reference_run.failures


def _combine_runs(selected_run: MeasuredRun, remaining_run: MeasuredRun) -> MeasuredRun:
    """Return an estimate of a full run, from ``selected_run`` and the run of the other tests."""
    only_selected = selected_run.durations.keys() - remaining_run.durations.keys()
    selected_seconds = sum(selected_run.durations[test_id] for test_id in only_selected)
    return replace(
        remaining_run,
        durations=selected_run.durations | remaining_run.durations,
        failures=selected_run.failures | remaining_run.failures,
        seconds=remaining_run.seconds + selected_seconds,
        cpu_seconds=0.0,
    )
