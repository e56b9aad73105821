"""``shortlist run --patch``"""

import click

from shortlist.commands.patch_check import check_patch
from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import load_project
from shortlist.config.run_options import RunOptions
from shortlist.system.formatting import select_plural


def run_patch(
    options: PlanOptions,
    run_options: RunOptions,
    suite_names: tuple[str, ...],
    allow_old_failures: bool,
) -> int:
    """Test ``options.patch``, print its new and old failures, and return the exit status."""
    result = check_patch(load_project(), options, run_options, suite_names)
    for failure in sorted(result.failures, key=lambda failure: not failure.is_new):
        click.echo(f"{'NEW' if failure.is_new else 'OLD'} {failure.test_id}: {failure.description}")
    new_count = sum(failure.is_new for failure in result.failures)
    if result.failures:
        click.echo(
            f"shortlist: {new_count} new {select_plural(new_count, 'failure')} with the patch, "
            f"{len(result.failures) - new_count} already there without it"
        )
    if result.unrun_count:
        click.echo(
            f"shortlist: the run stopped {result.unrun_count} short of its plan, so there may be "
            "more new failures: omit -x, and pass --continue-on-collection-errors to pytest"
        )
    has_only_old_failures = result.is_status_explained and not (new_count or result.unrun_count)
    return 0 if allow_old_failures and has_only_old_failures else result.status
