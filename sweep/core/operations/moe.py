"""This module defines an MoE layer's two GEMMs, in which each token goes to some of the experts.

The activation between them is the same whatever the solution, so it is not run. The second GEMM
has random inputs of its own, and each output is checked as closely as a dense one.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from sweep.core.arithmetic import Arithmetic, Gather
from sweep.core.dtypes import is_fp8
from sweep.core.errors import Unsupported
from sweep.core.layout import dense_layout
from sweep.core.operands import Matrix, Operands
from sweep.core.operations.block_scaled import BlockScaled
from sweep.core.operations.dense import Matrices
from sweep.core.operations.extremes import Factors
from sweep.core.operations.grouped import Grouped
from sweep.core.packing import along_k
from sweep.core.routing import route

_SCALES = {
    ("none", "none"): False,
    ("scalar", "scalar"): True,
    ("block128x128", "block1x128"): True,
}
_LEAST_WEIGHT = 0.2


class Moe(Grouped):
    """Moe is the operation whose parts are the projection up, of gate and value, and that down."""

    name = "MoE"

    def require_measurable(self) -> None:
        problem = self.problem
        is_scaled = _SCALES.get((problem.scale_a, problem.scale_b))
        has_types = problem.a_type == problem.b_type and problem.d_type in ("bf16", "f16")
        has_types &= is_fp8(problem.a_type) if is_scaled else problem.a_type == problem.d_type
        if is_scaled is None or not has_types:
            raise Unsupported(
                "an MoE layer is in bf16 or f16, or in fp8 with scalar scales or with "
                "block128x128 and block1x128"
            )
        if extra := list(self._beyond_a_product()):
            raise Unsupported(f"gemm-sweep does not support MoE with {', '.join(extra)}")

    def _beyond_a_product(self) -> Iterator[str]:
        problem = self.problem
        usual: dict[str, object] = {"batch": 1, "alpha": 1, "beta": 0, "bias_type": None}
        usual |= {"e_type": None, "alpha_vector": False, "compute_type": "f32"}
        usual |= dict.fromkeys(("activation", "sparse", "scale_c", "scale_d"), "none")
        yield from (name for name, value in usual.items() if getattr(problem, name) != value)
        yield from (each for each in problem.features if each not in ("MoE", "block scales"))
        yield from problem.extras

    def part_names(self) -> list[str]:
        return ["the first GEMM", "the second GEMM"]


class Routed(BlockScaled):
    """Routed is one GEMM of an MoE layer. A is a batch of the experts' weights.

    D has a column for each pair of a token and one of its experts. So has B in the second GEMM,
    whose D is multiplied by the pair's weight.
    """

    @property
    def pairs(self) -> int:
        return self.problem.n * self.problem.top_k

    @property
    def pairs_per_column(self) -> int:
        """Returns how many pairs share a column of B."""
        return self.problem.top_k if self.problem.projection == "up" else 1

    @property
    def _used_experts(self) -> float:
        """Returns how many experts get a token, on average under uniform routing."""
        problem = self.problem
        return problem.experts * (1 - (1 - problem.top_k / problem.experts) ** problem.n)

    @property
    def flops(self) -> int:
        return 2 * self.problem.m * self.pairs * self.problem.k

    @property
    def elements(self) -> int:
        m, k = self.problem.m, self.problem.k
        return round(self._used_experts * m * k) + self.pairs * m + self._columns * k

    @property
    def _columns(self) -> int:
        return self.pairs // self.pairs_per_column

    @property
    def least_bytes(self) -> float:
        inputs, share = self.inputs(), self._used_experts / self.problem.experts
        moved = inputs["b"].size_bytes + self.outputs()["d"].size_bytes
        return moved + share * inputs["a"].size_bytes

    def routing(self) -> NDArray[np.int32]:
        problem = self.problem
        return route(problem.routing, problem.experts, problem.top_k, problem.n)

    def _pair_counts(self) -> NDArray[np.intp]:
        """Returns how many pairs each expert has."""
        return np.bincount(self.routing().ravel(), minlength=self.problem.experts)

    def pairs_by_expert(self) -> list[NDArray[np.intp]]:
        order = np.argsort(self.routing().ravel(), kind="stable")
        return np.split(order, self._pair_counts().cumsum()[:-1])

    def unread_bytes(self) -> int:
        unused = int((self._pair_counts() == 0).sum())
        return self.inputs()["a"].size_bytes // self.problem.experts * unused

    def scale(self, name: str) -> Matrix:
        """Returns the scales, which are row-major as the servers have them."""
        problem, is_b = self.problem, name == "scale_b"
        if not problem.blocks:
            return Matrix(0, dense_layout("f32", 1, 1, 1 if is_b else problem.experts))
        rows, cols = super().scale(name).layout[1:3]
        if is_b:
            return Matrix(0, dense_layout("f32", rows, self._columns))
        layout = dense_layout("f32", rows, cols, problem.experts)
        return Matrix(0, layout, along_k(layout, k_is_row=False))

    def inputs(self) -> Matrices:
        problem = self.problem
        layouts = {
            "a": dense_layout(problem.a_type, problem.k, problem.m, problem.experts),
            "b": dense_layout(problem.b_type, problem.k, self._columns),
            "topk_ids": dense_layout("i32", problem.top_k, problem.n),
            "topk_weights": dense_layout("f32", problem.top_k, problem.n),
            "sorted_pairs": dense_layout("i32", self.pairs),
            "expert_starts": dense_layout("i32", problem.experts + 1),
        }
        found = {name: Matrix(0, layout) for name, layout in layouts.items()}
        return found | {name: self.scale(name) for name in problem.scales}

    def outputs(self) -> Matrices:
        return {"d": Matrix(0, dense_layout(self.problem.d_type, self.problem.m, self.pairs))}

    def fill(self, arithmetic: Arithmetic, plain: Operands, seed: int, factors: Factors) -> None:
        super().fill(arithmetic, plain, seed, factors)
        assert plain.topk_ids and plain.topk_weights and plain.sorted_pairs and plain.expert_starts
        by_expert = self.pairs_by_expert()
        arithmetic.write(plain.topk_ids, self.routing())
        arithmetic.write(plain.sorted_pairs, np.concatenate(by_expert))
        arithmetic.write(plain.expert_starts, np.cumsum([0, *map(len, by_expert)]))
        arithmetic.fill_scales(plain.topk_weights, _LEAST_WEIGHT, 1, seed)

    def write_references(
        self, arithmetic: Arithmetic, plain: Operands, addresses: Mapping[str, int]
    ) -> None:
        assert plain.sorted_pairs and plain.expert_starts
        gather = Gather(
            plain.sorted_pairs,
            plain.expert_starts,
            int(self._pair_counts().max()),
            self.pairs_per_column,
            plain.topk_weights if self.problem.projection == "down" else None,
        )
        arithmetic.reference(self.problem, plain, addresses["d"], gather)
