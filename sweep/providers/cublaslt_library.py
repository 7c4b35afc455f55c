"""This module loads cuBLASLt's C functions through ctypes."""

import ctypes
from ctypes import c_int, c_int64, c_size_t, c_uint64, c_void_p

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from sweep.core.errors import DeviceError, SweepError, Unsupported

_SET_ATTRIBUTE = (c_void_p, c_int, c_void_p, c_size_t)
_SIGNATURES = {
    "Create": (c_void_p,),
    "MatrixLayoutCreate": (c_void_p, c_int, c_uint64, c_uint64, c_int64),
    "MatmulDescCreate": (c_void_p, c_int, c_int),
    "MatmulPreferenceCreate": (c_void_p,),
    "MatrixLayoutDestroy": (c_void_p,),
    "MatmulDescDestroy": (c_void_p,),
    "MatmulPreferenceDestroy": (c_void_p,),
    "MatrixLayoutSetAttribute": _SET_ATTRIBUTE,
    "MatmulDescSetAttribute": _SET_ATTRIBUTE,
    "MatmulPreferenceSetAttribute": _SET_ATTRIBUTE,
    "MatmulAlgoConfigSetAttribute": _SET_ATTRIBUTE,
    "MatmulAlgoConfigGetAttribute": (*_SET_ATTRIBUTE, c_void_p),
    "MatmulAlgoCapGetAttribute": (*_SET_ATTRIBUTE, c_void_p),
    "MatmulAlgoGetIds": (c_void_p, *[c_int] * 7, c_void_p, c_void_p),
    "MatmulAlgoInit": (c_void_p, *[c_int] * 7, c_void_p),
    "MatmulAlgoCheck": (c_void_p,) * 8,
    "MatmulAlgoGetHeuristic": (*[c_void_p] * 7, c_int, c_void_p, c_void_p),
    "Matmul": (*[c_void_p] * 14, c_size_t, c_void_p),
}
_REFUSALS = {7: "invalid value", 8: "architecture mismatch", 15: "not supported"}


class HeuristicResult(ctypes.Structure):
    """A HeuristicResult is a cublasLtMatmulHeuristicResult_t."""

    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("state", c_int),
        ("waves", ctypes.c_float),
        ("reserved", c_int * 4),
    )


def load_library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path)
    except (DynamicLibNotFoundError, OSError) as error:
        raise SweepError(
            "cuBLASLt cannot be loaded; run pip install 'nvidia-cublas>=13,<14'"
        ) from error
    for name, argument_types in _SIGNATURES.items():
        getattr(library, f"cublasLt{name}").argtypes = argument_types
    library.cublasLtGetVersion.restype = c_size_t
    return library


def check(status: int) -> None:
    if status in _REFUSALS:
        raise Unsupported(f"cuBLASLt answers '{_REFUSALS[status]}'")
    if status:
        raise DeviceError(f"cuBLASLt failed with status {status}")
