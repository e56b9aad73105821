"""The copy of the project in which a replay checks out commits and applies mutants."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from shortlist.commands.copy_support import invalidate_caches, load_copy_supports
from shortlist.config.project import SETTING_TYPES, STATE_DIRECTORY, Project, load_project
from shortlist.system.git import list_git_files, run_git, split_null_terminated
from shortlist.system.variables import CHECKOUT_COPY_VARIABLE
from shortlist.workspace.checkout_copy import CheckoutCopy, enter_checkout_copy, is_compiled_file
from shortlist.workspace.exclusions import is_excluded_path

# A replay has stores of its own, and an import hook would add to the measured durations.
REMOVED_VARIABLES = ("SHORTLIST_STORE", CHECKOUT_COPY_VARIABLE)
STORE_SETTINGS = ("store", "share-uncommitted-source")

type StatSignature = tuple[int, int, int]


class ReplayCopy:
    """A ``CheckoutCopy`` that can be edited, and restored to a snapshot."""

    def __init__(self, original_project: Project, checkout: CheckoutCopy) -> None:
        self._original_project = original_project
        self._checkout = checkout
        self.root = checkout.root
        self.original_root = checkout.original_root
        self.temporary_directory = checkout.temporary_directory
        self.relocate_paths = checkout.relocate_paths
        self._write_settings()
        self.project = replace(load_project(self.root), root=self.root)
        self.working_directory = Path.cwd()
        self.environment = self._build_environment()
        self._snapshot_directory = self.temporary_directory / "snapshot"
        self._snapshot_signatures: dict[str, StatSignature] = {}

    def list_project_files(self) -> list[str]:
        """Return the copied regular files, except ignored, built and installed ones."""
        checkout = self._checkout
        if checkout.tracked_paths:
            options = ("--cached", "--others", "--exclude-standard")
            paths = set(list_git_files(self.original_root, *options))
        else:
            paths = set(self._walk_files())
        directories = checkout.build_directories | checkout.installation_directories
        excluded_prefixes = tuple(f"{directory}/" for directory in directories)
        return sorted(
            path
            for path in paths
            if (self.root / path).is_file()
            and (self.root / path).resolve() == self.root / path
            and not is_excluded_path(path)
            and not path.startswith(excluded_prefixes)
        )

    def write_file(self, path: str, content: bytes | None) -> None:
        """Write ``content`` to ``path``, even if it is read-only. None deletes the file."""
        file = self.root / path
        if content is None:
            file.unlink(missing_ok=True)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                file.chmod(file.stat().st_mode | stat.S_IWUSR)
            file.write_bytes(content)
        invalidate_caches(self.root, [path])

    def list_changed_paths(self, *commits: str) -> list[str]:
        """Return the paths that differ between two ``commits``, or between one and the copy."""
        output = run_git(self.root, "diff", "--name-only", "--no-renames", "-z", *commits, "--")
        return split_null_terminated(output)

    def check_out_commit(self, commit: str) -> None:
        """Replace the tracked files with those of ``commit``, but keep the current settings."""
        changed_paths = self.list_changed_paths(commit)
        disable_hooks = ("-c", f"core.hooksPath={os.devnull}")
        run_git(self.root, *disable_hooks, "checkout", "--quiet", "--force", "--detach", commit)
        invalidate_caches(self.root, changed_paths)
        self._write_settings()

    def save_snapshot(self) -> None:
        """Save the state that ``restore_snapshot`` returns to."""
        self._snapshot_signatures = self._read_signatures()
        for path in self._snapshot_signatures:
            (self._snapshot_directory / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.root / path, self._snapshot_directory / path)

    def restore_snapshot(self) -> None:
        """Undo a mutant, and all that tests wrote.

        Restored files get a new modification time, so that the next build recompiles them.
        """
        current_signatures = self._read_signatures()
        for path in current_signatures.keys() - self._snapshot_signatures.keys():
            self.write_file(path, None)
        for path, signature in self._snapshot_signatures.items():
            if current_signatures.get(path) != signature:
                self.write_file(path, (self._snapshot_directory / path).read_bytes())
                shutil.copymode(self._snapshot_directory / path, self.root / path)
                self._snapshot_signatures[path] = _read_stat_signature(self.root / path)

    def _write_settings(self) -> None:
        """Write the original's current settings, which apply to every commit."""
        settings = {}
        for name in SETTING_TYPES:
            if name in STORE_SETTINGS:
                continue
            attribute = "suites" if name == "suite" else name.replace("-", "_")
            if value := getattr(self._original_project, attribute):
                settings[name] = self._relocate_setting(value)
        content = tomli_w.dumps(settings).encode()
        path = self.root / "shortlist.toml"
        if content != (path.read_bytes() if path.exists() else b""):
            path.unlink(missing_ok=True)  # It may be a symbolic link.
            path.write_bytes(content)

    def _relocate_setting(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self.relocate_paths(key): self._relocate_setting(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._relocate_setting(item) for item in value]
        return self.relocate_paths(value) if isinstance(value, str) else value

    def _build_environment(self) -> dict[str, str]:
        environment = {
            name: value for name, value in os.environ.items() if name not in REMOVED_VARIABLES
        }
        for support in load_copy_supports():
            environment = support.build_replay_environment(self._checkout, environment)
        tests_temporary_directory = self.temporary_directory / "tmp"
        tests_temporary_directory.mkdir()
        environment["TMPDIR"] = str(tests_temporary_directory)
        environment["PWD"] = str(self.working_directory)
        return environment

    def _read_signatures(self) -> dict[str, StatSignature]:
        return {path: _read_stat_signature(self.root / path) for path in self._walk_files()}

    def _walk_files(self) -> Iterator[str]:
        """Yield the regular files, except caches and build outputs, which a build updates."""
        for directory, subdirectories, names in os.walk(self.root):
            parent = Path(directory).relative_to(self.root)
            subdirectories[:] = [
                name for name in subdirectories if not self._is_skipped_directory(parent / name)
            ]
            for name in names:
                file = Path(directory, name)
                is_regular_file = file.is_file() and not file.is_symlink()
                if is_regular_file and not self._is_build_output(parent / name):
                    yield (parent / name).as_posix()

    def _is_skipped_directory(self, path: Path) -> bool:
        if path.name in (".git", STATE_DIRECTORY):
            return True
        if any(support.is_cache_directory(path.name) for support in load_copy_supports()):
            return True
        directory = path.as_posix()
        return directory in self._checkout.build_directories and not any(
            tracked_path.startswith(f"{directory}/")
            for tracked_path in self._checkout.tracked_paths
        )

    def _is_build_output(self, path: Path) -> bool:
        return (
            path.as_posix() not in self._checkout.tracked_paths
            and any(map(path.is_relative_to, self._checkout.build_directories))
            and (path.suffix == ".d" or is_compiled_file(self.root / path))
        )


@contextmanager
def enter_replay_copy(project: Project) -> Iterator[ReplayCopy]:
    """Yield a copy of ``project``, as ``enter_checkout_copy`` does."""
    with enter_checkout_copy(project) as checkout:
        yield ReplayCopy(project, checkout)


def _read_stat_signature(path: Path) -> StatSignature:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size
