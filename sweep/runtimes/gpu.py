"""This module holds what HIP and CUDA share: the timer and our own kernels."""

import ctypes
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from importlib import resources
from itertools import cycle
from typing import Any

from sweep.core.errors import DeviceError, SweepError, Unsupported
from sweep.core.workload import GPU_ROTATING_BYTES
from sweep.runtimes.base import Burst, Graph, Runtime
from sweep.runtimes.gpu_arithmetic import GpuArithmetic

# Queueing a group takes a few milliseconds. The limit matters when a launch waits for the device,
# as loading code can: the gate and the launch would otherwise wait for each other.
_GATE_LIMIT_NS = 100_000_000
_GATE_ATTEMPTS = 3
_SLICES_QUEUED = 3
# If queueing takes this share of the device's time, this often in a row, the host sets the pace.
_HOST_BOUND_SHARE, _HOST_BOUND_SLICES = 0.8, 3
TENSOR_MAP_BYTES = 128

Extent = int | Sequence[int]  # of a grid or a workgroup, along up to three axes


def three_axes(extent: Extent) -> tuple[int, ...]:
    return (*([extent] if isinstance(extent, int) else extent), 1, 1)[:3]


def checked(result: tuple[Any, ...]) -> Any:
    """Returns the values that follow the status in a binding's result. Raises DeviceError."""
    if result[0]:
        raise DeviceError(result[0].name)
    return result[1] if len(result) == 2 else result[1:]


def kernel_source(*file_names: str) -> str:
    folder = resources.files("sweep.runtimes") / "kernels"
    return "".join((folder / name).read_text("utf-8") for name in ("portable.hip", *file_names))


def own_kernels_source() -> str:
    return kernel_source("timing.hip", "arithmetic.hip", "reference.hip")


