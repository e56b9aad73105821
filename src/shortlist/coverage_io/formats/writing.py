"""Format the coverage of the whole project for other tools."""

import posixpath
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from shortlist.coverage_io.formats.report import FileCoverage
from shortlist.model.tree import FunctionSpan

# XML 1.0 cannot represent these characters, and LCOV cannot escape a line break.
_INVALID_CHARACTER = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def format_lcov(files: Iterable[FileCoverage]) -> Iterator[str]:
    """Yield the tracefile for ``files``. Paths are relative, so run genhtml in the project root."""
    for file in files:
        yield f"TN:\nSF:{_sanitize_text(file.path)}\n"
        functions = _assign_unique_names(file.functions)
        yield from (f"FN:{function.first_line},{function.name}\n" for function, _ in functions)
        yield from (f"FNDA:{test_count},{function.name}\n" for function, test_count in functions)
        entered_count = sum(bool(test_count) for _, test_count in functions)
        yield f"FNF:{len(functions)}\nFNH:{entered_count}\n"
        yield from (f"DA:{line},{test_count}\n" for line, test_count in file.test_counts.items())
        yield f"LF:{len(file.test_counts)}\nLH:{file.covered_line_count}\nend_of_record\n"


def format_cobertura(files: Sequence[FileCoverage], root: Path) -> Iterator[str]:
    """Yield the Cobertura XML for ``files``, whose paths start at ``root``."""
    packages = defaultdict(list)
    for file in files:
        packages[posixpath.dirname(file.path).replace("/", ".") or "."].append(file)
    covered_count, line_count = _count_lines(files)
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield (
        f'<coverage {_format_rates(covered_count, line_count)} lines-covered="{covered_count}" '
        f'lines-valid="{line_count}" branches-covered="0" branches-valid="0" version="shortlist" '
        f'timestamp="{int(time.time() * 1000)}">\n'
    )
    yield f"<sources><source>{escape(_sanitize_text(str(root)))}</source></sources>\n<packages>\n"
    for name, members in packages.items():
        rates = _format_rates(*_count_lines(members))
        yield f"<package name={_quote_attribute(name)} {rates}><classes>\n"
        for file in members:
            yield from _format_class(file)
        yield "</classes></package>\n"
    yield "</packages>\n</coverage>\n"


def _format_class(file: FileCoverage) -> Iterator[str]:
    path, rates = _quote_attribute(file.path), _format_rates(*_count_lines([file]))
    yield f"<class name={path} filename={path} {rates}>\n<methods>\n"
    for function, _ in _assign_unique_names(file.functions):
        test_counts = {
            line_number: file.test_counts[line_number]
            for line_number in range(function.first_line, function.last_line + 1)
            if line_number in file.test_counts
        }
        name = _quote_attribute(function.name)
        rates = _format_rates(sum(map(bool, test_counts.values())), len(test_counts))
        yield f'<method name={name} signature="" {rates}>{_format_lines(test_counts)}</method>\n'
    yield f"</methods>\n{_format_lines(file.test_counts)}\n</class>\n"


def _format_lines(test_counts: Mapping[int, int]) -> str:
    elements = (
        f'<line number="{line_number}" hits="{test_count}" branch="false"/>\n'
        for line_number, test_count in test_counts.items()
    )
    return f"<lines>\n{''.join(elements)}</lines>"


def _assign_unique_names(
    functions: Sequence[tuple[FunctionSpan, int]],
) -> list[tuple[FunctionSpan, int]]:
    """Return ``functions`` with names that are unique and contain no comma.

    Both formats identify a function by name alone, and lcov 1 ends a name at its first comma.
    """
    name_counts = Counter(function.name for function, _ in functions)
    renamed = []
    for function, test_count in functions:
        name = _sanitize_text(function.name).replace(",", ";")
        if name_counts[function.name] > 1:
            name += f"@{function.first_line}"
        renamed.append((function._replace(name=name), test_count))
    return renamed


def _count_lines(files: Sequence[FileCoverage]) -> tuple[int, int]:
    """Return the numbers of covered and of executable lines in ``files``."""
    covered_count = sum(file.covered_line_count for file in files)
    return covered_count, sum(len(file.test_counts) for file in files)


def _format_rates(covered_count: int, line_count: int) -> str:
    line_rate = covered_count / line_count if line_count else 1
    return f'line-rate="{line_rate:.4f}" branch-rate="0" complexity="0"'


def _quote_attribute(text: str) -> str:
    return quoteattr(_sanitize_text(text))


def _sanitize_text(text: str) -> str:
    return _INVALID_CHARACTER.sub("?", text)
