"""Tell the checkout's own store from one that others may read."""

import os
from pathlib import Path

from shortlist.config.project import STATE_DIRECTORY, Project
from shortlist.store import open_store, uri
from shortlist.store.protocol import Store
from shortlist.system.uri import is_uri


def get_default_location(project: Project) -> str:
    """Return the location of the checkout's own store."""
    return str(project.root / STATE_DIRECTORY)


def is_default_location(project: Project, location: str) -> bool:
    """Return True if ``location`` names the checkout's own store."""
    default_path = uri.resolve_sqlite_path(get_default_location(project))
    return not is_uri(location) and uri.resolve_sqlite_path(location) == default_path


def is_inside_checkout(project: Project, location: str) -> bool:
    """Return True if ``location`` is a path inside the project, after following links."""
    if is_uri(location):
        return False
    return os.path.realpath(os.path.expanduser(location)).startswith(f"{project.root}{os.sep}")


def may_hold_uncommitted_source(project: Project, location: str) -> bool:
    """Return True if the store at ``location`` may receive source text that is not committed."""
    return project.shares_uncommitted_source or is_inside_checkout(project, location)


def open_for_writing(project: Project, location: str) -> Store:
    """Open the store at ``location``. The checkout's own is first made to be ignored by git."""
    state_directory = get_default_location(project)
    if not is_uri(location) and Path(location).absolute().is_relative_to(state_directory):
        project.create_state_directory()
    return open_store(location)
