"""This module enumerates cuBLASLt's algorithms from their capabilities, as it has no list."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from ctypes import addressof, c_size_t, c_uint16, c_uint32
from itertools import product
from typing import NamedTuple

from sweep.providers.cublaslt_library import check

PREFERENCE_REDUCTION_MASK = 3
REDUCE_IN_COMPUTE_TYPE = 2

_CAN_SPLIT_K, _REDUCTIONS, _CAN_SWIZZLE, _TILES, _CUSTOM_MAX, _STAGES = 0, 1, 2, 6, 7, 13
_NO_CLUSTER, _CLUSTER_SHAPES = 0, range(2, 52)
# An algorithm with more combinations than this is first sampled on a few tiles.
_MOST_COMBINATIONS = 2000
# Beyond this the option is an undocumented bit field. Only 0 and the heuristic's values are tried.
_MOST_CUSTOM_OPTIONS = 256


def _tile_shapes() -> list[str]:
    """Returns cublasLtMatmulTile_t's shapes: an irregular start, two grids and an irregular end."""
    start = (
        "0x0 8x8 8x16 16x8 8x32 16x16 32x8 8x64 16x32 32x16 64x8 32x32 32x64 64x32 32x128 64x64 "
        "128x32 64x128 128x64 64x256 128x128 256x64 64x512 128x256 256x128 512x64 64x96 96x64 "
        "96x128 128x160 160x128 192x128 128x192 128x96 32x256 256x32"
    )
    grids = [
        f"{m}x{n}"
        for m_step, n_step, largest_area in [(8, 64, 49152), (64, 8, 65536)]
        for m, n in product(range(m_step, 769, m_step), range(n_step, 769, n_step))
        if m * n <= largest_area
    ]
    return [*dict.fromkeys(start.split() + grids), "256x512", "256x1024", "512x512", "512x1024"]


_TILE_SHAPES = _tile_shapes()
_SAMPLE_TILES = [_TILE_SHAPES.index(shape) for shape in ("64x64", "128x128", "256x128")]


class Config(NamedTuple):
    """A Config holds an algorithm's settings, ordered as cublasLtMatmulAlgoConfigAttributes_t."""

    algo: int
    tile: int = 0
    split_k: int = 1
    reduction: int = 0
    swizzle: int = 0
    custom: int = 0
    stages: int = 0
    inner_shape: int = 0
    cluster: int = 0

    @property
    def tile_shape(self) -> tuple[int, int]:
        """The shape is zeros where the algorithm has no tile, or one newer than our table."""
        rows, cols = _TILE_SHAPES[self.tile if self.tile < len(_TILE_SHAPES) else 0].split("x")
        return int(rows), int(cols)

    @property
    def name(self) -> str:
        known = self.tile < len(_TILE_SHAPES)
        return (
            f"algo{self.algo}_tile{_TILE_SHAPES[self.tile] if known else self.tile}"
            f"_stages{self.stages}_cluster{self.cluster}_custom{self.custom}"
            f"_swizzle{self.swizzle}_splitk{self.split_k}_reduce{self.reduction}"
        ) + (f"_inner{self.inner_shape}" if self.inner_shape else "")


_FIELD_TYPES = (ctypes.c_int32, c_uint32, ctypes.c_int32, *[c_uint32] * 4, c_uint16, c_uint16)


class Algo:
    """An Algo is a mutable cuBLASLt algorithm struct."""

    def __init__(self, library: ctypes.CDLL, data: bytes) -> None:
        self._library = library
        self._buffer = ctypes.create_string_buffer(data, len(data))
        self.address = addressof(self._buffer)
        # A catalogue takes 300,000 of these calls, so their arguments are made only once.
        self._values = {
            name: kind() for name, kind in zip(Config._fields, _FIELD_TYPES, strict=True)
        }
        self._arguments = {
            name: (self.address, attribute, addressof(value), ctypes.sizeof(value))
            for attribute, (name, value) in enumerate(self._values.items())
        }

    def __bytes__(self) -> bytes:
        return self._buffer.raw

    def config(self) -> Config:
        get, written = self._library.cublasLtMatmulAlgoConfigGetAttribute, c_size_t()
        for arguments in self._arguments.values():
            check(get(*arguments, addressof(written)))
        return Config(*[value.value for value in self._values.values()])

    def set(self, field: str, number: int) -> None:
        self._values[field].value = number
        if status := self._library.cublasLtMatmulAlgoConfigSetAttribute(*self._arguments[field]):
            check(status)

    def _capability(self, attribute: int) -> Sequence[int]:
        get, size = self._library.cublasLtMatmulAlgoCapGetAttribute, c_size_t()
        check(get(self.address, attribute, None, 0, addressof(size)))
        values = (c_uint32 * (size.value // 4))()
        if size.value:
            check(get(self.address, attribute, addressof(values), size.value, addressof(size)))
        return list(values) or [0]

    def can_split_k(self) -> bool:
        reductions = self._capability(_REDUCTIONS)[0]
        return bool(self._capability(_CAN_SPLIT_K)[0] and reductions & REDUCE_IN_COMPUTE_TYPE)

    def settings(self, fits: Callable[[int], object]) -> Iterator[None]:
        """Sets the struct to each setting worth offering, split-K aside, and yields at each.

        `fits` judges this struct, by its address, on a large and well-aligned problem.
        """
        customs = self._capability(_CUSTOM_MAX)[0] + 1
        axes: dict[str, Sequence[int]] = {
            "tile": self._capability(_TILES),
            "stages": self._capability(_STAGES),
            "custom": range(customs if customs <= _MOST_CUSTOM_OPTIONS else 1),
            "swizzle": range(min(self._capability(_CAN_SWIZZLE)[0], 1) + 1),
        }
        clusters: Sequence[int] = _CLUSTER_SHAPES
        few = math.prod(map(len, axes.values())) <= _MOST_COMBINATIONS
        if not few:
            # Millions of combinations, of which thousands exist: keep the values that ever do.
            tiles = [tile for tile in _SAMPLE_TILES if tile in axes["tile"]]
            sample = axes | {"tile": tiles or axes["tile"][:1], "cluster": [_NO_CLUSTER, *clusters]}
            seen = [self.config() for _ in self._walk(list(sample.items())) if fits(self.address)]
            for field in ("stages", "custom", "swizzle"):
                axes[field] = sorted({getattr(config, field) for config in seen})
            clusters = sorted({config.cluster for config in seen} - {_NO_CLUSTER})
        for _ in self._walk(list(axes.items())):
            self.set("cluster", _NO_CLUSTER)
            # Some fit only thin problems, so where there are few, each problem is asked itself.
            if (plain_fits := fits(self.address)) or few:
                yield
            self.set("cluster", _CLUSTER_SHAPES[-1])
            if not (plain_fits and fits(self.address)):  # or it ignores the shape altogether
                yield from (None for _ in self._walk([("cluster", clusters)]) if fits(self.address))

    def _walk(self, axes: Sequence[tuple[str, Sequence[int]]]) -> Iterator[None]:
        (field, numbers), inner = axes[0], axes[1:]
        for number in numbers:
            self.set(field, number)
            if inner:
                yield from self._walk(inner)
            else:
                yield
