"""This module defines the GEMM whose A or B has a scale for each block: fp8 by 128, or MX by 32."""

from collections.abc import Iterator

from sweep.core.dtypes import is_integer
from sweep.core.fields import BLOCKS, MX
from sweep.core.layout import dense_layout
from sweep.core.operands import Matrix
from sweep.core.operations.dense import Dense
from sweep.core.packing import along_k, by_rows, permuted

# These are wide, so that a scale applied to the wrong block is far outside the tolerance.
_RANGES = {"f32": (0.5, 2.0), "e8m0": (0.25, 2.0)}
_SQUARE_BLOCKS_MULTIPLE = 4  # cuBLASLt pads each line of 128 x 128 scales to this


class BlockScaled(Dense):
    """BlockScaled is the operation that multiplies each element by its block's scale first."""

    name = "block-scaled"

    @property
    def least_bytes(self) -> float:
        scales = (self.scale(f"scale_{name}").layout for name in self.problem.blocks)
        return super().least_bytes + sum(map(self._value_bytes, scales))

    def _without_meaning(self) -> Iterator[str]:
        yield from super()._without_meaning()
        problem = self.problem
        if problem.sparse != "none":
            yield "sparsity with block scales"
        if problem.compute_type == "i32" or is_integer(problem.d_type):
            yield "block scales with an integer compute type or output"
        if problem.bias_gradient in problem.blocks:
            yield "the bias gradient of a block-scaled operand"

    def scale(self, name: str) -> Matrix:
        """Returns scales in the orientation of op(A) or op(B), and in the libraries' order."""
        problem, is_b = self.problem, name == "scale_b"
        if (mode := getattr(problem, name)) not in BLOCKS:
            return super().scale(name)
        block = BLOCKS[mode]
        across = -(-(problem.n if is_b else problem.m) // block.width)
        along = -(-problem.k // block.depth)
        rows, cols = (along, across) if is_b else (across, along)
        layout = dense_layout(block.dtype, rows, cols, problem.batch)
        if mode == MX:
            order = permuted if problem.permuted_scales else along_k
            return Matrix(0, layout, order(layout, is_b))
        if block.width > 1:
            return Matrix(0, layout, along_k(layout, is_b, _SQUARE_BLOCKS_MULTIPLE))
        return Matrix(0, layout, by_rows(layout) if is_b else None)

    def scale_range(self, name: str) -> tuple[float, float]:
        block = BLOCKS.get(getattr(self.problem, name))
        return _RANGES[block.dtype] if block else super().scale_range(name)
