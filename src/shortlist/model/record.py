"""The dependencies of one run of a test, or of work that tests share."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from shortlist.model.lines import Lines

type RecordKind = Literal[
    "test",
    "scope",  # Work done once for many tests, which depend on it through a ``scope:`` key.
    "listing",  # The collection of a test file, or a search for test files.
    "module",  # The lines at the top level of a module, and of its classes.
    "import",  # What one such line called or read.
    "site",  # The lines of one file that read one input, or that one function called.
    "span",  # The lines of one function, as a report gives them.
    "executable",  # The lines of one file that a report lists as executable.
    "retired",  # Replaced or deleted. It keeps its index until the baseline is compacted.
]
type Outcome = Literal["passed", "skipped", "failed", "partial", "unrun"]

PASSING_OUTCOMES = ("passed", "skipped")
COLLECTION_LABEL_PREFIX = "collecting "  # With a path, the label of the scope that collected it.


class Row(NamedTuple):
    """A record without its dependencies. Each field after ``always_runs`` belongs to one kind."""

    name: str
    kind: RecordKind = "test"
    outcome: Outcome = "passed"
    seconds: float = 0.0
    path: str = ""  # The file that defines it.
    is_nondeterministic: bool = False  # Its lines differ between runs, so it matches by function.
    always_runs: bool = False

    incomplete_reason: str = ""  # test: why the record is partial.
    label: str = ""  # scope: its description for users.
    test_filter: str = ""  # listing: the filter that kept some tests from being recorded.
    test_files: tuple[str, ...] | None = None  # listing of a search: the files that it found.
    importer: str = ""  # module: what imported it by name, if not an import statement.
    called_paths: tuple[str, ...] = ()  # import: the files whose functions the line called.
    function_name: str = ""  # span: the function. site: the caller.
    reported_path: str = ""  # executable: the file's name in the report, if that differs.

    @property
    def has_run(self) -> bool:
        return self.outcome != "unrun"


class Record(NamedTuple):
    row: Row
    dependencies: Mapping[str, Lines]  # By key. Only ``code:`` keys have lines; others map to 0.
