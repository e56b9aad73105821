"""Ask git how far each file's content may travel from the checkout. Unknown means nowhere."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
lazy from tempfile import TemporaryDirectory

from shortlist.system.diagnostics import logger
from shortlist.system.git import GitError, list_git_files, run_git, split_null_terminated


def filter_unignored(root: Path, paths: Collection[str]) -> list[str]:
    """Return those of ``paths`` that are known to be inside ``root`` and not ignored by git.

    Links are followed, and each submodule answers for its own files.
    """
    unignored: set[str] = set()
    for repository, inner_paths in _group_by_repository(root, paths).items():
        if repository != root and not _is_nested_repository_unignored(root, repository):
            continue
        try:
            ignored = _find_ignored(repository, set(inner_paths.values()))
        except GitError as error:
            _report_git_failure(str(error).partition("\n")[0])
        else:
            unignored.update(path for path, inner in inner_paths.items() if inner not in ignored)
    return [path for path in paths if path in unignored]


def list_ignored_files(root: Path) -> list[str]:
    """Return the files that git ignores in ``root``, except inside directories that it ignores."""
    try:
        paths = list_git_files(root, "--others", "--ignored", "--exclude-standard", "--directory")
    except GitError:
        return []
    return [path for path in paths if not path.endswith("/")]


def read_committed_ids(
    root: Path, paths: Collection[str], revision: str = "HEAD"
) -> dict[str, str]:
    """Return git's blob id for each of ``paths`` that exists at ``revision``.

    A submodule's files are looked up at its own HEAD.
    """
    blob_ids = {}
    for repository, inner_paths in _group_by_repository(root, paths).items():
        if not (repository / ".git").exists():
            continue
        queries = {
            path: f"{revision if repository == root else 'HEAD'}:{inner}\n"
            for path, inner in inner_paths.items()
            if "\n" not in inner
        }
        with suppress(GitError):
            stdin = os.fsencode("".join(queries.values()))
            output = run_git(repository, "cat-file", "--batch-check=%(objectname)", stdin=stdin)
            for path, answer in zip(queries, output.split(b"\n"), strict=False):
                if answer.isalnum():  # Otherwise it is the query, followed by "missing".
                    blob_ids[path] = answer.decode()
    return blob_ids


def is_committed(content: bytes, blob_id: str | None) -> bool:
    """Return True if ``content`` is git's blob ``blob_id``, apart from its line endings.

    ``git status`` is no substitute: it hides files that are marked as unchanged or encrypted.
    """
    if blob_id is None:
        return False
    algorithm = "sha1" if len(blob_id) == 40 else "sha256"
    return any(
        hashlib.new(algorithm, b"blob %d\0%s" % (len(text), text)).hexdigest() == blob_id
        for text in {content, content.replace(b"\r\n", b"\n")}
    )


def read_uncommitted_lines(root: Path, content: bytes, blob_id: str | None) -> bytes:
    """Return the lines of ``content`` that git's blob ``blob_id``, if any, does not have."""
    committed_lines = set()
    if blob_id:
        with suppress(GitError):
            committed_lines = set(run_git(root, "cat-file", "blob", blob_id).splitlines())
    return b"\n".join(line for line in content.splitlines() if line not in committed_lines)


def _group_by_repository(root: Path, paths: Collection[str]) -> Mapping[Path, dict[str, str]]:
    """Return, by innermost repository, the real path within it of each of ``paths`` in ``root``."""
    groups: dict[Path, dict[str, str]] = defaultdict(dict)
    repositories = {str(root): root}

    def find_repository(directory: str) -> Path:
        if directory not in repositories:
            is_repository = os.path.exists(f"{directory}/.git")
            repositories[directory] = (
                Path(directory) if is_repository else find_repository(os.path.dirname(directory))
            )
        return repositories[directory]

    for path in paths:
        real_path = os.path.realpath(root / path)
        if real_path.startswith(f"{root}{os.sep}"):
            repository = find_repository(os.path.dirname(real_path))
            groups[repository][path] = real_path.removeprefix(f"{repository}{os.sep}")
    return groups


@cache
def _report_git_failure(message: str) -> None:
    logger.warning(f"git can't say which files it ignores ({message}), so no source text is kept")


def _is_nested_repository_unignored(root: Path, repository: Path) -> bool:
    return bool(filter_unignored(root, [str(repository)]))


def _find_ignored(repository: Path, paths: Collection[str]) -> set[str]:
    """Return those of ``paths`` that git ignores, or would ignore if there were a repository."""

    def check_ignore(*options: str) -> set[str]:
        stdin = os.fsencode("".join(f"./{path}\0" for path in paths))
        arguments = (*options, "check-ignore", "-z", "--stdin")
        output = run_git(repository, *arguments, stdin=stdin, allowed_statuses=(0, 1))
        return {path.removeprefix("./") for path in split_null_terminated(output)}

    if (repository / ".git").exists():
        return check_ignore()
    directories = {directory for path in paths for directory in Path(path).parents}
    if not any((repository / directory / ".gitignore").exists() for directory in directories):
        return set()
    with TemporaryDirectory(prefix="shortlist-") as git_directory:
        run_git(Path(git_directory), "--git-dir=.", "init", "--quiet", "--template=")
        return check_ignore(f"--git-dir={git_directory}", "--work-tree=.")
