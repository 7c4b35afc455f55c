"""This module defines the GEMM of which one operand has two non-zeros in every four along K."""

from collections.abc import Iterator

from sweep.core.arithmetic import Arithmetic
from sweep.core.dtypes import DTYPES, is_complex
from sweep.core.errors import Unsupported
from sweep.core.operands import Matrix, Operands
from sweep.core.operations.dense import Dense
from sweep.core.operations.extremes import Factors


class Sparse(Dense):
    """Sparse is the 2:4 operation. It has the reference and flops of the pruned dense product."""

    name, has_override_key, peak_multiple = "sparse", False, 2

    @property
    def least_bytes(self) -> float:
        layout = self.problem.layout(self.problem.sparse)
        # Half the values are left, with two bits to place each.
        saved_share = 1 / 2 - 1 / DTYPES[layout.dtype].bits
        return super().least_bytes - saved_share * self._value_bytes(layout)

    def require_measurable(self) -> None:
        super().require_measurable()
        layout = self.problem.layout(name := self.problem.sparse)
        if layout.stride and layout.overlaps_itself:
            raise Unsupported(
                f"with stride_{name} {layout.stride} the sparse matrices overlap, so "
                f"pruning one would change the next; use 0 or at least {layout.ld * layout.cols}"
            )

    def _without_meaning(self) -> Iterator[str]:
        yield from super()._without_meaning()
        if is_complex(self.problem.a_type):
            yield "sparse complex numbers"
        yield from (f"sparsity with {each}" for each in self.problem.features)

    def fill(self, arithmetic: Arithmetic, plain: Operands, seed: int, factors: Factors) -> None:
        super().fill(arithmetic, plain, seed, factors)
        self.prune(arithmetic, getattr(plain, self.problem.sparse))

    def prune(self, arithmetic: Arithmetic, matrix: Matrix) -> None:
        if not matrix.layout.stride:  # a broadcast matrix is pruned once
            matrix = matrix._replace(layout=matrix.layout._replace(batch=1))
        arithmetic.prune(matrix, self.k_is_row(self.problem.sparse))
