"""Inputs that pytest and the import system read for a test, and that the recorder cannot see."""

import posixpath
import sys
from collections.abc import Collection

import pytest

from shortlist.languages.python.pytest_settings import ARGUMENTS_INPUT, FILE_NAMES
from shortlist.languages.python.recording.observer import Dependencies
from shortlist.languages.python.recording.path_classifier import PathClassifier
from shortlist.model import keys

PYTEST_VARIABLES = ("PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")


def get_session_dependencies(
    config: pytest.Config, classifier: PathClassifier, module_paths: Collection[str]
) -> Dependencies:
    """Return the inputs of every test in a session that has imported ``module_paths``."""
    root_directory = classifier.get_subject(classifier.make_absolute(str(config.rootpath)))
    input_keys = [keys.VALUE + ARGUMENTS_INPUT, keys.PYTEST, keys.PYTEST + root_directory]
    input_keys += (keys.ENV + name for name in PYTEST_VARIABLES)
    if config.inipath:
        ini_path = classifier.get_subject(classifier.make_absolute(str(config.inipath)))
        if config.inipath.name in FILE_NAMES:
            input_keys.append(keys.PYTEST + (posixpath.dirname(ini_path) or "."))
        else:
            input_keys.append(keys.FILE + ini_path)
    for entry in sys.path:
        if isinstance(entry, str):
            directory = classifier.make_absolute(entry or ".")
            if classifier.is_in_project(directory):
                input_keys.append(keys.MODULES + classifier.get_subject(directory))
    input_keys += (
        keys.MODULES + (posixpath.dirname(path) or ".")
        for path in module_paths
        if not posixpath.isabs(path)
    )
    return dict.fromkeys(input_keys, 0)


def get_collection_dependencies(test_file: str, is_module: bool) -> Dependencies:
    """Return the inputs of collecting ``test_file``, such as a new conftest or package above it."""
    input_keys = [] if is_module else [keys.FILE + test_file]
    directory = test_file
    while directory and directory != "/":
        directory = posixpath.dirname(directory)
        input_keys += (
            keys.STAT + posixpath.join(directory, name) for name in ("conftest.py", "__init__.py")
        )
    return dict.fromkeys(input_keys, 0)
