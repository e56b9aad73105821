"""The functions of a source file, according to reports."""

from collections.abc import Collection

from shortlist.coverage_io.formats.report import SourceInfo
from shortlist.impact.language import is_parsed_source
from shortlist.model.lines import make_line_range
from shortlist.model.tree import FunctionSpan


def find_reported_functions(path: str, source: SourceInfo) -> list[FunctionSpan]:
    """Return the functions that ``source`` gives for the file at ``path``, without duplicates."""
    if source.spans:
        return _remove_template_instances(_merge_overlapping_spans(source.spans))
    return [] if is_parsed_source(path) else _estimate_spans(source)


def _merge_overlapping_spans(spans: Collection[FunctionSpan]) -> list[FunctionSpan]:
    """Merge overlapping same-named ``spans``, which are one function at two revisions.

    Disjoint ones are overloads.
    """
    merged: list[FunctionSpan] = []
    for span in sorted(spans):
        if merged and merged[-1].name == span.name and span.first_line <= merged[-1].last_line:
            merged[-1] = merged[-1]._replace(last_line=max(merged[-1].last_line, span.last_line))
        else:
            merged.append(span)
    return merged


def _remove_template_instances(spans: list[FunctionSpan]) -> list[FunctionSpan]:
    """Keep one of the ``spans`` per line range, since a template has one for each instance."""
    if not any("<" in span.name or span.name.startswith("_Z") for span in spans):
        return spans
    return sorted({(span.first_line, span.last_line): span for span in reversed(spans)}.values())


def _estimate_spans(source: SourceInfo) -> list[FunctionSpan]:
    """Return spans that each end at the last executable line before the next function."""
    first_lines = sorted(filter(None, source.function_starts))
    limits = [*first_lines[1:], source.executable_lines.bit_length()]
    spans = []
    for first_line, limit in zip(first_lines, limits, strict=False):
        last_line = (source.executable_lines & make_line_range(1, limit - 1)).bit_length() - 1
        name = source.function_starts[first_line]
        spans.append(FunctionSpan(name, first_line, max(first_line, last_line)))
    return spans
