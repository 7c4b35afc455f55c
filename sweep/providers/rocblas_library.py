"""This module loads rocBLAS's C functions, which hip-python does not bind."""

import ctypes
from ctypes import c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from sweep.core.errors import DeviceError, Unsupported
from sweep.core.rocm import load_library
from sweep.core.rocm_variables import unset_ignored_variables

DATA_TYPES = {"f16": 150, "f32": 151, "f64": 152, "f32_c": 154, "f64_c": 155}
DATA_TYPES |= {"i8": 160, "i32": 162, "bf16": 168}
OPERATIONS = {"N": 111, "T": 112, "C": 113}
ALGO_STANDARD, ALGO_SOLUTION_INDEX = 0, 1
MATH_DEFAULT, MATH_XF32 = 0, 1

_REFUSALS = {
    2: "not implemented",
    4: "invalid size",
    5: "not enough workspace",
    11: "invalid value",
    14: "excluded from this build",
    15: "architecture mismatch",
}


def gemm_name(batched: bool) -> str:
    return "rocblas_gemm_strided_batched_ex" if batched else "rocblas_gemm_ex"


def _signatures() -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {
        "rocblas_create_handle": [c_void_p],
        "rocblas_set_stream": [c_void_p, c_void_p],
        "rocblas_set_workspace": [c_void_p, c_void_p, c_size_t],
        "rocblas_set_math_mode": [c_void_p, c_int32],
        "rocblas_get_math_mode": [c_void_p, c_void_p],
        "rocblas_get_version_string": [c_void_p, c_size_t],
    }
    for batched in False, True:
        matrix: list[Any] = [c_void_p, c_int32, c_int32]  # the address, the type and ld
        tail = [c_int32, c_int32]  # the compute type and the algo
        if batched:
            matrix.append(c_int64)  # the stride
            tail.insert(0, c_int32)  # the batch
        gemm = [c_void_p, *[c_int32] * 5, c_void_p, *matrix * 2, c_void_p, *matrix * 2, *tail]
        found[gemm_name(batched)] = [*gemm, c_int32, c_uint32]
        found[f"{gemm_name(batched)}_get_solutions"] = [*gemm, c_uint32, c_void_p, c_void_p]
    return found


def open_rocblas(copy: ctypes.CDLL | None = None) -> ctypes.CDLL:
    unset_ignored_variables()
    library = copy or load_library("rocblas", "rocblas_gemm_ex_get_solutions")
    for name, types in _signatures().items():
        getattr(library, name).argtypes = types
    return library


def check(status: int) -> None:
    if status in _REFUSALS:
        raise Unsupported(f"rocBLAS answers '{_REFUSALS[status]}'")
    if status:
        raise DeviceError(f"rocBLAS failed with status {status}")
