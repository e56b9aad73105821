"""Store locations, which may contain passwords."""

import re
from pathlib import Path

from shortlist.model.errors import StoreError
from shortlist.system.uri import is_uri

MONGO_SCHEMES = ("mongodb://", "mongodb+srv://")
FILE_NAME = "store.db"
FILE_SUFFIXES = (".db", ".sqlite", ".sqlite3")

_HOST_PATTERN = r"(?:\[[0-9a-fA-F:.]+\]|[\w.%-]+)(?::\d{1,5})?"
_WELL_FORMED_URI = re.compile(
    r"(?P<scheme>[\w+]+://)(?:[^/?@]*@)?"
    rf"(?P<hosts_and_database>{_HOST_PATTERN}(?:,{_HOST_PATTERN})*(?:/[^/?@]*)?)"
    r"(?:\?(?:\w+=[^&@]*&?|(?i:appName)=[^&]*&?)*+)?"
)


def redact_uri(location: str) -> str:
    """Return ``location`` without its login and options, either of which may hold a secret."""
    if not is_uri(location):
        return location
    match = _WELL_FORMED_URI.fullmatch(location.strip())
    return match["scheme"] + match["hosts_and_database"] if match else "(address hidden)"


def redact_uris_in(message: str) -> str:
    """Return ``message``, which may quote the user's arguments, with each URI redacted."""
    return re.sub(r"[^\s('\"]\S*[^\s.)'\"]", lambda match: redact_uri(match[0]), message)


def validate_uri(location: str) -> str:
    """Return ``location`` if it is a MongoDB URI whose password cannot be read as a host.

    A host or a database name would be quoted in messages.
    """
    location = location.strip()
    if not location.startswith(MONGO_SCHEMES):
        raise StoreError(
            f"can't use the store {redact_uri(location)}: "
            "name a path, or an address that starts mongodb://"
        )
    if not _WELL_FORMED_URI.fullmatch(location):
        raise StoreError(
            "the store's address is malformed: "
            "write mongodb://USER:PASSWORD@HOST:PORT/DB?OPTION=VALUE, "
            "with any @ : / ? % in a password or value percent-encoded (%40 for @)"
        )
    return location


def resolve_sqlite_path(location: str) -> Path:
    """Return the SQLite file that ``location`` names directly, or through its directory."""
    path = Path(location).expanduser().absolute()
    is_file = path.is_file() or (path.suffix in FILE_SUFFIXES and not path.is_dir())
    return path if is_file else path / FILE_NAME
