"""The registry of languages. Lower layers load a language from here, by name."""

from functools import cache
from importlib import import_module
from typing import Any

# Each package has a ``support`` module, whose ``SUPPORT`` implements ``LanguageSupport``. A file or
# a key belongs to the first language that claims it, and the last one claims every file.
LANGUAGE_PACKAGES = (
    "shortlist.languages.python",
    "shortlist.languages.c",
    "shortlist.languages.generic",
)


@cache
def import_languages() -> tuple[Any, ...]:
    """Return each language's support object. The caller's layer declares its protocol."""
    return tuple(import_module(f"{package}.support").SUPPORT for package in LANGUAGE_PACKAGES)
