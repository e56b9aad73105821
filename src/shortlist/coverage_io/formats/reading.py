"""Read report files of any format."""

import gzip
import zlib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, cast

from shortlist.config.project import Project
from shortlist.coverage_io.formats.detection import HEAD_BYTE_COUNT, detect_format
from shortlist.coverage_io.formats.paths import PathResolver
from shortlist.coverage_io.formats.report import Report, ReportFormatError, merge_coverage
from shortlist.model.errors import ShortlistError
from shortlist.model.lines import Lines
from shortlist.workspace.tree import WorkingTree

GZIP_MAGIC = b"\x1f\x8b"
SUPPORTED_FORMATS = (
    "LCOV, gcov, gcovr or genhtml pages, Cobertura, JaCoCo, coverage.py data, JUnit XML "
    "or function documents"
)


def read_coverage(path: Path, root: Path) -> dict[str, Lines]:
    """Return the executed lines in the report or directory ``path``, by path from ``root``.

    A file that was measured but not executed maps to 0. Raise ``ShortlistError`` if no line was
    executed, or if the lines do not fit the project's files.
    """
    resolver = PathResolver(WorkingTree(Project(root)))
    reports = [report for _, report in read_reports(path, resolver)]
    for report in reports:
        for reason in report.incomplete_reasons.values():
            raise ShortlistError(f"{path}: {reason}")
    executed = merge_coverage(each for report in reports for each in report.coverage.values())
    if not any(executed.values()):
        raise ShortlistError(
            f"{path} shows no line of the project as run: check that the test was instrumented"
        )
    measured_paths = (
        source_path
        for report in reports
        for source_path, source in report.sources.items()
        if source.executable_lines
    )
    return dict.fromkeys(measured_paths, 0) | {
        source_path: lines for source_path, lines in executed.items() if lines
    }


def read_reports(path: Path, resolver: PathResolver) -> Iterator[tuple[Path, Report]]:
    """Yield each report in the file or directory ``path``, with its file and resolved paths."""
    is_directory = path.is_dir()
    files = sorted(filter(Path.is_file, path.rglob("*"))) if is_directory else [path]
    has_report = False
    for file in files:
        try:
            for report in _parse_file(file, is_required=not is_directory):
                has_report = True
                yield file, resolver.resolve_report(report, file)
        except ReportFormatError as error:
            raise ShortlistError(f"{file}: {error}") from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ShortlistError(
                f"{file}: the archive is truncated or corrupt ({error}): write it again"
            ) from error
        except OSError as error:
            raise ShortlistError(f"{file} can't be read: {error.strerror or error}") from error
    if is_directory and not has_report:
        raise ShortlistError(f"{path} contains no report: expected {SUPPORTED_FORMATS}")


def is_report(path: Path) -> bool:
    """Return True if the file at ``path`` starts like a report in a supported format."""
    try:
        with _open_report(path) as stream:
            return detect_format(stream.read(HEAD_BYTE_COUNT)) is not None
    except OSError, EOFError, zlib.error:
        return False


def _parse_file(path: Path, is_required: bool) -> list[Report]:
    with _open_report(path) as stream:
        head = stream.read(HEAD_BYTE_COUNT)
        if format_name := detect_format(head):
            stream.seek(0)
            module = import_module(f"{__package__}.{format_name}")
            return cast(list[Report], module.parse_reports(stream))
    if not is_required:
        return []
    if not head.strip():
        raise ReportFormatError("the report is empty: check that the tool that writes it finished")
    raise ReportFormatError(
        "the format isn't recognised, or the report is truncated: "
        f"expected {SUPPORTED_FORMATS}, in UTF-8"
    )


def _open_report(path: Path) -> IO[bytes]:
    with open(path, "rb") as file:
        if not file.seekable():
            raise ReportFormatError("a pipe can't be imported: save the report to a file")
        is_compressed = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    return cast(IO[bytes], gzip.open(path)) if is_compressed else open(path, "rb")
