"""Export records as the line and function coverage of the whole project."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from shortlist.coverage_io.exporting.recorded_files import iter_recorded_files
from shortlist.coverage_io.formats.report import FileCoverage
from shortlist.model.lines import iter_line_numbers
from shortlist.model.tree import FunctionSpan
from shortlist.runners.suite import Suite


def compute_coverage(suites: Sequence[Suite]) -> list[FileCoverage]:
    """Return the coverage of ``suites`` by file. Work that tests share counts as one more test."""
    line_counts: dict[str, Counter[int]] = defaultdict(Counter)
    entry_counts: dict[str, Counter[FunctionSpan]] = defaultdict(Counter)
    for _, file in iter_recorded_files(suites):
        bodies = {function: file.get_body_lines(function) for function in file.functions}
        line_counts[file.path].update(dict.fromkeys(iter_line_numbers(file.executable_lines), 0))
        entry_counts[file.path].update(dict.fromkeys(bodies, 0))
        test_counts = Counter(lines for _, lines in file.tests)
        test_counts[file.shared_lines] += 1
        for lines, test_count in test_counts.items():
            line_numbers = iter_line_numbers(file.map_to_statements(lines))
            line_counts[file.path].update(dict.fromkeys(line_numbers, test_count))
            entered = (function for function, body in bodies.items() if body & lines)
            entry_counts[file.path].update(dict.fromkeys(entered, test_count))
    return [
        FileCoverage(
            path,
            dict(sorted(counts.items())),
            sorted(entry_counts[path].items(), key=lambda item: item[0].first_line),
        )
        for path, counts in sorted(line_counts.items())
        if counts
    ]
