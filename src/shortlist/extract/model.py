"""The data that passes between the pipeline and a language backend.

A set of steps is an integer bitmap, in which bit ``n`` stands for the step with index ``n``.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from shortlist.extract.patterns import TextPattern
from shortlist.extract.transcript import OriginTest, Transcript, TranscriptEntry

# The values of --allow, each with its description for diagnostics.
SIDE_EFFECTS = {
    "files": "change files outside the temporary directory",
    "processes": "start or signal a process",
    "network": "use the network",
}


@dataclass(frozen=True)
class ExtractionOptions:
    project_root: Path  # Where the REPL ran: the code under test is resolved from here.
    output_path: Path | None = None
    framework: str | None = None
    gap_seconds: float = 90.0
    timeout: float = 10.0
    allowed_effects: frozenset[str] = frozenset()  # Keys of SIDE_EFFECTS.
    search_paths: tuple[str, ...] = ()  # The class path, the load path or additions to sys.path.


class StepKind(Enum):
    IMPORT = auto()
    DEFINITION = auto()
    STATEMENT = auto()
    EXPRESSION = auto()


@dataclass
class Step:
    """One statement. A name in angle brackets, such as ``<files>``, stands for implicit state."""

    entry: TranscriptEntry
    code: str
    kind: StepKind = StepKind.STATEMENT
    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    # Names that are read when what it binds is called, such as a function's globals.
    deferred_reads: set[str] = field(default_factory=set)
    # Names that count as mutated if the statement has no value.
    receivers: set[str] = field(default_factory=set)
    # The variable for its value: an assignment's target, or a generated name that replaces `_`.
    result_name: str | None = None
    is_literal: bool = False
    has_assert: bool = False  # It contains an assertion that the user typed.
    is_volatile: bool = False  # It reads a clock or a random source that replay cannot vary.
    class_names: list[str] = field(default_factory=list)
    method_names: list[str] = field(default_factory=list)
    declared_types: dict[str, str] = field(default_factory=dict)  # Static types, by variable.
    skip_reason: str | None = None

    def ensure_result_name(self, allocate_name: Callable[[str], str]) -> str:
        """Return the variable for the step's value, binding one from ``allocate_name`` if none."""
        if self.result_name is None:
            self.result_name = allocate_name("result")
            self.binds.add(self.result_name)
        return self.result_name


@dataclass
class Observation:
    """The behaviour of one step in one replay. Each language's runner writes these as JSON."""

    stdout: str = ""
    stderr: str = ""
    value: str | None = None  # As the REPL displays it.
    alternate_values: list[str] = field(default_factory=list)  # As other REPLs or versions do.
    string_value: str | None = None  # The value itself, if it is a string.
    value_code: str | None = None  # An expression that equals the value.
    sorted_code: str | None = None  # The same, with the elements in sorted order.
    is_unordered: bool = False  # The value contains a set or a map.
    type_code: str | None = None  # An expression for the class of the value or the error.
    imports: list[str] = field(default_factory=list)  # Needed by value_code and type_code.
    required_names: list[str] = field(default_factory=list)  # Other names that its test needs.
    error: str | None = None
    message: str = ""
    is_user_message: bool = False  # A raise statement outside the standard library supplied it.
    is_typo: bool = False  # The error comes from a misspelt name or a wrong call.
    is_inspection: bool = False  # The value is a function, a module or the like.
    returns_none: bool = False  # It displayed no value, and that is its result: see value_code.
    warning_type: str | None = None  # An expression for the class of a warning from the project.
    blocked_effect: str | None = None  # A key of SIDE_EFFECTS.
    stop_reason: str | None = None  # Why it did not run to completion.
    changed_names: list[str] = field(default_factory=list)  # Mutated variables and their aliases.
    bound_names: list[str] = field(default_factory=list)  # Bound without appearing in the source.
    restore_keys: list[str] = field(default_factory=list)  # Implicit state that a test restores.
    input_paths: list[str] = field(default_factory=list)  # Project files read by relative path.
    environment_reads: list[str] = field(default_factory=list)  # Read by the project's code.
    direct_environment_read: str | None = None  # A variable that the step itself read.
    is_nondeterministic: bool = False  # It used random numbers or a set: more replays are needed.
    rewritten_code: str | None = None  # Code that prints in a test what the REPL echoed.


class AssertionKind(Enum):
    EQUAL = auto()
    SAME_ELEMENTS = auto()
    STRING = auto()  # The value is a string that matches the pattern.
    REPRESENTATION = auto()  # The displayed form of the value matches the pattern.
    TYPE = auto()
    RAISES = auto()


@dataclass
class Assertion:
    """What a test asserts about one step."""

    kind: AssertionKind | None = None
    pattern: TextPattern = ()  # For STRING and REPRESENTATION, and the message for RAISES.
    stdout: TextPattern = ()
    is_incidental: bool = False  # It gets its own test only if no other test depends on the step.

    @property
    def expects_error(self) -> bool:
        return self.kind is AssertionKind.RAISES


