"""This module provides our own GEMM kernel, compiled in as many variants as the search asks for."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.core.errors import Unsupported
from sweep.core.kernel_spaces import KernelSpace
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.kernels.compiling import build_identity, request_for, require_fit
from sweep.kernels.launch import POINTERS, plan_launch
from sweep.kernels.space_summary import default_kernels, kernels_for
from sweep.kernels.targets import Target, target_for
from sweep.providers.base import Launch, Solution
from sweep.providers.kinds import KernelGenerator
from sweep.providers.modules import Modules
from sweep.runtimes.base import Runtime
from sweep.runtimes.gpu import GpuRuntime

_MOST_DEFAULT_CANDIDATES = 8  # each costs a compilation on the GPU's clock


class HipKernels(KernelGenerator):
    """HipKernels is the provider of our own kernels on AMD GPUs.

    A `Solution.handle` here is a Kernel. Like hipBLASLt's, its launches stay out of graphs.
    """

    name = "kernel"

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        assert isinstance(runtime, GpuRuntime)
        self._gpu, self._compiler, self._modules = runtime, runtime.compiler, Modules(runtime)

    @property
    def _target(self) -> Target:
        """The target is looked up late, so that an unknown GPU does not stop other providers."""
        return target_for(self._gpu.device.arch, self._gpu.device.compute_units)

    def build(self) -> str:
        return build_identity(self._compiler.toolchain)

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        return self.solutions_in_spaces(problem, (), workspace_bytes)

    def solutions_in_spaces(
        self, problem: Problem, spaces: tuple[KernelSpace, ...], workspace_bytes: int
    ) -> Sequence[Solution]:
        kernels = kernels_for(spaces, problem, self._target, workspace_bytes)
        return [Solution(kernel.name, handle=kernel) for kernel in kernels]

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        candidates = default_kernels(problem, self._target, workspace_bytes)
        for kernel in islice(candidates, _MOST_DEFAULT_CANDIDATES):
            # A default that failed later would make the GPU look faulty.
            with suppress(Unsupported):
                self._checked_code(problem, solution := Solution(kernel.name, handle=kernel))
                return solution
        return None

    def compile_request(self, problem: Problem, solution: Solution) -> CompileRequest:
        return request_for(solution.handle, problem, self._target, self._compiler.toolchain)

    def _checked_code(self, problem: Problem, solution: Solution) -> CompiledCode:
        compiled = self.runtime.codes.get(self.compile_request(problem, solution))
        require_fit(compiled, plan_launch(solution.handle, problem, self._target), self._target)
        return compiled

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        module = self._modules.get(self._checked_code(problem, solution))
        plan = plan_launch(solution.handle, problem, self._target)
        pointers = {name: ctypes.c_void_p() for name in POINTERS}
        steps = [
            self._gpu.bind(
                self._gpu.function(module.handle, step.function),
                step.blocks,
                step.threads,
                [*pointers.values(), plan.call],
                step.dynamic_lds_bytes,
            )
            for step in plan.steps
        ]

        def launch(operands: Operands) -> None:
            for name, pointer in pointers.items():
                operand = getattr(operands, name)
                pointer.value = operand and operand.address
            for step in steps:
                step()

        module.users.add(launch)
        return launch

    def release(self, problem: Problem) -> None:
        self._modules.trim()


class CudaKernels(HipKernels):
    """CudaKernels is the provider of our own kernels on NVIDIA GPUs, where graphs are used."""

    capturable = True
