"""What a model is told about a solution on a problem: its parameters, and how its tiles fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.search.parameters import Rows
from sweep.workload.problem import Problem

_POSSIBLE_COMPUTE_UNITS = np.arange(16, 321, 2)


def _tiling(problem: Problem, rows: Rows) -> tuple[NDArray[Any], ...]:
    """Tile height and width, splits of K, and workgroups. Without a tile, one covers it all."""
    height = np.where(rows[:, 0] > 0, rows[:, 0], problem.m).astype(float)
    width = np.where(rows[:, 1] > 0, rows[:, 1], problem.n).astype(float)
    splits = np.maximum(rows[:, 2], 1).astype(float)
    groups = np.ceil(problem.m / height) * np.ceil(problem.n / width) * problem.batch * splits
    return height, width, splits, groups


def features(problem: Problem, rows: Rows, compute_units: int) -> Rows:
    height, width, splits, groups = _tiling(problem, rows)
    useful_tiles = problem.m * problem.n * problem.batch * splits / (height * width)
    # Workgroups run in waves, and a last wave that is nearly empty costs as much as a full one.
    waves = np.ceil(groups / (compute_units or 1))
    traffic = 1 / height + 1 / width
    shapes = [useful_tiles / groups, groups, waves, height * width, height / width, traffic]
    sizes = [np.full(len(rows), size) for size in (problem.m, problem.n, problem.k, problem.batch)]
    filled = useful_tiles / (waves * (compute_units or 1))
    columns = [np.log2(1 + rows), np.log2([*shapes, *sizes]).T, filled[:, None]]
    return np.hstack(columns, dtype=np.float32)


def likeliest_compute_units(measured: Sequence[tuple[Problem, Rows, NDArray[Any]]]) -> int:
    """For recordings that do not say: the count whose waves best explain the speeds, or 0."""
    explained = np.zeros(len(_POSSIBLE_COMPUTE_UNITS))
    for problem, rows, speeds in measured:
        height, width, _, groups = _tiling(problem, rows[speeds > 0])
        smooth = np.log([np.full(len(groups), 2), height * width, groups, 1 / height + 1 / width]).T
        waves = np.ceil(groups[:, None] / _POSSIBLE_COMPUTE_UNITS)
        stepped = np.log(np.column_stack([speeds[speeds > 0], waves]))
        rest = stepped - smooth @ np.linalg.lstsq(smooth, stepped, rcond=None)[0]
        spreads = np.linalg.norm(rest, axis=0) + 1e-3
        correlations = rest[:, 0] @ rest[:, 1:] / spreads[0] / spreads[1:]
        explained += np.minimum(correlations, 0) ** 2
    return int(_POSSIBLE_COMPUTE_UNITS[explained.argmax()]) if explained.max() > 1e-3 else 0
