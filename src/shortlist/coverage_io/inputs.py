"""The project's files that a test may have read without any report showing it."""

import posixpath
from pathlib import Path

from shortlist.coverage_io.formats.reading import is_report
from shortlist.system.git import GitError, list_git_files
from shortlist.workspace.tree import WorkingTree

SETTINGS_FILE = "shortlist.toml"
_ARTIFACT_SUFFIXES = (
    *(".gcov", ".gcno", ".gcov.json.gz", ".lcov", ".profraw", ".profdata", ".exec"),
    *(".patch", ".diff"),
)
# A file with one of these suffixes is an artifact only if its content shows that.
_OUTPUT_SUFFIXES = (
    *(".info", ".dat", ".xml", ".json", ".jsonl", ".ndjson"),
    *(".csv", ".txt", ".html", ".gz", ".coverage"),
)
_PAGE_ASSET_SUFFIXES = (".css", ".js", ".png", ".woff2")


def list_possible_inputs(tree: WorkingTree) -> list[str]:
    """Return the files of ``tree`` that nothing ignores, except untracked reports and patches."""
    root = tree.project.root
    try:
        tracked = set(list_git_files(root))
    except GitError:
        tracked = set()
    paths = [path for path in tree.list_files() if path != SETTINGS_FILE]
    untracked = [path for path in paths if path not in tracked]
    artifacts = {
        path
        for path in untracked
        if path.endswith(_ARTIFACT_SUFFIXES)
        or (path.endswith(_OUTPUT_SUFFIXES) and _is_output_file(root / path))
    }
    page_directories = {posixpath.dirname(path) for path in artifacts if path.endswith(".html")}
    page_directories.discard("")
    artifacts.update(
        path
        for path in untracked
        if path.endswith(_PAGE_ASSET_SUFFIXES) and posixpath.dirname(path) in page_directories
    )
    return [path for path in paths if path not in artifacts]


def _is_output_file(path: Path) -> bool:
    """Return True if ``path`` is a report, or is empty like the new target of a redirection."""
    return path.is_file() and (not path.stat().st_size or is_report(path))
