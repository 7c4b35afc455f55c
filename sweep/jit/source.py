"""This module lets a user's function launch kernels that are written in HIP or CUDA."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import cache, partial
from importlib import resources
from typing import Any

import numpy as np

from sweep.compiler.code import CompileFailed, Resources
from sweep.compiler.store import Compilers
from sweep.core.ids import digest
from sweep.core.tensor import Tensor
from sweep.jit.recording import Binary, Call, Pointer, current
from sweep.kernels.targets import Target
from sweep.runtimes.gpu import three_axes

SOURCE_SUFFIXES = ".hip", ".cu"
# The source files that travel with the kernel file that is being loaded, by their names in it.
attachments: ContextVar[Mapping[str, str]] = ContextVar("attachments")


class Source:
    """A Source is HIP or CUDA text, or the name of a .hip or .cu file beside the kernel's file.

    `source.name[grid, block](*arguments, **macros)` launches its `extern "C"` kernel of that name.
    A third item in the brackets is the bytes of dynamic shared memory.
    """

    def __init__(self, text: str) -> None:
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno
        if text.endswith(SOURCE_SUFFIXES):
            if text not in attachments.get({}):
                raise FileNotFoundError(f"{text} is not beside {file}, or its name is no literal")
            file, line, text = text, 1, attachments.get()[text]
        # The compiler then names the user's own file and line.
        self._text = f'#line {line} "{file}"\n{text}'

    def __getattr__(self, name: str) -> "_Function":
        if name.startswith("__"):
            raise AttributeError(name)
        return _Function(self._text, name)


class _Function:
    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = text, name

    def __getitem__(self, shape: Sequence[Any]) -> Any:
        return partial(self._record, *shape[:2], shape[2] if len(shape) > 2 else 0)

    def _record(self, grid: Any, block: Any, lds_bytes: int, /, *args: Any, **macros: Any) -> None:
        if not (recording := current()):
            raise TypeError("a Source cannot be launched by a function that has eager=True")
        defines = "".join(f"#define {name} {_macro(value)}\n" for name, value in macros.items())
        call = SourceCall(defines + self._text, self._name, grid, block, lds_bytes, args)
        recording.calls.append(call)


def _macro(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _argument(value: Any) -> Any:
    if value is None or isinstance(value, Tensor):
        return Pointer(value.address if value else 0)
    if isinstance(value, np.generic):
        dtype: Any = value.dtype
        return np.ctypeslib.as_ctypes_type(dtype)(value.item())
    if isinstance(value, int):
        return ctypes.c_int32(np.int32(value).item())  # numpy raises where it does not fit
    if isinstance(value, float):
        return ctypes.c_float(value)
    raise TypeError(f"a kernel takes tensors, numbers and None, and not {type(value).__name__}")


def _hip_names() -> str:
    return (resources.files(__package__) / "hip_names.hip").read_text("utf-8")


@cache
def _compilers() -> Compilers:
    return Compilers()


class SourceCall(Call):
    """A SourceCall is one recorded launch of a HIP or CUDA kernel."""

    def __init__(
        self, text: str, name: str, grid: Any, block: Any, lds_bytes: int, args: Sequence[Any]
    ) -> None:
        self._text, self._name, self._lds_bytes = text, name, lds_bytes
        self.grid, self._block = three_axes(grid), three_axes(block)
        self._arguments = list(map(_argument, args))
        self.key = digest([text, name, self._block, lds_bytes])

    def compile(self, target: Target) -> Binary:
        compiler = _compilers().find(target.arch)
        needs_names = compiler.toolchain.name == "clang"  # which runs without HIP's headers
        compiled = compiler.compile(_hip_names() * needs_names + self._text)
        if compiled.failure:
            raise CompileFailed(compiled.failure)
        if compiled.resources and self._name not in compiled.resources:
            raise CompileFailed(f'the source has no extern "C" kernel called {self._name}')
        used = compiled.resources.get(self._name, Resources(0, 0, 0, 0))
        launch = self._name, self._block, self._lds_bytes
        return Binary(compiled.code, *launch, used.registers, used.spilled_bytes, used.lds_bytes)

    def arguments(self, binary: Binary, scratch: Pointer) -> list[Any]:
        return self._arguments
