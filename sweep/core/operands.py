"""This module defines the matrices in a device's memory that one launch reads and writes."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.core.dtypes import numpy_type
from sweep.core.layout import Layout
from sweep.core.packing import Packing, unpack


def host_bytes(address: int, size_bytes: int) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview((ctypes.c_uint8 * size_bytes).from_address(address)), np.uint8)


class Span(NamedTuple):
    """A Span is a range of bytes in the device's memory."""

    address: int
    size_bytes: int


class Matrix(NamedTuple):
    """A Matrix is a batch of matrices in the device's memory."""

    address: int
    layout: Layout
    packing: Packing | None = None  # where the elements lie, if that is not as `layout` says

    @property
    def size_bytes(self) -> int:
        return self.packing.size_bytes if self.packing else self.layout.span_bytes

    def array(self) -> NDArray[Any]:
        """Returns a writable (batch, rows, cols) view. It works only on the CPU's memory.

        Of an input that is tiled, or whose elements are smaller than a byte, it returns a copy.
        """
        if self.packing:
            return unpack(host_bytes(self.address, self.size_bytes), self.packing, self.layout)
        dtype, rows, cols, ld, stride, batch = self.layout
        size = self.layout.element_bytes
        return np.ndarray(
            (batch, rows, cols),
            numpy_type(dtype),
            host_bytes(self.address, self.layout.span_bytes),
            strides=(stride * size, size, ld * size),
        )


class Operands(NamedTuple):
    """Operands are what one launch reads and writes.

    When beta is 0, `c` may be `d` and must not be read.
    """

    a: Matrix
    b: Matrix
    c: Matrix
    d: Matrix
    bias: Matrix | None
    workspace: Span
    scale_a: Matrix | None = None
    scale_b: Matrix | None = None
    scale_c: Matrix | None = None
    scale_d: Matrix | None = None
    alpha_vector: Matrix | None = None
    e: Matrix | None = None
    compressed: Matrix | None = None  # a library's own form of an input, as bytes
    bias_gradient: Matrix | None = None
    amax: Matrix | None = None
    # Of a group, those of each member that is not empty. The fields above are then the first's.
    members: tuple["Operands", ...] = ()
