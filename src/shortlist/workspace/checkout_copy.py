"""A temporary copy of the checkout, in which no path refers to the original."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from shortlist.config.project import STATE_DIRECTORY, Project, find_root
from shortlist.model.errors import ShortlistError
from shortlist.system.git import GitError, get_head_commit, list_git_files, run_git
from shortlist.system.variables import CHECKOUT_COPY_VARIABLE
from shortlist.workspace.exclusions import is_excluded_path

# Git sets these for hooks. In the copy, they would make git use the original repository.
GIT_LOCATION_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)
# ELF, archives, Mach-O, precompiled headers, gcov's notes and Ninja's logs.
COMPILED_MAGIC_NUMBERS = (
    b"\x7fELF",
    b"!<arch>",
    b"!<thin>",
    b"\xcf\xfa\xed\xfe",
    b"gpch",
    b"CPCH",
    b"oncg",
    b"# ninja",
)
INTERMEDIATE_SUFFIXES = (".o", ".lo", ".la", ".gcno", ".gch", ".pch", ".ninja_deps", ".ninja_log")
INSTALLATION_NAMES = ("node_modules", ".tox", ".nox")
INSTALLATION_MARKERS = ("pyvenv.cfg", "conda-meta")
MAX_BUILD_FILE_BYTES = 256 << 20
# What may precede an absolute path: a delimiter, an attached option such as -I, or a URI scheme.
_PATH_PREFIX = re.compile(r"(?:(?<![\w./~-])(?:-[A-Za-z]+)?|://)\Z")
_MAX_PATH_PREFIX_LENGTH = 32


class CheckoutCopy:
    """A copy of a project's files, with a git repository of its own if the project has one."""

    def __init__(self, project: Project, temporary_directory: Path) -> None:
        """Copy ``project`` into a subdirectory of ``temporary_directory``."""
        self.original_root = project.root
        self.temporary_directory = temporary_directory  # For files that stay out of the tree.
        self.root = temporary_directory / "copy" / (project.root.name or "project")
        # These three hold paths relative to the root.
        self.tracked_paths: set[str] = set()
        self.build_directories = find_build_directories(project)
        self.installation_directories: set[str] = set()
        # Ninja and Make write a $ or a backslash before each space.
        escaped_root = re.escape(str(project.root)).replace(r"\ ", r"([$\\]? )")
        self._root_pattern = re.compile(rf"{escaped_root}(?![\w.+-])")
        self._create_root()
        self._copy_directory(self.original_root, self.root, is_build=False)

    def relocate_paths(self, text: str) -> str:
        """Return ``text`` with each absolute path into the checkout pointing into the copy."""

        def replace_root(match: re.Match[str]) -> str:
            prefix_start = max(match.start() - _MAX_PATH_PREFIX_LENGTH, 0)
            if not _PATH_PREFIX.search(text, prefix_start, match.start()):
                return match[0]
            escaped_space = match[1] if match.groups() else " "
            return str(self.root).replace(" ", escaped_space)

        return self._root_pattern.sub(replace_root, text)

    def get_copied_path(self, original_path: Path) -> Path:
        """Return the path in the copy that corresponds to the absolute ``original_path``."""
        return self.root / original_path.relative_to(self.original_root)

    def _create_root(self) -> None:
        self.root.mkdir(parents=True)
        try:
            self._create_repository()
        except GitError:  # The project is not a repository, or git is not installed.
            (self.root / STATE_DIRECTORY).mkdir()  # Marks the project root.
        if find_root(self.root) != self.root:
            raise ShortlistError(
                f"the temporary directory {self.temporary_directory} is inside a repository: "
                "set TMPDIR to a directory outside it"
            )

    def _create_repository(self) -> None:
        """Create a repository with the original's HEAD, tags and index.

        It reads the original's objects as alternates, so nothing is written there.
        """
        original = self.original_root
        if not (original / ".git").exists():
            raise GitError(f"{original} is not a git repository")
        query = ["rev-parse", "--show-object-format"]
        for name in ("objects", "shallow", "info/exclude"):
            query += ["--git-path", name]
        output = os.fsdecode(run_git(original, *query))
        object_format, objects_path, shallow_path, exclude_path = output.splitlines()
        index_entries = list_git_files(original, "--stage")
        ref_updates = run_git(
            original, "for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags"
        )
        if head := get_head_commit(original):
            ref_updates += f"update HEAD {head}\n".encode()
        self.tracked_paths = {entry.partition("\t")[2] for entry in index_entries}
        git_directory = self.root / ".git"
        with _replace_environment(_get_environment_without_git_locations()):
            run_git(self.root, "init", "--quiet", "--template=", f"--object-format={object_format}")
            alternates = os.fsencode(original / objects_path) + b"\n"
            (git_directory / "objects/info/alternates").write_bytes(alternates)
            (git_directory / "info").mkdir(exist_ok=True)
            for source, name in ((shallow_path, "shallow"), (exclude_path, "info/exclude")):
                if (original / source).is_file():
                    shutil.copyfile(original / source, git_directory / name)
            run_git(self.root, "update-ref", "--stdin", stdin=ref_updates)
            index_info = os.fsencode("".join(f"{entry}\0" for entry in index_entries))
            run_git(self.root, "update-index", "-z", "--index-info", stdin=index_info)

    def _copy_directory(self, source: Path, target: Path, is_build: bool) -> None:
        """Copy the entries of ``source``, which is inside a build directory if ``is_build``."""
        directory = source.relative_to(self.original_root).as_posix()
        prefix = "" if directory == "." else f"{directory}/"
        names = os.listdir(source)
        if "CMakeCache.txt" in names:
            self.build_directories.add(directory)
        is_build = is_build or directory in self.build_directories
        # Installed packages are linked, because they are large and no change edits them.
        is_installation = directory != "." and (
            source.name in INSTALLATION_NAMES or any(name in names for name in INSTALLATION_MARKERS)
        )
        if is_installation:
            self.installation_directories.add(directory)
        for name in names:
            entry, destination = source / name, target / name
            is_tracked = prefix + name in self.tracked_paths
            if is_excluded_path(name) and name not in INSTALLATION_NAMES and not is_tracked:
                continue
            if entry.is_symlink():
                destination.symlink_to(self._relocate_link_target(entry))
            elif entry.is_dir() and is_installation:
                destination.symlink_to(entry)
            elif entry.is_dir() and entry != self.temporary_directory:
                destination.mkdir()
                self._copy_directory(entry, destination, is_build)
            elif entry.is_file() and is_build and not is_tracked:
                self._copy_build_file(entry, destination)
            elif entry.is_file():
                shutil.copy2(entry, destination)

    def _relocate_link_target(self, link: Path) -> str:
        target = os.readlink(link)
        absolute_target = Path(os.path.normpath(link.parent / target))
        if absolute_target.is_relative_to(self.original_root):
            return self.relocate_paths(str(absolute_target)) if os.path.isabs(target) else target
        # A link outside the checkout may point back into it.
        return self.relocate_paths(os.path.realpath(link))

    def _copy_build_file(self, source: Path, destination: Path) -> None:
        """Copy the generated file ``source``, unless the build in the copy must recreate it.

        A configured build names its sources by absolute path, so text is rewritten. Compiled files
        cannot be rewritten, and would write their coverage counters to the original.
        """
        if source.name.endswith(INTERMEDIATE_SUFFIXES):
            return
        if source.stat().st_size > MAX_BUILD_FILE_BYTES:
            return
        content = source.read_bytes()
        if content.startswith(COMPILED_MAGIC_NUMBERS):
            if os.fsencode(self.original_root) in content or b".gcda\0" in content:
                return
        elif b"\0" not in content:
            content = os.fsencode(self.relocate_paths(os.fsdecode(content)))
        destination.write_bytes(content)
        shutil.copystat(source, destination)


