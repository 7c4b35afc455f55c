"""This module reads a folder that TensileCreateLibrary built: its identity and its solutions."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from sweep.core.errors import InputError
from sweep.tensile.checkout import CLASSIC, LITE
from sweep.tensile.generator import Generator

_OPTION = "--library"
_REMEDY = "give the output folder of `TensileCreateLibrary --library-format msgpack`"
_MASTER = re.compile(r"TensileLibrary(?:(?:_lazy)?_(gfx[0-9a-f]+))?\.dat(?:\.zlib)?")


class Library(NamedTuple):
    """A Library is a built folder of kernels, which hipBLASLt or rocBLAS can be pointed at."""

    root: Path
    generator: Generator
    digest: str  # of its content

    def folder_for(self, arch: str) -> Path:
        """Returns the folder that the loader wants. Raises InputError if there is none."""
        masters = _masters(self.root)
        if not (folder := masters.get(arch) or masters.get(None)):
            raise InputError(
                _OPTION,
                f"{self.root} was built for {', '.join(map(str, masters))}, and the GPU is {arch}; "
                f"build it with --architecture {arch}",
            )
        return folder


def _masters(root: Path) -> dict[str | None, Path]:
    """Returns the folder of each architecture's main file. None stands for any architecture."""
    folders = [
        root,
        root / "library",
        *sorted(root.glob("gfx*")),
        *sorted(root.glob("library/gfx*")),
    ]
    paths = (path for folder in folders for path in sorted(folder.glob("TensileLibrary*.dat*")))
    return {found[1]: path.parent for path in paths if (found := _MASTER.fullmatch(path.name))}


def _solutions(folder: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.glob("TensileLibrary*.dat*")):
        try:
            data = path.read_bytes()
            data = zlib.decompress(data) if path.suffix == ".zlib" else data
            for each in msgpack.unpackb(data, strict_map_key=False).get("solutions") or ():
                yield {**each, "index": int(each["index"]), "name": str(each["name"])}
        except (OSError, ValueError, KeyError, TypeError, AttributeError, zlib.error) as error:
            raise InputError(str(path), "is damaged or cannot be read; build it again") from error


def solution_names(folder: Path) -> dict[int, str]:
    """Returns the name of each solution, by the index that the files give it."""
    return {each["index"]: each["name"] for each in _solutions(folder)}


def open_library(given: str) -> Library:
    root = Path(given).expanduser().absolute()
    if not (folders := sorted(set(_masters(root).values()))):
        state = "has no TensileLibrary_lazy_gfx*.dat" if root.is_dir() else "is no folder"
        raise InputError(_OPTION, f"{given} {state}; {_REMEDY}")
    if not (first := next(_solutions(folders[0]), None)):
        raise InputError(_OPTION, f"{given} holds no solution; {_REMEDY}")
    hasher = hashlib.sha256()
    try:
        for path in (path for each in folders for path in sorted(each.iterdir()) if path.is_file()):
            with path.open("rb") as stream:
                hasher.update(path.name.encode() + hashlib.file_digest(stream, "sha256").digest())
    except OSError as error:
        raise InputError(_OPTION, f"{error.filename} cannot be read ({error.strerror})") from error
    return Library(root, LITE if "kernelName" in first else CLASSIC, hasher.hexdigest()[:16])
