"""The real operating system, whatever a test has mocked."""

import os
import time
from io import FileIO
from stat import S_ISDIR, S_ISLNK

MISSING_PATH = "missing"
DIRECTORY_PATH = "directory"
FILE_PATH = "file"
LINK_ARROW = " -> "

# The description, which is one of the three above with a link's target; the inode; the ctime.
type PathState = tuple[str, int, int]


class UnpatchedOS:
    # pyfakefs swaps the globals of every module, but leaves a class's attributes alone.
    file = FileIO
    getcwd = staticmethod(os.getcwd)
    getpid = staticmethod(os.getpid)
    kill = staticmethod(os.kill)
    listdir = staticmethod(os.listdir)
    lstat = staticmethod(os.lstat)
    readlink = staticmethod(os.readlink)
    stat = staticmethod(os.stat)
    unlink = staticmethod(os.unlink)
    fsdecode = staticmethod(os.fsdecode)
    fsencode = staticmethod(os.fsencode)
    normpath: staticmethod[[str], str] = staticmethod(os.path.normpath)
    isabs = staticmethod(os.path.isabs)
    monotonic_ns = staticmethod(time.monotonic_ns)
    sep = os.sep
    windows = os.name == "nt"


def read_link(path: str) -> str:
    """Return the target of the symbolic link at ``path``, or "" if it is not one."""
    try:
        return UnpatchedOS.readlink(path)
    except OSError, ValueError:
        return ""


def read_path_state(path: str) -> PathState:
    """Return the state of ``path``. For a link, the ctime is the later of its and its target's."""
    suffix, link_time_ns = "", 0
    try:
        status = UnpatchedOS.lstat(path)
        if S_ISLNK(status.st_mode):
            suffix, link_time_ns = LINK_ARROW + read_link(path), status.st_ctime_ns
            status = UnpatchedOS.stat(path)
    except OSError, ValueError:
        return MISSING_PATH + suffix, 0, link_time_ns
    if S_ISDIR(status.st_mode):
        return DIRECTORY_PATH + suffix, status.st_ino, link_time_ns or status.st_ctime_ns
    return FILE_PATH + suffix, status.st_ino, max(status.st_ctime_ns, link_time_ns)