@contextmanager
def enter_checkout_copy(project: Project) -> Iterator[CheckoutCopy]:
    """Yield a copy of ``project``, with the working directory and environment relocated to it."""
    working_directory = Path.cwd().resolve()
    if not working_directory.is_relative_to(project.root):
        working_directory = project.root
    with TemporaryDirectory(prefix="shortlist-", ignore_cleanup_errors=True) as directory:
        copy = CheckoutCopy(project, Path(directory).resolve())
        environment = {
            name: copy.relocate_paths(value)
            for name, value in _get_environment_without_git_locations().items()
        }
        environment[CHECKOUT_COPY_VARIABLE] = f"{project.root}\n{copy.root}"
        with _replace_environment(environment), chdir(copy.get_copied_path(working_directory)):
            yield copy


def find_build_directories(project: Project) -> set[str]:
    """Return the build directories of the suites of ``project``, relative to its root.

    One outside the project raises ``ShortlistError``, because the copy would share it.
    """
    directories = set()
    for name, table in project.suites.items():
        if "build-dir" in table or "binaries" in table:
            directory = (project.root / str(table.get("build-dir", "."))).resolve()
            if not directory.is_relative_to(project.root):
                raise ShortlistError(
                    f"suite {name!r} cannot run in a copy of the project, because its build-dir "
                    f"{directory} is outside the project: use a directory inside it"
                )
            directories.add(directory.relative_to(project.root).as_posix())
    return directories


def is_compiled_file(path: Path) -> bool:
    """Return True if the name or the first bytes of ``path`` are those of a build's output."""
    if path.name.endswith(INTERMEDIATE_SUFFIXES):
        return True
    with path.open("rb") as file:
        return file.read(8).startswith(COMPILED_MAGIC_NUMBERS)


def _get_environment_without_git_locations() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in GIT_LOCATION_VARIABLES}


@contextmanager
def _replace_environment(environment: Mapping[str, str]) -> Iterator[None]:
    previous_environment = dict(os.environ)
    os.environ.clear()
    os.environ.update(environment)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(previous_environment)
