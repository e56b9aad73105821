"""The entry point in ``shortlist.start``, which runs in every Python process of the environment."""

import os
import sys
import time

from shortlist.system.variables import CHECKOUT_COPY_VARIABLE, CHILD_RECORDING_VARIABLE


def install_hooks() -> None:
    """Start the hooks that this process's parent asked for through environment variables.

    Afterwards no module of shortlist is left in ``sys.modules``: a program may check what it has
    imported, and pytest warns about a plugin's package that was imported before it.
    """
    # pytest reads its settings before it loads any plugin that could take the time.
    vars(sys).setdefault("_shortlist_start_time_ns", time.time_ns())
    try:
        if CHILD_RECORDING_VARIABLE in os.environ and not hasattr(sys, "_shortlist_child"):
            from shortlist.languages.python.recording.child import start_recording

            start_recording()
        if CHECKOUT_COPY_VARIABLE in os.environ:
            from shortlist.languages.python.import_redirect import (
                install_finder as redirect_imports,
            )

            redirect_imports()
    finally:
        if not _was_imported_earlier():
            for name in [name for name in sys.modules if name.partition(".")[0] == "shortlist"]:
                del sys.modules[name]


def _was_imported_earlier() -> bool:
    """Return True if a running program called ``site.addsitedir``, and may use these modules."""
    return "shortlist.plugin" in sys.modules or "shortlist.cli" in sys.modules
