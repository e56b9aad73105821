"""``shortlist store``"""

import json
import time
from contextlib import closing
from dataclasses import asdict

import click

from shortlist.cli.options import plan_options
from shortlist.config.plan_options import PlanOptions
from shortlist.config.project import load_project
from shortlist.model.errors import ShortlistError
from shortlist.selection.store_location import open_for_writing
from shortlist.store import maintenance, open_store, uri
from shortlist.store.info import PartitionSummary, summarize_partitions
from shortlist.store.protocol import FORMAT_VERSION
from shortlist.system.formatting import format_count, format_size
from shortlist.system.uri import is_uri
lazy from shortlist.selection.store_copy import restrict_source

SECONDS_PER_DAY = 86400
store_argument = click.argument("location", required=False, metavar="[STORE]")


@click.group("store")
def command() -> None:
    """Inspect, copy or prune a store."""


@command.command("info")
@plan_options("store")
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table")
@store_argument
def print_info(options: PlanOptions, output_format: str, location: str | None) -> None:
    """Say what the store holds, for each suite, platform and product."""
    location = load_project().resolve_store_location(location or options.store)
    with closing(open_store(location, read_only=True)) as store:
        partitions, size = summarize_partitions(store), store.get_size()
    name = uri.redact_uri(location)
    if output_format == "json":
        suites = list(map(asdict, partitions))
        click.echo(
            json.dumps({"store": name, "format": FORMAT_VERSION, "bytes": size, "suites": suites})
        )
    elif partitions:
        click.echo(f"{name}: {format_size(size)}, format {FORMAT_VERSION}")
        click.echo("\n".join(map(_format_partition, partitions)))
    else:
        click.echo(f"{name} holds no records yet")


@command.command("copy")
@plan_options("store")
@click.argument("locations", nargs=-1, required=True, metavar="SOURCE... TARGET")
def copy_stores(options: PlanOptions, locations: tuple[str, ...]) -> None:
    """Merge stores into another. Each is a path or a mongodb:// address; the target loses nothing.

    With --store, that is the target and every argument is a source. A target outside the checkout
    receives only committed source text.
    """
    *sources, target = (*locations, options.store) if options.store else locations
    if not sources:
        raise ShortlistError(
            "name a source and a target, as in: shortlist store copy .shortlist mongodb://HOST/DB"
        )
    for source in sources:
        if not is_uri(source) and not uri.resolve_sqlite_path(source).exists():
            raise ShortlistError(
                f"there is no store at {source}, so nothing was copied: check the path"
            )
    project = load_project()
    with closing(open_for_writing(project, target)) as target_store:
        for source in sources:
            with closing(open_store(source, read_only=True)) as source_store:
                restricted_store = restrict_source(project, source_store, source, target)
                copied = maintenance.copy_store(restricted_store, target_store)
            counts = [f"copied {format_count(copied.copied, 'entry', 'entries')}"]
            if copied.present:
                counts.append(f"{copied.present} there already")
            if copied.corrupt:
                counts.append(f"{copied.corrupt} damaged and left out")
            click.echo(f"{uri.redact_uri(source)} -> {uri.redact_uri(target)}: {', '.join(counts)}")


@command.command("prune")
@plan_options("store")
@click.option(
    "--keep",
    "commit_count",
    type=click.IntRange(1),
    default=maintenance.RetentionPolicy.commits,
    show_default=True,
    metavar="N",
    help="Keep the records of the N commits that were last tested.",
)
@click.option(
    "--older-than",
    "max_age_days",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Also drop all that is older, even the last records.",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and change nothing.")
@store_argument
def prune_store(
    options: PlanOptions,
    commit_count: int,
    max_age_days: float | None,
    dry_run: bool,
    location: str | None,
) -> None:
    """Drop old records. Tests that lose theirs run again; others may use the store meanwhile."""
    location = load_project().resolve_store_location(location or options.store)
    oldest_time = 0.0 if max_age_days is None else time.time() - max_age_days * SECONDS_PER_DAY
    policy = maintenance.RetentionPolicy(commit_count, since=oldest_time)
    with closing(open_store(location, read_only=dry_run)) as store:
        size_before = format_size(store.get_size())
        pruned = maintenance.prune_store(store, policy, dry_run)
        size_after = format_size(store.get_size())
    counts = f"{format_count(pruned.baselines, 'baseline')} and {format_count(pruned.runs, 'run')}"
    if dry_run:
        message = f"would drop {counts}"
    else:
        message = f"dropped {counts}; {size_before} before, {size_after} now"
    click.echo(f"{uri.redact_uri(location)}: {message}")


def _format_partition(partition: PartitionSummary) -> str:
    labels = {"platform": partition.platform, "product": partition.product}
    title = ", ".join([partition.suite, *(f"{k} {label}" for k, label in labels.items() if label)])
    if partition.tests is None:
        content = "damaged"
    else:
        content = f"{format_count(partition.tests, 'test')} over {partition.inputs:,} inputs"
    last_write = time.strftime("%Y-%m-%d %H:%M", time.localtime(partition.newest))
    if partition.commit:
        last_write += f" at {partition.commit[:10]}"
    return (
        f"{title}: {content}, {format_count(partition.baselines, 'baseline')}, "
        f"{format_count(partition.runs, 'run')}, last written {last_write}"
    )
