"""Partition a group's set-up into pytest fixtures, and build those that restore implicit state."""

import posixpath
from dataclasses import dataclass, field

from shortlist.extract.model import AnalyzedStep, AssertionKind, build_bitmap, collect_bindings


@dataclass
class Fixture:
    steps: list[AnalyzedStep]
    variables: list[str]  # What it returns.
    name: str = ""
    requests: list[Fixture] = field(default_factory=list)

    def find_closure(self) -> set[str]:
        """Return the names of this fixture and of those that it requests, transitively."""
        names, pending = set(), [self]
        while pending:
            fixture = pending.pop()
            if fixture.name not in names:
                names.add(fixture.name)
                pending += fixture.requests
        return names


@dataclass(frozen=True)
class CleanupFixture:
    """An autouse fixture that isolates one kind of implicit state."""

    name: str
    body: str
    parameters: tuple[str, ...] = ()
    module: str | None = None  # A module of the user's that ``body`` refers to.


# By the entries of Observation.restore_keys.
_CLEANUP_FIXTURES = {
    "decimal": CleanupFixture("decimal_context", "with decimal.localcontext():\n    yield"),
    "environment": CleanupFixture("environment", "with mock.patch.dict(os.environ):\n    yield"),
    "random": CleanupFixture(
        "random_state", "state = random.getstate()\nyield\nrandom.setstate(state)"
    ),
    "random_seed": CleanupFixture(
        "fixed_seed", "state = random.getstate()\nrandom.seed(0)\nyield\nrandom.setstate(state)"
    ),
    "sys": CleanupFixture(
        "recursion_limit", "limit = sys.getrecursionlimit()\nyield\nsys.setrecursionlimit(limit)"
    ),
}
_COLLECTION_TEMPLATE = (
    "saved = copy.deepcopy({owner}.{name})\nyield\n"
    "{owner}.{name}.clear()\n{owner}.{name}.update(saved)"
)
# By the way in which the attribute changed.
_ATTRIBUTE_TEMPLATES = {
    "rebound": (
        "monkeypatch.setattr({owner}, {name!r}, getattr({owner}, {name!r}, None), raising=False)"
    ),
    "object": "saved = copy.deepcopy(vars({owner}.{name}))\nyield\n{owner}.{name}.__dict__ = saved",
    "list": "saved = copy.deepcopy({owner}.{name})\nyield\n{owner}.{name}[:] = saved",
    "dict": _COLLECTION_TEMPLATE,
    "set": _COLLECTION_TEMPLATE,
}


def partition_setup(setup: list[AnalyzedStep], used_names: set[str]) -> list[Fixture]:
    """Return one fixture per variable if ``setup`` is separable, and otherwise one for all.

    ``used_names`` are the variables that the tests and nested groups read.
    """
    steps_by_variable: dict[str, list[AnalyzedStep]] = {}
    frozen_names: set[str] = set()  # Another variable's steps have read them.
    for analyzed in setup:
        variable = min(analyzed.written_names, default="")
        is_defined = variable in steps_by_variable or analyzed.step.binds
        if len(analyzed.written_names) != 1 or variable in frozen_names or not is_defined:
            return [Fixture(setup, sorted(collect_bindings(setup) & used_names))]
        steps_by_variable.setdefault(variable, []).append(analyzed)
        frozen_names |= analyzed.used_names - {variable}
    fixtures: list[Fixture] = []
    for variable, steps in sorted(steps_by_variable.items(), key=lambda item: -item[1][-1].index):
        readers = [
            fixture
            for fixture in fixtures
            if any(variable in analyzed.used_names for analyzed in fixture.steps)
        ]
        if variable not in used_names and len(readers) == 1:
            readers[0].steps = sorted(readers[0].steps + steps, key=lambda each: each.index)
        else:
            fixtures.append(Fixture(steps, [variable]))
    return fixtures[::-1]


def build_cleanup_fixtures(analyzed_steps: list[AnalyzedStep]) -> list[CleanupFixture]:
    """Return the autouse fixtures that isolate the implicit state of ``analyzed_steps``."""
    observations = [analyzed.observation for analyzed in analyzed_steps]
    keys = {key for observation in observations for key in observation.restore_keys}
    if "random_seed" in keys:
        keys.discard("random" if _needs_fixed_seed(analyzed_steps) else "random_seed")
    input_paths = sorted({path for observation in observations for path in observation.input_paths})
    cleanups = [_CLEANUP_FIXTURES[key] for key in sorted(keys & _CLEANUP_FIXTURES.keys())]
    if input_paths or "files" in keys:
        cleanups.append(_build_directory_fixture(input_paths))
    return cleanups + [_build_attribute_fixture(key) for key in sorted(keys) if " " in key]


def _needs_fixed_seed(analyzed_steps: list[AnalyzedStep]) -> bool:
    """Return True if a random value is asserted: it may vary rarely, though all replays agree."""
    unseeded = build_bitmap(
        analyzed
        for analyzed in analyzed_steps
        if "random_seed" in analyzed.observation.restore_keys
    )
    return any(
        analyzed.assertion and analyzed.assertion.kind is not AssertionKind.TYPE
        for analyzed in analyzed_steps
        if analyzed.dependencies & unseeded
    )


def _build_directory_fixture(input_paths: list[str]) -> CleanupFixture:
    directories = sorted(set(map(posixpath.dirname, input_paths)) - {""})
    files = [path for path in input_paths if not path.endswith("/")]
    lines = [
        *(f"(tmp_path / {path!r}).mkdir(parents=True, exist_ok=True)" for path in directories),
        *(f"shutil.copy(pytestconfig.rootpath / {path!r}, tmp_path / {path!r})" for path in files),
        "monkeypatch.chdir(tmp_path)",
    ]
    parameters = ("tmp_path", "monkeypatch", *(["pytestconfig"] if files else []))
    return CleanupFixture("working_directory", "\n".join(lines), parameters)


def _build_attribute_fixture(restore_key: str) -> CleanupFixture:
    change_kind, module, owner, name = restore_key.split()
    body = _ATTRIBUTE_TEMPLATES[change_kind].format(owner=owner, name=name)
    parameters = ("monkeypatch",) if change_kind == "rebound" else ()
    return CleanupFixture(f"restore_{name.strip('_').lower()}", body, parameters, module)
