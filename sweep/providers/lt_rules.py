"""This module holds the limits of hipBLASLt and cuBLASLt for scales and gradients."""

from collections.abc import Iterator

from sweep.core.dtypes import is_fp8
from sweep.core.fields import MX
from sweep.core.gpus import has_mx
from sweep.core.problem import Problem


def _multiples(problem: Problem, subject: str, **multiples: int) -> Iterator[str]:
    for name, multiple in multiples.items():
        if (size := getattr(problem, name)) % multiple:
            yield f"{subject} {name} must be a multiple of {multiple}, and is {size}"


def _transposes(problem: Problem, subject: str) -> Iterator[str]:
    if (pair := (problem.trans_a + problem.trans_b).replace("C", "T")) != "TN":
        yield f"{subject} the transposes must be TN, and are {pair}"


def _gradient_rules(problem: Problem) -> Iterator[str]:
    if problem.bias_gradient != "none" and problem.batch > 1:
        yield "it keeps one bias gradient for a whole batch, so the batch must be 1"


def goes_to_rocroller(problem: Problem) -> bool:
    """Says whether hipBLASLt compiles this problem's kernels when it is asked for them."""
    is_prebuilt = problem.permuted_scales and problem.a_type == problem.b_type == "f4"
    return MX in problem.blocks.values() and not is_prebuilt


def hipblaslt_rules(problem: Problem, arch: str, has_scale_modes: bool) -> Iterator[str]:
    yield from _gradient_rules(problem)
    modes, subject = set(problem.blocks.values()), "with MX scales"
    if others := sorted(modes - {MX}):
        yield f"it has no {' or '.join(others)} scales"
    elif modes and not (has_mx(arch) and has_scale_modes):
        yield "MX scales need gfx950, and ROCm 7.0 or later"
    elif modes:
        if len(problem.blocks) < 2:
            yield "MX scales must be on both A and B"
        yield from _transposes(problem, subject)
        yield from _multiples(problem, subject, m=16, n=16, k=128)
        if problem.c_type != problem.d_type or problem.d_type not in ("f32", "f16", "bf16"):
            yield f"{subject} C and D must both be f32, f16 or bf16"
        if problem.compute_type != "f32":
            yield f"{subject} the compute type must be f32"
        if goes_to_rocroller(problem):
            if problem.batch > 1:
                yield f"{subject} the batch must be 1"
            if problem.bias_type or problem.e_type or problem.activation != "none":
                yield f"{subject} there can be no bias or activation"


def _cublaslt_bias_gradient_rules(problem: Problem) -> Iterator[str]:
    source = problem.bias_gradient
    if source == "a" and problem.trans_a != "N":
        yield "the bias gradient of A needs A not to be transposed"
    if source == "b" and problem.trans_b == "N":
        yield "the bias gradient of B needs B to be transposed"
    if source != "none" and problem.bias_type != problem.d_type and not is_fp8(problem.d_type):
        yield f"the bias gradient must have D's type, and is {problem.bias_type}"


def cublaslt_rules(problem: Problem) -> Iterator[str]:
    yield from _gradient_rules(problem)
    modes, subject = set(problem.blocks.values()), "with block scales"
    if problem.swizzle_a or problem.swizzle_b:
        yield "it has no swizzled operands"
    if MX in modes:
        yield "its MX scales need Blackwell, and a layout that gemm-sweep does not make"
    elif modes:
        if len(problem.blocks) < 2 or modes == {"block128x128"}:
            yield "A and B must both have block scales, and at least one of them block1x128"
        if not (is_fp8(problem.a_type) and is_fp8(problem.b_type)):
            yield f"{subject} A and B must be fp8"
        yield from _transposes(problem, subject)
        if problem.a_type == problem.b_type and problem.a_type.startswith("bf8"):
            yield f"{subject} A and B cannot both be bf8"
        if is_fp8(problem.d_type):
            yield f"{subject} D cannot be fp8"
        else:
            yield from _multiples(problem, subject, m=16 // problem.layout("d").element_bytes)
        yield from _multiples(problem, subject, k=16)
        if problem.scale_b == "block1x128":
            yield from _multiples(problem, "with a scale for each column of B,", n=4)
        if problem.batch > 1:
            yield f"{subject} the batch must be 1"
        has_gelus_e = problem.e_type and problem.activation == "gelu"
        if has_gelus_e and (problem.bias_type or problem.scale_b != "block1x128"):
            yield f"{subject} GELU's E needs block1x128 on B, and no bias"
    if problem.amax and not is_fp8(problem.d_type):
        yield "amax needs D to be fp8"
    yield from _cublaslt_bias_gradient_rules(problem)
    if problem.e_type and problem.activation in ("gelu", "dgelu"):
        yield from _multiples(problem, "with GELU's E", lde=8)
