"""This module defines the forms in which libraries want a matrix, beside column-major bytes.

docs/operations.md has the formulas. Elements follow each other with no gaps, low bits first.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.core.dtypes import DTYPES, numpy_type
from sweep.core.layout import Layout

Order = Literal["columns", "rows", "swizzled", "permuted"]
ORDERS: tuple[Order, ...] = ("columns", "rows", "swizzled", "permuted")  # as the kernels count them
_RUN_BITS = 128  # a swizzled matrix keeps this much of K together
_SWIZZLED_WIDTH, _PERMUTED_WIDTH, _PERMUTED_DEPTH = 16, 32, 8


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


class Packing(NamedTuple):
    """A Packing says where each element of a batch of matrices lies. Padding holds zeros.

    In the two tiled orders, `ld` is the padded length of K.
    """

    order: Order
    bits: int  # of an element; 1 stands for a mask of the positive ones
    ld: int
    stride: int
    span: int  # in elements
    k_is_row: bool = True  # K runs down the columns of the matrix that this is made from

    @property
    def size_bytes(self) -> int:
        return round_up(self.span, 8) * self.bits // 8


def _batch_of(layout: Layout, order: Order, ld: int, lines: int, k_is_row: bool = True) -> Packing:
    stride = ld * lines
    return Packing(order, DTYPES[layout.dtype].bits, ld, stride, stride * layout.batch, k_is_row)


def without_gaps(layout: Layout) -> Packing:
    """Returns the column-major form of a matrix whose elements are smaller than a byte."""
    return Packing("columns", DTYPES[layout.dtype].bits, layout.ld, layout.stride, layout.span)


def along_k(layout: Layout, k_is_row: bool, multiple: int = 1) -> Packing:
    """Returns the form in which K is contiguous, and padded to a multiple."""
    depth, width = (layout.rows, layout.cols) if k_is_row else (layout.cols, layout.rows)
    return _batch_of(layout, "columns" if k_is_row else "rows", round_up(depth, multiple), width)


def by_rows(layout: Layout) -> Packing:
    return _batch_of(layout, "rows", layout.cols, layout.rows)


def swizzled(layout: Layout) -> Packing:
    """Returns hipBLASLt's COL16 form, which is aiter's preshuffle, of a matrix with K rows."""
    depth = round_up(layout.rows, min(4 * _RUN_BITS // DTYPES[layout.dtype].bits, 64))
    return _batch_of(layout, "swizzled", depth, round_up(layout.cols, _SWIZZLED_WIDTH))


def permuted(layout: Layout, k_is_row: bool, multiple: int = _PERMUTED_WIDTH) -> Packing:
    """Returns the form of MX scales that gfx950's prebuilt kernels read."""
    depth, width = (layout.rows, layout.cols) if k_is_row else (layout.cols, layout.rows)
    padded = round_up(depth, _PERMUTED_DEPTH), round_up(width, multiple)
    return _batch_of(layout, "permuted", *padded, k_is_row)


def mask(layout: Layout, multiple: int) -> Packing:
    """Returns the form with a bit for each element, and columns padded to a multiple."""
    return along_k(layout, True, multiple)._replace(bits=1)


def _tiles(codes: NDArray[Any], packing: Packing, batch: int) -> NDArray[Any]:
    """Returns a view whose axes, once merged, are (batch, padded K, padded width)."""
    if packing.order == "swizzled":
        run = _RUN_BITS // packing.bits
        tiles = codes.reshape(batch, -1, packing.ld // run, _SWIZZLED_WIDTH, run)
        return tiles.transpose(0, 2, 4, 1, 3)
    tiles = codes.reshape(batch, -1, packing.ld // _PERMUTED_DEPTH, 4, 16, 2, 2)
    return tiles.transpose(0, 2, 5, 3, 1, 6, 4)


def _lines(codes: NDArray[Any], packing: Packing, layout: Layout) -> NDArray[Any]:
    steps = (1, packing.ld) if packing.order == "columns" else (packing.ld, 1)
    strides = [step * codes.itemsize for step in (packing.stride, *steps)]
    return np.ndarray((layout.batch, layout.rows, layout.cols), codes.dtype, codes, strides=strides)


def _cropped(padded: NDArray[Any], packing: Packing, layout: Layout) -> NDArray[Any]:
    return (padded if packing.k_is_row else padded.mT)[:, : layout.rows, : layout.cols]


def _split_bytes(data: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    """Returns a byte for each element of under eight bits."""
    word_bytes = np.lcm(bits, 8) // 8
    words: NDArray[Any] = data[::word_bytes].astype(np.uint8 if word_bytes == 1 else np.uint32)
    for position in range(1, word_bytes):
        words |= data[position::word_bytes].astype(np.uint32) << 8 * position
    codes = np.empty((len(words), 8 * word_bytes // bits), np.uint8)
    for position in range(codes.shape[1]):
        codes[:, position] = words >> bits * position & 2**bits - 1
    return codes.reshape(-1)


def _join_bytes(codes: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    words = np.zeros(len(codes) // 8, "<u8")
    for position in range(8):
        words |= codes[position::8].astype(np.uint64) << np.uint64(bits * position)
    return words.view(np.uint8).reshape(-1, 8)[:, :bits].reshape(-1)


def unpack(data: NDArray[np.uint8], packing: Packing, layout: Layout) -> NDArray[Any]:
    """Returns the (batch, rows, cols) values. They are a view of `data` where that is possible."""
    codes = _split_bytes(data, packing.bits) if packing.bits < 8 else data
    values = codes.view(np.bool_ if packing.bits == 1 else numpy_type(layout.dtype))
    if packing.order in ("columns", "rows"):
        return _lines(values, packing, layout)
    tiles = _tiles(values[: packing.span], packing, layout.batch)
    return _cropped(tiles.reshape(layout.batch, packing.ld, -1), packing, layout)


def pack(values: NDArray[Any], packing: Packing, layout: Layout) -> NDArray[np.uint8]:
    """Returns the bytes that hold (batch, rows, cols) values."""
    values = values > 0 if packing.bits == 1 else values
    codes = np.zeros(round_up(packing.span, 8) * values.itemsize, np.uint8)
    stored = codes.view(values.dtype)
    if packing.order in ("columns", "rows"):
        _lines(stored, packing, layout)[...] = values
    else:
        padded = stored[: packing.span].reshape(layout.batch, packing.ld, -1).copy()
        _cropped(padded, packing, layout)[...] = values
        tiles = _tiles(stored[: packing.span], packing, layout.batch)
        tiles[...] = padded.reshape(tiles.shape)
    return _join_bytes(codes, packing.bits) if packing.bits < 8 else codes
