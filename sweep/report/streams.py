"""This module decides what a failed write to standard output or standard error does."""

import os
from contextlib import suppress
from typing import Any, TextIO

from sweep.core.errors import SweepError


class _Stream:
    """A _Stream passes everything on to a text stream, and hands a failed write to `_failed`."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()  # so that a failure shows here, and not as the process exits
        except OSError as error:
            self._failed(error)
        return len(text)

    def flush(self) -> None:
        pass

    def _failed(self, error: OSError) -> None:
        pass


class LogStream(_Stream):
    """A LogStream drops what it cannot write, since a lost log is no reason to end a run."""


class ResultStream(_Stream):
    """A ResultStream raises SweepError for what it cannot write."""

    def _failed(self, error: OSError) -> None:
        if isinstance(error, BrokenPipeError):
            raise error  # the reader has seen enough, as `head` does
        raise SweepError(
            f"cannot write to standard output: {error.strerror}. Whatever is stored is safe: "
            "mend that, and run the same command"
        ) from error


def discard_unwritten(stream: TextIO) -> None:
    """Drops what a stream cannot flush, which would otherwise change Python's exit status."""
    try:
        stream.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
