"""How far a right result may lie from the exact one, given the types, K and our data.

Operands are uniform around zero, so a sum of K products has a known spread. Bounding errors by
that spread, and not by the worst case, keeps the tolerance far below a single dropped product.
"""

import math

from sweep.runtimes.base import Tolerance
from sweep.workload.dtypes import is_fp8, limits
from sweep.workload.problem import Problem

_UNIFORM_RMS = 1 / math.sqrt(3)
# Mantissa bits that reach the multiplier under compute types which narrow their inputs.
_MULTIPLIED_BITS = {"xf32": 10, "f32_f16": 10, "f32_bf16": 7}
# Hopper's fp8 matrix cores keep about 14 bits of a partial sum.
_FP8_SUM_ROUNDOFF = 2.0**-13


def _spread(problem: Problem, amplitude: float) -> float:
    return abs(problem.alpha) * math.sqrt(problem.k) * (amplitude * _UNIFORM_RMS) ** 2


def amplitude(problem: Problem) -> float:
    """How large the elements of A and B may be without the output's type overflowing."""
    largest, chosen = float(limits(problem.d_type).max), 1.0
    while 12 * _spread(problem, chosen) > largest:
        chosen /= 2
    return chosen


def addend_amplitude(problem: Problem) -> float:
    """The same for the elements of C."""
    return min(1.0, float(limits(problem.d_type).max) / 4 / max(abs(problem.beta), 1))


def tolerance(problem: Problem) -> Tolerance:
    spread = _spread(problem, amplitude(problem))
    addends = abs(problem.beta) * addend_amplitude(problem) + bool(problem.bias_type)
    accumulator = problem.compute_type if problem.compute_type in ("f16", "bf16", "f64") else "f32"
    roundoff = float(limits(accumulator).eps) / 2
    output = limits(problem.d_type)

    # One unit in the last place, which allows for truncation or for rounding twice.
    relative = float(output.eps) + 4 * roundoff
    absolute = relative * addends + float(output.smallest_subnormal)
    # Rounding errors add up as a random walk, and the largest sums walk furthest.
    walk = 4 * roundoff * math.sqrt(problem.k)
    relative += walk / 2
    absolute += (2 * walk + 8 * roundoff) * spread

    input_bits = max(limits(problem.a_type).nmant, limits(problem.b_type).nmant)
    multiplied_bits = min(input_bits, _MULTIPLIED_BITS.get(problem.compute_type, input_bits))
    if multiplied_bits < input_bits:
        absolute += 8 * 2.0**-multiplied_bits * spread
    if multiplied_bits <= 10 and accumulator == "f32":
        # Matrix cores truncate the running sum once per instruction, a bias that grows with K.
        drift = roundoff * problem.k / 8
        relative += drift
        absolute += 2 * drift * spread
    if is_fp8(problem.a_type) and is_fp8(problem.b_type):
        absolute += 24 * _FP8_SUM_ROUNDOFF * spread
    if problem.activation == "gelu":
        # Kernels use a fast tanh, good to about ten bits.
        relative += 2.0**-9
        absolute += 2.0**-8
    return Tolerance(absolute, relative)
