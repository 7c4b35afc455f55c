"""This module reads and writes files on any pyarrow file system, local or remote."""

import os
import posixpath
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from sweep.core.errors import InputError, SweepError

# The password is matched loosely, since keys are pasted with their / and @ left as they are.
_CREDENTIALS = re.compile(r"(?<=://)([^/:@?]*):(.*?(?:@[^/?]*)?)@")


def _encoded(uri: str) -> str:
    return _CREDENTIALS.sub(lambda found: f"{found[1]}:{quote(found[2], safe='%')}@", uri, count=1)


def _without_secrets(uri: str) -> str:
    """Returns the URI without its credentials or its query, where Azure puts its token."""
    return _CREDENTIALS.sub("", uri, count=1).partition("?")[0]


class Files:
    """Files gives access to one folder, in which a file appears whole or not at all."""

    def __init__(self, location: str) -> None:
        self.location = location  # for messages
        if "://" in location:
            uri, self.location = _encoded(location), _without_secrets(location)
            try:
                self._system, self._root = fs.FileSystem.from_uri(uri)
            except (pa.ArrowException, OSError, ValueError, ImportError) as error:
                cause = str(error).replace(uri, self.location)
                raise InputError(
                    "-o",
                    f"{self.location} cannot be used ({cause}); "
                    "give a path, or a URI such as s3://bucket/run",
                ) from None  # the original quotes the whole URI
        else:
            self._system = fs.LocalFileSystem()
            self._root = str(Path(location).expanduser().absolute())
        self.local = Path(self._root) if isinstance(self._system, fs.LocalFileSystem) else None
        # An object store shows an object only once it is complete, and cannot rename cheaply.
        self._object_store = self._system.type_name in ("s3", "gcs")

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}".rstrip("/")

    @contextmanager
    def _explained(self, action: str, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            number = getattr(error, "errno", None)
            cause = os.strerror(number) if number else str(error).rstrip(".")
            raise SweepError(
                f"cannot {action} {self.location.rstrip('/')}/{name}: {cause}. "
                "What is stored is safe: mend that and run the same command, or choose another -o"
            ) from error

    def make_folder(self, name: str = "") -> None:
        with self._explained("create", name):
            self._system.create_dir(self._path(name))

    def names(self, folder: str = "") -> list[str]:
        selector = fs.FileSelector(self._path(folder), allow_not_found=True)
        with self._explained("list", folder):
            found = self._system.get_file_info(selector)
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
        opener = self._open_output if self._object_store else self._renamed_when_whole
        with self._explained("write", name), opener(self._path(name)) as stream:
            stream.write(data)

    @contextmanager
    def writing(self, name: str) -> Iterator[pa.NativeFile]:
        """Opens a file to write. If the block fails, an earlier file of this name is kept."""
        opener = self._uploaded_when_whole if self._object_store else self._renamed_when_whole
        with self._explained("write", name), opener(self._path(name)) as stream:
            yield stream

    def _open_output(self, path: str) -> pa.NativeFile:
        return self._system.open_output_stream(path, compression=None)

    @contextmanager
    def _uploaded_when_whole(self, path: str) -> Iterator[pa.NativeFile]:
        """Writes to a local file first, since closing an upload publishes even a partial one."""
        with tempfile.NamedTemporaryFile(prefix="sweep-") as spool:
            with pa.OSFile(spool.name, "wb") as stream:
                yield stream
            with pa.memory_map(spool.name) as whole, self._open_output(path) as upload:
                upload.write(whole.read_buffer())

    @contextmanager
    def _renamed_when_whole(self, path: str) -> Iterator[pa.NativeFile]:
        folder, name = posixpath.split(path)
        partial = posixpath.join(folder, f".{name}.partial")
        try:
            with self._open_output(partial) as stream:
                yield stream
            self._sync(partial)
            self._system.move(partial, path)
            self._sync(folder)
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
