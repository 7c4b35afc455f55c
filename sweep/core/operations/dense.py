"""This module defines the dense GEMM with its epilogue. The other operations are its variants."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sweep.core.arithmetic import Arithmetic, Tolerance
from sweep.core.dtypes import DTYPES, is_complex, is_integer, is_measurable, is_sub_byte
from sweep.core.errors import Unsupported
from sweep.core.fields import ACTIVATIONS, DERIVATIVES
from sweep.core.layout import Layout, dense_layout, reference_layout
from sweep.core.operands import Matrix, Operands
from sweep.core.operations.amplitudes import SCALE_RANGES, amplitudes
from sweep.core.operations.extremes import Factors, rescaled
from sweep.core.operations.tolerance import tolerance
from sweep.core.packing import swizzled, without_gaps

if TYPE_CHECKING:
    from sweep.core.problem import Problem

Matrices = dict[Any, Matrix]  # by their names in `Operands` or by `Form`, as yet without addresses
ROUTING = ("topk_ids", "topk_weights", "sorted_pairs", "expert_starts")  # these are not random


class Dense:
    """Dense is the operation that multiplies two full matrices, and applies an epilogue."""

    peak_multiple = 1  # of a GPU's published peak for the types
    name = "dense"
    has_override_key = True  # a deployed file can choose its solution

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @property
    def flops(self) -> int:
        problem = self.problem
        products = problem.m * problem.n * problem.k * problem.batch
        return (8 if is_complex(problem.a_type) else 2) * products

    @property
    def elements(self) -> int:
        problem = self.problem
        return ((problem.m + problem.n) * problem.k + problem.m * problem.n) * problem.batch

    @property
    def least_bytes(self) -> float:
        """Returns what one launch must move, apart from vectors."""
        problem = self.problem
        moved = (name for name in problem.operands if name != "c" or problem.reads_c)
        return sum(self._value_bytes(problem.layout(name)) for name in moved)

    @staticmethod
    def _value_bytes(layout: Layout) -> float:
        matrices = layout.batch if layout.stride else 1
        return layout.rows * layout.cols * matrices * DTYPES[layout.dtype].bits / 8

    def require_measurable(self) -> None:
        """Raises Unsupported if the problem cannot be filled or checked, whatever its provider."""
        problem = self.problem
        types = (*problem.types, problem.bias_type, problem.e_type)
        missing = [f"type {dtype}" for dtype in types if dtype and not is_measurable(dtype)]
        if problem.activation not in (*ACTIVATIONS, *(DERIVATIVES if problem.e_type else ())):
            missing.append(f"activation {problem.activation}")
        if missing := list(dict.fromkeys([*missing, *self._without_meaning(), *problem.extras])):
            raise Unsupported(f"gemm-sweep does not support {', '.join(missing)}")
        for name, output in self.outputs().items():
            layout = output.layout
            if layout.overlaps_itself:
                raise Unsupported(
                    f"with stride_{name} {layout.stride} the outputs of the batch overlap, so no "
                    f"result is right; use at least {layout.ld * layout.cols}"
                )

    def _without_meaning(self) -> Iterator[str]:
        """Yields each combination in the problem for which no right result is defined."""
        problem = self.problem
        stored = [dtype for dtype in (*problem.types, problem.e_type) if dtype]
        if not is_complex(problem.a_type):
            if any(map(is_complex, [*stored, problem.bias_type or "", problem.compute_type])):
                yield "real and complex types together"
            if problem.alpha_imag or problem.beta_imag:
                yield "an imaginary alpha or beta with real types"
        elif not all(map(is_complex, stored)):
            yield "real and complex types together"
        elif problem.activation != "none":
            yield f"{problem.activation} of complex numbers"
        else:
            yield from (f"{each} with complex numbers" for each in problem.features)
        if problem.compute_type == "i32" and not all(map(is_integer, problem.types[:2])):
            yield "compute type i32 with floating-point A or B"
        for dtype in filter(is_sub_byte, [*stored[2:], problem.bias_type or ""]):
            yield f"{dtype} other than in A and B"
        if "gradients" in problem.features and any(
            map(is_integer, [*stored, problem.bias_type or ""])
        ):
            yield "gradients of integers"
        for name in "ab":
            if getattr(problem, f"swizzle_{name}"):
                if not self.k_is_row(name):
                    wanted = "is not" if name == "a" else "is"
                    yield f"a swizzled {name.upper()} that {wanted} transposed"
                if DTYPES[dtype := problem.layout(name).dtype].bits == 6:
                    yield f"swizzled {dtype}"

    def k_is_row(self, operand: str) -> bool:
        """Says whether K runs down the columns of "a" or "b" as it is stored."""
        return self.problem.trans_a != "N" if operand == "a" else self.problem.trans_b == "N"

    def _multiplicand(self, name: str) -> Matrix:
        layout = self.problem.layout(name)
        if getattr(self.problem, f"swizzle_{name}"):
            return Matrix(0, layout, swizzled(layout))
        return Matrix(0, layout, without_gaps(layout) if is_sub_byte(layout.dtype) else None)

    def scale(self, name: str) -> Matrix:
        """Returns one of the problem's `scales`."""
        problem = self.problem
        length = problem.n if name == "scale_b" else problem.m
        return Matrix(0, dense_layout("f32", 1 if getattr(problem, name) == "scalar" else length))

    def scale_range(self, name: str) -> tuple[float, float]:
        return SCALE_RANGES[name]

    def inputs(self) -> Matrices:
        problem = self.problem
        found = {name: self._multiplicand(name) for name in "ab"}
        # Applications pass D for an unused C, and so do we.
        if problem.reads_c or problem.layout("c") != problem.layout("d"):
            found["c"] = Matrix(0, problem.layout("c"))
        if problem.bias_type and problem.bias_gradient == "none":
            found["bias"] = Matrix(0, dense_layout(problem.bias_type, problem.m))
        if problem.activation in DERIVATIVES:
            found["e"] = Matrix(0, problem.layout("e"))
        return found | {name: self.scale(name) for name in problem.scales}

    def outputs(self) -> Matrices:
        problem = self.problem
        found = {"d": problem.layout("d")}
        if problem.e_type and problem.activation not in DERIVATIVES:
            found["e"] = problem.layout("e")
        if problem.bias_type and problem.bias_gradient != "none":
            length = problem.n if problem.bias_gradient == "b" else problem.m
            found["bias_gradient"] = dense_layout(problem.bias_type, length, 1, problem.batch)
        if problem.amax:
            found["amax"] = dense_layout("f64" if problem.compute_type == "f64" else "f32", 1)
        return {name: Matrix(0, layout) for name, layout in found.items()}

    def unread_bytes(self) -> int:
        """Returns how much of the inputs a launch leaves untouched."""
        return 0

    def part_names(self) -> list[str]:
        """Returns what messages call each of the problem's `parts`."""
        return [""]

    def joined(self, parts: Sequence[Operands]) -> Operands:
        """Returns what a launch gets, from the operands of each of the problem's `parts`."""
        return parts[0]

    def fill(self, arithmetic: Arithmetic, plain: Operands, seed: int, factors: Factors) -> None:
        """Gives the inputs random values. Scales get a multiple of their usual ones."""
        sizes = amplitudes(self.problem)
        for position, name in enumerate(self.inputs()):
            if name in ROUTING:
                continue
            matrix, own_seed = getattr(plain, name), (16 * seed + position) % 2**64
            if name in SCALE_RANGES:
                (low, high), factor = self.scale_range(name), factors.get(name, 1)
                arithmetic.fill_scales(matrix, factor * low, factor * high, own_seed)
            else:
                arithmetic.fill(matrix, getattr(sizes, name), own_seed)

    def write_references(
        self, arithmetic: Arithmetic, plain: Operands, addresses: Mapping[str, int]
    ) -> None:
        """Writes the exact value of each output to its address."""
        problem, unscaled = self.problem, plain._replace(scale_d=None)
        source, exact_d = problem.bias_gradient, addresses["d"]
        if "e" in addresses:
            arithmetic.reference(replace(problem, activation="none"), unscaled, addresses["e"])
        if source in ("a", "b"):
            summed = getattr(plain, source)
            arithmetic.sum_rows(summed, self.k_is_row(source), addresses["bias_gradient"])
        if source == "d" or problem.amax:
            arithmetic.reference(problem, unscaled, exact_d)
            exact = Matrix(exact_d, reference_layout(plain.d.layout))
            if source == "d":
                arithmetic.sum_rows(exact, False, addresses["bias_gradient"])
            if problem.amax:
                arithmetic.largest(exact, addresses["amax"])
            if not plain.scale_d:
                return
        arithmetic.reference(problem, plain, exact_d)

    def tolerance(self, output: str, factors: Factors) -> Tolerance:
        return rescaled(tolerance(self.problem, output), self.problem, output, factors)
