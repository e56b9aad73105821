"""pytest's sections of the configuration files in a directory."""

import json
import posixpath
import tomllib
from collections.abc import Callable
lazy import configparser

TOML_FILE_NAMES = ("pytest.toml", ".pytest.toml", "pyproject.toml")
INI_SECTIONS = {
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
FILE_NAMES = (*TOML_FILE_NAMES, *INI_SECTIONS)
# The subject of a stored ``value:`` key. Its value is a JSON list, with pytest's options first.
ARGUMENTS_INPUT = "pytest's arguments, or shortlist's settings"


def read_sections(directory: str, read_file: Callable[[str], bytes | None]) -> list[str]:
    """Return texts that change with pytest's settings in ``directory``, and with nothing else."""
    sections = []
    for name in FILE_NAMES:
        content = read_file(posixpath.normpath(f"{directory}/{name}"))
        if content is None:
            continue
        try:
            settings = _parse_settings(name, content.decode("utf-8-sig"))
        except (ValueError, configparser.Error) as error:
            settings = type(error).__name__
        if settings is not None or "pytest" in name:
            sections.append(json.dumps([name, settings], default=str, sort_keys=True))
    return sections


def _parse_settings(file_name: str, text: str) -> object:
    if file_name in TOML_FILE_NAMES:
        table = tomllib.loads(text)
        return table.get("tool", table).get("pytest")
    parser = configparser.RawConfigParser(strict=False)
    parser.read_file(text.splitlines())
    section = INI_SECTIONS[file_name]
    return dict(parser[section]) if section in parser else None
