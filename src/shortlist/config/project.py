"""The project's root and settings."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shortlist.config.languages import import_languages
from shortlist.config.settings import (
    BOOLEAN,
    STRING,
    STRING_LIST,
    TABLE,
    read_toml,
    validate_settings,
)
from shortlist.system.uri import is_uri

STATE_DIRECTORY = ".shortlist"
SETTING_TYPES = {
    "store": STRING,
    "share-uncommitted-source": BOOLEAN,
    "ignore": STRING_LIST,
    "ignore-env": STRING_LIST,
    "depends": TABLE,
    "suite": TABLE,
}


@dataclass(frozen=True)
class Project:
    root: Path
    store: str | None = None
    ignore: list[str] = field(default_factory=list)  # Globs of paths that are no test's input.
    ignore_env: list[str] = field(default_factory=list)
    depends: dict[str, list[str]] = field(default_factory=dict)  # Inputs, by a glob of test ids.
    suites: dict[str, dict[str, Any]] = field(default_factory=dict)
    shares_uncommitted_source: bool = False

    def resolve_store_location(self, option_value: str | None) -> str:
        """Return the store's path or URI: from ``option_value``, the environment or settings."""
        if location := option_value or os.environ.get("SHORTLIST_STORE"):
            return location
        if self.store and is_uri(self.store):
            return self.store
        return str(self.root / os.path.expanduser(self.store or STATE_DIRECTORY))

    def create_state_directory(self) -> Path:
        """Return the directory for local state, which git ignores. Create it if it is missing."""
        directory = self.root / STATE_DIRECTORY
        directory.mkdir(exist_ok=True)
        if not (directory / ".gitignore").exists():
            (directory / ".gitignore").write_bytes(b"*\n")
        return directory


def find_root(start: Path) -> Path:
    """Return git's top level above ``start``; without git, the nearest directory with settings."""
    directories = [start.resolve(), *start.resolve().parents]
    settings_names = ["shortlist.toml", "pyproject.toml", STATE_DIRECTORY]
    settings_names += [name for language in import_languages() for name in language.root_markers]
    for markers in ([".git"], settings_names):
        for directory in directories:
            if any((directory / marker).exists() for marker in markers):
                return directory
    return directories[0]


def load_project(start: Path | None = None) -> Project:
    """Return the project that contains ``start``, by default the working directory."""
    root = find_root(start or Path.cwd())
    source = root / "shortlist.toml"
    if source.exists():
        table = read_toml(source)
    else:
        source = root / "pyproject.toml"
        table = read_toml(source).get("tool", {}).get("shortlist", {}) if source.exists() else {}
    validate_settings(str(source), table, SETTING_TYPES)
    depends, suites = table.get("depends", {}), table.get("suite", {})
    validate_settings(f"{source}: [depends]", depends, dict.fromkeys(depends, STRING_LIST))
    validate_settings(f"{source}: [suite]", suites, dict.fromkeys(suites, TABLE))
    return Project(
        root,
        table.get("store"),
        table.get("ignore", []),
        table.get("ignore-env", []),
        depends,
        suites,
        table.get("share-uncommitted-source", False),
    )
