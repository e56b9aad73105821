"""The digests of how programs are built, and of the list of files that a build may use."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

from shortlist.languages.c import naming
from shortlist.languages.c.recording.build import Build
from shortlist.languages.c.recording.build_files import filter_native_files
from shortlist.model import keys
from shortlist.workspace.tree import WorkingTree, hash_strings, join_path_list


class BuildDigests:
    """The ``DigestProvider`` for C and C++."""

    def __init__(self, tree: WorkingTree) -> None:
        self._tree = tree

    @cached_property
    def build(self) -> Build:
        return Build(self._tree)

    def compute_digest(self, key: str) -> str:
        if key == naming.FILE_LIST_KEY:
            return join_path_list(filter_native_files(self._tree.list_files()))
        return hash_strings([self.build.compute_value(key.removeprefix(keys.VALUE))])

    def is_project_key(self, key: str) -> bool:
        return key == naming.FILE_LIST_KEY

    def list_input_paths(self, key: str) -> Sequence[str]:
        return ()


def get_build(tree: WorkingTree) -> Build:
    """Return the object that inspects the programs built from ``tree``."""
    return cast(BuildDigests, tree.find_digest_provider(naming.FILE_LIST_KEY)).build
