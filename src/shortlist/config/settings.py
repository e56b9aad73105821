"""Read and validate tables of settings."""

import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from shortlist.model.errors import ShortlistError
from shortlist.system.uri import is_uri


class SettingType(NamedTuple):
    description: str
    accepts: Callable[[object], bool]


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


STRING = SettingType("a string", lambda value: isinstance(value, str))
NONEMPTY_STRING = SettingType(
    "a string", lambda value: isinstance(value, str) and value.strip() != ""
)
STRING_LIST = SettingType("a list of strings", _is_string_list)
BOOLEAN = SettingType("true or false", lambda value: isinstance(value, bool))
TABLE = SettingType("a table", lambda value: isinstance(value, dict))
SECONDS = SettingType(
    "a number of seconds",
    lambda value: isinstance(value, int | float) and not isinstance(value, bool) and value > 0,
)


def validate_settings(
    source: str,
    table: Mapping[str, object],
    types: Mapping[str, SettingType],
    required: Collection[str] = (),
) -> None:
    """Raise an error that names ``source`` if ``table`` does not match ``types``."""
    for name, value in table.items():
        if name not in types:
            raise ShortlistError(
                f"{source}: unknown setting {name!r}; the settings are {', '.join(types)}"
            )
        if not types[name].accepts(value):
            raise ShortlistError(
                f"{source}: {name} must be {types[name].description}, not {_describe_value(value)}"
            )
    for name in required:
        if name not in table:
            raise ShortlistError(f"{source}: it needs the setting {name}")


def read_toml(path: Path) -> dict[str, Any]:
    """Return the content of the TOML file at ``path``."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ShortlistError(f"{path} isn't valid TOML: {error}") from error


def _describe_value(value: object) -> str:
    """Return ``value`` for a message. A URI may contain a password, so it is not quoted."""
    return f"a {type(value).__name__}" if is_uri(repr(value)) else repr(value)
