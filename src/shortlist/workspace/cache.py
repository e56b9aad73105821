"""Values that one checkout keeps between runs. They are no part of the store."""

import marshal
import os
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
lazy import shutil

from shortlist.config.project import STATE_DIRECTORY, Project
from shortlist.model import keys

MAX_AGE_SECONDS = 30 * 86400


class CheckoutCache:
    """Each value has a checksum, so that one from an interrupted write is computed again."""

    def __init__(self, project: Project, is_read_only: bool = False) -> None:
        self._project = project
        self._is_read_only = is_read_only
        self._state_directory = project.root / STATE_DIRECTORY / "cache"

    def read_value(self, name: str) -> Any:
        """Return the value that was stored under ``name``, or None."""
        try:
            content = (self._directory / name).read_bytes()
        except OSError:
            return None
        checksum, payload = content[: keys.DIGEST_LENGTH], content[keys.DIGEST_LENGTH :]
        return marshal.loads(payload) if checksum == keys.hash_bytes(payload).encode() else None

    def write_value(self, name: str, value: Any) -> None:
        """Store ``value``, which ``marshal`` must support, under ``name``. Errors are ignored."""
        if self._is_read_only:
            return
        payload = marshal.dumps(value)
        with suppress(OSError):
            (self._writable_directory / name).write_bytes(
                keys.hash_bytes(payload).encode() + payload
            )

    @cached_property
    def _directory(self) -> Path:
        """Values derive from ignored files too, so they stay out of what CI caches pass on."""
        git_path = self._project.root / ".git"
        with suppress(OSError):
            if git_path.is_file():  # In a linked worktree or a submodule.
                target = os.fsdecode(git_path.read_bytes()).removeprefix("gitdir:").strip()
                git_path = self._project.root / target
        return git_path / "shortlist" if git_path.is_dir() else self._state_directory

    @cached_property
    def _writable_directory(self) -> Path:
        """The directory, created and cleared of old values."""
        if self._directory == self._state_directory:
            self._project.create_state_directory()
        elif self._state_directory.exists():
            shutil.rmtree(self._state_directory, ignore_errors=True)
        self._directory.mkdir(exist_ok=True)
        marker, now = self._directory / "last-pruned", time.time()
        if not marker.exists() or marker.stat().st_mtime < now - 86400:
            marker.touch()
            for path in self._directory.iterdir():
                if path.stat().st_mtime < now - MAX_AGE_SECONDS:
                    path.unlink()
        return self._directory
