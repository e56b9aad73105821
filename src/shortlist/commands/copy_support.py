"""The language-specific steps of running tests in a copy of the checkout."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Protocol, cast

from shortlist.impact.language import get_languages
from shortlist.workspace.checkout_copy import CheckoutCopy


class CopySupport(Protocol):
    """A language's optional ``checkout_copy`` module."""

    def verify_installations(self, original_root: Path) -> None:
        """Warn, or raise ``ShortlistError``, if tests would load code from ``original_root``."""

    def build_replay_environment(
        self, copy: CheckoutCopy, environment: Mapping[str, str]
    ) -> dict[str, str]:
        """Return ``environment``, adapted so that tests load the code in ``copy``."""

    def is_cache_directory(self, name: str) -> bool:
        """Return True if directories called ``name`` contain only the language's caches."""

    def invalidate_caches(self, root: Path, paths: Iterable[str]) -> None:
        """Delete the caches of ``paths``, which were written or deleted in ``root``."""


@cache
def load_copy_supports() -> list[CopySupport]:
    """Return the ``checkout_copy`` module of each language that has one."""
    modules = (language.import_component("checkout_copy") for language in get_languages())
    return [cast(CopySupport, module) for module in modules if module]


def invalidate_caches(root: Path, paths: Iterable[str]) -> None:
    """Delete every language's caches of ``paths``, which were written or deleted in ``root``."""
    paths = list(paths)
    for support in load_copy_supports():
        support.invalidate_caches(root, paths)
