"""This module multiplies on the CPU, with numpy's plain product or one of a few blockings."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.core.dtypes import is_complex, is_integer, limits
from sweep.core.errors import Unsupported
from sweep.core.fields import BLOCKS, DERIVATIVES
from sweep.core.operands import Matrix, Operands
from sweep.core.operations.moe import Routed
from sweep.core.problem import Problem
from sweep.providers.base import Launch, Provider, Solution

_WHOLE = 2**62
_PLAIN = Solution("matmul", handle=(_WHOLE, _WHOLE, _WHOLE))


def blocked(block: tuple[int, ...]) -> Solution:
    """Returns the solution that multiplies in blocks of these rows, columns and depth."""
    return Solution("blocked_{}x{}x{}".format(*block), handle=block)


_BLOCKS = (128, 128, 256), (256, 256, 256), (256, 64, 1024), (512, 512, 512), (1024, 1024, 128)
_BLOCKED = tuple(map(blocked, _BLOCKS))
# Narrower compute types are run in f32, which is at least as exact.
_ACCUMULATORS: dict[str, Any] = {
    **dict.fromkeys(("f16", "bf16", "f32", "xf32", "f32_f16", "f32_bf16"), np.float32),
    "f64": np.float64,
    "i32": np.float64,
    "f32_c": np.complex64,
    "f64_c": np.complex128,
}


def _accumulator(problem: Problem) -> Any:
    # float64 holds sums of integers exactly, and numpy's own integer product is far slower.
    wide = np.float64 if is_integer(problem.a_type) else _ACCUMULATORS[problem.compute_type]
    return np.result_type(wide, np.complex64) if is_complex(problem.a_type) else wide


def _transposed(matrix: Matrix, trans: str, wide: Any) -> NDArray[Any]:
    """Returns the transpose of op(matrix)."""
    values = matrix.array().astype(wide, copy=False)
    return values.mT if trans == "N" else values.conj() if trans == "C" else values


def _multiplicand(problem: Problem, operands: Operands, name: str, wide: Any) -> NDArray[Any]:
    """Returns the transpose of op(A) or op(B), with its block scales applied."""
    values = _transposed(getattr(operands, name), getattr(problem, f"trans_{name}"), wide)
    if not (mode := problem.blocks.get(name)):
        return values
    width, depth, _ = BLOCKS[mode]
    scales = getattr(operands, f"scale_{name}").array().astype(wide).mT
    down, across = (depth, width) if name == "a" else (width, depth)
    spread = scales.repeat(down, axis=1).repeat(across, axis=2)
    return np.asarray(values * spread[:, : values.shape[1], : values.shape[2]])


def _block(column: Matrix, rows: slice) -> NDArray[Any]:
    """Returns a column's values for these rows. A scalar serves them all."""
    return column.array()[0, rows if column.layout.rows > 1 else slice(1), 0]


def _add_terms(
    problem: Problem, sums: NDArray[Any], operands: Operands, cols: slice, rows: slice
) -> None:
    if problem.alpha != 1 or problem.alpha_imag:
        sums *= complex(problem.alpha, problem.alpha_imag) if problem.alpha_imag else problem.alpha
    if operands.alpha_vector:
        sums *= _block(operands.alpha_vector, rows)
    if operands.scale_a and problem.scale_a not in BLOCKS:
        sums *= _block(operands.scale_a, rows)
    if operands.scale_b and problem.scale_b not in BLOCKS:
        sums *= _block(operands.scale_b, cols)[:, None]
    if problem.reads_c:
        beta = complex(problem.beta, problem.beta_imag) if problem.beta_imag else problem.beta
        beta *= operands.scale_c.array().item() if operands.scale_c else 1
        sums += beta * operands.c.array().mT[:, cols, rows].astype(sums.dtype, copy=False)
    if operands.bias:
        sums += _block(operands.bias, rows).astype(sums.dtype)


def _activate(problem: Problem, x: NDArray[Any]) -> None:
    if problem.activation == "relu":
        np.maximum(x, 0, out=x)
    elif problem.activation == "gelu":
        x *= 0.5 + 0.5 * np.tanh(0.7978845608028654 * x * (1 + 0.044715 * x * x))
    elif problem.activation == "swish":
        x *= 0.5 + 0.5 * np.tanh(x / 2)
    elif problem.activation == "sigmoid":
        x[...] = 0.5 + 0.5 * np.tanh(x / 2)
    elif problem.activation == "clamp":
        np.clip(x, *problem.clamp_bounds, out=x)


