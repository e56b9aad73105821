"""Convert the dotted names in reports to pytest's node ids."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from shortlist.languages.python.runners.file_patterns import TEST_FILE_PATTERN
from shortlist.workspace.tree import WorkingTree


class NodeIdResolver:
    def __init__(self, tree: WorkingTree) -> None:
        self._tree = tree

    def convert_context(self, context: str) -> str:
        """Return the node id for the coverage.py ``context``, or ``context`` if it has none."""
        return context if "::" in context else self.find_test_id(context.split(".")) or context

    def find_test_id(self, name_parts: Sequence[str]) -> str | None:
        """Return the node id for ``name_parts``, if they start with exactly one test module."""
        for length in range(len(name_parts), 0, -1):
            module_name = ".".join(name_parts[:length])
            paths = self._paths_by_module.get(module_name, [])
            exact_path = module_name.replace(".", "/") + ".py"
            if exact_path in paths:
                paths = [exact_path]
            # A last part that equals a module's name is a test, unless the full path matches.
            is_module_only = length == len(name_parts)
            if len(paths) == 1 and (not is_module_only or paths == [exact_path]):
                return "::".join([paths[0], *name_parts[length:]])
        return None

    @cached_property
    def _paths_by_module(self) -> dict[str, list[str]]:
        """Each test file under every name that it could have, since ``sys.path`` is unknown."""
        paths = defaultdict(list)
        for path in filter(TEST_FILE_PATTERN.search, self._tree.list_files()):
            components = posixpath.splitext(path)[0].split("/")
            for start in range(len(components)):
                paths[".".join(components[start:])].append(path)
        return paths


def get_test_file(node_id: str) -> str:
    """Return the path in ``node_id``."""
    return node_id.partition("::")[0]


def get_test_names(node_id: str) -> list[str]:
    """Return the names of the classes and the function in ``node_id``, without parameters."""
    return node_id.partition("::")[2].partition("[")[0].split("::")
