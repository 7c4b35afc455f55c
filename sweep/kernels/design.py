"""This module designs forks, from GEKO's options or for a problem that comes with none."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from sweep.core.dtypes import size_of
from sweep.core.kernel_spaces import Alternative, Forks, Recipe, Setting
from sweep.core.problem import Problem
from sweep.kernels.arithmetic import KernelTypes, kernel_types
from sweep.kernels.targets import Target
from sweep.kernels.tiles import Tile, candidates, estimate_cycles, filtered

_ROUND_REPEATS = (1, 2, 3, 4, 5, 6, 8)
_BUILT_IN_TILES, _MOST_PER_MACRO_TILE, _NARROW_TILES = 12, 2, 24
_SMALL_TILE_ROWS = 96  # of A and B together; such tiles need deep slices to keep loads in flight

_Axis = tuple[Alternative, ...]


def _axis(name: str, *values: Setting) -> _Axis:
    return tuple(((name, value),) for value in values)


def _depths(tile: Tile, arithmetic: KernelTypes) -> list[int]:
    """Returns the values of DepthU to try with a tile, the most promising first."""
    size, teams = size_of(arithmetic.staged[0]), tile.layout[2]
    if not arithmetic.instructions:
        return [depth * teams for depth in (8, 16)]
    line_bytes = (256, 512, 128) if sum(tile.size) <= _SMALL_TILE_ROWS else (128, 64)
    least = tile.shape[2] * teams
    return list(dict.fromkeys(math.lcm(each // size, least) for each in line_bytes))


def _alternative(tile: Tile, depth: int, stream_k: int = 0) -> Alternative:
    return (
        ("MatrixInstruction", (*tile.shape, 1, 1, *tile.repeats, *tile.layout[:2])),
        ("WorkGroup", (1, 1, tile.layout[2])),
        ("DepthU", depth),
        ("GlobalSplitU", tile.global_split),
        ("StreamK", stream_k),
    )


def _prefetching(target: Target, narrow: bool) -> _Axis:
    """Returns the ways to prefetch, the most promising first."""
    staged = [(("PrefetchGlobalRead", depth), ("1LDSBuffer", -1)) for depth in (2, 1)]
    if target.is_amd:
        return (*staged, (("PrefetchGlobalRead", 2), ("1LDSBuffer", 1)))
    direct = [(("PrefetchGlobalRead", depth), ("DirectToLds", 1)) for depth in (2, 4)]
    return (*direct, *(staged[1:] if narrow else staged))


def _other_axes(
    arithmetic: KernelTypes, target: Target, chiplets: int, narrow: bool
) -> list[_Axis]:
    """Returns every axis but the tile's. In each, the most promising value comes first."""
    transposes = (1, 2) if arithmetic.instructions else (0, 1)
    # mma can read either layout at full speed, and threads' own tiles read across K best.
    one_layout = narrow and not (target.is_amd and arithmetic.instructions)
    axes = [
        _prefetching(target, narrow),
        _axis("TransposeLDS", *transposes[: 1 if one_layout else 2]),
        _axis("WorkGroupMapping", *((8,) if narrow else (8, 1, 16))),
        _axis("WorkGroupMappingXCC", *dict.fromkeys((chiplets,) if narrow else (chiplets, 1))),
        _axis("StaggerU", 0, 32),
    ]
    if not narrow:
        axes += [_axis("PrefetchLocalRead", 1, 0), _axis("VectorWidthA", -1, 1)]
    return axes


def _ranked(
    tiles: Iterable[Tile], problem: Problem, arithmetic: KernelTypes, target: Target
) -> list[Tile]:
    return sorted(tiles, key=lambda tile: estimate_cycles(tile, problem, arithmetic, target))


def _varied(ranked: list[Tile]) -> Iterator[Tile]:
    """Yields only the best few tiles of each macro tile size, since the estimate is rough."""
    sizes: list[tuple[int, int]] = []
    for tile in ranked:
        if sizes.count(tile.size) < _MOST_PER_MACRO_TILE:
            sizes.append(tile.size)
            yield tile


def _tile_axis(
    tiles: Iterable[Tile], arithmetic: KernelTypes, stream_k: bool | None, depth: int | None = None
) -> _Axis:
    modes = {True: (3,), False: (0,), None: (0, 3)}[stream_k]
    alternatives = (
        _alternative(tile._replace(global_split=1) if mode else tile, each, mode)
        for tile in tiles
        for each in ([depth] if depth else _depths(tile, arithmetic))
        for mode in modes
    )
    return tuple(dict.fromkeys(alternatives))


def design_forks(recipe: Recipe, problem: Problem, target: Target) -> Forks:
    arithmetic = kernel_types(problem, target.arch, on_matrix_cores=True)
    target = target._replace(compute_units=recipe.compute_units or target.compute_units)
    tiles, depth = list(candidates(problem, arithmetic, target)), None
    if recipe.macro_tile:
        tiles = [tile for tile in tiles if tile.size == recipe.macro_tile[:2]]
        depth = recipe.macro_tile[2]
    stream_k = bool(recipe.stream_k)
    tiles = filtered(tiles, recipe.tile_filter, problem, target.compute_units, stream_k)
    if recipe.narrow:
        tiles = list(islice(_varied(_ranked(tiles, problem, arithmetic, target)), _NARROW_TILES))
    others = _other_axes(arithmetic, target, recipe.chiplets or target.chiplets, recipe.narrow)
    return Forks((_tile_axis(tiles, arithmetic, recipe.stream_k, depth), *others))


def _shortlist(problem: Problem, arithmetic: KernelTypes, target: Target) -> Iterator[Tile]:
    tiles = candidates(problem, arithmetic, target, _ROUND_REPEATS)
    return _varied(_ranked(tiles, problem, arithmetic, target))


def built_in_forks(problem: Problem, target: Target) -> Forks:
    arithmetic = kernel_types(problem, target.arch, on_matrix_cores=True)
    tiles = islice(_shortlist(problem, arithmetic, target), _BUILT_IN_TILES)
    others = _other_axes(arithmetic, target, target.chiplets, narrow=True)
    return Forks((_tile_axis(tiles, arithmetic, None), *others))


def default_settings(problem: Problem, target: Target) -> Iterator[dict[str, Setting]]:
    """Yields the settings that could serve as the untuned default, the most promising first."""
    arithmetic = kernel_types(problem, target.arch, on_matrix_cores=True)
    others = [axis[0] for axis in _other_axes(arithmetic, target, target.chiplets, narrow=True)]
    for tile in _shortlist(problem, arithmetic, target):
        for depth in _depths(tile, arithmetic):
            yield dict(pair for each in (_alternative(tile, depth), *others) for pair in each)
