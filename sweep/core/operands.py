"""This module defines the matrices in a device's memory that one launch reads and writes."""

import ctypes
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.core.dtypes import DTYPES, numpy_type
from sweep.core.layout import Layout
from sweep.core.packing import Packing, unpack
from sweep.core.tensor import ELEMENT_TYPES, Tensor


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
    runtime: str = "cpu"  # whose memory it is in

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

    def tensor(self) -> Tensor:
        """Returns the memory as (batch, rows, cols). Two `f4` along a column share a uint8.

        A matrix that no strides describe, such as a swizzled one, comes as its bytes.
        """
        dtype, rows, cols, ld, stride, batch = self.layout
        element, steps = ELEMENT_TYPES.get(DTYPES[dtype].numpy_name), (stride, 1, ld)
        if self.packing:
            order, bits, ld, stride, _, _ = self.packing
            steps = (stride, 1, ld) if order == "columns" else (stride, ld, 1)
            if (order, bits) == ("columns", 4) and not (rows % 2 or ld % 2 or stride % 2):
                element, rows, steps = ELEMENT_TYPES["uint8"], rows // 2, (stride // 2, 1, ld // 2)
            elif order not in ("columns", "rows") or bits < 8:
                element = None
        if not element:
            return Tensor(
                self.address, ELEMENT_TYPES["uint8"], (self.size_bytes,), (1,), self.runtime
            )
        return Tensor(self.address, element, (batch, rows, cols), steps, self.runtime)

    def __dlpack__(self, **options: Any) -> Any:
        return self.tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.tensor().__dlpack_device__()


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
    # Those of each of the problem's `parts`, if it has several. The other fields are the first's.
    members: tuple["Operands", ...] = ()
    # In MoE: a column for each token, with its experts and their weights. A token's number times
    # top_k, plus the row, is that pair's column of D. `sorted_pairs` lists those by expert, and
    # `expert_starts` says where each expert's begin in it, and where the last one's end.
    topk_ids: Matrix | None = None
    topk_weights: Matrix | None = None
    sorted_pairs: Matrix | None = None
    expert_starts: Matrix | None = None
    forms: Mapping["Form", Matrix] = {}  # inputs again, as some provider asked for them

    @classmethod
    def of(cls, matrices: Mapping[Any, Matrix], workspace: Span) -> "Operands":
        """Returns the operands from matrices by name or form. D stands for an absent C."""
        forms = {key: each for key, each in matrices.items() if isinstance(key, Form)}
        found: dict[str, Any] = {key: each for key, each in matrices.items() if key not in forms}
        found = {"c": found["d"], "bias": None} | found
        return cls(**found, workspace=workspace, forms=forms)


class Form(NamedTuple):
    """A Form is an input, by its name in `Operands`, packed as one provider wants it."""

    name: str
    packing: Packing
