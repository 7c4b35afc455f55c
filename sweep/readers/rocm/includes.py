"""This module follows the `include:` lines of the ROCm test suites.

Each splices in a file's text before the YAML is parsed.
"""

import os
import re
from pathlib import Path

from sweep.core.errors import InputError
from sweep.core.units import MIB
from sweep.readers.text.source import refuse_utf_16

MOST_TEXT_BYTES, MOST_INCLUDES, DEEPEST_INCLUDE = 32 * MIB, 2_000, 16
_INCLUDE = re.compile(r"[ \t]*include[ \t]*:(.*)", re.I)


class Spliced:
    """A Spliced holds a file's lines with those of its includes, and where each was written."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self.lines: list[str] = []
        self.places: list[str] = []
        self._bytes = self._includes = 0
        self._count(len(text), path)
        self._splice(text, path, (os.path.realpath(path),))

    def place(self, index: int) -> str:
        """Returns where a line was written. A parser may point just past the last line."""
        return self.places[min(index, len(self.places) - 1)]

    def _count(self, size_bytes: int, place: str) -> None:
        self._bytes += size_bytes
        if self._bytes > MOST_TEXT_BYTES:
            raise InputError(
                place,
                f"the YAML, with what it includes, is over the limit of "
                f"{MOST_TEXT_BYTES // MIB} MiB; split it",
            )

    def _splice(self, text: str, path: str, open_files: tuple[str, ...]) -> None:
        # YAML ends a line at each of these, and the places must agree with it.
        lines = re.split("\r\n|[\n\r\x85\u2028\u2029]", text.removesuffix("\n"))
        for number, line in enumerate(lines, start=1):
            place = f"{path}:{number}"
            if include := _INCLUDE.match(line):
                name = include[1].partition(" #")[0].strip().strip("\"'")
                self._include(name, path, place, open_files)
            else:
                self.lines.append(line)
                self.places.append(place)

    def _include(self, name: str, including: str, place: str, open_files: tuple[str, ...]) -> None:
        path = self._find(name, including, place)
        real = os.path.realpath(path)
        self._includes += 1
        if real in open_files:
            raise InputError(place, f"{name} includes itself by way of this line; remove the line")
        if len(open_files) > DEEPEST_INCLUDE or self._includes > MOST_INCLUDES:
            raise InputError(
                place,
                f"the limits are {MOST_INCLUDES:,} includes, {DEEPEST_INCLUDE} deep; use fewer",
            )
        # A pipe or a device could block, or never end.
        if not path.is_file():
            raise InputError(place, f"{path} is not a regular file; include a YAML file")
        try:
            self._count(path.stat().st_size, place)
            text = path.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(
                place, f"{path} cannot be read ({error.strerror}); check its permissions"
            ) from error
        refuse_utf_16(text, str(path))
        self._splice(text.replace("\xa0", " "), str(path), (*open_files, real))

    def _find(self, name: str, including: str, place: str) -> Path:
        if not name:
            raise InputError(place, "include names no file; add one after the colon")
        home = Path(self.path).parent
        # The last is where upstream's builds point the include path, from clients/gtest.
        folders = [Path(including).parent, home, home / "../include"]
        for folder in folders:
            # Unlike Path.exists, this is false for any name that the system cannot look up.
            if os.path.lexists(path := folder / name):
                tidy = Path(os.path.normpath(path))
                return tidy if os.path.realpath(tidy) == os.path.realpath(path) else path
        sought = " or ".join(dict.fromkeys(os.path.normpath(folder) + "/" for folder in folders))
        raise InputError(
            place,
            f"the included file {name!r} is not in {sought}; copy it from the library's source",
        )
