"""Export records as function documents."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from shortlist.coverage_io.exporting.recorded_files import RecordedFile, iter_recorded_files
from shortlist.model.labels import Labels
from shortlist.model.lines import Lines, iter_line_numbers
from shortlist.model.record import Row
from shortlist.model.tree import FunctionSpan
from shortlist.runners.suite import Suite

type Document = dict[str, Any]


def iter_documents(suites: Sequence[Suite]) -> Iterator[Document]:
    """Yield a document for each test of ``suites`` and each function that it enters."""
    for labels, file in iter_recorded_files(suites):
        rows_by_lines = defaultdict(list)
        for row, lines in file.tests:
            rows_by_lines[lines].append(row)
        groups = [(file.map_to_statements(lines), rows) for lines, rows in rows_by_lines.items()]
        for function in file.functions:
            documents = _build_function_documents(labels, file, function, groups)
            yield from sorted(documents, key=itemgetter("test_script"))


def _build_function_documents(
    labels: Labels,
    file: RecordedFile,
    function: FunctionSpan,
    groups: Sequence[tuple[Lines, list[Row]]],
) -> Iterator[Document]:
    """Yield the documents of ``function``. Each of ``groups`` has tests that ran the same lines."""
    executable = file.get_body_lines(function) & file.executable_lines
    rows_by_covered: dict[Lines, list[Row]] = defaultdict(list)
    if function in file.non_entering_tests:
        rows_by_covered[0] = file.non_entering_tests[function]
    for lines, rows in groups:
        if covered := lines & executable:
            rows_by_covered[covered] += rows
    identity = {
        **labels._asdict(),
        "file_name": file.reported_path or file.path,
        "function_name": function.name,
    }
    for covered, rows in rows_by_covered.items():
        coverage_fields = {
            "coverage": _compute_ratio(covered, executable),
            "covered_lines": list(iter_line_numbers(covered)),
            "uncovered_lines": list(iter_line_numbers(executable & ~covered)),
            "defined_at_line": function.first_line,
            "end_line": function.last_line,
        }
        for row in rows:
            document = {**identity, "test_script": row.name, **coverage_fields}
            if row.seconds:
                document["execution_time"] = row.seconds
            yield document


def _compute_ratio(covered: Lines, executable: Lines) -> float:
    """Return the covered fraction. It never rounds to 0, which queries read as "not entered"."""
    ratio = covered.bit_count() / executable.bit_count() if covered else 0.0
    return min(max(round(ratio, 2), 0.01), 0.99) if 0 < ratio < 1 else ratio
