"""This module chooses the tiny and huge scales at which finalists are checked, and the tolerance.

Real fp8 models have scales near 0.001. The factors are powers of two, so rounding errors scale
with them exactly, and A and B stay as they are.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sweep.core.arithmetic import Tolerance
from sweep.core.dtypes import is_integer, limits
from sweep.core.operations.amplitudes import REACH, amplitudes, largest_scale, output_ceilings

if TYPE_CHECKING:
    from sweep.core.problem import Problem

_EXTREME = 2.0**12
_OF_THE_PRODUCT = ("scale_a", "scale_b", "alpha_vector")

Factors = Mapping[str, float]  # by which scales differ from their usual values, by name


def _headroom(problem: Problem) -> float:
    """Returns the largest power of two by which the product can grow without overflow."""
    sizes, tops = amplitudes(problem), [top for _, top in output_ceilings(problem)]
    tops.append(float(limits("f16" if problem.compute_type == "f16" else "f32").max))
    room = min(tops) / (REACH * sizes.spread + sizes.addends + 1)
    return 2.0 ** max(math.floor(math.log2(room)), 0)


def extreme_scales(problem: Problem) -> list[Factors]:
    names = [name for name in _OF_THE_PRODUCT if name in problem.scales]
    if not names:
        return [{"scale_d": 1 / _EXTREME}] if "scale_d" in problem.scales else []
    *others, last = names
    # The last makes up for the others, where the output has no room for all to be huge.
    huge = dict.fromkeys(others, _EXTREME)
    huge[last] = min(_EXTREME, min(map(_headroom, problem.parts)) / _EXTREME ** len(others))
    return [dict.fromkeys(names, 1 / _EXTREME), *([huge] if max(huge.values()) > 1 else [])]


def describe_scales(problem: Problem, factors: Factors) -> str:
    return " and ".join(
        f"{name} near {factor * largest_scale(problem, name):.1g}"
        for name, factor in factors.items()
    )


def rescaled(usual: Tolerance, problem: Problem, output: str, factors: Factors) -> Tolerance:
    """Returns the tolerance of an output under these factors."""
    if not factors or (output == "bias_gradient" and problem.bias_gradient != "d"):
        return usual
    factor = math.prod(factors.get(name, 1) for name in _OF_THE_PRODUCT)
    if problem.reads_c or problem.bias_type or problem.activation != "none":
        factor = max(factor, 1)  # their errors do not shrink with the product
    factor *= factors.get("scale_d", 1) if output == "d" else 1
    dtype = problem.operation.outputs()[output].layout.dtype
    # A GPU may flush a subnormal result to zero, and f16 arithmetic does so early.
    narrowest = "f16" if problem.compute_type == "f16" else "f32"
    floor = usual.absolute if is_integer(dtype) else float(limits(dtype).smallest_normal)
    floor += largest_scale(problem, "scale_d") * float(limits(narrowest).smallest_normal)
    return usual._replace(absolute=usual.absolute * factor + floor)
