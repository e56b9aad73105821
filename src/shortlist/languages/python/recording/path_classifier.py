"""Classify paths by their owner. Child processes load this module, so it imports very little."""

import os
import sys
from types import FrameType

from shortlist.system.unpatched_os import UnpatchedOS, read_link

SOURCE = "source"  # The project's, or any other that no installer wrote. Its lines are recorded.
LIBRARY = "library"
RUNNER = "runner"  # pytest and shortlist. What they read is no test's input.
STANDARD = "standard"
GENERATED = "generated"  # Compiled from a string.

RUNNER_PACKAGES = {
    "_pytest",
    "pytest",
    "pluggy",
    "xdist",
    "execnet",
    "coverage",
    "pytest_cov",
    "iniconfig",
    "shortlist",
}
# These modules of the runner act for the test that calls them.
TEST_HELPER_MODULES = ("_pytest.outcomes", "_pytest._py.path", "_pytest.pytester")
# What these read only locates this machine's directories.
MACHINE_CONFIGURATION_MODULES = ("tempfile", "site", "sysconfig")
SITE_DIRECTORY_MARKERS = ("/site-packages/", "/dist-packages/")
OWN_PACKAGE_DIRECTORY = os.path.realpath(__file__).replace(os.sep, "/").rsplit("/", 4)[0] + "/"
MAX_LINK_DEPTH = 40


