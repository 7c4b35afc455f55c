"""This module holds the configs that are tried on the servers' kernels."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sweep.core.dtypes import is_fp8
from sweep.core.problem import Problem
from sweep.jit.program import Config, ConfigSpace, fits_registers
from sweep.kernels.targets import Target

Values = dict[str, Sequence[Any]]

_TILES = 16, 32, 64, 128, 256
_LEAST_TALLEST_TILE = 64  # Hopper's widest instruction needs these rows, however few are real


def usual_values(problem: Problem, target: Target) -> Values:
    """Returns the values of the keys that all three servers have."""
    values: Values = {
        "BLOCK_SIZE_M": _TILES,
        "BLOCK_SIZE_N": _TILES if target.is_amd else _TILES[1:],
        # A step reads one scale, so it cannot be deeper than a scale's block.
        "BLOCK_SIZE_K": (64, 128) if problem.blocks else (64, 128, 256),
        "GROUP_SIZE_M": (1, 4, 8, 32) if target.is_amd else (1, 16, 32, 64),
        "num_warps": (1, 2, 4, 8) if target.is_amd else (4, 8),
        "num_stages": (2,) if target.is_amd else (2, 3, 4, 5),
    }
    if target.is_amd:
        values |= {"waves_per_eu": (0, 1, 2, 4), "matrix_instr_nonkdim": (16, 32)}
    if target.arch == "gfx942":  # later GPUs take only 1
        values["kpack"] = (1, 2)
    return values


def _is_worthwhile(problem: Problem, target: Target, config: Config) -> bool:
    rows, cols, depth = (config[f"BLOCK_SIZE_{axis}"] for axis in "MNK")
    size_bytes = 0.5 if problem.a_type == "f4" else 1 if is_fp8(problem.a_type) else 2
    tiles = -(-problem.n // rows) * -(-problem.m // cols)
    split = max(config.get("SPLIT_K", 1), config.get("NUM_KSPLIT", 1))
    return (
        fits_registers(problem, target, config)
        and (rows + cols) * depth * size_bytes <= target.lds_bytes
        and (rows <= _LEAST_TALLEST_TILE or rows < 2 * problem.n)
        and config.get("matrix_instr_nonkdim", 0) <= min(rows, cols)
        and (split == 1 or tiles * split <= 4 * target.compute_units)
        and (split == 1 or split * depth <= problem.k)
    )


def space_of(problem: Problem, target: Target, values: Values) -> ConfigSpace:
    return ConfigSpace(values, partial(_is_worthwhile, problem, target))
