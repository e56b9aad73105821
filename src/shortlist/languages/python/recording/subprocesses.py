"""Credit tests with what their child processes used."""

import mmap
import os
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from shortlist.languages.python.recording import child_log, commands
from shortlist.languages.python.recording.child_log import FIELD_SEPARATOR, NEW_LOG_FLAG_FILE
from shortlist.languages.python.recording.observer import Dependencies
from shortlist.languages.python.recording.path_classifier import PathClassifier
from shortlist.languages.python.recording.path_history import PathHistory
from shortlist.runners.program_tracer import DependencySink, create_program_tracer
from shortlist.system.unpatched_os import UnpatchedOS
from shortlist.system.variables import CHILD_RECORDING_VARIABLE

# It lives as long as its parent, and runs nothing of the project.
RESOURCE_TRACKER_MODULE = "multiprocessing.resource_tracker"
MAX_PROGRAM_ARGUMENT_COUNT = 4  # A script's first line adds arguments in front of its own.


@dataclass
class ChildProcess:
    pid: int
    log_path: str
    dependencies: Dependencies = field(default_factory=dict)


class SubprocessTracker:
    """A child counts for all that runs while it lives: a pool or a server may outlive its test."""

    def __init__(self, classifier: PathClassifier, path_history: PathHistory) -> None:
        self._classifier = classifier
        self._path_history = path_history
        self.program_tracer = create_program_tracer()
        self.log_directory = tempfile.mkdtemp(prefix="shortlist-")
        with open(f"{self.log_directory}/{NEW_LOG_FLAG_FILE}", "w+b", buffering=0) as flag_file:
            flag_file.write(b"\0")
            self._new_log_flag = mmap.mmap(flag_file.fileno(), 1)
        self._inherited_variable = os.environ.get(CHILD_RECORDING_VARIABLE)
        self._running: dict[str, ChildProcess] = {}  # By the name of the log.
        self._ignored_names = {NEW_LOG_FLAG_FILE}
        self._log_counts: Counter[tuple[str, ...]] = Counter()  # By a command's last arguments.
        self._launches: list[tuple[list[str], str, Dependencies]] = []
        os.environ[CHILD_RECORDING_VARIABLE] = (
            self.log_directory + FIELD_SEPARATOR + classifier.root
        )

    def add_launch(self, command: list[str], directory: str, dependencies: Dependencies) -> None:
        """Note that ``command`` starts in ``directory``. Its keys will go to ``dependencies``."""
        self._launches.append((command, directory, dependencies))
        if not commands.is_interpreter(command[0]):
            self._path_history.has_subprocess = True

    def trace_program(self, command: list[str], directory: str, sink: DependencySink) -> bool:
        """Return True if ``command`` runs an instrumented program, which is traced for ``sink``."""
        is_traced = self.program_tracer.expect_launch(
            command,
            commands.list_named_paths(command, directory),
            sink,
            partial(commands.list_untraced_command_keys, self._classifier, command, directory),
        )
        self._path_history.has_subprocess |= is_traced
        return is_traced

    def share_running_programs(self, sink: DependencySink) -> None:
        """Credit ``sink`` with the instrumented programs that are still running."""
        self.program_tracer.share_running_programs(sink, _is_running)

    def poll_children(self) -> list[ChildProcess]:
        """Return the children that have been running since the last call."""
        if not self._new_log_flag[0] and not self._running:
            return []
        self._new_log_flag[0] = 0
        for name in UnpatchedOS.listdir(self.log_directory):
            if name not in self._running and name not in self._ignored_names:
                child = ChildProcess(int(name.partition("-")[0]), f"{self.log_directory}/{name}")
                first_entries = child_log.read_log(child.log_path)[:1]
                if any(RESOURCE_TRACKER_MODULE in text for _, text in first_entries):
                    self._ignored_names.add(name)
                else:
                    self._running[name] = child
        children = list(self._running.values())
        for name, child in list(self._running.items()):
            if not _is_running(child.pid):
                self._load_log(self._running.pop(name))
                UnpatchedOS.unlink(child.log_path)
        return children

    def finalize_dependencies(self) -> None:
        """Fill in the dependencies of every child and of every launch, and then close."""
        self.poll_children()
        for child in self._running.values():
            self._load_log(child)
        launch_counts = Counter(tuple(command[1:]) for command, _, _ in self._launches)
        for command, directory, dependencies in self._launches:
            arguments = tuple(command[1:])
            has_logs = self._log_counts[arguments] >= launch_counts[arguments]
            if has_logs and commands.is_python_program(command[0], directory):
                used = commands.list_logged_command_keys(self._classifier, command, directory)
            else:
                used = commands.list_untraced_command_keys(self._classifier, command, directory)
            dependencies.update(dict.fromkeys(used, 0))
        self.close()

    def close(self) -> None:
        """Stop recording new children, and remove the logs."""
        self.program_tracer.stop_tracing()
        os.environ.pop(CHILD_RECORDING_VARIABLE, None)
        if self._inherited_variable is not None:
            os.environ[CHILD_RECORDING_VARIABLE] = self._inherited_variable
        shutil.rmtree(self.log_directory, ignore_errors=True)

    def _load_log(self, child: ChildProcess) -> None:
        dependencies = child.dependencies
        for line, text in child_log.read_log(child.log_path):
            match text[: text.find(":") + 1]:
                case child_log.STARTED_PREFIX:
                    command = tuple(text.split(FIELD_SEPARATOR))
                    last_index = min(len(command), MAX_PROGRAM_ARGUMENT_COUNT)
                    self._log_counts.update(command[index:] for index in range(1, last_index + 1))
                case child_log.LAUNCH_PREFIX:
                    directory, *arguments = text.partition(":")[2].split(FIELD_SEPARATOR)
                    self.add_launch(arguments, directory, dependencies)
                case child_log.INCOMPLETE_PREFIX:
                    dependencies.update(dict.fromkeys(commands.OPAQUE_KEYS, 0))
                case child_log.PATH_STATE_PREFIX:
                    self._path_history.add_state(*child_log.parse_path_state(text))
                case child_log.PATH_CHANGE_PREFIX:
                    self._path_history.add_change(text.partition(":")[2])
                case _:
                    dependencies[text] = dependencies.get(text, 0) | (1 << line if line else 0)


def _is_running(pid: int) -> bool:
    if UnpatchedOS.windows:  # There, signal 0 is Ctrl-C.
        return True
    try:
        UnpatchedOS.kill(pid, 0)
    except OSError:
        return False
    return True
