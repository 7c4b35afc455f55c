"""This module chooses the types in which the kernel stages, multiplies and sums operands."""

from functools import cache
from typing import NamedTuple

from sweep.core.dtypes import is_complex, is_fp8, is_integer, is_measurable
from sweep.core.errors import Unsupported
from sweep.core.problem import Problem
from sweep.kernels.targets import Instruction, instructions

ACTIVATIONS = ("none", "relu", "gelu")  # in the order of epilogue.hip
_NARROWED = {"f32_f16": "f16", "f32_bf16": "bf16"}


class KernelTypes(NamedTuple):
    """KernelTypes are the types that a kernel computes in, and the instructions that take them."""

    staged: tuple[str, str]  # A and B in LDS
    sum: str
    scalar: str  # of the epilogue
    instructions: tuple[Instruction, ...] = ()


def is_conjugated(problem: Problem, side: int) -> bool:
    return (problem.trans_a, problem.trans_b)[side] == "C" and is_complex(problem.types[side])


def require_supported(problem: Problem) -> None:
    a, b, c, d = problem.types
    missing = [f"type {t}" for t in (a, b, c, d) if not is_measurable(t)]
    if problem.activation not in ACTIVATIONS:
        missing.append(f"activation {problem.activation}")
    if problem.e_type:
        missing.append("second output")
    if problem.sparse != "none":
        missing.append("sparsity")
    if missing := [*dict.fromkeys(missing), *problem.features, *problem.extras]:
        raise Unsupported(f"the kernel has no {', '.join(missing)}")
    if any(map(is_complex, problem.types)):
        if len(set(problem.types)) > 1 or problem.bias_type or problem.activation != "none":
            raise Unsupported("a complex kernel has one type throughout, and no epilogue")
    elif any(map(is_integer, problem.types)) and not a == b == "i8":
        raise Unsupported("an integer kernel multiplies i8 by i8")


def kernel_types(problem: Problem, arch: str, on_matrix_cores: bool) -> KernelTypes:
    """Returns the types for a supported problem. `instructions` is empty if none takes them."""
    return _choose_types(
        problem.a_type, problem.b_type, problem.compute_type, arch, on_matrix_cores
    )


@cache
def _choose_types(a: str, b: str, compute: str, arch: str, on_matrix_cores: bool) -> KernelTypes:
    if is_complex(a):
        return KernelTypes((a, a), a, a)
    if is_fp8(a) and is_fp8(b) and compute != "f64":
        if on_matrix_cores and (native := instructions(arch, a, b)):
            return KernelTypes((a, b), "f32", "f32", native)
        staged = "f16"  # which holds every fp8 value exactly
    elif "f64" in (a, b, compute):
        staged = "f64"
    else:
        wide = {dtype for dtype in (a, b) if not is_fp8(dtype)}
        staged = _NARROWED.get(compute) or (wide.pop() if len(wide) == 1 else "f32")
    multiplied = "xf32" if (staged, compute) == ("f32", "xf32") else staged
    found = instructions(arch, multiplied, multiplied) if on_matrix_cores else ()
    # A double holds every sum of an integer kernel exactly.
    total, scalar = {"i8": ("i32", "f64"), "f64": ("f64", "f64")}.get(staged, ("f32", "f32"))
    return KernelTypes((staged, staged), total, scalar, found)
