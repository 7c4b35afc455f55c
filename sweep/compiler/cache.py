"""This module keeps compiled code on disk, in a folder that any number of processes may share."""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

import msgpack

from sweep.compiler.code import CompiledCode, Resources

_LAYOUT = "kernels-1"  # a new layout of the files takes a new folder
_CHECKSUM_BYTES = 32


def cache_folder() -> Path | None:
    with suppress(RuntimeError):  # there may be no home
        if chosen := os.environ.get("SWEEP_CACHE"):
            return Path(chosen).expanduser().absolute()
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gemm-sweep")
    return None


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


class Cache:
    """A Cache stores compiled code on disk, in one file for each key.

    It never raises: what cannot be read is missing, and what cannot be written is not kept.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def _path(self, key: str) -> Path:
        if not self._folder:
            raise FileNotFoundError(key)
        return self._folder / _LAYOUT / key[:2] / key

    def get(self, key: str) -> CompiledCode | None:
        with suppress(OSError):
            data = self._path(key).read_bytes()
            if data[:_CHECKSUM_BYTES] == _checksum(key, content := data[_CHECKSUM_BYTES:]):
                packed, functions = msgpack.unpackb(content)
                resources = {name: Resources(*fields) for name, fields in functions.items()}
                return CompiledCode(key, packed, resources)
        return None

    def put(self, compiled: CompiledCode) -> None:
        """Stores the code. A failure is not stored, since the machine may be its cause."""
        if compiled.failure:
            return
        content = msgpack.packb([compiled.packed, dict(compiled.resources)])
        with suppress(OSError):
            path = self._path(compiled.key)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{uuid.uuid4().hex}.partial")
            try:
                draft.write_bytes(_checksum(compiled.key, content) + content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
