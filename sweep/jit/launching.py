"""This module repeats a recording's launches on real operands."""

import ctypes
import math
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any

from sweep.core.errors import Unsupported
from sweep.core.operands import Operands
from sweep.core.tensor import ELEMENT_TYPES
from sweep.jit.mistakes import explain
from sweep.jit.recording import Binary, Locate, Pointer, Recording, Table, TensorMap
from sweep.runtimes.base import Runtime
from sweep.runtimes.gpu import TENSOR_MAP_BYTES, GpuRuntime

# From Triton's numbers for a tensor map's types to CUDA's, where they differ.
_CUDA_MAP_TYPES = {8: 10, 9: 8, 10: 9}


class Tables:
    """Tables holds one problem's constant data on the device."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._addresses: dict[Hashable, int] = {}

    def upload(self, table: Table) -> int:
        if table.key not in self._addresses:
            data = table.make().tobytes()
            self._addresses[table.key] = self._runtime.allocate(len(data))
            self._runtime.write(self._addresses[table.key], data)
        return self._addresses[table.key]

    def close(self) -> None:
        self._runtime.synchronize()
        while self._addresses:
            self._runtime.free(self._addresses.popitem()[1])


def interpreted(recording: Recording, tables: Tables) -> Callable[[Operands], None]:
    """Returns a launch that runs in Triton's interpreter, on the CPU."""

    def launch(operands: Operands) -> None:
        for call in recording.calls:
            try:
                call.interpret(lambda address: recording.locator(address, tables.upload)(operands))
            except Exception as error:
                raise Unsupported(explain(error)) from error

    return launch


def _map_setter(
    gpu: GpuRuntime, wanted: TensorMap, locate: Locate, value: Any
) -> Callable[[Operands], object]:
    about = wanted.described

    @cache
    def encoded(address: int) -> bytes:
        dtype = _CUDA_MAP_TYPES.get(about["elem_type"], about["elem_type"])
        strides_bytes = [each * about["elem_size"] for each in wanted.strides]
        tile, swizzle = about["block_size"], about["swizzle"]
        return gpu.tensor_map(address, dtype, wanted.shape, strides_bytes, tile, swizzle)

    return lambda operands: ctypes.memmove(value, encoded(locate(operands)), TENSOR_MAP_BYTES)


def on_gpu(
    recording: Recording,
    binaries: Mapping[str, Binary],
    load: Callable[[Binary], Any],
    gpu: GpuRuntime,
    tables: Tables,
) -> Callable[[Operands], None]:
    """Returns a launch of the binaries. `load` returns a binary's function on the device."""
    pointers: dict[int, tuple[ctypes.c_void_p, Locate]] = {}
    map_setters, steps = [], []
    for call in recording.calls:
        binary, scratch, values = binaries[call.key], Pointer(0), list[Any]()
        if scratch_bytes := binary.scratch_bytes * math.prod(call.grid):
            scratch = Pointer(recording.empty([scratch_bytes], ELEMENT_TYPES["uint8"]).address)
        for each in call.arguments(binary, scratch):
            if isinstance(each, Pointer):
                locate = recording.locator(each.address, tables.upload)
                values.append(pointers.setdefault(each.address, (ctypes.c_void_p(), locate))[0])
            elif isinstance(each, TensorMap):
                values.append((ctypes.c_uint8 * TENSOR_MAP_BYTES)())
                locate = recording.locator(each.address, tables.upload)
                map_setters.append(_map_setter(gpu, each, locate, values[-1]))
            else:
                values.append(each)
        if all(call.grid):
            steps.append(
                gpu.bind(load(binary), call.grid, binary.threads, values, binary.lds_bytes)
            )
    located = list(pointers.values())

    def launch(operands: Operands) -> None:
        for pointer, locate in located:
            pointer.value = locate(operands)
        for set_map in map_setters:
            set_map(operands)
        for step in steps:
            step()

    return launch
