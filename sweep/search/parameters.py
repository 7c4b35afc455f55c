"""This module turns solutions' parameters into rows of numbers for the search strategies."""

import re
import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sweep.core.trials import split_key
from sweep.providers import kind_of
from sweep.providers.names import Param, Params
from sweep.search.space import Space

Rows = NDArray[np.float32]

# Every row begins with these.
TILE_ROWS, TILE_COLUMNS, SPLITS = _GEOMETRY = ("tile rows", "tile columns", "splits of k")
# Parameters' names, in lower case and without underscores, that give a tile or one of its sides.
_TILE = re.compile("|mt|(macro|cta)?(tile|block|blocked)(size|shape)?")
_TILE_SIDES = (
    ("blocksizen", "blocksizem"),  # vLLM's matrices are row-major, so its N is the m of BLAS
    *((f"{prefix}m", f"{prefix}n") for prefix in ("block", "tile", "b")),
)
_SPLIT_NAMES = ("gsu", "globalsplitu", "splitk")
MOST_COLUMNS = 384  # names that hold a hash would otherwise add a column each
_CACHED_ROWS = 2**16


@lru_cache(4096)
def _plain_name(name: str) -> str:
    plain = name.lower().replace("_", "")
    return "tile" if _TILE.fullmatch(plain) else plain


def as_numbers(params: Params) -> dict[str, float]:
    """Returns the columns: WG (32, 8) gives WG and WG.1. The tile and split are added by name."""
    found: dict[str, float] = {}
    by_plain_name: dict[str, Param] = {}
    for name, value in params.items():
        if isinstance(value, str):
            found[f"{name}={value}"] = 1
            continue
        by_plain_name.setdefault(_plain_name(name), value)
        for position, number in enumerate(value if isinstance(value, tuple) else [value]):
            found[f"{name}.{position}" if position else name] = number
    tiles = [tuple(map(by_plain_name.get, sides)) for sides in _TILE_SIDES]
    for tile in by_plain_name.get("tile"), *tiles:
        match tile:
            case (int(rows), int(columns), *_):
                found[TILE_ROWS], found[TILE_COLUMNS] = rows, columns
                break
    for name in _SPLIT_NAMES:
        match by_plain_name.get(name):
            case int(splits) | (int(splits), *_):
                found[SPLITS] = splits
    return found


class Encoder:
    """An Encoder turns solutions into rows, with a column for each parameter that it has met."""

    def __init__(self) -> None:
        self._columns = {name: column for column, name in enumerate(_GEOMETRY)}
        self._growing = threading.Lock()
        self._row = lru_cache(_CACHED_ROWS)(self._encode)

    def _encode(self, key: str, stated: tuple[tuple[str, Param], ...] | None) -> Rows:
        provider, name = split_key(key)
        params = kind_of(provider).params_from_name(name) if stated is None else dict(stated)
        values = as_numbers(params) | {f"provider {provider}": 1}
        with self._growing:
            for parameter in values:
                if parameter not in self._columns and len(self._columns) < MOST_COLUMNS:
                    self._columns[parameter] = len(self._columns)
            return np.array([values.get(each, 0) for each in self._columns], np.float32)

    def rows(self, keys: Sequence[str], space: Space) -> Rows:
        """Returns a row for each key, with 0 for a parameter that the solution lacks.

        Only rows from one call are sure to be equally wide.
        """
        encoded = [
            self._row(key, None if params is None else tuple(params.items()))
            for key, params in zip(keys, map(space.params_of, keys), strict=True)
        ]
        table = np.zeros((len(keys), max(map(len, encoded))), np.float32)
        for position, row in enumerate(encoded):
            table[position, : len(row)] = row
        return table
