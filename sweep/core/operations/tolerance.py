"""This module derives how far a right result may lie from the exact one, from the types and K.

Operands are uniform around zero, so a sum of K products has a known spread. Bounding errors by
that spread, and not by the worst case, keeps the tolerance far below a single dropped product.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from sweep.core.arithmetic import Tolerance
from sweep.core.dtypes import is_complex, is_fp8, is_integer, is_sub_byte, limits
from sweep.core.operations.amplitudes import REACH, Amplitudes, amplitudes, largest_scale, rms

if TYPE_CHECKING:
    from sweep.core.problem import Problem

# Mantissa bits that reach the multiplier under compute types which narrow their inputs.
_MULTIPLIED_BITS = {"xf32": 10, "f32_f16": 10, "f32_bf16": 7}
# Hopper's fp8 matrix cores keep about 14 bits of a partial sum.
_FP8_SUM_ROUNDOFF = 2.0**-13


def _sums_are_exact(problem: Problem) -> bool:
    integers = is_integer(problem.a_type) and is_integer(problem.b_type)
    return integers and problem.compute_type in ("i32", "f32")


def _epilogue_is_exact(problem: Problem, sizes: Amplitudes) -> bool:
    """Says whether nothing is rounded on the way from exact sums to an integer output."""
    if problem.scales or problem.activation not in ("none", "relu"):
        return False
    addend_types = problem.c_type if problem.reads_c else None, problem.bias_type
    if not all(is_integer(dtype) for dtype in addend_types if dtype):
        return False
    # Every value is a multiple of one over this, which is a power of two.
    steps = max(number.as_integer_ratio()[1] for number in (problem.alpha, problem.beta))
    # The sparse libraries apply alpha and beta in f32, whatever the compute type.
    if steps == 1 and problem.compute_type == "i32" and problem.sparse == "none":
        return True
    return steps <= 2**24 / (REACH * sizes.spread + sizes.addends + 1)


def _error_of_sums(problem: Problem, accumulator: str) -> Tolerance:
    """Returns the rounding error of the sums. Its absolute part is in units of their spread."""
    roundoff = float(limits(accumulator).eps) / 2
    # Rounding errors add up as a random walk, and the largest sums walk furthest. A complex sum
    # has twice the terms, and more error still where three real products stand for four.
    walk = 4 * roundoff * math.sqrt(problem.k * (4 if is_complex(problem.a_type) else 1))
    absolute, relative = 2 * walk, walk / 2
    input_bits = max(7 if is_integer(each) else limits(each).nmant for each in problem.types[:2])
    multiplied_bits = min(input_bits, _MULTIPLIED_BITS.get(problem.compute_type, input_bits))
    if multiplied_bits < input_bits:
        absolute += 8 * 2.0**-multiplied_bits
    if multiplied_bits <= 10 and accumulator == "f32":
        # Matrix cores truncate the running sum once per instruction, a bias that grows with K.
        drift = roundoff * problem.k / 8
        relative += drift
        absolute += 2 * drift
    if all(is_fp8(each) or is_sub_byte(each) for each in problem.types[:2]):
        absolute += 24 * _FP8_SUM_ROUNDOFF
    return Tolerance(absolute, relative)


def tolerance(problem: Problem, output: str = "d") -> Tolerance:
    """Returns the tolerance of an output. All but D come before D's scale."""
    dtype = problem.operation.outputs()[output].layout.dtype
    if output == "bias_gradient":
        return _of_bias_gradient(problem, dtype)
    scale = largest_scale(problem, "scale_d") if output == "d" else 1
    return _of_element(problem, dtype, output != "e", scale)


def _of_bias_gradient(problem: Problem, dtype: str) -> Tolerance:
    sizes, source = amplitudes(problem), problem.bias_gradient
    if source == "d":
        # A library may add up D's elements after it has rounded them.
        terms, spread = problem.n, sizes.spread + sizes.addends
        each = _of_element(problem, problem.d_type, is_activated=True, scale=1)
    else:
        terms, spread = problem.k, rms(problem.layout(source).dtype, getattr(sizes, source))
        each = Tolerance(0, 0)
    roundoff = float(limits(_accumulator(problem)).eps) / 2
    error_per_term = each.absolute + (4 * each.relative + 8 * roundoff * math.sqrt(terms)) * spread
    absolute = math.sqrt(terms) * error_per_term + float(limits(dtype).smallest_subnormal)
    return Tolerance(absolute, float(limits(dtype).eps) + each.relative)


def _accumulator(problem: Problem) -> str:
    compute = problem.compute_type.removesuffix("_c")
    return compute if compute in ("f16", "bf16", "f64") else "f32"


def _of_element(problem: Problem, dtype: str, is_activated: bool, scale: float) -> Tolerance:
    sizes = amplitudes(problem)
    if is_integer(dtype) and _sums_are_exact(problem) and _epilogue_is_exact(problem, sizes):
        return Tolerance(0, 0)
    accumulator = _accumulator(problem)
    roundoff = float(limits(accumulator).eps) / 2
    # Each scale is one more product. In f32 at worst, since scales may first be multiplied.
    epilogue = 4 * roundoff + len(problem.scales) * max(roundoff, 2.0**-24)
    # One unit in the last place, which allows for truncation or for rounding twice.
    relative = epilogue + (0 if is_integer(dtype) else float(limits(dtype).eps))
    absolute = relative * sizes.addends + 2 * epilogue * sizes.spread
    if not _sums_are_exact(problem):
        sums = _error_of_sums(problem, accumulator)
        absolute += sums.absolute * sizes.spread
        relative += sums.relative
    # Kernels use a fast tanh or exponential, good to about ten bits.
    if is_activated and problem.activation in ("gelu", "swish", "sigmoid"):
        relative += 2.0**-9
        absolute += 2.0**-8
    elif problem.activation == "dgelu":  # the derivative's error is multiplied by the product
        absolute += 2.0**-6 * (sizes.spread + sizes.addends)
    floor = roundoff if is_integer(dtype) else float(limits(dtype).smallest_subnormal)
    return Tolerance(absolute * scale + floor, relative)
