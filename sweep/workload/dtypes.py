"""Element and compute types, by this project's names."""

from typing import Any

import ml_dtypes
import numpy as np

# The types that can be filled, multiplied and checked.
NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f8_ocp": np.dtype(ml_dtypes.float8_e4m3fn),
    "bf8_ocp": np.dtype(ml_dtypes.float8_e5m2),
    "f8_fnuz": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "bf8_fnuz": np.dtype(ml_dtypes.float8_e5m2fnuz),
}

# Files rarely say which fp8 they mean, so these stand for the flavour of the GPU at hand.
NATIVE_FP8 = ("f8", "bf8")

ELEMENT_TYPES = (*NUMPY_TYPES, *NATIVE_FP8, "i8", "i32", "f32_c", "f64_c", "f6", "bf6", "f4")
COMPUTE_TYPES = (
    "f32",
    "f64",
    "f16",
    "bf16",
    "xf32",
    "f32_f16",
    "f32_bf16",
    "i32",
    "f32_c",
    "f64_c",
)


def resolve_fp8(dtype: str, arch: str) -> str:
    """MI300 (gfx94x) computes in FNUZ fp8; everything else in OCP fp8."""
    if dtype not in NATIVE_FP8:
        return dtype
    return f"{dtype}_fnuz" if arch.startswith("gfx94") else f"{dtype}_ocp"


def is_fp8(dtype: str) -> bool:
    return dtype.startswith(NATIVE_FP8)


def limits(dtype: str) -> Any:
    """The `finfo` of a type in NUMPY_TYPES."""
    return ml_dtypes.finfo(NUMPY_TYPES[dtype])
