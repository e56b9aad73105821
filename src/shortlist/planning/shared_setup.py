"""Set-up that several tests share. It costs time once per process, if any of them runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from math import fsum

from shortlist.impact.baseline_comparison import BaselineComparison
from shortlist.model import keys
from shortlist.model.baseline import Baseline, RowIndex
from shortlist.model.plan import SharedSetup
from shortlist.model.record import Row

# Shorter set-up is not worth reading its column from the store.
MIN_SETUP_SECONDS = 0.005


type SetupSet = frozenset[SharedSetup]

NO_SETUPS: SetupSet = frozenset()


def find_shared_setups(comparison: BaselineComparison) -> list[SharedSetup]:
    """Return the timed scopes in ``comparison``, each with the tests that depend on it."""
    baselines = [
        *(impact.baseline for impact, row_indexes in comparison.supplements if row_indexes),
        comparison.impact.baseline,
    ]
    setups_by_label = defaultdict(list)
    for baseline in baselines:
        for scope, test_rows in _iter_timed_scopes(baseline):
            # A test's record comes from only one of the baselines.
            tests = frozenset(r.name for r in test_rows if comparison.tests.get(r.name) is r)
            if tests:
                setups_by_label[scope.label or scope.name].append(SharedSetup(scope.seconds, tests))
    return [
        merged
        for setups in setups_by_label.values()
        for merged in _merge_recordings(setups, comparison.tests)
    ]


def map_tests_to_setups(setups: Iterable[SharedSetup]) -> dict[str, SetupSet]:
    """Return, for each test that needs any of ``setups``, those that it needs."""
    setups_by_test = defaultdict(list)
    for setup in setups:
        for test_id in setup.tests:
            setups_by_test[test_id].append(setup)
    return {test_id: frozenset(needed) for test_id, needed in setups_by_test.items()}


def filter_needed_setups(
    setups: Collection[SharedSetup], test_ids: Iterable[str]
) -> list[SharedSetup]:
    """Return those of ``setups`` that any of ``test_ids`` needs."""
    test_id_set = frozenset(test_ids) if setups else frozenset()
    return [setup for setup in setups if not setup.tests.isdisjoint(test_id_set)]


def sum_setup_seconds(setups: Iterable[SharedSetup]) -> float:
    """Return the total duration of ``setups``. It does not depend on their order."""
    return fsum(setup.seconds for setup in setups)


def _iter_timed_scopes(baseline: Baseline) -> Iterator[tuple[Row, list[Row]]]:
    """Yield each timed scope, oldest first, with the tests that depend on it transitively."""
    rows = baseline.rows
    scope_indexes = sorted(
        index
        for (kind, _), index in baseline.shared_indexes.items()
        if kind == "scope" and rows[index].seconds >= MIN_SETUP_SECONDS
    )
    baseline.prefetch_columns(keys.SCOPE + rows[index].name for index in scope_indexes)
    for scope_index in scope_indexes:
        dependents: set[RowIndex] = set()
        pending = [scope_index]
        while pending:
            column = baseline.get_column(keys.SCOPE + rows[pending.pop()].name)
            pending += (i for i in column.keys() - dependents if rows[i].kind == "scope")
            dependents.update(column)
        yield rows[scope_index], [rows[i] for i in dependents if rows[i].kind == "test"]


def _merge_recordings(setups: Iterable[SharedSetup], rows: Mapping[str, Row]) -> list[SharedSetup]:
    """Merge those of ``setups``, which have one label, that serve a common test file.

    They are one fixture recorded at different times, and the last duration counts. Without a common
    file they may be different fixtures of the same name, so each is paid for.
    """
    setups_by_files: dict[frozenset[str], SharedSetup] = {}
    for setup in setups:
        tests = setup.tests
        test_files = frozenset(rows[test_id].path for test_id in tests)
        for other_files in [f for f in setups_by_files if not f.isdisjoint(test_files)]:
            tests |= setups_by_files.pop(other_files).tests
            test_files |= other_files
        setups_by_files[test_files] = SharedSetup(setup.seconds, tests)
    return list(setups_by_files.values())