class PathClassifier:
    """Classifies paths, and spells them as keys do, for the project at ``root``."""

    def __init__(self, root: str) -> None:
        self.root = root.replace(UnpatchedOS.sep, "/")
        # The first observed ctime of each path that tests used and did not change, once they end.
        self.input_change_times: dict[str, int] = {}
        self._root_prefix = self.root.rstrip("/") + "/"
        self._categories: dict[str, str] = {}
        self._resolved_directories: dict[str, tuple[str, list[str]]] = {}
        standard_directories = (
            os.path.dirname(os.__file__),
            os.path.join(sys.base_prefix, "DLLs"),
            os.path.join(sys.prefix, "bin"),
            os.path.join(sys.prefix, "Scripts"),
        )
        self._standard_prefixes = tuple(
            self.make_absolute(each) + "/" for each in standard_directories
        )

    def classify_filename(self, filename: str) -> str:
        """Return the category of ``filename``, which is a code object's or any other path."""
        category = self._categories.get(filename)
        if category is None:
            if filename.startswith("<") or not filename:
                category = STANDARD if filename.startswith("<frozen ") else GENERATED
            else:
                category = self.classify_path(self.make_absolute(filename))
            self._categories[filename] = category
        return category

    def classify_path(self, path: str) -> str:
        """Return the category of the absolute ``path``."""
        if path.startswith(OWN_PACKAGE_DIRECTORY):
            return RUNNER
        if entry := find_site_entry(path):
            return RUNNER if entry.rpartition("/")[2] in RUNNER_PACKAGES else LIBRARY
        return STANDARD if path.startswith(self._standard_prefixes) else SOURCE

    def make_absolute(self, path: str) -> str:
        """Return ``path`` as an absolute, normalized path."""
        return self.resolve_path(path)[0]

    def resolve_path(self, path: str) -> tuple[str, list[str]]:
        """Return ``path`` as an absolute, normalized path, and the links that it no longer names.

        Links are followed before "..", and outside the project, since they may lead into it.
        """
        if not UnpatchedOS.isabs(path):
            path = UnpatchedOS.getcwd() + UnpatchedOS.sep + path
        links: list[str] = []
        if "/.." in path and not UnpatchedOS.windows:
            directory, separator, remainder = (path + "/").rpartition("/../")
            if separator:
                directory, links = self.follow_links(directory + "/..")
                path = f"{directory}/{remainder}"
        path = UnpatchedOS.normpath(path).replace(UnpatchedOS.sep, "/")
        if path.startswith(self._root_prefix):
            return path, links
        directory, _, name = path.rpartition("/")
        if directory not in self._resolved_directories:
            self._resolved_directories[directory] = self.follow_links(directory)
        directory, outside_links = self._resolved_directories[directory]
        return f"{directory}/{name}", links + outside_links

    def follow_links(self, path: str) -> tuple[str, list[str]]:
        """Return the real path of the absolute ``path`` ("" for "/"), and the links on the way.

        A link outside the project that leads to it only says where the checkout is, and is omitted.
        """
        resolved, *names = path.split("/")
        names.reverse()
        links: list[str] = []
        remaining_depth = MAX_LINK_DEPTH
        while names:
            name = names.pop()
            if name == "..":
                resolved = resolved.rpartition("/")[0]
            elif name not in ("", "."):
                entry = f"{resolved}/{name}"
                target = read_link(entry).replace(UnpatchedOS.sep, "/") if remaining_depth else ""
                if not target:
                    resolved = entry
                    if resolved == self.root:
                        links = [link for link in links if link.startswith(self._root_prefix)]
                    continue
                remaining_depth -= 1
                links.append(entry)
                if UnpatchedOS.isabs(target):
                    resolved, _, target = target.partition("/")
                names += reversed(target.split("/"))
        return resolved, links

    def forget_links(self) -> None:
        """Clear the cache of links, because one is about to be created."""
        self._resolved_directories.clear()

    def get_subject(self, path: str) -> str:
        """Return the absolute ``path`` as the subject of a key."""
        return "." if path == self.root else path.removeprefix(self._root_prefix)

    def is_in_project(self, path: str) -> bool:
        """Return True if the absolute ``path`` is in the project, and not installed there."""
        path += "/"
        return path.startswith(self._root_prefix) and self.classify_path(path) == SOURCE

    def find_caller(self, frame: FrameType | None) -> FrameType | None:
        """Return the nearest frame outside the standard library, starting at ``frame``.

        Return None if the call is the runner's, or otherwise reads no input of a test.
        """
        while frame and frame.f_back:
            category = self.classify_filename(frame.f_code.co_filename)
            module_name = frame.f_globals.get("__name__")
            if module_name in MACHINE_CONFIGURATION_MODULES and not _is_adding_site(frame):
                return None
            if category == LIBRARY and str(module_name).startswith("hypothesis.internal."):
                return None  # Hypothesis reads every source file, for constants to try.
            is_test_helper = category == RUNNER and module_name in TEST_HELPER_MODULES
            if category != STANDARD and not is_test_helper:
                break
            frame = frame.f_back
        if frame and self.classify_filename(frame.f_code.co_filename) != RUNNER:
            return frame
        return None

    def find_source_path(self, frame: FrameType) -> str | None:
        """Return the subject of the source file that ``frame`` runs, if it is one."""
        filename = frame.f_code.co_filename
        module_filename = frame.f_globals.get("__file__")
        # Cached bytecode may contain the path that a checkout had before it was moved.
        if type(module_filename) is str:
            name = filename.rpartition(UnpatchedOS.sep)[2]
            if module_filename.rpartition(UnpatchedOS.sep)[2] == name:
                filename = module_filename
        if self.classify_filename(filename) != SOURCE or not filename.endswith((".py", ".pyw")):
            return None
        return self.get_subject(self.make_absolute(filename))


def _is_adding_site(frame: FrameType) -> bool:
    """Return True if ``frame`` is part of a call of ``site.addsitedir`` from another module."""
    caller = frame.f_back
    while caller and caller.f_globals is frame.f_globals:
        frame, caller = caller, caller.f_back
    return frame.f_code.co_name in ("addsitedir", "addpackage", "process") and caller is not None


def find_site_entry(path: str) -> str:
    """Return the installed package, module or metadata directory that contains ``path``, or ""."""
    for marker in SITE_DIRECTORY_MARKERS:
        prefix, found, remainder = path.rpartition(marker)
        if found:
            return prefix + marker + remainder.partition("/")[0]
    return ""
