"""This module opens an input file, or standard input, as text."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from sweep.core.errors import InputError
from sweep.core.units import MIB, format_bytes
from sweep.core.workload import Workload
from sweep.readers.text.docker import DockerRecords

STANDARD_INPUT = "-"
# A stream's size is counted in characters, which are bytes in all but a log's stray text.
MOST_TEXT_BYTES, MOST_LOG_BYTES = 32 * MIB, 2048 * MIB
_BLOCK_BYTES = MIB
_SHOWN_CHARACTERS = 20
# Decoded as UTF-8, its byte-order mark is two replacement characters, and ASCII has NULs between.
_UTF_16 = re.compile("\ufffd\ufffd[^\0]{0,200}\0.\0|\0?(?:[^\0]\0){4}", re.S)


def refuse_utf_16(text: str, name: str) -> None:
    """Raises InputError if the text, which was decoded as UTF-8, came from a UTF-16 file."""
    if _UTF_16.match(text):
        raise InputError(
            name, "is encoded as UTF-16; save it as UTF-8, or convert it with `iconv -f UTF-16`"
        )


class InputText:
    """An InputText is an open input. Only its beginning is held, since a log may exceed memory."""

    def __init__(self, name: str, stream: TextIO) -> None:
        self.name, self._stream = name, stream
        self._docker = DockerRecords()
        self._line, self._unended = 1, ""  # the last line so far
        self.head = self._read(MOST_TEXT_BYTES)  # all of it, unless it is a long log
        refuse_utf_16(self.head, name)
        self._next = self._read(_BLOCK_BYTES)
        self.is_whole = not self._next

    def _read(self, size_bytes: int) -> str:
        """Reads this much, and goes on to the end of the line if that is near."""
        text = self._stream.read(size_bytes)
        if len(text) == size_bytes:
            text += self._stream.readline(_BLOCK_BYTES)
        if text:
            text = self._docker.unwrap(text, self._line)
            self._line += text.count("\n")
            self._unended = text[text.rfind("\n") + 1 :].strip()
        # Text pasted from a web page has no-break spaces, which YAML does not take for indentation.
        return text.replace("\xa0", " ")

    def text(self) -> str:
        if not self.is_whole:
            raise InputError(
                self.name,
                f"is over {format_bytes(MOST_TEXT_BYTES)}, which only a log or logic may be, "
                "and has no logged GEMM that early; split it, or keep only its GEMMs",
            )
        return self.head

    def blocks(self) -> Iterator[str]:
        """Yields all of the text, in blocks of whole lines. It can be iterated only once."""
        yield self.head
        total_bytes = len(self.head)
        while self._next:
            if (total_bytes := total_bytes + len(self._next)) > MOST_LOG_BYTES:
                raise _too_large(self.name)
            yield self._next
            self._next = self._read(_BLOCK_BYTES)

    def report_damage(self, workload: Workload) -> None:
        """Reports the signs of a cut that any format may show. Call it once all is read."""
        for line in self._docker.broken_lines:
            workload.skipped.add(f"{self.name}:{line}", "this record of Docker's is not whole JSON")
        is_closed_json = self.head.startswith("{") and self._unended.endswith("}")
        if self._unended and not is_closed_json:
            workload.notes.add(
                f"{self.name}:{self._line}",
                f"the file may be cut off, since {self._unended[-_SHOWN_CHARACTERS:]!r} has no "
                "line end after it; if it is whole, end the line",
            )


def _too_large(name: str) -> InputError:
    return InputError(
        name,
        f"is over the limit of {format_bytes(MOST_LOG_BYTES)}; "
        "give a part of it, such as `head -n 1000000` prints",
    )


@contextmanager
def open_source(path: str) -> Iterator[InputText]:
    piped = path == STANDARD_INPUT
    name = "<stdin>" if piped else path
    if piped and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError(name, "nothing is piped in; write `... | sweep plan -`, or name a file")
    try:
        # A log holds whatever the application printed, so stray bytes are no reason to stop.
        with open(
            sys.stdin.fileno() if piped else path,
            encoding="utf-8-sig",
            errors="replace",
            closefd=not piped,
        ) as stream:
            if os.fstat(stream.fileno()).st_size > MOST_LOG_BYTES:
                raise _too_large(name)
            yield InputText(name, stream)
    except IsADirectoryError as error:
        raise InputError(name, f"is a folder; name its files, as in {Path(path, '*')}") from error
    except OSError as error:
        raise InputError(name, f"cannot be read ({error.strerror}); check the path") from error
