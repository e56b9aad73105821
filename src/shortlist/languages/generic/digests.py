"""The digests of the inputs that only tests known from reports have."""

import json
from collections.abc import Sequence

from shortlist.model import keys
from shortlist.workspace.tree import WorkingTree, hash_strings, join_path_list
lazy from shortlist.coverage_io.inputs import list_possible_inputs


class ReportedInputDigests:
    def __init__(self, tree: WorkingTree) -> None:
        self._tree = tree

    def compute_digest(self, key: str) -> str:
        """Return the digest of the ``[depends]`` setting, or the list of possible input files."""
        if key.startswith(keys.VALUE):
            return hash_strings([json.dumps(self._tree.project.depends, sort_keys=True)])
        return join_path_list(list_possible_inputs(self._tree))

    def is_project_key(self, key: str) -> bool:
        return not key.startswith(keys.VALUE)

    def list_input_paths(self, key: str) -> Sequence[str]:
        return ()
