"""The files of one installed distribution."""

import os
import re
from binascii import a2b_base64
from collections.abc import Callable, Iterator
from functools import cached_property

from shortlist.model import keys
from shortlist.workspace.exclusions import is_excluded_path
from shortlist.workspace.snapshot import list_names

# Lines of a RECORD that differ between two installs of one wheel.
_INSTALL_DETAIL = re.compile(r"^(\.\./|bin/)|\.pyc,|\.dist-info/|__editable__|\.pth,")
_METADATA_LINE = re.compile(r"[^/]*\.dist-info/(METADATA|entry_points\.txt),")
# An installer that links files from its cache sets their ctimes in any order.
INSTALL_MARGIN_NANOSECONDS = 100_000_000


class Distribution:
    def __init__(self, metadata_directory: str) -> None:
        self.metadata_directory = metadata_directory
        self.site_directory = os.path.dirname(metadata_directory)
        self.record_path = os.path.join(metadata_directory, "RECORD")

    @cached_property
    def record_text(self) -> str:
        return read_text(self.record_path)

    @cached_property
    def recorded_paths(self) -> set[str]:
        """Every path in the RECORD, from the site directory."""
        return {_split_line(line)[0] for line in self.record_text.splitlines() if line}

    def list_files(self) -> list[str]:
        """Return the paths that every install of the wheel has, from the site directory."""
        return [_split_line(line)[0] for line in self._content_lines]

    def list_input_paths(self, is_recorded_elsewhere: Callable[[str], bool]) -> list[str]:
        """Return the absolute paths of the files that ``compute_digest`` covers."""
        paths = [_split_line(line)[0] for line in self._verified_lines]
        paths += self._iter_added_files(is_recorded_elsewhere)
        return [self.record_path, *(f"{self.site_directory}/{path}" for path in paths)]

    def compute_digest(
        self, hash_file: Callable[[str], str], is_recorded_elsewhere: Callable[[str], bool]
    ) -> str:
        """Return the digest of the RECORD, and of the files that differ from it.

        ``is_recorded_elsewhere`` returns True for a path that another distribution installed.
        """
        lines = sorted(self._content_lines)
        unhashed = [
            hash_file(f"{self.site_directory}/{line[:-2]}") for line in lines if line.endswith(",,")
        ]
        differences = [*self._iter_modified_files(hash_file)]
        for path in self._iter_added_files(is_recorded_elsewhere):
            differences.append(f"{path} {hash_file(f'{self.site_directory}/{path}')}")
        name = os.path.basename(self.metadata_directory).lower()
        text = "\n".join([name, *lines, *unhashed, *sorted(differences)])
        return keys.hash_bytes(text.encode(errors="surrogateescape"))

    @cached_property
    def _content_lines(self) -> list[str]:
        lines = self.record_text.splitlines()
        return [line for line in lines if line and not _INSTALL_DETAIL.search(line)]

    @property
    def _verified_lines(self) -> list[str]:
        return [*self._content_lines, *filter(_METADATA_LINE.match, self.record_text.splitlines())]

    @cached_property
    def _install_times_ns(self) -> tuple[int, int]:
        """The latest mtime and ctime that a file can have from its installation."""
        try:
            status = os.stat(self.record_path)
        except OSError:
            return 0, 0
        return status.st_mtime_ns, status.st_ctime_ns + INSTALL_MARGIN_NANOSECONDS

    def _iter_modified_files(self, hash_file: Callable[[str], str]) -> Iterator[str]:
        """Yield the path and digest of each file that does not have its hash in the RECORD."""
        max_mtime_ns, max_ctime_ns = self._install_times_ns
        for line in self._verified_lines:
            path, recorded_hash, size = _split_line(line)
            if not recorded_hash:
                continue
            absolute_path = f"{self.site_directory}/{path}"
            try:
                status = os.stat(absolute_path)
            except OSError, ValueError:
                yield f"{path} {keys.ABSENT}"
                continue
            is_newer = status.st_mtime_ns > max_mtime_ns or status.st_ctime_ns > max_ctime_ns
            if is_newer or str(status.st_size) != size:
                digest = hash_file(absolute_path)
                if digest != _convert_to_digest(recorded_hash):
                    yield f"{path} {digest}"

    def _iter_added_files(self, is_recorded_elsewhere: Callable[[str], bool]) -> Iterator[str]:
        """Yield the files in the distribution's packages that no RECORD lists."""
        directories: set[str] = set()
        for path in self.list_files():
            while (path := path.rpartition("/")[0]) and path not in directories:
                directories.add(path)
        for directory in directories:
            for name in list_names(f"{self.site_directory}/{directory}"):
                path = f"{directory}/{name}"
                if path in self.recorded_paths or path in directories or is_excluded_path(name):
                    continue
                for file in list_files_under(f"{self.site_directory}/{path}"):
                    added = file.removeprefix(self.site_directory + "/")
                    if added not in self.recorded_paths and not is_recorded_elsewhere(added):
                        yield added


def list_files_under(path: str) -> list[str]:
    """Return the files under the directory ``path``, or ``path`` itself. Bytecode is omitted."""
    if not os.path.isdir(path):
        return [path]
    return sorted(
        os.path.join(directory, name)
        for directory, _, names in os.walk(path)
        for name in names
        if not name.endswith(".pyc")
    )


def read_text(path: str) -> str:
    """Return the text of the file at ``path``, or "" if it cannot be read."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _split_line(line: str) -> tuple[str, str, str]:
    """Return the path, hash and size in a ``line`` of a RECORD."""
    path, recorded_hash, size, *_ = *line.rsplit(",", 2), "", ""
    return path.strip('"'), recorded_hash, size


def _convert_to_digest(recorded_hash: str) -> str:
    """Return the digest that equals a RECORD's ``recorded_hash``, or "" if there is none."""
    encoded = recorded_hash.removeprefix("sha256=").replace("-", "+").replace("_", "/")
    try:
        return a2b_base64(encoded + "=").hex()[: keys.DIGEST_LENGTH]
    except ValueError:
        return ""
