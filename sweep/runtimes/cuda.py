"""This module drives NVIDIA GPUs through the driver API of cuda-bindings."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from sweep.core.errors import DeviceError, OutOfMemory, SweepError, Unsupported
from sweep.core.operands import Span
from sweep.core.units import format_bytes
from sweep.runtimes.base import Device, Graph
from sweep.runtimes.gpu import TENSOR_MAP_BYTES, Extent, GpuRuntime, checked, three_axes

# For drivers up to CUDA 13.1, Triton and CUTLASS clear one bit in the map of a small tensor.
_LAST_FAULTY_MAP_DRIVER, _SMALL_TENSOR_BYTES = 13010, 128 * 1024
_FAULTY_BYTE, _FAULTY_BIT = 10, 0x20


def _attribute(name: str) -> int:
    which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(checked(driver.cuDeviceGetAttribute(which, checked(driver.cuDeviceGet(0)))))


class CudaRuntime(GpuRuntime):
    """CudaRuntime is the runtime of the first visible NVIDIA GPU."""

    name = "cuda"
    flush_notice = (
        "NVIDIA GPUs cannot invalidate their instruction cache, "
        "so a flush launches an empty kernel of the same size"
    )

    @classmethod
    def device_count(cls) -> int:
        try:
            (status,) = driver.cuInit(0)
            if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
                return 0
            checked((status,))
            return int(checked(driver.cuDeviceGetCount()))
        except (RuntimeError, DeviceError) as error:
            cause = str(error).splitlines()[0]
            raise SweepError(
                f"the CUDA driver does not start ({cause}); "
                "check that nvidia-smi works and shows CUDA 13 or later"
            ) from error

    @classmethod
    def compile_target(cls) -> str:
        major = _attribute("COMPUTE_CAPABILITY_MAJOR")
        minor = _attribute("COMPUTE_CAPABILITY_MINOR")
        return f"sm_{major}{minor}"

    def __init__(self) -> None:
        checked(driver.cuInit(0))
        device = checked(driver.cuDeviceGet(0))
        checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(device))))
        self.device = Device(
            runtime=self.name,
            name=checked(driver.cuDeviceGetName(256, device)).split(b"\0")[0].decode(),
            arch=self.compile_target(),
            compute_units=_attribute("MULTIPROCESSOR_COUNT"),
            memory_bytes=checked(driver.cuDeviceTotalMem(device)),
            bus_id=checked(driver.cuDeviceGetPCIBusId(32, device)).split(b"\0")[0].decode().lower(),
        )
        self.versions = {"cuda driver": str(checked(driver.cuDriverGetVersion()))}
        non_blocking = driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        self._stream = checked(driver.cuStreamCreate(non_blocking))
        self.stream = int(self._stream)
        super().__init__(self.device.arch)

    def allocate(self, size_bytes: int) -> int:
        result = driver.cuMemAlloc(size_bytes)
        if result[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise OutOfMemory(f"cannot allocate {format_bytes(size_bytes)}")
        return int(checked(result))

    def free(self, address: int) -> None:
        checked(driver.cuMemFree(address))

    def free_bytes(self) -> int:
        return int(checked(driver.cuMemGetInfo())[0])

    def set_bytes(self, span: Span, value: int) -> None:
        checked(driver.cuMemsetD8Async(span.address, value, span.size_bytes, self._stream))

    def copy(self, target: int, source: Span) -> None:
        checked(driver.cuMemcpyDtoDAsync(target, *source, self._stream))

    def read(self, span: Span) -> NDArray[np.uint8]:
        host = np.empty(span.size_bytes, np.uint8)
        checked(driver.cuMemcpyDtoHAsync(host.ctypes.data, *span, self._stream))
        self.synchronize()
        return host

    def write(self, target: int, data: bytes) -> None:
        host = np.frombuffer(data, np.uint8)
        checked(driver.cuMemcpyHtoDAsync(target, host.ctypes.data, len(data), self._stream))
        self.synchronize()

    def synchronize(self) -> None:
        checked(driver.cuStreamSynchronize(self._stream))

    def load(self, code: bytes) -> Any:
        return checked(driver.cuModuleLoadData(code))

    def unload(self, module: Any) -> None:
        checked(driver.cuModuleUnload(module))

    def function(self, module: Any, name: str) -> Any:
        return checked(driver.cuModuleGetFunction(module, name.encode()))

    def bind(
        self,
        function: Any,
        blocks: Extent,
        threads: Extent,
        arguments: Sequence[Any],
        dynamic_lds_bytes: int = 0,
    ) -> Callable[[], None]:
        if dynamic_lds_bytes:
            # A function gets 48 KiB unless it asks. Other bindings of it may have asked for more.
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            if checked(driver.cuFuncGetAttribute(limit, function)) < dynamic_lds_bytes:
                checked(driver.cuFuncSetAttribute(function, limit, dynamic_lds_bytes))
        shape = *three_axes(blocks), *three_axes(threads), dynamic_lds_bytes
        addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))

        def launch(_kept_alive: object = tuple(arguments)) -> None:
            table = ctypes.addressof(addresses)
            checked(driver.cuLaunchKernel(function, *shape, self._stream, table, 0))

        return launch

    def tensor_map(
        self,
        address: int,
        dtype: int,
        shape: Sequence[int],
        strides_bytes: Sequence[int],
        tile: Sequence[int],
        swizzle: int,
    ) -> bytes:
        status, made = driver.cuTensorMapEncodeTiled(
            driver.CUtensorMapDataType(dtype),
            len(shape),
            address,
            list(map(driver.cuuint64_t, shape[::-1])),
            list(map(driver.cuuint64_t, strides_bytes[-2::-1])),
            list(map(driver.cuuint32_t, tile[::-1])),
            [driver.cuuint32_t(1) for _ in shape],
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            driver.CUtensorMapSwizzle(swizzle),
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        if status:
            raise Unsupported(f"CUDA makes no tensor map of {shape} by {tile}: {status.name}")
        encoded = bytearray(ctypes.string_at(made.getPtr(), TENSOR_MAP_BYTES))
        last = sum((size - 1) * step for size, step in zip(shape, strides_bytes, strict=True))
        is_faulty = int(self.versions["cuda driver"]) <= _LAST_FAULTY_MAP_DRIVER
        if is_faulty and last + 1 < _SMALL_TENSOR_BYTES:
            encoded[_FAULTY_BYTE] &= ~_FAULTY_BIT
        return bytes(encoded)

    def _allocate_mapped(self, size_bytes: int) -> tuple[int, int]:
        host = int(checked(driver.cuMemHostAlloc(size_bytes, driver.CU_MEMHOSTALLOC_DEVICEMAP)))
        return host, int(checked(driver.cuMemHostGetDevicePointer(host, 0)))

    def _create_event(self) -> Any:
        return checked(driver.cuEventCreate(0))

    def _record(self, event: Any) -> None:
        checked(driver.cuEventRecord(event, self._stream))

    def _await_elapsed_ms(self, start: Any, stop: Any) -> float:
        checked(driver.cuEventSynchronize(stop))
        return float(checked(driver.cuEventElapsedTime(start, stop)))

    def _begin_capture(self) -> None:
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        checked(driver.cuStreamBeginCapture(self._stream, relaxed))

    def _end_capture(self) -> Graph:
        graph = checked(driver.cuStreamEndCapture(self._stream))
        runnable = checked(driver.cuGraphInstantiate(graph, 0))
        checked(driver.cuGraphDestroy(graph))
        checked(driver.cuGraphUpload(runnable, self._stream))
        return Graph(
            launch=lambda: checked(driver.cuGraphLaunch(runnable, self._stream)),
            destroy=lambda: checked(driver.cuGraphExecDestroy(runnable)),
        )
