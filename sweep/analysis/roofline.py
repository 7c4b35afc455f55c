"""This module computes the roofline: the best speed that a GPU's published peaks allow.

docs/report.md has the sources of the peaks.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from sweep.core.dtypes import DTYPES, is_fp8
from sweep.core.gpus import PRODUCTS
from sweep.core.problem import Problem
from sweep.store.manifest_types import StoredDevice


class Peaks(NamedTuple):
    """Peaks holds a GPU's published memory bandwidth and arithmetic throughput."""

    name: str
    compute_units: int
    memory_tb_per_s: float
    tflops: Mapping[str, float]  # dense, by the arithmetic that `_arithmetic` names


class Roof(NamedTuple):
    """A Roof is the highest throughput that a GPU's peaks allow one problem."""

    arithmetic: str
    peak_tflops: float
    flops_per_byte: float
    tflops: float  # the lower of the two limits


_BY_TYPE = {"f16": "16-bit", "bf16": "16-bit", "i8": "8-bit", "f32_c": "f32", "f64_c": "f64"}
_F32_BY_COMPUTE_TYPE = {"xf32": "xf32", "f32_f16": "16-bit", "f32_bf16": "16-bit"}


def is_stand_in(device: StoredDevice) -> bool:
    """Returns whether the tests imitate this GPU, whose times must not pass for real ones."""
    return device["name"].startswith("Stand-in")


def find_peaks(device: StoredDevice) -> Peaks | None:
    """Returns a real GPU's peaks. A partition gets its compute units' share of each."""
    if device["runtime"] not in ("hip", "cuda") or is_stand_in(device):
        return None
    for name, whole in PRODUCTS.items():
        words, units = whole.name_words or name, device["compute_units"]
        if whole.tflops and re.search(rf"\b{words}\b", device["name"]):
            share = units / whole.compute_units
            return Peaks(
                name if share == 1 else f"{units} of the {name}'s compute units",
                units,
                whole.memory_tb_per_s * share,
                {arithmetic: tflops * share for arithmetic, tflops in whole.tflops.items()},
            )
    return None


def _arithmetic(dtype: str, compute_type: str) -> str:
    if dtype == "f32":
        return _F32_BY_COMPUTE_TYPE.get(compute_type, dtype)
    return "8-bit" if is_fp8(dtype) else _BY_TYPE.get(dtype, dtype)


def _least_bytes(problem: Problem) -> float:
    total_bytes = 0.0
    for operand in problem.operands:
        if operand == "c" and not problem.reads_c:
            continue
        layout = problem.layout(operand)
        each_bytes = DTYPES[layout.dtype].bits / 8
        if operand == problem.sparse:
            each_bytes = each_bytes / 2 + 1 / 8  # half the values, and two bits to place each
        matrices = layout.batch if layout.stride else 1
        total_bytes += layout.rows * layout.cols * matrices * each_bytes
    return total_bytes


def find_roof(problem: Problem, peaks: Peaks) -> Roof | None:
    """Returns the problem's roof, or None where no peak is published for its types."""
    names = [_arithmetic(dtype, problem.compute_type) for dtype in problem.types[:2]]
    if not problem.flops or not all(name in peaks.tflops for name in names):
        return None
    name = min(names, key=peaks.tflops.__getitem__)
    peak_tflops = peaks.tflops[name]
    if problem.sparse != "none":
        name, peak_tflops = f"{name} sparse", 2 * peak_tflops
    intensity = problem.flops / _least_bytes(problem)
    return Roof(name, peak_tflops, intensity, min(peak_tflops, intensity * peaks.memory_tb_per_s))
