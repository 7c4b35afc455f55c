"""This module turns a kernel space's macro tiles into blockings for numpy on the CPU."""

import math
from collections.abc import Sequence
from contextlib import suppress

from sweep.core.errors import Unsupported
from sweep.core.kernel_spaces import KernelSpace
from sweep.core.problem import Problem
from sweep.kernels.space_summary import kernels_for
from sweep.kernels.targets import target_for
from sweep.providers.base import Solution
from sweep.providers.kinds import KernelGenerator
from sweep.providers.numpy_blocks import NumpyBlocks, blocked

Block = tuple[int, ...]  # rows, columns and depth

_MOST_PRODUCTS = 1024  # in one launch, each of which costs the interpreter microseconds
_LEAST_BLOCKINGS, _MOST_BLOCKINGS = 4, 24
_SCREENING_FLOPS = 10**12  # what one launch of every blocking may add up to


def _macro_tiles(
    problem: Problem, spaces: tuple[KernelSpace, ...], workspace_bytes: int
) -> set[Block]:
    """Returns the macro tiles for MI300 or, if only MI355 can run the problem, for that."""
    with suppress(Unsupported):
        kernels = kernels_for(spaces, problem, target_for("gfx942"), workspace_bytes)
        return {kernel.macro_tile for kernel in kernels}
    kernels = kernels_for(spaces, problem, target_for("gfx950"), workspace_bytes)
    return {kernel.macro_tile for kernel in kernels}


def _products(sizes: Block, block: Block) -> int:
    return math.prod(-(-size // extent) for size, extent in zip(sizes, block, strict=True))


def blockings(problem: Problem, tiles: set[Block]) -> list[Block]:
    """Returns the tiles scaled to suit numpy, thinned evenly from the smallest to the largest."""
    sizes = problem.m, problem.n, problem.k
    by_effect: dict[Block, Block] = {}
    for block in sorted(tiles):
        while _products(sizes, block) > _MOST_PRODUCTS:
            block = tuple(2 * extent for extent in block)
        by_effect.setdefault(tuple(map(min, block, sizes)), block)
    by_effect.pop(sizes, None)  # that is the plain product
    blocks = sorted(by_effect.values(), key=lambda block: (math.prod(block), block))
    most = min(max(_SCREENING_FLOPS // problem.flops, _LEAST_BLOCKINGS), _MOST_BLOCKINGS)
    if len(blocks) <= most:
        return blocks
    return [blocks[step * (len(blocks) - 1) // (most - 1)] for step in range(most)]


class Numpy(NumpyBlocks):
    """Numpy is the CPU's own provider. A file's tiles, if any, replace its usual blockings."""

    def solutions_in_spaces(
        self, problem: Problem, spaces: tuple[KernelSpace, ...], workspace_bytes: int
    ) -> Sequence[Solution]:
        usual = self.solutions(problem, workspace_bytes)
        if spaces:
            with suppress(Unsupported):  # `sweep plan` says why every kernel is rejected
                return [usual[0], *_tiled_solutions(problem, spaces, workspace_bytes)]
        return usual


class CpuKernels(KernelGenerator, NumpyBlocks):
    """CpuKernels is the provider `kernel` on the CPU, where only the macro tile has an effect."""

    name = "kernel"
    runs_pruned = False

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        return self.solutions_in_spaces(problem, (), workspace_bytes)

    def solutions_in_spaces(
        self, problem: Problem, spaces: tuple[KernelSpace, ...], workspace_bytes: int
    ) -> Sequence[Solution]:
        plain, *_ = super().solutions(problem, workspace_bytes)
        return [plain, *_tiled_solutions(problem, spaces, workspace_bytes)]


def _tiled_solutions(
    problem: Problem, spaces: tuple[KernelSpace, ...], workspace_bytes: int
) -> list[Solution]:
    return list(map(blocked, blockings(problem, _macro_tiles(problem, spaces, workspace_bytes))))
