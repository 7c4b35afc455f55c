"""This module drives AMD GPUs through the HIP runtime of hip-python."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rocm.bindings import hip

from sweep.core.errors import OutOfMemory, SweepError
from sweep.core.operands import Span
from sweep.core.rocm import load_library
from sweep.core.rocm_variables import recorded_variables
from sweep.core.units import format_bytes
from sweep.runtimes.base import Device, Graph
from sweep.runtimes.gpu import Extent, GpuRuntime, checked, three_axes

# hipEventDisableSystemFence, which hip-python does not export. Without it every event writes
# the caches back and invalidates them, and the next launch pays for that.
_EVENT_FOR_TIMING_ONLY = 0x20000000


class HipRuntime(GpuRuntime):
    """HipRuntime is the runtime of the first visible AMD GPU."""

    name = "hip"

    @classmethod
    def device_count(cls) -> int:
        load_library("amdhip64", "hipGetDevicePropertiesR0600")  # which ROCm 5 lacks
        status, devices = hip.hipGetDeviceCount()
        if status == hip.hipError_t.hipErrorNoDevice:
            return 0
        if status:
            raise SweepError(
                f"HIP does not start ({status.name}); check that rocminfo lists the GPUs"
            )
        return int(devices)

    @classmethod
    def compile_target(cls) -> str:
        """Returns the architecture with its features, as in gfx942:sramecc+:xnack-."""
        return str(checked(hip.hipGetDeviceProperties(0)).gcnArchName)

    def __init__(self) -> None:
        checked(hip.hipSetDevice(0))
        properties = checked(hip.hipGetDeviceProperties(0))
        target = self.compile_target()
        self.device = Device(
            runtime=self.name,
            name=properties.name or "AMD GPU",  # empty where libdrm does not know the card
            arch=target.split(":")[0],
            compute_units=properties.multiProcessorCount,
            memory_bytes=properties.totalGlobalMem,
            bus_id=str(checked(hip.hipDeviceGetPCIBusId(32, 0))).lower(),
        )
        self.versions = {"hip": str(checked(hip.hipRuntimeGetVersion())), "target": target}
        self.versions |= recorded_variables()
        self._stream = checked(hip.hipStreamCreateWithFlags(hip.hipStreamNonBlocking))
        self.stream = int(self._stream)
        super().__init__(target)

    def allocate(self, size_bytes: int) -> int:
        result = hip.hipMalloc(size_bytes)
        if result[0] == hip.hipError_t.hipErrorOutOfMemory:
            hip.hipGetLastError()  # or the next library call would take the error for its own
            raise OutOfMemory(f"cannot allocate {format_bytes(size_bytes)}")
        return int(checked(result))

    def free(self, address: int) -> None:
        checked(hip.hipFree(address))

    def free_bytes(self) -> int:
        return int(checked(hip.hipMemGetInfo())[0])

    def set_bytes(self, span: Span, value: int) -> None:
        checked(hip.hipMemsetAsync(span.address, value, span.size_bytes, self._stream))

    def copy(self, target: int, source: Span) -> None:
        kind = hip.hipMemcpyKind.hipMemcpyDeviceToDevice
        checked(hip.hipMemcpyAsync(target, *source, kind, self._stream))

    def read(self, span: Span) -> NDArray[np.uint8]:
        host = np.empty(span.size_bytes, np.uint8)
        kind = hip.hipMemcpyKind.hipMemcpyDeviceToHost
        checked(hip.hipMemcpyAsync(host.ctypes.data, *span, kind, self._stream))
        self.synchronize()
        return host

    def write(self, target: int, data: bytes) -> None:
        host, kind = np.frombuffer(data, np.uint8), hip.hipMemcpyKind.hipMemcpyHostToDevice
        checked(hip.hipMemcpyAsync(target, host.ctypes.data, len(data), kind, self._stream))
        self.synchronize()

    def synchronize(self) -> None:
        checked(hip.hipStreamSynchronize(self._stream))

    def load(self, code: bytes) -> Any:
        # HIP may read the image as late as the first launch, so the module keeps it alive.
        return checked(hip.hipModuleLoadData(code)), code

    def unload(self, module: Any) -> None:
        checked(hip.hipModuleUnload(module[0]))

    def function(self, module: Any, name: str) -> Any:
        return checked(hip.hipModuleGetFunction(module[0], name.encode()))

    def bind(
        self,
        function: Any,
        blocks: Extent,
        threads: Extent,
        arguments: Sequence[Any],
        dynamic_lds_bytes: int = 0,
    ) -> Callable[[], None]:
        shape = *three_axes(blocks), *three_axes(threads), dynamic_lds_bytes
        extra = tuple(arguments)
        return lambda: checked(
            hip.hipModuleLaunchKernel(function, *shape, self._stream, None, extra)
        )

    def _allocate_mapped(self, size_bytes: int) -> tuple[int, int]:
        flags = hip.hipHostMallocMapped | hip.hipHostMallocCoherent
        host = int(checked(hip.hipHostMalloc(size_bytes, flags)))
        return host, int(checked(hip.hipHostGetDevicePointer(host, 0)))

    def _create_event(self) -> Any:
        return checked(hip.hipEventCreateWithFlags(_EVENT_FOR_TIMING_ONLY))

    def _record(self, event: Any) -> None:
        checked(hip.hipEventRecord(event, self._stream))

    def _await_elapsed_ms(self, start: Any, stop: Any) -> float:
        checked(hip.hipEventSynchronize(stop))
        return float(checked(hip.hipEventElapsedTime(start, stop)))

    def _begin_capture(self) -> None:
        relaxed = hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        checked(hip.hipStreamBeginCapture(self._stream, relaxed))

    def _end_capture(self) -> Graph:
        graph = checked(hip.hipStreamEndCapture(self._stream))
        runnable = checked(hip.hipGraphInstantiateWithFlags(graph, 0))
        checked(hip.hipGraphDestroy(graph))
        checked(hip.hipGraphUpload(runnable, self._stream))
        return Graph(
            launch=lambda: checked(hip.hipGraphLaunch(runnable, self._stream)),
            destroy=lambda: checked(hip.hipGraphExecDestroy(runnable)),
        )
