"""Solutions as rows of numbers, read from their names.

Tensile writes `MT128x64x32_GRVW8_WG32_8_1`, our cuBLASLt provider spells its attributes the same
way, and a grid writes `tile=128x64,stages=3`. Only Triton's tile and the split of K are known
by name.
"""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sweep.trials import split_key

Rows = NDArray[np.float32]

# Every row begins with these. The first parameter of the form AxB is taken for the tile.
TILE_ROWS, TILE_COLUMNS, SPLITS = _GEOMETRY = ("tile rows", "tile columns", "splits of k")
_SPLIT_NAMES = ("gsu", "globalsplitu", "splitk", "split_k")
# Triton's matrices are row-major, so its N runs along the m of BLAS.
_TRITON_TILE = ("BLOCK_SIZE_N", "BLOCK_SIZE_M")
_NUMBERS = r"\d{1,18}(?:x\d{1,18})*"
_PIECE, _VALUE = re.compile(f"(.*?)({_NUMBERS})"), re.compile(_NUMBERS)
# Names that hold a hash would otherwise add a column each.
MOST_COLUMNS = 384
_CACHED_ROWS = 2**16


def _pieces(name: str) -> Iterator[tuple[str, str]]:
    """Pairs of a parameter and its numbers. A word has none, and bare numbers no parameter."""
    if "=" in name:
        for part in name.split(","):
            parameter, _, value = part.partition("=")
            yield (parameter, value) if _VALUE.fullmatch(value) else (part, "")
        return
    for piece in name.partition("#")[0].split("_"):
        match = _PIECE.fullmatch(piece)
        yield (match[1], match[2]) if match else (piece, "")


def parameters(name: str) -> dict[str, int]:
    """`WG32_8` gives WG and WG.1; a word gives itself, with the value 1."""
    found: dict[str, int] = {}
    current, position = "", 0
    for parameter, text in _pieces(name):
        if parameter:
            current, position = parameter, 0
        numbers = [int(number) for number in text.split("x")] if text else [1]
        for number in numbers:
            found[f"{current}.{position}" if position else current] = number
            position += bool(text)
        if len(numbers) > 1 and TILE_ROWS not in found:
            found[TILE_ROWS], found[TILE_COLUMNS] = numbers[:2]
        if parameter.lower() in _SPLIT_NAMES:
            found[SPLITS] = numbers[0]
    return found


class Encoder:
    """A column for each parameter that it has met. What a name leaves out is 0."""

    def __init__(self) -> None:
        self._columns = {name: column for column, name in enumerate(_GEOMETRY)}
        self._growing = threading.Lock()
        self._row = lru_cache(_CACHED_ROWS)(self._parse)

    def _parse(self, key: str) -> Rows:
        provider, name = split_key(key)
        values = parameters(name) | {f"provider {provider}": 1}
        if all(side in values for side in _TRITON_TILE):
            values[TILE_ROWS], values[TILE_COLUMNS] = (values[side] for side in _TRITON_TILE)
        with self._growing:
            for parameter in values:
                if parameter not in self._columns and len(self._columns) < MOST_COLUMNS:
                    self._columns[parameter] = len(self._columns)
            return np.array([values.get(each, 0) for each in self._columns], np.float32)

    def rows(self, keys: Sequence[str]) -> Rows:
        """Only rows from one call are sure to be equally wide."""
        parsed = list(map(self._row, keys))
        table = np.zeros((len(keys), max(map(len, parsed))), np.float32)
        for position, row in enumerate(parsed):
            table[position, : len(row)] = row
        return table
