"""Format the results of replays as plain-text tables."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from shortlist.replay.history import HistoryResult
from shortlist.replay.results import TOP_METRICS, ReplayResult, compute_totals
from shortlist.system.formatting import format_duration

METRIC_HEADERS = ("FAILING", "MISSED", "INCLUSIVENESS", "SELECTED", "BY FILE", "TIME")
MISSING_VALUE = "-"


def format_replay_table(result: ReplayResult) -> str:
    """Return the changes, totals, orders, misses and notes of ``result``."""
    summary = result.to_dict()
    sections = [
        _format_changes(result),
        _format_totals(summary),
        _format_orders(summary["orders"]),
        *(trial.format_misses() + "\n" for trial in result.trials if trial.missed),
        _format_notes(result),
    ]
    return "\n".join(section for section in sections if section)


def format_history_table(results: Sequence[HistoryResult]) -> str:
    """Return a table with a row for each of ``results``."""
    rows = [
        (
            result.order,
            MISSING_VALUE if result.napfd is None else f"{result.napfd:.3f}",
            len(result.cycles),
            sum(cycle.failing > 0 for cycle in result.cycles),
            sum(cycle.failing for cycle in result.cycles),
            sum(cycle.found for cycle in result.cycles),
        )
        for result in results
    ]
    return _align_columns(("ORDER", "NAPFD", "CYCLES", "FAILING CYCLES", "FAILURES", "FOUND"), rows)


def _format_changes(result: ReplayResult) -> str:
    is_commits = result.replay == "commits"
    header = ("COMMIT" if is_commits else "FAULT", "KIND", *METRIC_HEADERS, "CHANGE")
    rows = [
        (
            trial.id[:8] if is_commits else trial.id,
            trial.fault or trial.kind,
            *_format_metrics(compute_totals([trial])),
            trial.title,
        )
        for trial in result.trials
    ]
    return _align_columns(header, rows, left_aligned=(0, 1, len(header) - 1))


def _format_totals(summary: Mapping[str, Any]) -> str:
    groups = {**summary["faults"], **summary["kinds"], "total": summary["total"]}
    rows = [
        (name, totals["changes"], totals["breaking"], totals["caught"], *_format_metrics(totals))
        for name, totals in groups.items()
        if totals["changes"]
    ]
    return _align_columns(("KIND", "CHANGES", "BREAKING", "CAUGHT", *METRIC_HEADERS), rows)


def _format_orders(totals_by_order: Mapping[str, Mapping[str, float | None]]) -> str:
    rows = []
    for order, totals in totals_by_order.items():
        seconds = totals["first_failure_seconds"]
        duration = MISSING_VALUE if seconds is None else format_duration(seconds)
        rows.append((order, *(_format_percent(totals[name]) for name in TOP_METRICS), duration))
    return _align_columns(("ORDER", "TOP 1", "TOP 5", "TOP 1%", "FIRST FAILURE"), rows)


def _format_notes(result: ReplayResult) -> str:
    notes = [f"not counted, since it {cause}: {count}" for cause, count in result.discarded.items()]
    if result.quick and result.replay == "commits":
        notes.append("the full run's time is an estimate")
    elif result.quick:
        notes.append("times are estimates, and failures are counted up to the first")
    return "".join(f"{note}\n" for note in (*notes, *result.notes))


def _format_metrics(totals: Mapping[str, Any]) -> list[object]:
    ratios = (totals[name] for name in ("inclusiveness", "share", "share_by_file", "time_ratio"))
    return [totals["failing"], totals["missed"], *map(_format_percent, ratios)]


def _format_percent(ratio: float | None) -> str:
    """Return ``ratio`` as a percentage, which is never rounded up to 100%."""
    if ratio is None:
        return MISSING_VALUE
    return f"{ratio if ratio >= 1 else min(ratio, 0.999):.1%}"


def _align_columns(
    header: Sequence[str], rows: Iterable[Sequence[object]], left_aligned: Collection[int] = (0,)
) -> str:
    """Return ``header`` and ``rows`` as lines, without the columns that have no value."""
    columns = []
    for index, values in enumerate(zip(header, *rows, strict=True)):
        cells = [str(value) for value in values]
        if any(cell != MISSING_VALUE for cell in cells[1:]):
            width = max(map(len, cells))
            justify = str.ljust if index in left_aligned else str.rjust
            columns.append([justify(cell, width) for cell in cells])
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))
