"""This module lists the element types and the names of the compute types.

A new element type is a row here. A vendor's provider also needs that library's constant for it.
"""

from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np

from sweep.core.gpus import fp8_flavour, has_fp8, has_mx


class DType(NamedTuple):
    """A DType is an element type. One with no numpy name can be planned, but not measured."""

    bits: int  # of one element: for a complex type, of both parts
    numpy_name: str = ""  # in numpy, or else in ml_dtypes
    aliases: str = ""  # other names that users write, separated by spaces
    kind: Literal["float", "integer", "complex", "scale"] = "float"
    nan: Literal["top_exponent", "all_ones", "negative_zero", "none"] = "top_exponent"
    usual_compute: str = "f32"
    usual_output: str = ""  # where an input file names none, if that is not the type itself


DTYPES = {
    "f64": DType(64, "float64", "d fp64 double", usual_compute="f64"),
    "f32": DType(32, "float32", "s fp32 float"),
    "f16": DType(16, "float16", "h fp16 half"),
    "bf16": DType(16, "bfloat16"),
    "f8_ocp": DType(8, "float8_e4m3fn", nan="all_ones", usual_output="bf16"),
    "bf8_ocp": DType(8, "float8_e5m2", usual_output="bf16"),
    "f8_fnuz": DType(8, "float8_e4m3fnuz", nan="negative_zero", usual_output="bf16"),
    "bf8_fnuz": DType(8, "float8_e5m2fnuz", nan="negative_zero", usual_output="bf16"),
    "i8": DType(8, "int8", kind="integer", nan="none", usual_compute="i32", usual_output="i32"),
    "i32": DType(32, "int32", "i i_r32", kind="integer", nan="none"),  # rocBLAS 6.4 logs i_r32
    "f32_c": DType(64, "complex64", "c", kind="complex", usual_compute="f32_c"),
    "f64_c": DType(128, "complex128", "z", kind="complex", usual_compute="f64_c"),
    "f8": DType(8, aliases="fp8", usual_output="bf16"),
    "bf8": DType(8, usual_output="bf16"),
    "f6": DType(6, "float6_e2m3fn", "fp6", nan="none", usual_output="bf16"),
    "bf6": DType(6, "float6_e3m2fn", nan="none", usual_output="bf16"),
    "f4": DType(4, "float4_e2m1fn", "fp4 float4_e2m1fn_x2", nan="none", usual_output="bf16"),
    "e8m0": DType(8, "float8_e8m0fnu", kind="scale", nan="all_ones"),
    "f16_c": DType(32, kind="complex"),
    "bf16_c": DType(32, kind="complex"),
}
MATRIX_TYPES = tuple(name for name, dtype in DTYPES.items() if dtype.kind != "scale")
# Files rarely say which fp8 they mean, so these stand for the flavour of the GPU at hand.
NATIVE_FP8 = ("f8", "bf8")

ALIASES = {
    alias: name
    for name, dtype in DTYPES.items()
    for alias in f"{dtype.aliases} {dtype.numpy_name}".split()
}
COMPUTE_TYPES = (
    *("f32", "f64", "f16", "bf16", "xf32", "f32_f16", "f32_bf16", "i32"),
    *("f32_c", "f64_c", "f16_c", "bf16_c"),
)


def resolve_fp8(dtype: str, arch: str) -> str:
    return f"{dtype}_{fp8_flavour(arch)}" if dtype in NATIVE_FP8 else dtype


def why_gpu_lacks(dtype: str, arch: str) -> str | None:
    """Returns why a GPU cannot multiply matrices of this type, or None if it can."""
    if is_sub_byte(dtype) and not has_mx(arch):
        return f"{arch} has no {dtype}"
    if not is_fp8(dtype):
        return None
    if not has_fp8(arch):
        return f"{arch} has no fp8"
    bare = dtype.partition("_")[0]
    if dtype in (bare, own := resolve_fp8(bare, arch)):
        return None
    flavour = fp8_flavour(arch).upper()
    return f"{arch} has no {dtype}, since its fp8 is {flavour}; use {own}, or {bare} for any GPU"


def is_measurable(dtype: str) -> bool:
    """Returns whether matrices of this type can be filled, multiplied and checked."""
    return bool(DTYPES[dtype].numpy_name)


def is_fp8(dtype: str) -> bool:
    return dtype in DTYPES and DTYPES[dtype].bits == 8 and DTYPES[dtype].kind == "float"


def is_sub_byte(dtype: str) -> bool:
    return dtype in DTYPES and DTYPES[dtype].bits < 8


def is_integer(dtype: str) -> bool:
    return dtype in DTYPES and DTYPES[dtype].kind == "integer"


def is_complex(dtype: str) -> bool:
    """Returns whether an element is a real part followed by an imaginary part."""
    return dtype in DTYPES and DTYPES[dtype].kind == "complex"


def size_of(dtype: str, elements: int = 1) -> int:
    """Returns the bytes that this many packed elements take, rounded up."""
    return -(-elements * DTYPES[dtype].bits // 8)


def _module_of(dtype: str) -> Any:
    # ml_dtypes can take a second to import, which planning need not pay.
    return np if hasattr(np, DTYPES[dtype].numpy_name) else import_module("ml_dtypes")


def numpy_type(dtype: str) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(getattr(_module_of(dtype), DTYPES[dtype].numpy_name))
    return found


def limits(dtype: str) -> Any:
    """Returns the `finfo` or `iinfo` of a measurable type: for a complex one, of each part."""
    module = _module_of(dtype)
    return (module.iinfo if is_integer(dtype) else module.finfo)(numpy_type(dtype))
