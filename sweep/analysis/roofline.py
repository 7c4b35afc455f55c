"""This module computes the roofline: the best speed that a GPU's published peaks allow.

docs/results.md has the sources of the peaks.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from sweep.core.dtypes import is_fp8, is_sub_byte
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
    if is_sub_byte(dtype):
        return "4- and 6-bit"
    return "8-bit" if is_fp8(dtype) else _BY_TYPE.get(dtype, dtype)


def find_roof(problem: Problem, peaks: Peaks) -> Roof | None:
    """Returns the problem's roof, or None where no peak is published for its types."""
    names = [_arithmetic(dtype, problem.compute_type) for dtype in problem.types[:2]]
    if not problem.flops or not all(name in peaks.tflops for name in names):
        return None
    name = min(names, key=peaks.tflops.__getitem__)
    peak_tflops = peaks.tflops[name]
    if (operation := problem.operation).peak_multiple > 1:
        name, peak_tflops = f"{name} {operation.name}", operation.peak_multiple * peak_tflops
    intensity = problem.flops / problem.operation.least_bytes
    return Roof(name, peak_tflops, intensity, min(peak_tflops, intensity * peaks.memory_tb_per_s))
