"""Matrix products on the CPU: numpy's plain product, and a few blockings as its rivals."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.errors import Unsupported
from sweep.providers.base import Launch, Provider, Solution
from sweep.runtimes.base import Operands
from sweep.workload.problem import Problem

_WHOLE = 2**62
_PLAIN = Solution("matmul", handle=(_WHOLE, _WHOLE, _WHOLE))
_BLOCKED = tuple(
    Solution("blocked_{}x{}x{}".format(*block), handle=block)
    for block in [
        (128, 128, 256),
        (256, 256, 256),
        (256, 64, 1024),
        (512, 512, 512),
        (1024, 1024, 128),
    ]
)
# Narrower compute types are run in f32, which is at least as exact.
_ACCUMULATORS: dict[str, Any] = {
    **dict.fromkeys(("f16", "bf16", "f32", "xf32", "f32_f16", "f32_bf16"), np.float32),
    "f64": np.float64,
}


def _finish(problem: Problem, sums: NDArray[Any], c: NDArray[Any], bias: Any) -> NDArray[Any]:
    if problem.alpha != 1:
        sums *= problem.alpha
    if problem.beta:
        sums += problem.beta * c.astype(sums.dtype, copy=False)
    if bias is not None:
        sums += bias
    if problem.activation == "relu":
        np.maximum(sums, 0, out=sums)
    elif problem.activation == "gelu":
        sums *= 0.5 + 0.5 * np.tanh(0.7978845608028654 * sums * (1 + 0.044715 * sums * sums))
    return sums


class NumpyBlocks(Provider):
    name = "numpy"
    keeps_code_loaded = True

    def build(self) -> str:
        return np.__version__

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        if problem.compute_type not in _ACCUMULATORS:
            raise Unsupported(f"no compute type {problem.compute_type}")
        return (_PLAIN, *_BLOCKED)

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        return _PLAIN

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        wide = _ACCUMULATORS[problem.compute_type]
        row_blocks, col_blocks, depth_blocks = (
            [slice(start, start + block) for start in range(0, size, block)]
            for size, block in zip((problem.m, problem.n, problem.k), solution.handle, strict=True)
        )

        def launch(operands: Operands) -> None:
            # Everything is transposed, so that numpy's row-major results land column-major.
            a = operands.a.array().astype(wide, copy=False)
            b = operands.b.array().astype(wide, copy=False)
            a, b = a.mT if problem.trans_a == "N" else a, b.mT if problem.trans_b == "N" else b
            c, d = operands.c.array().mT, operands.d.array().mT
            bias = operands.bias.array()[0, :, 0].astype(wide) if operands.bias else None
            for cols, rows in product(col_blocks, row_blocks):
                sums = b[:, cols, depth_blocks[0]] @ a[:, depth_blocks[0], rows]
                for depth in depth_blocks[1:]:
                    sums += b[:, cols, depth] @ a[:, depth, rows]
                block_bias = None if bias is None else bias[rows]
                d[:, cols, rows] = _finish(problem, sums, c[:, cols, rows], block_bias)

        return launch
