"""This module defines a build: one library of forks' kernels, which travels between nodes."""

import hashlib
import io
import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import msgpack

from sweep.core.trials import Failure

_SOLUTIONS, _LIBRARY = "solutions.msgpack", "library"


class Fork(NamedTuple):
    """A Fork is one kernel to build: from parameters, or from a logic file's whole solution."""

    name: str
    template: str  # as in `Forks`
    parameters: Mapping[str, Any]

    def packed(self) -> bytes:
        return bytes(msgpack.packb(self))

    @classmethod
    def unpack(cls, packed: str | bytes) -> "Fork":
        return cls(*msgpack.unpackb(packed, strict_map_key=False))  # some keys are numbers


class Generated(NamedTuple):
    """Generated is what the generator wrote about one fork, which exported logic repeats."""

    solution: dict[str, Any]
    problem_name: str  # Tensile's name for the problem type, such as Cijk_Ailk_Bljk_SB


@dataclass(frozen=True)
class Build:
    """A Build holds a library, and the forks that were meant for it and are not in it."""

    arch: str
    indexes: Mapping[str, int] = field(default_factory=dict)  # in the library's files, by fork
    failures: Mapping[str, Failure] = field(default_factory=dict)  # by fork
    archive: bytes = field(default=b"", repr=False)

    @cached_property
    def id(self) -> str:
        described = json.dumps([self.arch, self.indexes, self.failures], sort_keys=True)
        return hashlib.sha256(described.encode() + self.archive).hexdigest()[:16]

    def generated(self) -> dict[str, Generated]:
        with ZipFile(io.BytesIO(self.archive)) as archive:
            stored = msgpack.unpackb(archive.read(_SOLUTIONS), strict_map_key=False)
        return {name: Generated(*each) for name, each in stored.items()}

    def unpack(self, parent: Path) -> Path:
        """Returns the library's folder. The processes of a node share it."""
        if not (folder := parent / self.id).is_dir():
            parent.mkdir(parents=True, exist_ok=True)
            with (
                tempfile.TemporaryDirectory(dir=parent) as draft,
                ZipFile(io.BytesIO(self.archive)) as archive,
            ):
                archive.extractall(draft)
                with suppress(OSError):  # another process was quicker
                    Path(draft, _LIBRARY).rename(folder)
        return folder


def pack(files: Sequence[Path], generated: Mapping[str, Generated]) -> bytes:
    with ZipFile(data := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_SOLUTIONS, msgpack.packb(generated))
        for path in files:
            archive.writestr(f"{_LIBRARY}/{path.name}", path.read_bytes())
    return data.getvalue()
