"""This module computes the surrogate's inputs: a solution's parameters, and how its tiles fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.search.parameters import Rows

_MOST_STEPS_EACH, _MOST_STEPS = 11, 384
# Loading a row or column of a tile, or storing a split's result, costs about as much as this many
# multiply-adds for each element. The surrogate corrects it from the trials.
_TRAFFIC_COST = 64
_LARGE_TILE = 2**15  # elements; more accumulators than this crowd a compute unit's registers
# What each of `Tiling.effects` adds to the log of the speed, before any trial.
USUAL_EFFECTS = np.array([0.8, 1, 1, 1, 0.3, 0, 0], np.float32)
# How far apart a doubling of a tile's side, or of the workgroups, puts two solutions.
_SIDE_DOUBLING, _GROUPS_DOUBLING = 0.3, 0.15


def steps(rows: Rows) -> tuple[Rows, NDArray[np.intp]]:
    """Returns a column for each "is this parameter at least x?", and the parameter of each.

    Only the order of a parameter's values counts, since some are sizes and others mere labels.
    """
    by_parameter = np.ascontiguousarray(rows.T)
    varying = np.flatnonzero(np.ptp(by_parameter, axis=1)).tolist()
    thresholds = [np.unique(by_parameter[owner])[1:] for owner in varying]
    counts, most = np.array(list(map(len, thresholds))), _MOST_STEPS_EACH
    while most > 1 and np.minimum(counts, most).sum() > _MOST_STEPS:
        most -= 1
    columns, owners = [np.zeros((0, len(rows)), np.float32)], []
    for owner, levels in zip(varying, thresholds, strict=True):
        kept = levels[:: -(-len(levels) // most)]
        # A parameter of many values counts for more than a switch, but not in proportion.
        columns.append((by_parameter[owner] >= kept[:, None]) * np.float32(len(kept) ** -0.25))
        owners += [owner] * len(kept)
    table = np.vstack(columns)
    # Two solutions are then 1 apart on average, however many parameters they have.
    table /= np.sqrt(2 * table.var(axis=1).sum())
    return np.ascontiguousarray(table.T), np.array(owners, np.intp)


class Tiling:
    """A Tiling describes how each solution's tile covers its problem.

    `sizes` has a row of m, n, k and batch for each of `rows`. A solution that names no tile counts
    as average.
    """

    def __init__(self, sizes: NDArray[Any], rows: Rows) -> None:
        m, n, k, batch = sizes.T
        self._is_tiled: NDArray[np.bool_] = np.asarray((rows[:, :2] > 0).all(axis=1))
        height, width, splits = np.maximum(rows[:, :3].T, 1, dtype=float)
        tiles, area = np.ceil(m / height) * np.ceil(n / width), height * width
        self._groups = tiles * batch * splits
        unpadded = np.log(m * n / (tiles * area))
        self._effects = [
            unpadded,
            -np.log1p(_TRAFFIC_COST * (1 / height + 1 / width)),
            -np.log1p(_TRAFFIC_COST * splits / k),
            -np.log(np.maximum(area / _LARGE_TILE, 1)),
            np.log(area) / 4,
            np.log(height / width) / 4,
        ]
        sides = _SIDE_DOUBLING * np.log2([height, width, splits])
        self._geometry = [*sides, _GROUPS_DOUBLING * np.log2(self._groups), unpadded]

    def wave_fills(self, compute_units: NDArray[Any], places: Any = slice(None)) -> Rows:
        """Returns the log of the share of busy compute units, with a column for each count.

        Workgroups run in waves, and a last wave that is nearly empty costs as much as a full one.
        """
        waves = self._groups[places] / compute_units[:, None]
        return _centred(np.log(waves / np.ceil(waves)), self._is_tiled[places])

    def effects(self, fill: NDArray[Any]) -> Rows:
        """Returns terms whose weighted sum estimates the log of a tiled GEMM's speed."""
        return _centred([fill, *self._effects], self._is_tiled)

    def geometry(self, fill: NDArray[Any]) -> Rows:
        """Returns coordinates in which solutions that cover their problems alike are close."""
        return _centred([fill, *self._geometry], self._is_tiled)


def _centred(columns: Any, is_tiled: NDArray[np.bool_]) -> Rows:
    table = np.array(columns, np.float32)
    means = table @ is_tiled / np.float32(max(is_tiled.sum(), 1))
    centred: Rows = (table - means[:, None]) * is_tiled
    return np.ascontiguousarray(centred.T)
