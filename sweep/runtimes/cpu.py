"""This module treats the host as a device."""

import ctypes
import mmap
import platform
import time
from collections.abc import Callable, Sequence

import numpy as np
import psutil
from numpy.typing import NDArray

from sweep.core.errors import OutOfMemory, Unsupported
from sweep.core.operands import Span, host_bytes
from sweep.core.units import MIB, format_bytes
from sweep.runtimes.base import Burst, Device, Graph, Runtime
from sweep.runtimes.cpu_arithmetic import CpuArithmetic


class CpuRuntime(Runtime):
    """CpuRuntime is the host's runtime. Launches run at once and are timed by the host's clock."""

    name = "cpu"
    default_rotating_bytes = 64 * MIB
    slowest_flops_per_s = 1e8
    slowest_elements_per_s = 1e6
    queue_depth = 2**31
    asynchronous = False
    slice_us, most_launches_per_slice = 200, 4
    flush_notice = "the CPU has no instruction-cache flush, so flushes do nothing here"

    def __init__(self) -> None:
        machine = platform.machine()
        self.device = Device("cpu", f"{machine} CPU", machine, 1, psutil.virtual_memory().total)
        self.versions = {}
        self.arithmetic = CpuArithmetic()
        self._mappings: dict[int, mmap.mmap] = {}

    @classmethod
    def device_count(cls) -> int:
        return 1

    def allocate(self, size_bytes: int) -> int:
        try:
            mapping = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE)
        except OSError as error:
            raise OutOfMemory(f"cannot allocate {format_bytes(size_bytes)}") from error
        address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        self._mappings[address] = mapping
        return address

    def free(self, address: int) -> None:
        self._mappings.pop(address).close()

    def free_bytes(self) -> int:
        # numpy's temporaries, some in float64, come out of the same memory as the operands.
        return psutil.virtual_memory().available // 4

    def set_bytes(self, span: Span, value: int) -> None:
        ctypes.memset(span.address, value, span.size_bytes)

    def copy(self, target: int, source: Span) -> None:
        ctypes.memmove(target, *source)

    def read(self, span: Span) -> NDArray[np.uint8]:
        return host_bytes(*span).copy()

    def write(self, target: int, data: bytes) -> None:
        ctypes.memmove(target, data, len(data))

    def synchronize(self) -> None:
        pass

    def time_us(self, bursts: Sequence[Burst]) -> list[float]:
        times_us = []
        for burst in bursts:
            burst.announce()
            if burst.lead_in:
                burst.lead_in()
            start_ns = time.perf_counter_ns()
            burst.enqueue()
            times_us.append((time.perf_counter_ns() - start_ns) / 1e3)
        return times_us

    def flush_instruction_cache(self) -> None:
        pass

    def capture(self, enqueue: Callable[[], None]) -> Graph:
        raise Unsupported("the CPU has no graphs")
