"""Keep a pytest process that ends before its result from exiting with status 0."""

import os
from collections.abc import Callable
from typing import Any, NoReturn

from shortlist.system.interception import InterceptorSet


class ExitInterceptor:
    """Replaces ``os._exit`` and the ``os.exec`` functions. Forked children are not affected."""

    def __init__(self, handle_exit: Callable[[], int]) -> None:
        """Call ``handle_exit`` before an exit with status 0. It returns the status to use."""
        # Off until the session starts, since a conftest may restart pytest in a new environment.
        self.intercepts_exec = False
        self._handle_exit = handle_exit
        self._interceptors = InterceptorSet()
        self._main_pid: int | None = None
        # Tests may mock these.
        self._get_pid, self._real_exit = os.getpid, os._exit
        self._real_execv, self._real_execve = os.execv, os.execve

    def replace_functions(self) -> None:
        """Start intercepting. Every ``os.exec`` function calls ``execv`` or ``execve``."""
        self._main_pid = self._get_pid()
        self._interceptors.replace_attribute(os, "_exit", self._exit_process)
        self._interceptors.replace_attribute(os, "execv", self._intercept_execv)
        self._interceptors.replace_attribute(os, "execve", self._intercept_execve)

    def restore_functions(self) -> None:
        """Stop intercepting. References that modules still hold only delegate from now on."""
        self._main_pid = None
        self._interceptors.restore_attributes()

    def _is_main_process(self) -> bool:
        return self._get_pid() == self._main_pid

    def _exit_process(self, status: int) -> NoReturn:
        if isinstance(status, int) and status % 256 == 0 and self._is_main_process():
            status = 1
            try:
                status = self._handle_exit()
            finally:
                self._real_exit(status)
        self._real_exit(status)

    def _intercept_execv(self, path: Any, argv: Any, /) -> NoReturn:
        if self.intercepts_exec and self._is_main_process():
            self._run_program_and_exit(path, argv, os.environ)
        self._real_execv(path, argv)

    def _intercept_execve(self, path: Any, argv: Any, env: Any) -> NoReturn:
        if self.intercepts_exec and self._is_main_process() and not isinstance(path, int):
            self._run_program_and_exit(path, argv, env)
        self._real_execve(path, argv, env)

    def _run_program_and_exit(self, path: Any, argv: Any, environment: Any) -> NoReturn:
        """Emulate exec with a child process, so that this process still chooses the exit status."""
        _, wait_status = os.waitpid(os.posix_spawn(path, argv, environment), 0)
        self._exit_process(abs(os.waitstatus_to_exitcode(wait_status)))