@dataclass
class AnalyzedStep:
    """A step, with the results of replay and dependency analysis."""

    index: int
    step: Step
    observation: Observation  # From the first replay.
    assertion: Assertion | None = None
    drop_reason: str | None = None
    is_broken: bool = False  # Replay did not reproduce it, so its dependents are dropped too.
    diagnostic: str | None = None  # Why less is asserted than the transcript shows.
    used_names: set[str] = field(default_factory=set)
    mutated_names: set[str] = field(default_factory=set)
    dependencies: int = 0  # Itself and every step that it depends on.
    predecessors: int = 0  # The steps that it cannot be moved ahead of.
    is_top_level: bool = False  # It is emitted once, at the top of the file.
    # It cannot move into shared set-up, as when it closes over a variable that changes later.
    is_pinned: bool = False

    @property
    def bit(self) -> int:
        return 1 << self.index

    @property
    def written_names(self) -> set[str]:
        return self.step.binds | self.mutated_names

    @property
    def setup_assertion(self) -> Assertion | None:
        """The assertion to emit in set-up code, which must expect an error and nothing else."""
        return self.assertion if self.observation.error else None


@dataclass
class GeneratedTest:
    asserted_steps: int
    dependencies: int
    burst: int
    is_standalone: bool = False  # It shares no set-up.
    body: list[AnalyzedStep] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    method_names: list[str] = field(default_factory=list)
    name: str = ""  # Set by the emitter to the name that the test framework reports.

    def get_assertion(self, analyzed: AnalyzedStep) -> Assertion | None:
        """Return what this test asserts about ``analyzed``.

        An error is always expected, because the test would otherwise stop at that step.
        """
        assertion = analyzed.assertion
        if assertion is None or self.asserted_steps & analyzed.bit or assertion.expects_error:
            return assertion
        is_inline = assertion.is_incidental and assertion.kind is AssertionKind.EQUAL
        return assertion if is_inline else None


@dataclass
class TestGroup:
    """Tests that share set-up, or that belong to one burst."""

    setup: list[AnalyzedStep] = field(default_factory=list)
    tests: list[GeneratedTest] = field(default_factory=list)
    children: list[TestGroup] = field(default_factory=list)
    title_parts: list[str] = field(default_factory=list)

    def iter_tests(self) -> Iterator[GeneratedTest]:
        """Yield the tests of this group and of its descendants."""
        yield from self.tests
        for child in self.children:
            yield from child.iter_tests()

    def iter_steps(self) -> Iterator[AnalyzedStep]:
        """Yield the set-up steps, and then the nested steps."""
        yield from self.setup
        yield from self.iter_nested_steps()

    def iter_nested_steps(self) -> Iterator[AnalyzedStep]:
        """Yield the steps of this group's tests and of its descendants."""
        for test in self.tests:
            yield from test.body
        for child in self.children:
            yield from child.iter_steps()

    def find_nested_uses(self) -> set[str]:
        """Return the names that the nested steps use."""
        return {name for analyzed in self.iter_nested_steps() for name in analyzed.used_names}


@dataclass
class GeneratedSuite:
    top_level: list[AnalyzedStep]
    root: TestGroup
    origin: OriginTest | None

    def list_steps(self) -> list[AnalyzedStep]:
        """Return the top-level steps, and then those of every group."""
        return [*self.top_level, *self.root.iter_steps()]


@dataclass(frozen=True)
class ExtractionJob:
    """The inputs of one extraction, and its temporary directory."""

    transcript: Transcript
    options: ExtractionOptions
    temporary_directory: Path


@dataclass(frozen=True)
class LanguageBackend:
    """The language-specific stages of the pipeline."""

    frameworks: tuple[str, ...]  # The first is the default.
    comment_prefix: str
    parse_steps: Callable[[ExtractionJob], list[Step]]
    build_replay_command: Callable[[ExtractionJob], list[str]]  # See replay.py.
    emit_suite: Callable[[GeneratedSuite, ExtractionJob], str]
    # Runs the emitted text, and returns a failure message for each failing test's name.
    verify_suite: Callable[[str, GeneratedSuite, ExtractionJob], dict[str, str]]
    # Removes from displayed text what differs between versions of the language.
    normalize_output: Callable[[str], str]
    replay_count: int = 6
    extra_replay_count: int = 10  # Added if any step is nondeterministic.


def iter_indexes(bitmap: int) -> Iterator[int]:
    """Yield the indexes of the set bits of ``bitmap``, in ascending order."""
    while bitmap:
        lowest_bit = bitmap & -bitmap
        yield lowest_bit.bit_length() - 1
        bitmap ^= lowest_bit


def select_steps(analyzed_steps: list[AnalyzedStep], bitmap: int) -> list[AnalyzedStep]:
    """Return the members of ``analyzed_steps`` whose indexes are in ``bitmap``."""
    return [analyzed_steps[index] for index in iter_indexes(bitmap)]


def build_bitmap(analyzed_steps: Iterable[AnalyzedStep]) -> int:
    """Return the bitmap of ``analyzed_steps``."""
    return merge_bitmaps(analyzed.bit for analyzed in analyzed_steps)


def merge_bitmaps(bitmaps: Iterable[int]) -> int:
    """Return the union of ``bitmaps``."""
    union = 0
    for bitmap in bitmaps:
        union |= bitmap
    return union


def collect_bindings(analyzed_steps: Iterable[AnalyzedStep]) -> set[str]:
    """Return the names that ``analyzed_steps`` bind."""
    return {name for analyzed in analyzed_steps for name in analyzed.step.binds}
