"""Infer from a command line what a process can have read, when it left no log."""

import os
import re
import shutil

from shortlist.languages.python.recording.environment import IGNORED_VARIABLE_PREFIXES
from shortlist.languages.python.recording.path_classifier import PathClassifier
from shortlist.model import keys

OPAQUE_KEYS = (keys.TREE, keys.DIST + "*")
# Programs that read no file unless an argument names it, whatever their working directory.
ARGUMENT_ONLY_PROGRAMS = frozenset(
    "arch basename cat cut date dirname echo env exit false file head hostname id kill "  # noqa: SIM905
    "ldconfig less locale lsb_release more nproc printf ps pwd sleep sort stty sw_vers sysctl "
    "tail tee tput tr true uname wc which whoami yes".split()
)
SHELLS = ("sh", "bash", "dash", "zsh")
MAX_SCRIPT_LENGTH = 1 << 20


def list_logged_command_keys(
    classifier: PathClassifier, command: list[str], directory: str
) -> list[str]:
    """Return the keys that the log of ``command``, which ran in ``directory``, does not have."""
    program = _locate_program(command[0], directory)
    return (
        [keys.FILE + classifier.get_subject(program)] if classifier.is_in_project(program) else []
    )


def list_untraced_command_keys(
    classifier: PathClassifier, command: list[str], directory: str
) -> list[str]:
    """Return the keys of all that ``command`` can have read when it ran in ``directory``."""
    program = _locate_program(command[0], directory)
    tokens = _split_tokens(command)
    paths = {
        classifier.make_absolute(os.path.join(directory, token))
        for token in tokens[1:]
        if "\0" not in token
    }
    named_paths = [
        path
        for path in {program, *paths}
        if classifier.is_in_project(path) and os.path.exists(path)
    ]
    shell_text = " ".join([*command, *map(_read_shell_script, named_paths)])
    named_keys = [keys.FILE + classifier.get_subject(path) for path in named_paths]
    named_keys += [keys.ENV + name for name in _find_variables(shell_text)]
    is_in_project = classifier.is_in_project(directory) or any(
        classifier.root in argument for argument in command
    )
    has_expansion = re.search(r"[*?$]", " ".join(command))
    if _reads_only_arguments(command) and not (is_in_project and has_expansion):
        return named_keys
    runs_python = any(os.path.basename(token).startswith("python") for token in tokens)
    if named_paths or is_in_project or runs_python or is_python_program(program, directory):
        # What git ignores, such as a built program, is not part of the tree.
        return [*OPAQUE_KEYS, *named_keys]
    return named_keys


def list_named_paths(command: list[str], directory: str) -> set[str]:
    """Return the program of ``command``, and the paths that its arguments may be."""
    arguments = (os.path.join(directory, token) for token in _split_tokens(command[1:]))
    return {_locate_program(command[0], directory), *arguments}


def is_interpreter(program: str) -> bool:
    """Return True if ``program`` is named as a Python interpreter is."""
    return os.path.basename(program).lower().startswith(("python", "pypy"))


def is_python_program(program: str, directory: str) -> bool:
    """Return True if ``program`` is an interpreter, or a script whose first line names one."""
    if is_interpreter(program):
        return True
    try:
        with open(_locate_program(program, directory), "rb") as script:
            return bool(re.match(rb"#!(.*python|/bin/sh\n'''exec'.*python)", script.read(512)))
    except OSError, ValueError:
        return False


def _reads_only_arguments(command: list[str]) -> bool:
    programs = [command[0]]
    if os.path.basename(command[0]) in SHELLS and command[1:2] == ["-c"] and len(command) > 2:
        simple_commands = map(str.split, re.split(r"[;|&()`\n]+", command[2]))
        programs = [tokens[0] for tokens in simple_commands if tokens]
    return all(os.path.basename(program) in ARGUMENT_ONLY_PROGRAMS for program in programs)


def _split_tokens(arguments: list[str]) -> list[str]:
    """Return each of ``arguments``, followed by its parts between shell punctuation."""
    return [
        token
        for argument in arguments
        for token in (argument, *re.split(r"[\s;|&<>()=\"',`]+", argument))
        if token
    ]


def _find_variables(shell_text: str) -> list[str]:
    names = re.findall(r"\$\{?([A-Z_][A-Z0-9_]+)", shell_text)
    return [name for name in names if not name.startswith(IGNORED_VARIABLE_PREFIXES)]


def _read_shell_script(path: str) -> str:
    """Return the text at ``path`` if it is a shell script, and otherwise ""."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            is_script = path.endswith(".sh") or re.match(r"#!.*sh\b", file.readline(200))
            return file.read(MAX_SCRIPT_LENGTH) if is_script else ""
    except OSError:
        return ""


def _locate_program(program: str, directory: str) -> str:
    path = os.path.join(directory, program) if os.path.dirname(program) else shutil.which(program)
    return os.path.normpath(path or os.path.join(os.sep, program)).replace(os.sep, "/")
