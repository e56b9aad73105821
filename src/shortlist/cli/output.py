"""The ``-o`` option: standard output, or a file that is replaced only if the command finishes."""

import io
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from types import TracebackType
from typing import IO, override

import click

from shortlist.system.files import replace_atomically

_ENCODING, _ERRORS = "utf-8", "surrogateescape"


class _OutputFile(AbstractContextManager["_OutputFile"]):
    """Opens at the first write, so that a command which writes nothing leaves no file."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._resources = ExitStack()

    def write(self, text: str) -> int:
        return self._stream.write(text)

    def writelines(self, texts: Iterable[str]) -> None:
        self._stream.writelines(texts)

    def flush(self) -> None:
        if "_stream" in vars(self):
            self._stream.flush()

    @override
    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None or isinstance(error, SystemExit | click.exceptions.Exit):
            with self._resources:
                self.flush()
        else:
            self._resources.__exit__(error_type, error, traceback)

    @cached_property
    def _stream(self) -> IO[str]:
        if self.name == "-":
            return click.open_file("-", "w", _ENCODING, _ERRORS)
        file = self._resources.enter_context(replace_atomically(self.name))
        return io.TextIOWrapper(file, _ENCODING, _ERRORS)


def _open_output(context: click.Context, option: click.Parameter, name: str) -> _OutputFile:
    return context.with_resource(_OutputFile(name))


output_option = click.option(
    "-o",
    "--output",
    type=click.Path(allow_dash=True, readable=False),
    metavar="FILENAME",
    default="-",
    callback=_open_output,
    help="Write to this file.",
)
