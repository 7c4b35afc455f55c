"""This module shows a GEMM as a linear layer, y = x @ w.T, which is how Triton's kernels see it.

Row-major x has our n rows, and w has our m. So x is op(B) transposed, w is op(A), and y is D
transposed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sweep.core.fields import MX
from sweep.core.operands import Form, Matrix, Operands
from sweep.core.packing import along_k
from sweep.core.problem import Problem
from sweep.core.tensor import ELEMENT_TYPES, Tensor


class Linear(NamedTuple):
    """A Linear holds a GEMM's tensors, each with a leading axis for the batch."""

    x: Tensor
    w: Tensor
    y: Tensor
    x_scale: Tensor | None  # of blocks: a row for each of x's blocks of rows
    w_scale: Tensor | None


def multiplicand(problem: Problem, operands: Operands, name: str) -> Tensor:
    """Returns op(A) or op(B)."""
    stored: Matrix = getattr(operands, name)
    return stored.tensor() if getattr(problem, f"trans_{name}") == "N" else stored.tensor().mT


def row_major_scales(problem: Problem) -> Sequence[Form]:
    """Returns the forms of f32 block scales that the servers have: K contiguous, and no padding."""
    names = [f"scale_{name}" for name in problem.blocks] if not problem.experts else []
    return [
        Form(name, along_k(problem.operation.scale(name).layout, k_is_row=name == "scale_b"))
        for name in names
        if getattr(problem, name) != MX
    ]


def as_linear(problem: Problem, operands: Operands) -> Linear:
    wanted = row_major_scales(problem)  # another provider may have asked for other forms
    own = {form.name: matrix for form, matrix in operands.forms.items() if form in wanted}
    x_scale, w_scale = (own.get(name) or getattr(operands, name) for name in ("scale_b", "scale_a"))
    return Linear(
        multiplicand(problem, operands, "b").mT,
        multiplicand(problem, operands, "a"),
        operands.d.tensor().mT,
        x_scale and (for_triton(x_scale).mT if "b" in problem.blocks else for_triton(x_scale)),
        w_scale and for_triton(w_scale),
    )


def for_triton(matrix: Matrix) -> Tensor:
    """Returns a matrix as a tensor. MX scales come as uint8, since Triton has no type for them."""
    is_mx = matrix.layout.dtype == "e8m0"
    return replace(matrix.tensor(), dtype=ELEMENT_TYPES["uint8"]) if is_mx else matrix.tensor()