class GpuRuntime(Runtime):
    """GpuRuntime is the base class of the HIP and CUDA runtimes, which add only their bindings.

    It queues timed launches behind a gate, a kernel that waits until the host has queued them all.
    """

    default_rotating_bytes = GPU_ROTATING_BYTES
    slowest_flops_per_s = 2e10
    slowest_elements_per_s = 1e8
    queue_depth = 200  # a full queue blocks the host, which then cannot open the gate
    asynchronous = True
    slice_us, most_launches_per_slice = 2000, 64
    # An H100 caps its mean power over a second. So it first runs above the cap, then far below.
    warm_up_s = 1.2

    def __init__(self, target: str) -> None:
        """Loads our own kernels. A subclass calls this once it has set `device` and `stream`."""
        self.compiler = self.codes.compilers.find(target)
        self._module = self.load(self.compile(own_kernels_source()))
        self._kernels: dict[str, Any] = {}
        self._events = [self._create_event() for _ in range(self.queue_depth + 1)]
        host_address, self._gate_address = self._allocate_mapped(8)
        self._gate_words = (ctypes.c_uint32 * 2).from_address(host_address)
        self.arithmetic = GpuArithmetic(self)
        self.flush_instruction_cache()  # loads its code, which must not happen behind the gate

    def compile(self, source: str) -> bytes:
        """Returns a code object for this device. Raises SweepError with the compiler's reason."""
        with closing(self.compiler):
            compiled = self.compiler.compile(source)
        if compiled.failure:
            raise SweepError(compiled.failure)
        return compiled.code

    def launch(self, function: Any, blocks: int, threads: int, arguments: Sequence[Any]) -> None:
        self.bind(function, blocks, threads, arguments)()

    def run_kernel(self, name: str, blocks: int, threads: int, *arguments: Any) -> None:
        """Launches one of our own kernels, with ctypes arguments."""
        if name not in self._kernels:
            self._kernels[name] = self.function(self._module, name)
        self.launch(self._kernels[name], blocks, threads, arguments)

    def flush_instruction_cache(self) -> None:
        # The grid of hipBLASLt's own benchmarks, whose times include it.
        blocks = 60 * self.device.compute_units
        self.run_kernel("flush_instruction_cache", blocks, 64, ctypes.c_uint32())

    def time_us(self, bursts: Sequence[Burst]) -> list[float]:
        for _ in range(_GATE_ATTEMPTS):
            times_us = self._time_behind_gate(bursts)
            if not self._gate_words[1]:
                return times_us
        self.launch_cost_leaked = True
        return times_us

    def _time_behind_gate(self, bursts: Sequence[Burst]) -> list[float]:
        events = iter(self._events)
        self._gate_words[0] = self._gate_words[1] = 0
        limit = ctypes.c_uint64(_GATE_LIMIT_NS)
        self.run_kernel("gate", 1, 1, ctypes.c_void_p(self._gate_address), limit)
        spans = []
        try:
            self._record(start := next(events))
            for enqueue, announce, lead_in in bursts:
                announce()
                if lead_in:
                    lead_in()
                    self._record(start := next(events))
                enqueue()
                self._record(stop := next(events))
                spans.append((announce, start, stop))
                start = stop
        finally:
            self._gate_words[0] = 1
        times_us = []
        for announce, start, stop in spans:
            announce()
            times_us.append(1e3 * self._await_elapsed_ms(start, stop))
        return times_us

    def sustain(self, burst: Burst) -> Generator[float, None, None]:
        events, queued, host_bound = cycle(self._events), deque[tuple[Any, Any, float]](), 0
        self._record(start := next(events))
        while host_bound < _HOST_BOUND_SLICES:
            burst.announce()
            began_s = time.perf_counter()
            burst.enqueue()
            self._record(stop := next(events))
            queued.append((start, stop, 1e6 * (time.perf_counter() - began_s)))
            start = stop
            if len(queued) == _SLICES_QUEUED:
                first, last, host_us = queued.popleft()
                device_us = 1e3 * self._await_elapsed_ms(first, last)
                host_bound = host_bound + 1 if host_us > _HOST_BOUND_SHARE * device_us else 0
                yield device_us
        # The device waits for the host in any case, and the gate keeps that out of the times.
        yield from super().sustain(burst)

    def capture(self, enqueue: Callable[[], None]) -> Graph:
        self._begin_capture()
        try:
            enqueue()
        finally:
            graph = self._end_capture()
        return graph

    @classmethod
    @abstractmethod
    def compile_target(cls) -> str:
        """Returns the compile target of the first visible device, without opening the device."""

    @abstractmethod
    def load(self, code: bytes) -> Any: ...

    @abstractmethod
    def unload(self, module: Any) -> None:
        """Unloads a module. None of its functions may be queued."""

    @abstractmethod
    def function(self, module: Any, name: str) -> Any: ...

    @abstractmethod
    def bind(
        self,
        function: Any,
        blocks: Extent,
        threads: Extent,
        arguments: Sequence[Any],
        dynamic_lds_bytes: int = 0,
    ) -> Callable[[], None]:
        """Returns a function that queues a launch, and reads the ctypes arguments each time."""

    def tensor_map(
        self,
        address: int,
        dtype: int,
        shape: Sequence[int],
        strides_bytes: Sequence[int],
        tile: Sequence[int],
        swizzle: int,
    ) -> bytes:
        """Returns the argument that describes a tensor to TMA. The last axis is contiguous."""
        raise Unsupported("only NVIDIA's GPUs have tensor maps")

    @abstractmethod
    def _allocate_mapped(self, size_bytes: int) -> tuple[int, int]:
        """Returns the host and device addresses of memory that a running kernel sees change."""

    @abstractmethod
    def _create_event(self) -> Any: ...

    @abstractmethod
    def _record(self, event: Any) -> None: ...

    @abstractmethod
    def _await_elapsed_ms(self, start: Any, stop: Any) -> float: ...

    @abstractmethod
    def _begin_capture(self) -> None: ...

    @abstractmethod
    def _end_capture(self) -> Graph: ...
