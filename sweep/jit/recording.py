"""This module records a program's launches, and the memory that they use besides the operands."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sweep.core.errors import Unsupported
from sweep.core.operands import Form, Matrix, Operands, Span
from sweep.core.packing import round_up
from sweep.core.problem import Problem
from sweep.core.tensor import ELEMENT_TYPES, NO_MEMORY, ElementType, Tensor, contiguous_strides
from sweep.jit.program import Config, Program
from sweep.kernels.targets import Target

# While recording, an address is a buffer's number in its high bits, and an offset in the rest.
_OFFSET_BITS = 40
_ALIGNMENT = 256

Locate = Callable[[Operands], int]  # returns an address among real operands


class Binary(msgspec.Struct, frozen=True):
    """A Binary is one compiled kernel, with what its launch needs to know."""

    code: bytes
    function: str
    threads: tuple[int, ...]
    lds_bytes: int  # dynamic
    registers: int
    spilled_bytes: int  # per thread
    static_lds_bytes: int = 0
    parameters: int = 0  # Triton's: those of the function and those that it adds
    scratch_bytes: int = 0  # Triton's: of global memory, per workgroup
    tensor_maps: list[dict[str, Any]] = []  # Triton's: one for each descriptor


class Pointer(NamedTuple):
    """A Pointer is an argument that holds an address from the recording."""

    address: int


class TensorMap(NamedTuple):
    """A TensorMap is an argument that describes a tensor to NVIDIA's TMA unit."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    described: dict[str, Any]  # by Triton's compiler


class Call(ABC):
    """A Call is one recorded launch."""

    grid: tuple[int, ...]  # of workgroups
    key: str  # equal for calls that one binary serves

    @abstractmethod
    def compile(self, target: Target) -> Binary: ...

    @abstractmethod
    def arguments(self, binary: Binary, scratch: Pointer) -> list[Any]:
        """Returns the kernel's arguments: Pointers, TensorMaps and ctypes values."""

    def interpret(self, resolve: Callable[[int], int]) -> None:
        """Runs the kernel on the CPU. `resolve` turns a recorded address into a real one."""
        raise Unsupported("HIP and CUDA source needs a GPU")


class Table(NamedTuple):
    """A Table is constant data that a kernel reads. Equal keys in one problem mean equal data."""

    key: Hashable
    make: Callable[[], NDArray[np.int32]]


class Temporary(NamedTuple):
    """A Temporary is a buffer that the launches pass among themselves."""

    size_bytes: int


@dataclass
class Recording:
    """A Recording holds the launches of one config on one problem."""

    target: Target
    buffers: list[Locate | Table | Temporary]  # by number
    calls: list[Call] = field(default_factory=list)

    def _add(self, buffer: Table | Temporary, shape: Sequence[int], dtype: ElementType) -> Tensor:
        self.buffers.append(buffer)
        address = len(self.buffers) << _OFFSET_BITS
        return Tensor(address, dtype, tuple(shape), contiguous_strides(tuple(shape)), NO_MEMORY)

    def empty(self, shape: Sequence[int], dtype: ElementType) -> Tensor:
        """Returns a tensor that lies in the workspace."""
        return self._add(Temporary(math.prod(shape) * dtype.itemsize), shape, dtype)

    def table(self, key: Hashable, length: int, make: Callable[[], NDArray[np.int32]]) -> Tensor:
        return self._add(Table(key, make), [length], ELEMENT_TYPES["int32"])

    def alias(self, temporary: Tensor, output: Tensor) -> None:
        """Has the launches write to an output, where a server made a tensor for its result."""
        assert (temporary.shape, temporary.dtype) == (output.shape, output.dtype)
        self.buffers[split(temporary.address)[0]] = self.buffers[split(output.address)[0]]

    @property
    def workspace_bytes(self) -> int:
        return self.workspace_offset(len(self.buffers))

    def workspace_offset(self, number: int) -> int:
        earlier = (each for each in self.buffers[:number] if isinstance(each, Temporary))
        return sum(round_up(each.size_bytes, _ALIGNMENT) for each in earlier)

    def locator(self, address: int, upload: Callable[[Table], int]) -> Locate:
        """Returns what finds a recorded address among real operands."""
        if not address:
            return lambda _: 0
        number, offset = split(address)
        if not 0 <= number < len(self.buffers):
            raise Unsupported("it passes memory of its own to a kernel; use `workspace`")
        if isinstance(buffer := self.buffers[number], Table):
            fixed = upload(buffer) + offset
            return lambda _: fixed
        if isinstance(buffer, Temporary):
            offset += self.workspace_offset(number)
            return lambda operands: operands.workspace.address + offset
        return (lambda operands: buffer(operands) + offset) if offset else buffer


_current: ContextVar[Recording] = ContextVar("recording")


def split(address: int) -> tuple[int, int]:
    """Returns the buffer's number and the offset."""
    return (address >> _OFFSET_BITS) - 1, address % 2**_OFFSET_BITS


def current() -> Recording | None:
    return _current.get(None)


def _address_of(part: int, name: str | Form, operands: Operands) -> int:
    own = operands.members[part] if operands.members else operands
    return own.forms[name].address if isinstance(name, Form) else int(getattr(own, name).address)


@lru_cache(64)
def _without_memory(problem: Problem, forms: tuple[Form, ...]) -> tuple[Operands, list[Locate]]:
    locators: list[Locate] = [lambda operands: operands.workspace.address]
    parts = []
    for position, part in enumerate(problem.parts):
        matrices: dict[Any, Matrix] = {**part.operation.inputs(), **part.operation.outputs()}
        matrices |= {form: Matrix(0, matrices[form.name].layout, form.packing) for form in forms}
        for name, matrix in matrices.items():
            locators.append(partial(_address_of, position, name))
            address = len(locators) << _OFFSET_BITS
            matrices[name] = matrix._replace(address=address, runtime=NO_MEMORY)
        parts.append(Operands.of(matrices, Span(1 << _OFFSET_BITS, 0)))
    return problem.operation.joined(parts), locators


def record(program: Program, problem: Problem, config: Config, target: Target) -> Recording:
    operands, locators = _without_memory(problem, tuple(program.forms(problem)))
    token = _current.set(recording := Recording(target, list(locators)))
    try:
        program.launch(problem, operands, config, target)
    finally:
        _current.reset(token)
    return recording
