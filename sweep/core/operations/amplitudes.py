"""This module makes the random operands as large as the output's type safely allows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from sweep.core.dtypes import is_complex, is_integer, is_sub_byte, limits

if TYPE_CHECKING:
    from sweep.core.problem import Problem

# Each is well away from 1 and from the others, so that a factor ignored or misplaced shows.
SCALE_RANGES = {
    "scale_a": (1.5, 2.0),
    "scale_b": (1.25, 1.75),
    "scale_c": (0.4, 0.6),
    "scale_d": (1.5, 2.0),
    "alpha_vector": (0.5, 0.75),
}
# No sum lies this many spreads (standard deviations) from zero.
REACH = 12
# An activation's derivative goes through all its values within this.
_E_AMPLITUDE = 2.0
# An i8 saturates, and a few elements should, so that a kernel which wraps around is caught.
_REACH_OF_I8 = 2
# Integers cannot shrink below 1, so from there on they become mostly zeros.
_INTEGER_AMPLITUDES = (
    *(127, 90, 63, 45, 31, 22, 15, 11, 8, 6, 4, 3, 2, 1.5, 1),
    *(0.5 + 2.0**-power for power in range(2, 12)),
)


class Amplitudes(NamedTuple):
    """Amplitudes hold the bound of each input's elements, and the sizes before the activation."""

    a: float
    b: float
    c: float
    bias: float
    e: float
    spread: float  # the standard deviation of the scaled product, at its largest scales
    addends: float  # the most that C and the bias add


def largest_scale(problem: Problem, *names: str) -> float:
    return math.prod(
        problem.operation.scale_range(name)[1] for name in problem.scales if name in names
    )


def _amplitude(dtype: str, step: int) -> float:
    if is_sub_byte(dtype):
        # There are few values, and all are used where the output has room for that.
        return max(float(limits(dtype).max) * 2.0**-step, float(limits(dtype).smallest_normal))
    if not is_integer(dtype):
        return 2.0**-step
    return _INTEGER_AMPLITUDES[min(step, len(_INTEGER_AMPLITUDES) - 1)]


def rms(dtype: str, amplitude: float) -> float:
    if not is_integer(dtype):
        return amplitude / math.sqrt(3)
    return math.sqrt(1 - 0.5 / amplitude if amplitude <= 1.5 else amplitude**2 / 3 + 1 / 12)


def output_ceilings(problem: Problem) -> list[tuple[str, float]]:
    """Returns each output's type, and the largest result before D's scale that it has room for."""
    largest_d = float(limits(problem.d_type).max) / largest_scale(problem, "scale_d")
    ceilings = [(problem.d_type, largest_d)]
    if problem.e_type:
        ceilings.append((problem.e_type, float(limits(problem.e_type).max)))
    if problem.bias_type and problem.bias_gradient == "d":
        largest_sum = float(limits(problem.bias_type).max)
        ceilings.append((problem.bias_type, largest_sum / math.sqrt(problem.n)))
    return ceilings


def amplitudes(problem: Problem) -> Amplitudes:
    ceilings = output_ceilings(problem)
    widest_spread = min(top / (_REACH_OF_I8 if dtype == "i8" else REACH) for dtype, top in ceilings)
    gain = math.hypot(problem.alpha, problem.alpha_imag)
    gain *= largest_scale(problem, "scale_a", "scale_b", "alpha_vector")
    gain *= math.sqrt(problem.k * (2 if is_complex(problem.a_type) else 1))
    for step in range(1000):
        a, b = _amplitude(problem.a_type, step), _amplitude(problem.b_type, step)
        spread = gain * rms(problem.a_type, a) * rms(problem.b_type, b)
        if spread <= widest_spread:
            break

    def addend(dtype: str, factor: float) -> float:
        # Beside sums of integers, an addend of about 1 would vanish in the output's rounding.
        wanted = max(spread, 1) if is_integer(problem.a_type) else 1
        ceiling = min(top for _, top in ceilings) / 4 / max(factor, 1)
        return max(min(wanted, ceiling, float(limits(dtype).max)), 1 if is_integer(dtype) else 0)

    beta = (abs(problem.beta) + abs(problem.beta_imag)) * largest_scale(problem, "scale_c")
    added = problem.bias_type if problem.bias_gradient == "none" else None
    c, bias = addend(problem.c_type, beta), addend(added, 1) if added else 0
    return Amplitudes(a, b, c, bias, _E_AMPLITUDE, spread, beta * c + bias)
