"""This module explains why a sparse library refuses a problem, as it gives only a status."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sweep.core.layout import stored_shapes
from sweep.core.problem import Problem


class Types(NamedTuple):
    """Types is one combination of operand and compute types for a sparse library."""

    inputs: str  # A and B
    c: str
    d: str
    compute: str

    def __str__(self) -> str:
        return f"C {self.c}, D {self.d} and compute type {self.compute}"


COMMON_TYPES = (
    *(Types(dtype, dtype, dtype, "f32") for dtype in ("f16", "bf16")),
    *(Types("i8", output, output, "i32") for output in ("i8", "i32", "f16", "bf16")),
)


def type_faults(problem: Problem, known: Collection[Types]) -> Iterator[str]:
    dtype = problem.a_type
    asked = Types(dtype, problem.c_type, problem.d_type, problem.compute_type)
    if dtype != problem.b_type:
        yield f"A and B must have one type, and are {dtype} and {problem.b_type}"
    elif not (alike := [each for each in known if each.inputs == dtype]):
        inputs = ", ".join(dict.fromkeys(each.inputs for each in known))
        yield f"A and B must be one of {inputs}, and are {dtype}"
    elif asked not in alike:
        yield f"{dtype} does not go with {asked}, only with {', or '.join(map(str, alike))}"


def epilogue_faults(problem: Problem, activations: Collection[str]) -> Iterator[str]:
    if problem.activation not in activations:
        yield f"it has no activation {problem.activation}"
    elif problem.activation == "clamp" and problem.clamp_low:
        yield f"a clamp must start at 0, and this one starts at {problem.clamp_low:g}"
    yield from (f"it has no {name}" for name in problem.scales if name != "alpha_vector")
    if problem.alpha_vector and problem.alpha != 1:
        yield "an alpha vector takes the place of alpha, which must be 1"
    if problem.e_type:
        yield "it has no output E"


def alignment_faults(problem: Problem, multiples: dict[str, int], with_ld: bool) -> Iterator[str]:
    """Yields the misaligned sizes. An operand's sizes must be multiples of `multiples[operand]`."""
    # The positions of M, N and K, put through the transposes like the sizes themselves.
    axes = stored_shapes(0, 1, 2, problem.trans_a, problem.trans_b)
    extents = [("M", problem.m), ("N", problem.n), ("K", problem.k)]
    blamed: set[str] = set()
    for operand in sorted(multiples, key=lambda operand: -multiples[operand]):
        layout, multiple = problem.layout(operand), multiples[operand]
        sizes = [extents[axis] for axis in axes[operand]]
        if with_ld and layout.ld != layout.rows:
            sizes.append((f"ld{operand}", layout.ld))
        if bad := {name: size for name, size in sizes if size % multiple and name not in blamed}:
            blamed.update(bad)
            role = "sparse" if operand == problem.sparse else "dense"
            yield (
                f"for the {role} {layout.dtype} matrix {operand.upper()}, "
                f"{' and '.join(f'{name} = {size}' for name, size in bad.items())} must be "
                f"{'multiples' if len(bad) > 1 else 'a multiple'} of {multiple}"
            )


def stride_faults(problem: Problem) -> Iterator[str]:
    for operand in "abcd":
        layout = problem.layout(operand)
        if 0 < layout.stride < (least := layout.ld * layout.cols):
            yield f"stride_{operand} = {layout.stride} must be 0 or at least {least}"
