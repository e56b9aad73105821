"""The checkout as it would be if some of its files had other content."""

import os
import posixpath
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import override
lazy from tempfile import TemporaryDirectory

from shortlist.model import keys
from shortlist.system.unpatched_os import read_link
from shortlist.workspace.exclusions import is_excluded_path
from shortlist.workspace.tree import DIRECTORY_DIGEST, WorkingTree

SINGLE_PATH_KINDS = (keys.CODE, keys.FILE, keys.STAT, keys.DIR)
MAX_LINK_DEPTH = 40


class Overlay(WorkingTree):
    """Writes nothing. What is not overlaid, such as the environment, is as in the checkout."""

    def __init__(
        self, checkout: WorkingTree, files: Mapping[str, bytes | None], links: Collection[str] = ()
    ) -> None:
        """Overlay ``files``, where None is a missing file. The content of ``links`` is a target."""
        super().__init__(checkout.project, checkout.environ)
        self.cache = checkout.cache
        self.values = checkout.values
        self._checkout = checkout
        self._files = files
        self.overlaid_paths = files.keys()
        self._links = links
        self._resolved_paths: dict[str, str] = {"": "", ".": "."}
        self._overlaid_names: dict[str, set[str]] = {}  # By directory: what leads to ``files``.
        for path in files:
            while path:
                path, name = posixpath.split(path)
                self._overlaid_names.setdefault(path or ".", set()).add(name)

    @override
    def get_digest(self, key: str) -> str | None:
        return super().get_digest(key) if self._may_differ(key) else self._checkout.get_digest(key)

    @override
    def read_file(self, path: str) -> bytes | None:
        path = self._resolve_links(path)
        return self._files[path] if path in self._files else self._checkout.read_file(path)

    @override
    def list_files(self, glob: str = "") -> list[str]:
        existing = [
            path
            for path, content in self._files.items()
            if content is not None and not is_excluded_path(path)
        ]
        if glob:
            overlaid = self._filter_by_glob(existing, glob)
        else:
            overlaid = [path for path in existing if not self.is_ignored(keys.FILE + path)]
        unchanged = (path for path in self._checkout.list_files(glob) if path not in self._files)
        return sorted({*overlaid, *unchanged})

    @override
    def list_directory(self, directory: str) -> list[str] | None:
        """Return the entries of ``directory``. As in git, it disappears with its last file."""
        directory = self._resolve_links(directory)
        names = self._checkout.list_directory(directory)
        if directory not in self._overlaid_names:
            return names
        overlaid = self._overlaid_names[directory]
        prefix = "" if directory == "." else directory + "/"
        names = [name for name in names or () if name.rstrip("/") not in overlaid]
        for name in overlaid:
            if not self._is_file(prefix + name):
                if self.list_directory(prefix + name) is None:
                    continue
                name += "/"
            if not is_excluded_path(name) and not self.is_ignored(keys.FILE + prefix + name):
                names.append(name)
        return sorted(names) if names or directory == "." else None

    @override
    def _get_link_target(self, path: str) -> str:
        return self._read_link(self._resolve_parent(path))

    @override
    def _get_path_type(self, path: str) -> str:
        target = self._resolve_links(path)
        if target not in self._files and target not in self._overlaid_names:
            return self._checkout._get_path_type(target)
        if self._is_file(path):
            return "file"
        return keys.ABSENT if self.list_directory(path) is None else DIRECTORY_DIGEST

    @override
    def hash_path(self, path: str) -> str:
        target = self._resolve_links(path)
        if (content := self._files.get(target)) is not None:
            return keys.hash_bytes(content)
        if target in self._files or target in self._overlaid_names:
            return keys.ABSENT if self.list_directory(target) is None else DIRECTORY_DIGEST
        return self._checkout.hash_path(target)

    def _may_differ(self, key: str) -> bool:
        kind, subject = keys.split_key(key)
        if kind in SINGLE_PATH_KINDS:
            if self._links or kind == keys.STAT:
                return True  # A link on the way may lead elsewhere, or be a link no longer.
            target = self._resolve_links(subject)
            return target in self._files or target in self._overlaid_names or subject in self._files
        provider = self._checkout.find_digest_provider(key)
        return provider.is_project_key(key) if provider else kind == keys.TREE

    def _filter_by_glob(self, paths: Collection[str], glob: str) -> list[str]:
        """Return the ``paths`` that match. Globs are matched on disk, so create empty files."""
        with TemporaryDirectory(prefix="shortlist-") as directory:
            for path in paths:
                Path(directory, path).parent.mkdir(parents=True, exist_ok=True)
                Path(directory, path).touch()
            return WorkingTree(replace(self.project, root=Path(directory))).list_files(glob)

    def _resolve_links(self, path: str, depth: int = 0) -> str:
        """Return ``path`` after following symbolic links, as they are in the overlay."""
        if os.path.isabs(path) or depth > MAX_LINK_DEPTH:
            return path.removeprefix(self.root + "/")
        if path not in self._resolved_paths:
            directory, name = posixpath.split(path)
            directory = self._resolve_links(directory, depth)
            resolved = posixpath.normpath(posixpath.join(directory, name))
            if target := self._read_link(resolved):
                target = posixpath.normpath(posixpath.join(directory, target))
                resolved = self._resolve_links(target, depth + 1)
            self._resolved_paths[path] = resolved
        return self._resolved_paths[path]

    def _resolve_parent(self, path: str) -> str:
        """Return ``path`` after following the symbolic links in its directory."""
        directory, name = posixpath.split(path)
        return posixpath.join(self._resolve_links(directory), name)

    def _read_link(self, path: str) -> str:
        """Return the target of the symbolic link at ``path``, or "" if it is not one."""
        if path in self._files:
            return os.fsdecode(self._files[path] or b"") if path in self._links else ""
        return read_link(os.path.join(self.root, path))

    def _is_file(self, path: str) -> bool:
        path = self._resolve_links(path)
        if path in self._files:
            return self._files[path] is not None
        return os.path.isfile(os.path.join(self.root, path))
