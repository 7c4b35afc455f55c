"""This module defines a strided view of device memory, for code that was written for PyTorch."""

import ctypes
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# DLPack's numbers. A type's is its code and its bits.
_DEVICES = {"cpu": 1, "cuda": 2, "hip": 10}
_TYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    "uint8": (1, 8),
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    **{f"complex{bits}": (5, bits) for bits in (64, 128)},
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2": (12, 8),
    "float8_e5m2fnuz": (13, 8),
    "float8_e8m0fnu": (14, 8),
}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_BEFORE_VERSIONED_TENSOR_BYTES = 32
NO_MEMORY = "recording"  # in place of a runtime, where launches are only being recorded


class _DLTensorStart(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        *((name, ctypes.c_uint8) for name in ("code", "bits")),
    )


@dataclass(frozen=True)
class ElementType:
    """An ElementType stands for one of PyTorch's dtypes, whose name Triton goes by."""

    name: str

    @property
    def itemsize(self) -> int:
        return _TYPES[self.name][1] // 8

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name

    def __str__(self) -> str:
        return f"torch.{self.name}"


ELEMENT_TYPES = {name: ElementType(name) for name in _TYPES}


@dataclass(frozen=True)
class TensorDevice:
    """A TensorDevice stands for PyTorch's device, which says "cuda" for AMD's GPUs too."""

    type: str
    index: int = 0


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """A Tensor is a view of memory that someone else owns. Its strides count elements.

    It describes itself as a PyTorch tensor does, and speaks DLPack. It has no arithmetic.
    """

    address: int
    dtype: ElementType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    runtime: str = "cpu"

    def data_ptr(self) -> int:
        return self.address

    def ptr_range(self) -> int:
        """Returns the bytes from the first element to the end of the last, which Triton asks."""
        last = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize if self.numel() else 0

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        return self.strides if axis is None else self.strides[axis]

    def numel(self) -> int:
        return math.prod(self.shape)

    def dim(self) -> int:
        return len(self.shape)

    ndim = property(dim)

    def element_size(self) -> int:
        return self.dtype.itemsize

    @property
    def device(self) -> TensorDevice:
        return TensorDevice("cpu" if self.runtime == "cpu" else "cuda")

    def is_contiguous(self) -> bool:
        steps = zip(self.shape, self.strides, contiguous_strides(self.shape), strict=True)
        return all(size == 1 or step == usual for size, step, usual in steps)

    @property
    def mT(self) -> "Tensor":
        """Returns the view with its last two axes swapped."""
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    T = mT

    def view(self, *shape: int) -> "Tensor":
        if -1 in shape:
            shape = tuple(self.numel() // -math.prod(shape) if n == -1 else n for n in shape)
        if not self.is_contiguous() or math.prod(shape) != self.numel():
            raise ValueError(f"{self.shape} with strides {self.strides} has no view {shape}")
        return replace(self, shape=shape, strides=contiguous_strides(shape))

    reshape = view

    def __getitem__(self, position: int) -> "Tensor":
        offset_bytes = range(self.shape[0])[position] * self.strides[0] * self.dtype.itemsize
        address = self.address + offset_bytes
        return replace(self, address=address, shape=self.shape[1:], strides=self.strides[1:])

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.runtime == NO_MEMORY:
            raise TypeError("the function reads its operands itself; give it eager=True")
        return _DEVICES[self.runtime], 0  # a worker sees one GPU

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: Any) -> Any:
        # numpy makes the capsule without reading the memory. It knows no GPU, and no narrow float.
        size = self.dtype.itemsize
        memory = memoryview((ctypes.c_uint8 * self.ptr_range()).from_address(self.address))
        strides = [step * size for step in self.strides]
        carrier = np.ndarray(self.shape, f"u{size}" if size <= 8 else "c16", memory, 0, strides)
        capsule = carrier.__dlpack__(max_version=max_version)
        if max_version and max_version[0] >= 1:
            start = _capsule_pointer(capsule, b"dltensor_versioned")
            start += _BEFORE_VERSIONED_TENSOR_BYTES
        else:
            start = _capsule_pointer(capsule, b"dltensor")
        described = _DLTensorStart.from_address(start)
        described.device_type, described.device_id = self.__dlpack_device__()
        described.code, described.bits = _TYPES[self.dtype.name]
        return capsule
