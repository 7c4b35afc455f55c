"""A folder on any pyarrow file system, in which files appear whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from sweep.errors import InputError, SweepError


class Files:
    def __init__(self, location: str) -> None:
        # For messages. A URI may carry a password.
        self.location = re.sub(r"(?<=://)[^?]*@", "", location)
        if "://" in location:
            try:
                self._system, self._root = fs.FileSystem.from_uri(location)
            except (pa.ArrowException, OSError) as error:
                cause = str(error).replace(location, self.location)
                raise InputError(
                    "-o",
                    f"{self.location} cannot be used ({cause}); give a path, or a URI such as s3://bucket/run",
                ) from error
        else:
            self._system, self._root = (
                fs.LocalFileSystem(),
                str(Path(location).expanduser().absolute()),
            )
        self.local = Path(self._root) if isinstance(self._system, fs.LocalFileSystem) else None

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}".rstrip("/")

    @contextmanager
    def _explained(self, action: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else str(error)
            raise SweepError(
                f"cannot {action} {self.location.partition('?')[0].rstrip('/')}/{name}: {cause}. "
                "What is stored is safe: mend that and run the same command, or choose another -o"
            ) from error

    def make_folder(self, name: str = "") -> None:
        with self._explained("create", name):
            self._system.create_dir(self._path(name))

    def names(self, folder: str = "") -> list[str]:
        with self._explained("list", folder):
            found = self._system.get_file_info(
                fs.FileSelector(self._path(folder), allow_not_found=True)
            )
        return sorted(info.base_name for info in found)

    def read(self, name: str) -> bytes | None:
        with (
            self._explained("read", name),
            suppress(FileNotFoundError),
            self._system.open_input_stream(self._path(name), compression=None) as stream,
        ):
            return bytes(stream.read())
        return None

    def open(self, name: str) -> pa.NativeFile:
        with self._explained("read", name):
            return self._system.open_input_file(self._path(name))

    def remove(self, name: str) -> None:
        with self._explained("remove", name), suppress(FileNotFoundError):
            self._system.delete_file(self._path(name))

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        with self.writing(name) as stream:
            stream.write(data)

    @contextmanager
    def writing(self, name: str) -> Iterator[pa.NativeFile]:
        path = Path(self._path(name))
        # An object store shows an object only once it is complete, so it needs no renaming.
        whole_by_itself = self._system.type_name in ("s3", "gcs")
        partial = (
            self._path(name) if whole_by_itself else str(path.with_name(f".{path.name}.partial"))
        )
        with self._explained("write", name):
            try:
                with self._system.open_output_stream(partial, compression=None) as stream:
                    yield stream
                if not whole_by_itself:
                    self._sync(partial)
                    self._system.move(partial, self._path(name))
                    self._sync(str(path.parent))
            except BaseException:
                with suppress(OSError):
                    self._system.delete_file(partial)
                raise

    def _sync(self, path: str) -> None:
        if self.local:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
