"""As much of PyTorch as aiter's provider uses. tests/servers/real has the real one."""

import ctypes
import math
from dataclasses import dataclass, replace
from types import SimpleNamespace

from tests.standin import aiter_kernels


@dataclass(frozen=True)
class dtype:
    name: str
    itemsize: int

    def __str__(self):
        return f"torch.{self.name}"


@dataclass(frozen=True)
class Tensor:
    address: int
    dtype: dtype
    shape: tuple
    owner: object = None
    device = "cuda"

    def data_ptr(self):
        return self.address

    def view(self, *shape):
        if isinstance(shape[0], dtype):
            return replace(self, dtype=shape[0], shape=(self.shape[0] // shape[0].itemsize,))
        assert math.prod(shape) == math.prod(self.shape)
        return replace(self, shape=shape)

    def copy_(self, other):
        aiter_kernels.copy(self, other)


def from_dlpack(tensor):
    assert tensor.__dlpack_device__() == (10, 0)
    return Tensor(tensor.address, dtype("uint8", 1), tensor.shape)


def zeros(*shape, dtype, device):
    memory = ctypes.create_string_buffer(math.prod(shape) * dtype.itemsize)
    return Tensor(ctypes.addressof(memory), dtype, shape, memory)


empty = zeros
cuda = SimpleNamespace(ExternalStream=int, set_stream=aiter_kernels.set_stream)
