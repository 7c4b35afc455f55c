"""This module provides the built-in Triton GEMM, and the Triton kernels of the servers."""

from sweep.jit.gemm import TritonGemm
from sweep.providers.kinds import MoeServerKernels, ServerKernels, TritonKernels
from sweep.providers.recorded import RecordedProvider, target_of
from sweep.runtimes.base import Runtime
from sweep.servers.files import AITER, SGLANG, VLLM
from sweep.servers.registry import server_for


class Triton(RecordedProvider, TritonKernels):
    """Triton is the provider of the built-in Triton GEMM."""

    name, program = "triton", TritonGemm()

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.build()  # fails if Triton is absent


class _OfServer(RecordedProvider):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        device, is_cpu = runtime.device, runtime.name == "cpu"
        name = "cpu" if is_cpu else device.name
        self.program = server_for(self.name, target_of(runtime).arch, name, device.bus_id)
        self.build()  # fails if the server or Triton is absent


class Vllm(_OfServer, MoeServerKernels):
    """Vllm is the provider of vLLM's kernels."""

    name = VLLM


class Sglang(_OfServer, MoeServerKernels):
    """Sglang is the provider of SGLang's kernels."""

    name = SGLANG


class AiterTriton(_OfServer, ServerKernels):
    """AiterTriton is the provider of aiter's Triton GEMMs."""

    name = AITER
