"""Sample mutants: as many outside functions as inside, and rare kinds as often as common ones."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from random import Random
from typing import Protocol, cast

from shortlist.impact.language import get_language, get_languages, is_source_code
from shortlist.model.lines import merge_lines
from shortlist.model.mutant import FUNCTION_BODY_KINDS, Mutant, Mutation
from shortlist.replay.project_copy import ReplayCopy
from shortlist.replay.suite_driver import RecordedCoverage

MAX_COVERED_FILES = 500
MAX_UNCOVERED_FILES = 100
MAX_FILE_BYTES = 1 << 20
# Mutants outside the recorded coverage seldom break a test, and each costs a full run. Some are
# needed all the same, because the recording may be incomplete.
UNCOVERED_SHARE = 0.1
_TEST_SOURCE = re.compile(r"(^|/)(test_[^/]*|[^/]*_(unit)?test\.\w+)$")
_HIDDEN_OR_SETTINGS_FILE = re.compile(r"(^|/)(\.[^/]*(/|$)|shortlist\.toml$)")
_BUILD_FILE = re.compile(
    r"(^|/)(CMakeLists\.txt|(GNU)?[Mm]akefile[^/]*|configure[^/]*|[^/]*\.(cmake|mk|ninja|d))$"
)

type MutantPool = dict[str, list[Mutant]]  # By kind.


class MutationSupport(Protocol):
    """A language's optional ``mutation`` module."""

    def generate_mutations(self, path: str, content: bytes) -> Iterable[Mutation]:
        """Return the mutations of the file at ``path``, which has ``content``."""

    def is_valid_mutant(self, content: bytes) -> bool:
        """Return False if the mutated ``content`` is known not to compile."""

    def is_test_support_file(self, path: str) -> bool:
        """Return True if ``path`` is test code, although it is not named like a test."""


def sample_mutants(
    copy: ReplayCopy,
    coverages: Sequence[RecordedCoverage],
    seed: int,
    globs: Sequence[str],
    kinds: Sequence[str],
) -> Iterator[Mutant]:
    """Yield each mutant of ``copy`` once, in an order that ``seed`` determines.

    ``globs`` and ``kinds``, if not empty, restrict the paths and the kinds of mutation.
    """
    rng = Random(seed)
    covered_paths = {
        path for coverage in coverages for path in (*coverage.executed_lines, *coverage.read_files)
    }
    test_files = {path for coverage in coverages for path in coverage.test_files}
    paths = [path for path in copy.list_project_files() if _is_target(path, globs, test_files)]
    rng.shuffle(paths)
    paths = [
        *[path for path in paths if path in covered_paths][:MAX_COVERED_FILES],
        *[path for path in paths if path not in covered_paths][:MAX_UNCOVERED_FILES],
    ]
    covered_pool: MutantPool = defaultdict(list)
    uncovered_pool: MutantPool = defaultdict(list)
    for path in paths:
        if (copy.root / path).stat().st_size > MAX_FILE_BYTES:
            continue
        content = (copy.root / path).read_bytes()
        executed_lines = merge_lines(coverage.executed_lines.get(path, 0) for coverage in coverages)
        line_ends = [newline.end() for newline in re.finditer(b"\n", content)]
        for mutation in _load_mutation_support(path).generate_mutations(path, content):
            if kinds and mutation.kind not in kinds:
                continue
            if mutation.kind in (*FUNCTION_BODY_KINDS, "header"):
                line_number = bisect_right(line_ends, mutation.start) + 1
                is_covered = bool(executed_lines & (1 << line_number))
            else:
                is_covered = path in covered_paths
            pool = covered_pool if is_covered else uncovered_pool
            pool[mutation.kind].append(Mutant(path, content, mutation))
    while covered_pool or uncovered_pool:
        use_uncovered = not covered_pool or (uncovered_pool and rng.random() < UNCOVERED_SHARE)
        mutant = _pop_random_mutant(uncovered_pool if use_uncovered else covered_pool, rng)
        support, new_content = _load_mutation_support(mutant.path), mutant.new_content
        if new_content != mutant.old_content and support.is_valid_mutant(new_content or b""):
            yield mutant


def _pop_random_mutant(pool: MutantPool, rng: Random) -> Mutant:
    function_kinds = [kind for kind in sorted(pool) if kind in FUNCTION_BODY_KINDS]
    other_kinds = [kind for kind in sorted(pool) if kind not in FUNCTION_BODY_KINDS]
    kind = rng.choice(rng.choice([kinds for kinds in (function_kinds, other_kinds) if kinds]))
    mutant = pool[kind].pop(rng.randrange(len(pool[kind])))
    if not pool[kind]:
        del pool[kind]
    return mutant


def _is_target(path: str, globs: Sequence[str], test_files: Collection[str]) -> bool:
    """Return True if ``path`` matches ``globs``; without any, if it is no test or build script.

    A mutated build script can break the build even after it is restored.
    """
    if globs:
        return any(
            fnmatchcase(path, glob) or fnmatchcase(path, f"{glob.rstrip('/')}/*") for glob in globs
        )
    if path in test_files or _BUILD_FILE.search(path):
        return False
    if not is_source_code(path):
        return not _HIDDEN_OR_SETTINGS_FILE.search(path)
    return not (
        _TEST_SOURCE.search(path) or _load_mutation_support(path).is_test_support_file(path)
    )


def _load_mutation_support(path: str) -> MutationSupport:
    """Return the module of the language of ``path``, or else that of the fallback language."""
    module = get_language(path).import_component("mutation")
    return cast(MutationSupport, module or get_languages()[-1].import_component("mutation"))
