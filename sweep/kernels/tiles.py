"""This module lists candidate tiles for a problem, and estimates how well each fills the GPU."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from sweep.core.dtypes import size_of
from sweep.core.problem import Problem
from sweep.kernels.arithmetic import KernelTypes
from sweep.kernels.geometry import TENSILE_WAVE
from sweep.kernels.kernel import Pair, Triple
from sweep.kernels.targets import Target

_SIMDS = 4
_LEAST_K_PER_SPLIT = 256
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
# Waves along M and N, and the local split.
_LAYOUTS = [(m, n, k) for m, n, k in product((1, 2, 4), repeat=3) if m * n * k <= _SIMDS]
_ANY_REPEATS = range(1, 17)
_LARGE_OUTPUT = 256 * 256
_AMD_SUM_REGISTERS, _NVIDIA_SUM_REGISTERS = 256, 128

# These model a rough GPU, in cycles and in bytes per cycle and compute unit. They only rank tiles.
_PRODUCTS_PER_CYCLE = {1: 2560, 2: 1280, 4: 128, 8: 64}  # on matrix cores, by element size
_CACHE_RATE, _LDS_RATE, _MEMORY_RATE = 32, 128, 10
_TILE_CYCLES, _SECOND_LAUNCH_CYCLES = 400, 6000
_ODD_COST = 1.05  # of a local split, or of a count of strips that is no power of two


class Tile(NamedTuple):
    """A Tile is a candidate macro tile: an instruction, its repeats and a layout of waves."""

    shape: Triple  # of the instruction, as Tensile would be given it
    repeats: Pair
    layout: Triple
    global_split: int = 1

    @property
    def wave_tile(self) -> Pair:
        return self.shape[0] * self.repeats[0], self.shape[1] * self.repeats[1]

    @property
    def size(self) -> Pair:
        rows, columns = self.wave_tile
        return rows * self.layout[0], columns * self.layout[1]

    def count(self, problem: Problem) -> int:
        rows, columns = self.size
        return -(-problem.m // rows) * -(-problem.n // columns) * problem.batch * self.global_split


def _shapes(arithmetic: KernelTypes, target: Target) -> list[Triple]:
    """Returns the deepest instruction of each size, or one shape where it only sets the tile."""
    deepest = {each.shape[0]: each.shape for each in arithmetic.instructions if target.is_amd}
    return list(deepest.values()) or [(16, 16, 4)]


def candidates(
    problem: Problem,
    arithmetic: KernelTypes,
    target: Target,
    repeats: range | tuple[int, ...] = _ANY_REPEATS,
) -> Iterator[Tile]:
    """Yields the tiles whose sums fit the registers. K is split only to help fill the GPU."""
    sum_registers = _AMD_SUM_REGISTERS if target.is_amd else _NVIDIA_SUM_REGISTERS
    most_sums = sum_registers * 4 / size_of(arithmetic.sum)
    shapes = _shapes(arithmetic, target)
    for shape, along_m, along_n, layout in product(shapes, repeats, repeats, _LAYOUTS):
        tile = Tile(shape, (along_m, along_n), layout)
        if math.prod(tile.wave_tile) <= most_sums * TENSILE_WAVE:
            splits_to_fill = 2 * target.compute_units // tile.count(problem)
            most = max(min(problem.k // _LEAST_K_PER_SPLIT, splits_to_fill), 1)
            yield from (tile._replace(global_split=each) for each in _SPLITS if each <= most)


def estimate_cycles(tile: Tile, problem: Problem, arithmetic: KernelTypes, target: Target) -> float:
    (rows, columns), size, count = tile.size, size_of(arithmetic.staged[0]), tile.count(problem)
    rounds = -(-count // target.compute_units)
    rate = _PRODUCTS_PER_CYCLE[size] if arithmetic.instructions else 512 / size_of(arithmetic.sum)
    busy_share = min(math.prod(tile.layout) * min(rounds, 2) / _SIMDS, 1)
    # Two warps share a wave's tile, and both read its shorter side.
    read_rows = sum(tile.wave_tile) + (0 if target.is_amd else min(tile.wave_tile))
    *lesser, greatest = sorted(
        [
            rows * columns / (rate * busy_share),
            (rows + columns) * size / _CACHE_RATE,
            read_rows * tile.layout[0] * tile.layout[1] * size / _LDS_RATE,
        ]
    )
    # The lesser costs hide behind the greatest, but never wholly.
    per_k = (greatest + sum(lesser) / 4) * _ODD_COST ** sum(r & (r - 1) > 0 for r in tile.repeats)
    teams = tile.layout[2]
    ending = _TILE_CYCLES * teams + rows * columns / 8 * (2 * teams - 1)
    working = rounds * (problem.k / tile.global_split * per_k * _ODD_COST ** (teams > 1) + ending)
    memory_rate = min(_MEMORY_RATE * target.compute_units, _CACHE_RATE * count)
    streaming = problem.elements * size / memory_rate
    cycles = max(working, streaming) + min(working, streaming) / 8
    if tile.global_split > 1:
        partial_bytes = 2 * count * rows * columns * size_of(arithmetic.sum)
        cycles += _SECOND_LAUNCH_CYCLES + partial_bytes / (_CACHE_RATE * target.compute_units)
    return cycles


def _is_sensible(tile: Tile, problem: Problem, may_overhang: int) -> bool:
    """Returns False for a tile that is mostly edge, or has too few waves.

    Large outputs want four waves.
    """
    large = problem.m * problem.n > _LARGE_OUTPUT and min(problem.m, problem.n) >= 64
    waves = math.prod(tile.layout[:2] if large else tile.layout)
    if waves < _SIMDS and (large or tile.repeats != (1, 1)):
        return False
    extents = zip(tile.size, (problem.m, problem.n), strict=True)
    return all(size <= max(may_overhang * extent, 16) for size, extent in extents)


def _fill(tile: Tile, problem: Problem, compute_units: int) -> tuple[float, int]:
    """Returns GEKO's granularity, and the number of rounds of workgroups."""
    per_unit = tile.count(problem) * tile.layout[2] / compute_units
    covered = tile.count(problem) / tile.global_split * math.prod(tile.size)
    simds = min(math.floor(per_unit + 1) * math.prod(tile.layout) / _SIMDS, 1)
    useful = problem.m * problem.n * problem.batch / covered
    return useful * per_unit / math.ceil(per_unit) * simds, math.ceil(per_unit)


def filtered(
    tiles: list[Tile], level: int, problem: Problem, compute_units: int, stream_k: bool
) -> list[Tile]:
    """Applies GEKO's MI_FILTER. A filter that would leave nothing is skipped."""
    if level >= 1:
        may_overhang = 2 if stream_k else 1
        tiles = [tile for tile in tiles if _is_sensible(tile, problem, may_overhang)] or tiles
    if level < 2 or not tiles:
        return tiles
    fills = [_fill(tile, problem, compute_units) for tile in tiles]
    best, fewest_rounds = max(fill for fill, _ in fills), min(rounds for _, rounds in fills)
    least = 0.85 if best == 1 and problem.m * problem.n >= _LARGE_OUTPUT else best / 2
    most_rounds = fewest_rounds + (1 if fewest_rounds > 2 else 3)
    rated = zip(tiles, fills, strict=True)
    kept = [tile for tile, (fill, rounds) in rated if fill >= least and rounds <= most_rounds]
    return kept or tiles
