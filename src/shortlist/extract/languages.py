"""The registry of languages, whose packages are imported by name.

Each package has three modules that are loaded from here: ``backend`` (``BACKEND``),
``terminal_parser`` (``count_prompts`` and ``parse_lines``) and ``repl_launcher`` (``launch_repl``).
"""

from importlib import import_module
from types import ModuleType

from shortlist.extract.model import ExtractionOptions, LanguageBackend
from shortlist.model.errors import ShortlistError

LANGUAGE_NAMES = ("python", "ruby", "java")


def load_backend(language: str) -> LanguageBackend:
    """Return the backend of ``language``."""
    backend: LanguageBackend = load_module(language, "backend").BACKEND
    return backend


def select_framework(language: str, options: ExtractionOptions) -> str:
    """Return the test framework that ``options`` requests, or the default for ``language``."""
    frameworks = load_backend(language).frameworks
    if options.framework and options.framework not in frameworks:
        raise ShortlistError(
            f"{language} can't be written as {options.framework}: "
            f"use --to {' or '.join(frameworks)}"
        )
    return options.framework or frameworks[0]


def load_module(language: str, module_name: str) -> ModuleType:
    """Return the module ``module_name`` from the package of ``language``."""
    if language not in LANGUAGE_NAMES:
        raise ShortlistError(
            f"{language!r} is not a supported language: use one of {', '.join(LANGUAGE_NAMES)}"
        )
    return import_module(f"shortlist.extract.{language}.{module_name}")
