"""This module divides a macro tile among waves and lanes, and sizes its slices in LDS."""

from typing import NamedTuple

from sweep.core.dtypes import size_of
from sweep.core.problem import Problem
from sweep.kernels.arithmetic import KernelTypes
from sweep.kernels.kernel import NO_INSTRUCTION, Kernel, Pair, Triple
from sweep.kernels.parameters import Parameters, Rejected
from sweep.kernels.targets import Target

TENSILE_WAVE = 64
_THREADS_ALONG_A_WAVE = 8  # where threads' own tiles replace an instruction
_NVIDIA_SPREAD, _NVIDIA_GROUPS = 8, 4
_LDS_ROW_BYTES = 128


class Geometry(NamedTuple):
    """A Geometry says how waves and lanes share a macro tile.

    Its fields are named as in instruction.hip and tile.hip.
    """

    tile: Pair
    instruction: Triple
    work_group: Triple
    spread: Pair
    waves: Pair
    groups: int
    per_lane: int
    adjacent_sums: int

    def strips(self, side: int) -> int:
        return self.tile[side] // (self.spread[side] * self.waves[side])


def geometry_of(tile: Pair, instruction: Triple, work_group: Triple, sum_type: str) -> Geometry:
    rows, _, depth = instruction
    spread, waves = (rows, rows), work_group[:2]
    if instruction == NO_INSTRUCTION:
        spread, waves = work_group[:2], (1, 1)
        groups = per_lane = adjacent_sums = 1
    elif rows == _NVIDIA_SPREAD:
        groups, per_lane, adjacent_sums = _NVIDIA_GROUPS, depth // _NVIDIA_GROUPS, 2
    else:
        groups = TENSILE_WAVE // rows
        per_lane, adjacent_sums = depth // groups, 1 if sum_type == "f64" else 4
    return Geometry(tile, instruction, work_group, spread, waves, groups, per_lane, adjacent_sums)


def _wave_tiling(parameters: Parameters) -> tuple[Pair, Pair]:
    """Returns a wave's tile and the waves along M and N, for either form of MatrixInstruction."""
    rows, columns, _, blocks, *rest = parameters.numbers("MatrixInstruction")
    if not rest:
        threads_m, threads_n, _ = parameters.numbers("WorkGroup")
        repeats_m, span_n = parameters.numbers("ThreadTile")
        waves = threads_m * threads_n // TENSILE_WAVE
        if threads_m % rows or span_n % columns or threads_m * threads_n % TENSILE_WAVE:
            raise Rejected("WorkGroup and ThreadTile are not whole multiples of MatrixInstruction")
        blocks_m = min(threads_m // rows, blocks)
        waves_m = min(threads_m // rows // blocks_m, waves)
        rest = [blocks_m, repeats_m, span_n // columns, waves_m, waves // waves_m]
    blocks_m, repeats_m, repeats_n, waves_m, waves_n = rest
    if blocks % blocks_m:
        raise Rejected("MatrixInstruction's blocks along M do not divide its blocks")
    wave_tile = rows * blocks_m * repeats_m, columns * blocks // blocks_m * repeats_n
    return wave_tile, (waves_m, waves_n)


def read_geometry(parameters: Parameters, arithmetic: KernelTypes, target: Target) -> Geometry:
    """Returns a geometry with Tensile's tile and thread count, whichever instruction is used."""
    threads_m, threads_n, teams = parameters.numbers("WorkGroup")
    if not (asked := parameters.numbers("MatrixInstruction")):
        rows, columns = parameters.numbers("ThreadTile")
        tile, work_group = (threads_m * rows, threads_n * columns), (threads_m, threads_n, teams)
        return geometry_of(tile, NO_INSTRUCTION, work_group, arithmetic.sum)

    (rows, columns), (waves_m, waves_n) = _wave_tiling(parameters)
    tile = rows * waves_m, columns * waves_n
    shapes = [each.shape for each in arithmetic.instructions]
    if not shapes and not (rows % _THREADS_ALONG_A_WAVE or columns % _THREADS_ALONG_A_WAVE):
        work_group = waves_m * _THREADS_ALONG_A_WAVE, waves_n * _THREADS_ALONG_A_WAVE, teams
        return geometry_of(tile, NO_INSTRUCTION, work_group, arithmetic.sum)
    if rows % 16 or columns % 16:
        raise Rejected("a wave's tile is not made of 16x16 blocks")
    if target.is_amd:
        fitting = [shape for shape in shapes if not (rows % shape[0] or columns % shape[1])]
        shape = max(fitting, key=lambda s: (s[0] == max(asked[0], 16), s[2] == asked[2], s[2]))
    else:
        (shape,) = shapes
        # Two warps take the place of each wave, so that a lane has as many sums as on AMD.
        if columns > rows and columns % 32 == 0:
            waves_n *= 2
        else:
            waves_m *= 2
    return geometry_of(tile, shape, (waves_m, waves_n, teams), arithmetic.sum)


def stored_along_k(problem: Problem) -> tuple[bool, bool]:
    return problem.trans_a != "N", problem.trans_b == "N"


def line_of(macro_tile: Triple, side: int, along_k: int) -> int:
    """Returns the number of elements in one line of a slice."""
    return macro_tile[2 if along_k else side]


def lds_bytes(kernel: Kernel, arithmetic: KernelTypes) -> int:
    """Returns the LDS that a kernel needs, computed as in tile.hip."""
    rows, columns, depth = kernel.macro_tile
    buffer_bytes = 0
    for side, staged in enumerate(arithmetic.staged):
        elements = kernel.macro_tile[side] * depth
        block = kernel.pad_block_bytes[side] // size_of(staged)
        pads = elements // (block or line_of(kernel.macro_tile, side, kernel.along_k[side]))
        slice_bytes = (elements + pads * kernel.pad[side]) * size_of(staged)
        buffer_bytes += -(-slice_bytes // _LDS_ROW_BYTES) * _LDS_ROW_BYTES
    handed_over = rows * columns * size_of(arithmetic.sum) if kernel.work_group[2] > 1 else 0
    return max(kernel.buffers * buffer_bytes, -(-handed_over // 16) * 16)
