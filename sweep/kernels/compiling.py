"""This module makes the GEMM kernel's compile requests, and checks that the code is fit to run."""

import hashlib
from functools import partial

from sweep.compiler.code import CompiledCode, CompileFailed, CompileRequest
from sweep.compiler.toolchains import Toolchain
from sweep.core.errors import Unsupported
from sweep.core.problem import Problem
from sweep.kernels.kernel import Kernel
from sweep.kernels.launch import LaunchPlan
from sweep.kernels.program import defines, fixed_source, source
from sweep.kernels.targets import Target


def build_identity(toolchain: Toolchain) -> str:
    return f"{hashlib.sha256(fixed_source().encode()).hexdigest()[:8]} by {toolchain.identity}"


def request_for(
    kernel: Kernel, problem: Problem, target: Target, toolchain: Toolchain
) -> CompileRequest:
    variant = hashlib.sha256(repr(defines(kernel, problem, target)).encode()).hexdigest()[:24]
    write = partial(source, kernel, problem, target)
    return CompileRequest(toolchain.target, toolchain.identity, variant, write)


def require_fit(compiled: CompiledCode, plan: LaunchPlan, target: Target) -> None:
    """Raises CompileFailed, or Unsupported if the code spills or needs too much LDS.

    Code that does not state its resources passes.
    """
    if compiled.failure:
        raise CompileFailed(compiled.failure)
    for step in plan.steps:
        if not (used := compiled.resources.get(step.function)):
            continue
        if used.spilled_bytes:
            raise Unsupported(
                f"it spills {used.spilled_bytes:,} bytes per thread beyond its "
                f"{used.registers} registers"
            )
        if (lds_bytes := used.lds_bytes + step.dynamic_lds_bytes) > target.lds_bytes:
            raise Unsupported(
                f"it needs {lds_bytes:,} bytes of LDS, and {target.arch} has {target.lds_bytes:,}"
            )
