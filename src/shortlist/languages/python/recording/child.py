"""Record a Python process that a test started. ``shortlist.startup`` calls this module."""

import os
import sys


def start_recording() -> None:
    """Start to log. After an error there is no log, and the test depends on everything."""
    # In a virtual environment, Python may read a .start file twice.
    vars(sys)["_shortlist_child"] = True
    loaded_modules = set(sys.modules)
    try:
        _start_listeners()
    except Exception:
        return
    finally:
        # The program may check what it has imported.
        for name in set(sys.modules) - loaded_modules:
            if name.partition(".")[0] in ("hashlib", "mmap"):
                del sys.modules[name]


def _start_listeners() -> None:
    from shortlist.languages.python.recording.audit_hooks import AuditHookListener
    from shortlist.languages.python.recording.child_log import FIELD_SEPARATOR, ChildLog
    from shortlist.languages.python.recording.environment import EnvironmentListener
    from shortlist.languages.python.recording.local_events import LocalEventTool
    from shortlist.languages.python.recording.lookups import LookupObserver
    from shortlist.languages.python.recording.monitor import TOOL_ID_LOST_MESSAGE, LineMonitor
    from shortlist.languages.python.recording.path_classifier import PathClassifier
    from shortlist.system.variables import CHILD_RECORDING_VARIABLE

    log_directory, root = os.environ[CHILD_RECORDING_VARIABLE].split(FIELD_SEPARATOR)
    classifier = PathClassifier(root)
    log = ChildLog(log_directory, sys.orig_argv)
    monitor = LineMonitor(classifier, log)
    tool = LocalEventTool(lambda: log.mark_incomplete(TOOL_ID_LOST_MESSAGE))
    log.lookups = LookupObserver(classifier, tool, log.record_lookup)
    monitor.stream_lines(log, log.write_entry)
    if error_message := monitor.start_monitoring():
        log.mark_incomplete(error_message)
    tool.protect_id()
    if not tool.start_tool():
        log.mark_incomplete(TOOL_ID_LOST_MESSAGE)
    EnvironmentListener(classifier, log).start_listening()
    AuditHookListener(classifier, log).start_listening()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=log.reopen_after_fork)
