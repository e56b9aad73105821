"""Find and create the suites of a project."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from shortlist.config.plan_options import PlanOptions, has_test_limit
from shortlist.config.project import Project
from shortlist.config.run_options import RunOptions
from shortlist.impact.language import get_languages
from shortlist.model.errors import ShortlistError, StoreError
from shortlist.runners.suite import Suite
from shortlist.store import open_store
from shortlist.store.partition import list_labels
from shortlist.workspace.tree import WorkingTree
lazy from shortlist.runners.imported import ImportedSuite
lazy from shortlist.runners.shared_limits import divide_limits
lazy from shortlist.selection.merged_labels import read_row_names

IMPORTED = "imported"


def load_suites(
    project: Project, options: PlanOptions, run_options: RunOptions, names: Sequence[str] = ()
) -> list[Suite]:
    """Return the suites ``names``, by default all. The caller closes them."""
    tables = project.suites or _find_default_suites(project, options)
    run_options = replace(run_options, has_other_suites=len(set(names) or tables) > 1)
    for name in names:
        if name not in tables:
            raise ShortlistError(
                f"there is no suite named {name!r}; the suites are {', '.join(tables)}"
            )
    kinds, factories = list_suite_kinds(), []
    for name, table in tables.items():
        if table.get("kind") not in kinds:
            raise ShortlistError(f"suite {name!r} needs a kind, one of: {', '.join(kinds)}")
        if name in names or not names:
            suite_class = import_suite_class(table["kind"])
            factories.append(partial(suite_class, project, name, table, run_options=run_options))
    # Shards must divide the limits alike whatever each has recorded, so each suite gets them whole.
    if len(factories) > 1 and has_test_limit(options) and not options.shard:
        return divide_limits(factories, options)
    return [create_suite(options) for create_suite in factories]


@contextmanager
def open_project_suites(
    project: Project, options: PlanOptions, run_options: RunOptions, names: Sequence[str] = ()
) -> Iterator[list[Suite]]:
    """Yield the result of ``load_suites``, and close the suites afterwards."""
    with ExitStack() as stack:
        suites = load_suites(project, options, run_options, names)
        yield [stack.enter_context(closing(suite)) for suite in suites]


def list_suite_kinds() -> list[str]:
    """Return the values that a suite's ``kind`` setting may have."""
    return [*(kind for language in get_languages() for kind in language.suite_classes), IMPORTED]


def get_default_kind() -> str:
    """Return the kind of the suite of a project that configures none."""
    return list_suite_kinds()[0]


def import_suite_class(kind: str) -> type[Suite]:
    """Return the class that implements the suite kind ``kind``."""
    for language in get_languages():
        if kind in language.suite_classes:
            module_name, _, class_name = language.suite_classes[kind].partition(":")
            module = import_module(f"{language.package}.{module_name}")
            suite_class: type[Suite] = getattr(module, class_name)
            return suite_class
    return ImportedSuite


def _find_default_suites(project: Project, options: PlanOptions) -> dict[str, dict[str, Any]]:
    """Return the tables of the default suite, of the imported tests, or of both."""
    default_kind = get_default_kind()

    def find_test_files() -> set[str]:
        return import_suite_class(default_kind).find_test_files(WorkingTree(project)) or set()

    location = project.resolve_store_location(options.store)
    try:
        with closing(open_store(location, read_only=True)) as store:
            stored_kinds = {suite.partition(":")[0] for suite, _, _ in list_labels(store)}
            if IMPORTED not in stored_kinds:
                kinds = [default_kind]
            elif default_kind in stored_kinds:
                kinds = [default_kind, IMPORTED]
            else:  # Test files that imported tests are named after do not count.
                names = read_row_names(store, IMPORTED)
                imported_files = {
                    part.partition("::")[0] for name in names for part in name.split()
                }
                has_other_files = bool(find_test_files() - imported_files)
                kinds = [default_kind, IMPORTED] if has_other_files else [IMPORTED]
    except StoreError:
        # A runner can list its tests without the store. With no such tests, report the error.
        kinds = [default_kind] if find_test_files() else [IMPORTED]
    return {kind: {"kind": kind} for kind in kinds}
