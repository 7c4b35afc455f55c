"""This module loads further copies of hipBLASLt or rocBLAS, each with kernels of its own.

A library reads its folder of kernels once in a process, in place of the stock one. So a built
kernel can only be timed in turns with the stock default through a second copy. The dynamic loader
gives a file's code only one set of globals, so a copy has to be another file.
"""

import ctypes
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from pathlib import Path
from typing import Protocol

from sweep.compiler.cache import cache_folder
from sweep.compiler.toolchains import loaded_libraries
from sweep.core.errors import Unsupported
from sweep.core.ids import digest
from sweep.core.problem import Problem
from sweep.providers.base import Launch, Solution
from sweep.runtimes.base import Runtime
from sweep.tensile.checkout import LITE
from sweep.tensile.generator import Generator

# It marks what follows as the loading of a library, so that a crash is not blamed on a kernel.
LoadingGuard = Callable[[str], AbstractContextManager[None]]

_numbers = count()


def node_folder(name: str) -> Path:
    """Returns a folder that the processes of this node share."""
    return (cache_folder() or Path(tempfile.gettempdir(), f"gemm-sweep-{os.getuid()}")) / name


def _load_copy(name: str) -> ctypes.CDLL:
    (stock, *_) = sorted(loaded_libraries(f"lib{name}.so"))
    status = stock.stat()
    folder = node_folder("copies") / digest([str(stock), status.st_size, status.st_mtime_ns])
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{next(_numbers)}.so"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            Path(shutil.copyfile(stock, folder / "partial")).rename(path)
    # Without DEEPBIND, its calls to its own functions would reach the stock library's.
    return ctypes.CDLL(str(path), os.RTLD_LOCAL | os.RTLD_DEEPBIND)


class _Copy(Protocol):
    """A _Copy is a vendor's provider that runs on a copy of its library."""

    def by_file_index(self, problem: Problem, workspace_bytes: int) -> dict[int, Solution]: ...
    def prepare(self, problem: Problem, solution: Solution) -> Launch: ...
    def release(self, problem: Problem) -> None: ...


class LoadedLibrary:
    """A LoadedLibrary is one built folder of kernels, in a copy that is loaded at its first use."""

    def __init__(
        self, generator: Generator, folder: Path, runtime: Runtime, guard: LoadingGuard, fault: str
    ) -> None:
        """`fault` is the message for a loader that crashes on it."""
        self._generator, self._folder, self._runtime = generator, folder, runtime
        self._guard, self._fault = guard, fault
        self._copy: _Copy | None = None
        self._listed: dict[tuple[Problem, int], dict[int, Solution]] = {}

    def _start(self) -> _Copy:
        try:
            library = _load_copy(self._generator.provider)
        except OSError as error:
            raise Unsupported(
                f"{self._generator.library_title} cannot be copied to {node_folder('copies')} and "
                f"loaded there ({error}); set SWEEP_CACHE to a local disk with room"
            ) from error
        # These import the vendor's bindings.
        if self._generator is LITE:
            from sweep.providers.hipblaslt_copy import HipblasLtCopy

            return HipblasLtCopy(self._runtime, library)
        from sweep.providers.rocblas import Rocblas

        return Rocblas(self._runtime, library)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Releases differ in which call reads the variable, but none reads it after a listing."""
        variable = self._generator.path_variable
        stock_value, os.environ[variable] = os.environ.get(variable), str(self._folder)
        try:
            with self._guard(self._fault):
                yield
        finally:
            del os.environ[variable]
            os.environ.update({} if stock_value is None else {variable: stock_value})

    def solutions(self, problem: Problem, workspace_bytes: int) -> dict[int, Solution]:
        """Returns those that fit, by their index in the library's files. Raises Unsupported."""
        if (key := (problem, workspace_bytes)) not in self._listed:
            with self._loading():
                self._copy = self._copy or self._start()
                self._listed[key] = self._copy.by_file_index(problem, workspace_bytes)
        return self._listed[key]

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        assert self._copy
        return self._copy.prepare(problem, solution)

    def release(self, problem: Problem) -> None:
        self._listed = {key: each for key, each in self._listed.items() if key[0] != problem}
        if self._copy:
            self._copy.release(problem)
