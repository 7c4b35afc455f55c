"""This package holds the operations. Each has its operands, reference, tolerance and flops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sweep.core.fields import BLOCKS
from sweep.core.operations.block_scaled import BlockScaled
from sweep.core.operations.dense import Dense
from sweep.core.operations.grouped import Grouped
from sweep.core.operations.moe import Moe, Routed
from sweep.core.operations.sparse import Sparse

if TYPE_CHECKING:
    from sweep.core.problem import Problem

Operation = Dense  # the others are its variants


def operation_of(problem: Problem) -> Operation:
    if problem.experts:
        return Routed(problem) if problem.projection else Moe(problem)
    if problem.members:
        return Grouped(problem)
    if problem.scale_a in BLOCKS or problem.scale_b in BLOCKS:
        return BlockScaled(problem)
    return Dense(problem) if problem.sparse == "none" else Sparse(problem)
