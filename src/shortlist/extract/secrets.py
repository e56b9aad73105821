"""Keep the values of environment variables out of tests and diagnostics."""

import os
import re

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|DSN|PRIVATE", re.IGNORECASE)
_DIRECTORY_VARIABLES = {"PWD", "OLDPWD", "HOME", "TMPDIR"}  # These are masked in patterns instead.
_COMMON_VALUES = {"true", "false", "none", "null", "default", "enabled", "disabled"}


class SecretScanner:
    """Finds the environment values that are too long to occur in a text by coincidence."""

    def __init__(self, input_source: str) -> None:
        """Ignore a value that occurs in ``input_source``, unless its name marks it as a secret."""
        self._values = {
            name: value
            for name, value in sorted(os.environ.items())
            if _is_sensitive(name, value, input_source)
        }

    def find_variable(self, *texts: str | None) -> str | None:
        """Return the name of a variable whose value occurs in one of ``texts``."""
        text = "\0".join(filter(None, texts))
        return next((name for name, value in self._values.items() if value in text), None)

    def redact_values(self, text: str) -> str:
        """Return ``text`` with ``$NAME`` in place of each variable's value."""
        for name, value in self._values.items():
            text = text.replace(value, f"${name}")
        return text


def _is_sensitive(name: str, value: str, input_source: str) -> bool:
    if value.lower() in _COMMON_VALUES or name in _DIRECTORY_VARIABLES:
        return False
    if _SECRET_NAME.search(name):
        return len(value) >= 5
    return len(value) >= 8 and value not in input_source
