"""The digests of the interpreter, installed distributions, modules and pytest's settings."""

import posixpath
from collections.abc import Sequence
from typing import cast

from shortlist.languages.python import pytest_settings
from shortlist.languages.python.installation import Installation, join_importable_names
from shortlist.model import keys
from shortlist.workspace.tree import WorkingTree, hash_strings


class PythonDigests:
    """The ``DigestProvider`` of Python."""

    def __init__(self, tree: WorkingTree) -> None:
        self._tree = tree
        self.installation = Installation(tree.root, tree.hash_path)

    def compute_digest(self, key: str) -> str:
        kind, subject = keys.split_key(key)
        if kind == keys.MODULES:
            return join_importable_names(self._tree.list_directory(subject) or ())
        if kind == keys.PYTEST and subject:
            return hash_strings(pytest_settings.read_sections(subject, self._tree.read_file))
        return self.installation.compute_digest(kind, subject)

    def is_project_key(self, key: str) -> bool:
        return key.startswith((keys.MODULES, keys.PYTEST)) and key != keys.PYTEST

    def list_input_paths(self, key: str) -> Sequence[str]:
        kind, subject = keys.split_key(key)
        if kind == keys.PYTEST and subject:
            return [posixpath.normpath(f"{subject}/{name}") for name in pytest_settings.FILE_NAMES]
        return self.installation.list_input_paths(kind, subject)


def get_installation(tree: WorkingTree) -> Installation:
    """Return the installed distributions, as ``tree`` has read them."""
    return cast(PythonDigests, tree.find_digest_provider(keys.PYTHON)).installation