def _slope(problem: Problem, x: NDArray[Any]) -> Any:
    if problem.activation == "drelu":
        return x > 0
    tanh = np.tanh(0.7978845608028654 * x * (1 + 0.044715 * x * x))
    return 0.5 + 0.5 * tanh + (0.3989423 * x + 0.0535161 * x**3) * (1 - tanh * tanh)


def _store(output: Matrix, values: NDArray[Any], cols: slice, rows: slice) -> None:
    if is_integer(dtype := output.layout.dtype):
        values = np.clip(np.rint(values), limits(dtype).min, limits(dtype).max)
    output.array().mT[:, cols, rows] = values


def _layer(problem: Problem, most_columns: int) -> Launch:
    """Returns the launch of an MoE layer, which multiplies for one expert after another."""
    each_part = [Routed(part) for part in problem.parts]
    pairs_by_expert = each_part[0].pairs_by_expert()

    def launch(operands: Operands) -> None:
        for routed, own in zip(each_part, operands.members, strict=True):
            weights, tokens = (_multiplicand(routed.problem, own, x, np.float32) for x in "ab")
            factors = np.ones((problem.experts, routed.pairs, 1), np.float32)
            if own.scale_a and own.scale_b and not problem.blocks:
                factors *= own.scale_a.array() * own.scale_b.array()
            if own.topk_weights and routed.problem.projection == "down":
                factors *= own.topk_weights.array().mT.reshape(-1, 1)
            for expert, all_pairs in enumerate(pairs_by_expert):
                for start in range(0, len(all_pairs), most_columns):
                    pairs = all_pairs[start : start + most_columns]
                    sums = tokens[0, pairs // routed.pairs_per_column] @ weights[expert]
                    own.d.array().mT[0, pairs] = sums * factors[expert, pairs]

    return launch


class NumpyBlocks(Provider):
    """NumpyBlocks is a CPU provider that offers the plain product and a fixed set of blockings."""

    name = "numpy"
    keeps_code_loaded = runs_pruned = runs_moe = True

    def build(self) -> str:
        return np.__version__

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        if problem.compute_type not in _ACCUMULATORS:
            raise Unsupported(f"no compute type {problem.compute_type}")
        return (_PLAIN, *_BLOCKED)

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        return _PLAIN

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        if problem.experts:
            return _layer(problem, solution.handle[1])
        wide, source = _accumulator(problem), problem.bias_gradient
        row_blocks, col_blocks, depth_blocks = (
            [slice(start, start + block) for start in range(0, max(size, 1), block)]
            for size, block in zip((problem.m, problem.n, problem.k), solution.handle, strict=True)
        )

        def launch(operands: Operands) -> None:
            # Everything is transposed, so that numpy's row-major results land column-major.
            a, b = (_multiplicand(problem, operands, name, wide) for name in "ab")
            row_sums, amax = np.zeros((problem.batch, problem.m), wide), 0.0
            for cols, rows in product(col_blocks, row_blocks):
                sums = b[:, cols, depth_blocks[0]] @ a[:, depth_blocks[0], rows]
                for depth in depth_blocks[1:]:
                    sums += b[:, cols, depth] @ a[:, depth, rows]
                _add_terms(problem, sums, operands, cols, rows)
                if operands.e and problem.activation in DERIVATIVES:
                    sums *= _slope(problem, operands.e.array().mT[:, cols, rows].astype(wide))
                elif operands.e:
                    _store(operands.e, sums, cols, rows)
                _activate(problem, sums)
                if source == "d":
                    row_sums[:, rows] += sums.sum(axis=1)
                if operands.amax:
                    amax = max(amax, float(np.abs(sums).max()))
                if operands.scale_d:
                    sums *= operands.scale_d.array().item()
                _store(operands.d, sums, cols, rows)
            if operands.bias_gradient:
                summed = row_sums if source == "d" else (a if source == "a" else b.mT).sum(axis=1)
                operands.bias_gradient.array()[:, :, 0] = summed
            if operands.amax:
                operands.amax.array()[...] = amax

        return launch
