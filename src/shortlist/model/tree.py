"""The state of the project that records are compared with."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from shortlist.model.lines import Lines, make_line_range


class Tree(Protocol):
    """The checkout as it is, or as it would be at a revision or with a patch."""

    @property
    def root(self) -> str:
        """The absolute path of the project."""

    def get_digest(self, key: str) -> str | None:
        """Return the digest of ``key``, or None if it is ignored or the suite has not set it."""

    def read_file(self, path: str) -> bytes | None:
        """Return the content of the file at ``path``, or None if it is missing."""

    def memoize[T](self, name: str, compute: Callable[[], T]) -> T:
        """Return ``compute()``, cached between runs. ``name`` must contain its inputs' digests."""


class DigestProvider(Protocol):
    """Computes, for one tree, the digests of the keys that belong to one language."""

    def compute_digest(self, key: str) -> str:
        """Return the digest of ``key``."""

    def is_project_key(self, key: str) -> bool:
        """Return True if a revision or a patch of the project can change the digest of ``key``."""

    def list_input_paths(self, key: str) -> Sequence[str]:
        """Return the files whose change during a run means that ``key`` was not tested."""


class Edit(NamedTuple):
    """A source file whose content differs from what ran."""

    path: str
    old: bytes | None  # None if the file was missing, or its text was not stored.
    new: bytes | None  # None if the file is missing.


class FunctionSpan(NamedTuple):
    name: str
    first_line: int
    last_line: int

    @property
    def lines(self) -> Lines:
        return make_line_range(self.first_line, self.last_line)
